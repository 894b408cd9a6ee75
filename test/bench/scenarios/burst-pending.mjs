import { whole } from "../rows.mjs";
import { fill, scaled } from "../workload.mjs";
import * as burst from "./burst.mjs";

const PENDING = 1_000_000;

export const runsOnce = () => true;

export async function measure(system, options) {
  await fill(system, scaled(PENDING, options));
  return burst.measure(system, options);
}

export function rows(medians, options) {
  return burst.rows(medians, options, ` with ${whole(scaled(PENDING, options))} pending`);
}
