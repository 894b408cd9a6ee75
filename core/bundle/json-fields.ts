import { show as showValue } from "../schedule/schedule-error.js";
import { DocumentError } from "./document-error.js";

export type JsonObject = Readonly<Record<string, unknown>>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Many serializers write null for a field that is not set. */
export function isAbsent(value: unknown): value is null | undefined {
  return value === undefined || value === null;
}

/** A JSON value, made safe and short for a message. */
export function show(value: unknown): string {
  return value === undefined ? "missing" : showValue(value);
}

export function requiredText(value: unknown, field: string): string {
  if (typeof value === "string" && value !== "") return value;
  throw new DocumentError("malformed", `${field} is ${show(value)}: give a string that is not empty`);
}

export function requiredList(value: unknown, field: string): readonly unknown[] {
  if (Array.isArray(value)) return value;
  throw new DocumentError("malformed", `${field} is ${show(value)}: give a list`);
}

export function optionalList(value: unknown, field: string): readonly unknown[] {
  return isAbsent(value) ? [] : requiredList(value, field);
}
