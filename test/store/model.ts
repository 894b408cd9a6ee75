import { expect } from "vitest";
import { FIRED_SCOPE, firedMark } from "../../server/engine/marks.js";
import { dueAtMsOf, isDryRun, isOfferable, isUnfinished } from "../../server/engine/records.js";
import { deadlineCursor, noChanges, sumFireCounts } from "../../server/engine/store.js";
import { batch, deadline, fire, fireId, job, jobFire, keyOfFire, listAll, look, mark, times } from "./records.js";

// A plain model of a store, in maps, and random transactions that are applied to both.

const NAMES = ["a", "a\0", "a\0b", "ab", "é", "\uffff", "😀", "target:a"];
const PAYLOADS = [undefined, '{"a":"\\n"}', `"${"é".repeat(2000)}"`];
const LAST_MS = 60;

const identify = {
  deadlines: ({ source, claimId }) => JSON.stringify([source, claimId]),
  fires: ({ id }) => id,
  jobs: ({ id }) => id,
  batches: ({ id }) => id,
  marks: ({ scope, name }) => JSON.stringify([scope, name]),
};

const lock = {
  deadlines: (transaction, { source, claimId }) => transaction.lockDeadlines([{ source, claimIds: [claimId] }]),
  fires: (transaction, { id }) => transaction.lockFires([id]),
  jobs: (transaction, { id }) => transaction.lockJobs([id]),
  batches: (transaction, { id }) => transaction.lockBatches([id]),
  marks: (transaction, key) => transaction.lockMarks([key]),
};

function markOf(fired) {
  return firedMark(keyOfFire(fired), fired.firedAtMs);
}

function sorted(records) {
  const keyOf = (record) =>
    JSON.stringify([record.kind, record.id, record.source, record.claimId, record.scope, record.name]);
  return records.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
}

export class Model {
  tables = { deadlines: new Map(), fires: new Map(), jobs: new Map(), batches: new Map(), marks: new Map() };
  #state: number;

  constructor(seed) {
    this.#state = seed;
  }

  below(bound) {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * bound);
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  all(kind) {
    return [...this.tables[kind].values()];
  }

  /** Changes a few records, after checking that the store has the model's version of each. */
  change(store) {
    const planned = new Map();
    for (let count = 1 + this.below(12); count > 0; count--) {
      const kind = this.pick([
        "deadlines",
        "deadlines",
        "fires",
        "fires",
        "fires",
        "fires",
        "jobs",
        "batches",
        "marks",
      ]);
      const record = this.#invent(kind);
      const id = identify[kind](record);
      if (planned.has(kind + id)) continue;
      const after = this.below(4) === 0 ? undefined : record;
      planned.set(kind + id, { kind, record, expected: this.tables[kind].get(id), after });
      if (after) this.tables[kind].set(id, after);
      else this.tables[kind].delete(id);
    }
    return store.transact(async (transaction) => {
      const changes = noChanges();
      for (const { kind, record, expected, after } of planned.values()) {
        const [before] = await lock[kind](transaction, record);
        expect(before).toStrictEqual(expected);
        if (before || after) changes[kind].push({ before, after });
      }
      return changes;
    });
  }

