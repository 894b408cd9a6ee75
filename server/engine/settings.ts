import { type BatchSettings, DEFAULT_BATCH_SETTINGS } from "../../core/job/batch-settings.js";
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
}

export type SettingsInput = { readonly [Name in keyof Settings]?: Settings[Name] | undefined };

export function withDefaults({
  minFireIntervalMs = 0,
  retentionMs = 7 * 86_400_000,
  failedRetentionMs,
  forgetFiredAfterMs,
  defaultMode = "live",
  batches = DEFAULT_BATCH_SETTINGS,
}: SettingsInput): Settings {
  return { minFireIntervalMs, retentionMs, failedRetentionMs, forgetFiredAfterMs, defaultMode, batches };
}
