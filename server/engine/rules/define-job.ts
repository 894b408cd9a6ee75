import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { ranJobKey } from "../marks.js";
import type { JobDefinition, JobRecord, Mark, SkipReason } from "../records.js";
import {
  type Backlog,
  backlogOf,
  firstOccurrence,
  hasOwnPhase,
  isAllowed,
  leaveOut,
  narrowSpent,
  type Occurrences,
  occurrencesFrom,
  occurrencesOf,
  plan,
  spend,
} from "./occurrences.js";
import { recreate, refresh, rewind } from "./replan.js";

// What users do to a job. Each rule returns the same record when nothing changes. An occurrence whose time has come
// is never dropped in silence: it stays the job's next, or it is among those that the rule returns as skipped.

/** Two backlogs of the same length, first and last are taken for the same if so many of their occurrences are. */
const MAX_COMPARED = 1000;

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
  { id, incarnation, traceparent }: Pick<JobRecord, "id" | "incarnation" | "traceparent">,
  definition: JobDefinition,
  nowMs: number,
): JobRecord {
  const job: JobRecord = {
    kind: "job",
    id,
    incarnation,
    revision: 1,
    definition,
    paused: false,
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
    rewind: undefined,
  };
  return plan(job, opening(job, nowMs), nowMs);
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
  if (digestOf(stored.definition) === digestOf(definition)) return { job: current, skipped: [] };

  const isSameSchedule = isDeepStrictEqual(timingOf(stored.definition), timingOf(definition));
  const old = isSameSchedule ? refresh(current, nowMs) : narrowSpent(refresh(current, nowMs), nowMs);
  let job: JobRecord = { ...old, definition, revision: old.revision + 1, traceparent };
  const isSameTiming = hasSameTiming(old, definition, nowMs);
  const phaseMs = isSameTiming ? undefined : (definition.startAtMs ?? nowMs);
  const { keptMs, dropped } = divideDue(old, job, isSameTiming ? undefined : occurrencesOf(job, phaseMs), nowMs);
  for (const { lastMs } of dropped) job = spend(job, lastMs);
  const skipped = dropped.map((backlog): Skipped => ({ ...backlog, reason: old.paused ? "paused" : "rescheduled" }));

  if (keptMs !== undefined) {
    // What only the new schedule has, between the kept occurrences and now, lies before the edit and is not caught up.
    const lastMs = (occurrencesFrom(old, keptMs, nowMs) as Backlog).lastMs;
    if (!isSameTiming && lastMs < nowMs) job = leaveOut(job, [lastMs + 1, nowMs]);
    return { job: plan(job, keptMs, nowMs), skipped };
  }
  if (!isSameSchedule) return { job: plan(job, opening(job, nowMs), nowMs), skipped };
  const { nextFireAtMs: oldNextMs = -1 } = old;
  const keepsNext = isSameTiming && oldNextMs > nowMs && oldNextMs >= (definition.startAtMs ?? 0);
  // It had ended, or its start has moved. Whatever lies behind is not caught up.
  const fromMs = definition.schedule.at ? Math.max(nowMs, old.lastOccurrenceMs ?? 0) : nowMs;
  const nextMs = keepsNext ? oldNextMs : firstOccurrence(job, fromMs, phaseMs);
  return { job: { ...plan(job, nextMs, nowMs), plannedAtMs: keepsNext ? old.plannedAtMs : nowMs }, skipped };
}

/**
 * Divides the occurrences whose time has come, and that have made no fire yet, into those that the edited job keeps
 * and those that it drops. `newOccurrences` is absent if they are the same as before.
 */
function divideDue(
  old: JobRecord,
  edited: JobRecord,
  newOccurrences: Occurrences | undefined,
  nowMs: number,
): { keptMs: number | undefined; dropped: Backlog[] } {
  const { nextFireAtMs: firstMs } = old;
  const due = firstMs === undefined ? undefined : occurrencesFrom(old, firstMs, nowMs);
  if (firstMs === undefined || due === undefined) return { keptMs: undefined, dropped: [] };
  const occurrences = occurrencesOf(old);
  let fromMs = firstMs;
  if (newOccurrences && !haveSameBacklog(occurrences, newOccurrences, firstMs, due)) {
    if (newOccurrences.nextAfter(due.lastMs - 1) !== due.lastMs) return { keptMs: undefined, dropped: [due] };
    fromMs = due.lastMs;
  }
  const { startAtMs = 0, endAtMs = nowMs } = edited.definition;
  const keptMs = startAtMs <= fromMs ? fromMs : occurrences.nextAfter(startAtMs - 1);
  if (!isAllowed(edited, keptMs) || keptMs > due.lastMs) return { keptMs: undefined, dropped: [due] };
  const beforeStart = occurrencesFrom(old, firstMs, keptMs - 1);
  const { count, lastMs } = occurrences.between(endAtMs, due.lastMs);
  const afterEnd = lastMs === undefined ? undefined : { count, lastMs };
  return { keptMs, dropped: [beforeStart, afterEnd].filter((backlog) => backlog !== undefined) };
}

function haveSameBacklog(old: Occurrences, edited: Occurrences, firstMs: number, due: Backlog): boolean {
  const { count, lastMs } = edited.between(firstMs - 1, due.lastMs);
  if (count !== due.count || lastMs !== due.lastMs) return false;
  for (let compared = 0, atMs = firstMs; compared < Math.min(count, MAX_COMPARED); compared++) {
    if (edited.nextAfter(atMs - 1) !== atMs) return false;
    atMs = old.nextAfter(atMs) as number;
  }
  return true;
}

/** Whether the job's occurrences stay where they are. A new start gives an interval with no anchor a new phase. */
function hasSameTiming({ definition: old }: JobRecord, definition: JobDefinition, nowMs: number): boolean {
  if (!isDeepStrictEqual(timingOf(old), timingOf(definition))) return false;
  if (old.startAtMs === definition.startAtMs) return true;
  const awaitedStart = (old.startAtMs ?? 0) > nowMs;
  return !awaitedStart && !(hasOwnPhase(definition) && definition.startAtMs !== undefined);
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

/** What is kept of a job that `deleteAfterRun` removes. */
export function ranJobMark({ id, definition, revision, createdAtMs, lastRunAtMs, runCount }: JobRecord): Mark {
  const ran: RanJob = {
    digest: digestOf(definition),
    atTime: definition.schedule.at?.time,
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

interface RanJob {
  readonly digest: string;
  readonly atTime: string | undefined;
  readonly history: Pick<JobRecord, "revision" | "createdAtMs" | "lastRunAtMs" | "runCount">;
}

/** Digests are stored. Leaving out what is unset keeps them valid when a later release adds a field. */
function digestOf(definition: JobDefinition): string {
  const fields = Object.entries(definition).filter(([, value]) => value !== undefined);
  return createHash("sha256")
    .update(JSON.stringify(fields.sort(([a], [b]) => (a < b ? -1 : 1))))
    .digest("base64url");
}

/** The first occurrence of a new schedule. A one-off whose time has passed still fires: it may have passed on its way. */
function opening(job: JobRecord, nowMs: number): number | undefined {
  const { schedule, startAtMs = nowMs } = job.definition;
  if (!schedule.at) return firstOccurrence(job, nowMs, startAtMs);
  const atMs = firstOccurrence(job, -1);
  return atMs === job.lastOccurrenceMs ? undefined : atMs;
}

/** The zone means nothing to `at` and `every`. */
function timingOf({ schedule }: JobDefinition): object {
  return schedule.at ?? schedule.every ?? schedule;
}
