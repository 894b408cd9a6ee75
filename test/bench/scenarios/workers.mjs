import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { preciseNowMs } from "../deliveries.mjs";
import { armForOneInstant } from "../one-instant.mjs";
import { compare, perSecond, whole } from "../rows.mjs";
import { armInBatches, scaled } from "../workload.mjs";
import { COUNT } from "./burst.mjs";

/** The same for every language, and few enough for one that gives each handler a thread. */
const CONCURRENCY = 100;
const STALL_MS = 60_000;
/** One burst is over in a second or two, in which a shared machine's speed can be a fifth off. */
const MEASURED_BURSTS = 3;

/** Items a second, from their instant until the last ack is confirmed. The worker reports once for each `count`. */
async function burst(system, worker, count, pace) {
  let armedCount = 0;
  const onItems = (items) => {
    armedCount += items.length;
  };
  async function finished(dueAtMs) {
    // Arming that ran out of time has left the worker short of its count.
    if (armedCount < count) await armInBatches(system, count - armedCount, { dueAtMsOf: () => dueAtMs });
    armedCount = 0;
    const { distinct, earliestMs } = await worker.next("counted");
    assert.equal(distinct, count, "an item was delivered twice");
    assert(earliestMs >= dueAtMs, "an item was delivered early");
    const untilMs = Date.now() + STALL_MS;
    while ((await system.status()).unfinishedFires > 0) {
      assert(Date.now() < untilMs, "stalled, with items unacknowledged");
      await sleep(1);
    }
  }
  const { dueAtMs, warmPace } = await armForOneInstant(system, armInBatches, count, { onItems, drain: finished, pace });
  await finished(dueAtMs);
  return { rate: (count * 1000) / (preciseNowMs() - dueAtMs), warmPace };
}

export async function measure(system, options) {
  const count = scaled(COUNT, options);
  const maxInFlight = options.inFlight;
  const worker = system.startWorker({
    quiet: true,
    count,
    concurrency: Math.min(CONCURRENCY, maxInFlight),
    maxInFlight,
  });
  await worker.next("ready");
  const { warmPace } = await burst(system, worker, count);
  let seconds = 0;
  for (let made = 0; made < MEASURED_BURSTS; made++)
    seconds += count / (await burst(system, worker, count, warmPace)).rate;
  await worker.close();
  return { rate: (MEASURED_BURSTS * count) / seconds };
}

export function rows(medians, options) {
  const work = `${whole(scaled(COUNT, options))} due at once, ${whole(options.inFlight)} in flight, in another process`;
  const times = { "worker-go": 1, "worker-python": 1 / 8, "worker-asyncio": 1 / 8 };
  return compare(medians, { work, figure: "rate", show: perSecond, times });
}
