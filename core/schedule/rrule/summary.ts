// A recurrence in English: the days, the times of day, and then where it starts and ends.

import { dayOf, monthOfDay, yearOfDay } from "../gregorian.js";
import { formatInstant } from "../instant.js";
import { ALL_MONTHS, MONTH_NAMES, sortedSet, WEEKDAY_NAMES } from "../wall-rule.js";
import { joinWords, listRuns } from "../wall-summary.js";
import { timesWithin } from "./periods.js";
import { readRecurrence } from "./recurrence.js";
import { readingAfter } from "./recurrence-set.js";
import { type Frequency, PERIOD_SECONDS, type Rule, type RuleWeekday } from "./rule.js";

const MAX_LISTED_TIMES = 6;
const UNITS: Record<Frequency, string> = {
  SECONDLY: "second",
  MINUTELY: "minute",
  HOURLY: "hour",
  DAILY: "day",
  WEEKLY: "week",
  MONTHLY: "month",
  YEARLY: "year",
};
const ORDINALS = ["", "first", "second", "third", "fourth", "fifth"];
const LIST = new Intl.ListFormat("en-GB");
const CHOICE = new Intl.ListFormat("en-GB", { type: "disjunction" });

/** Such as `Every other Tuesday at 09:00, from 2030-01-01`. */
export function describeRecurrence(text: string, timezone: string): string {
  const { start, rule, added, excluded } = readRecurrence(text, timezone);
  const first = describeReading(start.readingMs);
  const isFinerThanDays = rule && (PERIOD_SECONDS[rule.frequency] ?? Infinity) < 86_400;
  const words = [
    rule ? `${describeRule(rule)}, from ${isFinerThanDays ? first : first.slice(0, 10)}` : `on ${first}`,
    rule?.until && `through ${describeEnd(readingAfter(rule.until, timezone) - 1)}`,
    rule?.count && (rule.count === 1 ? "once" : `${rule.count} times`),
    added.length > 0 && `plus ${counted(added.length, "listed date")}`,
    excluded.length > 0 && `except ${counted(excluded.length, "listed date")}`,
  ];
  const sentence = words.filter(Boolean).join(", ");
  return sentence.charAt(0).toUpperCase() + sentence.slice(1);
}

function describeRule(rule: Rule): string {
  const unit = UNITS[rule.frequency];
  const periodSeconds = PERIOD_SECONDS[rule.frequency];
  const isShort = periodSeconds !== undefined && periodSeconds < 86_400;
  const times = describeTimes(rule);
  const { positions, weekdays, monthDays, yearDays, weekNumbers } = rule;
  if (positions && !periodSeconds && timesWithin(rule, 86_400).length === 1 && !yearDays && !weekNumbers) {
    if (weekdays && !monthDays && weekdays.every(({ nth }) => nth === 0)) {
      return `the ${ordinals(positions)} ${weekdayNames(weekdays, CHOICE)} of ${describePeriods(rule, positions)} ${times}`;
    }
  }
  const whole = isShort
    ? [every(rule.interval, unit), times, ...dayLimits(rule)].filter(Boolean).join(", ")
    : describeDays(rule, times);
  return positions ? `${whole}, but only the ${ordinals(positions)} of these in each ${unit}` : whole;
}

function describeDays(rule: Rule, times: string): string {
  const { frequency, interval, weekdays, monthDays, yearDays, weekNumbers } = rule;
  const sentence = (days: string, rest: Partial<Rule>) =>
    [`${days} ${times}`, ...dayLimits({ ...rule, ...rest })].join(", ");
  const isPlain = weekdays?.every(({ nth }) => nth === 0);
  if (weekdays && (frequency === "WEEKLY" || (interval === 1 && isPlain && !monthDays && !yearDays && !weekNumbers))) {
    const names = weekdayNames(weekdays, LIST);
    const isSimple = interval === 1 || (interval === 2 && weekdays.length === 1);
    const days = isSimple ? every(interval, names) : `${every(interval, "week")} on ${plural(weekdays, names)}`;
    return sentence(days, { weekdays: undefined });
  }
  if (frequency === "DAILY") return sentence(every(interval, "day"), {});
  if (yearDays)
    return sentence(`the ${ordinals(yearDays)} day of ${every(interval, "year", "each")}`, { yearDays: undefined });
  if (monthDays) {
    const days = `the ${ordinals(monthDays, numeral)}${monthDays.some((day) => day < 0) ? " day" : ""}`;
    const periods = describePeriods(
      { ...rule, months: rule.months ?? (frequency === "YEARLY" ? ALL_MONTHS : undefined) },
      [],
    );
    return sentence(`${days} of ${periods}`, { monthDays: undefined, months: undefined });
  }
  if (weekNumbers) {
    const days = `on ${plural(weekdays ?? [], weekdayNames(weekdays ?? [], LIST))} of the ${ordinals(weekNumbers)} week of ${every(interval, "year", "each")}`;
    return sentence(days, { weekdays: undefined, weekNumbers: undefined });
  }
  const periods = describePeriods(rule, weekdays?.map(({ nth }) => nth) ?? []);
  return sentence(`${describeWeekdays(weekdays ?? [], LIST)} of ${periods}`, {
    weekdays: undefined,
    months: undefined,
  });
}

