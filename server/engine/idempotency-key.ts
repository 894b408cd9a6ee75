import { hash } from "node:crypto";
import { type FireRecord, type JobOrigin, lineageOf } from "./records.js";

const KEY_DIGITS = 32;

/**
 * Names the occurrence that a fire stands for, so that a fire that is made again after a restore has the same key.
 * Users store these keys, so the recipe must never change.
 */
export function idempotencyKeyOf({ id, scheduledAtMs, deadline, job }: FireRecord): string {
  if (deadline) return digest("deadline", deadline.source, `${scheduledAtMs} ${deadline.claimId}`);
  const { cause, runKey } = job as JobOrigin;
  const { id: firstId, generation } = lineageOf(job as JobOrigin);
  const key = (kind: string, occurrence: string) =>
    digest(generation === 0 ? kind : `${kind}/${generation}`, firstId, occurrence);
  if (cause === "schedule") return key(cause, `${scheduledAtMs}`);
  // A run that was asked for without a request id cannot be asked for again, so its own id names it.
  return runKey === undefined ? key("fire", id) : key(cause, runKey);
}

/** The owner's length keeps its end apart from the start of the occurrence, whatever they hold. */
function digest(kind: string, owner: string, occurrence: string): string {
  return hash("sha256", `${kind} ${owner.length} ${owner} ${occurrence}`).slice(0, KEY_DIGITS);
}
