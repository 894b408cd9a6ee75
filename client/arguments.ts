import { Code, ConnectError } from "@connectrpc/connect";
import { parseDuration } from "../core/schedule/duration.js";
import { parseInstant } from "../core/schedule/instant.js";
import { unknownKeyProblem } from "../core/schedule/unknown-key.js";
import { isBusy } from "./transport/busy.js";

/** The error for a bad argument: the same one that the server would answer with. */
export function invalid(field: string, value: unknown, remedy: string): ConnectError {
  const shown = typeof value === "string" ? JSON.stringify(value) : String(value);
  return new ConnectError(`${field} is ${shown}: ${remedy}`, Code.InvalidArgument);
}

/** Whether the server turned a request down for what it held, so that sending it again cannot help. */
export function isRefusal(error: unknown): boolean {
  if (isBusy(error)) return false;
  const { code } = ConnectError.from(error);
  return code === Code.InvalidArgument || code === Code.ResourceExhausted || code === Code.PermissionDenied;
}

export function text(value: unknown, field: string): string {
  if (typeof value === "string") return value;
  throw invalid(field, value, "pass a string");
}

/** Refuses anything but an object with no other keys than these. */
export function checkKeys(value: unknown, field: string, keys: readonly string[]): void {
  if (typeof value !== "object" || value === null) throw invalid(field, value, "pass an object");
  for (const key of Object.keys(value)) {
    if (!keys.includes(key)) throw new ConnectError(`${field}: ${unknownKeyProblem(key, keys)}`, Code.InvalidArgument);
  }
}

export function wholeNumber(value: number, field: string, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw invalid(field, value, `use a whole number from ${min} to ${max}`);
}

export function spanMs(value: string | number, field: string): number {
  try {
    return parseDuration(value, field);
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
}

/** Rounds up, so that a deadline is never early. */
export function deadlineMs(value: Date | string | number, field: string): number {
  try {
    return parseInstant(value, field, "up");
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
}
