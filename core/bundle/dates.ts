import { parseInstant } from "../schedule/instant.js";
import { ScheduleError } from "../schedule/schedule-error.js";
import { invalidClaim, type Skip } from "./bundle.js";
import { show } from "./json-fields.js";

/** A document's date in epoch milliseconds, or the reason to skip the claim that depends on it. */
export function readDate(value: unknown, field: string, rounding: "up" | "down"): number | Skip {
  if (typeof value !== "string") {
    return invalidClaim(`${field} is ${show(value)}: give a date and time such as "2030-01-31T09:00:00Z"`);
  }
  try {
    return parseInstant(value, field, rounding);
  } catch (error) {
    if (error instanceof ScheduleError) return invalidClaim(error.message);
    throw error;
  }
}
