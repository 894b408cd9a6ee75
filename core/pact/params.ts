// Checks a job's payload against a Pact target's parameters, for the executor and for a form alike.
//
// Each value is first brought to its plain text: a decimal without needless zeros, a time in UTC. The limits are
// compared with that, and the Pact value is made from it, so what is signed is exactly what was checked.

import type { PactParam } from "../../gen/tocsin/v1/pact_pb.js";
import { parseInstant } from "../schedule/instant.js";
import { ScheduleError, show } from "../schedule/schedule-error.js";
import { unknownKeyProblem } from "../schedule/unknown-key.js";
import { compareDecimals, decimalPlaces, parseDecimal } from "./decimal.js";

export const PARAM_TYPES = ["string", "integer", "decimal", "bool", "time"] as const;
export const DEFAULT_MAX_LENGTH = 256;
export const DEFAULT_MAX_DECIMALS = 12;
/** Decimals of up to this many digits each have a double of their own. */
const DOUBLE_DIGITS = 15;
const MAX_LISTED = 10;

/** A parameter's value, as Pact reads it from JSON. */
export type ParamValue =
  string | boolean | { readonly int: number | string } | { readonly decimal: string } | { readonly time: string };

export interface ParamProblem {
  /** The parameter. Empty for the payload as a whole, and so for a key that is no parameter. */
  readonly name: string;
  /** Reads on from the name, as in `amount: "101" is above the most, 100`. */
  readonly problem: string;
}

export type CheckedPayload =
  | {
      readonly ok: true;
      readonly values: Readonly<Record<string, ParamValue>>;
      /** The same values as plain text, which for numbers can be summed with `addDecimals`. */
      readonly texts: Readonly<Record<string, string>>;
    }
  | { readonly ok: false; readonly problems: readonly ParamProblem[] };

export type CheckedParam = { readonly text: string; readonly problem?: undefined } | { readonly problem: string };

/** `payload` is plain JSON. An absent or null one gives no values. */
export function checkPayload(params: readonly PactParam[], payload: unknown): CheckedPayload {
  const names = params.map(({ name }) => name);
  if (typeof (payload ?? {}) !== "object" || Array.isArray(payload)) {
    const remedy = names.length > 0 ? `give one with ${names.join(", ")}` : "leave it out";
    return { ok: false, problems: [{ name: "", problem: `is not an object; ${remedy}` }] };
  }
  const given = new Map(Object.entries(payload ?? {}));
  const problems: ParamProblem[] = [...given.keys()]
    .filter((key) => !names.includes(key))
    .slice(0, MAX_LISTED)
    .map((key) => ({ name: "", problem: unknownKeyProblem(key, names) }));
  const values: [string, ParamValue][] = [];
  const texts: [string, string][] = [];
  for (const param of params) {
    // A null is not taken for the default: it more likely stands for an amount that its sender failed to work out.
    const checked = checkParam(param, given.has(param.name) ? given.get(param.name) : param.defaultValue);
    if (checked.problem !== undefined) {
      problems.push({ name: param.name, problem: checked.problem });
    } else {
      values.push([param.name, paramValueOf(param.type, checked.text)]);
      texts.push([param.name, checked.text]);
    }
  }
  if (problems.length > 0) return { ok: false, problems };
  return { ok: true, values: Object.fromEntries(values), texts: Object.fromEntries(texts) };
}

/** On one line, each starting with its path, such as `payload.amount`. */
export function problemsText(problems: readonly ParamProblem[]): string {
  return problems.map(({ name, problem }) => `payload${name && `.${name}`}: ${problem}`).join(". ");
}

/** One value, against its type and limits. */
export function checkParam(param: PactParam, value: unknown): CheckedParam {
  if (value === undefined) return { problem: `is missing; give a value of the type ${param.type}` };
  const checked = plainTextOf(param.type, value, param.maxDecimals ?? DEFAULT_MAX_DECIMALS);
  if (checked.problem !== undefined) return checked;
  const problem = brokenLimit(param, checked.text);
  return problem === undefined ? checked : { problem: `${show(value)} ${problem}` };
}

