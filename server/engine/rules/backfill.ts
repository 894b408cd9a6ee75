import { type JobDefinition, storedSchedule } from "../../../core/job/definition.js";
import { phaseOf, scheduleOf } from "../../../core/job/occurrences.js";
import { summarize } from "../../../core/schedule/index.js";
import { countInSteps } from "../../../core/schedule/missed.js";
import type { Occurrences } from "../../../core/schedule/schedule.js";
import {
  type Backfill,
  type BatchRecord,
  type FireRecord,
  isUnfinished,
  type JobBackfills,
  type JobRecord,
} from "../records.js";
import type { Change } from "../store.js";

// A backfill is a batch that holds a cursor: a copy of the job's schedule, and the occurrence that it makes next.
//
// While it runs it has no place of its own in the due index. Its job lists it, and is due whenever the backfill has
// room for another fire. So whatever ends a fire, and thereby places the job again, also moves the backfill on. And
// every transaction locks the job before the batch, so that ticks and acks never wait for each other in a circle.
//
// Under `wait` and `skip` the backfill and the schedule take turns. The end of a backfill's fire gives the schedule
// the turn, which it keeps until its next fire but uses only if an occurrence is due.

/** Small, since the topic's other fires queue behind these. */
export const MAX_UNFINISHED_BACKFILL_FIRES = 16;

export type BackfillBatch = BatchRecord & { readonly backfill: Backfill };

export function isBackfill(batch: BatchRecord): batch is BackfillBatch {
  return batch.backfill !== undefined;
}

/** The occurrences that a backfill makes. */
export type BackfillRange = Pick<Backfill, "startAtMs" | "endAtMs" | "schedule" | "phaseMs" | "fromMs" | "throughMs">;

export interface BackfillPreview {
  readonly count: number;
  /** At most `PREVIEWED` of them. */
  readonly firstMs: readonly number[];
  readonly lastMs: number | undefined;
}

const PREVIEWED = 10;

/** The job's start and end bound the range. Its run limit does not, nor what it has run already. */
export function rangeOf(job: JobRecord, startAtMs: number, endAtMs: number): BackfillRange {
  const { definition } = job;
  return {
    startAtMs,
    endAtMs,
    schedule: definition.schedule,
    phaseMs: phaseOf(job),
    fromMs: Math.max(startAtMs, definition.startAtMs ?? startAtMs),
    throughMs: Math.min(endAtMs, definition.endAtMs ?? endAtMs),
  };
}

function occurrenceAfter(range: BackfillRange, afterMs: number): number | undefined {
  const nextMs = scheduleOf(range, range.phaseMs).nextAfter(afterMs);
  return nextMs !== undefined && nextMs <= range.throughMs ? nextMs : undefined;
}

/** `counted` spares the count, if that was made for the same occurrences. */
export function previewOf(range: BackfillRange, counted?: CountedRange): BackfillPreview {
  const firstMs: number[] = [];
  let atMs = occurrenceAfter(range, range.fromMs - 1);
  if (atMs === undefined) return { count: 0, firstMs, lastMs: undefined };
  for (; atMs !== undefined && firstMs.length < PREVIEWED; atMs = occurrenceAfter(range, atMs)) firstMs.push(atMs);
  if (counted && occurrencesKey(counted.range) === occurrencesKey(range)) return { firstMs, ...counted.total };
  return { firstMs, ...scheduleOf(range, range.phaseMs).between(range.fromMs - 1, range.throughMs) };
}

export interface CountedRange {
  readonly range: BackfillRange;
  readonly total: Occurrences;
}

export function* countRange(range: BackfillRange): Generator<void, CountedRange, void> {
  return { range, total: yield* countInSteps(scheduleOf(range, range.phaseMs), range.fromMs - 1, range.throughMs) };
}

/** The phase moves with each fire of the job, so the first occurrence stands for it. */
function occurrencesKey(range: BackfillRange): string {
  return JSON.stringify([range.schedule, occurrenceAfter(range, range.fromMs - 1), range.throughMs]);
}

