import type { Ledger } from "./ledger.js";
import { FIRES_PER_TRANSACTION, reviseFires } from "./revise-fires.js";
import { release, wake } from "./rules/delivery.js";

// What time does to records other than timers. Each step does one batch and says when to run again.

/** Ends backoffs and ack timeouts. */
export function wakeFires(ledger: Ledger): Promise<number | undefined> {
  return ledger.commit(async (transaction, changes, nowMs) => {
    const { records, more, nextAtMs } = await transaction.takeWoken(nowMs, FIRES_PER_TRANSACTION);
    for (const before of records) changes.fires.push({ before, after: wake(before, nowMs) });
    return more ? nowMs : nextAtMs;
  });
}

/** Forgets fires past retention, and with them that their deadlines fired. */
export function prune(ledger: Ledger, retentionMs: number): Promise<number | undefined> {
  return ledger.commit(async (transaction, changes, nowMs) => {
    const fires =
      nowMs < retentionMs ? undefined : await transaction.takeFinished(nowMs - retentionMs, FIRES_PER_TRANSACTION);
    const marks = await transaction.takeExpiredMarks(nowMs, FIRES_PER_TRANSACTION);
    for (const before of fires?.records ?? []) changes.fires.push({ before, after: undefined });
    for (const before of marks.records) changes.marks.push({ before });
    return fires?.more || marks.more ? nowMs : undefined;
  });
}

/** Takes back every delivered fire: the streams that held them ended with the last process. */
export async function releaseAbandonedFires(ledger: Ledger, cause = "the server stopped"): Promise<void> {
  for (let after: string | undefined, more = true; more; ) {
    const page = await ledger.store.listFires({ state: "delivered" }, { limit: FIRES_PER_TRANSACTION, after });
    const requests = page.records.map(({ id }) => ({ fireId: id }));
    await reviseFires(ledger, requests, (fire, _, nowMs) => release(fire, cause, nowMs));
    [after, more] = [page.records.at(-1)?.id, page.more];
  }
}
