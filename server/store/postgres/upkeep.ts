import { FOLD_COUNTS } from "./counts.js";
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
    const [turn] = await session.rows<[boolean]>(`SELECT pg_try_advisory_xact_lock(${locks.upkeep})`);
    await session.rows(turn?.[0] ? `${FOLD_COUNTS}; ${FORGET_OLD_NEWS}; COMMIT` : "COMMIT");
  });
}
