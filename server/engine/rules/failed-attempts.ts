import type { FireRecord } from "../records.js";

// A fire keeps its latest failed attempts as JSON text, as it does its payload and result. So the rules copy and
// compare them at no cost, and a store can keep a long list apart from the fire.

const MAX_ATTEMPTS_KEPT = 10;
const errorBytes = new Uint8Array(256);
const encoder = new TextEncoder();

export type FailedAttempt = readonly [attempt: number, endedAtMs: number, error: string];

/** Oldest first. */
export function failedAttemptsOf({ failedAttemptsJson }: FireRecord): FailedAttempt[] {
  return failedAttemptsJson === undefined ? [] : JSON.parse(failedAttemptsJson);
}

/** The fire's `failedAttemptsJson` with one more. */
export function withFailedAttempt(fire: FireRecord, error: string, nowMs: number, attempt = fire.attempt): string {
  const attempts = failedAttemptsOf(fire);
  // An answer that comes after its attempt was given up says more than that none came.
  if (fire.state !== "delivered" && !fire.answered && attempts.at(-1)?.[0] === attempt) attempts.pop();
  attempts.push([attempt, nowMs, startOfError(error)]);
  return JSON.stringify(attempts.slice(-MAX_ATTEMPTS_KEPT));
}

/** The whole characters in its first 256 bytes. */
export function startOfError(error: string): string {
  return error.slice(0, encoder.encodeInto(error, errorBytes).read);
}
