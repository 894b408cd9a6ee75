import assert from "node:assert/strict";
import { preciseNowMs, trackDeliveries } from "../deliveries.mjs";
import { compare, milliseconds } from "../rows.mjs";
import { percentile } from "../statistics.mjs";
import { armInBatches, scaled } from "../workload.mjs";

const GAP_MS = 2;
const LEAD_MS = 2000;

/** From an item's due time to the start of its handler: over a first span on cold code, then over one as long. */
export async function measure(system, options) {
  const count = scaled(5000, options);
  const [coldMs, warmMs] = [[], []];
  let warmFromMs;
  const deliveries = await trackDeliveries(system, "lateness", (dueAtMs) => {
    (dueAtMs < warmFromMs ? coldMs : warmMs).push(preciseNowMs() - dueAtMs);
  });
  const firstDueAtMs = Date.now() + LEAD_MS;
  warmFromMs = firstDueAtMs + count * GAP_MS;
  let armedCount = 0;
  const nextDueAtMs = () => firstDueAtMs + armedCount++ * GAP_MS;
  await armInBatches(system, 2 * count, { dueAtMsOf: nextDueAtMs, onItems: deliveries.expect });
  await system.settle?.();
  assert(Date.now() < firstDueAtMs, "arming ran into the measured fires: the machine is too busy");
  await deliveries.finished(nextDueAtMs());
  await deliveries.close();
  assert.equal(warmMs.length, count, "not every fire was measured");
  return { p50Ms: percentile(warmMs, 50), p99Ms: percentile(warmMs, 99), coldP99Ms: percentile(coldMs, 99) };
}

export function rows(medians) {
  const common = { show: milliseconds, lowerIsBetter: true };
  return [
    ...compare(medians, { ...common, work: "Lateness at 500 fires/s, p99", figure: "p99Ms", times: 2 }),
    ...compare(medians, { ...common, work: "Lateness at 500 fires/s, p50", figure: "p50Ms" }),
    ...compare(medians, { ...common, work: "Lateness just after the start, p99", figure: "coldP99Ms" }),
  ];
}
