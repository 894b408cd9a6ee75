import { parseDuration, spellDuration } from "./duration.js";
import { formatInstant } from "./instant.js";
import { parseSchedule, wallRuleOf } from "./parse.js";
import { describeRecurrence } from "./rrule/summary.js";
import type { Schedule, ScheduleInput, ScheduleJson } from "./schedule.js";
import { describeRule } from "./wall-summary.js";
import { Zone } from "./zone.js";

/** One line of English, such as `At 09:00, Monday through Friday (Europe/Berlin)`. */
export function summarize(schedule: Schedule | ScheduleInput): string {
  const { json } = parseSchedule(schedule);
  if (json.at) return `Once, on ${describeInstant(json.at.time, json.timezone)}`;
  if (json.every) return describeInterval(json.every, json.timezone);
  if (json.rrule) return `${describeRecurrence(json.rrule.text, json.timezone)} (${json.timezone})`;
  return `${describeRule(wallRuleOf(json), json.cron !== undefined)} (${json.timezone})`;
}

function describeInterval({ interval, anchor }: NonNullable<ScheduleJson["every"]>, timezone: string): string {
  const span = spellDuration(parseDuration(interval, "every.interval")).replace(/^1 (?=\w+$)/, "");
  return anchor === undefined ? `Every ${span}` : `Every ${span}, from ${describeInstant(anchor, timezone)}`;
}

function describeInstant(instant: string, timezone: string): string {
  const instantMs = Date.parse(instant);
  const reading = formatInstant(instantMs + Zone.named(timezone).spanAt(instantMs).offsetMs);
  return `${reading.replace("T", " at ").replace(/(:00)?Z$/, "")} (${timezone})`;
}
