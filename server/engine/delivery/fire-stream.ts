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
export class Doorbell {
  #answers: (() => void)[] = [];
  #timeout: NodeJS.Timeout | undefined;

  wait(timeoutMs: number | undefined): Promise<void> {
    if (timeoutMs !== undefined) this.#timeout = setTimeout(() => this.ring(), timeoutMs);
    return new Promise((resolve) => {
      this.#answers.push(resolve);
    });
  }

  ring(): void {
    if (this.#answers.length === 0) return;
    clearTimeout(this.#timeout);
    for (const answer of this.#answers.splice(0)) answer();
  }
}
