import type { Ledger } from "./ledger.js";
import { FIRES_PER_TRANSACTION, reviseFires } from "./revise-fires.js";
import { lose, wake } from "./rules/delivery.js";

/** Ends one batch of backoffs and ack timeouts, and says when to run again. */
export function wakeFires(ledger: Ledger): Promise<number | undefined> {
  return ledger.commit(async (transaction, changes, nowMs) => {
    const { records, more, nextAtMs } = await transaction.takeWoken(nowMs, FIRES_PER_TRANSACTION);
    for (const before of records) changes.fires.push({ before, after: wake(before, nowMs) });
    return more ? nowMs : nextAtMs;
  });
}

/** Takes back every delivered fire: the streams that held them ended with the last process. */
export async function releaseAbandonedFires(ledger: Ledger, cause = "the server stopped"): Promise<void> {
  for (let after: string | undefined, more = true; more; ) {
    const page = await ledger.store.listFires({ state: "delivered" }, { limit: FIRES_PER_TRANSACTION, after });
    const requests = page.records.map(({ id }) => ({ fireId: id }));
    await reviseFires(ledger, requests, (fire, _, nowMs) => lose(fire, cause, nowMs));
    [after, more] = [page.records.at(-1)?.id, page.more];
  }
}
