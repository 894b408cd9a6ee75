import { DateTime } from "luxon";
import { formatInstant } from "../server/schedule/instant.js";

/** An instant in UTC, and beside it as the zone's clocks show it. */
export function timeCells(instantMs: number, timezone: string): string[] {
  const local = DateTime.fromMillis(instantMs, { zone: timezone, locale: "en-US" });
  return [formatInstant(instantMs), local.toFormat("ccc yyyy-MM-dd HH:mm:ss ZZ")];
}
