import { DEFAULT_MAX_ATTEMPTS } from "../../../core/limits.js";
import { amend, copyOf, type FireRecord, isDryRun, isUnfinished, isUntouched, type SkipReason } from "../records.js";
import { withFailedAttempt } from "./failed-attempts.js";

// Each rule takes a fire to its next state, and returns the same record when nothing changes.

const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 5 * 60_000;

export interface Ack {
  readonly fireId: string;
  /** Absent: the current one. */
  readonly attempt?: number | undefined;
  readonly handBacks?: number | undefined;
  readonly error?: string | undefined;
  readonly permanent?: boolean | undefined;
  readonly resultJson?: string | undefined;
  readonly retryAfterMs?: number | undefined;
  /** With an error: the least wait before the next attempt. */
  readonly backoffMs?: number | undefined;
  /** A success or a permanent error that holds whatever has become of the fire since, unless it is done. */
  readonly conclusive?: boolean | undefined;
}

/**
 * What a fire needs of its subscriber, so that a crash fails no fire but the one that caused it.
 *
 * - `alone`: it may be what crashes or freezes subscribers, so nothing else may be held beside it. One lost attempt
 *   is everyday life, and makes a fire a suspect only when its next is its last.
 * - `slot`: it has one attempt left, which it must not lose while it stands unstarted in a subscriber's queue.
 */
export type Need = "room" | "slot" | "alone";

/** For a fire that is waiting, or that has just been offered. */
export function needOf(fire: FireRecord): Need {
  const attemptsLeft =
    maxAttemptsOf(fire) - (fire.attempt - fire.forgivenAttempts) + (fire.state === "delivered" ? 1 : 0);
  if (fire.lostAttempts >= (attemptsLeft > 1 ? 2 : 1)) return "alone";
  return attemptsLeft > 1 || isDryRun(fire) ? "room" : "slot";
}

/** What becomes of a waiting fire that must not be delivered now. Nothing if it may be. */
export function withhold(fire: FireRecord, nowMs: number): FireRecord | undefined {
  const { job } = fire;
  if (job && job.cause !== "schedule") return undefined;
  // The clock has stepped back since the tick: by the time that it shows now, this would be early.
  const dueAtMs = fire.scheduledAtMs + (job?.jitterMs ?? 0);
  if (nowMs < dueAtMs) return amend(fire, { wakeAtMs: dueAtMs, waitMs: undefined });
  if (job?.deliverByMs === undefined || nowMs <= job.deliverByMs || !isUntouched(fire)) return undefined;
  return skip(amend(fire, { job: { ...job, missedCount: job.missedCount + 1 } }), "late", nowMs);
}

/** Takes a waiting fire out of its queue for a while. */
export function postpone(fire: FireRecord, delayMs: number, nowMs: number): FireRecord {
  return wait(fire, delayMs, nowMs);
}

export function offer(fire: FireRecord, holder: string, ackTimeoutMs: number, nowMs: number): FireRecord {
  const offered = copyOf(fire);
  offered.state = "delivered";
  offered.attempt++;
  offered.answered = false;
  offered.holder = holder;
  offered.ackTimeoutMs = ackTimeoutMs;
  offered.wakeAtMs = nowMs + ackTimeoutMs;
  offered.waitMs = undefined;
  return offered;
}

export function acknowledge(fire: FireRecord, ack: Ack, nowMs: number): FireRecord {
  if (ack.conclusive) return conclude(fire, ack, nowMs);
  const { error, resultJson, retryAfterMs } = ack;
  if (error === undefined && retryAfterMs === undefined) {
    return isUnfinished(fire) || fire.state === "failed" ? succeed(fire, resultJson, nowMs) : fire;
  }
  const isCurrent =
    (ack.attempt ?? fire.attempt) === fire.attempt && (ack.handBacks ?? fire.handBacks) === fire.handBacks;
  // The fire has failed for want of this very answer, which says more than that none came.
  if (fire.state === "failed" && isCurrent && !fire.answered && error !== undefined) {
    return amend(fire, failureOf(fire, ack, nowMs));
  }
  if (!isUnfinished(fire) || !isCurrent) return fire;
  // A fire that only Tick has returned has no attempts to tell a repeated ack by; giving up is always new.
  if (fire.answered && !(ack.permanent && fire.attempt === 0)) return fire;
  // A subscriber that asks for a delay has looked at the fire and lived. One that is closing hands it back with none.
  if (retryAfterMs) return handBack(amend(fire, { lostAttempts: 0 }), retryAfterMs, nowMs);
  if (retryAfterMs === 0) return handBack(fire, 0, nowMs);
  const answer = failureOf(fire, ack, nowMs);
  if (ack.permanent || isLastAttempt(fire)) return finish(fire, "failed", answer, nowMs);
  return wait(amend(fire, answer), Math.max(backoffMs(fire), ack.backoffMs ?? 0), nowMs);
}

/** What an ack with an error changes in any fire that takes it. */
function failureOf(fire: FireRecord, { attempt, error = "", resultJson }: Ack, nowMs: number): Partial<FireRecord> {
  const failedAttemptsJson = withFailedAttempt(fire, error, nowMs, attempt);
  return { answered: true, lostAttempts: 0, error, resultJson, failedAttemptsJson };
}

