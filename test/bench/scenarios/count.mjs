import assert from "node:assert/strict";
import { compare, milliseconds } from "../rows.mjs";

const ZONE = "America/New_York";
const DAY_MS = 86_400_000;
const MINUTES_PER_DAY = 1440;

const daysOf = ({ scale }) => Math.ceil(365 * Math.min(scale, 1));

/** A library that visits each fire takes the same time for each day, so it counts this many and its time is scaled up. */
const VISITED_DAYS = 14;

export const runsOnce = (systemName) => systemName === "croner";

/** One call, after a warm-up on a week of another year, so that nothing about the counted year is cached. */
export function measure(system, options) {
  const count = (from, days) => system.count("* * * * *", ZONE, from, new Date(from.getTime() + days * DAY_MS));
  count(new Date("2020-03-05T05:00:00Z"), 7);
  const days = system.library ? Math.min(VISITED_DAYS, daysOf(options)) : daysOf(options);
  const startMs = performance.now();
  const counted = count(new Date("2026-01-01T05:00:00Z"), days);
  const elapsedMs = ((performance.now() - startMs) * daysOf(options)) / days;
  assert.equal(counted, days * MINUTES_PER_DAY, "not every minute was counted");
  return { elapsedMs, days };
}

export function rows(medians, options) {
  const span = daysOf(options) === 365 ? "a year" : `${daysOf(options)} days`;
  const work = `Counting ${span} of \`* * * * *\` in New York`;
  const noteOf = (name) => medians[name].days < daysOf(options) && `scaled up from ${medians[name].days} days`;
  return compare(medians, { noteOf, work, figure: "elapsedMs", show: milliseconds, lowerIsBetter: true, times: 5000 });
}
