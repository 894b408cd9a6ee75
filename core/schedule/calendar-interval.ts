// Applies a calendar to an `every`. The interval runs on in real time through closed days, so it keeps its phase, and
// each occurrence belongs to the day that the zone's clock shows at that instant.

import { type Calendar, MAX_SKIPPED_MS } from "./calendar.js";
import type { EverySchedule } from "./every-schedule.js";
import { DAY_MS, dayOf } from "./gregorian.js";
import { MAX_INSTANT_MS, MIN_INSTANT_MS } from "./instant.js";
import type { Occurrences, Schedule, ScheduleJson } from "./schedule.js";
import { instantReaching, offsetAt, Zone } from "./zone.js";

/** More than any offset of a zone, or any change of one. */
const MARGIN_MS = 2 * DAY_MS;

export class SkippedInterval implements Schedule {
  readonly json: ScheduleJson;
  readonly #base: EverySchedule;
  readonly #calendar: Calendar;
  readonly #zone: Zone;

  constructor(json: ScheduleJson, base: EverySchedule, calendar: Calendar) {
    this.json = json;
    this.#base = base;
    this.#calendar = calendar;
    this.#zone = Zone.named(json.timezone);
  }

  inPhase(phaseMs: number): Schedule {
    return new SkippedInterval(this.json, this.#base.inPhase(phaseMs), this.#calendar);
  }

  nextAfter(afterMs: number): number | undefined {
    return this.#firstOpen(this.#base.inPhase(afterMs), afterMs, MAX_INSTANT_MS);
  }

  between(afterMs: number, throughMs: number): Occurrences {
    const base = this.#base.inPhase(afterMs);
    const total: Occurrences = { count: 0, lastMs: undefined };
    for (let firstMs = this.#firstOpen(base, afterMs, throughMs); firstMs !== undefined; ) {
      const { offsetMs, endMs } = this.#zone.spanAt(firstMs);
      const closingMs = this.#calendar.closedFrom(dayOf(firstMs + offsetMs)) * DAY_MS - offsetMs;
      const openThroughMs = Math.min(closingMs - 1, endMs - 1, throughMs);
      const { count, lastMs } = base.between(firstMs - 1, openThroughMs);
      total.count += count;
      total.lastMs = lastMs;
      firstMs = this.#firstOpen(base, openThroughMs, throughMs);
    }
    return total;
  }

  #firstOpen(base: Schedule, afterMs: number, throughMs: number): number | undefined {
    let atMs = base.nextAfter(afterMs);
    const horizonMs = Math.min((atMs ?? 0) + MAX_SKIPPED_MS, throughMs);
    while (atMs !== undefined && atMs <= horizonMs) {
      const { offsetMs, endMs } = this.#zone.spanAt(atMs);
      const openingMs = this.#calendar.openFrom(dayOf(atMs + offsetMs)) * DAY_MS - offsetMs;
      if (openingMs <= atMs) return atMs;
      atMs = base.nextAfter(Math.min(openingMs, endMs) - 1);
    }
    return undefined;
  }
}

/** The interval has an anchor and is a day or longer, so visiting each occurrence costs no more than visiting each day. */
export class RolledInterval implements Schedule {
  readonly json: ScheduleJson;
  readonly #base: Schedule;
  readonly #calendar: Calendar;

  constructor(json: ScheduleJson, base: Schedule, calendar: Calendar) {
    this.json = json;
    this.#base = base;
    this.#calendar = calendar;
  }

  nextAfter(afterMs: number): number | undefined {
    let firstMs = Infinity;
    for (const { fireMs } of this.#landings(afterMs)) {
      if (fireMs > firstMs + MARGIN_MS) break;
      firstMs = Math.min(firstMs, fireMs);
    }
    return firstMs < Infinity ? firstMs : undefined;
  }

  between(afterMs: number, throughMs: number): Occurrences {
    const fires = new Set<number>();
    let lastMs: number | undefined;
    for (const { fireMs } of this.#landings(afterMs)) {
      if (fireMs > throughMs + MARGIN_MS) break;
      if (fireMs > throughMs) continue;
      fires.add(fireMs);
      lastMs = Math.max(lastMs ?? fireMs, fireMs);
    }
    return { count: fires.size, lastMs };
  }

  /** The days, its own too, from which a fire comes. */
  originsOf(atMs: number): number[] {
    const days: number[] = [];
    for (const { day, fireMs } of this.#landings(atMs - 1)) {
      if (fireMs > atMs + MARGIN_MS) break;
      if (fireMs === atMs) days.push(day);
    }
    return days;
  }

  /** Each occurrence that fires after `afterMs`. They land in the order of days, but within a day in any order. */
  *#landings(afterMs: number): Generator<{ day: number; fireMs: number }> {
    const { timezone } = this.json;
    const fromMs = Math.max(Math.floor(afterMs) + 1, MIN_INSTANT_MS);
    if (fromMs > MAX_INSTANT_MS) return;
    const [firstDay] = this.#calendar.sources(this.#calendar.openFrom(dayOf(fromMs - MARGIN_MS)));
    let atMs = this.#base.nextAfter(firstDay * DAY_MS - MARGIN_MS);
    for (; atMs !== undefined; atMs = this.#base.nextAfter(atMs)) {
      const readingMs = atMs + offsetAt(atMs, timezone);
      const day = dayOf(readingMs);
      const shiftMs = (this.#calendar.landing(day) - day) * DAY_MS;
      const fireMs = shiftMs === 0 ? atMs : instantReaching(readingMs + shiftMs, timezone);
      if (fireMs >= fromMs && fireMs <= MAX_INSTANT_MS) yield { day, fireMs };
    }
  }
}
