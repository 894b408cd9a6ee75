import type { Expiry } from "./expiry.js";

const GENERATION_SIZE = 50_000;

interface Start {
  readonly atMs: number;
  /** How many fires the runner had seen by then. */
  readonly fireCount: number;
}

/**
 * When each run's last successful evaluation began. It also served the run's fires that had been handed back,
 * were waiting out a retry, or are delivered again. What is forgotten is evaluated.
 */
export class EvaluationLog {
  readonly #starts = new RecentMap<Start>();
  /** `firedAt` cannot show that a fire came before an evaluation: the scheduler's clock may stand still or step back. */
  readonly #arrivals = new RecentMap<number>();
  #fireCount = 0;

  saw({ fireId }: Expiry): void {
    this.#arrivals.set(fireId, this.#arrivals.get(fireId) ?? ++this.#fireCount);
  }

  /** Returns the function to call if the evaluation succeeds. */
  begin(runId: string, atMs: number): () => void {
    const start = { atMs, fireCount: this.#fireCount };
    return () => this.#starts.set(runId, start);
  }

  /** Whether the runner had seen the fire, and its deadline had passed, when that evaluation began. */
  covers({ runId, fireId, fireAtMs }: Expiry): boolean {
    const start = this.#starts.get(runId);
    const arrival = this.#arrivals.get(fireId);
    return start !== undefined && arrival !== undefined && arrival <= start.fireCount && fireAtMs < start.atMs;
  }
}

/** Keeps at least the last `GENERATION_SIZE` keys that were set, and at most twice as many. */
class RecentMap<Value> {
  #newer = new Map<string, Value>();
  #older = new Map<string, Value>();

  get(key: string): Value | undefined {
    return this.#newer.get(key) ?? this.#older.get(key);
  }

  set(key: string, value: Value): void {
    if (this.#newer.size === GENERATION_SIZE) [this.#older, this.#newer] = [this.#newer, new Map()];
    this.#newer.set(key, value);
  }
}
