// The periods that a rule's FREQ and INTERVAL select, and the times of day in them. Whether a period is selected is a
// remainder of its distance from DTSTART, so the answer costs the same however far that is.

import { RecentCache } from "../../recent-cache.js";
import { dayOf, firstDayOfMonth, monthOfDay, yearOfDay } from "../gregorian.js";
import { PERIOD_SECONDS, pickedIndexes, type Rule } from "./rule.js";
import { firstDayOfWeek } from "./rule-days.js";

const DAY_SECONDS = 86_400;

/** A rule keeps a table of up to so many entries for itself. */
const MAX_OWN_ENTRIES = 512;
const SHARED_ENTRIES = 4_000_000;

interface TimeTable {
  /** Seconds of the day, phase by phase. */
  readonly times: Int32Array;
  /** Where each phase starts in `times`, and then where the last one ends. */
  readonly starts: Int32Array;
}

const sizeOf = ({ times, starts }: TimeTable) => times.length + starts.length;
const largeTables = new RecentCache<TimeTable>(SHARED_ENTRIES, sizeOf);

export interface Periods {
  /** `day` if it has a selected time. Otherwise a later day, with none in between. It looks no further than `lastDay`. */
  skipFrom(day: number, lastDay: number): number;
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
  readonly #table: () => TimeTable;
  /** The day on which DTSTART's week starts, or the month in which its month or year does. */
  readonly #origin: number;

  constructor(rule: Rule) {
    this.#rule = rule;
    this.#table = tableFor({ ...rule, positions: undefined }, DAY_SECONDS, 1, 0);
    const day = dayOf(rule.startMs);
    if (rule.frequency === "WEEKLY") this.#origin = firstDayOfWeek(day, rule.weekStart);
    else this.#origin = rule.frequency === "MONTHLY" ? monthNumberOf(day) : yearOfDay(day) * 12;
  }

  skipFrom(day: number): number {
    const { frequency, interval } = this.#rule;
    if (this.#table().times.length === 0) return Infinity;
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
    return this.#table().times;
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
  readonly #table: () => TimeTable;

  constructor(rule: Rule, periodSeconds: number) {
    const { interval } = rule;
    const perDay = DAY_SECONDS / periodSeconds;
    this.#interval = interval;
    this.#perDay = perDay;
    this.#origin = Math.floor(rule.startMs / 1000 / periodSeconds);
    this.#phaseStep = greatestCommonDivisor(interval, perDay);
    this.#table = tableFor(rule, periodSeconds, interval, modulo(this.#origin, this.#phaseStep));
  }

  skipFrom(day: number, lastDay: number): number {
    const { times, starts } = this.#table();
    if (times.length === 0) return Infinity;
    const interval = this.#interval;
    const perDay = this.#perDay;
    const dayShift = perDay % interval;
    for (let phase = this.#phaseOf(day); day <= lastDay; day++) {
      if (phase >= perDay) {
        day += Math.floor(phase / perDay);
        phase %= perDay;
      }
      const index = (phase / this.#phaseStep) | 0;
      if (starts[index] !== starts[index + 1]) return day;
      phase += phase < dayShift ? interval - dayShift : -dayShift;
    }
    return day;
  }

  timesOn(day: number): Int32Array {
    const { times, starts } = this.#table();
    if (starts.length === 2) return times;
    const index = (this.#phaseOf(day) / this.#phaseStep) | 0;
    return times.subarray(starts[index], starts[index + 1]);
  }

  #phaseOf(day: number): number {
    return modulo(this.#origin - day * this.#perDay, this.#interval) | 0;
  }
}

/** A large table is held only by a cache, so that many jobs with rules by the second do not fill the memory. */
function tableFor(rule: Rule, periodSeconds: number, interval: number, firstPhase: number): () => TimeTable {
  const key = JSON.stringify([
    periodSeconds,
    interval,
    firstPhase,
    rule.hours,
    rule.minutes,
    rule.seconds,
    rule.positions,
  ]);
  const shared = () => {
    const known = largeTables.get(key);
    if (known) return known;
    const built = buildTable(rule, periodSeconds, interval, firstPhase);
    if (sizeOf(built) > MAX_OWN_ENTRIES) largeTables.set(key, built);
    return built;
  };
  const first = shared();
  const own = sizeOf(first) > MAX_OWN_ENTRIES ? undefined : first;
  return () => own ?? shared();
}

function buildTable(rule: Rule, periodSeconds: number, interval: number, firstPhase: number): TimeTable {
  const all = timesWithin(rule, periodSeconds);
  const offsets = rule.positions ? pickedIndexes(rule.positions, all.length).map((at) => all[at] as number) : all;
  const allows = periodFilter(rule, periodSeconds);
  const perDay = DAY_SECONDS / periodSeconds;
  const phaseStep = greatestCommonDivisor(interval, perDay);
  const times: number[] = [];
  const starts = [0];
  for (let phase = firstPhase; phase < Math.min(interval, perDay); phase += phaseStep) {
    for (let period = phase; period < perDay; period += interval) {
      const second = period * periodSeconds;
      if (allows(second)) for (const offset of offsets) times.push(second + offset);
    }
    starts.push(times.length);
  }
  return { times: new Int32Array(times), starts: new Int32Array(starts) };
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
  if (periodSeconds === DAY_SECONDS) return () => true;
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
