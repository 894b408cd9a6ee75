import type { DescMethod } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { AdminService } from "../../../gen/tocsin/v1/admin_service_pb.js";
import { ConsoleService } from "../../../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import type { Changes } from "../../engine/store.js";
import { VERSION } from "../../version.js";
import { codeName } from "../wire.js";
import { FireCounters } from "./fire-counters.js";
import { StoreGauges } from "./store-gauges.js";
import { TopicLabels } from "./topic-labels.js";

const SERVICES = [SchedulerService, FireService, JobService, ConsoleService, AdminService];
const SYNC_BOUNDS_SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

export interface MetricsOptions {
  /** Asked at each scrape. There is none while the server starts. */
  engine: () => Engine | undefined;
  isReady: () => boolean;
  /** Hears of a read that failed. The scrape goes on without it. */
  onError: (error: unknown) => void;
}

/** The Prometheus metrics of one process. docs/operations.md lists them. */
export class Metrics {
  readonly contentType = Registry.PROMETHEUS_CONTENT_TYPE;
  readonly #registry = new Registry();
  readonly #engine: MetricsOptions["engine"];
  readonly #fires: FireCounters;
  readonly #store: StoreGauges;
  readonly #syncs: Histogram;
  readonly #calls: Counter;

  constructor({ engine, isReady, onError }: MetricsOptions) {
    const registers = [this.#registry];
    const labels = new TopicLabels();
    this.#engine = engine;
    this.#fires = new FireCounters(this.#registry, labels);
    this.#store = new StoreGauges(this.#registry, labels, onError);
    this.#syncs = new Histogram({
      name: "tocsin_store_sync_seconds",
      help: "How long the store took to make a write durable.",
      buckets: SYNC_BOUNDS_SECONDS,
      registers,
    });
    this.#calls = new Counter({
      name: "tocsin_rpcs_total",
      help: "Calls that have ended.",
      labelNames: ["service", "method", "code"],
      registers,
    });
    // An alert reads these, and Prometheus sees no rise in a series that is born above zero.
    for (const method of [undefined, ...SERVICES.flatMap(({ methods }) => methods)]) {
      this.#calls.inc(callLabels(method, Code.Internal), 0);
    }

    const follow = (name: string, help: string, read: () => number | boolean | undefined): void => {
      const gauge: Gauge = new Gauge({ name, help, registers, collect: () => gauge.set(Number(read() ?? 0)) });
    };
    follow("tocsin_ready", "1 while /readyz succeeds.", isReady);
    follow("tocsin_store_writable", "1 while the store can write.", () => engine()?.transactor.store.writable);
    follow("tocsin_subscribers", "Open Subscribe streams.", () =>
      engine()?.dispatcher.queues.reduce((total, { subscribers }) => total + subscribers, 0),
    );
    const build = new Gauge({ name: "tocsin_build_info", help: "Always 1.", labelNames: ["version"], registers });
    build.set({ version: VERSION }, 1);
    collectDefaultMetrics({ register: this.#registry });
  }

  readonly onCommit = (changes: Changes): void => this.#fires.count(changes);

  readonly onSync = (durationMs: number): void => this.#syncs.observe(durationMs / 1000);

  readonly onCall = (method: DescMethod | undefined, code: Code | undefined): void =>
    this.#calls.inc(callLabels(method, code));

  async scrape(): Promise<string> {
    const engine = this.#engine();
    if (engine) await this.#store.refresh(engine.transactor);
    return this.#registry.metrics();
  }
}

/** A path that names no RPC is the caller's own text, and so never a label. */
function callLabels(method: DescMethod | undefined, code: Code | undefined): Record<string, string> {
  return {
    service: method?.parent.typeName ?? "unknown",
    method: method?.name ?? "unknown",
    code: code === undefined ? "ok" : codeName(code),
  };
}
