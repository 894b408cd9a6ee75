import { DEFAULT_MAX_ATTEMPTS } from "../../../core/limits.js";
import { isTargetTopic } from "../../../core/targets.js";
import { lastFireKey, type MarkSet, pin } from "../marks.js";
import type { DeadlineRecord, MarkKey } from "../records.js";
import type { Changes } from "../store.js";
import type { FireDraft } from "./new-fire.js";

/** The marks that `fireDeadline` reads. */
export function marksToFire(deadlines: readonly DeadlineRecord[], minFireIntervalMs: number): MarkKey[] {
  const pins = deadlines.filter((deadline) => deadline.watchId !== undefined).map(pin);
  return minFireIntervalMs > 0 ? [...pins, ...deadlines.map(lastFireKey)] : pins;
}

/** Spends a deadline that is due. */
export function fireDeadline(
  deadline: DeadlineRecord,
  marks: MarkSet,
  minFireIntervalMs: number,
  nowMs: number,
  changes: Changes,
): FireDraft {
  const { source, claimId, runId, fromManifest, payloadJson } = deadline;
  changes.deadlines.push({ before: deadline, after: undefined });
  if (deadline.watchId !== undefined && !marks.get(pin(deadline))) changes.marks.push({ after: pin(deadline) });
  const limited = minFireIntervalMs > 0 && isRateLimited(deadline, marks, minFireIntervalMs, nowMs, changes);
  return {
    topic: deadline.topic,
    scheduledAtMs: deadline.fireAtMs,
    maxAttempts: isTargetTopic(deadline.topic) ? undefined : DEFAULT_MAX_ATTEMPTS,
    skipReason: limited ? "rate-limited" : undefined,
    traceparent: deadline.traceparent,
    deadline: { source, claimId, runId, fromManifest, payloadJson },
    job: undefined,
  };
}

function isRateLimited(
  deadline: DeadlineRecord,
  marks: MarkSet,
  intervalMs: number,
  nowMs: number,
  changes: Changes,
): boolean {
  const key = lastFireKey(deadline);
  const before = marks.get(key);
  const sinceMs = before ? nowMs - Number(before.value) : Number.POSITIVE_INFINITY;
  // A last fire in the future means that the clock stepped back. In doubt, deliver.
  if (sinceMs >= 0 && sinceMs < intervalMs) return true;
  changes.marks.push({ before, after: { ...key, value: String(nowMs), expiresAtMs: nowMs + intervalMs } });
  return false;
}
