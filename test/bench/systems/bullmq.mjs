import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { startRedis } from "../redis.mjs";
import { dailyAt } from "../workload.mjs";

const QUEUE = "bench";
/** A worker fills its slots one job and one sync at a time, so it takes many workers, and slots, to share a sync. */
const WORKERS = 16;
const LATENESS_CONCURRENCY = 10;

export async function open(folder, { redisHz, inFlight }) {
  // The cron expressions are in UTC. Naming a zone in each would put BullMQ's cron library on its slow path.
  process.env.TZ = "UTC";
  // No snapshot or log rewrite competes with the work. An idle worker's wait for the next delayed job ends on
  // Redis's own timer, so the default `hz` of 10 alone would make jobs up to 100 ms late.
  const redis = await startRedis(folder, { save: "", "auto-aof-rewrite-percentage": 0, hz: redisHz });
  const connections = [];
  function connect() {
    connections.push(new Redis({ host: "127.0.0.1", port: redis.port, maxRetriesPerRequest: null }));
    return connections.at(-1);
  }
  // Nobody reads the event stream, so it is kept short.
  const queue = new Queue(QUEUE, { connection: connect(), streams: { events: { maxLen: 100 } } });
  await queue.waitUntilReady();

  function toJob({ source, claimId, dueAtMs }) {
    const timestamp = Date.now();
    const delay = Math.max(0, dueAtMs - timestamp);
    // Removing a finished job spares BullMQ the history that Tocsin and pg-boss keep.
    const opts = { jobId: `${source}/${claimId}`, timestamp, delay, removeOnComplete: true };
    return { name: "deadline", data: { source, claimId }, opts };
  }

  return {
    armBatch: (items) => queue.addBulk(items.map(toJob)),
    armOne(item) {
      const { name, data, opts } = toJob(item);
      return queue.add(name, data, opts);
    },
    pending: () => queue.getDelayedCount(),
    putJob: ({ claimId, dueAtMs }) =>
      queue.upsertJobScheduler(
        claimId,
        { pattern: dailyAt(dueAtMs) },
        { name: "job", data: { claimId }, opts: { removeOnComplete: true } },
      ),
    jobCount: () => queue.getJobSchedulersCount(),
    async consume(onItem, goal) {
      const concurrency = goal === "lateness" ? LATENESS_CONCURRENCY : Math.ceil(inFlight / WORKERS);
      let unconfirmed = 0;
      async function handle(job) {
        unconfirmed++;
        onItem(job.data.claimId);
      }
      const workers = Array.from({ length: WORKERS }, () =>
        new Worker(QUEUE, handle, { connection: connect(), concurrency }).on("completed", () => unconfirmed--),
      );
      await Promise.all(workers.map((worker) => worker.waitUntilReady()));
      return { confirmed: () => unconfirmed === 0, close: () => Promise.all(workers.map((worker) => worker.close())) };
    },
    async close() {
      await queue.close();
      for (const connection of connections) connection.disconnect();
      await redis.close();
    },
  };
}
