import { formatInstant } from "../core/schedule/instant.js";
import { formatOffset, offsetAt } from "../core/schedule/zone.js";

/** An instant in UTC, and beside it as the zone's clocks show it. */
export function timeCells(instantMs: number, timezone: string): string[] {
  const offsetMs = offsetAt(instantMs, timezone);
  const reading = new Date(instantMs + offsetMs);
  const weekday = reading.toUTCString().slice(0, 3);
  // East of Greenwich, the year 9999 ends in a year that Date writes as +010000.
  const dateAndTime = reading.toISOString().slice(0, -".000Z".length).replace("T", " ").replace("+0", "");
  return [formatInstant(instantMs), `${weekday} ${dateAndTime} ${formatOffset(offsetMs)}`];
}
