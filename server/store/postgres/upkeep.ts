import type { Session } from "../../../postgres/session.js";
import { FORGET_EMPTY_COUNTS, foldCounts } from "./counts.js";
import type { Database } from "./database.js";
import { FORGET_OLD_NEWS } from "./fire-news.js";

/** Tidies what belongs to no record. Of the replicas that try at once, one does it. */
export async function keepUp(database: Database): Promise<void> {
  const { locks, patienceMs } = database;
  await database.watchStandby();
  await database.write(async (session) => {
    // No timeout of the server ends a transaction whose replica froze halfway through a message.
    await session.rows(`
      SELECT pg_terminate_backend(pid) FROM pg_stat_activity
      WHERE pid IN (SELECT pid FROM (${locks.gateHolders}) AS holders) AND usename = current_user
        AND wait_event_type = 'Client' AND state_change < now() - interval '${3 * patienceMs} milliseconds'`);
    await session.rows("COMMIT");
  });
  for (let hasMore = true; hasMore; ) hasMore = await database.write((session) => tidyPart(session, locks.upkeep));
}

/** Says whether more may be left. */
async function tidyPart(session: Session, lock: string): Promise<boolean> {
  const [[isMyTurn] = []] = await session.rows<[boolean]>(`SELECT pg_try_advisory_xact_lock(${lock})`);
  const hasMore = isMyTurn === true && (await foldCounts(session));
  if (isMyTurn && !hasMore) await session.rows(`${FORGET_EMPTY_COUNTS}; ${FORGET_OLD_NEWS}`);
  await session.rows("COMMIT");
  return hasMore;
}
