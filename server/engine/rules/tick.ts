import { type MarkSet, ranJobKey } from "../marks.js";
import type { BatchRecord, FireRecord, JobRecord, MarkKey, Timer } from "../records.js";
import type { Settings } from "../settings.js";
import { type Changes, MAX_READ_BYTES } from "../store.js";
import { advanceBatch, cancelBatch } from "./batch.js";
import { ranJobMark } from "./define-job.js";
import { fireDeadline, marksToFire } from "./fire-deadline.js";
import { draftOf, takeTurn } from "./fire-job.js";
import { type FireDraft, newFire } from "./new-fire.js";
import { refresh } from "./replan.js";

export interface Due {
  /** Oldest first. */
  readonly timers: readonly Timer[];
  /** The jobs that the due batches run. */
  readonly batchJobs: readonly JobRecord[];
  readonly marks: MarkSet;
}

/** The marks that `tick` reads. */
export function marksToTick(timers: readonly Timer[], { minFireIntervalMs }: Settings): MarkKey[] {
  const deadlines = timers.filter((timer) => timer.kind === "deadline");
  const oneOffs = timers.filter((timer) => timer.kind === "job").filter((job) => job.definition.deleteAfterRun);
  return [...marksToFire(deadlines, minFireIntervalMs), ...oneOffs.map((job) => ranJobKey(job.id))];
}

interface Player {
  readonly before: JobRecord;
  job: JobRecord;
  unfinishedFires: number;
}

/** Makes up to `maxBatch` fires: one for each timer, then more for the jobs with a backlog, in turns. */
export function tick(
  due: Due,
  maxBatch: number,
  settings: Settings,
  nextId: () => string,
  nowMs: number,
  changes: Changes,
): FireRecord[] {
  const drafts: FireDraft[] = [];
  const players: Player[] = [];
  const batches = new Map<FireDraft, BatchRecord>();
  let payloadBytes = 0;
  const play = (player: Player): boolean => {
    const turn = takeTurn(player.job, player.unfinishedFires, settings.defaultMode, nowMs);
    if (!turn) return false;
    player.job = turn.job;
    if (!turn.draft.skipReason) player.unfinishedFires++;
    payloadBytes += turn.draft.job?.payloadJson?.length ?? 0;
    drafts.push(turn.draft);
    return true;
  };

  for (const timer of due.timers) {
    if (timer.kind === "deadline") {
      drafts.push(fireDeadline(timer, due.marks, settings.minFireIntervalMs, nowMs, changes));
    } else if (timer.kind === "job") {
      const player = { before: timer, job: refresh(timer, nowMs), unfinishedFires: timer.unfinishedFires };
      players.push(player);
      play(player);
    } else {
      const job = due.batchJobs.find(({ incarnation }) => incarnation === timer.jobIncarnation);
      if (timer.state !== "running") changes.batches.push({ before: timer });
      else if (!job) changes.batches.push({ before: timer, after: cancelBatch(timer, settings.retentionMs, nowMs) });
      else {
        const origin = { cause: "batch", batchId: timer.id, runKey: `${timer.id}:${timer.fireIds.length}` } as const;
        const draft = draftOf(job, timer.dueAtMs, settings.defaultMode, origin);
        batches.set(draft, timer);
        drafts.push(draft);
      }
    }
  }
  for (let active = players; active.length > 0; ) {
    active = active.filter((player) => drafts.length < maxBatch && payloadBytes < MAX_READ_BYTES && play(player));
  }
  for (const player of players) record(player, due.marks, changes);

  if (players.length > 0) drafts.sort((a, b) => a.scheduledAtMs - b.scheduledAtMs);
  return drafts.map((draft) => {
    const fire = newFire(nextId(), draft, nowMs);
    changes.fires.push({ before: undefined, after: fire });
    const batch = draft.job && batches.get(draft);
    if (batch)
      changes.batches.push({ before: batch, after: advanceBatch(batch, fire.id, settings.retentionMs, nowMs) });
    return fire;
  });
}

function record({ before, job }: Player, marks: MarkSet, changes: Changes): void {
  if (job.nextFireAtMs !== undefined || !job.definition.deleteAfterRun) {
    changes.jobs.push({ before, after: job });
    return;
  }
  changes.jobs.push({ before });
  changes.marks.push({ before: marks.get(ranJobKey(job.id)), after: ranJobMark(job) });
}
