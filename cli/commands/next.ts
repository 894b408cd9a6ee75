import type { Command } from "commander";
import { calendarNotes } from "../../core/job/preview.js";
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
        'tocsin next "0 15 10 ? * 6L" --dialect quartz',
        'tocsin next --rrule DTSTART:20300101T090000 --rrule "RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"',
        'tocsin next "0 17 L * *" --closed-days-of-week sat,sun --calendar holidays.ics --roll previous',
        "tocsin next --every 90m --anchor 2030-01-01T00:00:00Z --json",
      ),
    )
    .action(showNext);
}

async function showNext(cronWords: string[], options: NextOptions, command: Command): Promise<void> {
  const schedule = await readSchedule(command, cronWords);
  const afterMs = options.after ?? Date.now();
  const timesMs = nextFires(schedule, new Date(afterMs), options.count).map(Number);
  const summary = summarize(schedule);
  if (options.json) {
    print(JSON.stringify({ times: timesMs.map(formatInstant), summary }));
    return;
  }
  print(summary);
  const notes = calendarNotes(schedule.json, afterMs, timesMs);
  const rows = timesMs.map((ms, index) => [...timeCells(ms, schedule.json.timezone), notes[index] ?? ""]);
  if (rows.length > 0) printTable(rows);
  else print("It does not fire again.");
}
