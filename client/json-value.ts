import { fromJson } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import {
  fitsDouble,
  inexactMessage,
  inexactNumbers,
  type JsonPath,
  nestsDeeperThan,
  pathText,
} from "../core/json-text.js";
import { MAX_VALUE_BYTES, MAX_VALUE_DEPTH } from "../core/limits.js";

/** What stands in the JSON for a BigInt that a double cannot hold. */
type Substitute = (digits: string, path: JsonPath) => string;

/** A payload as JSON text. Throws if the server could not keep it, or if it has a whole number beyond 2^53. */
export function payloadJson(input: unknown): string {
  const text = stringify(input, (digits, path) => {
    throw new Error(inexactMessage(pathText("payload", path), digits));
  });
  checkLimits(text);
  // A plain number that large has most likely lost digits on its way here.
  for (const number of inexactNumbers(text))
    throw new Error(inexactMessage(pathText("payload", number.path), number.text));
  return text;
}

/** A result as it is sent, and its size as JSON. A BigInt beyond 2^53 becomes text. Throws if it cannot be kept. */
export function encodeResult(input: unknown): { value: Value; bytes: number } {
  const text = stringify(input, (digits) => digits);
  const bytes = checkLimits(text);
  return { value: fromJson(ValueSchema, JSON.parse(text)), bytes };
}

/** `JSON.stringify`, with BigInts. */
function stringify(input: unknown, substitute: Substitute): string {
  let text: string | undefined;
  try {
    text = JSON.stringify(input);
  } catch {
    // A replacer is several times slower, and few values need one. Any other fault is thrown again.
    const paths = new Map<unknown, JsonPath>();
    text = JSON.stringify(input, function (this: unknown, key, value: unknown) {
      const parent = paths.get(this);
      const path = parent ? [...parent, Array.isArray(this) ? Number(key) : key] : [];
      if (typeof value === "bigint") return fitsDouble(value) ? Number(value) : substitute(String(value), path);
      if (typeof value === "object") paths.set(value, path);
      return value;
    });
  }
  if (text === undefined) throw new Error(`a ${typeof input} is not JSON`);
  return text;
}

/** Returns the size in bytes. */
function checkLimits(json: string): number {
  const bytes = Buffer.byteLength(json);
  if (bytes > MAX_VALUE_BYTES) throw new Error(`it is ${bytes} bytes as JSON, and the limit is 64 KiB`);
  if (nestsDeeperThan(json, MAX_VALUE_DEPTH)) throw new Error(`it is nested more than ${MAX_VALUE_DEPTH} deep`);
  return bytes;
}
