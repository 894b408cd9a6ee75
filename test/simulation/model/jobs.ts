import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { isUnfinished } from "./fires.js";
import { firstFrom, longestJitterMs, nextAfter } from "./schedules.js";

const LATE_AFTER_MS = 60_000;

/** The rules of docs/jobs.md. */
export class Jobs {
  byId = new Map();
  /** The definitions that `deleteAfterRun` removed. */
  #ran = new Map();
  #requests = new Map();
  #fires;
  #retentionMs;

  constructor(fires, { retentionMs }) {
    this.#fires = fires;
    this.#retentionMs = retentionMs;
  }

  put({ id, definition, expectedRevision }, nowMs) {
    const job = this.byId.get(id);
    if (expectedRevision !== undefined && expectedRevision !== (job?.revision ?? 0)) return "aborted";
    if (!job) return this.#create(id, definition, nowMs);
    const old = job.definition;
    if (isDeepStrictEqual(old, definition)) return "unchanged";
    Object.assign(job, { definition, revision: job.revision + 1 });
    const awaitedOtherStart = old.startAtMs > nowMs && old.startAtMs !== definition.startAtMs;
    if (!isDeepStrictEqual(old.schedule, definition.schedule)) begin(job, nowMs);
    else if (job.nextMs >= (definition.startAtMs ?? 0) && !awaitedOtherStart) aim(job, job.nextMs);
    else aim(job, firstFrom(definition, Math.max(nowMs, job.lastOccurrenceMs)));
    return "updated";
  }

  pause({ id }) {
    if (!this.byId.has(id)) return "not_found";
    this.byId.get(id).paused = true;
  }

  resume({ id }, nowMs) {
    const job = this.byId.get(id);
    if (!job) return "not_found";
    // NaN, and so no next fire, if the schedule had ended or has nothing after now.
    if (job.paused) aim(job, Math.max(job.nextMs, firstFrom(job.definition, nowMs)));
    job.paused = false;
  }

  delete({ id }, nowMs) {
    const job = this.byId.get(id);
    if (!this.byId.delete(id) && !this.#ran.delete(id)) return "not_found";
    const fires = this.#fires.where((fire) => isUnfinished(fire) && (job ? fire.job === job : fire.job?.id === id));
    for (const fire of fires) this.#fires.orphan(fire, nowMs);
  }

  /** `newId` is the id that the engine gave a new fire, if it made one. */
  run({ id, requestId }, nowMs, newId) {
    const earlier = requestId && this.#requests.get(`${id}/${requestId}`);
    if (earlier && this.#fires.byId.has(earlier.fireId)) return earlier.fireId;
    const job = this.byId.get(id);
    if (!job) return "not_found";
    assert(newId, `one occurrence, one fire: running ${id} made no fire`);
    if (requestId) this.#requests.set(`${id}/${requestId}`, { fireId: newId, atMs: nowMs });
    this.#addFire(job, { id: newId, scheduledAtMs: nowMs, dueAtMs: 0, missedCount: 0 }, nowMs);
    return newId;
  }

  /** Judges a fire that a tick made. */
  fire({ id, scheduledAtMs, job: { id: jobId, jitterMs } }, nowMs) {
    const job = this.byId.get(jobId);
    assert(job && this.#mayFire(job), `${jobId} fired while it was deleted, paused, ended or waiting for a fire`);
    const { definition } = job;
    const dueAtMs = scheduledAtMs + jitterMs;
    assert(dueAtMs <= nowMs, `never early: ${jobId} fired before its time`);
    assert(jitterMs >= 0 && jitterMs <= longestJitterMs(definition, scheduledAtMs), `${jobId} has too much jitter`);

    let count = 0;
    for (let lastMs = -1; lastMs !== scheduledAtMs; count++) {
      lastMs = job.nextMs;
      assert(lastMs <= scheduledAtMs, `one occurrence, one fire: ${jobId} has no such occurrence left`);
      assert(!job.spent.has(lastMs), `one occurrence, one fire: ${jobId} repeats an occurrence`);
      job.spent.add(lastMs);
      aim(job, nextAfter(definition.schedule, lastMs));
    }
    const isLate = definition.catchUp === "skip" && nowMs - dueAtMs > LATE_AFTER_MS;
    if (isLate || definition.catchUp === "once") {
      assert(!isSurelyDue(job, isLate ? nowMs - LATE_AFTER_MS - 1 : nowMs), `${jobId} left part of its backlog`);
    } else {
      assert.equal(count, 1, `one occurrence, one fire: ${jobId} passed over occurrences`);
    }

    const overlaps = definition.overlap === "skip" && this.unfinished(job) > 0;
    const skipReason = isLate ? "late" : overlaps ? "overlap" : undefined;
    this.#addFire(job, { id, scheduledAtMs, dueAtMs, skipReason, missedCount: isLate ? count : count - 1 }, nowMs);
    job.lastOccurrenceMs = scheduledAtMs;
    if (!skipReason) job.runCount++;
    aim(job, job.nextMs);
    if (job.nextMs === undefined && definition.deleteAfterRun) {
      this.byId.delete(jobId);
      this.#ran.set(jobId, definition);
    }
  }

  overdue(nowMs) {
    return [...this.byId.values()].filter((job) => this.#mayFire(job) && isSurelyDue(job, nowMs)).map(({ id }) => id);
  }

  unfinished(job) {
    return this.#fires.where((fire) => fire.job === job && isUnfinished(fire)).length;
  }

  prune(nowMs) {
    for (const [key, { atMs }] of this.#requests) if (atMs + this.#retentionMs <= nowMs) this.#requests.delete(key);
  }

  #create(id, definition, nowMs) {
    const ran = this.#ran.get(id);
    const isSameOneOff = ran?.schedule.atMs !== undefined && ran.schedule.atMs === definition.schedule.atMs;
    if (isSameOneOff || isDeepStrictEqual(ran, definition)) return "already-ran";
    this.#ran.delete(id);
    const job = { id, definition, revision: 1, paused: false, runCount: 0, lastOccurrenceMs: 0 };
    begin(job, nowMs);
    this.byId.set(id, job);
    return "created";
  }

  #mayFire(job) {
    return !job.paused && job.nextMs !== undefined && !(job.definition.overlap === "wait" && this.unfinished(job) > 0);
  }

  #addFire(job, fire, nowMs) {
    const { topic, maxAttempts, payloadJson } = job.definition;
    this.#fires.add({ ...fire, job, revision: job.revision, topic, maxAttempts, payloadJson }, nowMs);
  }
}

/** Starts a new schedule. A one-off fires even if its time has passed. */
function begin(job, nowMs) {
  job.spent = new Set();
  aim(job, job.definition.schedule.atMs ?? firstFrom(job.definition, nowMs));
}

/** Makes the occurrence the job's next, if its limits allow that. */
function aim(job, atMs) {
  const { startAtMs = 0, endAtMs = Infinity, maxRuns = Infinity } = job.definition;
  job.nextMs = atMs >= startAtMs && atMs <= endAtMs && job.runCount < maxRuns ? atMs : undefined;
}

function isSurelyDue({ nextMs, definition }, byMs) {
  return nextMs !== undefined && nextMs + longestJitterMs(definition, nextMs) <= byMs;
}
