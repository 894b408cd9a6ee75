// A Pact target's payload, between the JSON text that the builder holds and the fields of its form. The text is the only
// state, and a field rewrites only its own key, so nothing is lost that the user did not change.

import { parseExactJson } from "../../../core/json-text.js";
import { checkParam, DEFAULT_MAX_DECIMALS, DEFAULT_MAX_LENGTH, plainTextOf } from "../../../core/pact/params.js";
import type { PactParam } from "../../../gen/tocsin/v1/pact_pb.js";
import { plural } from "../format.js";

export type Entries = ReadonlyMap<string, unknown>;

export const isNumeric = ({ type }: PactParam): boolean => type === "integer" || type === "decimal";

/** The payload by key. Nothing if it holds anything that the fields cannot show. */
export function entriesOf(params: readonly PactParam[], text: string): Entries | undefined {
  let payload: unknown;
  try {
    payload = parseExactJson(text.trim() || "null", "payload") ?? {};
  } catch {
    return undefined;
  }
  if (typeof payload !== "object" || Array.isArray(payload)) return undefined;
  const entries = Object.entries(payload as object);
  const fits = ([key, value]: [string, unknown]) => {
    const param = params.find(({ name }) => name === key);
    if (!param) return false;
    // An input drops line breaks.
    if (typeof value === "string") return !/[\r\n]/.test(value);
    return plainTextOf(param.type, value, param.maxDecimals ?? DEFAULT_MAX_DECIMALS).problem === undefined;
  };
  return entries.every(fits) ? new Map(entries) : undefined;
}

/** The payload with one field as typed. A number stays text, which keeps every digit. An empty field is left out. */
export function withEntry(entries: Entries, param: PactParam, typed: string): string {
  const text = isNumeric(param) ? typed.trim() : typed;
  const changed = new Map(entries).set(param.name, param.type === "bool" ? text === "true" : text);
  if (text === "") changed.delete(param.name);
  return changed.size > 0 ? JSON.stringify(Object.fromEntries(changed), null, 2) : "";
}

export function problemOf(entries: Entries, param: PactParam): string | undefined {
  return checkParam(param, entries.has(param.name) ? entries.get(param.name) : param.defaultValue).problem;
}

/** Whether all that it holds is right, so that at most some parameters are missing. */
export function isUnfinished(params: readonly PactParam[], text: string): boolean {
  const entries = entriesOf(params, text);
  return !!entries && params.every((param) => !entries.has(param.name) || !problemOf(entries, param));
}

/** A parameter's type and limits, in words. */
export function limitsText(param: PactParam): string {
  const { type, oneOf, min, max, maxPerDay, maxLength, maxDecimals = DEFAULT_MAX_DECIMALS } = param;
  const types: Record<string, string> = {
    string: `Text of up to ${plural(maxLength || DEFAULT_MAX_LENGTH, "character")}`,
    integer: "A whole number",
    decimal: `A decimal with up to ${plural(maxDecimals, "place")}`,
    bool: "True or false",
    time: "A time such as 2030-01-31T09:00:00Z",
  };
  const parts = [
    oneOf.length > 0 ? "One of those listed" : (types[type] ?? type),
    [min && `from ${min}`, max && `up to ${max}`].filter(Boolean).join(" "),
    maxPerDay && `at most ${maxPerDay} in a UTC day`,
  ];
  return `${parts.filter(Boolean).join(", ")}.`;
}
