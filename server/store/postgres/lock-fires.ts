import type { Session } from "../../../postgres/session.js";
import type { FireRecord } from "../../engine/records.js";
import { readFires } from "./listings.js";
import { type LockedRow, type LockedRows, RowsMoved } from "./locked-rows.js";
import { selectPacks } from "./packs.js";
import { FINISHED_FIRES, LIVE_FIRES } from "./tables.js";

// Rows are locked in the order of their ids. A statement that waits for a row does not see the rows that its holder
// makes, so it misses a fire that was split off or recovered meanwhile, and looks again. To wait then, while holding
// later rows, could be a deadlock. It may hold some even if it has found nothing, since PostgreSQL keeps the lock on a
// row that turns out not to match any more. So unless it wants only one fire, it then takes only what is free, and
// failing that the transaction starts over.

/** See `Transaction.lockFires`. */
export async function lockFires(session: Session, locked: LockedRows, ids: readonly string[]): Promise<FireRecord[]> {
  const fires: FireRecord[] = [];
  const missing = new Set(ids);
  for (let mayWait = true; missing.size > 0; mayWait = ids.length === 1) {
    for (const table of [LIVE_FIRES, FINISHED_FIRES]) {
      const select = selectPacks(table.name, "record, ctid", missing, `FOR UPDATE ${mayWait ? "" : "SKIP LOCKED"}`);
      for (const pack of locked.decode(table, await session.rows<LockedRow>(...select))) {
        for (const fire of pack) if (missing.delete(fire.id)) fires.push(fire);
      }
      if (missing.size === 0) return fires;
    }
    if ((await readFires(session, [...missing])).length === 0) break;
    if (!mayWait) throw new RowsMoved();
  }
  return fires;
}
