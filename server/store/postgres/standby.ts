import type { Session } from "../../../postgres/session.js";
import type { AdvisoryLocks } from "./advisory-locks.js";

// While a synchronous standby is down, each commit waits for it in the server. No timeout ends that wait, and the
// backend stays when its client hangs up. Cancelling it would show everyone a write that no standby has, which a
// failover then loses. So Tocsin leaves such commits alone, and adds none while it sees one.

export const STANDBY_IS_DOWN =
  "commits are waiting for a synchronous standby; start the standby, or change synchronous_standby_names";

/** How long the oldest of this schema's commits has waited for a standby, on any replica. 0 if none waits. */
export async function longestStandbyWaitMs(session: Session, { space }: AdvisoryLocks): Promise<number> {
  // Only the role that logged in may see what its backends wait for.
  const [row] = await session.rows<[number | null]>(`
    SET LOCAL ROLE NONE;
    SELECT extract(epoch FROM clock_timestamp() - min(query_start))::float8 * 1000 FROM pg_stat_activity
    WHERE wait_event = 'SyncRep' AND datname = current_database()
      AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND classid = ${space})`);
  return row?.[0] ?? 0;
}
