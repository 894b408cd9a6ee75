import { toDuration, toTimestamp, toValue } from "../../../core/messages.js";
import {
  type Deadline,
  type Fire,
  FireCause,
  FireState,
  type JobFire,
  JobMode,
  SkipReason,
} from "../../../gen/tocsin/v1/fire_pb.js";
import { idempotencyKeyOf } from "../../engine/idempotency-key.js";
import type * as records from "../../engine/records.js";
import { isOfferable } from "../../engine/records.js";
import { failedAttemptsOf } from "../../engine/rules/failed-attempts.js";

// These are written as literals because `create` costs several times as much, on the hottest path.

export const FIRE_STATES: Record<records.FireState, FireState> = {
  waiting: FireState.WAITING,
  delivered: FireState.DELIVERED,
  done: FireState.DONE,
  failed: FireState.FAILED,
  skipped: FireState.SKIPPED,
};

const SKIP_REASONS: Record<records.SkipReason, SkipReason> = {
  "rate-limited": SkipReason.RATE_LIMITED,
  late: SkipReason.LATE,
  overlap: SkipReason.OVERLAP,
  "job-deleted": SkipReason.JOB_DELETED,
  unanswered: SkipReason.UNANSWERED,
  paused: SkipReason.PAUSED,
  rescheduled: SkipReason.RESCHEDULED,
  withdrawn: SkipReason.WITHDRAWN,
  replaced: SkipReason.REPLACED,
  discarded: SkipReason.DISCARDED,
};

const CAUSES: Record<records.JobOrigin["cause"], FireCause> = {
  schedule: FireCause.SCHEDULE,
  manual: FireCause.MANUAL,
  batch: FireCause.BATCH,
  simulation: FireCause.SIMULATION,
  backfill: FireCause.BACKFILL,
};

export const JOB_MODES: Record<records.JobMode, JobMode> = { live: JobMode.LIVE, test: JobMode.TEST };

export function toDeadline(origin: records.DeadlineOrigin, fireAtMs: number, topic: string): Deadline {
  const { source, runId, claimId, fromManifest } = origin;
  return {
    $typeName: "tocsin.v1.Deadline",
    source,
    runId,
    claimId,
    fireAt: toTimestamp(fireAtMs),
    topic,
    fromManifest,
    payload: toValue(origin.payloadJson),
  };
}

export function toPendingDeadline(record: records.DeadlineRecord): Deadline {
  return toDeadline(record, record.fireAtMs, record.topic);
}

export function toFire(record: records.FireRecord): Fire {
  const fire = toDeliveredFire(record);
  for (const [attempt, endedAtMs, error] of failedAttemptsOf(record)) {
    fire.failedAttempts.push({ $typeName: "tocsin.v1.FailedAttempt", attempt, endedAt: toTimestamp(endedAtMs), error });
  }
  return fire;
}

/** Without its failed attempts, which a subscriber has no use for. */
export function toDeliveredFire(record: records.FireRecord): Fire {
  return {
    $typeName: "tocsin.v1.Fire",
    id: record.id,
    topic: record.topic,
    state: FIRE_STATES[record.state],
    attempt: record.attempt,
    scheduledAt: toTimestamp(record.scheduledAtMs),
    firedAt: toTimestamp(record.firedAtMs),
    error: record.error ?? "",
    result: toValue(record.resultJson),
    skipReason: record.skipReason ? SKIP_REASONS[record.skipReason] : SkipReason.UNSPECIFIED,
    finishedAt: toTimestamp(record.finishedAtMs),
    retryAt: toTimestamp(record.state === "waiting" && !isOfferable(record) ? record.wakeAtMs : undefined),
    handBacks: record.handBacks,
    traceparent: record.traceparent ?? "",
    idempotencyKey: idempotencyKeyOf(record),
    failedAttempts: [],
    timer: record.deadline
      ? { case: "deadline", value: toDeadline(record.deadline, record.scheduledAtMs, record.topic) }
      : { case: "job", value: toJobFire(record.job as records.JobOrigin) },
  };
}

function toJobFire(origin: records.JobOrigin): JobFire {
  return {
    $typeName: "tocsin.v1.JobFire",
    id: origin.id,
    revision: origin.revision,
    payload: toValue(origin.payloadJson),
    missedCount: BigInt(origin.missedCount),
    cause: CAUSES[origin.cause],
    mode: JOB_MODES[origin.mode],
    dryRun: origin.cause === "simulation",
    batchId: origin.batchId ?? "",
    jitter: origin.jitterMs > 0 ? toDuration(origin.jitterMs) : undefined,
    timeout: origin.timeoutMs === undefined ? undefined : toDuration(origin.timeoutMs),
  };
}
