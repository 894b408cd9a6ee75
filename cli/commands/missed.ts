import type { Command } from "commander";
import { invalid } from "../../core/errors.js";
import { summarize } from "../../core/schedule/index.js";
import { formatInstant } from "../../core/schedule/instant.js";
import { missedRuns } from "../../core/schedule/missed.js";
import { examples, flag, instant, jsonFlag } from "../flags.js";
import { addScheduleFlags, readSchedule } from "../schedule-flags.js";
import { print, printTable } from "../terminal.js";
import { timeCells } from "../zoned-time.js";

interface MissedOptions {
  lastRunAt?: number;
  createdAt?: number;
  now?: number;
  json?: boolean;
}

export function addMissedCommand(program: Command): void {
  addScheduleFlags(program.command("missed"))
    .description("Count the occurrences of a schedule since it last ran, up to and including now. Needs no server.")
    .usage("[options] [cron]")
    .argument("[cron...]", "a cron expression in quotes; the same as --cron")
    .addOption(flag("--last-run-at <instant>", "when it last ran", instant))
    .addOption(flag("--created-at <instant>", "when it was created, if it never ran", instant))
    .addOption(flag("--now <instant>", "count up to this (default: now)", instant))
    .addOption(jsonFlag())
    .addHelpText(
      "after",
      examples(
        'tocsin missed "*/15 * * * *" --last-run-at 2026-01-01T00:00:00Z',
        "tocsin missed --daily 09:30 --timezone Asia/Kolkata --created-at 2026-01-01T00:00:00Z --json",
      ),
    )
    .action(showMissed);
}

async function showMissed(cronWords: string[], options: MissedOptions, command: Command): Promise<void> {
  const schedule = await readSchedule(command, cronWords);
  if (!schedule.json.at && options.lastRunAt === undefined && options.createdAt === undefined) {
    throw invalid("there is no time to count from; give --last-run-at, or --created-at if it never ran");
  }
  const { count, lastMissedAtMs, nextFireAtMs } = missedRuns(schedule, {
    lastRunAtMs: options.lastRunAt,
    createdAtMs: options.createdAt,
    nowMs: options.now ?? Date.now(),
  });
  if (options.json) {
    const [lastMissedAt, nextFireAt] = [lastMissedAtMs, nextFireAtMs].map((ms) =>
      ms === undefined ? undefined : formatInstant(ms),
    );
    // Protobuf JSON writes a 64-bit count as a string.
    print(JSON.stringify({ count: String(count), overdue: count > 0, lastMissedAt, nextFireAt }));
    return;
  }
  const cells = (ms: number | undefined) => (ms === undefined ? ["none"] : timeCells(ms, schedule.json.timezone));
  print(summarize(schedule));
  printTable([
    ["missed", String(count)],
    ["last missed", ...cells(lastMissedAtMs)],
    ["next fire", ...cells(nextFireAtMs)],
  ]);
}
