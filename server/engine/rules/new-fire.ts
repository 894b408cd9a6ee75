import type { DeadlineOrigin, FireRecord, JobOrigin, SkipReason } from "../records.js";

/** What a rule decides about a fire, before it has an id. */
export interface FireDraft {
  readonly topic: string;
  readonly scheduledAtMs: number;
  readonly maxAttempts: number | undefined;
  readonly skipReason: SkipReason | undefined;
  readonly traceparent: string | undefined;
  readonly deadline: DeadlineOrigin | undefined;
  readonly job: JobOrigin | undefined;
}

export function newFire(id: string, draft: FireDraft, nowMs: number): FireRecord {
  return {
    id,
    topic: draft.topic,
    state: draft.skipReason ? "skipped" : "waiting",
    scheduledAtMs: draft.scheduledAtMs,
    firedAtMs: nowMs,
    attempt: 0,
    maxAttempts: draft.maxAttempts,
    forgivenAttempts: 0,
    handBacks: 0,
    answered: false,
    wakeAtMs: undefined,
    holder: undefined,
    ackTimeoutMs: undefined,
    finishedAtMs: draft.skipReason ? nowMs : undefined,
    error: undefined,
    resultJson: undefined,
    skipReason: draft.skipReason,
    traceparent: draft.traceparent,
    deadline: draft.deadline,
    job: draft.job,
    lostAttempts: 0,
    waitMs: undefined,
    failedAttemptsJson: undefined,
  };
}
