import { invalid } from "../../core/errors.js";
import { parseDuration } from "../../core/schedule/duration.js";
import type { Instant } from "../../core/schedule/index.js";
import { parseInstant } from "../../core/schedule/instant.js";
import type { Clock } from "./clock.js";

/** Handles everything that is due now, and says when something is due next. */
export type Follower = () => Promise<number | undefined>;

const followers = new WeakMap<ManualClock, Set<Follower>>();

/** Has `advance` drive the follower. Returns its removal. Not a method, so as to stay out of the public API. */
export function follow(clock: ManualClock, follower: Follower): () => void {
  const all = followers.get(clock) ?? new Set();
  followers.set(clock, all.add(follower));
  return () => all.delete(follower);
}

/** A clock that stands still until it is moved. A scheduler on it sets no real timer. */
export class ManualClock implements Clock {
  #nowMs: number;
  #advancing: Promise<unknown> = Promise.resolve();

  constructor(start: Instant) {
    this.#nowMs = parseInstant(start, "start", "down");
  }

  nowMs(): number {
    return this.#nowMs;
  }

  /** Jumps forward and fires nothing, like downtime. */
  set(now: Instant): void {
    // A clock that started at 0 passes through the numbers that would otherwise be taken for seconds.
    const nowMs = parseInstant(typeof now === "number" && now >= this.#nowMs ? new Date(now) : now, "now", "down");
    if (nowMs < this.#nowMs) {
      const [asked, current] = [nowMs, this.#nowMs].map((ms) => new Date(ms).toISOString());
      throw invalid(`now: ${asked} is before the manual clock's ${current}; it only moves forward`);
    }
    this.#nowMs = nowMs;
  }

  /**
   * Lets a span pass (`"5m"`, or milliseconds), stopping at each moment when something is due. Resolves
   * once all of it has been handled.
   */
  async advance(span: string | number): Promise<void> {
    const spanMs = parseDuration(span, "span");
    const advance = this.#advancing.then(() =>
      this.#runTo(parseInstant(new Date(this.#nowMs + spanMs), "span", "down")),
    );
    this.#advancing = advance.catch(() => undefined);
    return advance;
  }

  async #runTo(targetMs: number): Promise<void> {
    for (;;) {
      let nextMs = targetMs;
      for (const follower of followers.get(this) ?? []) nextMs = Math.min(nextMs, (await follower()) ?? targetMs);
      if (this.#nowMs >= targetMs) return;
      this.#nowMs = Math.max(this.#nowMs, nextMs);
    }
  }
}
