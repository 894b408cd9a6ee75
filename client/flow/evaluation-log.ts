import type { Expiry } from "./expiry.js";

const MAX_RUNS = 10_000;

interface Start {
  readonly atMs: number;
  /** The scheduler's clock had come at least this far. It need not agree with ours. */
  readonly firedThroughMs: number;
}

/**
 * When each run's last successful evaluation began. That evaluation also served the run's fires that were
 * queued out of the runner's sight, waiting out a retry, or are delivered again.
 */
export class EvaluationLog {
  readonly #starts = new Map<string, Start>();
  #firedThroughMs = Number.NEGATIVE_INFINITY;

  saw({ firedAtMs }: Expiry): void {
    this.#firedThroughMs = Math.max(this.#firedThroughMs, firedAtMs);
  }

  /** Returns the function to call if the evaluation succeeds. */
  begin(runId: string, atMs: number): () => void {
    const start = { atMs, firedThroughMs: this.#firedThroughMs };
    return () => {
      this.#starts.delete(runId);
      this.#starts.set(runId, start);
      if (this.#starts.size > MAX_RUNS) this.#starts.delete(this.#starts.keys().next().value as string);
    };
  }

  /** Whether the fire existed, and its deadline had passed, when that evaluation began. */
  covers({ runId, fireAtMs, firedAtMs }: Expiry): boolean {
    const start = this.#starts.get(runId);
    return start !== undefined && Math.max(fireAtMs, firedAtMs) < start.atMs && firedAtMs <= start.firedThroughMs;
  }
}
