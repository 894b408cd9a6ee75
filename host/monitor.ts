import type { Logger } from "../core/logger.js";
import type { Engine } from "../server/engine/engine.js";
import { parseListenAddress } from "../server/rpc/listener/address.js";
import type { Metrics } from "../server/rpc/metrics/index.js";
import { listenForProbes, type ProbeListener, type Readiness } from "../server/rpc/probes.js";
import { logFailures } from "./runtime.js";

/** Knows how the server is doing and, with `--probe-listen`, tells those who ask. */
export class Monitor {
  /** Absent when nobody could scrape them, so that they cost nothing. */
  metrics: Metrics | undefined;
  #probes: ProbeListener | undefined;
  #engine: Engine | undefined;
  #stopping = false;

  /** Call it before the store opens, so that a long start is not taken for a dead process. */
  async listen(probeListen: string | undefined, logger: Logger): Promise<void> {
    if (probeListen === undefined) return;
    const address = parseListenAddress(probeListen);
    const { Metrics } = await import("../server/rpc/metrics/index.js");
    const metrics = new Metrics({ engine: () => this.#engine, isReady: this.isReady, onError: logFailures(logger) });
    this.metrics = metrics;
    this.#probes = await listenForProbes({ address, readiness: () => this.#readiness(), metrics, logger });
    logger.info({ url: this.#probes.url }, "serving probes");
  }

  readonly isReady = (): boolean => this.#readiness() === "ready";

  markServing(engine: Engine): void {
    this.#engine = engine;
  }

  markStopping(): void {
    this.#stopping = true;
  }

  async close(): Promise<void> {
    await this.#probes?.close();
  }

  #readiness(): Readiness {
    if (this.#stopping) return "stopping";
    if (!this.#engine) return "starting";
    return this.#engine.transactor.store.writable ? "ready" : "the store cannot write";
  }
}
