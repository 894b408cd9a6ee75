import assert from "node:assert/strict";
import { compare, perSecond } from "../rows.mjs";
import { scatter } from "../workload.mjs";

const START = "DTSTART;TZID=America/New_York:20260106T090000";
const YEAR_SECONDS = 365 * 86_400;
const STARTS = 200;
const WARM_UP_MS = 200;
const MEASURED_MS = 300;

/** All are at 09:00, clear of the hours that daylight saving skips or repeats, where the libraries differ. */
const RULES = [
  "FREQ=DAILY",
  "FREQ=DAILY;INTERVAL=3",
  "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR",
  "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU",
  "FREQ=MONTHLY;BYMONTHDAY=6,-1",
  "FREQ=MONTHLY;BYDAY=1TU",
  "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1",
  "FREQ=YEARLY;BYMONTH=11;BYDAY=4TH",
];

/** Parsing is not timed. A pass asks each rule for its next fire after each of 200 instants of one year. */
function measureYear(firers, year, scale) {
  const starts = Array.from(
    { length: STARTS },
    (_, n) => new Date(Date.UTC(year, 1) + (scatter(n) % YEAR_SECONDS) * 1000),
  );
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
  return { rate: rateOver(MEASURED_MS * scale), answer };
}

export function measure(system, { scale }) {
  const firers = RULES.map((rule) => system.ruleFirer(`${START}\nRRULE:${rule}`));
  const [near, far] = [2026, 2076].map((year) => measureYear(firers, year, scale));
  return { nearRate: near.rate, farRate: far.rate, answer: `${near.answer} ${far.answer}` };
}

export function rows(medians) {
  const row = (when, figure) =>
    compare(medians, { work: `Next fire, eight recurrence rules, ${when}`, figure, show: perSecond, times: 10 });
  return [...row("in their first year", "nearRate"), ...row("50 years on", "farRate")];
}
