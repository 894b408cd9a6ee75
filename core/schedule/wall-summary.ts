// A wall rule in English. Describing what the fields came to, not how they were written, keeps steps, day rules and
// dialects truthful.

import cronstrue from "cronstrue";
import {
  LAST,
  MONTH_NAMES,
  matchesEveryDay,
  type NthWeekday,
  type RelativeDate,
  sortedSet,
  type WallRule,
  WEEKDAY_NAMES,
} from "./wall-rule.js";

const MAX_LISTED_CRON_TIMES = 6;
const MAX_LISTED_WINDOWS = 3;
const MAX_LISTED_YEARS = 4;
const NTH_WORDS = ["first", "second", "third", "fourth", "fifth"];

/** In a cron rule, every minute goes with every hour, so many times can be put in few words. */
export function describeRule(rule: WallRule, isCron: boolean): string {
  const { seconds, minutesOfDay } = rule;
  const times = seconds
    ? describeSeconds(seconds, minutesOfDay)
    : (isCron ? describeCronTimes : listTimes)(minutesOfDay);
  return [times, describeDays(rule), describeMonths(rule), describeYears(rule)].filter(Boolean).join(", ");
}

function describeSeconds(seconds: readonly number[], minutesOfDay: readonly number[]): string {
  if (seconds.length * minutesOfDay.length <= MAX_LISTED_CRON_TIMES) {
    const times = minutesOfDay.flatMap((minute) =>
      seconds.map((second) => `${clockTime(minute)}:${twoDigits(second)}`),
    );
    return `At ${joinWords(times)}`;
  }
  const step = stepOf(seconds, 60);
  const every = step === 1 ? "Every second" : `Every ${step} seconds`;
  const start = step === undefined ? `At ${listCounted("second", seconds)}` : every;
  if (minutesOfDay.length <= MAX_LISTED_CRON_TIMES) {
    return `${start} of the minute${minutesOfDay.length === 1 ? "" : "s"} ${joinWords(minutesOfDay.map(clockTime))}`;
  }
  const minutes = sortedSet(minutesOfDay.map((minute) => minute % 60));
  const hours = sortedSet(minutesOfDay.map((minute) => Math.floor(minute / 60)));
  if (minutes.length === 60) return during(step === undefined ? `${start} of every minute` : start, hours);
  const minuteStep = stepOf(minutes, 60);
  if (minuteStep !== undefined) return during(`${start} of every ${ordinal(minuteStep)} minute`, hours);
  return during(`${start} of ${listCounted("minute", minutes)} of the hour`, hours);
}

function describeCronTimes(minutesOfDay: readonly number[]): string {
  if (minutesOfDay.length <= MAX_LISTED_CRON_TIMES) return listTimes(minutesOfDay);
  const minutes = sortedSet(minutesOfDay.map((minute) => minute % 60));
  const hours = sortedSet(minutesOfDay.map((minute) => Math.floor(minute / 60)));
  const minuteField = cronField(minutes, 60);
  const hourField = cronField(hours, 24);
  if (minutes.length === 1) {
    return runs(hours).length === 1 || hourField.startsWith("*")
      ? inWords(minuteField, hourField)
      : listTimes(minutesOfDay);
  }
  // cronstrue words an hour in a list as "at 09:00", which is untrue of 09:15, so the hours are added here.
  return during(inWords(minuteField, "*"), hours);
}

function during(inEachHour: string, hours: readonly number[]): string {
  const windows = runs(hours);
  if (hours.length === 24) return inEachHour;
  if (windows.length > MAX_LISTED_WINDOWS) return `${inEachHour}, during the hours ${listRuns(hours, String)}`;
  const spans = windows.map(([first, last]) => `from ${clockTime(first * 60)} to ${clockTime(last * 60 + 59)}`);
  return `${inEachHour}, ${joinWords(spans)}`;
}

function inWords(minuteField: string, hourField: string): string {
  return cronstrue.toString(`${minuteField} ${hourField} * * *`, { use24HourTimeFormat: true });
}

