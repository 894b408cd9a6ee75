import { compare, perSecond } from "../rows.mjs";
import { armingRate, armOneByOne, scaled } from "../workload.mjs";

export async function measure(system, options) {
  return { rate: await armingRate(system, armOneByOne, scaled(20_000, options)) };
}

export function rows(medians) {
  return compare(medians, {
    work: "Arming one by one, 64 in flight",
    figure: "rate",
    show: perSecond,
    times: { tocsin: 2.5, "tocsin-postgres": 1 },
  });
}
