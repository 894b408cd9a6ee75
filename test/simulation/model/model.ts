import assert from "node:assert/strict";
import { Backfills } from "./backfills.js";
import { Deadlines } from "./deadlines.js";
import { Fires } from "./fires.js";
import { Jobs } from "./jobs.js";
import { Recovery } from "./recovery.js";
import { Subscribers } from "./subscribers.js";
import { Topics } from "./topics.js";

/**
 * Tocsin as its manual describes it; this folder imports nothing from the server. It works out the effect and
 * the answer of each call. Where the engine has a choice (ids, jitter, which timer or subscriber is first), it
 * checks that the choice is allowed and follows it.
 */
export class Model {
  #latestMs = 0;
  #hasReplicas;

  constructor(settings, hasReplicas) {
    this.#hasReplicas = hasReplicas;
    this.fires = new Fires(settings);
    this.recovery = new Recovery(this.fires);
    this.deadlines = new Deadlines(this.fires, settings);
    this.jobs = new Jobs(this.fires);
    this.backfills = new Backfills(this.jobs);
    this.topics = new Topics(this.fires, hasReplicas);
    this.subscribers = new Subscribers(this.fires, this.topics, hasReplicas);
  }

  follow(entry) {
    this.fires.observe(() => this.#follow(entry), entry.nowMs);
    this.recovery.forgetChanged();
    for (const fire of entry.number ? entry.fires : []) {
      if (this.fires.byId.has(fire?.id)) this.fires.byId.get(fire.id).writtenBy = entry.replica;
    }
  }

  #follow(entry) {
    const { kind, nowMs = 0 } = entry;
    this.#latestMs = Math.max(this.#latestMs, nowMs);
    if (entry.number) this.topics.noteTime(nowMs);
    if (kind === "call" && entry.call.shared) this.#puts(entry);
    else if (kind === "call") this.#call(entry);
    else if (kind === "tick") this.#tick(entry);
    else if (kind === "wake") this.fires.wake(nowMs);
    else if (kind === "prune") this.fires.prune(nowMs);
    else if (kind === "recoverSlice") this.recovery.slice(entry, nowMs);
    else if (kind === "recovered") this.recovery.end(entry);
    else if (kind === "expire") this.deadlines.expire(nowMs);
    else if (kind === "rewindFires")
      for (const { id } of entry.fires) this.fires.rewind(this.fires.byId.get(id), nowMs);
    else if (kind === "replan") this.#replan(entry);
    // A transaction that read nothing has no kind.
    else if (kind) this.subscribers[kind](entry, nowMs);
  }

  #call(entry) {
    const { call, fires, nowMs } = entry;
    const made = fires.filter(({ id }) => !this.fires.byId.has(id));
    const expected = this[call.part][call.name](call, nowMs, made, entry);
    if ("answer" in call)
      assert.deepEqual(call.answer, expected, `${call.name} should answer ${JSON.stringify(expected)}`);
  }

  /** If their transaction is refused, each is made again in a smaller one. */
  #puts(entry) {
    for (const call of entry.isRefused ? [] : entry.call.shared) {
      this.#call({ ...entry, call, fires: entry.fires.filter(({ job }) => job?.id === call.id) });
    }
  }

  #replan({ jobs, nowMs }) {
    for (const { before, after } of jobs) {
      const isOnlyRefreshed =
        before.rewind?.fromMs <= nowMs &&
        before.plannedAtMs <= nowMs + 60_000 &&
        before.createdAtMs === after.createdAtMs;
      if (isOnlyRefreshed) this.jobs.refresh(after.id, nowMs);
      else this.jobs.replan(after, nowMs);
    }
  }

  #tick(entry) {
    const { jobs, maxBatch, oldestShare, nowMs } = entry;
    const fires = entry.fires.filter(({ id }) => !this.fires.byId.has(id));
    for (const { before } of jobs) this.jobs.refresh(before.id, nowMs);
    for (const fire of fires) {
      if (fire.job?.cause === "schedule") this.backfills.checkTurn(fire.job.id);
      (fire.job?.cause === "backfill" ? this.backfills : fire.job ? this.jobs : this.deadlines).fire(fire, nowMs);
    }
    // Amid a large Arm a tick may spend its room on deadlines that are gone, and cannot see those still to be written.
    if (!entry.isAmidArm) this.deadlines.checkOrder(fires, entry, this.#hasReplicas);
    // One that was paused or had ended was taken for its backfill.
    for (const { before } of jobs)
      if (before.nextFireAtMs !== undefined && !before.paused) this.jobs.deleteIfRun(before.id);
    const endedBatches = entry.batches.filter(({ before }) => before.state !== "running");
    for (const { before, after } of endedBatches) if (!after) this.backfills.forget(before.id);
    this.subscribers.round({ ...entry, fires: fires.filter(({ holder }) => holder) }, nowMs);
    assert(fires.length <= maxBatch, "a tick made more than maxBatch fires");
    // A job that only goes back to where it stood before a rewind takes a place in the batch too, as do one
    // whose backfill was cancelled and a backfill that is past its retention.
    const idleJobs = jobs.filter(
      ({ before }) => (before.rewind || before.backfills) && !fires.some(({ job }) => job?.id === before.id),
    );
    if (entry.isAmidArm || fires.length + idleJobs.length + endedBatches.length >= oldestShare) return;
    // After the clock has stepped back, a job may be late until the clock has made that up.
    const overdue = [...this.deadlines.overdue(nowMs), ...(nowMs === this.#latestMs ? this.jobs.overdue(nowMs) : [])];
    if (nowMs === this.#latestMs) overdue.push(...this.backfills.overdue());
    assert(overdue.length === 0, `one occurrence, one fire: a tick with room left out ${overdue}`);
  }
}
