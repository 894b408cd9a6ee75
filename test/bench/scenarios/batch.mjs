import { compare, perSecond } from "../rows.mjs";
import { armInBatches, armingRate, scaled } from "../workload.mjs";

export async function measure(system, options) {
  return { rate: await armingRate(system, armInBatches, scaled(100_000, options)) };
}

export function rows(medians) {
  return compare(medians, {
    work: "Arming in batches of 100",
    figure: "rate",
    show: perSecond,
    times: { tocsin: 2.5, "tocsin-postgres": 1 },
  });
}
