/** Lets callers wait until a condition holds. Its owner calls `check` whenever that may have changed. */
export class Waiters {
  #waiting: (() => void)[] = [];
  readonly #holds: () => boolean;

  constructor(holds: () => boolean) {
    this.#holds = holds;
  }

  async wait(): Promise<void> {
    if (!this.#holds()) await new Promise<void>((resolve) => this.#waiting.push(resolve));
  }

  check(): void {
    if (this.#waiting.length > 0 && this.#holds()) for (const resolve of this.#waiting.splice(0)) resolve();
  }
}
