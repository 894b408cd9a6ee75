import { createHash } from "node:crypto";
import type { JobDefinition } from "../../../core/job/definition.js";
import { JOB_FIELDS } from "../../../core/job/fields.js";
import { type Backlog, leaveOut, occurrencesFrom, occurrencesOf, plan, spend } from "../../../core/job/occurrences.js";
import { planEdit, planNew } from "../../../core/job/planning.js";
import { targetTopic } from "../../../core/targets.js";
import { ranJobKey } from "../marks.js";
import type { JobRecord, Mark, SkipReason } from "../records.js";
import { backlogOf } from "./jitter.js";
import { recreate, refresh, rewind } from "./replan.js";

// What users do to a job. Each rule returns the same record when nothing changes. An occurrence whose time has come
// is never dropped in silence: it stays the job's next, or it is among those that the rule returns as skipped.

/** What a pause skipped stays skipped if the clock is set back. But a longer pause may itself be a leap of the clock. */
const MAX_TRUSTED_PAUSE_MS = 31 * 86_400_000;

/** Occurrences that become one skipped fire. */
export interface Skipped extends Backlog {
  readonly reason: SkipReason;
}

export interface Revision {
  readonly job: JobRecord;
  readonly skipped: readonly Skipped[];
}

export function newJob(
  { id, incarnation, traceparent, lineage }: Pick<JobRecord, "id" | "incarnation" | "traceparent" | "lineage">,
  definition: JobDefinition,
  nowMs: number,
): JobRecord {
  const job: JobRecord = {
    kind: "job",
    id,
    incarnation,
    revision: 1,
    definition,
    paused: definition.startPaused ?? false,
    createdAtMs: nowMs,
    lastRunAtMs: undefined,
    lastOccurrenceMs: undefined,
    nextFireAtMs: undefined,
    dueAtMs: undefined,
    runCount: 0,
    unfinishedFires: 0,
    lastFire: undefined,
    traceparent,
    plannedAtMs: nowMs,
    plannedOffsetMs: undefined,
    spent: [],
    retimedThroughMs: undefined,
    rewind: undefined,
    lineage,
    backfills: undefined,
    retryLine: undefined,
  };
  return planNew(job, nowMs).job;
}

export function redefine(
  stored: JobRecord,
  definition: JobDefinition,
  traceparent: string | undefined,
  nowMs: number,
): Revision {
  // Putting a job that has never fired is as good as creating it, which mends one that a wrong clock created.
  const young = stored.lastOccurrenceMs === undefined ? recreate(stored, nowMs) : stored;
  const current = young === stored ? stored : rewind(young, [], nowMs);
  if (isSame(stored.definition, definition)) return { job: current, skipped: [] };

  const { job, dropped } = planEdit(refresh(current, nowMs), definition, nowMs);
  const reason = stored.paused ? "paused" : "rescheduled";
  return {
    job: { ...job, revision: stored.revision + 1, traceparent },
    skipped: dropped.map((backlog) => ({ ...backlog, reason })),
  };
}

export function pause(job: JobRecord): Revision {
  return { job: job.paused ? job : { ...job, paused: true }, skipped: [] };
}

/** Catches nothing up, but an occurrence whose jitter has yet to pass still runs. */
export function resume(stored: JobRecord, nowMs: number): Revision {
  if (!stored.paused) return { job: stored, skipped: [] };
  const job = { ...refresh(stored, nowMs), paused: false };
  const missed = job.nextFireAtMs === undefined ? undefined : backlogOf(job, job.nextFireAtMs, nowMs);
  if (!missed) return { job, skipped: [] };
  const nextMs = occurrencesOf(job).nextAfter(missed.lastMs);
  const pausedSpan = [job.nextFireAtMs as number, missed.lastMs] as const;
  const closed = pausedSpan[1] - pausedSpan[0] <= MAX_TRUSTED_PAUSE_MS ? leaveOut(job, pausedSpan) : job;
  return { job: plan(spend(closed, missed.lastMs), nextMs, nowMs), skipped: [{ ...missed, reason: "paused" }] };
}

/** The occurrences that deleting the job drops. */
export function skippedByDeletion(stored: JobRecord, nowMs: number): Skipped[] {
  const job = refresh(stored, nowMs);
  const due = job.nextFireAtMs === undefined ? undefined : occurrencesFrom(job, job.nextFireAtMs, nowMs);
  return due ? [{ ...due, reason: job.paused ? "paused" : "job-deleted" }] : [];
}

/** What is kept of a job that is deleted after its last fire. */
export function ranJobMark({ id, definition, revision, createdAtMs, lastRunAtMs, runCount }: JobRecord): Mark {
  const ran: RanJob = {
    digest: digestOf(definition),
    atTime: definition.schedule.at?.time,
    topic: definition.topic,
    history: { revision, createdAtMs, lastRunAtMs, runCount },
  };
  return { ...ranJobKey(id), value: JSON.stringify(ran), expiresAtMs: undefined };
}

/** The job as it ended, if putting this one would only repeat what the mark says has run. */
export function alreadyRan(job: JobRecord, mark: Mark | undefined): JobRecord | undefined {
  if (!mark) return undefined;
  const { digest, atTime, history } = JSON.parse(mark.value) as RanJob;
  // A one-off with a new description or payload is still the same occurrence.
  const same = digest === digestOf(job.definition) || (atTime && atTime === job.definition.schedule.at?.time);
  return same ? { ...job, ...history, nextFireAtMs: undefined } : undefined;
}

/** The mark under the job's new id. A target that is renamed with the job does not make it another definition. */
export function renameRanMark(mark: Mark, { id, definition }: JobRecord, takesTarget: boolean): Mark {
  const ran = JSON.parse(mark.value) as RanJob;
  const isRetargeted = takesTarget && ran.digest === digestOf({ ...definition, topic: targetTopic(mark.name) });
  const digest = isRetargeted ? digestOf(definition) : ran.digest;
  return { ...mark, ...ranJobKey(id), value: JSON.stringify({ ...ran, digest, topic: definition.topic }) };
}

/** Nothing if the mark does not say, in which case only a caller without a limit reaches it. */
export function ranJobTopic(mark: Mark): string | undefined {
  return (JSON.parse(mark.value) as RanJob).topic;
}

interface RanJob {
  readonly topic?: string;
  readonly digest: string;
  readonly atTime: string | undefined;
  readonly history: Pick<JobRecord, "revision" | "createdAtMs" | "lastRunAtMs" | "runCount">;
}

/** Both are in canonical form, and every field but the schedule is a plain value. */
function isSame(a: JobDefinition, b: JobDefinition): boolean {
  if (a.description !== b.description || JOB_FIELDS.some(({ key }) => a[key] !== b[key])) return false;
  return JSON.stringify(a.schedule) === JSON.stringify(b.schedule);
}

/** Digests are stored. Leaving out what is unset keeps them valid when a later release adds a field. */
function digestOf(definition: JobDefinition): string {
  const fields = Object.entries(definition).filter(([, value]) => value !== undefined);
  return createHash("sha256")
    .update(JSON.stringify(fields.sort(([a], [b]) => (a < b ? -1 : 1))))
    .digest("base64url");
}
