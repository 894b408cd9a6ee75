// Dates as people write them. A form is read only if it can mean one thing: the year comes first, or the month has a
// name, or only one of day-month and month-day exists.

import { quote } from "../../core/errors.js";
import { formatDay } from "../../core/schedule/calendar.js";
import { DAY_MS, daysInMonth, firstDayOfMonth } from "../../core/schedule/gregorian.js";

const MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
export const MONTH =
  "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)";
const DAY = String.raw`\d\d?(?:st|nd|rd|th)?`;
const GAP = String.raw`(?:[-/]|[.,]?\s{0,3})`;
const FORMS = [
  String.raw`\d{4}[-/.年]\s?\d\d?[-/.月]\s?\d\d?日?`,
  String.raw`\d\d?[-/.]\s?\d\d?[-/.]\s?\d{4}`,
  String.raw`${DAY}${GAP}(?:of\s)?${MONTH}${GAP}\d{4}`,
  String.raw`${MONTH}${GAP}${DAY}(?:[-/]|,\s{0,3}|\s{1,3})\d{4}`,
  String.raw`\d{4}[-/\s]${MONTH}[-/\s]\d\d?`,
  String.raw`(?:19|20)\d\d[01]\d[0-3]\d`,
];
/** The source of a pattern, with no groups, for a date in any form. Use it without regard to case. */
export const DATE = String.raw`(?<![a-z\d])(?:${FORMS.join("|")})(?!\d)`;
/** The source of a pattern for what stands between the first and the last day of a range. */
export const THROUGH = String.raw`\s{0,3}(?:[-–—~]|\.\.|to|through|until)\s{0,3}`;

const DATE_OR_RANGE = new RegExp(`^(${DATE})(?:${THROUGH}(${DATE}))?$`, "i");
/** A longer one is more likely the span that a list covers than a closure. */
const MAX_RANGE_DAYS = 100;

export type Order = "day first" | "month first";

/** What is wrong with a date. The caller adds where it stands. */
export class DateProblem extends Error {}

/** Days count from 1970-01-01. Undefined if there is no such date. */
export function dayOfDate(year: number, month: number, day: number): number | undefined {
  const exists = month >= 1 && month <= 12 && day >= 1 && day <= daysInMonth(year, month);
  return exists ? firstDayOfMonth(year, month) + day - 1 : undefined;
}

/** Each day that a match of `DATE` can mean, with the order that gives it if the order matters. */
function readingsOf(date: string): { day: number; order?: Order }[] {
  const numbers = /^\d{8}$/.test(date) ? [date.slice(0, 4), date.slice(4, 6), date.slice(6)] : date.match(/\d+/g);
  const [a = 0, b = 0, c = 0] = numbers?.map(Number) ?? [];
  const month = MONTH_NAMES.findIndex((name) => date.toLowerCase().includes(name)) + 1;
  const isYearFirst = /^\d{4}/.test(date);
  const reading = (day: number | undefined, order?: Order) => (day === undefined ? [] : [{ day, order }]);
  if (month > 0) return reading(isYearFirst ? dayOfDate(a, month, b) : dayOfDate(b, month, a));
  if (isYearFirst) return reading(dayOfDate(a, b, c));
  if (a === b) return reading(dayOfDate(c, a, b));
  return [...reading(dayOfDate(c, b, a), "day first"), ...reading(dayOfDate(c, a, b), "month first")];
}

/** The order of day and month, if those of `dates` that show one all agree. */
export function orderOf(dates: readonly string[]): Order | undefined {
  const shown = new Set(
    dates.map(readingsOf).map((readings) => (readings.length === 1 ? readings[0]?.order : undefined)),
  );
  shown.delete(undefined);
  return shown.size === 1 ? [...shown][0] : undefined;
}

/** Reads a match of `DATE`. */
export function readDate(date: string, order?: Order): number {
  const readings = readingsOf(date);
  const [first, second] = readings;
  if (!first) throw new DateProblem(`${quote(date)} does not exist; check its day and month`);
  if (!second) return first.day;
  const chosen = readings.find((reading) => reading.order === order);
  if (chosen) return chosen.day;
  const [one, other] = readings.map(({ day }) => {
    const inWords = new Date(day * DAY_MS).toLocaleDateString("en-GB", { dateStyle: "long", timeZone: "UTC" });
    return `${inWords} (${formatDay(day)})`;
  });
  throw new DateProblem(`${quote(date)} can mean ${one} or ${other}; write it with the year first`);
}

/** The days of a date, or of a range with both its ends. */
export function readDays(text: string, order?: Order): number[] {
  const [, from, to] = DATE_OR_RANGE.exec(text.trim()) ?? [];
  if (from === undefined) throw new DateProblem(`${quote(text)} is not a date; write it like 2030-12-25`);
  const first = readDate(from, order);
  const length = readDate(to ?? from, order) - first + 1;
  if (length < 1) throw new DateProblem(`${quote(text)} ends before it starts; swap its dates`);
  if (length > MAX_RANGE_DAYS) {
    throw new DateProblem(
      `${quote(text)} would close ${length} days; split it into ranges of at most ${MAX_RANGE_DAYS}`,
    );
  }
  return Array.from({ length }, (_, index) => first + index);
}

/** Dates and ranges with commas between them, each day as `2030-12-25`. */
export function readDateTexts(text: string): string[] {
  return splitDates(text).flatMap((item) => (item === "" ? [] : readDays(item).map(formatDay)));
}

/** Splits at commas, apart from the one in `Dec 31, 2035`. */
export function splitDates(text: string): string[] {
  return text.split(/,(?!\s*\d{4}(?![-/.年\d]|\s[a-z]{3,9}\s\d\d?\s*(?:,|$)))/i).map((item) => item.trim());
}
