import { isDryRun } from "../records.js";
import { lineOf } from "../rules/retry-line.js";
import { everyRecord } from "../store.js";
import type { Transactor } from "../transactor.js";

/** A fire that the store sets aside never finishes, and would hold its job back for ever. */
export class Recounter {
  readonly #transactor: Transactor;
  #unreadableRecords = 0;

  constructor(transactor: Transactor) {
    this.#transactor = transactor;
  }

  /** Counts each job's unfinished fires afresh, if records have been set aside since it last did. */
  async check(): Promise<void> {
    const { unreadableRecords } = await this.#transactor.store.readCounts([]);
    if (unreadableRecords === this.#unreadableRecords) return;
    await this.recountAll();
    this.#unreadableRecords = unreadableRecords;
  }

  async recountAll(): Promise<void> {
    const { store } = this.#transactor;
    for await (const job of everyRecord((page) => store.listJobs({}, page))) {
      if (job.unfinishedFires > 0) await this.#recount(job.id);
    }
  }

  #recount(jobId: string): Promise<void> {
    return this.#transactor.commit(async (transaction, changes) => {
      const [before] = await transaction.lockJobs([jobId]);
      if (!before) return;
      const fires = await transaction.lockUnfinishedFires(jobId);
      const own = fires.filter((fire) => fire.job?.incarnation === before.incarnation && !isDryRun(fire));
      const unfinishedFires = own.length;
      if (unfinishedFires !== before.unfinishedFires || before.retryLine)
        changes.jobs.push({ before, after: { ...before, unfinishedFires, retryLine: lineOf(own) } });
    });
  }
}
