import { hash } from "node:crypto";
import type { FireRecord, JobOrigin } from "./records.js";

const KEY_DIGITS = 32;

/**
 * Names the occurrence that a fire stands for, so that a fire that is made again after a restore has the same key.
 * Users store these keys, so the recipe must never change.
 */
export function idempotencyKeyOf({ id, scheduledAtMs, deadline, job }: FireRecord): string {
  if (deadline) return digest(["deadline", deadline.source, deadline.claimId, scheduledAtMs]);
  const { id: jobId, cause, runKey } = job as JobOrigin;
  if (cause === "schedule") return digest(["schedule", jobId, scheduledAtMs]);
  // A run that was asked for without a request id cannot be asked for again, so its own id names it.
  return digest(runKey === undefined ? ["fire", id] : [cause, jobId, runKey]);
}

function digest(parts: readonly (string | number)[]): string {
  return hash("sha256", JSON.stringify(parts)).slice(0, KEY_DIGITS);
}
