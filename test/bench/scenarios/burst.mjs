import assert from "node:assert/strict";
import { preciseNowMs, trackDeliveries } from "../deliveries.mjs";
import { armForOneInstant, samplePace } from "../one-instant.mjs";
import { compare, perSecond, whole } from "../rows.mjs";
import { armInBatches, scaled } from "../workload.mjs";

export const COUNT = 50_000;
/** The warm-up has this share of the items, or as many as the system arms in this time. */
const WARM_UP = { share: 0.4, armingMs: 1500 };

/** Stores `count` items for one instant, with the subscriber already waiting, and times them from then. */
async function burst(system, arm, count, pace) {
  const deliveries = await trackDeliveries(system, "throughput");
  const hooks = { pace, onItems: deliveries.expect, drain: deliveries.finished };
  const { dueAtMs, warmPace } = await armForOneInstant(system, arm, count, hooks);
  await deliveries.finished(dueAtMs);
  const rate = (count * 1000) / (preciseNowMs() - dueAtMs);
  await deliveries.close();
  return { rate, warmPace };
}

/** Items a second, from their instant until the last ack is confirmed, after a smaller burst as a warm-up. */
export async function burstRate(system, arm, count, warmUpShare = WARM_UP.share) {
  const pace = await samplePace(system, arm, count);
  const warmUpCount = Math.ceil(Math.min(count * warmUpShare, WARM_UP.armingMs / pace.itemMs));
  const stored = await system.pending();
  const { warmPace } = await burst(system, arm, warmUpCount, pace);
  const { rate } = await burst(system, arm, count, warmPace);
  if (arm === armInBatches) assert.equal(await system.pending(), stored, "delivered items are still pending");
  return rate;
}

export async function measure(system, options) {
  return { rate: await burstRate(system, armInBatches, scaled(COUNT, options)) };
}

export function rows(medians, options, beside = "") {
  const work = `${whole(scaled(COUNT, options))} due at once${beside}, delivered and acknowledged`;
  return compare(medians, { work, figure: "rate", show: perSecond, times: { tocsin: 2.5, "tocsin-postgres": 1.25 } });
}
