import { compare, perSecond, workOf } from "../rows.mjs";
import { SYSTEMS } from "../systems/index.mjs";
import { armingRate, armOneByOne, putJobsOneByOne, scaled } from "../workload.mjs";

const MAX_COST = 3;

export const runsOnce = () => true;

/** Both rates come from one server, so that they meet the same machine. */
export async function measure(system, options) {
  const count = scaled(20_000, options);
  const armRate = await armingRate(system, armOneByOne, count);
  // These jobs fire every day, and none may do so during the trial.
  const fromMs = Date.now() + 3_600_000;
  const dueAtMsOf = (number) => fromMs + (number % 72_000) * 1000;
  const put = (_, jobCount, { limitMs }) => putJobsOneByOne(system, jobCount, { dueAtMsOf, limitMs });
  return { rate: await armingRate(system, put, count, system.jobCount), armRate };
}

export function rows(medians) {
  const work = "Putting cron jobs one by one, 64 in flight";
  const costs = Object.entries(medians).map(([name, { rate, armRate }]) => ({
    work: workOf("The cost of putting a job, in arms", name),
    ...(SYSTEMS[name].peers
      ? { figure: perSecond(rate), beside: `arming one by one ${perSecond(armRate)}` }
      : { beside: `upsertJobScheduler ${perSecond(rate)}, add ${perSecond(armRate)}` }),
    ratio: armRate / rate,
    ...(name === "tocsin" && { target: `≤ ${MAX_COST}×`, met: armRate / rate <= MAX_COST }),
  }));
  return [...compare(medians, { work, figure: "rate", show: perSecond }), ...costs];
}
