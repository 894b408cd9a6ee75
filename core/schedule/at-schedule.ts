import type { Occurrences, Schedule, ScheduleJson } from "./schedule.js";

export class AtSchedule implements Schedule {
  readonly json: ScheduleJson;
  readonly #timeMs: number;

  constructor(json: ScheduleJson, timeMs: number) {
    this.json = json;
    this.#timeMs = timeMs;
  }

  nextAfter(afterMs: number): number | undefined {
    return afterMs < this.#timeMs ? this.#timeMs : undefined;
  }

  between(afterMs: number, throughMs: number): Occurrences {
    const fires = afterMs < this.#timeMs && this.#timeMs <= throughMs;
    return fires ? { count: 1, lastMs: this.#timeMs } : { count: 0, lastMs: undefined };
  }
}
