import { parseDuration, spellDuration } from "./duration.js";
import { formatInstant } from "./instant.js";
import { parseSchedule, wallRuleOf } from "./parse.js";
import { describeRecurrence } from "./rrule/summary.js";
import type { Schedule, ScheduleInput, ScheduleJson } from "./schedule.js";
import { sortedSet, WEEKDAY_NAMES } from "./wall-rule.js";
import { describeRule, joinWords } from "./wall-summary.js";
import { Zone } from "./zone.js";

/** One line of English, such as `At 09:00, Monday through Friday (Europe/Berlin)`. */
export function summarize(schedule: Schedule | ScheduleInput): string {
  const { json } = parseSchedule(schedule);
  if (!json.calendar) return describeKind(json);
  // An interval with no anchor does not name the zone, which its closed days are in.
  const zone = json.every && json.every.anchor === undefined ? ` (${json.timezone})` : "";
  return `${describeKind(json)}; ${describeCalendar(json.calendar)}${zone}`;
}

function describeCalendar({ closedDates, closedDaysOfWeek, roll }: NonNullable<ScheduleJson["calendar"]>): string {
  const weekdays = sortedSet(closedDaysOfWeek.map((day) => day || 7)).map((day) => `${WEEKDAY_NAMES[day % 7]}s`);
  const dates = closedDates.length > 1 ? [`${closedDates.length} closed dates`] : closedDates;
  const closed = joinWords([...weekdays, ...dates]);
  if (roll === "ROLL_SKIP") return `skips ${closed}`;
  return `rolls from ${closed} to the ${roll === "ROLL_NEXT" ? "next" : "previous"} open day`;
}

function describeKind(json: ScheduleJson): string {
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
