import type { JobMode } from "./records.js";

/** What the operator decides about the rules. */
export interface Settings {
  /** The per-claim rate limit; 0 is off. */
  readonly minFireIntervalMs: number;
  readonly retentionMs: number;
  /** For jobs that set no mode. */
  readonly defaultMode: JobMode;
}

export type SettingsInput = { readonly [Name in keyof Settings]?: Settings[Name] | undefined };

export function withDefaults({
  minFireIntervalMs = 0,
  retentionMs = 7 * 86_400_000,
  defaultMode = "live",
}: SettingsInput): Settings {
  return { minFireIntervalMs, retentionMs, defaultMode };
}
