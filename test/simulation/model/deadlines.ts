import assert from "node:assert/strict";
import { isUntouched } from "./fires.js";

/** The rules of "Deadlines" and "Rate limit" in docs/concepts.md. */
export class Deadlines {
  /** By source and claim. */
  pending = new Map();
  #lastFiredAtMs = new Map();
  /** Every deadline that has ever fired. */
  #fired = new Set();
  #fires;
  #minFireIntervalMs;

  constructor(fires, { minFireIntervalMs }) {
    this.#fires = fires;
    this.#minFireIntervalMs = minFireIntervalMs;
  }

  arm({ bundles, topic }, nowMs, _made, { number, isSwitch }) {
    const report = { outcomes: [], movedCounts: [], removedCounts: [], withdrawnCounts: [] };
    for (const { source, claims, replace, withdraw } of bundles) {
      const counts = { moved: 0, removed: 0 };
      if (replace) counts.removed += this.#remove(source, (claimId) => !claims.some(({ id }) => id === claimId));
      for (const claim of claims) {
        const before = this.pending.get(`${source}/${claim.id}`);
        report.outcomes.push(this.#armClaim(source, claim, topic ?? before?.topic ?? "deadlines", nowMs));
        const after = this.pending.get(`${source}/${claim.id}`);
        if (after && after !== before) after.armedBy = isSwitch ? Number.POSITIVE_INFINITY : number;
        if (before && !after) counts.removed++;
        if (before && after && before.topic !== after.topic) counts.moved++;
      }
      report.movedCounts.push(counts.moved);
      report.removedCounts.push(counts.removed);
      const isOutdated = (claimId, atMs) => {
        const listed = claims.filter(({ id }) => id === claimId);
        const last = listed.findLast(({ ttlSeconds }) => !(ttlSeconds < 0));
        return last ? fireAtMsOf(last, nowMs) !== atMs : replace && listed.length === 0;
      };
      report.withdrawnCounts.push(withdraw ? this.#withdraw(source, isOutdated, nowMs) : 0);
    }
    return report;
  }

  cancel({ source, claimIds, withdraw }, nowMs) {
    const isMeant = (claimId) => claimIds.length === 0 || claimIds.includes(claimId);
    const withdrawnCount = withdraw ? this.#withdraw(source, isMeant, nowMs) : 0;
    return { cancelledCount: this.#remove(source, isMeant), withdrawnCount };
  }

  /** Judges a fire that a tick made. */
  fire({ id, deadline: { source, claimId }, scheduledAtMs }, nowMs) {
    const claim = `${source}/${claimId}`;
    const deadline = this.pending.get(claim);
    assert.equal(scheduledAtMs, deadline?.fireAtMs, `one occurrence, one fire: ${claim} has no such deadline pending`);
    assert(scheduledAtMs <= nowMs, `never early: ${claim} fired before its deadline`);
    this.pending.delete(claim);
    this.#fired.add(`${claim} ${scheduledAtMs}`);
    const sinceMs = nowMs - (this.#lastFiredAtMs.get(claim) ?? -Infinity);
    const skipReason = sinceMs >= 0 && sinceMs < this.#minFireIntervalMs ? "rate-limited" : undefined;
    if (!skipReason) this.#lastFiredAtMs.set(claim, nowMs);
    const { topic, payloadJson } = deadline;
    this.#fires.add(
      { id, claim, source, claimId, topic, payloadJson, scheduledAtMs, dueAtMs: scheduledAtMs, skipReason },
      nowMs,
    );
  }

  /**
   * After a tick that made these fires. It may have reached past the oldest timers for a topic's turn, but then not past
   * that topic's older deadlines, unless they were armed beside the tick or through another replica.
   */
  checkOrder(fires, { maxBatch, oldestShare, answeredBefore, jobs, batches }, hasReplicas) {
    const tookTurns = maxBatch > oldestShare;
    const made = fires.filter(({ deadline }) => deadline);
    const takenAtMs = [
      ...made.map((fire) => fire.scheduledAtMs),
      ...[...jobs, ...batches].map(({ before }) => before.dueAtMs),
    ];
    for (const [claim, { topic, fireAtMs, armedBy }] of this.pending) {
      const later = made.filter(({ scheduledAtMs }) => scheduledAtMs > fireAtMs);
      if (later.length === 0) continue;
      const older = takenAtMs.filter((atMs) => atMs <= fireAtMs);
      assert(tookTurns && older.length >= oldestShare, `oldest first: ${claim} is passed over`);
      if (hasReplicas || armedBy > answeredBefore) continue;
      assert(!later.some((fire) => fire.topic === topic), `oldest first: ${claim} is overtaken within its topic`);
    }
  }

  overdue(nowMs) {
    return [...this.pending.keys()].filter((claim) => this.pending.get(claim).fireAtMs <= nowMs);
  }

  expire(nowMs) {
    for (const [claim, atMs] of this.#lastFiredAtMs) {
      if (atMs + this.#minFireIntervalMs <= nowMs) this.#lastFiredAtMs.delete(claim);
    }
  }

  #armClaim(source, listed, topic, nowMs) {
    const { id, ttlSeconds, payloadJson } = listed;
    if (id === "" || ttlSeconds < 0) return "skipped";
    const claim = `${source}/${id}`;
    const previous = this.pending.get(claim);
    this.pending.delete(claim);
    const fireAtMs = fireAtMsOf(listed, nowMs);
    if (fireAtMs === undefined) return "skipped";
    if (this.#fired.has(`${claim} ${fireAtMs}`)) return "unchanged";
    this.pending.set(claim, { source, claimId: id, fireAtMs, topic, payloadJson });
    if (previous?.fireAtMs !== fireAtMs) return "armed";
    return previous.topic === topic ? "unchanged" : "moved";
  }

  #withdraw(source, isMeant, nowMs) {
    const meant = this.#fires.where(
      (fire) => fire.source === source && isUntouched(fire) && isMeant(fire.claimId, fire.scheduledAtMs),
    );
    for (const fire of meant) this.#fires.skip(fire, "withdrawn", nowMs);
    return meant.length;
  }

  #remove(source, isMeant) {
    const meant = [...this.pending].filter(([, deadline]) => deadline.source === source && isMeant(deadline.claimId));
    for (const [claim] of meant) this.pending.delete(claim);
    return meant.length;
  }
}

function fireAtMsOf({ expiresAtMs, ttlSeconds, ttlFromMs }, nowMs) {
  return expiresAtMs ?? (ttlSeconds === undefined ? undefined : (ttlFromMs ?? nowMs) + ttlSeconds * 1000);
}
