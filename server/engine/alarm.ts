import type { Clock } from "./clock.js";

/** Timers run on a monotonic clock, which misses steps of the wall clock and the machine's sleep. */
const MAX_SLEEP_MS = 1000;

/** Runs a task, never twice at once: when it asks to be run, when woken, and at least once a second. */
export class Alarm {
  readonly #clock: Clock;
  readonly #task: () => Promise<number | undefined>;
  readonly #onError: (error: unknown) => void;
  #wakeAtMs = Number.POSITIVE_INFINITY;
  #cancelSleep: (() => void) | undefined;
  #running: Promise<void> | undefined;
  #stopped = false;

  constructor(clock: Clock, task: () => Promise<number | undefined>, onError: (error: unknown) => void) {
    this.#clock = clock;
    this.#task = task;
    this.#onError = onError;
    this.wakeBy(0);
  }

  wakeBy(atMs: number): void {
    if (atMs >= this.#wakeAtMs) return;
    this.#wakeAtMs = atMs;
    if (!this.#running) this.#sleep();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelSleep?.();
    await this.#running;
  }

  #sleep(): void {
    if (this.#stopped) return;
    const nowMs = this.#clock.nowMs();
    const sleepMs = Math.min(MAX_SLEEP_MS, this.#wakeAtMs - nowMs);
    // Later wishes need not be kept: the next run finds them in the store.
    this.#wakeAtMs = nowMs + sleepMs;
    this.#cancelSleep?.();
    const ring = () => {
      this.#running = this.#run();
    };
    if (sleepMs > 0) {
      const timeout = setTimeout(ring, sleepMs);
      this.#cancelSleep = () => clearTimeout(timeout);
    } else {
      const immediate = setImmediate(ring);
      this.#cancelSleep = () => clearImmediate(immediate);
    }
  }

  async #run(): Promise<void> {
    this.#wakeAtMs = Number.POSITIVE_INFINITY;
    const nextAtMs = await this.#task().catch((error: unknown) => void this.#onError(error));
    this.#wakeAtMs = Math.min(this.#wakeAtMs, nextAtMs ?? Number.POSITIVE_INFINITY);
    this.#running = undefined;
    this.#sleep();
  }
}
