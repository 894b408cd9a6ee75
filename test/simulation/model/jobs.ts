import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { runsOneAtATime } from "./backfills.js";
import { isUnfinished, isUntouched } from "./fires.js";
import {
  addSpan,
  aim,
  allows,
  dueOccurrences,
  firstFrom,
  isUnanchored,
  longestJitterMs,
  narrowSpans,
  nextAfter,
  phaseOf,
  spend,
  walk,
} from "./plan.js";

const LATE_AFTER_MS = 60_000;
const CLOCK_TOLERANCE_MS = 60_000;

/** The rules of docs/jobs.md. A call's `made` are the fires that the engine made for it, which give their ids. */
export class Jobs {
  byId = new Map();
  /** The definitions that `deleteAfterRun` removed. */
  #ran = new Map();
  #requests = new Map();
  #fires;

  constructor(fires) {
    this.#fires = fires;
    fires.onChange = (fire, formerState, nowMs) => this.#follow(fire, formerState, nowMs);
  }

  put({ id, definition, expectedRevision }, nowMs, made) {
    const job = this.byId.get(id);
    if (expectedRevision !== undefined && expectedRevision !== (job?.revision ?? 0)) return "aborted";
    if (!job) return this.#create(id, definition, nowMs);
    if (job.lastOccurrenceMs === undefined && job.createdAtMs > nowMs + CLOCK_TOLERANCE_MS) {
      this.replan({ id, createdAtMs: nowMs }, nowMs);
    }
    if (isDeepStrictEqual(job.definition, definition)) return "unchanged";
    this.#edit(job, definition, nowMs, made);
    return "updated";
  }

  pause({ id }) {
    if (!this.byId.has(id)) return "not_found";
    this.byId.get(id).paused = true;
  }

  resume({ id }, nowMs, made) {
    const job = this.byId.get(id);
    if (!job) return "not_found";
    if (!job.paused) return;
    job.paused = false;
    this.refresh(id, nowMs);
    const missed = dueOccurrences(job, nowMs);
    const lastMs = missed.at(-1);
    const mayWait = lastMs + longestJitterMs(job.definition, lastMs ?? nowMs) > nowMs;
    if (mayWait && made[0]?.scheduledAtMs !== lastMs) missed.pop();
    if (missed.length === 0) return;
    const nextMs = nextAfter(job, missed.at(-1));
    this.#skip(job, missed, "paused", made[0], nowMs);
    addSpan(job, missed[0], missed.at(-1));
    spend(job, missed.at(-1));
    plan(job, nextMs, nowMs);
  }

