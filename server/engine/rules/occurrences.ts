import { createHash } from "node:crypto";
import { storedSchedule } from "../jobs/job-schedule.js";
import type { JobDefinition, JobRecord } from "../records.js";

// When a job's occurrences fall: its schedule, seen through its start, end, run limit and jitter.

/** The first occurrence of a schedule that starts, or starts again, at `fromMs`. */
export function firstOccurrence({ schedule, startAtMs }: JobDefinition, fromMs: number): number | undefined {
  if (startAtMs === undefined || startAtMs <= fromMs) return storedSchedule(schedule).nextAfter(fromMs);
  if (schedule.every && schedule.every.anchor === undefined) return startAtMs;
  return storedSchedule(schedule).nextAfter(startAtMs - 1);
}

/** The occurrence, if the job's limits allow it. */
export function allowed(atMs: number | undefined, definition: JobDefinition, runCount: number): number | undefined {
  const { startAtMs = 0, endAtMs = Number.POSITIVE_INFINITY, maxRuns = Number.POSITIVE_INFINITY } = definition;
  return atMs !== undefined && atMs >= startAtMs && atMs <= endAtMs && runCount < maxRuns ? atMs : undefined;
}

/** How long after an occurrence its fire is due. Always short of the next occurrence. */
export function jitterOf({ id, definition }: JobRecord, occurrenceMs: number): number {
  if (definition.jitterMs === 0) return 0;
  const nextMs = storedSchedule(definition.schedule).nextAfter(occurrenceMs) ?? Number.POSITIVE_INFINITY;
  const draw = createHash("sha256").update(`${occurrenceMs}:${id}`).digest().readUIntBE(0, 6);
  return draw % Math.min(definition.jitterMs + 1, nextMs - occurrenceMs);
}

export interface Backlog {
  readonly count: number;
  readonly lastMs: number;
}

/** The occurrences from `firstMs` on that are due by `nowMs`, counted without visiting each. */
export function backlogOf(job: JobRecord, firstMs: number, nowMs: number): Backlog | undefined {
  const through = (throughMs: number): Backlog | undefined => {
    if (throughMs < firstMs) return undefined;
    const { count, lastMs = firstMs } = storedSchedule(job.definition.schedule).between(firstMs, throughMs);
    return { count: count + 1, lastMs };
  };
  const plain = through(Math.min(nowMs, job.definition.endAtMs ?? nowMs));
  // Jitter stops short of the next occurrence, so it can hold back the last one only.
  return plain && plain.lastMs + jitterOf(job, plain.lastMs) > nowMs ? through(plain.lastMs - 1) : plain;
}
