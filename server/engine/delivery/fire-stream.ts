import type { FireRecord } from "../records.js";

/** Fires on their way to one reader. */
export interface FireStream {
  /**
   * Everything that is ready, once anything is; an empty list after `quietMs` of real time without any;
   * nothing once the stream is closed.
   */
  next(quietMs?: number): Promise<FireRecord[] | undefined>;
  close(): void;
}

/** Wakes those who wait for it. */
export class Notifier {
  #waiters: (() => void)[] = [];
  #timeout: NodeJS.Timeout | undefined;

  wait(timeoutMs: number | undefined): Promise<void> {
    if (timeoutMs !== undefined) this.#timeout = setTimeout(() => this.notify(), timeoutMs);
    return new Promise((resolve) => {
      this.#waiters.push(resolve);
    });
  }

  notify(): void {
    if (this.#waiters.length === 0) return;
    clearTimeout(this.#timeout);
    for (const wake of this.#waiters.splice(0)) wake();
  }
}
