import { type MarkSet, ranJobKey, targetKey } from "../marks.js";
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
import { advanceBatch, cancelBatch } from "./batch.js";
import { ranJobMark } from "./define-job.js";
import { skip } from "./delivery.js";
import { fireDeadline, marksToFire } from "./fire-deadline.js";
import { draftOf, isHeldBack, nextFireOf, overlapOf } from "./fire-job.js";
import { type FireDraft, newFire } from "./new-fire.js";
import { refresh } from "./replan.js";

// One tick, as a pure function from the timers that are due to the changes that spend them.
//
// Each timer first makes one fire, in the order in which they came due. A job may have more occurrences due than
// that, after downtime; such jobs then make one more each, in turn, until the tick is full. So no job's backlog keeps
// another timer waiting. The fires get their ids last and in the order of their times, since subscribers get them in
// the order of their ids.

export interface Due {
  /** Oldest first. */
  readonly timers: readonly Timer[];
  /** The jobs that the due batches run. */
  readonly batchJobs: readonly JobRecord[];
  /** The unfinished fires of the jobs for which `mayReplace` holds. */
  readonly unfinished: readonly FireRecord[];
  readonly marks: MarkSet;
}

/** Whether `tick` needs the timer's unfinished fires. */
export function mayReplace(timer: Timer): timer is JobRecord {
  return timer.kind === "job" && timer.definition.overlap === "replace" && timer.unfinishedFires > 0;
}

/** The marks that `tick` reads. */
export function marksToTick(timers: readonly Timer[], { minFireIntervalMs }: Settings): MarkKey[] {
  const deadlines = timers.filter((timer) => timer.kind === "deadline");
  const jobs = timers.filter((timer) => timer.kind === "job");
  const oneOffs = jobs.filter((job) => job.definition.deleteAfterRun).map((job) => ranJobKey(job.id));
  const targetTopics = new Set(jobs.filter((job) => !job.definition.overlap).map((job) => job.definition.topic));
  return [...marksToFire(deadlines, minFireIntervalMs), ...oneOffs, ...Array.from(targetTopics, targetKey)];
}

/** A job that is due, as the tick advances it. */
interface DueJob {
  readonly stored: JobRecord;
  current: JobRecord;
  /** Those that this tick has made included. The record's own count is corrected after the tick. */
  unfinishedFires: number;
}

/** Makes up to `maxBatch` fires, and returns them oldest first. */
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
  let payloadBytes = 0;

  /** Returns whether the job had an occurrence to fire. */
  const fireJob = (job: DueJob): boolean => {
    const overlap = overlapOf(job.current, due.marks);
    const fired = nextFireOf(job.current, overlap, job.unfinishedFires, settings.defaultMode, nowMs);
    if (!fired) return false;
    job.current = fired.job;
    if (!fired.draft.skipReason) job.unfinishedFires++;
    payloadBytes += fired.draft.job?.payloadJson?.length ?? 0;
    drafts.push(fired.draft);
    return true;
  };

  for (const timer of due.timers) {
    if (timer.kind === "deadline") {
      payloadBytes += timer.payloadJson?.length ?? 0;
      drafts.push(fireDeadline(timer, due.marks, settings.minFireIntervalMs, nowMs, changes));
    } else if (timer.kind === "job") {
      const job = { stored: timer, current: refresh(timer, nowMs), unfinishedFires: timer.unfinishedFires };
      dueJobs.push(job);
      fireJob(job);
    } else {
      const draft = fireBatch(timer, due.batchJobs, settings, nowMs, changes);
      if (!draft) continue;
      drafts.push(draft);
      batchesByDraft.set(draft, timer);
    }
  }

  const hasRoom = () => drafts.length < maxBatch && payloadBytes < MAX_READ_BYTES;
  for (let behind = dueJobs; behind.length > 0; ) behind = behind.filter((job) => hasRoom() && fireJob(job));
  for (const job of dueJobs) saveJob(job, due.marks, changes);
  replaceFires(due.unfinished, drafts, nowMs, changes);

  if (dueJobs.length > 0) drafts.sort((a, b) => a.scheduledAtMs - b.scheduledAtMs);
  return drafts.map((draft) => {
    const fire = newFire(nextId(), draft, nowMs);
    changes.fires.push({ before: undefined, after: fire });
    const before = draft.job && batchesByDraft.get(draft);
    if (before) changes.batches.push({ before, after: advanceBatch(before, fire.id, settings.retentionMs, nowMs) });
    return fire;
  });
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
    return draftOf(job, batch.dueAtMs, settings.defaultMode, origin);
  }
  const after = batch.state === "running" ? cancelBatch(batch, settings.retentionMs, nowMs) : undefined;
  changes.batches.push({ before: batch, after });
  return undefined;
}

/** Writes the advanced job or, after its last fire under `deleteAfterRun`, the mark that takes its place. */
function saveJob({ stored, current }: DueJob, marks: MarkSet, changes: Changes): void {
  if (current.nextFireAtMs !== undefined || !current.definition.deleteAfterRun) {
    // A job that its target holds back is still in the due index, and only a changed record is given a new place.
    const isHeld = isHeldBack(current, overlapOf(current, marks), current.unfinishedFires);
    changes.jobs.push({ before: stored, after: isHeld ? { ...current } : current });
    return;
  }
  changes.jobs.push({ before: stored });
  changes.marks.push({ before: marks.get(ranJobKey(current.id)), after: ranJobMark(current) });
}
