import { DAY_MS, daysInMonth, firstDayOfMonth, HOUR_MS, MINUTE_MS } from "./gregorian.js";
import { ScheduleError, show } from "./schedule-error.js";

/** A point in time: a Date, milliseconds since 1970, or RFC 3339 text such as `2030-01-31T09:00:00Z`. */
export type Instant = Date | number | string;

/** Which way a time finer than a millisecond goes: deadlines go up and the present goes down, so nothing is early. */
export type Rounding = "up" | "down";

/** 1970-01-01T00:00:00.000Z */
export const MIN_INSTANT_MS = 0;
/** 9999-12-31T23:59:59.999Z */
export const MAX_INSTANT_MS = 253_402_300_799_999;
/** As seconds, the numbers from here on are the years 2001 to 9999. As milliseconds they would end in January 1978. */
const MIN_LIKELY_SECONDS = 1e9;

const DATE_TIME =
  /^(\d{4})-(\d\d)-(\d\d)(?:[t ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(z|utc|([+-])(\d\d)(?::?(\d\d))?)?)?$/i;
const REMEDY = "write it like 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+02:00";

/** The instant in milliseconds since 1970. */
export function parseInstant(value: Instant, field: string, rounding: Rounding): number {
  refuseSeconds(value, field);
  const instantMs = toMilliseconds(value, field, rounding);
  if (instantMs >= MIN_INSTANT_MS && instantMs <= MAX_INSTANT_MS) return instantMs;
  if (Number.isNaN(instantMs)) throw new ScheduleError(field, `${show(value)} is not a date and time; ${REMEDY}`);
  throw new ScheduleError(field, `${show(value)} is out of range; use an instant in the years 1970 to 9999`);
}

/** RFC 3339 in UTC, as protobuf JSON writes it: no fraction on a whole second. */
export function formatInstant(instantMs: number): string {
  return new Date(instantMs).toISOString().replace(".000Z", "Z");
}

/** Read as milliseconds, such a number lies decades back, and its deadline would fire at once. */
function refuseSeconds(value: unknown, field: string): void {
  const isDigits = typeof value === "string" && /^\s*\d+(\.\d+)?\s*$/.test(value);
  if (typeof value !== "number" && !isDigits) return;
  const meantMs = Number(value) * 1000;
  if (!(Number(value) >= MIN_LIKELY_SECONDS && meantMs <= MAX_INSTANT_MS)) return;
  const meant = formatInstant(meantMs);
  const remedy = isDigits ? `write it as ${meant}` : `multiply it by 1000 for ${meant}, or pass a Date`;
  throw new ScheduleError(field, `${show(value)} looks like seconds since 1970; ${remedy}`);
}

function toMilliseconds(value: unknown, field: string, rounding: Rounding): number {
  if (typeof value === "number") return rounding === "up" ? Math.ceil(value) : Math.floor(value);
  if (value instanceof Date) return value.getTime();
  return typeof value === "string" ? readText(value, field, rounding) : Number.NaN;
}

// Date.parse will not do: it turns 30 February into March and reads a zoneless time in the host's zone.
function readText(text: string, field: string, rounding: Rounding): number {
  const match = DATE_TIME.exec(text.trim());
  if (!match) return Number.NaN;
  const refusal = (problem: string) => new ScheduleError(field, `${show(text)} ${problem}`);
  const part = (group: number) => Number(match[group] ?? 0);
  const [year, month, day, hour, minute, second] = [part(1), part(2), part(3), part(4), part(5), part(6)];
  const [offsetHour, offsetMinute] = [part(10), part(11)];

  if (month < 1 || month > 12) throw refusal(`does not exist: there is no month ${month}; write year-month-day`);
  const lastDay = daysInMonth(year, month);
  if (day < 1 || day > lastDay) throw refusal(`does not exist: use a day from 1 to ${lastDay} in that month`);
  if (match[4] === undefined) throw refusal(`has no time and no zone, so it is ambiguous; ${REMEDY}`);
  // RFC 3339 allows a leap second, which is read as the second after it.
  if (hour > 23 || minute > 59 || second > 60) throw refusal("does not exist: use a time from 00:00:00 to 23:59:59");
  if (match[8] === undefined) throw refusal("has no zone, so it is ambiguous; add Z for UTC or an offset like +02:00");
  if (offsetHour > 23 || offsetMinute > 59) throw refusal("has an impossible offset; use one from -23:59 to +23:59");

  const fraction = match[7] ?? "";
  const roundsUp = rounding === "up" && /[1-9]/.test(fraction.slice(3));
  const fractionMs = Number(fraction.slice(0, 3).padEnd(3, "0")) + (roundsUp ? 1 : 0);
  const offsetMs = (match[9] === "-" ? -1 : 1) * (offsetHour * HOUR_MS + offsetMinute * MINUTE_MS);
  const midnightMs = (firstDayOfMonth(year, month) + day - 1) * DAY_MS;
  return midnightMs + hour * HOUR_MS + minute * MINUTE_MS + second * 1000 + fractionMs - offsetMs;
}
