import assert from "node:assert/strict";
import { anonymousRssBytes } from "../footprint.mjs";
import { megabytes, milliseconds, perSecond, whole, workOf } from "../rows.mjs";
import { fill, scaled } from "../workload.mjs";
import * as batch from "./batch.mjs";
import * as burst from "./burst.mjs";
import * as single from "./single.mjs";

const SIZES = { small: 100_000, large: 10_000_000 };
const MAX_RSS_BYTES = 200e6;
const RSS_SAMPLE_MS = 100;

const KEEPS_RATE = { show: perSecond, target: "≥ 0.8×", meets: (ratio) => ratio >= 0.8 };
const FIGURES = {
  batchRate: { work: "arming in batches", ...KEEPS_RATE },
  singleRate: { work: "arming one by one", ...KEEPS_RATE },
  burstRate: { work: "a burst", ...KEEPS_RATE },
  // A start reads the store's files for their checksums, so it grows with them.
  startUpMs: { work: "start-up", show: milliseconds },
  rssBytes: {
    work: "anonymous RSS",
    show: megabytes,
    target: "under 200 MB",
    meets: (_, bytes) => bytes < MAX_RSS_BYTES,
  },
};

export const runsOnce = () => true;

/** Fills the store to `size`, restarts the server, and runs the three throughput scenarios on it. */
async function measureAt(size, system, options) {
  let rssBytes = 0;
  async function watchingMemory(work) {
    const read = () => {
      rssBytes = Math.max(rssBytes, anonymousRssBytes(system.pid()));
    };
    const sampler = setInterval(read, RSS_SAMPLE_MS);
    return work.finally(() => clearInterval(sampler)).finally(read);
  }
  await watchingMemory(fill(system, Math.max(0, size - (await system.pending()))));
  const filled = await system.pending();
  await system.close();
  const startMs = performance.now();
  await system.start();
  const startUpMs = performance.now() - startMs;
  assert(filled >= size && (await system.pending()) === filled, "the store does not hold what was armed");

  const rateOf = async (scenario, share) =>
    (await watchingMemory(scenario.measure(system, { ...options, scale: options.scale * share }))).rate;
  // In the order of how much each adds to the store, so that each starts near `size`.
  const burstRate = await rateOf(burst, 1);
  const singleRate = await rateOf(single, 1);
  const batchRate = await rateOf(batch, 1 / 2);
  return { batchRate, singleRate, burstRate, startUpMs, rssBytes };
}

export async function measure(system, options) {
  // Or the small store would be measured with a colder client than the large one.
  for (const scenario of [burst, single]) await scenario.measure(system, options);
  const figures = {};
  for (const [sizeName, size] of Object.entries(SIZES)) {
    const atSize = await measureAt(scaled(size, options), system, options);
    for (const [name, value] of Object.entries(atSize)) figures[`${sizeName}.${name}`] = value;
  }
  return figures;
}

export function rows(medians, options) {
  const [smallSize, largeSize] = Object.values(SIZES).map((size) => whole(scaled(size, options)));
  return Object.entries(medians).flatMap(([systemName, figures]) =>
    Object.entries(FIGURES).map(([name, { work, show, target, meets }]) => {
      const [small, large] = [figures[`small.${name}`], figures[`large.${name}`]];
      return {
        work: workOf(`With ${largeSize} pending: ${work}`, systemName),
        figure: show(large),
        beside: `${show(small)} with ${smallSize}`,
        ratio: large / small,
        target,
        met: meets?.(large / small, large),
      };
    }),
  );
}