/** A step counts only if it holds all the way round: minutes 0, 25 and 50 are not "every 25 minutes". */
function stepOf(values: readonly number[], size: number): number | undefined {
  const step = size / values.length;
  return values.length > 1 && values.every((value, index) => value === index * step) ? step : undefined;
}

function cronField(values: readonly number[], size: number): string {
  if (values.length === size) return "*";
  const step = stepOf(values, size);
  if (step !== undefined) return `*/${step}`;
  return runs(values)
    .map(([first, last]) => (first === last ? first : `${first}-${last}`))
    .join();
}

function listTimes(minutesOfDay: readonly number[]): string {
  return `At ${joinWords(minutesOfDay.map(clockTime))}`;
}

function clockTime(minuteOfDay: number): string {
  return `${twoDigits(Math.floor(minuteOfDay / 60))}:${twoDigits(minuteOfDay % 60)}`;
}

function twoDigits(value: number): string {
  return String(value).padStart(2, "0");
}

function describeDays(rule: WallRule): string {
  if (matchesEveryDay(rule)) return rule.minutesOfDay.length <= MAX_LISTED_CRON_TIMES ? "every day" : "";
  const { daysOfMonth, daysOfWeek, relativeDates = [], nthWeekdays = [] } = rule;
  const numbered = daysOfMonth.length > 0 ? [listCounted("day", daysOfMonth)] : [];
  const dates = ofTheMonth([...numbered, ...relativeDates.map(describeRelativeDate)]);
  const nths = ofTheMonth(nthWeekdays.map(describeNthWeekday));
  // Sunday goes last, unless it begins a run.
  const days = daysOfWeek.includes(1) && !daysOfWeek.includes(6) ? daysOfWeek : daysOfWeek.map((day) => day || 7);
  const weekdays = listRuns(sortedSet(days), (day) => WEEKDAY_NAMES[day % 7] as string);
  if (rule.needsBothDays)
    return `${dates}, but only ${[weekdays && `on ${weekdays}`, nths].filter(Boolean).join(" or ")}`;
  if (dates || nths) return [dates, nths, weekdays && `on every ${weekdays}`].filter(Boolean).join(" and also ");
  return weekdays.includes("through") ? weekdays : `on ${weekdays}`;
}

function ofTheMonth(days: string[]): string {
  return days.length === 0 ? "" : `on ${joinWords(days)} of the month`;
}

function describeRelativeDate({ day, toWeekday }: RelativeDate): string {
  if (day === LAST) return toWeekday ? "the last weekday" : "the last day";
  const date = day > 0 ? `day ${day}` : `the ${ordinal(-day)}-to-last day`;
  return toWeekday ? `the weekday nearest ${date}` : date;
}

function describeNthWeekday({ weekday, nth }: NthWeekday): string {
  return `the ${nth === LAST ? "last" : NTH_WORDS[nth - 1]} ${WEEKDAY_NAMES[weekday]}`;
}

function describeMonths({ months }: WallRule): string {
  return months.length === 12 ? "" : `only in ${listRuns(months, (month) => MONTH_NAMES[month - 1] as string)}`;
}

function describeYears({ years }: WallRule): string {
  if (!years) return "";
  const [first = 0, second = 0] = years;
  const step = second - first;
  if (years.length > MAX_LISTED_YEARS && step > 1 && years.every((year, index) => year === first + index * step)) {
    return `in every ${ordinal(step)} year from ${first} through ${years.at(-1)}`;
  }
  return `in ${listRuns(years, String)}`;
}

function ordinal(value: number): string {
  const suffix = Math.floor(value / 10) % 10 === 1 ? undefined : ["th", "st", "nd", "rd"][value % 10];
  return `${value}${suffix ?? "th"}`;
}

function listCounted(unit: string, values: readonly number[]): string {
  return `${unit}${values.length === 1 ? "" : "s"} ${listRuns(values, String)}`;
}

export function listRuns(values: readonly number[], name: (value: number) => string): string {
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

let listFormat: Intl.ListFormat | undefined;

export function joinWords(words: string[]): string {
  if (words.length === 1) return words[0] as string;
  listFormat ??= new Intl.ListFormat("en-GB");
  return listFormat.format(words);
}
