import type { Ledger } from "../ledger.js";
import { isDryRun } from "../records.js";
import { everyRecord } from "../store.js";

/** A fire that the store sets aside never finishes, and would hold its job back for ever. */
export class Recounter {
  readonly #ledger: Ledger;
  #unreadableRecords = 0;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Counts each job's unfinished fires afresh, if records have been set aside since it last did. */
  async check(): Promise<void> {
    const { unreadableRecords } = await this.#ledger.store.readCounts();
    if (unreadableRecords === this.#unreadableRecords) return;
    await this.recountAll();
    this.#unreadableRecords = unreadableRecords;
  }

  async recountAll(): Promise<void> {
    const { store } = this.#ledger;
    for await (const job of everyRecord((page) => store.listJobs({}, page))) {
      if (job.unfinishedFires > 0) await this.#recount(job.id);
    }
  }

  #recount(jobId: string): Promise<void> {
    return this.#ledger.commit(async (transaction, changes) => {
      const [before] = await transaction.lockJobs([jobId]);
      if (!before) return;
      const fires = await transaction.lockUnfinishedFires(jobId);
      const unfinishedFires = fires.filter(
        (fire) => fire.job?.incarnation === before.incarnation && !isDryRun(fire),
      ).length;
      if (unfinishedFires !== before.unfinishedFires)
        changes.jobs.push({ before, after: { ...before, unfinishedFires } });
    });
  }
}
