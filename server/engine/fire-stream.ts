import type { FireRecord } from "./records.js";

/** Fires on their way to one reader. */
export interface FireStream {
  /**
   * Everything that is ready, once anything is; an empty list after `quietMs` of real time without any;
   * nothing once the stream is closed.
   */
  next(quietMs?: number): Promise<FireRecord[] | undefined>;
  close(): void;
}

/** Wakes the one reader of a stream. */
export class Doorbell {
  #answer: (() => void) | undefined;
  #timeout: NodeJS.Timeout | undefined;

  wait(timeoutMs: number | undefined): Promise<void> {
    if (timeoutMs !== undefined) this.#timeout = setTimeout(() => this.ring(), timeoutMs);
    return new Promise((resolve) => {
      this.#answer = resolve;
    });
  }

  ring(): void {
    if (!this.#answer) return;
    clearTimeout(this.#timeout);
    this.#answer();
    this.#answer = undefined;
  }
}