/** The weeks, months or years in which something is counted, at the given places. */
function describePeriods(rule: Rule, places: readonly number[]): string {
  const { frequency, interval } = rule;
  const months = frequency === "MONTHLY" ? monthsOf(rule) : rule.months;
  const periods = every(interval, UNITS[frequency], "each");
  if (!months || (months.length === 12 && interval === 1 && frequency === "MONTHLY")) return periods;
  const names =
    months.length === 12 ? "each month" : joinWords(months.map((month) => MONTH_NAMES[month - 1] as string));
  if (frequency === "WEEKLY") return `${periods} in ${names}`;
  if (frequency === "YEARLY") {
    // Here BYSETPOS counts through all the months together.
    if (places === rule.positions && months.length > 1)
      return `${periods} that falls in ${names.replace(" and ", " or ")}`;
    return interval === 1 ? names : `${names} of ${periods}`;
  }
  if (months.length === 0) return "no month";
  if (12 % interval !== 0) return `${periods}, if that is ${names.replace(" and ", " or ")},`;
  // Only a place that every month has is also that place in the quarter.
  const isAtEdge = (sign: number) =>
    places.length > 0 && places.every((place) => place * sign >= 1 && place * sign <= 4);
  const isQuarterly = (months.join() === "3,6,9,12" && isAtEdge(-1)) || (months.join() === "1,4,7,10" && isAtEdge(1));
  return isQuarterly ? "each quarter" : names;
}

/** The months of a monthly rule, with its INTERVAL worked in if that selects the same ones each year. */
function monthsOf({ startMs, interval, months }: Rule): readonly number[] | undefined {
  if (12 % interval !== 0 || (interval <= 2 && !months)) return months;
  const day = dayOf(startMs);
  const first = monthOfDay(day, yearOfDay(day));
  return (months ?? ALL_MONTHS).filter((month) => (month - first) % interval === 0);
}

function dayLimits({ weekdays, monthDays, yearDays, weekNumbers, months }: Rule): string[] {
  return [
    weekdays && `only on ${plural(weekdays, describeWeekdays(weekdays, LIST))}`,
    monthDays && `only on the ${ordinals(monthDays, numeral)} day of the month`,
    yearDays && `only on the ${ordinals(yearDays)} day of the year`,
    weekNumbers && `only in the ${ordinals(weekNumbers)} week of the year`,
    months && `only in ${joinWords(months.map((month) => MONTH_NAMES[month - 1] as string))}`,
  ].filter((limit) => limit !== undefined);
}

function describeWeekdays(weekdays: readonly RuleWeekday[], format: Intl.ListFormat): string {
  const all = weekdays.filter(({ nth }) => nth === 0);
  const numbered = weekdays
    .filter(({ nth }) => nth !== 0)
    .map(({ weekday, nth }) => `the ${ordinal(nth)} ${WEEKDAY_NAMES[weekday]}`);
  return format.format([...numbered, ...(all.length > 0 ? [`every ${weekdayNames(all, format)}`] : [])]);
}

function weekdayNames(weekdays: readonly RuleWeekday[], format: Intl.ListFormat): string {
  const days = sortedSet(weekdays.map(({ weekday }) => weekday || 7));
  if (days.length === 7) return "day";
  return days.join() === "1,2,3,4,5" ? "weekday" : format.format(days.map((day) => WEEKDAY_NAMES[day % 7] as string));
}

/** Makes `every weekday` or `weekday` fit after "on". */
function plural(weekdays: readonly RuleWeekday[], names: string): string {
  return weekdays.some(({ nth }) => nth !== 0) ? names : names.replace(/^every /, "").replace(/^(week)?day$/, "$&s");
}

function describeTimes(rule: Rule): string {
  const periodSeconds = PERIOD_SECONDS[rule.frequency] ?? 86_400;
  const times = periodSeconds === 86_400 ? timesWithin(rule, periodSeconds) : [];
  if (times.length > 0 && times.length <= MAX_LISTED_TIMES)
    return `at ${joinWords(times.map((time) => clockTime(time * 1000)))}`;
  const { hours, minutes, seconds } = rule;
  const parts = [
    minutes && `${periodSeconds > 60 ? "at" : "during"} ${numbered("minute", minutes)}`,
    seconds && (seconds.join() !== "0" || periodSeconds === 1) && `at ${numbered("second", seconds)}`,
    hours && `during ${numbered("hour", hours)}`,
  ];
  return parts.filter(Boolean).join(", ");
}

/** Such as `hours 9 through 16`. */
function numbered(unit: string, values: readonly number[]): string {
  return `${unit}${values.length === 1 ? "" : "s"} ${listRuns(values, String)}`;
}

function every(interval: number, unit: string, single = "every"): string {
  if (interval === 1) return `${single} ${unit}`;
  if (interval === 2) return `every other ${unit}`;
  // "The 15th of each month" goes on as "of every fifth month".
  return single === "each" ? `every ${ordinal(interval)} ${unit}` : `every ${interval} ${unit}s`;
}

/** Those that count from the start come first. */
function ordinals(places: readonly number[], name = ordinal): string {
  const fromStart = places.filter((place) => place > 0);
  const fromEnd = places.filter((place) => place < 0);
  return fromEnd.length === 0
    ? listRuns(fromStart, name)
    : joinWords([...fromStart.map(name), ...fromEnd.map(ordinal)]);
}

function ordinal(place: number): string {
  if (place < 0) return place === -1 ? "last" : `${ordinal(-place)}-to-last`;
  return ORDINALS[place] ?? numeral(place);
}

function numeral(place: number): string {
  return `${place}${(Math.floor(place / 10) % 10 !== 1 && ["th", "st", "nd", "rd"][place % 10]) || "th"}`;
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function describeEnd(readingMs: number): string {
  return describeReading(readingMs).replace(" at 23:59:59", "");
}

function describeReading(readingMs: number): string {
  return `${formatInstant(readingMs).split("T")[0]} at ${clockTime(readingMs)}`;
}

function clockTime(readingMs: number): string {
  return (formatInstant(readingMs).split("T")[1] as string).slice(0, 8).replace(/:00$/, "");
}
