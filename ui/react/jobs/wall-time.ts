import { MINUTE_MS } from "../../../core/schedule/gregorian.js";
import {
  formatInstant,
  MAX_INSTANT_MS,
  MIN_INSTANT_MS,
  parseInstant,
  type Rounding,
} from "../../../core/schedule/instant.js";
import { ScheduleError, show } from "../../../core/schedule/schedule-error.js";
import { formatOffset, instantsReading, offsetAt } from "../../../core/schedule/zone.js";

const WALL_TIME = /^\d{4}-\d\d-\d\d[t ]\d\d:\d\d(:\d\d([.,]\d+)?)?$/i;
const WITH_OFFSET = /:\d\d.*(z|utc|[+-][\d:]+)$/i;

/** Reads `2030-01-31 09:00` on the zone's clock, unless the text has an offset of its own. */
export function readWallTime(written: string, zone: string, field: string, rounding: Rounding): number {
  const text = written.trim();
  const refusal = (problem: string) => new ScheduleError(field, `${show(text)} ${problem}`);
  if (WITH_OFFSET.test(text)) return parseInstant(text, field, rounding);
  if (!WALL_TIME.test(text)) throw refusal("is not a date and time; write it like 2030-01-31 09:00");
  const readingMs = readingOf(text, field, rounding);
  const [firstMs, secondMs] = instantsReading(readingMs, zone);
  if (firstMs === undefined) throw refusal(`does not exist in ${zone}, whose clocks skip it; use another time`);
  if (secondMs === undefined) return firstMs;
  const [first, second] = [firstMs, secondMs].map((instantMs) => formatOffset(readingMs - instantMs));
  throw refusal(`comes twice in ${zone}; add ${first} for the first time or ${second} for the second`);
}

/** Text that `readWallTime` reads back as the same instant. */
export function writeWallTime(instantMs: number, zone: string): string {
  const offsetMs = offsetAt(instantMs, zone);
  const readingMs = instantMs + offsetMs;
  const text = formatInstant(readingMs)
    .replace("T", " ")
    .replace(/(:00)?Z$/, "");
  if (readingMs < MIN_INSTANT_MS || readingMs > MAX_INSTANT_MS) return formatInstant(instantMs);
  return instantsReading(readingMs, zone).length > 1 ? `${text} ${formatOffset(offsetMs)}` : text;
}

/** The hour and minute of a clock reading, and its second unless that is 0. */
export function clockTime(readingMs: number): string {
  return formatInstant(readingMs).slice(11, 19).replace(/:00$/, "");
}

export function minuteOfDay({ hour, minute }: { hour: number; minute: number }): string {
  return clockTime((hour * 60 + minute) * MINUTE_MS);
}

/** A clock reading is counted like milliseconds of UTC. */
function readingOf(text: string, field: string, rounding: Rounding): number {
  try {
    return parseInstant(`${text}Z`, field, rounding);
  } catch (error) {
    throw new ScheduleError(field, (error as Error).message.replace(`${field}: ${show(`${text}Z`)}`, show(text)));
  }
}
