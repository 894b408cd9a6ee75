import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { invalid } from "../errors.js";

export function valueJson(value: Value | undefined, field: string): string | undefined {
  try {
    return value && toJsonString(ValueSchema, value);
  } catch (error) {
    throw invalid(`${field}: is not JSON (${(error as Error).message})`);
  }
}

export function toValue(json: string | undefined): Value | undefined {
  return json === undefined ? undefined : fromJsonString(ValueSchema, json);
}
