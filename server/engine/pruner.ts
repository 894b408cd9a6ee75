import { renewStaged } from "./arming/staging.js";
import { FIRED_SCOPE, MarkSet, requestKindOf } from "./marks.js";
import type { BatchRecord, FireRecord, Mark } from "./records.js";
import { FIRES_PER_TRANSACTION } from "./revise-fires.js";
import { boundFiredMark, markLeftBy, renewRequest } from "./rules/retention.js";
import type { Settings } from "./settings.js";
import type { Changes, Transaction } from "./store.js";
import type { Transactor } from "./transactor.js";

/** Removes what has had its time, by the rules in rules/retention.ts. Each step says whether it has left work. */
export class Pruner {
  readonly #transactor: Transactor;
  readonly #settings: Settings;
  /** The name of the last fired mark that `forgetFiredAfterMs` has been applied to. */
  #forgottenThrough: string | undefined;

  constructor(transactor: Transactor, settings: Settings) {
    this.#transactor = transactor;
    this.#settings = settings;
    if (settings.forgetFiredAfterMs === undefined) return;
    // A mark can be written behind the walk, as after a step of the clock. The walk then starts over.
    transactor.onCommit(({ marks }) => {
      const through = this.#forgottenThrough ?? "";
      const isMissed = (mark?: Mark) => mark?.scope === FIRED_SCOPE && !mark.expiresAtMs && mark.name <= through;
      if (marks.some(({ after }) => isMissed(after))) this.#forgottenThrough = undefined;
    });
  }

  /** Does one batch of each kind, and says when to run again. */
  async prune(): Promise<number | undefined> {
    const more = [await this.#pruneFires(), await this.#expireMarks(), await this.#forgetFired()];
    return more.includes(true) ? this.#transactor.clock.nowMs() : undefined;
  }

  #pruneFires(): Promise<boolean> {
    const { retentionMs, failedRetentionMs = Number.POSITIVE_INFINITY } = this.#settings;
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const takes = [];
      if (nowMs >= retentionMs) takes.push(await transaction.takeFinished(nowMs - retentionMs, FIRES_PER_TRANSACTION));
      if (nowMs >= failedRetentionMs) {
        takes.push(await transaction.takeFailed(nowMs - failedRetentionMs, FIRES_PER_TRANSACTION));
      }
      const fires = takes.flatMap(({ records }) => records);
      await removeFires(transaction, changes, fires, this.#settings, nowMs);
      return takes.some(({ more }) => more);
    });
  }

  /** A transaction of its own: it waits for fires, and two replicas that also held some could wait for each other. */
  #expireMarks(): Promise<boolean> {
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const { records, more } = await transaction.takeExpiredMarks(nowMs, FIRES_PER_TRANSACTION);
      const requested = await lockRequested(transaction, records);
      const renewed = await renewStaged(transaction, records, nowMs);
      for (const before of records) {
        const made = requestKindOf(before) && requested.get(before.value);
        changes.marks.push({
          before,
          after: made ? renewRequest(before, made, this.#settings, nowMs) : renewed.get(before),
        });
      }
      return more;
    });
  }

  /** Fired marks are named in the order of their deadlines, so this walks them as far as they are old enough. */
  async #forgetFired(): Promise<boolean> {
    if (this.#settings.forgetFiredAfterMs === undefined) return false;
    const { store, clock } = this.#transactor;
    const page = await store.listMarks(FIRED_SCOPE, { limit: FIRES_PER_TRANSACTION, after: this.#forgottenThrough });
    const old = page.records.filter((mark) => boundFiredMark(mark, this.#settings, clock.nowMs()) !== mark);
    if (old.length === 0) return false;
    await this.#transactor.commit(async (transaction, changes, nowMs) => {
      for (const before of await transaction.lockMarks(old)) {
        changes.marks.push({ before, after: boundFiredMark(before, this.#settings, nowMs) });
      }
    });
    this.#forgottenThrough = old.at(-1)?.name;
    return page.more && old.length === page.records.length;
  }
}

/** Removes fires that the transaction holds. A deadline's fire must go this way, or the deadline could fire again. */
export async function removeFires(
  transaction: Transaction,
  changes: Changes,
  fires: readonly FireRecord[],
  settings: Settings,
  nowMs: number,
): Promise<void> {
  for (const before of fires) changes.fires.push({ before, after: undefined });
  const marks = new MarkSet(fires.flatMap((fire) => markLeftBy(fire, settings, nowMs) ?? [])).values();
  if (marks.length === 0) return;
  const stored = new MarkSet(await transaction.lockMarks(marks));
  for (const after of marks) changes.marks.push({ before: stored.get(after), after });
}

/** The fires and batches that the request ids among these marks made, by id, as far as they are still stored. */
async function lockRequested(
  transaction: Transaction,
  marks: readonly Mark[],
): Promise<Map<string, FireRecord | BatchRecord>> {
  const idsOf = (kind: "run" | "batch") =>
    marks.filter((mark) => requestKindOf(mark) === kind).map(({ value }) => value);
  const [fireIds, batchIds] = [idsOf("run"), idsOf("batch")];
  const fires = fireIds.length > 0 ? await transaction.lockFires(fireIds) : [];
  const batches = batchIds.length > 0 ? await transaction.lockBatches(batchIds) : [];
  return new Map([...fires, ...batches].map((record) => [record.id, record]));
}
