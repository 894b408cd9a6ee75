import { DAY_MS, HOUR_MS, MINUTE_MS } from "./gregorian.js";
import { MAX_INSTANT_MS } from "./instant.js";
import { ScheduleError, show } from "./schedule-error.js";

const UNITS = [
  { symbol: "d", word: "day", ms: DAY_MS },
  { symbol: "h", word: "hour", ms: HOUR_MS },
  { symbol: "m", word: "minute", ms: MINUTE_MS },
  { symbol: "s", word: "second", ms: 1000 },
  { symbol: "ms", word: "millisecond", ms: 1 },
];

// Weeks are read but never written: "30d" is clearer than "4w2d".
const UNIT_MS = new Map<string, number>([
  ...[...UNITS, { symbol: "w", word: "week", ms: 7 * DAY_MS }].flatMap(({ symbol, word, ms }) =>
    [symbol, word, `${word}s`].map((spelling) => [spelling, ms] as const),
  ),
  ["min", MINUTE_MS],
  ["sec", 1000],
]);

const MAX_CHARACTERS = 100;
const TERM = /(?=\.?\d)(\d*)(?:\.(\d+))?\s*([a-z]+)\s*/gy;
const REMEDY = "write it like 90s, 5m or 1h30m (units: ms, s, m, h, d, w)";

/** A span in whole milliseconds, zero or more. A number is milliseconds already. */
export function parseDuration(value: string | number, field: string): number {
  const refusal = (problem: string) => new ScheduleError(field, `${show(value)} ${problem}`);
  const durationMs = typeof value === "string" ? readText(value.trim().toLowerCase(), refusal) : value;
  if (typeof durationMs !== "number" || Number.isNaN(durationMs)) throw refusal(`is not a duration; ${REMEDY}`);
  if (durationMs < 0) throw refusal("is negative; use a duration without a minus sign");
  if (durationMs > MAX_INSTANT_MS) throw refusal("is longer than the years 1970 to 9999; use a shorter duration");
  if (!Number.isInteger(durationMs)) throw refusal("is finer than a millisecond; use whole milliseconds");
  return durationMs;
}

/** The short form that `parseDuration` reads, such as `1h30m`. */
export function formatDuration(ms: number): string {
  const terms = splitIntoUnits(Math.abs(ms)).map(({ amount, symbol }) => `${amount}${symbol}`);
  return terms.length === 0 ? "0s" : `${ms < 0 ? "-" : ""}${terms.join("")}`;
}

/** The long form, such as `1 hour 30 minutes`. */
export function spellDuration(ms: number): string {
  return splitIntoUnits(ms)
    .map(({ amount, word }) => `${amount} ${word}${amount === 1 ? "" : "s"}`)
    .join(" ");
}

function splitIntoUnits(durationMs: number): { amount: number; symbol: string; word: string }[] {
  let restMs = durationMs;
  return UNITS.flatMap(({ symbol, word, ms }) => {
    const amount = Math.floor(restMs / ms);
    restMs -= amount * ms;
    return amount > 0 ? [{ amount, symbol, word }] : [];
  });
}

function readText(text: string, refusal: (problem: string) => ScheduleError): number {
  if (text === "0") return 0;
  if (text === "" || text.length > MAX_CHARACTERS) return Number.NaN;
  if (/^\d*\.?\d+$/.test(text)) throw refusal(`has no unit, so it is ambiguous; ${REMEDY}`);
  if (text.startsWith("-")) return -readText(text.slice(1), refusal);

  let totalMs = 0;
  let charactersRead = 0;
  for (const [term, whole = "", fraction = "", unit = ""] of text.matchAll(TERM)) {
    const unitMs = UNIT_MS.get(unit);
    if (unitMs === undefined) throw refusal(`has the unknown unit ${show(unit)}; ${REMEDY}`);
    // In floating point, 1.1 hours is not a whole number of milliseconds.
    const scaled = BigInt(whole + fraction) * BigInt(unitMs);
    const scale = 10n ** BigInt(fraction.length);
    if (scaled % scale !== 0n) throw refusal("is finer than a millisecond; use whole milliseconds");
    totalMs += Number(scaled / scale);
    charactersRead += term.length;
  }
  return charactersRead === text.length ? totalMs : Number.NaN;
}
