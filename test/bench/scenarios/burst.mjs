import assert from "node:assert/strict";
import { preciseNowMs, trackDeliveries } from "../deliveries.mjs";
import { armForOneInstant, samplePace } from "../one-instant.mjs";
import { compare, perSecond, whole } from "../rows.mjs";
import { armInBatches, scaled } from "../workload.mjs";

export const COUNT = 50_000;
/** The warm-up has this share of the items, or as many as the system arms in this time. */
const WARM_UP = { share: 1, armingMs: 2500 };
/** A system that would take longer, by its warm-up, gets fewer items. */
const LIMIT_MS = 8000;
/** BullMQ is faster with this many in flight than with the default, which suits pg-boss. */
export const FEW_IN_FLIGHT = 1024;

/** Each number in flight has rows of its own, in which it holds for every system. */
export const parts = ({ inFlight }) =>
  inFlight > FEW_IN_FLIGHT ? [{}, { part: "few in flight", inFlight: FEW_IN_FLIGHT, repeats: 1 }] : [{}];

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

/** Items a second, from their instant until the last ack is confirmed, after another burst as a warm-up. */
export async function burstRate(system, arm, most, { warmUpShare = WARM_UP.share, limitMs = Infinity } = {}) {
  const pace = await samplePace(system, arm, most);
  const warmUpCount = Math.ceil(Math.min(most * warmUpShare, WARM_UP.armingMs / pace.itemMs));
  const stored = await system.pending();
  const warmUp = await burst(system, arm, warmUpCount, pace);
  const count = Math.min(most, Math.ceil((warmUp.rate * limitMs) / 1000));
  const { rate } = await burst(system, arm, count, warmUp.warmPace);
  if (arm === armInBatches) assert.equal(await system.pending(), stored, "delivered items are still pending");
  return { rate, count };
}

export async function measure(system, options) {
  return burstRate(system, armInBatches, scaled(COUNT, options), { limitMs: LIMIT_MS });
}

export function rows(medians, options, beside = "") {
  const count = scaled(COUNT, options);
  const work = `${whole(count)} due at once${beside}, delivered and acknowledged, ${whole(options.inFlight)} in flight`;
  const noteOf = (name) => medians[name].count < count && `a burst of ${whole(medians[name].count)}`;
  return compare(medians, {
    work,
    noteOf,
    figure: "rate",
    show: perSecond,
    times: { tocsin: 2.5, "tocsin-postgres": 1.25 },
  });
}
