import assert from "node:assert/strict";

export function isUnfinished({ state }) {
  return state === "waiting" || state === "delivered";
}

/** The rules of "Fires" and "Retention" in docs/concepts.md. */
export class Fires {
  /** Oldest first. */
  byId = new Map();
  #usedIds = new Set();
  /** Hears of each fire whose state has changed. */
  onChange;
  #settings;

  constructor(settings) {
    this.#settings = settings;
  }

  where(isWanted) {
    return [...this.byId.values()].filter(isWanted);
  }

  add({ maxAttempts = 20, ...origin }, nowMs) {
    assert(!this.#usedIds.has(origin.id), `one occurrence, one fire: the id ${origin.id} is used again`);
    this.#usedIds.add(origin.id);
    // `attempt` is what subscribers see; `used` starts again when the fire is recovered.
    const fire = { ...origin, maxAttempts, state: "waiting", attempt: 0, used: 0, handBacks: 0, lost: 0 };
    this.byId.set(fire.id, fire);
    if (fire.skipReason) finish(fire, "skipped", nowMs);
  }

  deliver(fire, delivery, nowMs) {
    assert(fire.dueAtMs <= nowMs, `never early: ${fire.id} is delivered before its time`);
    assert(fire.used < fire.maxAttempts, `at most once: ${fire.id} is delivered with no attempt left`);
    assert(!isStale(fire, nowMs), `${fire.id} is delivered although it is late under catchUp: skip`);
    const waitMs = delivery.subscriber.ackTimeoutMs;
    Object.assign(fire, { state: "delivered", delivery, untilMs: nowMs + waitMs, waitMs, answered: false });
    fire.attempt++;
    fire.used++;
  }

  /** Returns the ids of no fire. */
  ack({ acks }, nowMs) {
    for (const ack of acks) if (this.byId.has(ack.fireId)) this.#acknowledge(this.byId.get(ack.fireId), ack, nowMs);
    return acks.map(({ fireId }) => fireId).filter((id) => !this.byId.has(id));
  }

  /** Returns the id if the fire is not held under that attempt. */
  extend({ fireId, attempt, ackTimeoutMs }, nowMs) {
    const fire = this.byId.get(fireId);
    if (fire?.state !== "delivered" || (attempt ?? fire.attempt) !== fire.attempt) return [fireId];
    fire.waitMs = ackTimeoutMs ?? fire.delivery.subscriber.ackTimeoutMs;
    fire.untilMs = nowMs + fire.waitMs;
    return [];
  }

  recover({ fireId, resultJson }, nowMs) {
    const fire = this.byId.get(fireId);
    if (fire?.state !== "failed") return fire ? "failed_precondition" : "not_found";
    fire.isInLine = false;
    if (resultJson) succeed(fire, resultJson, nowMs);
    else Object.assign(fire, { state: "waiting", used: 0, answered: true, orphaned: false, finishedAtMs: undefined });
    return fire.state;
  }

  orphan(fire, nowMs) {
    fire.orphaned = true;
    if (fire.state === "waiting") wait(fire, 0, nowMs);
  }

  /** Judges a fire that a round did not deliver. */
  withhold(fire, nowMs) {
    if (nowMs < fire.dueAtMs) return void Object.assign(fire, { untilMs: fire.dueAtMs, waitMs: undefined });
    assert(isStale(fire, nowMs), `${fire.id} is withheld although it is due and not late`);
    finish(Object.assign(fire, { skipReason: "late", missedCount: fire.missedCount + 1 }), "skipped", nowMs);
  }

  skip(fire, skipReason, nowMs) {
    finish(Object.assign(fire, { skipReason }), "skipped", nowMs);
  }

  /** A backoff or an ack timeout starts again, since the clock was set back. */
  rewind(fire, nowMs) {
    assert(fire.untilMs > nowMs + fire.waitMs, `${fire.id} is woken sooner although the clock was not set back`);
    fire.untilMs = nowMs + fire.waitMs;
  }

  /** Tells `onChange` of what a transaction does. */
  observe(transact, nowMs) {
    const states = new Map(this.where(() => true).map((fire) => [fire, fire.state]));
    transact();
    for (const [fire, state] of states) if (fire.state !== state) this.onChange(fire, state, nowMs);
  }

  /** The attempt counts. */
  release(fire, delayMs, nowMs) {
    if (fire.used >= fire.maxAttempts) finish(fire, "failed", nowMs);
    else wait(fire, delayMs, nowMs);
  }

  /** The attempt does not count. */
  handBack(fire, delayMs, nowMs) {
    if (fire.used > 0) Object.assign(fire, { used: fire.used - 1, attempt: fire.attempt - 1 });
    Object.assign(fire, { handBacks: fire.handBacks + 1, answered: true });
    wait(fire, delayMs, nowMs);
  }

  wake(nowMs) {
    for (const fire of this.where(({ untilMs }) => untilMs <= nowMs)) {
      if (fire.state === "delivered") this.release(Object.assign(fire, { lost: fire.lost + 1 }), 0, nowMs);
      else fire.untilMs = undefined;
    }
  }

  prune(nowMs) {
    const { retentionMs, failedRetentionMs = Infinity } = this.#settings;
    const isOld = (fire) => fire.finishedAtMs + (fire.state === "failed" ? failedRetentionMs : retentionMs) <= nowMs;
    for (const { id } of this.where(isOld)) this.byId.delete(id);
  }

  #conclude(fire, { error, resultJson }, nowMs) {
    const hasFailed = fire.state === "failed" || fire.skipReason === "discarded";
    const isRepeat = hasFailed && fire.answered && fire.error === error && fire.resultJson === resultJson;
    if (fire.state === "done" || isRepeat) return;
    Object.assign(fire, { skipReason: undefined, answered: true, lost: 0, error, resultJson });
    finish(fire, error === undefined ? "done" : "failed", nowMs);
  }

