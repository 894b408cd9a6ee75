// A calendar says which days are closed. Days count from 1970-01-01, on the clock of the schedule's zone.
//
// One calendar serves many jobs, and a job's record is read and written at each of its fires. So a calendar has a
// packed form of two or three characters a date, which is what a store keeps, and equal calendars share one object. It is
// found by the packed text or by the identity of its frozen JSON, and neither way looks at the dates one by one.

import { RecentCache } from "../recent-cache.js";
import { DAY_MS, daysInMonth, firstDayOfMonth, weekdayOfDay } from "./gregorian.js";
import { readDaysOfWeek, readObject, readRoll } from "./input-values.js";
import type { Roll, ScheduleJson } from "./schedule.js";
import { ScheduleError, show } from "./schedule-error.js";
import { sortedSet } from "./wall-rule.js";

export type CalendarJson = NonNullable<ScheduleJson["calendar"]>;

export const MAX_CLOSED_DATES = 5000;
/** Finding a rolled fire looks at each of the closed days that it may have come from. */
const MAX_ROLLED_DAYS = 366;
/** Dates and weekdays repeat after 400 years, so a schedule that meets no open day in that time is taken to have ended. */
export const MAX_SKIPPED_MS = 146_097 * DAY_MS;
const FIRST_YEAR = 1900;
const CACHED_CHARACTERS = 512 * 1024;
/** What a calendar weighs in the cache apart from its dates. */
const OVERHEAD_CHARACTERS = 50;

const byPacked = new RecentCache<Calendar>(CACHED_CHARACTERS, (_, packed) => packed.length + OVERHEAD_CHARACTERS);
const byJson = new WeakMap<object, Calendar>();

export class Calendar {
  readonly json: CalendarJson;
  /** The roll, the weekdays, and the days from each date to the next in base 36: `ROLL_NEXT 06 h6x,1,6`. */
  readonly packed: string;
  /** Ascending. */
  readonly #days: Int32Array;
  /** Bit n stands for weekday n. */
  readonly #weekdays: number;

  private constructor(packed: string, days: number[], closedDaysOfWeek: number[], roll: Roll) {
    this.packed = packed;
    this.json = { closedDates: days.map(formatDay), closedDaysOfWeek, roll };
    for (const part of [this.json, this.json.closedDates, closedDaysOfWeek]) Object.freeze(part);
    this.#days = Int32Array.from(days);
    this.#weekdays = closedDaysOfWeek.reduce((mask, weekday) => mask | (1 << weekday), 0);
  }

  /** Checks a schedule's `calendar`, or throws a `ScheduleError`. */
  static read(value: unknown): Calendar {
    const known = byJson.get(value as object);
    if (known) return known;
    const members = readObject(value, "calendar", ["closedDates", "closedDaysOfWeek", "roll"]);
    const days = readDates(members.closedDates ?? []);
    const weekdays = readWeekdays(members.closedDaysOfWeek ?? []);
    const roll = readRoll(members.roll);
    const gaps = days.map((day, index) => (day - (days[index - 1] ?? 0)).toString(36));
    const packed = `${roll} ${weekdays.join("")} ${gaps.join()}`;
    const cached = byPacked.get(packed);
    if (cached) return cached;
    const calendar = new Calendar(packed, days, weekdays, roll);
    if (roll !== "ROLL_SKIP") calendar.#checkRolls();
    byPacked.set(packed, calendar);
    byJson.set(calendar.json, calendar);
    return calendar;
  }

  /** Throws if the text is not a calendar's `packed`. */
  static unpack(packed: string): Calendar {
    const cached = byPacked.get(packed);
    if (cached) return cached;
    const [roll, weekdays = "", gaps = ""] = packed.split(" ");
    let day = 0;
    const closedDates = (gaps === "" ? [] : gaps.split(",")).map((gap) => {
      day += Number.parseInt(gap, 36);
      return formatDay(day);
    });
    const calendar = Calendar.read({ closedDates, closedDaysOfWeek: [...weekdays], roll });
    if (calendar.packed !== packed) throw new ScheduleError("calendar", `${show(packed)} is damaged`);
    return calendar;
  }

  get closesNothing(): boolean {
    return this.#days.length === 0 && this.#weekdays === 0;
  }

  get rolls(): boolean {
    return this.json.roll !== "ROLL_SKIP";
  }

