// A rule's days are kept as one bit mask for each shape that a month can have, so a search takes one step for each
// month. Its times of day are numbered in order, minute by minute and then second by second, so that a count is the
// difference of two such numbers and the seconds of a day are never listed.

import { countBelow } from "../lower-bound.js";
import {
  DAY_MS,
  dayOf,
  daysInMonth,
  firstDayOfMonth,
  MINUTE_MS,
  monthOfDay,
  weekdayOfDay,
  yearOfDay,
} from "./gregorian.js";
import type { Occurrences } from "./schedule.js";
import { ALL_MONTHS, ALL_WEEKDAYS, LAST, matchesEveryDay, type WallRule } from "./wall-rule.js";

const SHORTEST_MONTH = 28;
const MONTH_LENGTHS = [28, 29, 30, 31];
const COMMON_AND_LEAP_YEAR = [2001, 2004];
const NO_YEAR = -1;

/** Finds a rule's matches on a clock without daylight saving. Its readings are counted like milliseconds of UTC. */
export class WallMatcher {
  readonly #minutesOfDay: readonly number[];
  readonly #seconds: readonly number[] | undefined;
  readonly #timesInDay: number;
  readonly #years: readonly number[] | undefined;
  /** Bit n stands for month n. */
  readonly #monthMask: number;
  /** By a month's length, and then by the weekday on which it starts. Bit n stands for its day n + 1. */
  readonly #dayMasks: readonly number[];
  /** 7, or 0 if one set of masks serves months of every length. */
  readonly #lengthStride: number;
  readonly #matchesAllYear: boolean;

  constructor(rule: WallRule) {
    this.#minutesOfDay = rule.minutesOfDay;
    this.#seconds = rule.seconds;
    this.#timesInDay = rule.minutesOfDay.length * (rule.seconds?.length ?? 1);
    this.#years = rule.years;
    this.#monthMask = rule.months.reduce((mask, month) => mask | (1 << month), 0);
    const masksOf = (length: number) => ALL_WEEKDAYS.map((firstWeekday) => dayMask(rule, firstWeekday, length));
    this.#lengthStride = rule.relativeDates || rule.nthWeekdays ? 7 : 0;
    this.#dayMasks = this.#lengthStride === 0 ? masksOf(31) : MONTH_LENGTHS.flatMap(masksOf);
    this.#matchesAllYear = rule.months.length === 12 && matchesEveryDay(rule);
  }

  /** A rule for which this is false must not be searched. */
  matchesSomeDay(): boolean {
    if (this.#years) return this.#firstDayFrom(0) !== Number.POSITIVE_INFINITY;
    // Over the years, each month starts on every weekday, in common years and in leap years.
    return ALL_MONTHS.some(
      (month) =>
        this.#monthMask & (1 << month) &&
        COMMON_AND_LEAP_YEAR.some((year) =>
          ALL_WEEKDAYS.some((first) => this.#daysOf(first, daysInMonth(year, month))),
        ),
    );
  }

  /** The first match at or after `fromMs`. Infinity once the rule's years are over. */
  firstFrom(fromMs: number): number {
    const fromDay = dayOf(fromMs);
    const passed = this.#timesBefore(fromMs - fromDay * DAY_MS);
    const day = this.#firstDayFrom(passed < this.#timesInDay ? fromDay : fromDay + 1);
    return this.#reading(day, day === fromDay ? passed : 0);
  }

  /** The matches in [fromMs, untilMs). */
  within(fromMs: number, untilMs: number): Occurrences {
    let count = 0;
    let lastMs: number | undefined;
    let day = this.#firstDayFrom(dayOf(fromMs));
    for (; day * DAY_MS < untilMs; day = this.#firstDayFrom(day + 1)) {
      const first = this.#timesBefore(fromMs - day * DAY_MS);
      const end = this.#timesBefore(untilMs - day * DAY_MS);
      if (end <= first) continue;
      count += end - first;
      lastMs = this.#reading(day, end - 1);
    }
    return { count, lastMs };
  }

  #reading(day: number, timeIndex: number): number {
    const seconds = this.#seconds;
    if (!seconds) return day * DAY_MS + (this.#minutesOfDay[timeIndex] as number) * MINUTE_MS;
    const minute = this.#minutesOfDay[(timeIndex / seconds.length) | 0] as number;
    return day * DAY_MS + minute * MINUTE_MS + (seconds[timeIndex % seconds.length] as number) * 1000;
  }

  #timesBefore(sinceMidnightMs: number): number {
    if (sinceMidnightMs <= 0) return 0;
    if (sinceMidnightMs >= DAY_MS) return this.#timesInDay;
    const minutes = this.#minutesOfDay;
    const seconds = this.#seconds;
    if (!seconds) return countBelow(minutes, Math.ceil(sinceMidnightMs / MINUTE_MS) | 0);
    const second = Math.ceil(sinceMidnightMs / 1000) | 0;
    const minute = (second / 60) | 0;
    const passed = countBelow(minutes, minute);
    return passed * seconds.length + (minutes[passed] === minute ? countBelow(seconds, second % 60) : 0);
  }

  #daysOf(firstWeekday: number, length: number): number {
    const mask = this.#dayMasks[(length - SHORTEST_MONTH) * this.#lengthStride + firstWeekday] as number;
    return mask & (-1 >>> (32 - length));
  }

