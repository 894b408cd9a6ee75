import { isFireId } from "./fire-ids.js";
import { fireWork, roomFor } from "./jobs/workload.js";
import type { FireRecord } from "./records.js";
import { lose, wake } from "./rules/delivery.js";
import type { Transactor } from "./transactor.js";

/** Bounds the payloads that one transaction holds in memory. */
export const FIRES_PER_TRANSACTION = 1024;

/**
 * Applies a rule to the fire that each request names, in order. Returns the ids that name no fire, or
 * for which the rule returned nothing.
 */
export async function reviseFires<Request extends { readonly fireId: string }>(
  transactor: Transactor,
  requests: readonly Request[],
  rule: (fire: FireRecord, request: Request, nowMs: number) => FireRecord | undefined,
): Promise<string[]> {
  const missed: string[] = [];
  for (let start = 0, size = FIRES_PER_TRANSACTION; start < requests.length; start += size) {
    const part = requests.slice(start, start + size);
    const missedInPart = await transactor.commit(async (transaction, changes, nowMs) => {
      const ids = new Set<string>();
      for (const { fireId } of part) if (isFireId(fireId)) ids.add(fireId);
      const slots = new Map<string, { before: FireRecord; after: FireRecord }>();
      const fires = await transaction.lockFires([...ids]);
      size = Math.min(part.length, roomFor(fires, fireWork));
      for (const fire of fires) slots.set(fire.id, { before: fire, after: fire });
      const unmatched: string[] = [];
      for (const request of part.slice(0, size)) {
        const slot = slots.get(request.fireId);
        const after = slot && rule(slot.after, request, nowMs);
        if (slot && after) slot.after = after;
        else unmatched.push(request.fireId);
      }
      for (const slot of slots.values()) if (slot.after !== slot.before) changes.fires.push(slot);
      return unmatched;
    });
    missed.push(...missedInPart);
  }
  return missed;
}

/** Ends one batch of backoffs and ack timeouts, and says when to run again. */
export function wakeFires(transactor: Transactor): Promise<number | undefined> {
  return transactor.commit(async (transaction, changes, nowMs) => {
    const { records, more, nextAtMs } = await transaction.takeWoken(nowMs, FIRES_PER_TRANSACTION);
    for (const before of records) changes.fires.push({ before, after: wake(before, nowMs) });
    return more ? nowMs : nextAtMs;
  });
}

/** Takes back every delivered fire: the streams that held them ended with the last process. */
export async function releaseAbandonedFires(
  transactor: Transactor,
  rule = (fire: FireRecord, nowMs: number): FireRecord => lose(fire, "the server stopped", nowMs),
): Promise<void> {
  for (let after: string | undefined, more = true; more; ) {
    const page = await transactor.store.listFires({ state: "delivered" }, { limit: FIRES_PER_TRANSACTION, after });
    const requests = page.records.map(({ id }) => ({ fireId: id }));
    await reviseFires(transactor, requests, (fire, _, nowMs) => rule(fire, nowMs));
    [after, more] = [page.records.at(-1)?.id, page.more];
  }
}
