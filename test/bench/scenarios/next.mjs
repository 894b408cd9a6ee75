import assert from "node:assert/strict";
import { compare, perSecond } from "../rows.mjs";
import { scatter } from "../workload.mjs";

const ZONE = "America/New_York";
const YEAR_START_MS = Date.parse("2026-01-01T00:00:00Z");
const YEAR_SECONDS = 365 * 86_400;
const STARTS = 200;
const WARM_UP_MS = 500;
const MEASURED_MS = 1000;

/** Times that the libraries agree on: none is fixed inside the hours that daylight saving skips or repeats. */
const EXPRESSIONS = [
  "* * * * *",
  "*/5 * * * *",
  "0 * * * *",
  "0 */6 * * *",
  "0 0 * * *",
  "30 9 * * 1-5",
  "*/15 9-17 * * 1-5",
  "0 4 * * 0",
  "0 0 1 * *",
  "0 8 1,15 * *",
];

/** Parsing is not timed. A pass asks each expression for its next fire after each of 200 instants of one year. */
export function measure(system, { scale }) {
  const firers = EXPRESSIONS.map((expression) => system.nextFirer(expression, ZONE));
  const starts = Array.from({ length: STARTS }, (_, n) => new Date(YEAR_START_MS + (scatter(n) % YEAR_SECONDS) * 1000));
  function pass() {
    let waitsMs = 0;
    for (const after of starts) for (const next of firers) waitsMs += next(after).getTime() - after.getTime();
    return waitsMs;
  }
  const answer = pass();
  function rateOver(spanMs) {
    const startMs = performance.now();
    let passes = 0;
    do {
      assert.equal(pass(), answer, "the same questions got other answers");
      passes++;
    } while (performance.now() - startMs < spanMs);
    return (passes * STARTS * firers.length * 1000) / (performance.now() - startMs);
  }
  rateOver(WARM_UP_MS * scale);
  return { rate: rateOver(MEASURED_MS * scale), answer: String(answer) };
}

export function rows(medians) {
  const work = "Next fire, ten ordinary expressions, New York";
  return compare(medians, { work, figure: "rate", show: perSecond, times: 25 });
}
