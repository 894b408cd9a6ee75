import { jobEventsKey, type MarkSet, ranJobKey, targetKey } from "../marks.js";
import {
  type BatchRecord,
  type FireRecord,
  isUntouched,
  type JobRecord,
  type MarkKey,
  type Timer,
} from "../records.js";
import type { Settings } from "../settings.js";
import { type Changes, MAX_READ_BYTES } from "../store.js";
import { advanceBackfill, type BackfillBatch, isBackfill, runsOneAtATime, withBackfills } from "./backfill.js";
import { advanceBatch, cancelBatch } from "./batch.js";
import { ranJobMark } from "./define-job.js";
import { skip } from "./delivery.js";
import { fireDeadline, marksToFire } from "./fire-deadline.js";
import { draftOf, isHeldBack, mayBackfill, nextFireOf, type Overlap, overlapOf } from "./fire-job.js";
import { recordEdit } from "./job-events.js";
import { type FireDraft, newFire } from "./new-fire.js";
import { refresh } from "./replan.js";

// One tick, as a pure function from the timers that are due to the changes that spend them.
//
// Each timer first makes one fire, in the order in which they came due. A job may have more occurrences due than
// that, after downtime; such jobs then make one more each, in turn, until the tick is full. So no job's backlog keeps
// another timer waiting. The fires get their ids last and in the order of their times, since subscribers get them in
// the order of their ids. A job's backfills share its turns, and their fires come after all the others.

/** A backfill whose fires outlast its retention is looked at again no sooner than this. */
const MIN_RENEWAL_MS = 60_000;

export interface Due {
  /** Oldest first. */
  readonly timers: readonly Timer[];
  /** The jobs that the due batches run. */
  readonly batchJobs: readonly JobRecord[];
  /** The unfinished fires of the jobs for which `mayReplace` holds. */
  readonly unfinished: readonly FireRecord[];
  /** The batches that the due jobs list as their backfills. */
  readonly backfills: readonly BatchRecord[];
  readonly marks: MarkSet;
}

/** Whether `tick` needs a due job's unfinished fires. */
export function mayReplace(job: JobRecord, nowMs: number): boolean {
  if (job.definition.overlap !== "replace" || job.unfinishedFires <= (job.backfills?.unfinishedFires ?? 0))
    return false;
  // It may be due for a backfill alone.
  return !job.backfills || (!job.paused && (refresh(job, nowMs).nextFireAtMs ?? Number.POSITIVE_INFINITY) <= nowMs);
}

/** The marks that `tick` reads. */
export function marksToTick(timers: readonly Timer[], { minFireIntervalMs }: Settings): MarkKey[] {
  const deadlines = timers.filter((timer) => timer.kind === "deadline");
  const jobs = timers.filter((timer) => timer.kind === "job");
  const oneOffs = jobs
    .filter((job) => job.definition.deleteAfterRun)
    .flatMap(({ id }) => [ranJobKey(id), jobEventsKey(id)]);
  const targetTopics = new Set(jobs.filter((job) => !job.definition.overlap).map((job) => job.definition.topic));
  return [...marksToFire(deadlines, minFireIntervalMs), ...oneOffs, ...Array.from(targetTopics, targetKey)];
}

/** A job that is due, as the tick advances it. */
interface DueJob {
  readonly stored: JobRecord;
  current: JobRecord;
  /** Those that this tick has made included. The record's own count is corrected after the tick. */
  unfinishedFires: number;
  /** Its running backfills, in their order. */
  readonly backfills: { readonly before: BackfillBatch; after: BackfillBatch }[];
  /** How many fires they have made in this tick. */
  backfilled: number;
}

/** Makes up to `maxBatch` fires, and returns them oldest first, with those of backfills last. */
export function tick(
  due: Due,
  maxBatch: number,
  settings: Settings,
  nextId: () => string,
  nowMs: number,
  changes: Changes,
): FireRecord[] {
  const drafts: FireDraft[] = [];
  const dueJobs: DueJob[] = [];
  const batchesByDraft = new Map<FireDraft, BatchRecord>();
  const backfillDrafts: FireDraft[] = [];
  let payloadBytes = 0;

  const fireSchedule = (job: DueJob, overlap: Overlap): boolean => {
    const fired = nextFireOf(job.current, overlap, job.unfinishedFires, settings.defaultMode, nowMs);
    if (!fired) return false;
    job.current = fired.job;
    if (!fired.draft.skipReason) job.unfinishedFires++;
    payloadBytes += fired.draft.job?.payloadJson?.length ?? 0;
    drafts.push(fired.draft);
    return true;
  };

  const fireBackfill = (job: DueJob, overlap: Overlap): boolean => {
    const batch = job.backfills.find(({ after }) => after.state === "running");
    if (!batch || !mayBackfill(job.current, overlap, job.unfinishedFires, job.backfilled)) return false;
    const { id, backfill } = batch.after;
    const origin = { cause: "backfill", batchId: id, runKey: `${id}:${backfill.made}` } as const;
    backfillDrafts.push(draftOf(job.current, backfill.nextMs, settings.defaultMode, origin));
    batch.after = advanceBackfill(batch.after, settings.retentionMs, nowMs);
    job.unfinishedFires++;
    job.backfilled++;
    payloadBytes += job.current.definition.payloadJson?.length ?? 0;
    return true;
  };

  /** Returns whether the job had an occurrence to fire. */
  const fireJob = (job: DueJob): boolean => {
    const overlap = overlapOf(job.current, due.marks);
    if (job.backfilled > 0) return fireBackfill(job, overlap);
    const isBackfillsTurn = runsOneAtATime(overlap) && job.current.backfills?.turnFromMs === undefined;
    return (isBackfillsTurn && fireBackfill(job, overlap)) || fireSchedule(job, overlap) || fireBackfill(job, overlap);
  };

  for (const timer of due.timers) {
    if (timer.kind === "deadline") {
      payloadBytes += timer.payloadJson?.length ?? 0;
      drafts.push(fireDeadline(timer, due.marks, settings.minFireIntervalMs, nowMs, changes));
    } else if (timer.kind === "job") {
      const job = dueJobOf(timer, due.backfills, nowMs);
      dueJobs.push(job);
      fireJob(job);
    } else {
      const draft = fireBatch(timer, due.batchJobs, settings, nowMs, changes);
      if (!draft) continue;
      drafts.push(draft);
      batchesByDraft.set(draft, timer);
    }
  }

  const hasRoom = () => drafts.length + backfillDrafts.length < maxBatch && payloadBytes < MAX_READ_BYTES;
  for (let behind = dueJobs; behind.length > 0; ) behind = behind.filter((job) => hasRoom() && fireJob(job));
  for (const job of dueJobs) saveJob(job, due.marks, settings, nowMs, changes);
  replaceFires(due.unfinished, drafts, nowMs, changes);

  if (dueJobs.length > 0) drafts.sort((a, b) => a.scheduledAtMs - b.scheduledAtMs);
  drafts.push(...backfillDrafts);
  return drafts.map((draft) => {
    const fire = newFire(nextId(), draft, nowMs);
    changes.fires.push({ before: undefined, after: fire });
    const before = draft.job && batchesByDraft.get(draft);
    if (before) changes.batches.push({ before, after: advanceBatch(before, fire.id, settings.retentionMs, nowMs) });
    return fire;
  });
}

