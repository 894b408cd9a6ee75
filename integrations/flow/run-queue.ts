import { Fifo } from "../../core/fifo.js";
import { Waiters } from "../../core/waiters.js";
import type { Expiry } from "./expiry.js";
import { handBack } from "./failures.js";

/** A run whose fires keep coming is evaluated after this many pauses all the same. */
const MAX_GATHER_PAUSES = 20;
const CLOSED_RETRY_MS = 1000;

export interface RunQueueSettings {
  readonly concurrency: number;
  /** The time given to further fires of a run to arrive. */
  readonly pause: () => Promise<unknown>;
  readonly answer: (runId: string, expiries: readonly Expiry[], giveUp: AbortSignal) => Promise<void>;
}

/** Gathers fires by run, and has a bounded number of runs answered at once, each by one call at a time. */
export class RunQueue {
  readonly #settings: RunQueueSettings;
  readonly #waiting = new Map<string, Expiry[]>();
  readonly #ready = new Fifo<string>();
  readonly #active = new Map<string, AbortController>();
  readonly #idle = new Waiters(() => this.#active.size === 0);
  #isClosed = false;

  constructor(settings: RunQueueSettings) {
    this.#settings = settings;
  }

  add(expiry: Expiry): void {
    const { runId } = expiry;
    const gathered = this.#waiting.get(runId);
    if (this.#isClosed) expiry.reject(closing());
    else if (gathered) gathered.push(expiry);
    else {
      this.#waiting.set(runId, [expiry]);
      if (!this.#active.has(runId)) this.#gather(runId);
    }
  }

  /** Hands back what waits, and gives the runs under way `graceMs` to finish. */
  async close(graceMs: number): Promise<void> {
    this.#isClosed = true;
    const reason = closing();
    for (const expiries of this.#waiting.values()) for (const expiry of expiries) expiry.reject(reason);
    this.#waiting.clear();
    this.#ready.clear();
    const timer = setTimeout(() => {
      for (const giveUp of this.#active.values()) giveUp.abort(reason);
    }, graceMs);
    await this.#idle.wait();
    clearTimeout(timer);
  }

  async #gather(runId: string): Promise<void> {
    const expiries = this.#waiting.get(runId) ?? [];
    for (let pauses = 0, seen = 0; seen < expiries.length && pauses < MAX_GATHER_PAUSES; pauses++) {
      seen = expiries.length;
      await this.#settings.pause();
    }
    if (this.#isClosed) return;
    this.#ready.push(runId);
    this.#startRuns();
  }

  #startRuns(): void {
    while (this.#active.size < this.#settings.concurrency && this.#ready.size > 0) {
      this.#run(this.#ready.shift() as string);
    }
  }

  async #run(runId: string): Promise<void> {
    const expiries = this.#waiting.get(runId) ?? [];
    this.#waiting.delete(runId);
    const giveUp = new AbortController();
    this.#active.set(runId, giveUp);

    // One fire that is taken back is no reason to stop Flow while others still wait for it.
    const signals = new Set(expiries.map(({ signal }) => signal).filter((signal) => !signal.aborted));
    const onAbort = ({ target }: Event): void => {
      signals.delete(target as AbortSignal);
      if (signals.size === 0) giveUp.abort((target as AbortSignal).reason);
    };
    for (const signal of signals) signal.addEventListener("abort", onAbort);
    await this.#settings.answer(runId, expiries, giveUp.signal);
    for (const signal of signals) signal.removeEventListener("abort", onAbort);

    this.#active.delete(runId);
    if (this.#waiting.has(runId)) this.#gather(runId);
    this.#startRuns();
    this.#idle.check();
  }
}

function closing(): Error {
  return handBack(CLOSED_RETRY_MS, "the runner is stopping");
}
