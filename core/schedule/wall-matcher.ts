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
import { ALL_WEEKDAYS, matchesEveryDay, type WallRule } from "./wall-rule.js";

/** Finds a rule's matches on a clock without daylight saving. Its readings are counted like milliseconds of UTC. */
export class WallMatcher {
  readonly #minutesOfDay: readonly number[];
  /** Bit n stands for month n. */
  readonly #monthMask: number;
  /** By the weekday on which a month starts. Bit n stands for its day n + 1. */
  readonly #dayMasks: readonly number[];
  readonly #matchesAllYear: boolean;

  /** The rule must match some day. */
  constructor(rule: WallRule) {
    this.#minutesOfDay = rule.minutesOfDay;
    this.#monthMask = rule.months.reduce((mask, month) => mask | (1 << month), 0);
    this.#dayMasks = ALL_WEEKDAYS.map((firstWeekday) => dayMask(rule, firstWeekday));
    this.#matchesAllYear = rule.months.length === 12 && matchesEveryDay(rule);
  }

  /** The first match at or after `fromMs`. */
  firstFrom(fromMs: number): number {
    const fromDay = dayOf(fromMs);
    const passed = this.#timesBefore(fromMs - fromDay * DAY_MS);
    const day = this.#firstDayFrom(passed < this.#minutesOfDay.length ? fromDay : fromDay + 1);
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
    return day * DAY_MS + (this.#minutesOfDay[timeIndex] as number) * MINUTE_MS;
  }

  #timesBefore(sinceMidnightMs: number): number {
    const minutes = this.#minutesOfDay;
    if (sinceMidnightMs <= 0) return 0;
    if (sinceMidnightMs >= DAY_MS) return minutes.length;
    const minute = Math.ceil(sinceMidnightMs / MINUTE_MS) | 0;
    let low = 0;
    let high = minutes.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((minutes[middle] as number) < minute) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #firstDayFrom(fromDay: number): number {
    if (this.#matchesAllYear) return fromDay;
    let year = yearOfDay(fromDay);
    let month = monthOfDay(fromDay, year);
    let firstDay = firstDayOfMonth(year, month);
    let daysLeftMask = -1 << (fromDay - firstDay);
    for (;;) {
      const length = daysInMonth(year, month);
      if (this.#monthMask & (1 << month)) {
        const days = (this.#dayMasks[weekdayOfDay(firstDay)] as number) & daysLeftMask & (-1 >>> (32 - length));
        if (days !== 0) return firstDay + lowestBit(days);
      }
      daysLeftMask = -1;
      firstDay += length;
      if (month === 12) year++;
      month = (month % 12) + 1;
    }
  }
}

function dayMask({ daysOfMonth, daysOfWeek, needsBothDays }: WallRule, firstWeekday: number): number {
  const dates = daysOfMonth.reduce((days, day) => days | (1 << (day - 1)), 0);
  let weekdays = 0;
  for (const weekday of daysOfWeek) {
    for (let bit = (weekday - firstWeekday + 7) % 7; bit < 31; bit += 7) weekdays |= 1 << bit;
  }
  return needsBothDays ? dates & weekdays : dates | weekdays;
}

function lowestBit(mask: number): number {
  return 31 - Math.clz32(mask & -mask);
}
