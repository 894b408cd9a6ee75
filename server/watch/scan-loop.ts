/** Lets a burst of events, and a file that is being written, come to an end. */
const SETTLE_MS = 25;
const RETRY_MS = 1000;

export interface ScanLoopOptions {
  readonly scan: (isRescan: boolean) => Promise<void>;
  /** The pause between the end of one rescan and the next. */
  readonly rescanMs: () => number;
  /** Hears of the first of each series of failures. */
  readonly onFailure: (error: unknown) => void;
  readonly signal: AbortSignal;
}

/** Runs one scan at a time: soon after an event, in full at intervals, and again after a failure. */
export class ScanLoop {
  readonly #options: ScanLoopOptions;
  #isWoken = false;
  #interrupt: (() => void) | undefined;

  constructor(options: ScanLoopOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => this.#interrupt?.(), { once: true });
  }

  wake(): void {
    if (this.#isWoken) return;
    this.#isWoken = true;
    this.#interrupt?.();
  }

  /** Repeats the scan until it has gone through. Rejects only when stopped. */
  async scan(isRescan: boolean): Promise<void> {
    const { scan, rescanMs, onFailure, signal } = this.#options;
    for (let hasFailed = false; ; hasFailed = true) {
      signal.throwIfAborted();
      try {
        // The events that a failed scan took are lost, so its repeat looks at everything.
        return await scan(isRescan || hasFailed);
      } catch (error) {
        if (!hasFailed && !signal.aborted) onFailure(error);
      }
      await this.#pause(Math.min(RETRY_MS, rescanMs()));
    }
  }

  /** Resolves once stopped. */
  async run(): Promise<void> {
    const { rescanMs, signal } = this.#options;
    // Files change in real time, whatever clock the engine has.
    let rescannedAtMs = performance.now();
    const untilRescanMs = () => rescannedAtMs + rescanMs() - performance.now();
    while (!signal.aborted) {
      if (!this.#isWoken) await this.#pause(untilRescanMs());
      if (this.#isWoken) await this.#pause(SETTLE_MS);
      this.#isWoken = false;
      const isRescan = untilRescanMs() <= 0;
      await this.scan(isRescan).catch(() => {});
      if (isRescan) rescannedAtMs = performance.now();
    }
  }

  async #pause(ms: number): Promise<void> {
    if (this.#options.signal.aborted) return;
    await new Promise<void>((resolve) => {
      const timeout = setTimeout(resolve, Math.max(1, Math.ceil(ms)));
      this.#interrupt = () => {
        clearTimeout(timeout);
        resolve();
      };
    });
  }
}
