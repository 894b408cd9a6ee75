import { invalid, quote } from "../../core/errors.js";
import { unknownKeyProblem } from "../../core/schedule/unknown-key.js";
import type { SchedulerOptions } from "./options.js";

const OPTIONS = Object.keys({
  store: true,
  acceptDataLoss: true,
  clock: true,
  trigger: true,
  topics: true,
  concurrency: true,
  watch: true,
  watchPoll: true,
  minFireInterval: true,
  retention: true,
  failedRetention: true,
  forgetFiredAfter: true,
  defaultMode: true,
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
