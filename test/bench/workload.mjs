import assert from "node:assert/strict";

export const BATCH_SIZE = 100;
const BATCHES_IN_FLIGHT = 8;
const CALLS_IN_FLIGHT = 64;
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

export async function keepInFlight(inFlight, calls, call) {
  let started = 0;
  async function lane() {
    while (started++ < calls) await call();
  }
  await Promise.all(Array.from({ length: inFlight }, lane));
}

export function armInBatches(system, count, dueAtMsOf = futureTimes(), onItems = () => {}) {
  return keepInFlight(BATCHES_IN_FLIGHT, Math.ceil(count / BATCH_SIZE), () => {
    const items = newItems(BATCH_SIZE, dueAtMsOf);
    onItems(items);
    return system.armBatch(items);
  });
}

export function armOneByOne(system, count) {
  const dueAtMsOf = futureTimes();
  return keepInFlight(CALLS_IN_FLIGHT, count, () => system.armOne(newItems(1, dueAtMsOf)[0]));
}

/** Items a second, after a warm-up with as many. The store must then hold them all. */
export async function armingRate(system, arm, count) {
  const before = await system.pending();
  await arm(system, count);
  const startMs = performance.now();
  await arm(system, count);
  const elapsedMs = performance.now() - startMs;
  assert.equal(await system.pending(), before + 2 * count, "the store does not hold what was armed");
  return (count * 1000) / elapsedMs;
}
