import assert from "node:assert/strict";

export const BATCH_SIZE = 100;
const BATCHES_IN_FLIGHT = 8;
const CALLS_IN_FLIGHT = 64;
const FILL_SIZE = 1000;
const FILLS_IN_FLIGHT = 4;
const JOBS_IN_BULK = 500;
const WARM_UP_MS = 1500;
const MEASURED_MS = 3000;
const DAY_MS = 86_400_000;

let nextNumber = 1;

/** Maps 32-bit numbers one to one, and far apart, so that neither ids nor times arrive in order. */
export function scatter(number) {
  const mixed = Math.imul(number ^ (number >>> 16), 0x45d9f3b);
  return (mixed ^ (mixed >>> 16)) >>> 0;
}

/** New items of one new source. Every trial makes the same ids in the same order. */
export function newItems(count, dueAtMsOf) {
  const source = `run-${scatter(nextNumber).toString(16).padStart(8, "0")}`;
  return Array.from({ length: count }, () => {
    const number = nextNumber++;
    return { source, claimId: `claim-${number}`, number, dueAtMs: dueAtMsOf(number) };
  });
}

/** Times all over the thirty days from tomorrow. */
export function futureTimes() {
  const fromMs = Date.now() + DAY_MS;
  return (number) => fromMs + (scatter(number) % (30 * DAY_MS));
}

export function scaled(count, { scale }) {
  return Math.max(1, Math.round((count * scale) / BATCH_SIZE)) * BATCH_SIZE;
}

/** Makes `calls` calls, but starts none after `limitMs`. Resolves to how many it made. */
export async function keepInFlight(inFlight, calls, call, limitMs = Infinity) {
  const untilMs = performance.now() + limitMs;
  let started = 0;
  async function lane() {
    while (started < calls && performance.now() < untilMs) await call(started++);
  }
  await Promise.all(Array.from({ length: inFlight }, lane));
  return started;
}

// Each way to store items takes the same options, and resolves to how many it stored within `limitMs`.

function inGroups(inFlight, size, send, count, { dueAtMsOf = futureTimes(), onItems, limitMs } = {}) {
  function call(index) {
    const items = newItems(Math.min(size, count - index * size), dueAtMsOf);
    onItems?.(items);
    return send(items);
  }
  return keepInFlight(inFlight, Math.ceil(count / size), call, limitMs).then((calls) => Math.min(count, calls * size));
}

export function armInBatches(system, count, options) {
  return inGroups(BATCHES_IN_FLIGHT, BATCH_SIZE, (items) => system.armBatch(items), count, options);
}

export function armOneByOne(system, count, options) {
  return inGroups(CALLS_IN_FLIGHT, 1, ([item]) => system.armOne(item), count, options);
}

/** Stores recurring jobs as fast as the system can: in bulk, if it has a call for that. */
export function putJobs(system, count, options) {
  if (system.putJobs) return inGroups(2, JOBS_IN_BULK, system.putJobs, count, options);
  return putJobsOneByOne(system, count, options);
}

export function putJobsOneByOne(system, count, options) {
  return inGroups(CALLS_IN_FLIGHT, 1, ([item]) => system.putJob(item), count, options);
}

/** Adds future timers in larger batches, where the time that it takes is not the figure. */
export function fill(system, count) {
  return inGroups(FILLS_IN_FLIGHT, FILL_SIZE, (items) => system.armBatch(items), count);
}

/** A cron expression, in UTC, that fires every day at the second of this instant. */
export function dailyAt(atMs) {
  const at = new Date(atMs);
  return `${at.getUTCSeconds()} ${at.getUTCMinutes()} ${at.getUTCHours()} * * *`;
}

/**
 * The rate of `work(limitMs)`, which resolves to how much it did, after a warm-up with the same work. Both are cut
 * short by time, so that a slow system does less and takes no longer.
 */
export async function warmRate(work) {
  const warmUpCount = await work(WARM_UP_MS);
  const startMs = performance.now();
  const count = await work(MEASURED_MS);
  return { rate: (count * 1000) / (performance.now() - startMs), total: warmUpCount + count };
}

/** Items a second. The store must then hold them all, by the count that `stored` gives. */
export async function armingRate(system, arm, count, stored = system.pending) {
  const before = await stored();
  const { rate, total } = await warmRate((limitMs) => arm(system, count, { limitMs }));
  assert.equal(await stored(), before + total, "the store does not hold what was armed");
  return rate;
}
