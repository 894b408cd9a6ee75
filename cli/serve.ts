import type { Command } from "commander";
import { invalid, quote } from "../core/errors.js";
import type { JobMode } from "../server/engine/records.js";
import { MAX_POLL_MS, MIN_POLL_MS, parseWatchTarget, type WatchTarget } from "../server/watch/target.js";
import { acceptDataLossFlag, duration, examples, type FlagParser, flag, instant, oneOf } from "./flags.js";
import { addLogFlags, type LogFlags } from "./serve/log-flags.js";
import { addRetentionFlags, type RetentionFlags } from "./serve/retention-flags.js";
import { addSecurityFlags, type SecurityFlags } from "./serve/security-flags.js";
import { addZoneDataFlag } from "./zone-data-flag.js";

export interface ServeFlags extends RetentionFlags, SecurityFlags, LogFlags {
  listen: string;
  probeListen?: string;
  store: string;
  acceptDataLoss?: boolean;
  manualClock?: number;
  minFireInterval?: number;
  defaultMode?: JobMode;
  jobs?: string;
  watch?: WatchTarget[];
  watchPoll?: number;
}

const watchTargets: FlagParser<WatchTarget[]> = (text, field, previous = []) => [
  ...previous,
  parseWatchTarget(text, field),
];

export const pollInterval: FlagParser<number> = (text, field) => {
  const pollMs = duration(text, field, undefined);
  if (pollMs >= MIN_POLL_MS && pollMs <= MAX_POLL_MS) return pollMs;
  throw invalid(`${field}: ${quote(text)} is out of range; use a span from 10ms to 1d`);
};

export function addServeCommand(program: Command): void {
  const serve = program
    .command("serve")
    .description("Run the sidecar.")
    .addOption(flag("--listen <address>", "HOST:PORT or unix:PATH").default("127.0.0.1:7446"))
    .addOption(
      flag("--store <location>", 'a directory, a postgres:// URL, or "memory" to keep nothing').default(".tocsin"),
    )
    .addOption(acceptDataLossFlag())
    .addOption(flag("--probe-listen <address>", "serve /healthz, /readyz and /metrics here, to anyone (default: off)"))
    .addOption(flag("--jobs <file>", "apply this YAML or JSON jobs file at start, without pruning"))
    .addOption(flag("--manual-clock <instant>", "for tests: time starts here and moves only by Tick", instant))
    .addOption(
      flag(
        "--min-fire-interval <span>",
        "skip a deadline that comes due this soon after its claim last fired; that can drop a claim's last expiry (default: off)",
        duration,
      ),
    )
    .addOption(
      flag(
        "--default-mode <mode>",
        "live or test, for jobs that set no mode (default: live)",
        oneOf({ live: "live", test: "test" }),
      ),
    )
    .addOption(
      flag(
        "--watch <directory>",
        "[TOPIC=]DIR: arm what is in a Flow project, a runs folder or a folder of bundles; repeatable",
        watchTargets,
      ),
    )
    .addOption(
      flag(
        "--watch-poll <span>",
        "scan watched folders at this interval, for volumes that give no change events",
        pollInterval,
      ),
    )
    .addHelpText(
      "after",
      examples(
        "tocsin serve",
        "tocsin serve --watch ./my-flow-project",
        "tocsin serve --listen unix:/run/tocsin.sock --store /var/lib/tocsin --retention 30d",
      ),
    )
    .action(async (flags: ServeFlags) => (await import("./serve/run.js")).serve(flags));
  addRetentionFlags(serve);
  addZoneDataFlag(serve);
  addSecurityFlags(serve);
  addLogFlags(serve);
}
