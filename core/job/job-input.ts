import type { JobDefinition } from "../../server/engine/records.js";
import { DEFAULT_MAX_ATTEMPTS } from "../../server/engine/rules/new-fire.js";
import { invalid } from "../errors.js";
import { checkId, checkOptionalId, checkRange, checkSpan, checkValue, MAX_BATCH, MAX_DELAY_MS } from "../limits.js";
import { parseDuration } from "../schedule/duration.js";
import type { Schedule } from "../schedule/index.js";

export const MIN_INTERVAL_MS = 100;
const MAX_DESCRIPTION_BYTES = 4096;
const MAX_INT32 = 2 ** 31 - 1;

/** A job as a user gives it. What is absent takes its default. */
export type JobInput = { readonly id: string; readonly schedule: Schedule } & {
  readonly [Field in Exclude<keyof JobDefinition, "schedule">]?: JobDefinition[Field] | undefined;
};

/** Checks a job and puts it in canonical form. `field` is its path in the request. */
export function definitionOf(input: JobInput, field: string): JobDefinition {
  const { description = "", payloadJson, jitterMs = 0, startAtMs, endAtMs, maxRuns } = input;
  const { maxAttempts = DEFAULT_MAX_ATTEMPTS } = input;
  const schedule = input.schedule.json;
  checkId(`${field}.id`, input.id);
  checkOptionalId(`${field}.topic`, input.topic);
  checkValue(`${field}.payload`, payloadJson);
  checkSpan(`${field}.jitter`, jitterMs, 0, MAX_DELAY_MS);
  checkRange(`${field}.maxAttempts`, maxAttempts, 1, MAX_BATCH);
  if (maxRuns !== undefined) checkRange(`${field}.maxRuns`, maxRuns, 1, MAX_INT32);
  if (Buffer.byteLength(description) > MAX_DESCRIPTION_BYTES) {
    throw invalid(`${field}.description: has ${Buffer.byteLength(description)} bytes; the limit is 4,096`);
  }
  if (schedule.every && parseDuration(schedule.every.interval, "interval") < MIN_INTERVAL_MS) {
    throw invalid(
      `${field}.schedule.every.interval: ${schedule.every.interval} is too short; a job needs at least 100 ms`,
    );
  }
  if (startAtMs !== undefined && endAtMs !== undefined && endAtMs < startAtMs) {
    throw invalid(`${field}.endAt: ${new Date(endAtMs).toISOString()} is before startAt; swap them or leave one out`);
  }
  return {
    description: description.toWellFormed(),
    schedule,
    topic: input.topic || "jobs",
    payloadJson: payloadJson && JSON.stringify(JSON.parse(payloadJson), sortKeys),
    catchUp: input.catchUp ?? "once",
    overlap: input.overlap ?? "allow",
    jitterMs,
    startAtMs,
    endAtMs,
    maxRuns,
    maxAttempts,
    mode: input.mode,
    deleteAfterRun: input.deleteAfterRun ?? false,
  };
}

/** Go and Python send a protobuf map in any order, which must not count as a change. */
function sortKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
