// The days that a rule's BY parts allow, whatever its INTERVAL. They depend only on the kind of year: the weekday that
// it starts on, and whether it or a neighbour is a leap year. Each of those 28 kinds gets a table when it is first
// met, so a search reads one entry for a year and never tests a day. BYSETPOS over a week, month or year is worked
// into the same table.

import { daysInMonth, firstDayOfMonth, monthOfDay, weekdayOfDay, yearOfDay } from "../gregorian.js";
import { PERIOD_SECONDS, pickedIndexes, type Rule } from "./rule.js";

interface YearTable {
  /** For each day of the year, from 0, the first allowed one at or after it. The year's length if there is none. */
  readonly next: Uint16Array;
  /** The seconds of the day that BYSETPOS picks, by the day of the year. */
  readonly picked: ReadonlyMap<number, number[]> | undefined;
}

export class RuleDays {
  readonly #rule: Rule;
  readonly #times: () => ArrayLike<number>;
  readonly #tables: (YearTable | undefined)[] = [];
  /** The year that was last looked at. */
  #firstDay = 0;
  #endDay = 0;
  #table: YearTable | undefined;

  /** `times` gives the seconds of each day, among which BYSETPOS picks. */
  constructor(rule: Rule, times: () => ArrayLike<number>) {
    this.#rule = rule;
    this.#times = times;
  }

  /** The first allowed day at or after `day`, or else the first day of the next year. */
  skipFrom(day: number): number {
    const { next } = this.#tableAt(day);
    return this.#firstDay + (next[day - this.#firstDay] as number);
  }

  /** Undefined unless BYSETPOS picks from periods longer than a day. */
  pickedOn(day: number): number[] | undefined {
    return this.#tableAt(day).picked?.get(day - this.#firstDay);
  }

  #tableAt(day: number): YearTable {
    if (this.#table && day >= this.#firstDay && day < this.#endDay) return this.#table;
    const year = yearOfDay(day);
    this.#firstDay = firstDayOfMonth(year, 1);
    this.#endDay = firstDayOfMonth(year + 1, 1);
    // Only a week's number depends on the years around.
    const leapYears = leapDays(year) + (this.#rule.weekNumbers ? 2 * leapDays(year - 1) + 3 * leapDays(year + 1) : 0);
    const kind = leapYears * 7 + weekdayOfDay(this.#firstDay);
    this.#tables[kind] ??= tableOf(this.#rule, year, this.#times);
    this.#table = this.#tables[kind];
    return this.#table;
  }
}

export function firstDayOfWeek(day: number, weekStart: number): number {
  return day - weekdayOfDay(day - weekStart);
}

function leapDays(year: number): number {
  return daysInMonth(year, 2) - 28;
}

function tableOf(rule: Rule, year: number, times: () => ArrayLike<number>): YearTable {
  const firstDay = firstDayOfMonth(year, 1);
  const length = 365 + leapDays(year);
  const picked =
    rule.positions && !PERIOD_SECONDS[rule.frequency] ? pick(rule, rule.positions, year, times()) : undefined;
  const next = new Uint16Array(length);
  for (let index = length - 1, allowed = length; index >= 0; index--) {
    if (picked ? picked.has(index) : allows(rule, firstDay + index)) allowed = index;
    next[index] = allowed;
  }
  return { next, picked };
}

function pick(rule: Rule, positions: readonly number[], year: number, times: ArrayLike<number>): Map<number, number[]> {
  const firstDay = firstDayOfMonth(year, 1);
  const endDay = firstDayOfMonth(year + 1, 1);
  const picked = new Map<number, number[]>();
  const indexesByDays: number[][] = [];
  let day = rule.frequency === "WEEKLY" ? firstDayOfWeek(firstDay, rule.weekStart) : firstDay;
  for (let period = 1; day < endDay; period++) {
    const periodEndDay =
      rule.frequency === "WEEKLY" ? day + 7 : rule.frequency === "MONTHLY" ? firstDayOfMonth(year, period + 1) : endDay;
    const days: number[] = [];
    for (; day < periodEndDay; day++) if (allows(rule, day)) days.push(day - firstDay);
    indexesByDays[days.length] ??= pickedIndexes(positions, days.length * times.length);
    for (const index of indexesByDays[days.length] as number[]) {
      const dayOfYear = days[Math.floor(index / times.length)] as number;
      if (!picked.has(dayOfYear)) picked.set(dayOfYear, []);
      picked.get(dayOfYear)?.push(times[index % times.length] as number);
    }
  }
  return picked;
}

function allows(rule: Rule, day: number): boolean {
  const year = yearOfDay(day);
  const month = monthOfDay(day, year);
  if (rule.months && !rule.months.includes(month)) return false;
  const inMonth = day - firstDayOfMonth(year, month);
  const monthLength = daysInMonth(year, month);
  const inYear = day - firstDayOfMonth(year, 1);
  const yearLength = 365 + leapDays(year);
  if (!lists(rule.monthDays, inMonth, monthLength) || !lists(rule.yearDays, inYear, yearLength)) return false;
  if (rule.weekNumbers && !listsWeek(rule, day)) return false;
  if (!rule.weekdays) return true;
  const countsInMonth = rule.frequency === "MONTHLY" || rule.months;
  const before = countsInMonth ? inMonth : inYear;
  const after = (countsInMonth ? monthLength : yearLength) - before - 1;
  const today = weekdayOfDay(day);
  return rule.weekdays.some(
    ({ weekday, nth }) =>
      weekday === today && (nth === 0 || nth === Math.floor(before / 7) + 1 || nth === -Math.floor(after / 7) - 1),
  );
}

/** Whether the list has the item with that index, counted from either end. */
function lists(numbers: readonly number[] | undefined, index: number, length: number): boolean {
  return !numbers || numbers.includes(index + 1) || numbers.includes(index - length);
}

/** A week is numbered in the year that has its fourth day. */
function listsWeek({ weekNumbers, weekStart }: Rule, day: number): boolean {
  const middleDay = firstDayOfWeek(day, weekStart) + 3;
  const year = yearOfDay(middleDay);
  const before = Math.floor((middleDay - firstDayOfMonth(year, 1)) / 7);
  const after = Math.floor((firstDayOfMonth(year + 1, 1) - 1 - middleDay) / 7);
  return lists(weekNumbers, before, before + 1 + after);
}
