import assert from "node:assert/strict";
import { milliseconds, whole, workOf } from "../rows.mjs";
import { median } from "../statistics.mjs";
import { futureTimes, newItems, scaled } from "../workload.mjs";

const CALLS = 1000;
const WARM_UP_ROUNDS = 5;
const ROUNDS = 11;
const MAX_COST = 2;

export const runsOnce = () => true;

/** Rounds of concurrent calls, on one topic and on a new topic each, in turns. */
export async function measure(system, options) {
  const count = scaled(CALLS, options);
  const before = await system.pending();
  async function timeRound(topicOf) {
    const items = Array.from({ length: count }, () => newItems(1, futureTimes())[0]);
    const arm = ({ source, claimId, dueAtMs, number }) =>
      system.client().arm({ source, claims: [{ id: claimId, expiresAt: dueAtMs }] }, { topic: topicOf(number) });
    const startMs = performance.now();
    await Promise.all(items.map(arm));
    return performance.now() - startMs;
  }
  const [oneMs, manyMs] = [[], []];
  for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
    oneMs.push(await timeRound(() => "topic"));
    manyMs.push(await timeRound((number) => `topic-${number}`));
  }
  assert.equal(await system.pending(), before + 2 * oneMs.length * count, "the store does not hold what was armed");
  return { oneMs: median(oneMs.slice(WARM_UP_ROUNDS)), manyMs: median(manyMs.slice(WARM_UP_ROUNDS)) };
}

export function rows(medians, options) {
  return Object.entries(medians).map(([name, { oneMs, manyMs }]) => ({
    work: workOf(`${whole(scaled(CALLS, options))} \`client.arm\` calls on as many topics`, name),
    figure: milliseconds(manyMs),
    beside: `${milliseconds(oneMs)} on one topic`,
    ratio: manyMs / oneMs,
    target: `≤ ${MAX_COST}×`,
    met: manyMs / oneMs <= MAX_COST,
  }));
}
