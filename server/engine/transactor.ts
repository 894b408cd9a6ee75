import { TocsinError } from "../../core/errors.js";
import type { Clock } from "./clock.js";
import { tallyJobs } from "./jobs/tally-jobs.js";
import { type Changes, noChanges, type Store, type Transaction } from "./store.js";

/** Reads through the transaction and adds to `changes`. It may be run again. */
export type Work<T> = (transaction: Transaction, changes: Changes, nowMs: number) => Promise<T>;

/**
 * The one way to change the store, and so the one place to hear of every change. It gives a piece of work its
 * transaction and the time, brings the jobs of the fires that it changed up to date, and after the commit tells the
 * listeners: the dispatcher, the alarms, the watchers and the metrics.
 */
export class Transactor {
  readonly store: Store;
  readonly clock: Clock;
  readonly #listeners = new Set<(changes: Changes) => void>();
  readonly #running = new Set<Promise<unknown>>();
  #failures = 0;
  #latestMs = 0;
  /** Runs at the end of every transaction, to add to its changes what must be written with them. */
  lastStep: Work<void> | undefined;
  /** Hears of changes as they go to the store, where they may yet fail. */
  onDraft: ((changes: Changes) => void) | undefined;

  constructor(store: Store, clock: Clock) {
    this.store = store;
    this.clock = clock;
  }

  /** Commits that failed in the store. Such a commit may have reached the disk all the same, unheard. */
  get failures(): number {
    return this.#failures;
  }

  /** The latest time that a transaction has gone by since the last call. */
  takeLatestMs(): number {
    const latestMs = this.#latestMs;
    this.#latestMs = 0;
    return latestMs;
  }

  /** Resolves when the transactions that have begun by now have ended, in whatever way. */
  async afterRunning(): Promise<void> {
    await Promise.allSettled(this.#running);
  }

  /** The listener hears of changes once they are synced, and must not throw. Returns its removal. */
  onCommit(listener: (changes: Changes) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async commit<T>(work: Work<T>): Promise<T> {
    let outcome: { result: T; changes: Changes } | undefined;
    const running = this.store.transact(async (transaction) => {
      const changes = noChanges();
      const nowMs = this.clock.nowMs();
      this.#latestMs = Math.max(this.#latestMs, nowMs);
      const result = await work(transaction, changes, nowMs);
      await tallyJobs(transaction, changes, nowMs);
      if (this.lastStep) await this.lastStep(transaction, changes, nowMs);
      outcome = { result, changes };
      this.onDraft?.(changes);
      return changes;
    });
    this.#running.add(running);
    try {
      await running;
    } catch (error) {
      if (!isRefusal(error)) this.#failures++;
      throw error;
    } finally {
      this.#running.delete(running);
    }
    if (!outcome) throw new Error("the store committed without running the transaction");
    for (const listener of this.#listeners) listener(outcome.changes);
    return outcome.result;
  }
}

function isRefusal(error: unknown): boolean {
  return error instanceof TocsinError && error.code !== "unavailable";
}
