import { DAY_MS } from "./gregorian.js";
import { MAX_INSTANT_MS, MIN_INSTANT_MS } from "./instant.js";
import type { Occurrences, Readings, Schedule, ScheduleJson } from "./schedule.js";
import { Zone, type ZoneSpan } from "./zone.js";

/** Cron, daily, weekly and monthly: turns wall-clock matches into real time, one span of constant offset at a time. */
export class WallSchedule implements Schedule {
  readonly json: ScheduleJson;
  readonly readings: Readings;
  readonly #zone: Zone;
  readonly fixedTime: boolean;

  constructor(json: ScheduleJson, readings: Readings, fixedTime: boolean) {
    this.json = json;
    this.readings = readings;
    this.#zone = Zone.named(json.timezone);
    this.fixedTime = fixedTime;
  }

  nextAfter(afterMs: number): number | undefined {
    let fromMs = firstInstantAfter(afterMs);
    while (fromMs <= MAX_INSTANT_MS) {
      const span = this.#zone.spanAt(fromMs);
      const matchMs = this.readings.firstFrom(this.#firstReading(span, fromMs));
      // Only a match inside the gap before the span comes out earlier than its start.
      const fireMs = Math.max(matchMs - span.offsetMs, span.startMs);
      if (fireMs < span.endMs) return fireMs <= MAX_INSTANT_MS ? fireMs : undefined;
      // No offset reaches a day, so the spans that are more than a day from any match need not be looked up.
      fromMs = Math.max(span.endMs, this.readings.firstFrom(span.endMs - DAY_MS) - DAY_MS);
    }
    return undefined;
  }

  between(afterMs: number, throughMs: number): Occurrences {
    const untilMs = Math.min(Math.floor(throughMs), MAX_INSTANT_MS) + 1;
    let count = 0;
    let lastMs: number | undefined;
    for (let fromMs = firstInstantAfter(afterMs); fromMs < untilMs; ) {
      const span = this.#zone.spanAt(fromMs);
      let readingMs = this.#firstReading(span, fromMs);
      const openingMs = span.startMs + span.offsetMs;
      // The matches inside a gap and a match at its very end make one fire.
      if (readingMs < openingMs && this.readings.firstFrom(readingMs) <= openingMs) {
        count++;
        lastMs = span.startMs;
        readingMs = openingMs + 1;
      }
      const matches = this.readings.within(readingMs, Math.min(span.endMs, untilMs) + span.offsetMs);
      count += matches.count;
      if (matches.lastMs !== undefined) lastMs = matches.lastMs - span.offsetMs;
      fromMs = span.endMs;
    }
    return { count, lastMs };
  }

  /**
   * The first clock reading that can fire at or after `fromMs`. This is the daylight-saving rule: a wildcard
   * reads the real clock, while a fixed time carries on from where the clock stood before it was moved.
   */
  #firstReading(span: ZoneSpan, fromMs: number): number {
    const readingMs = fromMs + span.offsetMs;
    if (!this.fixedTime) return readingMs;
    const beforeMoveMs = span.startMs + span.previousOffsetMs;
    return fromMs === span.startMs ? beforeMoveMs : Math.max(readingMs, beforeMoveMs);
  }
}

function firstInstantAfter(afterMs: number): number {
  return Math.max(Math.floor(afterMs) + 1, MIN_INSTANT_MS);
}
