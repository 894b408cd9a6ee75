import assert from "node:assert/strict";
import { preciseNowMs, trackDeliveries } from "../deliveries.mjs";
import { compare, perSecond, whole } from "../rows.mjs";
import { armInBatches, scaled } from "../workload.mjs";

export const COUNT = 50_000;
/** Enough for the fastest systems to arm the warm-up. */
const FIRST_LEAD_MS = 1500;
const SPARE_LEAD_MS = 500;

/** Arms `count` items for the instant `leadMs` from now, with the subscriber already waiting. */
async function burst(system, count, leadMs) {
  const deliveries = await trackDeliveries(system, "throughput");
  const startMs = Date.now();
  const dueAtMs = startMs + Math.ceil(leadMs);
  await armInBatches(system, count, { dueAtMsOf: () => dueAtMs, onItems: deliveries.expect });
  await system.settle?.();
  const armingMs = Date.now() - startMs;
  await deliveries.finished(dueAtMs);
  const rate = (count * 1000) / (preciseNowMs() - dueAtMs);
  await deliveries.close();
  return { rate, armingMs, armedInTime: armingMs < leadMs };
}

export async function measure(system, options) {
  const count = scaled(COUNT, options);
  const pendingBefore = await system.pending();
  // The warm-up also tells how far ahead the instant has to be. A burst that arming ran into does not count.
  const warmUp = await burst(system, count, FIRST_LEAD_MS);
  let result = await burst(system, count, warmUp.armingMs * 1.25 + SPARE_LEAD_MS);
  if (!result.armedInTime) result = await burst(system, count, result.armingMs * 2);
  assert(result.armedInTime, "arming twice ran past the due instant: the machine is too busy");
  assert.equal(await system.pending(), pendingBefore, "delivered items are still pending");
  return { rate: result.rate };
}

export function rows(medians, options) {
  const work = `${whole(scaled(COUNT, options))} due at once, delivered and acknowledged`;
  return compare(medians, { work, figure: "rate", show: perSecond, times: 1.25 });
}