/** One value, against its type alone. */
export function plainTextOf(type: string, value: unknown, maxDecimals: number): CheckedParam {
  const refusal = (problem: string) => ({ problem: `${show(value)} ${problem}` });
  switch (type) {
    case "string":
      if (typeof value !== "string") return refusal("is not text; put it in quotes");
      return value.isWellFormed() ? { text: value } : refusal("has half of a surrogate pair; give valid Unicode");
    case "bool": {
      const text = typeof value === "boolean" ? String(value) : value;
      return text === "true" || text === "false" ? { text } : refusal("is not true or false");
    }
    case "integer":
    case "decimal": {
      const text = typeof value === "string" || typeof value === "number" ? parseDecimal(String(value)) : undefined;
      if (text === undefined) return refusal(`is not a number; write it like "${type === "integer" ? 25 : 25.5}"`);
      const places = decimalPlaces(text);
      if (type === "integer" && places > 0) return refusal("is not a whole number");
      if (places > maxDecimals) return refusal(`has more than ${maxDecimals} digits after the point`);
      if (typeof value === "number" && !isCertain(value, maxDecimals)) {
        return refusal("may have lost digits as a JSON number; put it in quotes");
      }
      return { text };
    }
    case "time":
      return typeof value === "string" ? timeTextOf(value) : refusal('is not a time such as "2030-01-31T09:00:00Z"');
    default:
      return { problem: `has the unknown type ${show(type)}` };
  }
}

/** Orders the plain texts of two numbers or two times. */
export function compareParamTexts(type: string, left: string, right: string): number {
  return type === "time" ? Date.parse(left) - Date.parse(right) : compareDecimals(left, right);
}

export function paramValueOf(type: string, text: string): ParamValue {
  if (type === "integer") return { int: Number.isSafeInteger(Number(text)) ? Number(text) : text };
  if (type === "decimal") return { decimal: text.includes(".") ? text : `${text}.0` };
  if (type === "time") return { time: text };
  return type === "bool" ? text === "true" : text;
}

/** A fraction is certain only where no other amount that the parameter allows has the same double. */
function isCertain(value: number, maxDecimals: number): boolean {
  return Number.isSafeInteger(value) || Math.abs(value) < 10 ** (DOUBLE_DIGITS - maxDecimals);
}

function timeTextOf(value: string): CheckedParam {
  try {
    const ms = parseInstant(value, "", "up");
    if (ms % 1000 === 0 && ms === parseInstant(value, "", "down")) {
      return { text: new Date(ms).toISOString().replace(".000", "") };
    }
    return { problem: `${show(value)} is finer than a second; use whole seconds` };
  } catch (error) {
    if (!(error instanceof ScheduleError)) throw error;
    return { problem: error.message.slice(": ".length) };
  }
}

function brokenLimit({ type, oneOf, min, max, maxPerDay, maxLength }: PactParam, text: string): string | undefined {
  if (oneOf.length > 0 && !oneOf.includes(text)) {
    const more = oneOf.length > MAX_LISTED ? ` or ${oneOf.length - MAX_LISTED} more` : "";
    return `is not allowed; use one of ${oneOf.slice(0, MAX_LISTED).map(show).join(", ")}${more}`;
  }
  if (type === "string") {
    const most = maxLength || DEFAULT_MAX_LENGTH;
    return text.length > 2 * most || [...text].length > most ? `is longer than ${most} characters` : undefined;
  }
  if (min && compareParamTexts(type, text, min) < 0) return `is below the least, ${min}`;
  if (max && compareParamTexts(type, text, max) > 0) return `is above the most, ${max}`;
  if (maxPerDay && compareDecimals(text, maxPerDay) > 0) return `is above the most for a day, ${maxPerDay}`;
  // It would take from the day's sum, and so make room for more than the budget.
  if (maxPerDay && text.startsWith("-")) return "is negative, which a parameter with a daily sum cannot be";
  return undefined;
}