  #firstDayFrom(fromDay: number): number {
    const years = this.#years;
    if (!years) return this.#matchesAllYear ? fromDay : this.#search(fromDay, NO_YEAR);
    for (let index = countBelow(years, yearOfDay(fromDay)); index < years.length; index++) {
      const year = years[index] as number;
      const day = this.#search(Math.max(fromDay, firstDayOfMonth(year, 1)), year);
      if (day !== Number.POSITIVE_INFINITY) return day;
    }
    return Number.POSITIVE_INFINITY;
  }

  /** The first matching day from `fromDay` on, or Infinity if `lastYear` ends before one comes. */
  #search(fromDay: number, lastYear: number): number {
    let year = yearOfDay(fromDay);
    let month = monthOfDay(fromDay, year);
    let firstDay = firstDayOfMonth(year, month);
    let daysLeftMask = -1 << (fromDay - firstDay);
    for (;;) {
      const length = daysInMonth(year, month);
      if (this.#monthMask & (1 << month)) {
        const days = this.#daysOf(weekdayOfDay(firstDay), length) & daysLeftMask;
        if (days !== 0) return firstDay + lowestBit(days);
      }
      daysLeftMask = -1;
      firstDay += length;
      if (month === 12 && year++ === lastYear) return Number.POSITIVE_INFINITY;
      month = (month % 12) + 1;
    }
  }
}

function dayMask(rule: WallRule, firstWeekday: number, length: number): number {
  let dates = 0;
  for (const day of rule.daysOfMonth) dates |= 1 << (day - 1);
  for (const { day, toWeekday } of rule.relativeDates ?? []) {
    const date = day < 0 ? length + 1 + day : day;
    if (date >= 1 && date <= length)
      dates |= 1 << ((toWeekday ? nearestWeekday(date, firstWeekday, length) : date) - 1);
  }
  let weekdays = 0;
  for (const weekday of rule.daysOfWeek) {
    for (let bit = (weekday - firstWeekday + 7) % 7; bit < 31; bit += 7) weekdays |= 1 << bit;
  }
  for (const { weekday, nth } of rule.nthWeekdays ?? []) {
    const firstBit = (weekday - firstWeekday + 7) % 7;
    const bit = firstBit + 7 * (nth === LAST ? Math.floor((length - 1 - firstBit) / 7) : nth - 1);
    if (bit < length) weekdays |= 1 << bit;
  }
  return rule.needsBothDays ? dates & weekdays : dates | weekdays;
}

function nearestWeekday(date: number, firstWeekday: number, length: number): number {
  const weekday = (firstWeekday + date - 1) % 7;
  if (weekday === 6) return date === 1 ? 3 : date - 1;
  if (weekday === 0) return date === length ? date - 2 : date + 1;
  return date;
}

function lowestBit(mask: number): number {
  return 31 - Math.clz32(mask & -mask);
}
