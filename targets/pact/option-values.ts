// Readers for the parts of a Pact target's options, which may come from a file or from untyped code. An error does not
// quote what stands where a list, an object or a name belongs, since a key pasted into the wrong place is a likely slip.

import { pathText } from "../../core/json-text.js";
import { parseDecimal } from "../../core/pact/decimal.js";
import { paramValueOf, plainTextOf } from "../../core/pact/params.js";
import { unknownKeyProblem } from "../../core/schedule/unknown-key.js";
import { badOption } from "../target.js";
import type { PactValue } from "./options.js";

export const MAX_PACT_DECIMALS = 255;
const MAX_VALUE_DEPTH = 32;
const TYPE_OF_TAG = new Map([
  ["int", "integer"],
  ["decimal", "decimal"],
  ["time", "time"],
]);

export function entriesOf(value: unknown, field: string): [string, unknown][] {
  if (Object.prototype.toString.call(value) !== "[object Object]") {
    throw badOption(field, value === undefined ? "is missing" : "is not an object; give names with their values");
  }
  return Object.entries(value as object);
}

/** A misspelt key is refused, since it may have been meant as a limit. `field` is empty for the options as a whole. */
export function objectOf<Key extends string>(
  value: unknown,
  field: string,
  keys: readonly Key[],
): Partial<Record<Key, unknown>> {
  for (const [key, member] of entriesOf(value, field || "pact")) {
    if (member === undefined || keys.includes(key as Key)) continue;
    if (!/^[\w-]{1,40}$/.test(key)) throw badOption(field || "pact", `has an unknown key; use ${keys.join(", ")}`);
    throw badOption(field ? `${field}.${key}` : key, unknownKeyProblem(key, keys));
  }
  return value as Partial<Record<Key, unknown>>;
}

export function listOf(value: unknown, field: string): unknown[] {
  if (!Array.isArray(value)) throw badOption(field, value === undefined ? "is missing; give a list" : "is not a list");
  return Array.from(value);
}

export function textOf(value: unknown, field: string): string {
  if (value === undefined) throw badOption(field, "is missing");
  if (typeof value !== "string") throw badOption(field, "is not text; put it in quotes");
  if (value.trim() === "") throw badOption(field, "is empty");
  if (!value.isWellFormed()) throw badOption(field, "has half of a surrogate pair; give valid Unicode");
  return value;
}

export function flagOf(value: unknown, field: string): boolean {
  if (value !== undefined && typeof value !== "boolean") throw badOption(field, "is not true or false");
  return value === true;
}

export function wholeOf(value: unknown, field: string, min: number, max: number): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= min && value <= max) return value;
  const problem = value === undefined ? "is missing" : "is not allowed";
  throw badOption(field, `${problem}; give a whole number from ${min} to ${max}`);
}

/** A decimal above zero, in its plain form. */
export function amountOf(value: unknown, field: string): string {
  const amount = parseDecimal(textOf(Number.isSafeInteger(value) ? String(value) : value, field));
  if (amount === undefined) throw badOption(field, 'is not a decimal; write it like "0.01"');
  if (amount === "0" || amount.startsWith("-")) throw badOption(field, "is not above zero");
  return amount;
}

/** A value of one of the parameters' types, as plain text. */
export function typedTextOf(type: string, value: unknown, field: string): string {
  const checked = plainTextOf(type, value, MAX_PACT_DECIMALS);
  if (checked.problem !== undefined) throw badOption(field, checked.problem);
  return checked.text;
}

/** Checks what `{param: NAME}` or `{gas: WHICH}` refers to. */
export type ReferenceCheck = (kind: "param" | "gas", name: unknown, field: string) => void;

const refuseReference: ReferenceCheck = (kind, _name, field) => {
  throw badOption(field, `{${kind}: …} stands for a value only among a capability's args`);
};

/** A copy of the value, with its numbers and times written as Pact reads them. */
export function pactValueOf(value: unknown, field: string, onReference = refuseReference, depth = 0): PactValue {
  if (depth > MAX_VALUE_DEPTH) throw badOption(field, `is nested more than ${MAX_VALUE_DEPTH} deep`);
  if (typeof value === "boolean") return value;
  if (typeof value === "string") return typedTextOf("string", value, field);
  if (typeof value === "number" || typeof value === "bigint") {
    throw badOption(field, 'is a bare number, which is ambiguous; write it like {int: 5} or {decimal: "5.0"}');
  }
  if (value === null || value === undefined) throw badOption(field, "has no value, and Pact has no null");
  const inner = (member: unknown, step: string | number) =>
    pactValueOf(member, pathText(field, [step]), onReference, depth + 1);
  if (Array.isArray(value)) return Array.from(value, inner);

  const entries = entriesOf(value, field);
  for (const [key, member] of entries) {
    const type = TYPE_OF_TAG.get(key);
    if (entries.length > 1) {
      // Pact would read the whole object as that one number or time, and drop the other keys.
      if (type && typeof member !== "object") throw badOption(field, `has other keys beside ${key}; give it alone`);
    } else if (type) {
      return paramValueOf(type, typedTextOf(type, member, `${field}.${key}`));
    } else if (key === "param" || key === "gas") {
      onReference(key, member, `${field}.${key}`);
    }
  }
  return Object.fromEntries(entries.map(([key, member]) => [key, inner(member, key)]));
}

/** Pact could read data that has one of these keys as a single number or time. */
export function checkDataKey(key: string, field: string): void {
  if (TYPE_OF_TAG.has(key) || key === "timep") {
    throw badOption(field, "is a name that Pact gives to a type; choose another");
  }
}

/** Transaction data, which may use none of the names that are `taken`. */
export function dataOf(value: unknown, field: string, taken: readonly string[]): Record<string, PactValue> {
  return Object.fromEntries(
    entriesOf(value === undefined ? {} : value, field).map(([key, member]) => {
      const path = pathText(field, [key]);
      if (taken.includes(key)) throw badOption(path, "is a name that the target already uses; choose another");
      checkDataKey(key, path);
      return [key, pactValueOf(member, path)];
    }),
  );
}
