import assert from "node:assert/strict";
import { preciseNowMs, trackDeliveries } from "../deliveries.mjs";
import { samplePace } from "../one-instant.mjs";
import { compare, milliseconds } from "../rows.mjs";
import { percentile } from "../statistics.mjs";
import { armInBatches, scaled } from "../workload.mjs";

const GAP_MS = 2;
const COLD_FIRES = 5000;
const WARM_FIRES = 3000;
/** The lead is this many times what arming should take by a sample, and a little more. */
const LEAD = { margin: 2, spareMs: 500 };

/** From an item's due time to the start of its handler: over a first span on cold code, then over a longer one. */
export async function measure(system, options) {
  const [coldCount, warmCount] = [COLD_FIRES, WARM_FIRES].map((fires) => scaled(fires, options));
  const count = coldCount + warmCount;
  const [coldMs, warmMs] = [[], []];
  const { itemMs, settleMs } = await samplePace(system, armInBatches, count);
  let warmFromMs;
  const deliveries = await trackDeliveries(system, "lateness", (dueAtMs) => {
    (dueAtMs < warmFromMs ? coldMs : warmMs).push(preciseNowMs() - dueAtMs);
  });
  const firstDueAtMs = Date.now() + Math.ceil((count * itemMs + settleMs) * LEAD.margin) + LEAD.spareMs;
  warmFromMs = firstDueAtMs + coldCount * GAP_MS;
  let armedCount = 0;
  const nextDueAtMs = () => firstDueAtMs + armedCount++ * GAP_MS;
  await armInBatches(system, count, { dueAtMsOf: nextDueAtMs, onItems: deliveries.expect });
  await system.settle?.();
  assert(Date.now() < firstDueAtMs, "arming ran into the measured fires: the machine is too busy");
  await deliveries.finished(nextDueAtMs());
  await deliveries.close();
  assert.equal(warmMs.length, warmCount, "not every fire was measured");
  const figures = { p50Ms: percentile(warmMs, 50), p99Ms: percentile(warmMs, 99), coldP99Ms: percentile(coldMs, 99) };
  return { ...figures, ...(system.pollMs && { pollMs: system.pollMs }) };
}

export function rows(medians) {
  const noteOf = (name) => medians[name].pollMs && `polling every ${milliseconds(medians[name].pollMs)}`;
  const common = { show: milliseconds, lowerIsBetter: true, noteOf };
  const p99 = { ...common, work: "Lateness at 500 fires/s, p99", figure: "p99Ms" };
  const { tocsin, leveldb } = medians;
  const cost = tocsin && leveldb && tocsin.p99Ms / leveldb.p99Ms;
  const againstLimit = cost && {
    work: "Lateness, p99, as a multiple of bare LevelDB's",
    figure: milliseconds(tocsin.p99Ms),
    beside: `bare LevelDB ${milliseconds(leveldb.p99Ms)}`,
    ratio: cost,
    target: "≤ 2×",
    met: cost <= 2,
  };
  return [
    ...compare(medians, { ...p99, times: { tocsin: 2, "tocsin-postgres": 1 } }),
    ...(cost ? [againstLimit] : []),
    ...compare(medians, { ...common, work: "Lateness at 500 fires/s, p50", figure: "p50Ms" }),
    ...compare(medians, { ...common, work: "Lateness just after the start, p99", figure: "coldP99Ms" }),
  ];
}
