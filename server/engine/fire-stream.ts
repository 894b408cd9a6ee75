import type { FireRecord } from "./records.js";

/** Fires on their way to one reader. */
export interface FireStream {
  /** Everything that is ready, once anything is. Resolves with nothing when the stream has been closed. */
  next(): Promise<FireRecord[] | undefined>;
  close(): void;
}

/** Wakes the one reader of a stream. */
export class Doorbell {
  #answer: (() => void) | undefined;

  wait(): Promise<void> {
    return new Promise((resolve) => {
      this.#answer = resolve;
    });
  }

  ring(): void {
    this.#answer?.();
    this.#answer = undefined;
  }
}
