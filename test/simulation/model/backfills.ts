import assert from "node:assert/strict";
import { isUnfinished } from "./fires.js";
import { nextAfter, phaseOf, walk } from "./plan.js";

const MAX_UNFINISHED = 16;
const MAX_RUNNING = 10;

export function runsOneAtATime({ definition }) {
  return definition.overlap === "wait" || definition.overlap === "skip";
}

/** The rules of "Backfill" in docs/incidents.md. Here a backfill is the plain list of its occurrences. */
export class Backfills {
  /** Oldest first. */
  byId = new Map();
  #jobs;

  constructor(jobs) {
    this.#jobs = jobs;
  }

  backfill({ id, startAtMs, endAtMs }, nowMs, _, { batches }) {
    const job = this.#jobs.byId.get(id);
    if (!job) return "not_found";
    const { definition } = job;
    // What the job has run already is run again.
    const [fresh, phaseMs] = [{ definition, spans: [] }, phaseOf(job)];
    const all = walk(fresh, nextAfter(fresh, startAtMs - 1, phaseMs), endAtMs, phaseMs);
    const left = all.filter((atMs) => !(atMs < definition.startAtMs || atMs > definition.endAtMs));
    if (endAtMs > nowMs || left.length === 0) return "invalid_argument";
    if (this.#runningOf(job).length >= MAX_RUNNING) return "failed_precondition";
    const batchId = batches[0].after.id;
    this.byId.set(batchId, { id: batchId, job, left, fires: [] });
    return left.length;
  }

  cancelBackfill({ id }) {
    const batch = this.byId.get(id);
    if (!batch) return "not_found";
    if (this.stateOf(batch) === "running") batch.isCancelled = true;
    return this.stateOf(batch);
  }

  stateOf({ job, left, isCancelled }) {
    if (left.length === 0) return "completed";
    return isCancelled || this.#jobs.byId.get(job.id) !== job ? "cancelled" : "running";
  }

  /** Judges a backfill's fire that a tick made. */
  fire({ id, scheduledAtMs, job: { id: jobId, batchId } }, nowMs) {
    const job = this.#jobs.byId.get(jobId);
    const [batch] = this.#runningOf(job);
    assert.equal(batchId, batch?.id, `${jobId} fired for a backfill that has ended, or is not its first`);
    assert.equal(scheduledAtMs, batch.left.shift(), `one occurrence, one fire: backfill ${batchId} left its order`);
    assert(this.#hasRoom(job), `backfill ${batchId} has too many unfinished fires`);
    const isSchedulesTurn = runsOneAtATime(job) && job.turnFromMs !== undefined;
    assert(
      !(isSchedulesTurn && this.#jobs.overdue(nowMs).includes(jobId)),
      `backfill ${batchId} took the schedule's turn`,
    );
    batch.fires.push(this.#jobs.addFire(job, { id, scheduledAtMs, dueAtMs: 0, missedCount: 0, batchId }, nowMs));
  }

  /** For a scheduled fire that a tick made. */
  checkTurn(jobId) {
    const job = this.#jobs.byId.get(jobId);
    const isBackfillsTurn = job && runsOneAtATime(job) && job.turnFromMs === undefined;
    assert(!(isBackfillsTurn && this.overdue().includes(jobId)), `${jobId} took its backfill's turn`);
  }

  forget(id) {
    assert(this.stateOf(this.byId.get(id)) !== "running", `backfill ${id} was forgotten while it ran`);
    this.byId.delete(id);
  }

  /** The jobs whose backfill could make a fire. */
  overdue() {
    const jobs = [...this.#jobs.byId.values()];
    return jobs.filter((job) => this.#runningOf(job).length > 0 && this.#hasRoom(job)).map(({ id }) => id);
  }

  /** Each backfill's progress, in the fields of the stored record. */
  progress() {
    return Array.from(this.byId.values(), (batch) => {
      const { id, left, fires } = batch;
      const [done, failed] = ["done", "failed"].map((wanted) => fires.filter(({ state }) => state === wanted).length);
      const backfill = { made: fires.length, unfinished: fires.filter(isUnfinished).length, done, failed };
      return { id, state: this.stateOf(batch), size: left.length + fires.length, backfill };
    });
  }

  #runningOf(job) {
    return [...this.byId.values()].filter((batch) => batch.job === job && this.stateOf(batch) === "running");
  }

  #hasRoom(job) {
    return runsOneAtATime(job) ? this.#jobs.overlapping(job) < 1 : this.#jobs.backfilled(job) < MAX_UNFINISHED;
  }
}