  delete({ id }, nowMs, made) {
    const job = this.byId.get(id);
    this.refresh(id, nowMs);
    if (!this.byId.delete(id) && !this.#ran.delete(id)) return "not_found";
    if (job) job.isDeleted = true;
    const fires = this.#fires.where((fire) => isUnfinished(fire) && (job ? fire.job === job : fire.job?.id === id));
    for (const fire of fires) this.#fires.orphan(fire, nowMs);
    const due = job ? dueOccurrences(job, nowMs) : [];
    if (due.length > 0) this.#skip(job, due, job.paused ? "paused" : "job-deleted", made[0], nowMs);
  }

  /** The engine has found the clock set back for this job. It may take a job of the future for one of now. */
  replan({ id, createdAtMs }, nowMs) {
    this.refresh(id, nowMs);
    const job = this.byId.get(id);
    const reachedMs = Math.max(job.plannedAtMs, createdAtMs < job.createdAtMs ? job.createdAtMs : 0);
    Object.assign(job, { createdAtMs, plannedAtMs: nowMs });
    const oldMs = job.nextMs ?? Infinity;
    const freshMs = job.definition.schedule.atMs ? undefined : firstFrom(job, Math.max(nowMs, createdAtMs));
    if (!allows(job, freshMs) || freshMs >= oldMs) return;
    const passedMs = walk(job, freshMs, Math.min(oldMs - 1, reachedMs)).at(-1) ?? 0;
    job.rewind = {
      fromMs: Math.max(job.rewind?.fromMs ?? 0, passedMs, Math.min(job.lastOccurrenceMs ?? 0, oldMs - 1)),
    };
    aim(job, freshMs);
    for (const fire of this.#fires.where(isUnfinished)) if (fire.job === job) this.#follow(fire, nowMs);
  }

  /** If the clock is back where the job had been before a rewind, the job goes on from there. */
  refresh(id, nowMs) {
    const job = this.byId.get(id);
    const fromMs = job?.rewind?.fromMs;
    if (nowMs >= fromMs && job.nextMs !== fromMs) plan(job, firstFrom(job, fromMs), nowMs);
  }

  /** The jobs whose plan still goes by a clock that was set back. Each pass may leave them one tolerance ahead. */
  aheadOfClock(nowMs) {
    return [...this.byId.values()]
      .filter((job) => job.plannedAtMs > nowMs + 2 * CLOCK_TOLERANCE_MS)
      .map(({ id }) => id);
  }

  run({ id, requestId }, nowMs, made) {
    const newId = made[0]?.id;
    const earlier = requestId && this.#requests.get(`${id}/${requestId}`);
    if (this.#fires.byId.has(earlier)) return earlier;
    const job = this.byId.get(id);
    if (!job) return "not_found";
    assert(newId, `one occurrence, one fire: running ${id} made no fire`);
    if (requestId) this.#requests.set(`${id}/${requestId}`, newId);
    this.addFire(job, { id: newId, scheduledAtMs: nowMs, dueAtMs: 0, missedCount: 0 }, nowMs);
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

    const taken = walk(job, job.nextMs, scheduledAtMs);
    const count = taken.length;
    assert(taken.at(-1) === scheduledAtMs, `one occurrence, one fire: ${jobId} has no such occurrence left`);
    const wasHeld = this.overlapping(job) > 0;
    // The wait for a backfill's fire does not count as lateness.
    const freeFromMs = runsOneAtATime(job) ? Math.min(job.turnFromMs ?? 0, nowMs) : 0;
    const takesLatest = definition.catchUp === "once" || (definition.catchUp === "skip" && job.nextMs <= freeFromMs);
    job.turnFromMs = undefined;
    const nextMs = nextAfter(job, scheduledAtMs);
    spend(job, scheduledAtMs);
    plan(job, nextMs, nowMs);
    const lateAfterMs = definition.lateAfterMs ?? (definition.catchUp === "skip" ? LATE_AFTER_MS : Infinity);
    const isLate = nowMs - Math.max(dueAtMs, freeFromMs) > lateAfterMs;
    if (isLate || takesLatest || definition.overlap === "replace") {
      assert(!isSurelyDue(job, isLate ? nowMs - lateAfterMs - 1 : nowMs), `${jobId} left part of its backlog`);
    } else {
      assert.equal(count, 1, `one occurrence, one fire: ${jobId} passed over occurrences`);
    }

    const overlaps = definition.overlap === "skip" && wasHeld;
    const skipReason = isLate ? "late" : overlaps ? "overlap" : undefined;
    const deliverByMs = this.backfilled(job) > 0 ? Infinity : Math.max(dueAtMs, freeFromMs) + lateAfterMs;
    const isReplaced = (fire) =>
      fire.job === job && fire.topic === definition.topic && fire.dueAtMs > 0 && isUntouched(fire);
    if (definition.overlap === "replace" && !skipReason) {
      for (const fire of this.#fires.where(isReplaced)) this.#fires.skip(fire, "replaced", nowMs);
    }
    const missedCount = isLate ? count : count - 1;
    this.addFire(job, { id, scheduledAtMs, dueAtMs, deliverByMs, skipReason, missedCount }, nowMs);
    if (!skipReason) job.runCount++;
    aim(job, job.nextMs);
  }

  /** For a job that a tick took. */
  deleteIfRun(id) {
    const { nextMs, definition } = this.byId.get(id);
    if (nextMs !== undefined || !definition.deleteAfterRun) return;
    this.byId.get(id).isDeleted = true;
    this.byId.delete(id);
    this.#ran.set(id, definition);
  }

  overdue(nowMs) {
    return [...this.byId.values()].filter((job) => this.#mayFire(job) && isSurelyDue(job, nowMs)).map(({ id }) => id);
  }

  unfinished(job) {
    return this.#fires.where((fire) => fire.job === job && isUnfinished(fire)).length;
  }

  /** How many of its unfinished fires are a backfill's. */
  backfilled(job) {
    return this.#fires.where((fire) => fire.job === job && fire.batchId && isUnfinished(fire)).length;
  }

  #create(id, definition, nowMs) {
    const ran = this.#ran.get(id);
    const isSameOneOff = ran?.schedule.atMs !== undefined && ran.schedule.atMs === definition.schedule.atMs;
    if (isSameOneOff || isDeepStrictEqual(ran, definition)) return "already-ran";
    this.#ran.delete(id);
    const job = {
      id,
      definition,
      revision: 1,
      paused: definition.startPaused,
      runCount: 0,
      createdAtMs: nowMs,
      spans: [],
    };
    job.hadOwnFire = new Set();
    begin(job, nowMs);
    this.byId.set(id, job);
    return "created";
  }

  #edit(job, definition, nowMs, made) {
    this.refresh(job.id, nowMs);
    const old = job.definition;
    if (!isDeepStrictEqual(old.schedule, definition.schedule)) narrowSpans(job, nowMs);
    const due = dueOccurrences(job, nowMs);
    const edited = { ...job, definition };
    const isSameSchedule = isDeepStrictEqual(old.schedule, definition.schedule);
    const getsNewPhase = isUnanchored(definition) && definition.startAtMs !== undefined;
    const isSameTiming =
      isSameSchedule && (old.startAtMs === definition.startAtMs || !(old.startAtMs > nowMs || getsNewPhase));
    const phaseMs = isSameTiming ? phaseOf(edited) : (definition.startAtMs ?? nowMs);

    // All that is due stays if the new schedule has just the same; otherwise the latest does, if it has that.
    const anew = due.length > 0 ? walk(edited, nextAfter(edited, due[0] - 1, phaseMs), due.at(-1), phaseMs) : [];
    const shared = isDeepStrictEqual(anew, due) ? due : due.slice(-1).filter((atMs) => anew.includes(atMs));
    const kept = shared.filter((atMs) => allows(edited, atMs));
    const groups = [due.filter((atMs) => !(atMs >= kept[0])), due.filter((atMs) => atMs > kept.at(-1))];
    const dropped = groups.filter((group) => group.length > 0);
    for (const [index, group] of dropped.entries()) {
      this.#skip(job, group, job.paused ? "paused" : "rescheduled", made[index], nowMs);
    }
    Object.assign(job, { definition, revision: job.revision + 1 });
    for (const group of dropped) spend(job, group.at(-1));
    if (!isSameTiming) job.retimedThroughMs = job.spans.at(-1)?.[1];

    if (kept.length > 0) {
      if (!isSameTiming && due.at(-1) < nowMs) addSpan(job, due.at(-1) + 1, nowMs);
      plan(job, kept[0], nowMs);
    } else if (!isSameSchedule) begin(job, nowMs);
    else if (isSameTiming && job.nextMs > nowMs && job.nextMs >= (definition.startAtMs ?? 0)) aim(job, job.nextMs);
    else
      plan(
        job,
        firstFrom(job, Math.max(nowMs, definition.schedule.atMs ? (job.lastOccurrenceMs ?? 0) : 0), phaseMs),
        nowMs,
      );
  }

  #skip(job, occurrences, skipReason, made, nowMs) {
    assert(made, `${job.id} dropped an occurrence that was due, and left no skipped fire`);
    const missedCount = occurrences.length - (skipReason === "job-deleted" ? 1 : 0);
    const scheduledAtMs = occurrences.at(-1);
    this.addFire(job, { id: made.id, scheduledAtMs, dueAtMs: scheduledAtMs, skipReason, missedCount }, nowMs);
  }

  /** Hears of each change to the state of a fire. */
  #follow(fire, formerState, nowMs) {
    const { job } = fire;
    if (!job || this.byId.get(job.id) !== job) return;
    if (job.rewind) {
      const isEarly = fire.state === "waiting" && fire.dueAtMs > 0 && fire.scheduledAtMs > job.nextMs;
      if (isEarly || job.rewind.earlyFire === fire) job.rewind.earlyFire = isEarly ? fire : undefined;
    }
    if (fire.batchId) {
      if (isUnfinished({ state: formerState }) && !isUnfinished(fire)) job.turnFromMs = nowMs;
      return;
    }
    if (
      formerState === "skipped" &&
      !fire.wasDiscarded &&
      ++job.runCount >= job.definition.maxRuns &&
      job.nextMs !== undefined
    ) {
      plan(job, undefined, nowMs);
    }
    if (!["late", "replaced"].includes(fire.skipReason) || fire.state !== "skipped") return;
    const wasLastRun = job.runCount-- === job.definition.maxRuns && job.nextMs === undefined;
    const fromMs = Math.max(job.lastOccurrenceMs, fire.revision === job.revision ? 0 : nowMs);
    if (wasLastRun) plan(job, firstFrom(job, fromMs), nowMs);
  }

  overlapping(job) {
    return this.unfinished(job) - (job.rewind?.earlyFire ? 1 : 0);
  }

  #mayFire(job) {
    const { overlap } = job.definition;
    const [all, backfilled] = [this.overlapping(job), this.backfilled(job)];
    const waits = overlap === "wait" ? all > 0 : overlap === "skip" && backfilled > 0 && all <= backfilled;
    return !job.paused && job.nextMs !== undefined && !waits;
  }

