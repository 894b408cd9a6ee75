import { timestampMs } from "@bufbuild/protobuf/wkt";
import { expect } from "vitest";
import { FireCause, FireState } from "../../client/index.js";
import { listAll } from "./rig.js";

const deadlineKey = (source, claimId, atMs) => `deadline ${source} ${claimId} ${atMs}`;
const jobKey = (id, atMs) => `job ${id} ${atMs}`;
const pendingKey = ({ source, claimId, fireAt }) => deadlineKey(source, claimId, timestampMs(fireAt));

function occurrenceOf({ id, timer, scheduledAt }) {
  if (timer.case === "deadline") return pendingKey(timer.value);
  return timer.value.cause === FireCause.MANUAL ? `run ${id}` : jobKey(timer.value.id, timestampMs(scheduledAt));
}

/**
 * What clients asked for, were told and were sent, to be held against what a server shows in the end. It knows
 * only the API, so any number of servers, on any store, can stand behind the clients that it is given.
 */
export class Ledger {
  /** Writes that were answered. */
  accepted = 0;
  deliveries = 0;
  #faults = [];
  /** The occurrences of each write, and whether the store must hold "all", "none" or "either" of those two. */
  #writes = [];
  #jobs = new Map();
  #idByOccurrence = new Map();
  /** By fire id: its occurrence, the attempts that arrived, and the result that an answered ack gave it. */
  #seen = new Map();
  /** When the work began to run out. */
  #endMs;

  /** Arms a source that is new. Resolves to a function that cancels it, for use when it has been accepted. */
  async arm(client, source, claims, { topic, repeat = (call) => call() } = {}) {
    const write = this.#begin(claims.map(({ id, expiresAt }) => deadlineKey(source, id, expiresAt)));
    await repeat(() => client.arm({ source, claims }, { topic }));
    this.#accept(write);
    return async () => {
      write.holds = "either";
      const { cancelledCount } = await client.cancel(source);
      write.holds = cancelledCount === 0 ? "all" : "none";
    };
  }

  /** Puts a job that fires at `atMs` and, with `everyMs`, at each step after that. */
  async putJob(client, { atMs, everyMs, ...job }) {
    const schedule = everyMs ? { every: { interval: everyMs, anchor: atMs } } : { at: { time: atMs } };
    const write = this.#begin(everyMs ? [] : [jobKey(job.id, atMs)]);
    const entry = { everyMs, atMostOnce: job.maxAttempts === 1 };
    this.#jobs.set(job.id, entry);
    const { job: stored } = await client.putJob({ ...job, schedule, catchUp: "all" });
    if (everyMs) entry.firstMs = timestampMs(stored.nextFireAt);
    this.#accept(write);
  }

  /** `repeat` has to go on until it is answered, since only the answer names the fire. */
  async runJob(client, id, requestId, repeat) {
    const { fire } = await repeat(() => client.jobs.runJob({ id, requestId }));
    this.#accept(this.#begin([occurrenceOf(fire)]));
  }

