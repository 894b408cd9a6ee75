import { createHash } from "node:crypto";
import { storedSchedule } from "../../../core/job/definition.js";
import { type Backlog, occurrencesFrom } from "../../../core/job/occurrences.js";
import { type JobRecord, lineageOf } from "../records.js";

// Jitter delays each fire by an amount that follows from the job's first id and the occurrence, so that no restart,
// replica or rename changes it.

/** How long after an occurrence its fire is due. Always short of the next occurrence, and never past the job's end. */
export function jitterOf(job: JobRecord, occurrenceMs: number): number {
  const { definition } = job;
  if (definition.jitterMs === 0) return 0;
  const nextMs = storedSchedule(definition.schedule).nextAfter(occurrenceMs) ?? Number.POSITIVE_INFINITY;
  const latestMs = Math.min(occurrenceMs + definition.jitterMs, nextMs - 1, definition.endAtMs ?? nextMs);
  const draw = createHash("sha256")
    .update(`${occurrenceMs}:${lineageOf(job).id}`)
    .digest()
    .readUIntBE(0, 6);
  return draw % (Math.max(0, latestMs - occurrenceMs) + 1);
}

/** The occurrences from `firstMs` on whose jitter has passed by `nowMs`. */
export function backlogOf(job: JobRecord, firstMs: number, nowMs: number): Backlog | undefined {
  const plain = occurrencesFrom(job, firstMs, nowMs);
  // Jitter stops short of the next occurrence, so it can hold back the last one only.
  const isWaiting = plain && plain.lastMs + jitterOf(job, plain.lastMs) > nowMs;
  return isWaiting ? occurrencesFrom(job, firstMs, plain.lastMs - 1) : plain;
}
