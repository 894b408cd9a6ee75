import type { Clock } from "../../engine/clock.js";

/** The database's time: its last reading, plus what has passed here since that arrived. So it lags a little. */
export class DatabaseClock implements Clock {
  #offsetMs = 0;

  set(readingMs: number): void {
    this.#offsetMs = readingMs - performance.now();
  }

  nowMs(): number {
    return Math.floor(this.#offsetMs + performance.now());
  }
}
