import assert from "node:assert/strict";
import { compare, perSecond, whole, workOf } from "../rows.mjs";
import { putJobs, scaled } from "../workload.mjs";
import * as burst from "./burst.mjs";

const COUNT = 100_000;
/** For a system that takes jobs only one by one, and would need minutes for them all. */
const FEWER = 20_000;
const WARM_UP_SHARE = 0.1;
const LEAST_SHARE_OF_DEADLINES = 0.5;

export const runsOnce = () => true;
/** The only peer is BullMQ, so the number in flight is the one that suits it. */
export const parts = ({ inFlight }) => [{ inFlight: Math.min(inFlight, burst.FEW_IN_FLIGHT) }];

/** Daily cron jobs, all on one second. Tocsin first has a burst of deadlines, to set them against. */
export async function measure(system, options) {
  const count = scaled(system.putJobs ? COUNT : FEWER, options);
  const deadlines = system.putJobs && (await burst.measure(system, options));
  const { rate } = await burst.burstRate(system, putJobs, count, { warmUpShare: WARM_UP_SHARE });
  assert((await system.jobCount()) > count, "the jobs did not outlive their fires");
  return { rate, count, ...(deadlines && { deadlineRate: deadlines.rate }) };
}

export function rows(medians, options) {
  const count = scaled(COUNT, options);
  const work = `${whole(count)} cron jobs due at once, delivered and acknowledged, ${whole(options.inFlight)} in flight`;
  const noteOf = (name) => medians[name].count !== count && `with ${whole(medians[name].count)} job schedulers`;
  const shares = Object.entries(medians)
    .filter(([, { deadlineRate }]) => deadlineRate)
    .map(([name, { rate, deadlineRate }]) => ({
      work: workOf("The same, against a burst of deadlines", name),
      figure: perSecond(rate),
      beside: `deadlines ${perSecond(deadlineRate)}`,
      ratio: rate / deadlineRate,
      ...(name === "tocsin" && {
        target: `≥ ${LEAST_SHARE_OF_DEADLINES}×`,
        met: rate / deadlineRate >= LEAST_SHARE_OF_DEADLINES,
      }),
    }));
  return [...compare(medians, { work, figure: "rate", show: perSecond, times: { tocsin: 3 }, noteOf }), ...shares];
}
