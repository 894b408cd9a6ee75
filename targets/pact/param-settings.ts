// Turns a target's `params` into the messages that payloads are checked against.

import { create } from "@bufbuild/protobuf";
import { checkParam, compareParamTexts, PARAM_TYPES } from "../../core/pact/params.js";
import { type PactParam, PactParamSchema } from "../../gen/tocsin/v1/pact_pb.js";
import { badOption } from "../target.js";
import {
  amountOf,
  checkDataKey,
  entriesOf,
  flagOf,
  listOf,
  MAX_PACT_DECIMALS,
  objectOf,
  textOf,
  typedTextOf,
  wholeOf,
} from "./option-values.js";

const NAME = /^[A-Za-z][\w-]{0,62}$/;
const MAX_PARAMS = 100;
const MAX_LENGTH = 65_536;
const TYPES_WITH_LIMIT = {
  min: ["integer", "decimal", "time"],
  max: ["integer", "decimal", "time"],
  maxPerDay: ["integer", "decimal"],
  maxLength: ["string"],
  maxDecimals: ["decimal"],
};
const LIMITS = Object.keys(TYPES_WITH_LIMIT) as (keyof typeof TYPES_WITH_LIMIT)[];
const KEYS = ["type", "description", "oneOf", ...LIMITS, "default", "any"] as const;

export interface ParamSettings {
  readonly params: readonly PactParam[];
  /** The names of those that a capability may use: each has limits, or `any`. */
  readonly signableParams: readonly string[];
}

export function paramSettingsOf(options: unknown = {}): ParamSettings {
  const entries = entriesOf(options, "params");
  if (entries.length > MAX_PARAMS) throw badOption("params", `has more than ${MAX_PARAMS} parameters`);
  const params: PactParam[] = [];
  const signableParams: string[] = [];
  for (const [name, value] of entries) {
    if (!NAME.test(name)) throw badOption("params", "has a bad name; use a letter, then letters, digits, - and _");
    const field = `params.${name}`;
    checkDataKey(name, field);
    const given = objectOf(value, field, KEYS);
    const param = paramOf(name, given, field);
    params.push(param);
    if (flagOf(given.any, `${field}.any`) || isLimited(param)) signableParams.push(name);
  }
  return { params, signableParams };
}

/** A least amount or a greatest length does not bound what can be spent, or who gets it. */
function isLimited({ type, oneOf, max, maxPerDay }: PactParam): boolean {
  return type === "bool" || oneOf.length > 0 || max !== "" || maxPerDay !== "";
}

function paramOf(name: string, given: Partial<Record<(typeof KEYS)[number], unknown>>, field: string): PactParam {
  const type = PARAM_TYPES.find((known) => known === given.type);
  if (!type) throw badOption(`${field}.type`, `is not a type; use one of ${PARAM_TYPES.join(", ")}`);
  for (const limit of LIMITS) {
    if (given[limit] !== undefined && !TYPES_WITH_LIMIT[limit].includes(type)) {
      throw badOption(`${field}.${limit}`, `does not apply to the type ${type}; leave it out`);
    }
  }
  const param = create(PactParamSchema, { name, type });
  const { description, min, max, maxPerDay, maxLength, maxDecimals, oneOf } = given;
  if (description !== undefined) param.description = textOf(description, `${field}.description`);
  if (min !== undefined) param.min = typedTextOf(type, min, `${field}.min`);
  if (max !== undefined) param.max = typedTextOf(type, max, `${field}.max`);
  if (maxPerDay !== undefined) param.maxPerDay = amountOf(maxPerDay, `${field}.maxPerDay`);
  if (maxLength !== undefined) param.maxLength = wholeOf(maxLength, `${field}.maxLength`, 1, MAX_LENGTH);
  if (maxDecimals !== undefined) param.maxDecimals = wholeOf(maxDecimals, `${field}.maxDecimals`, 0, MAX_PACT_DECIMALS);
  for (const bound of ["max", "maxPerDay"] as const) {
    if (param.min && param[bound] && compareParamTexts(type, param.min, param[bound]) > 0) {
      throw badOption(`${field}.min`, `is above ${bound}, so no value is allowed`);
    }
  }

  const allowedText = (value: unknown, path: string): string => {
    const checked = checkParam(param, value);
    if (checked.problem !== undefined) throw badOption(path, checked.problem);
    return checked.text;
  };
  if (oneOf !== undefined) {
    param.oneOf = listOf(oneOf, `${field}.oneOf`).map((value, index) => allowedText(value, `${field}.oneOf[${index}]`));
    if (param.oneOf.length === 0) throw badOption(`${field}.oneOf`, "is empty; list the values that are allowed");
  }
  if (given.default !== undefined) param.defaultValue = allowedText(given.default, `${field}.default`);
  return param;
}
