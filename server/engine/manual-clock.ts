import type { Instant } from "../schedule/index.js";
import { parseInstant } from "../schedule/instant.js";
import type { Clock } from "./clock.js";
import { invalid } from "./errors.js";

/** A clock that stands still until it is moved. An engine on it sets no real timer. */
export class ManualClock implements Clock {
  #nowMs: number;

  constructor(start: Instant) {
    this.#nowMs = parseInstant(start, "start", "down");
  }

  nowMs(): number {
    return this.#nowMs;
  }

  /** Moves forward, and fires nothing. */
  set(now: Instant): void {
    const nowMs = parseInstant(now, "now", "down");
    if (nowMs < this.#nowMs) {
      const [asked, current] = [nowMs, this.#nowMs].map((ms) => new Date(ms).toISOString());
      throw invalid(`now: ${asked} is before the manual clock's ${current}; it only moves forward`);
    }
    this.#nowMs = nowMs;
  }
}
