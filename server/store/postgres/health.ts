import { setTimeout as sleep } from "node:timers/promises";
import type { TocsinError } from "../../../core/errors.js";
import type { Logger } from "../../../core/logger.js";
import { DatabaseFailure, StandbyFailure } from "../../../postgres/session.js";

const PROBE_PAUSE_MS = 250;

/** Knows whether the database works. After a failure it probes until it does, and logs each turn once. */
export class Health {
  readonly #probe: () => Promise<unknown>;
  readonly #logger: Logger;
  readonly #stopped = new AbortController();
  #outage: TocsinError | undefined;
  #loggedReason = "";

  constructor(probe: () => Promise<unknown>, logger: Logger) {
    this.#probe = probe;
    this.#logger = logger;
  }

  /** What to refuse a write with, while there is an outage. */
  get outage(): TocsinError | undefined {
    return this.#outage;
  }

  /** Returns the error for the caller. */
  fail(failure: DatabaseFailure): TocsinError {
    if (this.#outage) return this.#outage;
    const outage = failure.toUnavailable();
    if (this.#stopped.signal.aborted) return outage;
    this.#outage = outage;
    this.#log(failure);
    void this.#heal();
    return outage;
  }

  stop(): void {
    this.#stopped.abort();
  }

  /** The failure that began an outage is often a symptom, such as a timeout, of the cause that a probe finds. */
  #explain(failure: DatabaseFailure): void {
    this.#outage = failure.toUnavailable();
    if (failure instanceof StandbyFailure && failure.message !== this.#loggedReason) this.#log(failure);
  }

  #log({ message }: DatabaseFailure): void {
    this.#loggedReason = message;
    this.#logger.error({ reason: message }, "PostgreSQL failed; refusing writes until it works again");
  }

  async #heal(): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      try {
        await this.#probe();
        this.#outage = undefined;
        this.#logger.info({}, "The store is writable again");
        return;
      } catch (error) {
        if (error instanceof DatabaseFailure && !signal.aborted) this.#explain(error);
        await sleep(PROBE_PAUSE_MS, undefined, { signal }).catch(() => undefined);
      }
    }
  }
}
