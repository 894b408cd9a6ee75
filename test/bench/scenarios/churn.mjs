import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { trackDeliveries } from "../deliveries.mjs";
import { anonymousRssBytes, folderBytes } from "../footprint.mjs";
import { markdownTable, megabytes, perSecond, rounded } from "../rows.mjs";
import { mean } from "../statistics.mjs";
import { BATCH_SIZE, newItems, scaled, scatter } from "../workload.mjs";

const ITEMS_PER_SECOND = 5000;
const SAMPLES = 300;
const SAMPLES_PER_LINE = 15;
const MAX_GROWTH = 1.1;
const MIN_SHARE_OF_RATE = 0.95;

const durationMsOf = ({ minutes }) => minutes * 60_000;
/** The longest wait for a deadline, and the retention after it: 20 s each in ten minutes. */
const holdMsOf = (options) => Math.ceil(durationMsOf(options) / 30);

export const runsOnce = () => true;
export const systemOptions = (options) => ({ serveFlags: ["--retention", `${holdMsOf(options)}ms`] });

/** Arms, delivers, acknowledges and prunes at a steady rate, with ids that never come back. */
export async function measure(system, options) {
  const durationMs = durationMsOf(options);
  const wantedRate = scaled(ITEMS_PER_SECOND, options);
  const pendingBefore = await system.pending();
  const deliveries = await trackDeliveries(system, "throughput");
  const startMs = Date.now();
  const until = (elapsedMs) => sleep(Math.max(0, startMs + elapsedMs - Date.now()));
  let armedCount = 0;

  async function arm() {
    while (Date.now() - startMs < durationMs) {
      const items = newItems(BATCH_SIZE, (number) => Date.now() + (scatter(number) % holdMsOf(options)));
      deliveries.expect(items);
      armedCount += items.length;
      const nextAtMs = (armedCount * 1000) / wantedRate;
      await system.armBatch(items);
      await until(nextAtMs);
    }
  }
  const samples = [];
  async function sample() {
    while (samples.length < SAMPLES) {
      await until(((samples.length + 1) * durationMs) / SAMPLES);
      const seconds = (Date.now() - startMs) / 1000;
      samples.push({ seconds, rssBytes: anonymousRssBytes(system.pid()), storeBytes: folderBytes(system.store) });
    }
  }
  await Promise.all([sample(), arm(), arm(), arm(), arm()]);
  await deliveries.finished(Date.now() + holdMsOf(options));
  await deliveries.close();
  assert.equal(await system.pending(), pendingBefore, "delivered items are still pending");
  const rate = (armedCount * 1000) / durationMs;
  assert(rate >= wantedRate * MIN_SHARE_OF_RATE, `armed only ${perSecond(rate)} of ${perSecond(wantedRate)}`);
  return { rate, samples };
}

const meanOf = (samples, name) => mean(samples.map((sample) => sample[name]));

/** Means, since garbage collection and compaction make a sawtooth. Steady growth from nothing would give 1.67×. */
export function rows(medians, { minutes }) {
  return Object.values(medians).flatMap(({ rate, samples }) =>
    Object.entries({ rssBytes: "anonymous RSS", storeBytes: "store size" }).map(([name, label]) => {
      const middle = meanOf(samples.slice(SAMPLES / 3, -SAMPLES / 3), name);
      const last = meanOf(samples.slice(-SAMPLES / 3), name);
      return {
        work: `${minutes} min of churn at ${perSecond(rate)}: ${label}`,
        figure: `${megabytes(last)} in the last third`,
        beside: `${megabytes(middle)} in the middle third`,
        ratio: last / middle,
        target: `levels off: ≤ ${MAX_GROWTH}×`,
        met: last / middle <= MAX_GROWTH,
      };
    }),
  );
}

export function appendix({ samples }) {
  const lines = Array.from({ length: SAMPLES / SAMPLES_PER_LINE }, (_, line) => {
    const span = samples.slice(line * SAMPLES_PER_LINE, (line + 1) * SAMPLES_PER_LINE);
    const sizes = ["rssBytes", "storeBytes"].map((name) => megabytes(meanOf(span, name)));
    return [`${rounded(span.at(-1).seconds)} s`, ...sizes];
  });
  return markdownTable(["Churn, up to", "Mean anonymous RSS", "Mean store size"], lines);
}
