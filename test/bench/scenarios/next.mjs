import assert from "node:assert/strict";
import { compare, perSecond } from "../rows.mjs";
import { scatter } from "../workload.mjs";

const ZONE = "America/New_York";
const YEAR_START_MS = Date.parse("2026-01-01T00:00:00Z");
const YEAR_SECONDS = 365 * 86_400;
const STARTS = 200;
const WARM_UP_MS = 200;
const MEASURED_MS = 300;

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

const BOTH = ["croner", "cron-parser"];

/** Each has a row of its own, beside the libraries that read it. Neither library reads `L-3` or a wrapping range. */
const FORMS = [
  { name: "seconds", expressions: ["*/10 * * * * *", "30 15 9 * * MON-FRI"], readers: BOTH },
  { name: "years", expressions: ["0 0 9 * * ? 2027-2030", "0 0 9 1 * ? 2028"], readers: ["croner"] },
  { name: "L", expressions: ["0 17 L * *"], readers: BOTH },
  { name: "LW", expressions: ["0 17 LW * *"], readers: ["croner"] },
  { name: "15W", expressions: ["0 9 15W * *"], readers: ["croner"] },
  { name: "5L", expressions: ["0 9 * * 5L"], readers: BOTH },
  { name: "FRI#2", expressions: ["0 9 * * FRI#2"], readers: BOTH },
];

const starts = Array.from({ length: STARTS }, (_, n) => new Date(YEAR_START_MS + (scatter(n) % YEAR_SECONDS) * 1000));

/** A pass asks each expression for its next fire after each of 200 instants of one year. Parsing is not part of it. */
function passOf(system, expressions) {
  const firers = expressions.map((expression) => system.nextFirer(expression, ZONE));
  return () => {
    let waitsMs = 0;
    for (const after of starts) for (const next of firers) waitsMs += next(after).getTime() - after.getTime();
    return waitsMs;
  };
}

function time(system, expressions, scale) {
  const pass = passOf(system, expressions);
  const answer = pass();
  function rateOver(spanMs) {
    const startMs = performance.now();
    let passes = 0;
    do {
      assert.equal(pass(), answer, "the same questions got other answers");
      passes++;
    } while (performance.now() - startMs < spanMs);
    return (passes * STARTS * expressions.length * 1000) / (performance.now() - startMs);
  }
  rateOver(WARM_UP_MS * scale);
  return { rate: rateOver(MEASURED_MS * scale), answer };
}

export async function measure(system, { scale }) {
  const { rate, answer } = time(system, EXPRESSIONS, scale);
  const figures = { rate, answer: String(answer) };
  // Not every system reads every form, so their answers are compared here and not through `answer`.
  const tocsin = (await import("../systems/tocsin-schedule.mjs")).open();
  for (const { name, expressions, readers } of FORMS) {
    if (system.library && !readers.includes(system.library)) continue;
    const form = time(system, expressions, scale);
    assert.equal(form.answer, passOf(tocsin, expressions)(), `the answers for ${name} are not Tocsin's`);
    figures[name] = form.rate;
  }
  return figures;
}

export function rows(medians) {
  const work = "Next fire, ten ordinary expressions, New York";
  const formRows = FORMS.flatMap(({ name }) => {
    const readers = Object.fromEntries(Object.entries(medians).filter(([, figures]) => name in figures));
    return compare(readers, { work: `Next fire, cron with ${name}`, figure: name, show: perSecond, times: 10 });
  });
  return [...compare(medians, { work, figure: "rate", show: perSecond, times: 25 }), ...formRows];
}
