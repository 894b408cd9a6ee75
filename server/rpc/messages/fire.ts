import { type Deadline, type Fire, FireState, SkipReason } from "../../../gen/tocsin/v1/fire_pb.js";
import type * as records from "../../engine/records.js";
import { toTimestamp } from "./time.js";
import { toValue } from "./value.js";

// These are written as literals because `create` costs several times as much, on the hottest path.

export const FIRE_STATES: Record<records.FireState, FireState> = {
  waiting: FireState.WAITING,
  delivered: FireState.DELIVERED,
  done: FireState.DONE,
  failed: FireState.FAILED,
  skipped: FireState.SKIPPED,
};

const SKIP_REASONS: Partial<Record<records.SkipReason, SkipReason>> = {
  "rate-limited": SkipReason.RATE_LIMITED,
};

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
  };
}

export function toPendingDeadline(record: records.DeadlineRecord): Deadline {
  return toDeadline(record, record.fireAtMs, record.topic);
}

export function toFire(record: records.FireRecord): Fire {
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
    skipReason: (record.skipReason && SKIP_REASONS[record.skipReason]) ?? SkipReason.UNSPECIFIED,
    finishedAt: toTimestamp(record.finishedAtMs),
    retryAt: toTimestamp(record.state === "waiting" ? record.wakeAtMs : undefined),
    handBacks: record.handBacks,
    timer: record.deadline
      ? { case: "deadline", value: toDeadline(record.deadline, record.scheduledAtMs, record.topic) }
      : { case: undefined },
  };
}
