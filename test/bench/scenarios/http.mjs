import { REQUESTS_IN_FLIGHT } from "../receiver.mjs";
import { compare, perSecond, whole } from "../rows.mjs";
import { armInBatches, keepInFlight, scaled, warmRate } from "../workload.mjs";
import { burstRate } from "./burst.mjs";

const COUNT = 25_000;

export const runsOnce = () => true;

/** Tocsin delivers a burst through an HTTP target. A bare client only sends as many requests. */
export async function measure(system, options) {
  const count = scaled(COUNT, options);
  if (!system.post) return burstRate(system, armInBatches, count);
  const { rate } = await warmRate((limitMs) => keepInFlight(REQUESTS_IN_FLIGHT, count, system.post, limitMs));
  return { rate };
}

export function rows(medians, options) {
  const work = `${whole(scaled(COUNT, options))} HTTP deliveries, ${REQUESTS_IN_FLIGHT} at a time`;
  return compare(medians, { work, figure: "rate", show: perSecond, times: 0.5 });
}
