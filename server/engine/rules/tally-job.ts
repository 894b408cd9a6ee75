import { firstOccurrence, isAllowed, plan } from "../../../core/job/occurrences.js";
import type { MarkSet } from "../marks.js";
import { type FireRecord, isUnfinished, type JobRecord } from "../records.js";
import type { Change } from "../store.js";
import { noteBackfillFire, withBackfills } from "./backfill.js";
import { isHeldBack, mayBackfill, type Overlap, overlapOf } from "./fire-job.js";
import { jitterOf } from "./jitter.js";
import { noteEarlyFire } from "./replan.js";
import { tallyLine } from "./retry-line.js";

/** Takes a change to one of the job's fires into its count of unfinished fires and its last outcome. */
export function tally(job: JobRecord, { before, after }: Change<FireRecord>, nowMs: number): JobRecord {
  if (!after || after.job?.incarnation !== job.incarnation) return job;
  const unfinishedFires = job.unfinishedFires + Number(isUnfinished(after)) - Number(!!before && isUnfinished(before));
  const isLast = !before || job.lastFire?.id === after.id;
  const lastFire = isLast ? { id: after.id, state: after.state, firedAtMs: after.firedAtMs } : job.lastFire;
  const retryLine = tallyLine(job.retryLine, { before, after });
  const tallied = noteEarlyFire({ ...job, unfinishedFires, lastFire, retryLine }, after);
  if (after.job.cause === "backfill") return noteBackfillFire(tallied, { before, after }, nowMs);
  // A discarded fire has run, and is counted already.
  const wasUncounted = before?.state === "skipped" && before.skipReason !== "discarded";
  if (wasUncounted && after.job.cause === "schedule") return count(tallied, nowMs);
  const isDropped = after.state === "skipped" && (after.skipReason === "late" || after.skipReason === "replaced");
  return before && isDropped ? uncount(tallied, after, nowMs) : tallied;
}

/** A skipped fire whose outcome is then reported was a run after all. */
function count(uncounted: JobRecord, nowMs: number): JobRecord {
  const job = { ...uncounted, runCount: uncounted.runCount + 1 };
  return job.nextFireAtMs === undefined || isAllowed(job, job.nextFireAtMs) ? job : plan(job, undefined, nowMs);
}

/** A fire that was dropped before its first delivery was no run, so it gives the job's run limit one back. */
function uncount(counted: JobRecord, fire: FireRecord, nowMs: number): JobRecord {
  const job = { ...counted, runCount: counted.runCount - 1 };
  if (job.nextFireAtMs !== undefined || counted.runCount !== job.definition.maxRuns) return job;
  const fromMs = Math.max(job.lastOccurrenceMs ?? 0, fire.job?.revision === job.revision ? 0 : nowMs);
  return plan(job, firstOccurrence(job, fromMs), nowMs);
}

/** Gives a changed job its place in the due index. */
export function place(job: JobRecord, before: JobRecord | undefined, nowMs: number): JobRecord {
  if (job.backfills || before?.backfills)
    return placeWithBackfills(withBackfills(job, {}), job.definition.overlap, nowMs);
  const { nextFireAtMs } = job;
  if (nextFireAtMs === undefined || job.paused || isHeldBack(job, job.definition.overlap, job.unfinishedFires)) {
    return { ...job, dueAtMs: undefined };
  }
  const keepsPlace =
    job.dueAtMs !== undefined && before?.nextFireAtMs === nextFireAtMs && before.revision === job.revision;
  // A job with a backlog queues behind all that is due by now, so that it starves nothing.
  return keepsPlace ? job : { ...job, dueAtMs: Math.max(nowMs, nextFireAtMs + jitterOf(job, nextFireAtMs)) };
}

/** It keeps no earlier place, which may have been for a fire that its backfill has made since. */
function placeWithBackfills(job: JobRecord, overlap: Overlap | undefined, nowMs: number): JobRecord {
  const { nextFireAtMs, unfinishedFires } = job;
  if (mayBackfill(job, overlap, unfinishedFires)) return { ...job, dueAtMs: nowMs };
  const isStopped = nextFireAtMs === undefined || job.paused || isHeldBack(job, overlap, unfinishedFires);
  return { ...job, dueAtMs: isStopped ? undefined : Math.max(nowMs, nextFireAtMs + jitterOf(job, nextFireAtMs)) };
}

/** Whether a job that has been placed needs `holdForTarget`. Until it is due, it is spared the look at its target. */
export function mayBeHeldByTarget({ definition, dueAtMs, unfinishedFires }: JobRecord, nowMs: number): boolean {
  return definition.overlap === undefined && unfinishedFires > 0 && dueAtMs !== undefined && dueAtMs <= nowMs;
}

/** Takes a job out of the due index if the overlap policy of its target's kind makes it wait. */
export function holdForTarget(job: JobRecord, marks: MarkSet, nowMs: number): JobRecord {
  if (job.backfills) return placeWithBackfills(job, overlapOf(job, marks), nowMs);
  return isHeldBack(job, overlapOf(job, marks), job.unfinishedFires) ? { ...job, dueAtMs: undefined } : job;
}
