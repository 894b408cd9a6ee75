import { TocsinError } from "../../../core/errors.js";
import type { TopicLimit } from "../topic-limit.js";
import type { JobOutcome, WantedJob } from "./job-writer.js";
import { charactersOf } from "./workload.js";

// Lets the puts that arrive together share a transaction. Each transaction takes the oldest waiting puts, up to the
// first that names a job which is being written, so the puts of one job keep their order. A refused transaction has
// changed nothing, and is then halved until the puts at fault are alone.

const MAX_SHARED_PUTS = 128;
const MAX_SHARED_CHARACTERS = 512 * 1024;
/** One is worked on while others wait for their sync. More would only queue ahead of a tick. */
const MAX_TRANSACTIONS = 3;

export interface Put {
  readonly wanted: WantedJob;
  readonly expectedRevision: number | undefined;
  readonly limit: TopicLimit | undefined;
}

interface WaitingPut extends Put {
  resolve(outcome: JobOutcome): void;
  reject(error: unknown): void;
}

/** Commits all or none. The puts name distinct jobs and have one limit. */
type WritePuts = (puts: readonly Put[]) => Promise<JobOutcome[]>;

export class PutQueue {
  readonly #write: WritePuts;
  readonly #waiting = new Set<WaitingPut>();
  readonly #busyIds = new Set<string>();
  #transactions = 0;

  constructor(write: WritePuts) {
    this.#write = write;
  }

  put(put: Put): Promise<JobOutcome> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.size === 0) queueMicrotask(() => this.#start());
      this.#waiting.add({ ...put, resolve, reject });
    });
  }

  #start(): void {
    while (this.#transactions < MAX_TRANSACTIONS) {
      const puts = this.#gather();
      if (puts.length === 0) return;
      this.#transactions++;
      void this.#settle(puts).then(() => {
        this.#transactions--;
        for (const { wanted } of puts) for (const id of idsOf(wanted)) this.#busyIds.delete(id);
        this.#start();
      });
    }
  }

  #gather(): WaitingPut[] {
    const puts: WaitingPut[] = [];
    let characters = 0;
    for (const put of this.#waiting) {
      const ids = idsOf(put.wanted);
      if (ids.some((id) => this.#busyIds.has(id)) || (puts[0] && !mayShare(puts[0], put))) break;
      for (const id of ids) this.#busyIds.add(id);
      this.#waiting.delete(put);
      characters += charactersOf(put.wanted.definition);
      if (puts.push(put) === MAX_SHARED_PUTS || characters > MAX_SHARED_CHARACTERS) break;
    }
    return puts;
  }

  async #settle(puts: readonly WaitingPut[]): Promise<void> {
    try {
      const outcomes = await this.#write(puts);
      for (const [index, put] of puts.entries()) put.resolve(outcomes[index] as JobOutcome);
    } catch (error) {
      if (puts.length > 1 && !(error instanceof TocsinError && error.code === "unavailable")) {
        const half = puts.length >> 1;
        await Promise.all([this.#settle(puts.slice(0, half)), this.#settle(puts.slice(half))]);
      } else for (const put of puts) put.reject(error);
    }
  }
}

function idsOf({ id, renamedFrom }: WantedJob): string[] {
  return renamedFrom === undefined ? [id] : [id, renamedFrom];
}

/** A rename may move a job's fires too, which is work enough for a transaction. */
function mayShare(a: Put, b: Put): boolean {
  return a.limit === b.limit && a.wanted.renamedFrom === undefined && b.wanted.renamedFrom === undefined;
}
