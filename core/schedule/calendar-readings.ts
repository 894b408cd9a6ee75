// Applies a calendar to the readings of a clock, before `WallSchedule` turns them into real time. A rolled time thus
// meets the daylight-saving rule on the day where it lands, like any other.
//
// To skip is to ask the underlying readings about the stretches of open days only. To roll is to give each open day the
// times of day of all its sources: itself, and the closed days beside it. A time that several of them have counts once.

import { type Calendar, MAX_SKIPPED_MS } from "./calendar.js";
import { DAY_MS, dayOf } from "./gregorian.js";
import type { Occurrences, Readings } from "./schedule.js";
import { currentZoneData, type ZoneData } from "./zone-data.js";

export class SkippedReadings implements Readings {
  readonly #base: Readings;
  readonly #calendar: Calendar;
  /** The last stretch that was searched. A count asks again at each clock change, and the stretch can be centuries. */
  #searched: { fromMs: number; untilMs: number; foundMs: number; zoneData: ZoneData } | undefined;

  constructor(base: Readings, calendar: Calendar) {
    this.#base = base;
    this.#calendar = calendar;
  }

  firstFrom(fromMs: number): number {
    // A recurrence's readings can depend on the zone's rules.
    const zoneData = currentZoneData();
    const last = this.#searched;
    if (last?.zoneData === zoneData && fromMs >= last.fromMs && fromMs < last.untilMs) return last.foundMs;
    let readingMs = this.#base.firstFrom(fromMs);
    const horizonMs = readingMs + MAX_SKIPPED_MS;
    while (readingMs < horizonMs) {
      const openDay = this.#calendar.openFrom(dayOf(readingMs));
      if (openDay === dayOf(readingMs)) break;
      readingMs = this.#base.firstFrom(openDay * DAY_MS);
    }
    const foundMs = readingMs < horizonMs ? readingMs : Infinity;
    this.#searched = { fromMs, untilMs: readingMs, foundMs, zoneData };
    return foundMs;
  }

  within(fromMs: number, untilMs: number): Occurrences {
    const total: Occurrences = { count: 0, lastMs: undefined };
    for (let startMs = this.firstFrom(fromMs); startMs < untilMs; ) {
      const endMs = Math.min(this.#calendar.closedFrom(dayOf(startMs)) * DAY_MS, untilMs);
      const { count, lastMs } = this.#base.within(startMs, endMs);
      total.count += count;
      total.lastMs = lastMs;
      startMs = endMs < untilMs ? this.firstFrom(endMs) : untilMs;
    }
    return total;
  }
}

export class RolledReadings implements Readings {
  readonly #base: Readings;
  readonly #calendar: Calendar;
  readonly #hasSameTimes: boolean;

  /** `hasSameTimes` says that all days with any reading have the same times of day, so that one stands for the rest. */
  constructor(base: Readings, calendar: Calendar, hasSameTimes: boolean) {
    this.#base = base;
    this.#calendar = calendar;
    this.#hasSameTimes = hasSameTimes;
  }

  firstFrom(fromMs: number): number {
    for (let day = this.#firstDayFrom(dayOf(fromMs)); day < Infinity; day = this.#firstDayFrom(day + 1)) {
      const sinceMs = Math.max(fromMs - day * DAY_MS, 0);
      let timeMs = DAY_MS;
      for (const startMs of this.#sources(day)) {
        timeMs = Math.min(timeMs, this.#base.firstFrom(startMs + sinceMs) - startMs);
      }
      if (timeMs < DAY_MS) return day * DAY_MS + timeMs;
    }
    return Infinity;
  }

  within(fromMs: number, untilMs: number): Occurrences {
    const total: Occurrences = { count: 0, lastMs: undefined };
    for (let day = this.#firstDayFrom(dayOf(fromMs)); day * DAY_MS < untilMs; day = this.#firstDayFrom(day + 1)) {
      const dayMs = day * DAY_MS;
      const { count, lastMs } = this.#timesOn(day, Math.max(fromMs - dayMs, 0), Math.min(untilMs - dayMs, DAY_MS));
      total.count += count;
      if (lastMs !== undefined) total.lastMs = dayMs + lastMs;
    }
    return total;
  }

  /** The days, its own too, from which a reading of this set comes. */
  originsOf(readingMs: number): number[] {
    const day = dayOf(readingMs);
    const [firstDay, lastDay] = this.#calendar.sources(day);
    return Array.from({ length: lastDay - firstDay + 1 }, (_, index) => firstDay + index).filter((source) => {
      const sourceMs = readingMs + (source - day) * DAY_MS;
      return this.#base.firstFrom(sourceMs) === sourceMs;
    });
  }

  /** The first open day, from this one on, on which anything lands. */
  #firstDayFrom(day: number): number {
    const [firstDay] = this.#calendar.sources(this.#calendar.openFrom(day));
    const readingMs = this.#base.firstFrom(firstDay * DAY_MS);
    return readingMs < Infinity ? this.#calendar.landing(dayOf(readingMs)) : Infinity;
  }

  /** The midnights that start those sources of an open day that have a reading. */
  #sources(openDay: number): number[] {
    const [firstDay, lastDay] = this.#calendar.sources(openDay);
    const startsMs: number[] = [];
    for (let day = firstDay; day <= lastDay; day++) {
      day = Math.floor(this.#base.firstFrom(day * DAY_MS) / DAY_MS);
      if (day <= lastDay) startsMs.push(day * DAY_MS);
      if (this.#hasSameTimes) break;
    }
    return startsMs;
  }

  /** An open day's times in [sinceMs, untilMs). These and the last time are counted from its midnight. */
  #timesOn(openDay: number, sinceMs: number, untilMs: number): Occurrences {
    const startsMs = this.#sources(openDay);
    const [onlyMs] = startsMs;
    if (onlyMs !== undefined && startsMs.length === 1) {
      const { count, lastMs } = this.#base.within(onlyMs + sinceMs, onlyMs + untilMs);
      return { count, lastMs: lastMs === undefined ? undefined : lastMs - onlyMs };
    }
    const times = new Set<number>();
    let lastMs: number | undefined;
    for (const startMs of startsMs) {
      for (
        let ms = this.#base.firstFrom(startMs + sinceMs);
        ms < startMs + untilMs;
        ms = this.#base.firstFrom(ms + 1)
      ) {
        times.add(ms - startMs);
        lastMs = Math.max(lastMs ?? 0, ms - startMs);
      }
    }
    return { count: times.size, lastMs };
  }
}
