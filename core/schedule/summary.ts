import cronstrue from "cronstrue";
import { parseDuration, spellDuration } from "./duration.js";
import { MINUTE_MS } from "./gregorian.js";
import { formatInstant } from "./instant.js";
import { parseSchedule, wallRuleOf } from "./parse.js";
import type { Schedule, ScheduleInput, ScheduleJson } from "./schedule.js";
import { MONTH_NAMES, matchesEveryDay, sortedSet, type WallRule, WEEKDAY_NAMES } from "./wall-rule.js";
import { Zone } from "./zone.js";

const MAX_LISTED_CRON_TIMES = 6;
const MAX_LISTED_WINDOWS = 3;

/** One line of English, such as `At 09:00, Monday through Friday (Europe/Berlin)`. */
export function summarize(schedule: Schedule | ScheduleInput): string {
  const { json } = parseSchedule(schedule);
  if (json.at) return `Once, on ${describeInstant(json.at.time, json.timezone)}`;
  if (json.every) return describeInterval(json.every, json.timezone);
  // Describing what the fields came to, not how they were written, keeps steps and the day rules truthful.
  const rule = wallRuleOf(json);
  const times = json.cron ? describeCronTimes(rule.minutesOfDay) : listTimes(rule.minutesOfDay);
  return `${[times, describeDays(rule), describeMonths(rule)].filter(Boolean).join(", ")} (${json.timezone})`;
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

function describeCronTimes(minutesOfDay: readonly number[]): string {
  if (minutesOfDay.length <= MAX_LISTED_CRON_TIMES) return listTimes(minutesOfDay);
  const minutes = sortedSet(minutesOfDay.map((minute) => minute % 60));
  const hours = sortedSet(minutesOfDay.map((minute) => Math.floor(minute / 60)));
  const minuteField = cronField(minutes, 60);
  const hourField = cronField(hours, 24);
  const windows = runs(hours);
  if (minutes.length === 1) {
    return windows.length === 1 || hourField.startsWith("*")
      ? inWords(minuteField, hourField)
      : listTimes(minutesOfDay);
  }
  // cronstrue words an hour in a list as "at 09:00", which is untrue of 09:15, so the hours are added here.
  const inEachHour = inWords(minuteField, "*");
  if (hours.length === 24) return inEachHour;
  if (windows.length > MAX_LISTED_WINDOWS) return `${inEachHour}, during the hours ${listRuns(hours, String)}`;
  const spans = windows.map(([first, last]) => `from ${clockTime(first * 60)} to ${clockTime(last * 60 + 59)}`);
  return `${inEachHour}, ${joinWords(spans)}`;
}

function inWords(minuteField: string, hourField: string): string {
  return cronstrue.toString(`${minuteField} ${hourField} * * *`, { use24HourTimeFormat: true });
}

/** Uses a step only if it holds all the way round: minutes 0, 25 and 50 are not "every 25 minutes". */
function cronField(values: readonly number[], size: number): string {
  if (values.length === size) return "*";
  const step = size / values.length;
  if (values.length > 1 && values.every((value, index) => value === index * step)) return `*/${step}`;
  return runs(values)
    .map(([first, last]) => (first === last ? first : `${first}-${last}`))
    .join();
}

function listTimes(minutesOfDay: readonly number[]): string {
  return `At ${joinWords(minutesOfDay.map(clockTime))}`;
}

function clockTime(minuteOfDay: number): string {
  return formatInstant(minuteOfDay * MINUTE_MS).slice(11, 16);
}

function describeDays(rule: WallRule): string {
  if (matchesEveryDay(rule)) return rule.minutesOfDay.length <= MAX_LISTED_CRON_TIMES ? "every day" : "";
  const { daysOfMonth, daysOfWeek } = rule;
  const dates = `on day${daysOfMonth.length === 1 ? "" : "s"} ${listRuns(daysOfMonth, String)} of the month`;
  if (daysOfWeek.length === 0) return dates;
  // Sunday goes last, unless it begins a run.
  const days = daysOfWeek.includes(1) && !daysOfWeek.includes(6) ? daysOfWeek : daysOfWeek.map((day) => day || 7);
  const weekdays = listRuns(sortedSet(days), (day) => WEEKDAY_NAMES[day % 7] as string);
  if (rule.needsBothDays) return `${dates}, but only on ${weekdays}`;
  if (daysOfMonth.length > 0) return `${dates} and also on every ${weekdays}`;
  return weekdays.includes("through") ? weekdays : `on ${weekdays}`;
}

function describeMonths({ months }: WallRule): string {
  return months.length === 12 ? "" : `only in ${listRuns(months, (month) => MONTH_NAMES[month - 1] as string)}`;
}

function listRuns(values: readonly number[], name: (value: number) => string): string {
  return joinWords(
    runs(values).flatMap(([first, last]) =>
      last - first > 1 ? `${name(first)} through ${name(last)}` : sortedSet([first, last]).map(name),
    ),
  );
}

/** The first and last value of each stretch of consecutive ones. */
function runs(values: readonly number[]): [number, number][] {
  const result: [number, number][] = [];
  for (const value of values) {
    const current = result.at(-1);
    if (current?.[1] === value - 1) current[1] = value;
    else result.push([value, value]);
  }
  return result;
}

function joinWords(words: string[]): string {
  return new Intl.ListFormat("en-GB").format(words);
}
