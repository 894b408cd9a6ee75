// The groups of flags that the long-running commands (serve, work, watch and flow) are made of.

import type { Command } from "commander";
import { invalid, quote } from "../core/errors.js";
import { batchSettingsOf, MAX_BATCH_RUNS } from "../core/job/batch-settings.js";
import { alertSettingsOf, MAX_POLL_MS, MIN_POLL_MS, type SettingsInput, TOKEN_FILE_VARIABLE } from "../host/inputs.js";
import { duration, type FlagParser, flag, integer, oneOf, typedFlag } from "./flags.js";

/** The flags that become the engine's settings. */
export interface SettingsFlags {
  retention?: number;
  failedRetention?: number;
  forgetFiredAfter?: number;
  minFireInterval?: number;
  defaultMode?: SettingsInput["defaultMode"];
  batchMin?: number;
  batchMax?: number;
  batchInterval?: number;
  alertTopic?: string;
  alertAfter?: number;
}

export function settingsOf(flags: SettingsFlags): SettingsInput {
  return {
    retentionMs: flags.retention,
    failedRetentionMs: flags.failedRetention,
    forgetFiredAfterMs: flags.forgetFiredAfter,
    minFireIntervalMs: flags.minFireInterval,
    defaultMode: flags.defaultMode,
    batches: batchSettingsOf(
      { min: flags.batchMin, max: flags.batchMax, intervalMs: flags.batchInterval },
      { min: "--batch-min", max: "--batch-max", intervalMs: "--batch-interval" },
    ),
    alerts: alertSettingsOf(
      { topic: flags.alertTopic, afterMs: flags.alertAfter },
      { topic: "--alert-topic", afterMs: "--alert-after" },
    ),
  };
}

export function addBatchFlags(command: Command): void {
  const runs = integer(1, MAX_BATCH_RUNS);
  command
    .addOption(flag("--batch-min <count>", "the fewest runs in a batch (default: 2)", runs))
    .addOption(flag("--batch-max <count>", "the most runs in a batch, up to 1000 (default: 60)", runs))
    .addOption(
      flag("--batch-interval <span>", "the time between a batch's runs, unless it gives one (default: 1m)", duration),
    );
}

export function addAlertFlags(command: Command): void {
  command
    .addOption(
      flag(
        "--alert-topic <topic>",
        "report failed fires and long waits as fires on this topic, such as target:chat (default: off)",
      ),
    )
    .addOption(
      flag(
        "--alert-after <span>",
        "with --alert-topic: how long a fire may wait to be delivered (default: 15m)",
        duration,
      ),
    );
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

export const pollInterval: FlagParser<number> = (text, field) => {
  const pollMs = duration(text, field, undefined);
  if (pollMs >= MIN_POLL_MS && pollMs <= MAX_POLL_MS) return pollMs;
  throw invalid(`${field}: ${quote(text)} is out of range; use a span from 10ms to 1d`);
};

export function addSecurityFlags(serve: Command): void {
  const tokenFile = typedFlag("--token-file <file>", "require one of these tokens, one on each line, for every call");
  if (process.env[TOKEN_FILE_VARIABLE]) tokenFile.env(TOKEN_FILE_VARIABLE);
  const options = [
    tokenFile,
    flag("--read-token-file <file>", "tokens that may only read"),
    flag("--public-console", "show jobs and their outcomes, without payloads, to callers with no token"),
    flag("--tls-cert <file>", "serve TLS with this PEM certificate chain"),
    flag("--tls-key <file>", "the certificate's PEM private key"),
    flag("--tls-client-ca <file>", "require a client certificate from one of these PEM authorities"),
    flag(
      "--allow-unauthenticated",
      "run targets, or listen beyond loopback, with neither tokens nor client certificates",
    ),
  ];
  for (const option of options) serve.addOption(option.helpGroup("Security options:"));
}

export interface LogFlags {
  logFormat?: "json" | "pretty";
  logLevel?: "info" | "warn" | "error";
}

export function addLogFlags(command: Command): void {
  const formats = oneOf({ json: "json", pretty: "pretty" });
  const levels = oneOf({ info: "info", warn: "warn", error: "error" });
  const options = [
    flag("--log-format <format>", "json or pretty (default: pretty on a terminal, else json)", formats),
    flag("--log-level <level>", "the least that is logged: info, warn or error (default: info)", levels),
  ];
  for (const option of options) command.addOption(option.helpGroup("Log options:"));
}
