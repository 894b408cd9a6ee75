// The one wiring of a running Tocsin: a store, the engine on it, directory watches that feed the engine, and workers
// that handle its fires in this process. `sidecar.ts` puts a listener and probes in front of it for `tocsin serve`,
// `flow-watch.ts` gives it a Flow worker for `tocsin watch`, and `embed/scheduler.ts` an in-process client.
//
// The order of a start matters. Everything that can make a stored timer void (a jobs file, an import, the first scan of
// each directory) is applied before the engine's first tick, so that what was withdrawn during a stop does not fire.

import type { FireHandler } from "../client/worker/handler.js";
import { TocsinError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { Engine, type EngineOptions } from "../server/engine/engine.js";
import type { SettingsInput } from "../server/engine/settings.js";
import type { StoreOptions } from "../server/store/level/index.js";
import { openStore } from "../server/store/open.js";
import { type DirectoryWatch, watchDirectories } from "../server/watch/index.js";
import { startTrigger, type Trigger, type TriggerOptions } from "./embed/trigger.js";
import type { WatchTarget } from "./inputs.js";
import { warnOfOldZoneData } from "./zone-data-file.js";

/** A handler that runs in this process, and the fires that it takes. */
export interface WorkerOptions extends TriggerOptions {
  readonly handler: FireHandler;
}

export interface RuntimeOptions extends Pick<EngineOptions, "clock" | "onError" | "onCommit" | "onAudit"> {
  readonly store: Pick<StoreOptions, "acceptDataLoss" | "onSync"> & {
    /** A directory, a `postgres://` URL, or `"memory"`. */
    readonly location: string;
    /** The flag or option that gave the location, for errors. */
    readonly field: string;
  };
  readonly settings: SettingsInput;
  readonly logger: Logger;
  /** Runs first of all that precedes the first tick. */
  readonly prepare?: ((engine: Engine) => Promise<void>) | undefined;
  /** Default: no directories. */
  readonly watch?: readonly WatchTarget[] | undefined;
  /** Scan the directories at this interval. Default: follow change events. */
  readonly watchPollMs?: number | undefined;
  /** Default: none, and fires wait for subscribers. */
  readonly workers?: readonly WorkerOptions[] | undefined;
  /** Gives up a start that is still at its first scans. `start` then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
}

export class Runtime {
  readonly engine: Engine;
  /** In the order in which they were started. */
  readonly workers = new Set<Trigger>();
  readonly #watches: DirectoryWatch;

  /** If it rejects, nothing is left open. */
  static async start(options: RuntimeOptions): Promise<Runtime> {
    const { clock, logger, onError, onCommit, onAudit, signal } = options;
    const { location, field, ...storeOptions } = options.store;
    warnOfOldZoneData(logger);
    let runtime!: Runtime;
    await Engine.start({
      ...options.settings,
      store: await openStore(location, field, logger, storeOptions),
      clock,
      logger,
      onError,
      onCommit,
      onAudit,
      async beforeTicking(engine) {
        await options.prepare?.(engine);
        const watchOptions = { pollMs: options.watchPollMs, logger, signal };
        runtime = new Runtime(engine, await watchDirectories(engine, options.watch ?? [], watchOptions));
        try {
          for (const worker of options.workers ?? []) runtime.startWorker(worker);
        } catch (error) {
          await runtime.drain(0);
          throw error;
        }
      },
    });
    return runtime;
  }

  private constructor(engine: Engine, watches: DirectoryWatch) {
    this.engine = engine;
    this.#watches = watches;
  }

  /** Workers may come and go while the runtime runs. Those that are left stop with it. */
  startWorker({ handler, ...options }: WorkerOptions): Trigger {
    const worker = startTrigger(this.engine, handler, options);
    this.workers.add(worker);
    return worker;
  }

  /** Starts no more of its handlers, waits for those that run, and aborts them after the timeout (default: 20 s). */
  async stopWorker(worker: Trigger, timeoutMs?: number): Promise<void> {
    await worker.close(timeoutMs);
    this.workers.delete(worker);
  }

  /** Stops the watches and the workers. The engine still answers calls, since a handler may make some as it ends. */
  async drain(timeoutMs?: number): Promise<void> {
    const stopping = Array.from(this.workers, (worker) => this.stopWorker(worker, timeoutMs));
    await Promise.all([this.#watches.close(), ...stopping]);
  }

  /** Drains, if that has not been done, and then ends the streams and closes the store. */
  async close(): Promise<void> {
    await this.drain();
    await this.engine.close();
  }
}

/** An `onError` that writes to the log. */
export function logFailures(logger: Logger): (error: unknown) => void {
  return (error) => {
    // The store logs its own outage once; every retry during it would repeat that.
    if (error instanceof TocsinError && error.code === "unavailable") return;
    logger.error({ err: error }, "unexpected failure");
  };
}
