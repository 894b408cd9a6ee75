import { setFlagsFromString } from "node:v8";
import type { Command } from "commander";
import { invalid } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import { parseWatchTarget, type SecurityOptions, type WatchTarget } from "../../host/inputs.js";
import { runUnderInit } from "../../targets/command/init.js";
import { acceptDataLossFlag, duration, examples, type FlagParser, flag, instant, oneOf, typedFlag } from "../flags.js";
import type { JobsSource } from "../jobs-file/source.js";
import {
  addAlertFlags,
  addBatchFlags,
  addLogFlags,
  addRetentionFlags,
  addSecurityFlags,
  type LogFlags,
  pollInterval,
  type SettingsFlags,
  settingsOf,
} from "../server-flags.js";
import { Reloads, runUntilStopped } from "../shutdown.js";
import { remark } from "../terminal.js";
import { addZoneDataFlag } from "../zone-data-flag.js";

interface ServeFlags extends SettingsFlags, SecurityOptions, LogFlags {
  listen: string;
  probeListen?: string;
  store: string;
  acceptDataLoss?: boolean;
  manualClock?: number;
  jobs?: string;
  prune?: boolean;
  crontab?: string;
  crontabFormat?: "user" | "system";
  watch?: WatchTarget[];
  watchPoll?: number;
}

const watchTargets: FlagParser<WatchTarget[]> = (text, field, previous = []) => [
  ...previous,
  parseWatchTarget(text, field),
];

export function addServeCommand(program: Command): void {
  const command = program
    .command("serve")
    .description("Run the sidecar.")
    .addOption(flag("--listen <address>", "HOST:PORT or unix:PATH").default("127.0.0.1:7446"))
    .addOption(
      flag("--store <location>", 'a directory, a postgres:// URL, or "memory" to keep nothing').default(".tocsin"),
    )
    .addOption(acceptDataLossFlag())
    .addOption(flag("--probe-listen <address>", "serve /healthz, /readyz and /metrics here, to anyone (default: off)"))
    .addOption(flag("--jobs <file>", "apply this jobs file and run its targets; SIGHUP reloads it"))
    .addOption(typedFlag("--prune", "with --jobs: delete every job that the file does not list"))
    .addOption(flag("--crontab <file>", "run this crontab, as cron would; SIGHUP reloads it"))
    .addOption(
      flag(
        "--crontab-format <format>",
        "user, or system if each line names a user (default: by its path and content)",
        oneOf({ user: "user", system: "system" }),
      ),
    )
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
        "tocsin serve --jobs jobs.yaml",
        "tocsin serve --jobs jobs.yaml --alert-topic target:chat",
        "tocsin serve --crontab /etc/crontab",
        "tocsin serve --watch ./my-flow-project",
        "tocsin serve --listen unix:/run/tocsin.sock --store /var/lib/tocsin --retention 30d",
      ),
    )
    .action(serve);
  addAlertFlags(command);
  addRetentionFlags(command);
  addBatchFlags(command);
  addZoneDataFlag(command);
  addSecurityFlags(command);
  addLogFlags(command);
}

async function sourceOf(
  { jobs, prune, crontab, crontabFormat }: ServeFlags,
  logger: Logger,
): Promise<JobsSource | undefined> {
  if (jobs !== undefined && crontab !== undefined) {
    throw invalid('--crontab: cannot go with --jobs; bring its lines into that file with "tocsin job import"');
  }
  if (jobs !== undefined) return { path: jobs, prunePrefix: prune ? "" : undefined };
  if (prune) throw invalid("--prune: goes with --jobs; add that, or leave it out");
  if (crontab === undefined) return undefined;
  return (await import("../import/crontab-source.js")).crontabSource(crontab, crontabFormat, logger);
}

async function serve(flags: ServeFlags): Promise<void> {
  const settings = settingsOf(flags);
  await runUnderInit();
  const reloads = (flags.jobs ?? flags.crontab) === undefined ? undefined : new Reloads();
  // Loaded here, so that printing the help does not load a server.
  const [{ startSidecar }, { createLogger }] = await Promise.all([
    import("../../host/sidecar.js"),
    import("../logging.js"),
  ]);
  // Left alone, V8 lets the heap grow to four times what is live before it collects, which a sidecar cannot afford.
  setFlagsFromString("--heap-growing-percent=100");
  const logger = createLogger(flags);
  const source = await sourceOf(flags, logger);
  const readJobs = source && (async () => (await import("../jobs-file/source.js")).loadJobSet(source, logger));
  await runUntilStopped(logger, async (signal) => {
    const sidecar = await startSidecar({
      listen: flags.listen,
      probeListen: flags.probeListen,
      security: flags,
      store: { location: flags.store, field: "--store", acceptDataLoss: flags.acceptDataLoss },
      settings,
      manualClockAtMs: flags.manualClock,
      readJobs,
      watch: flags.watch,
      watchPollMs: flags.watchPoll,
      logger,
      signal,
    });
    // The link holds the token, so it goes to a person and never into a log that may be shipped.
    if (sidecar.signInLink && process.stderr.isTTY && flags.logFormat !== "json")
      remark(`Console: ${sidecar.signInLink}`);
    reloads?.start(logger, sidecar.reload);
    return {
      async close() {
        await reloads?.stop();
        await sidecar.close();
      },
    };
  });
}