function conclude(fire: FireRecord, ack: Ack, nowMs: number): FireRecord {
  const { error, resultJson } = ack;
  const hasFailed = fire.state === "failed" || fire.skipReason === "discarded";
  const isRepeat = hasFailed && fire.answered && fire.error === error && fire.resultJson === resultJson;
  if (fire.state === "done" || isRepeat) return fire;
  const ran = amend(fire, { skipReason: undefined });
  if (error === undefined) return succeed(ran, resultJson, nowMs);
  return finish(ran, "failed", failureOf(fire, ack, nowMs), nowMs);
}

/** Takes back a delivered fire as if it had never been offered. */
export function handBack(fire: FireRecord, delayMs: number, nowMs: number): FireRecord {
  const attempt = Math.max(fire.forgivenAttempts, fire.attempt - 1);
  return wait(amend(fire, { attempt, handBacks: fire.handBacks + 1, answered: true }), delayMs, nowMs);
}

/** Takes back a delivered fire whose subscriber has died, left or fallen silent, which may be the fire's doing. */
export function lose(fire: FireRecord, cause: string, nowMs: number): FireRecord {
  return release(amend(fire, { lostAttempts: fire.lostAttempts + 1 }), cause, nowMs);
}

/** Takes back a delivered fire that got no answer. The attempt is used up. */
export function release(fire: FireRecord, cause: string, nowMs: number): FireRecord {
  const lost = amend(fire, {
    failedAttemptsJson: withFailedAttempt(fire, `${cause} before it was acknowledged`, nowMs),
  });
  if (!isLastAttempt(fire)) return wait(lost, 0, nowMs);
  return finish(lost, "failed", { error: `${cause} before its last attempt was acknowledged` }, nowMs);
}

/** For a fire whose `wakeAtMs` has come. */
export function wake(fire: FireRecord, nowMs: number): FireRecord {
  return fire.state === "delivered" ? lose(fire, "the ack timeout passed", nowMs) : wait(fire, 0, nowMs);
}

export function isHeld(fire: FireRecord, attempt: number | undefined): boolean {
  return fire.state === "delivered" && (attempt ?? fire.attempt) === fire.attempt;
}

export function extend(fire: FireRecord, ackTimeoutMs: number | undefined, nowMs: number): FireRecord {
  return amend(fire, { wakeAtMs: nowMs + (ackTimeoutMs ?? fire.ackTimeoutMs ?? 0), waitMs: ackTimeoutMs });
}

/** For a failed fire. */
export function recover(fire: FireRecord, resultJson: string | undefined, nowMs: number): FireRecord {
  if (resultJson !== undefined) return succeed(fire, resultJson, nowMs);
  const job = fire.job && { ...fire.job, orphaned: false, ticket: undefined };
  return amend(fire, {
    state: "waiting",
    forgivenAttempts: fire.attempt,
    answered: true,
    finishedAtMs: undefined,
    job,
  });
}

/** For an unfinished fire of a job that is being deleted. */
export function orphan(fire: FireRecord, nowMs: number): FireRecord {
  if (fire.state === "waiting") return skip(fire, "job-deleted", nowMs);
  return amend(fire, { job: fire.job && { ...fire.job, orphaned: true } });
}

export function skip(fire: FireRecord, skipReason: SkipReason, nowMs: number): FireRecord {
  return finish(fire, "skipped", { skipReason }, nowMs);
}

function isLastAttempt(fire: FireRecord): boolean {
  return fire.attempt - fire.forgivenAttempts >= maxAttemptsOf(fire);
}

function maxAttemptsOf(fire: FireRecord): number {
  return fire.maxAttempts ?? DEFAULT_MAX_ATTEMPTS;
}

function backoffMs(fire: FireRecord): number {
  const earlierFailures = Math.max(0, fire.attempt - fire.forgivenAttempts - 1);
  const firstMs = fire.job?.firstRetryDelayMs ?? FIRST_BACKOFF_MS;
  return Math.min(fire.job?.longestRetryDelayMs ?? Math.max(firstMs, MAX_BACKOFF_MS), firstMs * 2 ** earlierFailures);
}

function wait(fire: FireRecord, delayMs: number, nowMs: number): FireRecord {
  if (fire.job?.orphaned) return skip(fire, "job-deleted", nowMs);
  if (isDryRun(fire)) return skip(fire, "unanswered", nowMs);
  const [wakeAtMs, waitMs] = delayMs > 0 ? [nowMs + delayMs, delayMs] : [];
  return amend(fire, { state: "waiting", holder: undefined, ackTimeoutMs: undefined, wakeAtMs, waitMs });
}

function succeed(fire: FireRecord, resultJson: string | undefined, nowMs: number): FireRecord {
  const done = endedCopy(fire, "done", nowMs);
  done.answered = true;
  done.error = undefined;
  done.resultJson = resultJson;
  return done;
}

function finish(
  fire: FireRecord,
  state: "failed" | "skipped",
  outcome: Partial<FireRecord>,
  nowMs: number,
): FireRecord {
  return Object.assign(endedCopy(fire, state, nowMs), outcome);
}

function endedCopy(fire: FireRecord, state: FireRecord["state"], nowMs: number): ReturnType<typeof copyOf> {
  const ended = copyOf(fire);
  ended.state = state;
  ended.holder = undefined;
  ended.ackTimeoutMs = undefined;
  ended.wakeAtMs = undefined;
  ended.waitMs = undefined;
  ended.finishedAtMs = nowMs;
  return ended;
}