function dueJobOf(stored: JobRecord, batches: readonly BatchRecord[], nowMs: number): DueJob {
  const backfills = (stored.backfills?.batchIds ?? []).flatMap((id) => {
    const batch = batches.find((candidate) => candidate.id === id);
    return batch?.state === "running" && isBackfill(batch) ? [{ before: batch, after: batch }] : [];
  });
  return { stored, current: refresh(stored, nowMs), unfinishedFires: stored.unfinishedFires, backfills, backfilled: 0 };
}

/** Skips the scheduled fires that no subscriber has had, and whose job has just made a new one that is to run. */
function replaceFires(unfinished: readonly FireRecord[], drafts: FireDraft[], nowMs: number, changes: Changes): void {
  if (unfinished.length === 0) return;
  const runs = drafts.filter((draft) => draft.job?.cause === "schedule" && !draft.skipReason);
  // A job that has moved leaves the fires on its old topic alone: they are other subscribers' work.
  const topics = new Map(runs.map((draft) => [draft.job?.incarnation, draft.topic]));
  for (const before of unfinished) {
    if (before.job?.cause !== "schedule" || topics.get(before.job.incarnation) !== before.topic || !isUntouched(before))
      continue;
    changes.fires.push({ before, after: skip(before, "replaced", nowMs) });
  }
}

/** The batch's next run. One that has ended is due only to be forgotten, and one whose job is gone is cancelled. */
function fireBatch(
  batch: BatchRecord,
  jobs: readonly JobRecord[],
  settings: Settings,
  nowMs: number,
  changes: Changes,
): FireDraft | undefined {
  const job = jobs.find(({ incarnation }) => incarnation === batch.jobIncarnation);
  if (batch.state === "running" && job) {
    const origin = { cause: "batch", batchId: batch.id, runKey: `${batch.id}:${batch.fireIds.length}` } as const;
    return draftOf(job, batch.dueAtMs ?? nowMs, settings.defaultMode, origin);
  }
  let after = batch.state === "running" ? cancelBatch(batch, settings.retentionMs, nowMs) : undefined;
  // Somebody may still be following its progress.
  if (batch.backfill?.unfinished && job?.backfills?.unfinishedFires) {
    after = { ...batch, dueAtMs: nowMs + Math.max(settings.retentionMs, MIN_RENEWAL_MS) };
  }
  changes.batches.push({ before: batch, after });
  return undefined;
}

/** Writes the advanced job or, after its last fire under `deleteAfterRun`, the mark that takes its place. */
function saveJob(job: DueJob, marks: MarkSet, settings: Settings, nowMs: number, changes: Changes): void {
  const { stored, backfills } = job;
  const batchIds = backfills.filter(({ after }) => after.state === "running").map(({ after }) => after.id);
  const current = stored.backfills ? withBackfills(job.current, { batchIds }) : job.current;
  // A job that was paused or had ended was due for a backfill alone.
  const hasRunOut = current.nextFireAtMs === undefined && stored.nextFireAtMs !== undefined && !stored.paused;
  const isDeleted = hasRunOut && current.definition.deleteAfterRun;
  for (const { before, after: advanced } of backfills) {
    const after = isDeleted ? cancelBatch(advanced, settings.retentionMs, nowMs) : advanced;
    if (after !== before) changes.batches.push({ before, after });
  }
  if (!isDeleted) {
    // A job that its target holds back is still in the due index, and only a changed record is given a new place.
    const isHeld = isHeldBack(current, overlapOf(current, marks), current.unfinishedFires);
    changes.jobs.push({ before: stored, after: isHeld ? { ...current } : current });
    return;
  }
  changes.jobs.push({ before: stored });
  changes.marks.push({ before: marks.get(ranJobKey(current.id)), after: ranJobMark(current) });
  const deletion = { before: stored, detail: "by deleteAfterRun, with its last fire" };
  changes.marks.push(...recordEdit(deletion, marks, settings.retentionMs, nowMs));
}
