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
import type { Repeats, SubscribeResponse } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { idempotencyKeyOf } from "../../engine/idempotency-key.js";
import type * as records from "../../engine/records.js";
import { isOfferable, payloadJsonOf } from "../../engine/records.js";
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

/** Delivered fires, of which those that repeat the one before are given by their names alone. */
export function toRepeatedFires(delivered: readonly records.FireRecord[]): SubscribeResponse {
  const response: SubscribeResponse = { $typeName: "tocsin.v1.SubscribeResponse", fires: [], repeats: [] };
  let first: records.FireRecord | undefined;
  let repeats: Repeats | undefined;
  for (const record of delivered) {
    if (!first || !isRepeat(first, record)) {
      response.fires.push(toDeliveredFire(record));
      first = record;
      repeats = undefined;
      continue;
    }
    if (!repeats) {
      const after = response.fires.length - 1;
      repeats = { $typeName: "tocsin.v1.Repeats", after, ids: [], idempotencyKeys: [], names: [] };
      response.repeats.push(repeats);
    }
    repeats.ids.push(record.id);
    repeats.idempotencyKeys.push(idempotencyKeyOf(record));
    repeats.names.push(record.deadline ? record.deadline.claimId : (record.job as records.JobOrigin).id);
  }
  return response;
}

/** Whether `toDeliveredFire` gives both the same but for their names, and no JSON value that they would have to share. */
function isRepeat(a: records.FireRecord, b: records.FireRecord): boolean {
  return (
    a.scheduledAtMs === b.scheduledAtMs &&
    a.firedAtMs === b.firedAtMs &&
    a.topic === b.topic &&
    a.attempt === b.attempt &&
    a.handBacks === b.handBacks &&
    a.error === b.error &&
    a.traceparent === b.traceparent &&
    (a.resultJson ?? b.resultJson ?? payloadJsonOf(a) ?? payloadJsonOf(b)) === undefined &&
    (a.deadline ? hasSameSource(a.deadline, b.deadline) : runsAlike(a.job as records.JobOrigin, b.job))
  );
}

function hasSameSource(a: records.DeadlineOrigin, b: records.DeadlineOrigin | undefined): boolean {
  return a.source === b?.source && a.runId === b.runId && a.fromManifest === b.fromManifest;
}

function runsAlike(a: records.JobOrigin, b: records.JobOrigin | undefined): boolean {
  return (
    a.revision === b?.revision &&
    a.missedCount === b.missedCount &&
    a.cause === b.cause &&
    a.mode === b.mode &&
    a.batchId === b.batchId &&
    a.jitterMs === b.jitterMs &&
    a.timeoutMs === b.timeoutMs
  );
}
