import { REQUESTS_IN_FLIGHT } from "../receiver.mjs";
import { compare, perSecond, whole } from "../rows.mjs";
import { keepInFlight, scaled } from "../workload.mjs";
import { COUNT, measure as measureBurst } from "./burst.mjs";

/** Tocsin delivers a burst through an HTTP target. A bare client only sends as many requests. */
export async function measure(system, options) {
  if (!system.post) return measureBurst(system, options);
  const count = scaled(COUNT, options);
  await keepInFlight(REQUESTS_IN_FLIGHT, count, system.post);
  const startMs = performance.now();
  await keepInFlight(REQUESTS_IN_FLIGHT, count, system.post);
  return { rate: (count * 1000) / (performance.now() - startMs) };
}

export function rows(medians, options) {
  const work = `${whole(scaled(COUNT, options))} HTTP deliveries, ${REQUESTS_IN_FLIGHT} at a time`;
  return compare(medians, { work, figure: "rate", show: perSecond, times: 0.5 });
}
