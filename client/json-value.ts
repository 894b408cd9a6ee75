import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";

const MAX_BYTES = 64 * 1024;
const MAX_DEPTH = 24;

/** A payload or result as it is sent, and its size as JSON. Throws if the server could not keep it. */
export function encodeValue(input: unknown): { value: Value; bytes: number } {
  const text = JSON.stringify(input);
  if (text === undefined) throw new Error(`a ${typeof input} is not JSON`);
  const bytes = Buffer.byteLength(text);
  if (bytes > MAX_BYTES) throw new Error(`it is ${bytes} bytes as JSON, and the limit is 64 KiB`);
  const json: JsonValue = JSON.parse(text);
  if (isDeeperThan(json, MAX_DEPTH)) throw new Error(`it is nested more than ${MAX_DEPTH} deep`);
  return { value: fromJson(ValueSchema, json), bytes };
}

function isDeeperThan(json: JsonValue, levels: number): boolean {
  if (typeof json !== "object" || json === null) return false;
  return levels === 0 || Object.values(json).some((child) => isDeeperThan(child, levels - 1));
}
