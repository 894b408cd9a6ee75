import assert from "node:assert/strict";
import { preciseNowMs, trackDeliveries } from "../deliveries.mjs";
import { compare, milliseconds } from "../rows.mjs";
import { percentile } from "../statistics.mjs";
import { armInBatches, scaled } from "../workload.mjs";

const GAP_MS = 2;
const LEAD_MS = 1000;
const WARM_UP_COUNT = 500;

/** From an item's due time to the start of its handler. */
export async function measure(system, options) {
  const count = scaled(2000, options);
  const latenessesMs = [];
  let measuredFromMs;
  const deliveries = await trackDeliveries(system, "lateness", (dueAtMs) => {
    if (dueAtMs >= measuredFromMs) latenessesMs.push(preciseNowMs() - dueAtMs);
  });
  const firstDueAtMs = Date.now() + LEAD_MS;
  measuredFromMs = firstDueAtMs + WARM_UP_COUNT * GAP_MS;
  let armedCount = 0;
  const nextDueAtMs = () => firstDueAtMs + armedCount++ * GAP_MS;
  await armInBatches(system, WARM_UP_COUNT + count, nextDueAtMs, deliveries.expect);
  await system.settle?.();
  assert(Date.now() < measuredFromMs, "arming ran into the measured fires: the machine is too busy");
  await deliveries.finished(nextDueAtMs());
  await deliveries.close();
  assert.equal(latenessesMs.length, count, "not every fire was measured");
  return { p50Ms: percentile(latenessesMs, 50), p99Ms: percentile(latenessesMs, 99) };
}

export function rows(medians) {
  const common = { show: milliseconds, lowerIsBetter: true };
  return [
    ...compare(medians, { ...common, work: "Lateness at 500 fires/s, p99", figure: "p99Ms", times: 2 }),
    ...compare(medians, { ...common, work: "Lateness at 500 fires/s, p50", figure: "p50Ms" }),
  ];
}
