import { inspect } from "node:util";
import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import { type Duration, durationFromMs, type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { PermanentError, RetryLater } from "./handler.js";

const MAX_RESULT_BYTES = 64 * 1024;
const MAX_RESULT_DEPTH = 24;
const MAX_ERROR_LENGTH = 4096;

/** What an ack says about its fire. */
export interface Outcome {
  succeeded: boolean;
  /** About how much it adds to a request. */
  bytes: number;
  result?: Value;
  error?: string;
  permanent?: boolean;
  retryAfter?: Duration;
}

export const SUCCESS: Outcome = { succeeded: true, bytes: 0 };
export const UNSTARTED: Outcome = handedBack(0);

/** Throws if the server could not keep the value. */
export function returned(value: unknown): Outcome {
  if (value === undefined) return SUCCESS;
  const text = JSON.stringify(value);
  if (text === undefined) throw new Error(`a ${typeof value} is not JSON`);
  const bytes = Buffer.byteLength(text);
  if (bytes > MAX_RESULT_BYTES) throw new Error(`it is ${bytes} bytes as JSON, and the limit is 64 KiB`);
  const json: JsonValue = JSON.parse(text);
  if (isDeeperThan(json, MAX_RESULT_DEPTH)) throw new Error(`it is nested more than ${MAX_RESULT_DEPTH} deep`);
  return { succeeded: true, bytes, result: fromJson(ValueSchema, json) };
}

export function thrown(reason: unknown): Outcome {
  if (reason instanceof RetryLater) return handedBack(reason.delayMs);
  const text = reason instanceof Error ? reason.message || reason.name : reason;
  // An empty error would count as a success.
  const error = (typeof text === "string" && text !== "" ? text : inspect(text)).slice(0, MAX_ERROR_LENGTH);
  return { succeeded: false, bytes: error.length, error, permanent: reason instanceof PermanentError };
}

export function handedBack(delayMs: number): Outcome {
  return { succeeded: false, bytes: 0, retryAfter: durationFromMs(delayMs) };
}

function isDeeperThan(json: JsonValue, levels: number): boolean {
  if (typeof json !== "object" || json === null) return false;
  return levels === 0 || Object.values(json).some((child) => isDeeperThan(child, levels - 1));
}
