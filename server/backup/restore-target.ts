import { randomUUID } from "node:crypto";
import { TocsinError } from "../../core/errors.js";
import { UNFINISHED_RESTORE } from "../engine/marks.js";
import type { Mark } from "../engine/records.js";
import { type Changes, noChanges, type Records, type Store, type Transaction } from "../engine/store.js";

/**
 * A store that one restore has claimed with a mark, which keeps servers from starting on it. A later restore
 * takes the mark over, and from then on this one can write nothing.
 */
export class RestoreTarget {
  readonly #store: Store;
  readonly #mark: Mark = { ...UNFINISHED_RESTORE, value: randomUUID(), expiresAtMs: undefined };

  /** Refuses a store that holds anything, unless an unfinished restore left it there. */
  static async claim(store: Store): Promise<RestoreTarget> {
    const target = new RestoreTarget(store);
    await store.transact(async (transaction) => {
      // Only a lock on a job's id also holds where nothing exists yet.
      await transaction.lockJobs([UNFINISHED_RESTORE.scope]);
      const [before] = await transaction.lockMarks([UNFINISHED_RESTORE]);
      if (!before && !(await isEmpty(store))) {
        const remedy = "give a new directory or an empty database";
        throw new TocsinError("failed_precondition", `the store is not empty, and was left as it is; ${remedy}`);
      }
      return { ...noChanges(), marks: [{ before, after: target.#mark }] };
    });
    return target;
  }

  private constructor(store: Store) {
    this.#store = store;
  }

  /** Removes every record but the mark. */
  async clear(onRemoved: (records: Records) => void): Promise<void> {
    for await (const part of this.#store.snapshot()) {
      const records = { ...part, marks: part.marks.filter(({ scope }) => scope !== UNFINISHED_RESTORE.scope) };
      await this.#write(async (transaction) => changesOf(await lock(transaction, records), "before"));
      onRemoved(records);
    }
  }

  add(records: Records): Promise<void> {
    return this.#write(async () => changesOf(records, "after"));
  }

  /** Lets servers start. */
  release(): Promise<void> {
    return this.#write(async () => ({ ...noChanges(), marks: [{ before: this.#mark }] }));
  }

  #write(work: (transaction: Transaction) => Promise<Changes>): Promise<void> {
    return this.#store.transact(async (transaction) => {
      const [mark] = await transaction.lockMarks([UNFINISHED_RESTORE]);
      if (mark?.value !== this.#mark.value)
        throw new TocsinError("aborted", "another restore has taken over the store");
      return work(transaction);
    });
  }
}

async function isEmpty(store: Store): Promise<boolean> {
  for await (const _ of store.snapshot()) return false;
  // What was set aside is in no snapshot, but it shows that the store has been used.
  return (await store.readCounts([])).unreadableRecords === 0;
}

async function lock(transaction: Transaction, records: Records): Promise<Records> {
  const claimIds = new Map<string, string[]>();
  for (const { source, claimId } of records.deadlines) {
    if (!claimIds.get(source)?.push(claimId)) claimIds.set(source, [claimId]);
  }
  const idOf = ({ id }: { id: string }): string => id;
  return {
    deadlines: await transaction.lockDeadlines([...claimIds].map(([source, claimIds]) => ({ source, claimIds }))),
    fires: await transaction.lockFires(records.fires.map(idOf)),
    jobs: await transaction.lockJobs(records.jobs.map(idOf)),
    batches: await transaction.lockBatches(records.batches.map(idOf)),
    marks: await transaction.lockMarks(records.marks),
  };
}

/** As `before` the records are removed, and as `after` added. */
function changesOf({ deadlines, fires, jobs, batches, marks }: Records, side: "before" | "after"): Changes {
  const change = <T>(record: T) => (side === "before" ? { before: record } : { after: record });
  return {
    deadlines: deadlines.map(change),
    fires: fires.map(change),
    jobs: jobs.map(change),
    batches: batches.map(change),
    marks: marks.map(change),
  };
}
