import { storedSchedule } from "../jobs/job-schedule.js";
import type { JobMode, JobOrigin, JobRecord, SkipReason } from "../records.js";
import type { FireDraft } from "./new-fire.js";
import { allowed, type Backlog, backlogOf, jitterOf } from "./occurrences.js";

const MAX_UNFINISHED_FIRES = 1000;
const LATE_AFTER_MS = 60_000;
/** A longer backlog that overlaps is one record, or a long downtime would fill the disk with skips. */
const MAX_SINGLE_SKIPS = 1000;

/** Whether the overlap policy makes the job wait. */
export function isHeldBack({ definition: { overlap } }: JobRecord, unfinishedFires: number): boolean {
  return overlap !== "skip" && unfinishedFires >= (overlap === "wait" ? 1 : MAX_UNFINISHED_FIRES);
}

export interface Turn {
  /** Advanced past the occurrences that the fire stands for. */
  readonly job: JobRecord;
  readonly draft: FireDraft;
}

/** The job's next fire, if one is due. */
export function takeTurn(
  job: JobRecord,
  unfinishedFires: number,
  defaultMode: JobMode,
  nowMs: number,
): Turn | undefined {
  const { definition, nextFireAtMs: firstMs } = job;
  if (firstMs === undefined || job.paused || isHeldBack(job, unfinishedFires)) return undefined;
  const overlaps = definition.overlap === "skip" && unfinishedFires > 0;
  const first = { count: 1, lastMs: firstMs };
  // Counting costs time for each day of the backlog, which a job that takes it one by one must not pay at every turn.
  const needsCount = definition.catchUp === "once" || overlaps;
  const due = needsCount ? backlogOf(job, firstMs, nowMs) : firstMs + jitterOf(job, firstMs) <= nowMs && first;
  if (!due) return undefined;
  const turn = ({ lastMs }: Backlog, missedCount: number, skipReason: SkipReason | undefined): Turn => {
    const runCount = job.runCount + (skipReason ? 0 : 1);
    const nextFireAtMs = allowed(storedSchedule(definition.schedule).nextAfter(lastMs), definition, runCount);
    const lastRunAtMs = skipReason ? job.lastRunAtMs : lastMs;
    const origin = { cause: "schedule", missedCount, jitterMs: jitterOf(job, lastMs) } as const;
    return {
      job: { ...job, runCount, nextFireAtMs, lastRunAtMs, lastOccurrenceMs: lastMs },
      draft: { ...draftOf(job, lastMs, defaultMode, origin), skipReason },
    };
  };

  const late = definition.catchUp === "skip" && backlogOf(job, firstMs, nowMs - LATE_AFTER_MS - 1);
  if (late) return turn(late, late.count, "late");
  const asOne = definition.catchUp === "once" || (overlaps && due.count > MAX_SINGLE_SKIPS);
  const taken = asOne ? due : first;
  return turn(taken, taken.count - 1, overlaps ? "overlap" : undefined);
}

/** A fire of the job as it is defined now. */
export function draftOf(
  job: JobRecord,
  scheduledAtMs: number,
  defaultMode: JobMode,
  origin: Pick<JobOrigin, "cause"> & Partial<Pick<JobOrigin, "missedCount" | "jitterMs" | "batchId" | "runKey">>,
): FireDraft {
  const { id, incarnation, revision, traceparent } = job;
  const { topic, maxAttempts, payloadJson, mode = defaultMode } = job.definition;
  const { cause, missedCount = 0, jitterMs = 0, batchId, runKey } = origin;
  return {
    topic,
    scheduledAtMs,
    maxAttempts,
    skipReason: undefined,
    traceparent,
    deadline: undefined,
    job: {
      id,
      incarnation,
      revision,
      payloadJson,
      missedCount,
      jitterMs,
      cause,
      mode,
      batchId,
      orphaned: false,
      runKey,
    },
  };
}
