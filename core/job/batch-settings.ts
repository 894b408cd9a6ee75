import { invalid } from "../errors.js";
import { checkRange, checkSpan, MAX_DELAY_MS } from "../limits.js";
import { MIN_INTERVAL_MS } from "./definition.js";

/** A batch's record lists its fires, and is rewritten for each. */
export const MAX_BATCH_RUNS = 1000;

/** What the operator decides about batches. */
export interface BatchSettings {
  /** The fewest and the most runs in one. */
  readonly min: number;
  readonly max: number;
  /** The time between runs, unless the request gives one. */
  readonly intervalMs: number;
}

export const DEFAULT_BATCH_SETTINGS: BatchSettings = { min: 2, max: 60, intervalMs: 60_000 };

/** Supplies the defaults, and checks the whole. `fields` are the flags or options, for errors. */
export function batchSettingsOf(
  given: { readonly [Name in keyof BatchSettings]?: number | undefined },
  fields: Record<keyof BatchSettings, string>,
): BatchSettings {
  const defaults = DEFAULT_BATCH_SETTINGS;
  const { min = defaults.min, max = defaults.max, intervalMs = defaults.intervalMs } = given;
  checkRange(fields.min, min, 1, MAX_BATCH_RUNS);
  checkRange(fields.max, max, 1, MAX_BATCH_RUNS);
  checkSpan(fields.intervalMs, intervalMs, MIN_INTERVAL_MS, MAX_DELAY_MS);
  if (min > max) throw invalid(`${fields.min}: ${min} is above ${fields.max}, which is ${max}; change either`);
  return { min, max, intervalMs };
}
