// The clock readings of one RRULE. A day fires if its BY parts allow it (rule-days.ts) and INTERVAL selects it
// (periods.ts). Each of the two can name the next day that it does not rule out, so a search lets them take turns until
// they agree. It starts at the day in question, never at DTSTART, and only moves forward, so the worst rule costs one
// pass over the days up to the year 9999. A count adds up whole days.

import { countBelow } from "../../lower-bound.js";
import { DAY_MS, dayOf } from "../gregorian.js";
import { MAX_INSTANT_MS } from "../instant.js";
import type { Occurrences, Readings } from "../schedule.js";
import { type Periods, periodsOf } from "./periods.js";
import type { Rule } from "./rule.js";
import { RuleDays } from "./rule-days.js";

export class RuleReadings implements Readings {
  readonly #periods: Periods;
  readonly #days: RuleDays;
  readonly #startMs: number;
  /** No reading is at or after this. */
  #endMs: number;
  /** The last search, which found nothing in between. A long one is asked for again at each clock change in it. */
  #searchedFromMs = Infinity;
  #foundMs = Infinity;

  /** `endMs` is the first reading after UNTIL. */
  constructor(rule: Rule, endMs: number) {
    this.#periods = periodsOf(rule);
    this.#days = new RuleDays(rule, () => this.#periods.timesOn(dayOf(rule.startMs)));
    this.#startMs = rule.startMs;
    this.#endMs = Math.min(endMs, MAX_INSTANT_MS + 1);
    if (rule.count !== undefined)
      this.#endMs = (this.#walk(rule.startMs, Infinity, rule.count).lastMs ?? -Infinity) + 1;
  }

  firstFrom(fromMs: number): number {
    if (fromMs < this.#searchedFromMs || fromMs > this.#foundMs) {
      this.#searchedFromMs = fromMs;
      this.#foundMs = this.#walk(fromMs, Infinity, 1).lastMs ?? Infinity;
    }
    return this.#foundMs;
  }

  within(fromMs: number, untilMs: number): Occurrences {
    return this.#walk(fromMs, untilMs, Infinity);
  }

  /** The readings in [fromMs, untilMs), but no more than `limit`. */
  #walk(fromMs: number, untilMs: number, limit: number): Occurrences {
    const firstMs = Math.max(fromMs, this.#startMs);
    const endMs = Math.min(untilMs, this.#endMs);
    let count = 0;
    let lastMs: number | undefined;
    if (firstMs >= endMs) return { count, lastMs };
    const lastDay = dayOf(endMs - 1);
    for (let day = dayOf(firstMs); count < limit; day++) {
      day = this.#firstDayFrom(day, lastDay);
      if (day > lastDay) break;
      const times = this.#days.pickedOn(day) ?? this.#periods.timesOn(day);
      const midnightMs = day * DAY_MS;
      const first = firstMs > midnightMs ? countBelow(times, (firstMs - midnightMs) / 1000) : 0;
      const end = day === lastDay ? countBelow(times, (endMs - midnightMs) / 1000) : times.length;
      const taken = Math.min(end - first, limit - count);
      if (taken <= 0) continue;
      count += taken;
      lastMs = midnightMs + (times[first + taken - 1] as number) * 1000;
    }
    return { count, lastMs };
  }

  /** A day after `lastDay` if none fires. */
  #firstDayFrom(fromDay: number, lastDay: number): number {
    for (let day = fromDay; day <= lastDay; ) {
      const selected = this.#periods.skipFrom(day, lastDay);
      if (selected > lastDay) break;
      day = this.#days.skipFrom(selected | 0);
      if (day === selected) return day;
    }
    return lastDay + 1;
  }
}
