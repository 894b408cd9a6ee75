import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { putJobs } from "./workload.mjs";

const SAMPLE_SHARE = 0.05;
const LEAST_SAMPLE = 1000;
const SAMPLE_LIMIT_MS = 1000;
const MARGIN = 1.25;
/** No call starts this close to the instant: a cron job that is put after it would wait for the next day. */
const GUARD_MS = 750;
const TRIES = 3;

/** Times for a sample that is to stay pending. As times of day, they are hours away too. */
const farTime = () => Date.now() + 36 * 3_600_000;

/** How long `arm` takes for each item, and the upkeep after it, by a small sample after one as a warm-up. */
export async function samplePace(system, arm, count) {
  const sampleCount = Math.max(Math.min(count, LEAST_SAMPLE), Math.round(count * SAMPLE_SHARE));
  const sample = () => arm(system, sampleCount, { dueAtMsOf: farTime, limitMs: SAMPLE_LIMIT_MS });
  await sample();
  const startMs = performance.now();
  const armedCount = await sample();
  const settleFromMs = performance.now();
  await system.settle?.();
  return { itemMs: (settleFromMs - startMs) / armedCount, settleMs: performance.now() - settleFromMs };
}

/**
 * Stores `count` items for one instant, which lies as far ahead as this machine needs, and resolves before it. If time
 * runs out all the same, `drain(dueAtMs)` sees to the items that were stored, and it starts again with a longer lead.
 */
export async function armForOneInstant(system, arm, count, { onItems, drain, pace }) {
  let { itemMs, settleMs } = pace ?? (await samplePace(system, arm, count));
  // Cron has no finer instants than seconds.
  const stepMs = arm === putJobs ? 1000 : 1;
  for (let tries = 1; ; tries++) {
    const startMs = Date.now();
    const dueAtMs = Math.ceil((startMs + count * itemMs * MARGIN * tries + 2 * settleMs + GUARD_MS) / stepMs) * stepMs;
    const limitMs = dueAtMs - startMs - GUARD_MS;
    const armedCount = await arm(system, count, { dueAtMsOf: () => dueAtMs, onItems, limitMs });
    const armedAtMs = Date.now();
    await system.settle?.();
    itemMs = (armedAtMs - startMs) / armedCount;
    settleMs = Date.now() - armedAtMs;
    if (armedCount === count && Date.now() < dueAtMs) return { dueAtMs, warmPace: { itemMs, settleMs } };
    assert(tries < TRIES, "arming keeps running past the due instant: the machine is too busy");
    await sleep(Math.max(0, dueAtMs - Date.now()));
    await drain(dueAtMs);
  }
}
