import { invalid } from "../../core/errors.js";
import { type BatchSettings, DEFAULT_BATCH_SETTINGS } from "../../core/job/batch-settings.js";
import { checkId, checkSpan, MAX_DELAY_MS } from "../../core/limits.js";
import type { JobMode } from "./records.js";

/** What the operator decides about the rules. */
export interface Settings {
  /** The per-claim rate limit; 0 is off. */
  readonly minFireIntervalMs: number;
  /** How long a fire that is done or skipped is kept. */
  readonly retentionMs: number;
  /** How long a failed fire is kept. Absent: until someone deals with it. */
  readonly failedRetentionMs: number | undefined;
  /** How long after it fired a deadline whose fire is gone still counts as fired. Absent: for ever. */
  readonly forgetFiredAfterMs: number | undefined;
  /** For jobs that set no mode. */
  readonly defaultMode: JobMode;
  readonly batches: BatchSettings;
  /** Absent: no alerts are raised. */
  readonly alerts: AlertSettings | undefined;
}

export interface AlertSettings {
  readonly topic: string;
  /** How long a fire may wait in its topic's queue. */
  readonly afterMs: number;
}

export type SettingsInput = { readonly [Name in keyof Settings]?: Settings[Name] | undefined };

export function withDefaults({
  minFireIntervalMs = 0,
  retentionMs = 7 * 86_400_000,
  failedRetentionMs,
  forgetFiredAfterMs,
  defaultMode = "live",
  batches = DEFAULT_BATCH_SETTINGS,
  alerts,
}: SettingsInput): Settings {
  return { minFireIntervalMs, retentionMs, failedRetentionMs, forgetFiredAfterMs, defaultMode, batches, alerts };
}

/** `fields` has the flags or options that gave the values, for errors. */
export function alertSettingsOf(
  { topic, afterMs }: { readonly topic: string | undefined; readonly afterMs: number | undefined },
  fields: Record<keyof AlertSettings, string>,
): AlertSettings | undefined {
  if (topic === undefined) {
    if (afterMs === undefined) return undefined;
    throw invalid(`${fields.afterMs}: goes with ${fields.topic}; add that, or leave it out`);
  }
  checkId(fields.topic, topic);
  if (afterMs !== undefined) checkSpan(fields.afterMs, afterMs, 1000, MAX_DELAY_MS);
  return { topic, afterMs: afterMs ?? 15 * 60_000 };
}
