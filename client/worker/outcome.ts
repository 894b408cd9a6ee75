import { inspect } from "node:util";
import { type Duration, durationFromMs, type Value } from "@bufbuild/protobuf/wkt";
import { MAX_DELAY_MS } from "../../core/limits.js";
import { encodeResult } from "../json-value.js";
import { HandlerError, PermanentError, RetryLater } from "./handler.js";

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
  backoff?: Duration;
}

export const SUCCESS: Outcome = { succeeded: true, bytes: 0 };
export const UNSTARTED: Outcome = handedBack(0);

/** Throws if the server could not keep the value. */
export function returned(value: unknown): Outcome {
  if (value === undefined) return SUCCESS;
  const { value: result, bytes } = encodeResult(value);
  return { succeeded: true, bytes, result };
}

/** A result that cannot be kept is left out, and `onResultLost` hears why. */
export function thrown(reason: unknown, onResultLost?: (why: unknown) => void): Outcome {
  if (reason instanceof RetryLater) return handedBack(reason.delayMs);
  const text = reason instanceof Error ? reason.message || reason.name : reason;
  // An empty error would count as a success.
  const error = (typeof text === "string" && text !== "" ? text : inspect(text)).slice(0, MAX_ERROR_LENGTH);
  const failure: Outcome = {
    succeeded: false,
    bytes: error.length,
    error,
    permanent: reason instanceof PermanentError,
  };
  if (!(reason instanceof HandlerError)) return failure;
  if (reason.backoffMs !== undefined) failure.backoff = durationFromMs(Math.min(reason.backoffMs, MAX_DELAY_MS));
  if (reason.result === undefined) return failure;
  try {
    const { value: result, bytes } = encodeResult(reason.result);
    return { ...failure, bytes: failure.bytes + bytes, result };
  } catch (why) {
    onResultLost?.(why);
    return failure;
  }
}

export function handedBack(delayMs: number): Outcome {
  return { succeeded: false, bytes: 0, retryAfter: durationFromMs(delayMs) };
}
