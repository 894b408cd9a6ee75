import { FIRES_PER_TRANSACTION, reviseFires } from "./revise-fires.js";
import { lose, wake } from "./rules/delivery.js";
import type { Transactor } from "./transactor.js";

/** Ends one batch of backoffs and ack timeouts, and says when to run again. */
export function wakeFires(transactor: Transactor): Promise<number | undefined> {
  return transactor.commit(async (transaction, changes, nowMs) => {
    const { records, more, nextAtMs } = await transaction.takeWoken(nowMs, FIRES_PER_TRANSACTION);
    for (const before of records) changes.fires.push({ before, after: wake(before, nowMs) });
    return more ? nowMs : nextAtMs;
  });
}

/** Takes back every delivered fire: the streams that held them ended with the last process. */
export async function releaseAbandonedFires(transactor: Transactor, cause = "the server stopped"): Promise<void> {
  for (let after: string | undefined, more = true; more; ) {
    const page = await transactor.store.listFires({ state: "delivered" }, { limit: FIRES_PER_TRANSACTION, after });
    const requests = page.records.map(({ id }) => ({ fireId: id }));
    await reviseFires(transactor, requests, (fire, _, nowMs) => lose(fire, cause, nowMs));
    [after, more] = [page.records.at(-1)?.id, page.more];
  }
}