  /** The last of the closed dates. */
  get lastDay(): number | undefined {
    return this.#days.at(-1);
  }

  isClosed(day: number): boolean {
    return this.#isClosedWeekday(day) || this.#firstDateFrom(day) === day;
  }

  /** The day itself if it is open, or else the nearest open day in the direction of `step`. */
  openFrom(day: number, step: 1 | -1 = 1): number {
    while (this.isClosed(day)) day += step;
    return day;
  }

  /** The first closed day at or after this one. Infinity if there is none. */
  closedFrom(day: number): number {
    const date = this.#firstDateFrom(day);
    if (this.#weekdays === 0) return date;
    while (day < date && !this.#isClosedWeekday(day)) day++;
    return day;
  }

  /** The day on which an occurrence of this day fires, if the calendar rolls. */
  landing(day: number): number {
    return this.openFrom(day, this.json.roll === "ROLL_PREVIOUS" ? -1 : 1);
  }

  /** The days whose occurrences fire on an open day: itself, and the closed days that roll to it. */
  sources(openDay: number): [firstDay: number, lastDay: number] {
    const { roll } = this.json;
    return [
      roll === "ROLL_NEXT" ? this.openFrom(openDay - 1, -1) + 1 : openDay,
      roll === "ROLL_PREVIOUS" ? this.openFrom(openDay + 1) - 1 : openDay,
    ];
  }

  #isClosedWeekday(day: number): boolean {
    return (this.#weekdays & (1 << weekdayOfDay(day))) !== 0;
  }

  #firstDateFrom(day: number): number {
    let low = 0;
    for (let high = this.#days.length; low < high; ) {
      const middle = (low + high) >> 1;
      if ((this.#days[middle] as number) < day) low = middle + 1;
      else high = middle;
    }
    return this.#days[low] ?? Infinity;
  }

  #checkRolls(): void {
    let openDay = -Infinity;
    for (const day of this.#days) {
      if (day < openDay) continue;
      const firstDay = this.openFrom(day, -1) + 1;
      openDay = this.openFrom(day);
      if (openDay - firstDay <= MAX_ROLLED_DAYS) continue;
      throw new ScheduleError(
        "calendar.roll",
        `cannot cross the ${openDay - firstDay} closed days from ${formatDay(firstDay)}; the limit is ${MAX_ROLLED_DAYS} in a row, so open some or use skip`,
      );
    }
  }
}

/** Such as `2030-12-25`. */
export function formatDay(day: number): string {
  return new Date(day * DAY_MS).toISOString().slice(0, 10);
}

function readDates(list: unknown): number[] {
  const field = "calendar.closedDates";
  if (!Array.isArray(list)) throw new ScheduleError(field, `${show(list)} is not a list; write it like ["2030-12-25"]`);
  const days = sortedSet(Array.from(list, (date, index) => readDate(date, `${field}[${index}]`)));
  if (days.length <= MAX_CLOSED_DATES) return days;
  throw new ScheduleError(
    field,
    `has ${days.length} dates, and the limit is ${MAX_CLOSED_DATES}; leave out past years, and close weekends as days of the week`,
  );
}

function readDate(value: unknown, field: string): number {
  const refusal = (problem: string) => new ScheduleError(field, `${show(value)} ${problem}`);
  const match = typeof value === "string" && /^(\d{4})-(\d\d)-(\d\d)$/.exec(value.trim());
  if (!match) throw refusal("is not a date; write it like 2030-12-25, as text with no time");
  const [year, month, day] = [Number(match[1]), Number(match[2]), Number(match[3])];
  if (year < FIRST_YEAR) throw refusal(`is out of range; use a date in the years ${FIRST_YEAR} to 9999`);
  if (month < 1 || month > 12) throw refusal(`does not exist: there is no month ${month}; write year-month-day`);
  const lastDay = daysInMonth(year, month);
  if (day < 1 || day > lastDay) throw refusal(`does not exist: use a day from 1 to ${lastDay} in that month`);
  return firstDayOfMonth(year, month) + day - 1;
}

function readWeekdays(list: unknown): number[] {
  const field = "calendar.closedDaysOfWeek";
  const weekdays = Array.isArray(list) && list.length === 0 ? [] : readDaysOfWeek(list, field);
  if (weekdays.length === 7) throw new ScheduleError(field, "has all seven days, so no day is open; leave one out");
  return weekdays;
}
