import type { Command } from "commander";
import { nextFires, summarize } from "../../core/schedule/index.js";
import { formatInstant } from "../../core/schedule/instant.js";
import { examples, flag, instant, integer, jsonFlag } from "../flags.js";
import { addScheduleFlags, readSchedule } from "../schedule-flags.js";
import { print, printTable } from "../terminal.js";
import { timeCells } from "../zoned-time.js";

interface NextOptions {
  after?: number;
  count: number;
  json?: boolean;
}

export function addNextCommand(program: Command): void {
  addScheduleFlags(program.command("next"))
    .description("Say when a schedule fires next. Needs no server.")
    .usage("[options] [cron]")
    .argument("[cron...]", "a cron expression in quotes; the same as --cron")
    .addOption(flag("--after <instant>", "list the fires strictly after this (default: now)", instant))
    .addOption(flag("--count <count>", "how many fires to list", integer(1, 1000)).default(5))
    .addOption(jsonFlag())
    .addHelpText(
      "after",
      examples(
        'tocsin next "0 9 * * MON-FRI" --timezone Europe/Berlin',
        "tocsin next --weekly mon,thu --time 09:30 --count 10",
        "tocsin next --every 90m --anchor 2030-01-01T00:00:00Z --json",
      ),
    )
    .action(showNext);
}

function showNext(cronWords: string[], options: NextOptions, command: Command): void {
  const schedule = readSchedule(command, cronWords);
  const timesMs = nextFires(schedule, new Date(options.after ?? Date.now()), options.count).map(Number);
  const summary = summarize(schedule);
  if (options.json) {
    print(JSON.stringify({ times: timesMs.map(formatInstant), summary }));
    return;
  }
  print(summary);
  if (timesMs.length > 0) printTable(timesMs.map((ms) => timeCells(ms, schedule.json.timezone)));
  else print("It does not fire again.");
}