  #acknowledge(fire, ack, nowMs) {
    if (ack.conclusive) return this.#conclude(fire, ack, nowMs);
    const { attempt = fire.attempt, handBacks = fire.handBacks, error, permanent, resultJson, retryAfterMs } = ack;
    if (error === undefined && retryAfterMs === undefined) {
      if (isUnfinished(fire) || fire.state === "failed") succeed(fire, resultJson, nowMs);
      return;
    }
    const isOutdated = attempt !== fire.attempt || handBacks !== fire.handBacks;
    const isRepeat = fire.answered && !(permanent && fire.attempt === 0);
    const explainsFailure = fire.state === "failed" && !isOutdated && !fire.answered && error !== undefined;
    if (explainsFailure) Object.assign(fire, { answered: true, lost: 0, error, resultJson });
    if (!isUnfinished(fire) || isOutdated || isRepeat) return;
    fire.answered = true;
    if (retryAfterMs > 0) fire.lost = 0;
    if (retryAfterMs !== undefined) return this.handBack(fire, retryAfterMs, nowMs);
    Object.assign(fire, { lost: 0, error, resultJson });
    if (permanent) finish(fire, "failed", nowMs);
    else this.release(fire, Math.max(backoffMs(fire), ack.backoffMs ?? 0), nowMs);
  }
}

function backoffMs({ firstRetryDelayMs = 1000, longestRetryDelayMs = 300_000, used }) {
  return Math.min(longestRetryDelayMs, firstRetryDelayMs * 2 ** Math.max(0, used - 1));
}

export function isUntouched({ state, attempt, handBacks, answered }) {
  return state === "waiting" && attempt === 0 && handBacks === 0 && !answered;
}

function isStale(fire, nowMs) {
  return nowMs > fire.deliverByMs && isUntouched(fire);
}

function wait(fire, delayMs, nowMs) {
  fire.waitMs = delayMs;
  Object.assign(fire, { state: "waiting", delivery: undefined, untilMs: delayMs > 0 ? nowMs + delayMs : undefined });
  if (fire.orphaned) finish(Object.assign(fire, { skipReason: "job-deleted" }), "skipped", nowMs);
}

function succeed(fire, resultJson, nowMs) {
  finish(Object.assign(fire, { resultJson }), "done", nowMs);
}

function finish(fire, state, nowMs) {
  Object.assign(fire, { state, delivery: undefined, untilMs: undefined, finishedAtMs: nowMs });
}
