import type { FireHandler } from "../../client/worker/handler.js";
import { invalid, quote } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import { unknownKeyProblem } from "../../core/schedule/unknown-key.js";
import type { DeclaredTarget } from "../../core/targets.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import type { Clock } from "../../server/engine/clock.js";
import type { AuditRecord } from "../../server/engine/jobs/audit.js";

/** A span is text such as `"30s"`, or milliseconds. */
export interface SchedulerOptions {
  /** What `--store` takes: a directory, a `postgres://` URL, or `"memory"`. */
  store: string;
  /** For one start on a damaged directory: keep a copy of it, and go on with what can be read. Default: false. */
  acceptDataLoss?: boolean;
  /** Default: the system's. */
  clock?: Clock;
  /** Handles fires in this process. Without one they wait for subscribers on `routes`. */
  trigger?: FireHandler;
  /** The trigger's topics. Default: all. */
  topics?: readonly string[];
  /** The targets that the trigger runs, such as a Pact executor's `declared`. Their topics are added to `topics`. */
  targets?: readonly DeclaredTarget[];
  /** The most fires that the trigger handles at once. Default: 10. */
  concurrency?: number;
  /** What `--watch` takes: each is `DIR` or `TOPIC=DIR`. */
  watch?: readonly string[];
  /** Rescan watched directories this often, in place of change events. */
  watchPoll?: string | number;
  /** The per-claim rate limit. Default: off. */
  minFireInterval?: string | number;
  /** How long a fire that is done or skipped is kept. Default: 7 days. */
  retention?: string | number;
  /** How long a failed fire is kept. Default: until it is recovered or settled. */
  failedRetention?: string | number;
  /** How long after it fired a deadline whose fire is gone cannot fire again. Default: for ever. */
  forgetFiredAfter?: string | number;
  /** Failed fires and long waits are reported as fires on this topic. Default: they are not. */
  alertTopic?: string;
  /** With `alertTopic`: how long a fire may wait to be delivered. Default: 15 minutes. */
  alertAfter?: string | number;
  /** The mode of jobs that set none. Default: `"live"`. */
  defaultMode?: "live" | "test";
  /** The fewest runs in a batch. Default: 2. */
  batchMin?: number;
  /** The most runs in a batch, up to 1,000. Default: 60. */
  batchMax?: number;
  /** The time between a batch's runs, unless its request gives one. Default: 60 s. */
  batchInterval?: string | number;
  /** What `--zone-data` takes: a file of newer zone rules. They hold for the whole process. Default: Tocsin's own. */
  zoneData?: string;
  /** The trigger checks `dryRun`, and may be given dry runs. Default: false. */
  dryRuns?: boolean;
  /** Hears of what the trigger throws, with its fire, and of failures in the background. Default: `console.error`. */
  onError?: (error: unknown, fire?: Fire) => void;
  /** Hears of each fire that the rate limit skips. */
  onCoalesced?: (fire: Fire) => void;
  /** Hears of each fire that becomes done, failed or skipped, once that is on disk. */
  onFinished?: (fire: Fire) => void;
  /** Hears of each change to a job and each finished fire of one. */
  onAudit?: (record: AuditRecord) => void;
  /** Takes the lines that the sidecar would log; pino fits. Default: warnings and errors go to the console. */
  logger?: Logger;
}

const OPTIONS = Object.keys({
  store: true,
  acceptDataLoss: true,
  clock: true,
  trigger: true,
  topics: true,
  targets: true,
  concurrency: true,
  watch: true,
  watchPoll: true,
  minFireInterval: true,
  retention: true,
  failedRetention: true,
  forgetFiredAfter: true,
  alertTopic: true,
  alertAfter: true,
  defaultMode: true,
  batchMin: true,
  batchMax: true,
  batchInterval: true,
  zoneData: true,
  dryRuns: true,
  onError: true,
  onCoalesced: true,
  onFinished: true,
  onAudit: true,
  logger: true,
} satisfies Record<keyof SchedulerOptions, true>);
const FUNCTIONS = ["trigger", "onError", "onCoalesced", "onFinished", "onAudit"] as const;
const LISTS = ["topics", "watch"] as const;

/** Refuses an unknown option, and what would otherwise fail only once a fire is due, or without naming the option. */
export function checkOptions(options: SchedulerOptions): void {
  const unknown = Object.keys(typeof options === "object" ? { ...options } : {}).find((key) => !OPTIONS.includes(key));
  if (unknown !== undefined) throw invalid(`options: ${unknownKeyProblem(unknown, OPTIONS)}`);
  if (typeof options?.store !== "string" || options.store === "") {
    throw invalid('store: is missing, or is not text; give a directory, or "memory"');
  }
  const { clock, defaultMode = "live" } = options;
  if (!["live", "test"].includes(defaultMode)) {
    throw invalid(`defaultMode: ${quote(String(defaultMode))} is not "live" or "test"`);
  }
  if (clock && typeof clock.nowMs !== "function") throw invalid("clock: has no nowMs(); give it that method");
  if (options.zoneData !== undefined && typeof options.zoneData !== "string") {
    throw invalid("zoneData: is not text; give the path of a file");
  }
  if (options.alertTopic !== undefined && typeof options.alertTopic !== "string") {
    throw invalid("alertTopic: is not text; give the name of a topic");
  }
  for (const name of FUNCTIONS) {
    const value = options[name];
    if (value && typeof value !== "function") throw invalid(`${name}: is of type ${typeof value}; give a function`);
  }
  for (const name of LISTS) {
    const value = options[name] ?? [];
    if (!Array.isArray(value) || value.some((item) => typeof item !== "string")) {
      throw invalid(`${name}: is not a list of strings; put even a single one in an array`);
    }
  }
}
