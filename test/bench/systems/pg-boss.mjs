import { setTimeout as sleep } from "node:timers/promises";
import PgBoss from "pg-boss";
import { startTunedPostgres } from "../postgres.mjs";

const QUEUE = "bench";
const POOL_SIZE = 16;
const POLL_MS = 10;
const FETCH_LOOPS = { throughput: 2, lateness: 1 };

/** An id must be a UUID. This one starts with the source, so a batch's keys lie together, as they do in Tocsin. */
function toJob({ source, claimId, number, dueAtMs }) {
  const id = `${source.slice(-8)}-0000-4000-8000-${number.toString(16).padStart(12, "0")}`;
  return { id, name: QUEUE, data: { source, claimId }, startAfter: new Date(dueAtMs).toISOString() };
}

export async function open(folder, { inFlight }) {
  const postgres = await startTunedPostgres(folder);
  // Its maintenance and its cron would only compete with the work.
  const boss = new PgBoss({ connectionString: postgres.url, max: POOL_SIZE, supervise: false, schedule: false });
  await boss.start();
  await boss.createQueue(QUEUE);
  const query = (sql) => boss.getDb().executeSql(sql);

  return {
    armBatch: (items) => boss.insert(items.map(toJob)),
    armOne: (item) => boss.insert([toJob(item)]),
    pending: () => boss.getQueueSize(QUEUE),
    pollMs: POLL_MS,
    // Autovacuum would get there in time; without statistics the planner takes the table for empty.
    settle: () => query("ANALYZE pgboss.job"),
    // `work()` polls at most twice a second, so these loops call `fetch` and `complete` themselves.
    async consume(onItem, goal) {
      let unconfirmed = 0;
      /** Places that fetches under way may fill. */
      let reserved = 0;
      let closing = false;
      const completions = new Set();
      const fetchSize = Math.ceil(inFlight / FETCH_LOOPS[goal]);
      function complete(ids) {
        const completion = boss.complete(QUEUE, ids).then(({ affected }) => {
          unconfirmed -= affected;
          completions.delete(completion);
        });
        completions.add(completion);
      }
      async function loop() {
        while (!closing) {
          const nextPoll = sleep(POLL_MS);
          const batchSize = Math.min(fetchSize, inFlight - unconfirmed - reserved);
          if (batchSize === 0) {
            await Promise.race([nextPoll, ...completions]);
            continue;
          }
          reserved += batchSize;
          const jobs = await boss.fetch(QUEUE, { batchSize, priority: false });
          reserved -= batchSize;
          unconfirmed += jobs.length;
          for (const job of jobs) onItem(job.data.claimId);
          // The next fetch does not wait for this, while there is room.
          if (jobs.length > 0) complete(jobs.map((job) => job.id));
          if (jobs.length < batchSize) await nextPoll;
        }
      }
      const loops = Array.from({ length: FETCH_LOOPS[goal] }, loop);
      return {
        confirmed: () => unconfirmed === 0,
        async close() {
          closing = true;
          await Promise.all(loops);
        },
      };
    },
    async close() {
      await boss.stop({ graceful: false });
      // The pool's sockets may still be closing when the server goes.
      boss.on("error", () => {});
      await postgres.close();
    },
  };
}
