// The periods that a rule's FREQ and INTERVAL select, and the times of day in them. Whether a period is selected is a
// remainder of its distance from DTSTART, so the answer costs the same however far that is.

import { dayOf, firstDayOfMonth, monthOfDay, yearOfDay } from "../gregorian.js";
import { PERIOD_SECONDS, pickedIndexes, type Rule } from "./rule.js";
import { firstDayOfWeek } from "./rule-days.js";

const DAY_SECONDS = 86_400;

export interface Periods {
  /** `day` if it has a selected time. Otherwise a later day, with none in between. */
  skipFrom(day: number): number;
  /** The seconds of such a day, in order. */
  timesOn(day: number): ArrayLike<number>;
}

export function periodsOf(rule: Rule): Periods {
  const periodSeconds = PERIOD_SECONDS[rule.frequency];
  return periodSeconds ? new ShortPeriods(rule, periodSeconds) : new LongPeriods(rule);
}

/** Weeks, months and years, whose days all have the same times. */
class LongPeriods implements Periods {
  readonly #rule: Rule;
  readonly #times: Int32Array;
  /** The day on which DTSTART's week starts, or the month in which its month or year does. */
  readonly #origin: number;

  constructor(rule: Rule) {
    this.#rule = rule;
    this.#times = Int32Array.from(timesWithin(rule, DAY_SECONDS));
    const day = dayOf(rule.startMs);
    if (rule.frequency === "WEEKLY") this.#origin = firstDayOfWeek(day, rule.weekStart);
    else this.#origin = rule.frequency === "MONTHLY" ? monthNumberOf(day) : yearOfDay(day) * 12;
  }

  skipFrom(day: number): number {
    const { frequency, interval } = this.#rule;
    if (this.#times.length === 0) return Infinity;
    if (interval === 1) return day;
    if (frequency === "WEEKLY") {
      const pastDays = (day - this.#origin) % (7 * interval);
      return pastDays < 7 ? day : day - pastDays + 7 * interval;
    }
    const periodMonths = frequency === "YEARLY" ? 12 : 1;
    const month = monthNumberOf(day);
    const pastMonths = (month - this.#origin) % (periodMonths * interval);
    if (pastMonths < periodMonths) return day;
    const next = month - pastMonths + periodMonths * interval;
    return next < 10_000 * 12 ? firstDayOfMonth(Math.floor(next / 12), (next % 12) + 1) : Infinity;
  }

  timesOn(): Int32Array {
    return this.#times;
  }
}

/**
 * Days, hours, minutes and seconds. A day's times depend only on its phase: how many periods pass from midnight to
 * the first selected one. No second of the day belongs to two phases, so the times of all of them fit one table of
 * at most 86,400 entries.
 */
class ShortPeriods implements Periods {
  readonly #interval: number;
  readonly #perDay: number;
  /** DTSTART's period, counted from 1970. */
  readonly #origin: number;
  /** The phases that occur lie so far apart. */
  readonly #phaseStep: number;
  readonly #times: Int32Array;
  /** Where each phase's times start in `#times`. */
  readonly #starts: Int32Array;

  constructor(rule: Rule, periodSeconds: number) {
    const { interval } = rule;
    const perDay = DAY_SECONDS / periodSeconds;
    this.#interval = interval;
    this.#perDay = perDay;
    this.#origin = Math.floor(rule.startMs / 1000 / periodSeconds);
    this.#phaseStep = greatestCommonDivisor(interval, perDay);

    const all = timesWithin(rule, periodSeconds);
    const offsets = rule.positions ? pickedIndexes(rule.positions, all.length).map((at) => all[at] as number) : all;
    const allows = periodFilter(rule, periodSeconds);
    const times: number[] = [];
    const starts = [0];
    const phaseEnd = Math.min(interval, perDay);
    for (let phase = modulo(this.#origin, this.#phaseStep); phase < phaseEnd; phase += this.#phaseStep) {
      for (let period = phase; period < perDay; period += interval) {
        const second = period * periodSeconds;
        if (allows(second)) for (const offset of offsets) times.push(second + offset);
      }
      starts.push(times.length);
    }
    this.#times = new Int32Array(times);
    this.#starts = new Int32Array(starts);
  }

  skipFrom(day: number): number {
    if (this.#times.length === 0) return Infinity;
    const [interval, perDay, starts] = [this.#interval, this.#perDay, this.#starts];
    const dayShift = perDay % interval;
    // Each turn tries another phase, and one of them has a time.
    for (let phase = this.#phaseOf(day); ; day++) {
      if (phase >= perDay) {
        day += Math.floor(phase / perDay);
        phase %= perDay;
      }
      const index = (phase / this.#phaseStep) | 0;
      if (starts[index] !== starts[index + 1]) return day;
      phase += phase < dayShift ? interval - dayShift : -dayShift;
    }
  }

  timesOn(day: number): Int32Array {
    if (this.#starts.length === 2) return this.#times;
    const index = (this.#phaseOf(day) / this.#phaseStep) | 0;
    return this.#times.subarray(this.#starts[index], this.#starts[index + 1]);
  }

  #phaseOf(day: number): number {
    return modulo(this.#origin - day * this.#perDay, this.#interval) | 0;
  }
}

/** The seconds from a period's start that the parts finer than the period give. */
export function timesWithin({ hours = [], minutes = [], seconds = [] }: Rule, periodSeconds: number): number[] {
  const times: number[] = [];
  for (const hour of periodSeconds > 3600 ? hours : [0]) {
    for (const minute of periodSeconds > 60 ? minutes : [0]) {
      for (const second of periodSeconds > 1 ? seconds : [0]) times.push(hour * 3600 + minute * 60 + second);
    }
  }
  return times;
}

/** Whether the parts that are no finer than the period allow the one that starts at a second of the day. */
function periodFilter({ hours, minutes, seconds }: Rule, periodSeconds: number): (second: number) => boolean {
  const flags = (values: readonly number[] | undefined, unitSeconds: number) =>
    Array.from({ length: 60 }, (_, value) => periodSeconds > unitSeconds || !values || values.includes(value));
  const [byHour, byMinute, bySecond] = [flags(hours, 3600), flags(minutes, 60), flags(seconds, 1)];
  return (second) =>
    (byHour[(second / 3600) | 0] && byMinute[((second / 60) | 0) % 60] && bySecond[second % 60]) === true;
}

/** Months since the year 0. */
function monthNumberOf(day: number): number {
  const year = yearOfDay(day);
  return year * 12 + monthOfDay(day, year) - 1;
}

/** Never negative. `%` is several times slower on numbers beyond 32 bits. */
function modulo(value: number, divisor: number): number {
  return value - Math.floor(value / divisor) * divisor;
}

function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestCommonDivisor(b, a % b);
}
