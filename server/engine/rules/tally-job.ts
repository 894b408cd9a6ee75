import { firstOccurrence, plan } from "../../../core/job/occurrences.js";
import { type FireRecord, isUnfinished, type JobRecord } from "../records.js";
import type { Change } from "../store.js";
import { isHeldBack } from "./fire-job.js";
import { jitterOf } from "./jitter.js";
import { noteEarlyFire } from "./replan.js";

/** Takes a change to one of the job's fires into its count of unfinished fires and its last outcome. */
export function tally(job: JobRecord, { before, after }: Change<FireRecord>, nowMs: number): JobRecord {
  if (!after || after.job?.incarnation !== job.incarnation) return job;
  const unfinishedFires = job.unfinishedFires + Number(isUnfinished(after)) - Number(!!before && isUnfinished(before));
  const isLast = !before || job.lastFire?.id === after.id;
  const lastFire = isLast ? { id: after.id, state: after.state, firedAtMs: after.firedAtMs } : job.lastFire;
  const tallied = noteEarlyFire({ ...job, unfinishedFires, lastFire }, after);
  const isDropped = after.state === "skipped" && (after.skipReason === "late" || after.skipReason === "replaced");
  return before && isDropped ? uncount(tallied, after, nowMs) : tallied;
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
  const { nextFireAtMs } = job;
  if (nextFireAtMs === undefined || job.paused || isHeldBack(job, job.unfinishedFires)) {
    return { ...job, dueAtMs: undefined };
  }
  const keepsPlace =
    job.dueAtMs !== undefined && before?.nextFireAtMs === nextFireAtMs && before.revision === job.revision;
  // A job with a backlog queues behind all that is due by now, so that it starves nothing.
  return keepsPlace ? job : { ...job, dueAtMs: Math.max(nowMs, nextFireAtMs + jitterOf(job, nextFireAtMs)) };
}
