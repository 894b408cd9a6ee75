import type { Command } from "commander";
import type { SettingsInput } from "../../server/engine/settings.js";
import { duration, flag } from "../flags.js";

export interface RetentionFlags {
  retention?: number;
  failedRetention?: number;
  forgetFiredAfter?: number;
}

export function addRetentionFlags(command: Command): void {
  command
    .addOption(flag("--retention <span>", "how long a fire that is done or skipped is kept (default: 7d)", duration))
    .addOption(
      flag(
        "--failed-retention <span>",
        "drop a failed fire, unhandled, this long after it failed (default: never)",
        duration,
      ),
    )
    .addOption(
      flag(
        "--forget-fired-after <span>",
        "let a deadline fire again if it is armed this long after it fired, and its fire is gone (default: never)",
        duration,
      ),
    );
}

export function retentionSettings(flags: RetentionFlags): SettingsInput {
  return {
    retentionMs: flags.retention,
    failedRetentionMs: flags.failedRetention,
    forgetFiredAfterMs: flags.forgetFiredAfter,
  };
}
