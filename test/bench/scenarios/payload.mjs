import assert from "node:assert/strict";
import { perSecond, rounded, workOf } from "../rows.mjs";
import { armInBatches, armingRate, scaled } from "../workload.mjs";

const PAYLOAD_BYTES = 200;
const LEAST_SHARE = 0.7;
const ROUNDS = 3;

/** A reminder's data, which differs for each claim. */
function payloadOf(number) {
  const user = `user-${String(number).padStart(10, "0")}`;
  return { user, email: `${user}@example.com`, plan: "pro", seats: 5, note: "x".repeat(103) };
}

export const runsOnce = () => true;

/** Plain claims and claims with a payload take turns, so that both meet the same store and the same machine. */
export async function measure(system, options) {
  assert.equal(JSON.stringify(payloadOf(1)).length, PAYLOAD_BYTES);
  const count = scaled(100_000 / ROUNDS, options);
  const totals = [undefined, payloadOf].map((payloads) => ({ payloads, seconds: 0, cpuMs: 0, armed: 0 }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const total of totals) {
      const one = { ...system, armBatch: (items) => system.armBatch(items, total.payloads) };
      const [cpuBeforeMs, before] = [system.cpuMs?.(), await system.pending()];
      total.seconds += count / (await armingRate(one, armInBatches, count));
      // The first round also compiles the code.
      if (round === 0) continue;
      total.cpuMs += system.cpuMs?.() - cpuBeforeMs;
      total.armed += (await system.pending()) - before;
    }
  }
  const [plainRate, rate] = totals.map(({ seconds }) => (ROUNDS * count) / seconds);
  const [plainCpuUs, cpuUs] = totals.map(({ cpuMs, armed }) => (cpuMs * 1000) / armed);
  return { rate, plainRate, ...(system.cpuMs && { cpuUs, plainCpuUs }) };
}

export function rows(medians) {
  const show = (rate, cpuUs) => perSecond(rate) + (cpuUs ? `, ${rounded(cpuUs)} µs of CPU each` : "");
  return Object.entries(medians).map(([name, { rate, plainRate, cpuUs, plainCpuUs }]) => ({
    work: workOf(`Arming in batches, with payloads of ${PAYLOAD_BYTES} bytes`, name),
    figure: show(rate, cpuUs),
    beside: `without ${show(plainRate, plainCpuUs)}`,
    ratio: rate / plainRate,
    target: `≥ ${LEAST_SHARE}×`,
    met: rate / plainRate >= LEAST_SHARE,
  }));
}
