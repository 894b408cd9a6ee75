import { MAX_INSTANT_MS } from "./instant.js";
import type { Occurrences, Schedule, ScheduleJson } from "./schedule.js";

export class EverySchedule implements Schedule {
  readonly json: ScheduleJson;
  readonly intervalMs: number;
  readonly #anchorMs: number | undefined;

  constructor(json: ScheduleJson, intervalMs: number, anchorMs: number | undefined) {
    this.json = json;
    this.intervalMs = intervalMs;
    this.#anchorMs = anchorMs;
  }

  /** With no anchor, the interval that has a fire at `phaseMs`. An anchor stays as it is. */
  inPhase(phaseMs: number): EverySchedule {
    if (this.#anchorMs !== undefined) return this;
    return new EverySchedule(this.json, this.intervalMs, Math.floor(phaseMs) % this.intervalMs);
  }

  nextAfter(afterMs: number): number | undefined {
    const anchorMs = this.#anchorMs ?? Math.floor(afterMs);
    const fireMs = afterMs < anchorMs ? anchorMs : anchorMs + this.#firesFrom(anchorMs, afterMs) * this.intervalMs;
    return fireMs <= MAX_INSTANT_MS ? fireMs : undefined;
  }

  between(afterMs: number, throughMs: number): Occurrences {
    const firstMs = this.nextAfter(afterMs);
    if (firstMs === undefined || firstMs > throughMs) return { count: 0, lastMs: undefined };
    const count = this.#firesFrom(firstMs, Math.min(throughMs, MAX_INSTANT_MS));
    return { count, lastMs: firstMs + (count - 1) * this.intervalMs };
  }

  /** Counts both ends. */
  #firesFrom(firstMs: number, throughMs: number): number {
    return Math.floor((throughMs - firstMs) / this.intervalMs) + 1;
  }
}