  /** Compares every read of a transaction with the model as it is at the call. */
  compareTransaction(store) {
    const [deadlines, fires, jobs, batches, marks] = Object.keys(this.tables).map((kind) => this.all(kind));
    const nowMs = this.below(LAST_MS);
    const limit = this.pick([1, 2, 5, 1000]);
    const name = this.pick(NAMES);
    const queue = { topics: [...new Set(times(this.below(3), () => this.pick(NAMES)))], dryRuns: this.below(2) === 0 };
    const fireKeys = times(8, () => this.#invent("fires")).filter((candidate) => candidate.deadline);

    const compareTake = (taken, records, timeOf) => {
      const qualifying = records.filter((record) => timeOf(record) <= nowMs);
      expect(new Set(taken.records.map((record) => JSON.stringify(record))).size).toBe(taken.records.length);
      expect(taken.records).toHaveLength(Math.min(limit, qualifying.length));
      expect(qualifying).toEqual(expect.arrayContaining(taken.records));
      expect(taken.more).toBe(qualifying.length > limit);
    };
    const compareNext = (taken, records, timeOf) => {
      const later = records.map(timeOf).filter((atMs) => atMs > nowMs);
      if (!taken.more && later.length > 0) expect(taken.nextAtMs).toBeLessThanOrEqual(Math.min(...later));
    };

    return look(store, async (transaction) => {
      const timers = [...deadlines, ...jobs, ...batches];
      const due = await transaction.takeDue(nowMs, limit);
      compareTake(due, timers, dueAtMsOf);
      compareNext(due, timers, dueAtMsOf);
      const dueTimes = timers.map(dueAtMsOf).filter((atMs) => atMs <= nowMs);
      expect(due.records.map(dueAtMsOf)).toEqual(dueTimes.sort((a, b) => a - b).slice(0, limit));

      const woken = await transaction.takeWoken(nowMs, limit);
      compareTake(woken, fires, (record) => record.wakeAtMs);
      compareNext(woken, fires, (record) => record.wakeAtMs);
      const kept = fires.filter((record) => record.state === "failed" && !isDryRun(record));
      const others = fires.filter((record) => !kept.includes(record));
      compareTake(await transaction.takeFinished(nowMs, limit), others, (record) => record.finishedAtMs);
      compareTake(await transaction.takeFailed(nowMs, limit), kept, (record) => record.finishedAtMs);
      compareTake(await transaction.takeExpiredMarks(nowMs, limit), marks, (record) => record.expiresAtMs);

      const offerable = offerableIn(fires, queue);
      const lanes = [...new Set(offerable.map(laneOf))].map((lane) => JSON.parse(lane));
      const shares = lanes.map((lane, index) => ({ ...lane, limit, after: index % 2 ? offerable[0].id : undefined }));
      for (const [index, { records, more }] of (await transaction.takeOfferable(shares)).entries()) {
        const { after = "" } = shares[index];
        const inLane = offerable.filter(
          (record) => laneOf(record) === JSON.stringify(lanes[index]) && record.id > after,
        );
        expect(records).toEqual(inLane.slice(0, limit));
        if (inLane.length !== limit) expect(more).toBe(inLane.length > limit);
      }

      expect(sorted(await transaction.lockDeadlines([{ source: name }]))).toEqual(
        sorted(deadlines.filter((record) => record.source === name)),
      );
      expect(sorted(await transaction.lockUnfinishedFires(name))).toEqual(
        sorted(fires.filter((record) => record.job?.id === name && isUnfinished(record))),
      );
      const isMarked = (one) => marks.some(({ scope, name }) => scope === FIRED_SCOPE && name === markOf(one).name);
      expect(await transaction.haveFired(fireKeys.map(keyOfFire))).toEqual(
        fireKeys.map((one) => isMarked(one) || fires.some(({ id }) => id === one.id)),
      );
    });
  }

  /** Compares the listings and counts. No transaction may be under way. */
  async compareSynced(store) {
    const limit = this.pick([1, 3, 1000]);
    const name = this.pick(NAMES);
    const sometimes = (value) => (this.below(3) === 0 ? value : undefined);
    const list = (method, filter, cursorOf = (record) => record.id) =>
      listAll((page) => store[method](filter, page), cursorOf, limit);

    for (const queue of [
      { topics: [], dryRuns: true },
      { topics: [name], dryRuns: limit > 1 },
    ]) {
      const lanes = (await store.listLanes(queue)).lanes.map((lane) => JSON.stringify(lane));
      expect(lanes.sort()).toEqual([...new Set(offerableIn(this.all("fires"), queue).map(laneOf))].sort());
    }
    const counted = sorted(this.all("fires")).filter(({ state }) => state !== "done" && state !== "skipped");
    expect(
      (
        await listAll(
          (page) => store.listTopics(page),
          (topic) => topic,
          limit,
        )
      ).sort(),
    ).toEqual([...new Set(counted.map(({ topic }) => topic))].sort());
    const [waiting, delivered, failed] = ["waiting", "delivered", "failed"].map((state) =>
      counted.filter((one) => one.topic === name && one.state === state),
    );
    expect(await store.readTopics([name])).toEqual([
      {
        topic: name,
        waiting: waiting.length,
        delivered: delivered.length,
        failed: failed.length,
        oldestWaitingAtMs: waiting[0]?.firedAtMs,
      },
    ]);

    const source = sometimes(name);
    const deadlines = await list("listDeadlines", { source }, deadlineCursor);
    expect(sorted(deadlines)).toEqual(sorted(this.all("deadlines").filter((one) => !source || one.source === source)));
    expect(deadlines).toEqual(deadlines.toSorted((a, b) => a.fireAtMs - b.fireAtMs));

    const filter = {
      topic: sometimes(this.pick(NAMES)),
      state: sometimes(this.pick(["waiting", "delivered", "done", "failed", "skipped"])),
      [this.pick(["source", "jobId"])]: sometimes(name),
    };
    const fires = this.all("fires").filter((one) => {
      const actual = { ...one, source: one.deadline?.source, jobId: one.job?.id };
      return Object.entries(filter).every(([field, value]) => value === undefined || actual[field] === value);
    });
    expect(await list("listFires", filter)).toEqual(sorted(fires).reverse());

    const idPrefix = sometimes(name);
    expect(sorted(await list("listJobs", { idPrefix }))).toEqual(
      sorted(this.all("jobs").filter(({ id }) => id.startsWith(idPrefix ?? ""))),
    );
    expect(await list("listBatches", name)).toEqual(
      sorted(this.all("batches").filter(({ jobId }) => jobId === name)).reverse(),
    );
    expect(sorted(await list("listMarks", name, (record) => record.name))).toEqual(
      sorted(this.all("marks").filter(({ scope }) => scope === name)),
    );

    const counts = await store.readCounts();
    const count = (topic, state) =>
      this.all("fires").filter((one) => one.topic === topic && one.state === state).length;
    const topics = NAMES.map((topic) => ({
      topic,
      waiting: count(topic, "waiting"),
      delivered: count(topic, "delivered"),
      failed: count(topic, "failed"),
    })).filter(({ waiting, delivered, failed }) => waiting + delivered + failed > 0);
    expect({ ...counts, topics: new Set(counts.topics) }).toEqual({
      deadlines: this.tables.deadlines.size,
      jobs: this.tables.jobs.size,
      unreadableRecords: 0,
      fires: sumFireCounts(topics),
      topics: new Set(topics),
    });
  }

  #invent(kind) {
    const atMs = this.below(LAST_MS);
    const maybeAtMs = this.below(3) === 0 ? undefined : atMs;
    const [name, otherName] = [this.pick(NAMES), this.pick(NAMES)];
    if (kind === "deadlines")
      return deadline({ source: name, claimId: otherName, fireAtMs: atMs, payloadJson: this.pick(PAYLOADS) });
    if (kind === "jobs") return job({ id: name, dueAtMs: maybeAtMs });
    if (kind === "marks") {
      const fired = this.#invent("fires");
      return fired.deadline ? markOf(fired) : mark({ scope: name, name: otherName, expiresAtMs: maybeAtMs });
    }
    const number = this.below(kind === "batches" ? 14 : 90);
    // What never changes follows from the number.
    const id = fireId(number % 11, Math.floor(number / 11));
    const owner = NAMES[number % NAMES.length];
    if (kind === "batches") return batch({ id, jobId: owner, dueAtMs: atMs });
    const state = this.pick(["waiting", "waiting", "waiting", "delivered", "done", "failed", "skipped"]);
    const unfinished = isUnfinished({ state });
    const text = () => this.pick([undefined, '"short"', `"${"é".repeat(2000)}"`, `"${"x".repeat(2000)}"`]);
    const fields = {
      topic: NAMES[(number >> 2) % NAMES.length],
      state,
      scheduledAtMs: number,
      wakeAtMs: state === "delivered" || (unfinished && this.below(3) === 0) ? atMs : undefined,
      finishedAtMs: unfinished ? undefined : atMs,
      resultJson: text(),
      error: text(),
    };
    const origin = { ...fire(id).deadline, source: NAMES[(number >> 1) % 3], payloadJson: PAYLOADS[number % 3] };
    if (number % 2 === 0) return fire(id, { ...fields, deadline: origin });
    return jobFire(id, fields, { id: owner, cause: number % 3 === 0 ? "simulation" : "manual", payloadJson: text() });
  }
}

function offerableIn(fires, { topics, dryRuns }) {
  return sorted(fires)
    .filter((record) => isOfferable(record) && (dryRuns || !isDryRun(record)))
    .filter((record) => (topics.length === 0 ? record.topic !== "target:a" : topics.includes(record.topic)));
}

function laneOf(record) {
  return JSON.stringify({ topic: record.topic, dryRuns: isDryRun(record) });
}
