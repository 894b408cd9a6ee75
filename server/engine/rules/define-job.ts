import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { ranJobKey } from "../marks.js";
import type { JobDefinition, JobRecord, Mark } from "../records.js";
import { allowed, firstOccurrence } from "./occurrences.js";

// What users do to a job. Each rule returns the same record when nothing changes.

export function newJob(
  { id, incarnation, traceparent }: Pick<JobRecord, "id" | "incarnation" | "traceparent">,
  definition: JobDefinition,
  nowMs: number,
): JobRecord {
  return {
    kind: "job",
    id,
    incarnation,
    revision: 1,
    definition,
    paused: false,
    createdAtMs: nowMs,
    lastRunAtMs: undefined,
    lastOccurrenceMs: undefined,
    nextFireAtMs: allowed(opening(definition, nowMs), definition, 0),
    dueAtMs: undefined,
    runCount: 0,
    unfinishedFires: 0,
    lastFire: undefined,
    traceparent,
  };
}

export function redefine(
  job: JobRecord,
  definition: JobDefinition,
  traceparent: string | undefined,
  nowMs: number,
): JobRecord {
  if (digestOf(job.definition) === digestOf(definition)) return job;
  const nextFireAtMs = allowed(nextUnder(definition, job, nowMs), definition, job.runCount);
  return { ...job, definition, revision: job.revision + 1, nextFireAtMs, traceparent };
}

export function pause(job: JobRecord): JobRecord {
  return job.paused ? job : { ...job, paused: true };
}

export function resume(job: JobRecord, nowMs: number): JobRecord {
  if (!job.paused) return job;
  const { definition, nextFireAtMs: keptMs } = job;
  const freshMs = firstOccurrence(definition, nowMs);
  // Never before the occurrence that it stopped at, which a clock that stepped back would fire twice.
  const nextMs = keptMs === undefined || freshMs === undefined ? undefined : Math.max(keptMs, freshMs);
  return { ...job, paused: false, nextFireAtMs: allowed(nextMs, definition, job.runCount) };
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

/** A one-off whose time has passed still fires: it may have passed on its way here. */
function opening(definition: JobDefinition, nowMs: number): number | undefined {
  return firstOccurrence(definition, definition.schedule.at ? -1 : nowMs);
}

function nextUnder(definition: JobDefinition, job: JobRecord, nowMs: number): number | undefined {
  const old = job.definition;
  if (!isDeepStrictEqual(timingOf(old), timingOf(definition))) return opening(definition, nowMs);
  const keptMs = job.nextFireAtMs;
  const startMoved = old.startAtMs !== definition.startAtMs;
  const awaitedStart = startMoved && (old.startAtMs ?? 0) > nowMs;
  if (keptMs !== undefined && keptMs >= (definition.startAtMs ?? 0) && !awaitedStart) return keptMs;
  // It had ended, or its start has moved. Whatever lies behind is not caught up, nor repeated if the clock stepped back.
  return firstOccurrence(definition, Math.max(nowMs, job.lastOccurrenceMs ?? 0));
}

/** The zone means nothing to `at` and `every`. */
function timingOf({ schedule }: JobDefinition): object {
  return schedule.at ?? schedule.every ?? schedule;
}
