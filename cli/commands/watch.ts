import type { Command } from "commander";
import { acceptDataLossFlag, duration, examples, type FlagParser, flag } from "../flags.js";
import { addRunnerFlags, type WatchFlags } from "../flow/flags.js";
import { addRetentionFlags, pollInterval } from "../server-flags.js";
import { exitSoon } from "../shutdown.js";
import { addZoneDataFlag } from "../zone-data-flag.js";

/** Ephemeris takes a bare number of milliseconds. */
const durationOrMs: FlagParser<number> = (text, field) =>
  duration(/^\d+$/.test(text.trim()) ? `${text.trim()}ms` : text, field, undefined);

export function addWatchCommand(program: Command): void {
  const command = program
    .command("watch")
    .description(
      "Watch a folder and have Flow evaluate each run whose evidence expires, until stopped. " +
        "It needs no sidecar, opens no port, and takes the flags of `ephemeris watch`.",
    )
    .argument("<dir>", "a Flow project, its runs folder, or a folder of bundle files");
  addRunnerFlags(command, "the one that <dir> belongs to, else the working directory")
    .addOption(
      flag(
        "--store <location>",
        'a directory, "memory", or an Ephemeris store to import once (default: .tocsin, importing .ephemeris/wakeups.json)',
      ),
    )
    .addOption(
      flag(
        "--min-fire-interval <span>",
        "skip a deadline that comes due this soon after its claim last fired; that can drop a claim's last expiry; a bare number is milliseconds (default: off)",
        durationOrMs,
      ),
    )
    .addOption(
      flag("--watch-poll <span>", "look for changes this often, on a volume with no change events", pollInterval),
    )
    .addOption(acceptDataLossFlag())
    .addOption(flag("--store-mode <mode>", "has no effect: a file's content shows its format"))
    .addOption(flag("--compact-threshold <count>", "has no effect: the store compacts itself"))
    .addHelpText("after", examples("tocsin watch .", "tocsin watch bundles --store state/wakeups.log --flow-mode cli"))
    .action(async (directory: string, flags: WatchFlags) =>
      (await import("../flow/run-watch.js")).runWatch(directory, flags).finally(exitSoon),
    );
  addRetentionFlags(command);
  addZoneDataFlag(command);
}
