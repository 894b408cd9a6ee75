import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { fitsDouble, inexactMessage, type JsonPath, parseExactJson, pathText } from "../core/json-text.js";

const MAX_BYTES = 64 * 1024;
const MAX_DEPTH = 24;

/** What stands in the JSON for a BigInt that a double cannot hold. */
type Substitute = (digits: string, path: JsonPath) => string;

/** A payload as it is sent. Throws if the server could not keep it, or if it has a whole number beyond 2^53. */
export function encodePayload(input: unknown): Value {
  const text = stringify(input, (digits, path) => {
    throw new Error(inexactMessage(pathText("payload", path), digits));
  });
  // A plain number that large has most likely lost digits on its way here.
  return encode(text, () => parseExactJson(text, "payload")).value;
}

/** A result as it is sent, and its size as JSON. A BigInt beyond 2^53 becomes text. Throws if it cannot be kept. */
export function encodeResult(input: unknown): { value: Value; bytes: number } {
  return encode(
    stringify(input, (digits) => digits),
    JSON.parse,
  );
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

function encode(text: string, parse: (text: string) => unknown): { value: Value; bytes: number } {
  const bytes = Buffer.byteLength(text);
  if (bytes > MAX_BYTES) throw new Error(`it is ${bytes} bytes as JSON, and the limit is 64 KiB`);
  const json = parse(text) as JsonValue;
  if (isDeeperThan(json, MAX_DEPTH)) throw new Error(`it is nested more than ${MAX_DEPTH} deep`);
  return { value: fromJson(ValueSchema, json), bytes };
}

function isDeeperThan(json: JsonValue, levels: number): boolean {
  if (typeof json !== "object" || json === null) return false;
  return levels === 0 || Object.values(json).some((child) => isDeeperThan(child, levels - 1));
}