/** For a range that has no occurrence. */
export function whyEmpty({ startAtMs, endAtMs, fromMs, throughMs, schedule }: BackfillRange): string {
  if (fromMs > endAtMs) return "it lies before the job's startAt";
  if (throughMs < startAtMs) return "it lies after the job's endAt";
  return `its schedule is: ${summarize(storedSchedule(schedule))}`;
}

export function newBackfill(
  id: string,
  job: JobRecord,
  range: BackfillRange,
  { count, firstMs }: BackfillPreview,
  nowMs: number,
): BackfillBatch {
  return {
    kind: "batch",
    id,
    jobId: job.id,
    jobIncarnation: job.incarnation,
    size: count,
    intervalMs: 0,
    createdAtMs: nowMs,
    fireIds: [],
    state: "running",
    dueAtMs: undefined,
    backfill: { ...range, nextMs: firstMs[0] as number, made: 0, unfinished: 0, done: 0, failed: 0 },
  };
}

/** Counts the fire for `nextMs`. The cursor and not the size says when it ends, since zone rules may change meanwhile. */
export function advanceBackfill(batch: BackfillBatch, retentionMs: number, nowMs: number): BackfillBatch {
  const nextMs = occurrenceAfter(batch.backfill, batch.backfill.nextMs);
  const made = batch.backfill.made + 1;
  const backfill = { ...batch.backfill, made, unfinished: batch.backfill.unfinished + 1 };
  if (nextMs === undefined) return { ...batch, backfill, size: made, state: "completed", dueAtMs: nowMs + retentionMs };
  return { ...batch, backfill: { ...backfill, nextMs }, size: Math.max(batch.size, made + 1) };
}

/** Takes a change of state of one of its fires into the backfill's progress. */
export function tallyBackfill(batch: BackfillBatch, before: FireRecord, after: FireRecord): BackfillBatch {
  const gain = (holds: (fire: FireRecord) => boolean) => Number(holds(after)) - Number(holds(before));
  const { backfill } = batch;
  return {
    ...batch,
    backfill: {
      ...backfill,
      unfinished: backfill.unfinished + gain(isUnfinished),
      done: backfill.done + gain(({ state }) => state === "done"),
      failed: backfill.failed + gain(({ state }) => state === "failed"),
    },
  };
}

/** Changes what the job knows of its backfills, and drops that once nothing is left to know. */
export function withBackfills(job: JobRecord, changes: Partial<JobBackfills>): JobRecord {
  const merged = { batchIds: [], unfinishedFires: 0, turnFromMs: undefined, ...job.backfills, ...changes };
  // A recount after damage corrects only the job's own count, which bounds this one.
  const unfinishedFires = Math.max(0, Math.min(merged.unfinishedFires, job.unfinishedFires));
  const isIdle = merged.batchIds.length === 0 && unfinishedFires === 0 && merged.turnFromMs === undefined;
  return { ...job, backfills: isIdle ? undefined : { ...merged, unfinishedFires } };
}

/** For a change to a backfill's fire, which the job's own count of unfinished fires has taken in already. */
export function noteBackfillFire(job: JobRecord, { before, after }: Change<FireRecord>, nowMs: number): JobRecord {
  const gain = Number(!!after && isUnfinished(after)) - Number(!!before && isUnfinished(before));
  const unfinishedFires = (job.backfills?.unfinishedFires ?? 0) + gain;
  return withBackfills(job, gain < 0 ? { unfinishedFires, turnFromMs: nowMs } : { unfinishedFires });
}

export function runsOneAtATime(overlap: JobDefinition["overlap"]): boolean {
  return overlap === "wait" || overlap === "skip";
}

/** How many fires the job's backfills may make now. `overlapping` is the number of its fires that count as overlap. */
export function backfillRoom({ backfills }: JobRecord, overlap: JobDefinition["overlap"], overlapping: number): number {
  if (!backfills || backfills.batchIds.length === 0) return 0;
  return runsOneAtATime(overlap) ? 1 - overlapping : MAX_UNFINISHED_BACKFILL_FIRES - backfills.unfinishedFires;
}