  addFire(job, fire, nowMs) {
    const { topic, maxAttempts, payloadJson, schedule, firstRetryDelayMs, longestRetryDelayMs } = job.definition;
    // Manual runs are no occurrences, and a one-off that is moved back to a time fires there again.
    if (fire.dueAtMs !== 0 && !schedule.atMs) {
      assert(!job.hadOwnFire.has(fire.scheduledAtMs), `one occurrence, one fire: ${job.id} repeats an occurrence`);
      job.hadOwnFire.add(fire.scheduledAtMs);
    }
    this.#fires.add(
      { ...fire, job, revision: job.revision, topic, maxAttempts, payloadJson, firstRetryDelayMs, longestRetryDelayMs },
      nowMs,
    );
    return this.#fires.byId.get(fire.id);
  }
}

/** Starts a new schedule. A one-off fires even if its time has passed, unless it has just fired for that time. */
function begin(job, nowMs) {
  const { schedule, startAtMs = nowMs } = job.definition;
  if (!schedule.atMs) plan(job, firstFrom(job, nowMs, startAtMs), nowMs);
  else plan(job, schedule.atMs === job.lastOccurrenceMs ? undefined : schedule.atMs, nowMs);
}

function plan(job, atMs, nowMs) {
  aim(job, atMs);
  job.plannedAtMs = nowMs;
}

function isSurelyDue({ nextMs, definition }, byMs) {
  return nextMs !== undefined && nextMs + longestJitterMs(definition, nextMs) <= byMs;
}