  /** Notes a delivery, and returns the result to acknowledge it with. */
  receive(fire) {
    const earlyMs = timestampMs(fire.scheduledAt) - Date.now();
    if (earlyMs > 0) this.#faults.push(`${fire.id} arrived ${earlyMs} ms early`);
    const { attempts } = this.#identify(fire);
    const delivery = `${fire.attempt}/${fire.handBacks}`;
    if (attempts.includes(delivery)) this.#faults.push(`${fire.id} arrived twice as attempt ${fire.attempt}`);
    if (attempts.length > 0 && this.#isAtMostOnce(fire)) this.#faults.push(`at-most-once ${fire.id} arrived again`);
    attempts.push(delivery);
    return ++this.deliveries;
  }

  /** Receives and acknowledges one message of a stream. */
  async work(client, fires) {
    if (fires.length === 0) return;
    const results = fires.map((fire) => this.receive(fire));
    const acks = fires.map(({ id, attempt }, index) => {
      return { fireId: id, attempt, result: { kind: { case: "numberValue", value: results[index] } } };
    });
    const { unknownFireIds } = await client.fires.ack({ acks });
    for (const id of unknownFireIds) this.#faults.push(`${id} was delivered and then unknown`);
    for (const [index, { id }] of fires.entries()) {
      const seen = this.#seen.get(id);
      // With a second delivery under way, either ack may have come first.
      if (seen.attempts.length === 1) seen.result = results[index];
    }
  }

  /** Stops the recurring jobs once they have caught up, and says whether all before `laterMs` is worked off. */
  async isSettled(client, laterMs = Number.POSITIVE_INFINITY) {
    this.#endMs ??= Date.now();
    for (const [id, { everyMs }] of this.#jobs) {
      if (!everyMs) continue;
      // Pausing at once would hide a job that had stopped firing: it has no gap either.
      const { job } = await client.jobs.getJob({ id });
      if (!job.paused && timestampMs(job.nextFireAt) <= this.#endMs) return false;
      await client.jobs.pauseJob({ id });
    }
    const [soonest] = (await client.scheduler.listDeadlines({ pageSize: 1 })).deadlines;
    if (soonest && timestampMs(soonest.fireAt) < laterMs) return false;
    const jobs = await listAll(client.jobs.listJobs, "jobs");
    if (jobs.some((job) => job.nextFireAt && !job.paused)) return false;
    return (await client.scheduler.getStatus({})).unfinishedFires === 0;
  }

  /** For a server that has settled. */
  async check(client) {
    const fires = await listAll(client.fires.listFires, "fires");
    const pending = await listAll(client.scheduler.listDeadlines, "deadlines");
    for (const fire of fires) this.#checkFire(fire);
    const storedIds = new Set(fires.map((fire) => fire.id));
    for (const id of this.#seen.keys()) if (!storedIds.has(id)) this.#faults.push(`${id} was delivered and then lost`);

    const unexplained = new Set(fires.map(occurrenceOf));
    for (const key of pending.map(pendingKey)) {
      if (unexplained.has(key)) this.#faults.push(`${key} has fired and is still pending`);
      unexplained.add(key);
    }
    for (const { keys, holds } of [...this.#writes, ...(await this.#recurrences(client))]) {
      const found = keys.filter((key) => unexplained.delete(key)).length;
      const allowed = { all: [keys.length], none: [0], either: [0, keys.length] }[holds];
      if (!allowed.includes(found)) this.#faults.push(`${found} of ${keys.length} from ${keys[0]}, not ${holds}`);
    }
    for (const key of unexplained) this.#faults.push(`nobody asked for ${key}`);

    expect(this.#faults.slice(0, 20)).toEqual([]);
    expect(await client.scheduler.getStatus({})).toMatchObject({
      pendingDeadlines: pending.length,
      unfinishedFires: 0,
      failedFires: fires.filter((fire) => fire.state === FireState.FAILED).length,
      unreadableRecords: 0,
    });
    const redelivered = fires.filter((fire) => fire.attempt > 1).length;
    return { accepted: this.accepted, fires: fires.length, pending: pending.length, redelivered };
  }

  #checkFire(fire) {
    const { attempts, result } = this.#identify(fire);
    const isDone = fire.state === FireState.DONE && attempts.length > 0;
    if (!isDone && !(fire.state === FireState.FAILED && this.#isAtMostOnce(fire))) {
      this.#faults.push(`${fire.id} ended ${FireState[fire.state]} after ${attempts.length} deliveries`);
    }
    if (result !== undefined && fire.result?.kind.value !== result) this.#faults.push(`${fire.id} lost its ack`);
    if (timestampMs(fire.firedAt) < timestampMs(fire.scheduledAt)) this.#faults.push(`${fire.id} was made early`);
  }

  /** A recurring job has a fire for each step up to its last run, with no gap. */
  async #recurrences(client) {
    const writes = [];
    for (const [id, { everyMs, firstMs }] of this.#jobs) {
      if (!everyMs) continue;
      const { job } = await client.jobs.getJob({ id });
      const keys = Array.from({ length: Number(job.runCount) }, (_, step) => jobKey(id, firstMs + step * everyMs));
      writes.push({ keys, holds: "all" });
    }
    return writes;
  }

  #identify(fire) {
    const occurrence = occurrenceOf(fire);
    const id = this.#idByOccurrence.get(occurrence) ?? fire.id;
    if (id !== fire.id) this.#faults.push(`${occurrence} has the fires ${id} and ${fire.id}`);
    this.#idByOccurrence.set(occurrence, id);
    const seen = this.#seen.get(fire.id) ?? { occurrence, attempts: [] };
    if (seen.occurrence !== occurrence) this.#faults.push(`${fire.id} is ${seen.occurrence} and ${occurrence}`);
    this.#seen.set(fire.id, seen);
    return seen;
  }

  #isAtMostOnce({ timer }) {
    return timer.case === "job" && this.#jobs.get(timer.value.id)?.atMostOnce;
  }

  #begin(keys) {
    const write = { keys, holds: "either" };
    this.#writes.push(write);
    return write;
  }

  #accept(write) {
    write.holds = "all";
    this.accepted++;
  }
}
