import assert from "node:assert/strict";
import { compare, milliseconds } from "../rows.mjs";

const ZONE = "America/New_York";
const DAY_MS = 86_400_000;
const MINUTES_PER_DAY = 1440;
/** A library may pass over the hour that the end of daylight saving repeats. */
const REPEATED_MINUTES = 60;

const daysOf = ({ scale }) => Math.ceil(365 * Math.min(scale, 1));

/** It takes half a minute, which is long enough to even out noise. */
export const runsOnce = (systemName) => systemName === "croner";

/** One call, after a warm-up on a week of another year, so that nothing about the counted year is cached. */
export function measure(system, options) {
  const count = (from, days) => system.count("* * * * *", ZONE, from, new Date(from.getTime() + days * DAY_MS));
  count(new Date("2020-03-05T05:00:00Z"), 7);
  const startMs = performance.now();
  const counted = count(new Date("2026-01-01T05:00:00Z"), daysOf(options));
  const elapsedMs = performance.now() - startMs;
  const minutes = daysOf(options) * MINUTES_PER_DAY;
  assert([minutes, minutes - REPEATED_MINUTES].includes(counted), `counted ${counted} of ${minutes} minutes`);
  return { elapsedMs };
}

export function rows(medians, options) {
  const span = daysOf(options) === 365 ? "a year" : `${daysOf(options)} days`;
  const work = `Counting ${span} of \`* * * * *\` in New York`;
  return compare(medians, { work, figure: "elapsedMs", show: milliseconds, lowerIsBetter: true, times: 5000 });
}
