import { type Backlog, occurrencesOf, plan, spend } from "../../../core/job/occurrences.js";
import { TARGET_DEFAULTS } from "../../../core/targets.js";
import { type MarkSet, targetIn, targetKey } from "../marks.js";
import type { JobMode, JobOrigin, JobRecord, SkipReason } from "../records.js";
import { backfillRoom, runsOneAtATime, withBackfills } from "./backfill.js";
import { backlogOf, jitterOf } from "./jitter.js";
import type { FireDraft } from "./new-fire.js";

// What a job does when it is due. Its catch-up policy says how many of the occurrences that are due one fire stands
// for, and its overlap policy whether that fire runs, is skipped or has to wait while an earlier one is unfinished.

/** Even under `overlap: allow`, so that a job with no subscriber cannot fill the disk. */
const MAX_UNFINISHED_FIRES = 1000;
const LATE_AFTER_MS = 60_000;
/** A longer backlog that overlaps is one record, or a long downtime would fill the disk with skips. */
const MAX_SINGLE_SKIPS = 1000;

/** Whether the overlap policy makes the job wait. */
export function isHeldBack(job: JobRecord, overlap: Overlap | undefined, unfinishedFires: number): boolean {
  if (overlap === "replace") return false;
  const all = overlapping(job, unfinishedFires);
  const backfilled = job.backfills?.unfinishedFires ?? 0;
  // An occurrence is not skipped for a backfill's fire, but waits for it.
  if (overlap === "skip") return backfilled > 0 && all <= backfilled;
  return overlap === "wait" ? all >= 1 : all - backfilled >= MAX_UNFINISHED_FIRES;
}

/** Whether a backfill may make a fire, beside the `madeFires` that it has made in this tick. */
export function mayBackfill(
  job: JobRecord,
  overlap: Overlap | undefined,
  unfinishedFires: number,
  madeFires = 0,
): boolean {
  return backfillRoom(job, overlap, overlapping(job, unfinishedFires - madeFires)) > madeFires;
}

/** A fire that was made on a wrong clock, and waits for its time, does not count as overlap. */
function overlapping({ rewind }: JobRecord, unfinishedFires: number): number {
  return unfinishedFires - (rewind?.earlyFireId ? 1 : 0);
}

export type Overlap = NonNullable<JobRecord["definition"]["overlap"]>;

/** The job's own policy, or else its target's. A target that no worker has declared yet allows overlap. */
export function overlapOf({ definition }: JobRecord, marks: MarkSet): Overlap {
  if (definition.overlap) return definition.overlap;
  const mark = marks.get(targetKey(definition.topic));
  return mark ? TARGET_DEFAULTS[targetIn(mark).kind].overlap : "allow";
}

export interface JobFired {
  /** Advanced past the occurrences that the fire stands for. */
  readonly job: JobRecord;
  readonly draft: FireDraft;
}

/** The job's next fire, if one is due. */
export function nextFireOf(
  job: JobRecord,
  overlap: Overlap,
  unfinishedFires: number,
  defaultMode: JobMode,
  nowMs: number,
): JobFired | undefined {
  const { definition, nextFireAtMs: firstMs } = job;
  if (firstMs === undefined || job.paused || isHeldBack(job, overlap, unfinishedFires)) return undefined;
  const lateAfterMs = definition.lateAfterMs ?? (definition.catchUp === "skip" ? LATE_AFTER_MS : undefined);
  // The time that an occurrence has waited for a backfill's fire does not make it late.
  const freeFromMs = runsOneAtATime(overlap) ? Math.min(job.backfills?.turnFromMs ?? 0, nowMs) : 0;
  const hasWaited = firstMs <= freeFromMs;
  // Under `replace`, each occurrence of a backlog would only take the place of the one before.
  const takesLatest =
    definition.catchUp === "once" || overlap === "replace" || (definition.catchUp === "skip" && hasWaited);
  const overlaps = overlap === "skip" && overlapping(job, unfinishedFires) > 0;
  const first = { count: 1, lastMs: firstMs };
  // Counting costs time for each day of the backlog, which a job that takes it one by one must not pay for each fire.
  const needsCount = takesLatest || overlaps;
  if (firstMs + jitterOf(job, firstMs) > nowMs) return undefined;
  const due = (needsCount && backlogOf(job, firstMs, nowMs)) || first;
  const fireFor = ({ lastMs }: Backlog, missedCount: number, skipReason: SkipReason | undefined): JobFired => {
    const turned = job.backfills ? withBackfills(job, { turnFromMs: undefined }) : job;
    const ran = skipReason ? turned : { ...turned, runCount: job.runCount + 1, lastRunAtMs: lastMs };
    const jitterMs = jitterOf(job, lastMs);
    // Nor does the time that its fire spends in the queue behind a backfill's.
    const mayBeLate = lateAfterMs !== undefined && !job.backfills?.unfinishedFires;
    const deliverByMs = mayBeLate ? Math.max(lastMs + jitterMs, freeFromMs) + lateAfterMs : undefined;
    const origin = { cause: "schedule", missedCount, jitterMs, deliverByMs } as const;
    return {
      job: plan(spend(ran, lastMs), occurrencesOf(job).nextAfter(lastMs), nowMs),
      draft: { ...draftOf(job, lastMs, defaultMode, origin), skipReason },
    };
  };

  const late =
    lateAfterMs !== undefined && nowMs - freeFromMs > lateAfterMs && backlogOf(job, firstMs, nowMs - lateAfterMs - 1);
  // A late fire counts every occurrence as missed. Any other stands for its own, and counts only those before it.
  if (late) return fireFor(late, late.count, "late");
  const asOne = takesLatest || (overlaps && due.count > MAX_SINGLE_SKIPS);
  const taken = asOne ? due : first;
  return fireFor(taken, taken.count - 1, overlaps ? "overlap" : undefined);
}

/** A fire of the job as it is defined now. */
export function draftOf(
  job: JobRecord,
  scheduledAtMs: number,
  defaultMode: JobMode,
  origin: Pick<JobOrigin, "cause"> &
    Partial<Pick<JobOrigin, "missedCount" | "jitterMs" | "batchId" | "runKey" | "deliverByMs">>,
): FireDraft {
  const { id, incarnation, revision, traceparent, lineage } = job;
  const { topic, maxAttempts, payloadJson, mode = defaultMode } = job.definition;
  const { timeoutMs, firstRetryDelayMs, longestRetryDelayMs } = job.definition;
  const { cause, missedCount = 0, jitterMs = 0, batchId, runKey, deliverByMs } = origin;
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
      deliverByMs,
      timeoutMs,
      firstRetryDelayMs,
      longestRetryDelayMs,
      lineage,
      ticket: undefined,
    },
  };
}
