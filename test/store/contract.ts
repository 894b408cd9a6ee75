import { afterEach, beforeEach, describe, expect, it } from "vitest";
import {
  deadlineCursor,
  MAX_READ_BYTES,
  MAX_SNAPSHOT_PART,
  noChanges,
  noRecords,
  type Store,
} from "../../server/engine/store.js";
import { Model } from "./model.js";
import {
  ALL_TOPICS,
  batch,
  deadline,
  everything,
  fire,
  fireId,
  insert,
  job,
  jobFire,
  keyOfFire,
  listAll,
  look,
  mark,
  sortRecords,
  times,
  update,
} from "./records.js";

const PAGE = { limit: 1000 };
const LAST_INSTANT_MS = Date.UTC(9999, 11, 31, 23, 59, 59, 999);
const AWKWARD = [
  "a",
  "A",
  "a\0",
  "a\0b",
  "\0",
  "\x01",
  "a b",
  "a%",
  "a_",
  "a\\",
  "~",
  "\x7f",
  "é",
  "\uffff",
  "😀",
  '"\t\n',
];
const idsOf = ({ records }) => records.map(({ id }) => id);

/** What every store must do. `open` gives a new, empty store; the suite closes it. */
export function describeStoreContract(name: string, open: () => Promise<Store>) {
  describe(`${name} keeps the store contract`, () => {
    let store: Store;
    beforeEach(async () => {
      store = await open();
    });
    afterEach(() => store.close());

    it("starts empty and writable", async () => {
      expect(store.writable).toBe(true);
      expect(await store.readCounts()).toEqual({ deadlines: 0, jobs: 0, unreadableRecords: 0, topics: [] });
      expect(await store.listFires({}, PAGE)).toEqual({ records: [], more: false });
      expect(await store.readFires([fireId(1), "", "no fire's id"])).toEqual([]);
      expect(await look(store, (t) => t.takeDue(LAST_INSTANT_MS, 1))).toMatchObject({ records: [], more: false });
    });

    it("returns every field as it was stored", async () => {
      const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
      const definition = {
        description: "nightly\n\0",
        payloadJson: '{"b":1,"a":[null]}',
        catchUp: "skip",
        overlap: "wait",
        jitterMs: 5,
        startAtMs: 0,
        endAtMs: 7,
        maxRuns: 8,
        mode: "test",
        deleteAfterRun: true,
      };
      const lastFire = { id: fireId(1), state: "failed", firedAtMs: 3 };
      const held = { attempt: 3, forgivenAttempts: 2, wakeAtMs: 0, holder: "one", ackTimeoutMs: 30, traceparent };
      const ended = { answered: true, finishedAtMs: 0, error: "", resultJson: "null", skipReason: "late" };
      const origin = {
        payloadJson: "0",
        missedCount: 2 ** 40,
        jitterMs: 7,
        cause: "batch",
        batchId: "batch",
        orphaned: true,
      };
      const records = {
        deadlines: [
          deadline({ fireAtMs: 0 }),
          deadline({ claimId: "full", fireAtMs: LAST_INSTANT_MS, fromManifest: true, watchId: "", traceparent }),
        ],
        jobs: [
          job(),
          job({ id: "k", paused: true, lastRunAtMs: 0, dueAtMs: undefined, lastFire, traceparent }, definition),
        ],
        batches: [batch({ fireIds: [fireId(1), fireId(2)], state: "cancelled" })],
        marks: [mark(), mark({ name: "other", value: "", expiresAtMs: 0 })],
        fires: [
          jobFire(fireId(2), { state: "skipped", ...ended }, origin),
          fire(fireId(1), { state: "delivered", ...held }),
        ],
      };
      await insert(store, records);
      expect({
        deadlines: (await store.listDeadlines({}, PAGE)).records,
        jobs: (await store.listJobs({}, PAGE)).records,
        batches: await store.readBatches(["batch", "absent"]),
        marks: (await store.listMarks("scope", PAGE)).records,
        fires: (await store.listFires({}, PAGE)).records,
      }).toStrictEqual(records);
      expect(await store.readJobs(["k", "absent"])).toStrictEqual([records.jobs[1]]);
      expect(await store.readFires([fireId(1), fireId(1, 1)])).toStrictEqual([records.fires[1]]);
    });

    it("keeps ids apart whatever characters they hold", async () => {
      const deadlines = AWKWARD.flatMap((source) => AWKWARD.map((claimId) => deadline({ source, claimId })));
      const fires = AWKWARD.map((topic, slot) => fire(fireId(1, slot), { topic }));
      await insert(store, { deadlines, fires, jobs: AWKWARD.map((id) => job({ id })) });
      for (const [index, text] of AWKWARD.entries()) {
        const ofSource = new Set(deadlines.filter(({ source }) => source === text));
        expect(new Set(await look(store, (t) => t.lockDeadlines([{ source: text }])))).toEqual(ofSource);
        const offered = await look(store, (t) => t.takeOfferable({ topics: [text], dryRuns: false }, 100));
        expect(offered.records).toEqual([fires[index]]);
        expect(new Set(idsOf(await store.listJobs({ idPrefix: text }, PAGE)))).toEqual(
          new Set(AWKWARD.filter((id) => id.startsWith(text))),
        );
      }
      const listed = await listAll((page) => store.listDeadlines({}, page), deadlineCursor, 7);
      expect(listed.map(deadlineCursor).sort()).toEqual(deadlines.map(deadlineCursor).sort());
    });

    it("takes ids of 1,024 bytes", async () => {
      const long = (seed) => times(512, (index) => String.fromCodePoint(0xa0 + ((index * seed) % 1499))).join("");
      const armed = deadline({ source: long(7), claimId: long(11), topic: long(13) });
      await insert(store, { deadlines: [armed] });
      expect(await look(store, (t) => t.lockDeadlines([{ source: long(7), claimIds: [long(11)] }]))).toEqual([armed]);
    });

    it("changes nothing when the work throws, and goes on", async () => {
      const error = new Error("refused");
      const failing = store.transact(async (transaction) => {
        await transaction.lockJobs(["job"]);
        throw error;
      });
      await expect(failing).rejects.toBe(error);
      await insert(store, { jobs: [job()] });
      expect((await store.readCounts()).jobs).toBe(1);
    });

    it("loses no update among concurrent transactions, even of a job that does not exist yet", async () => {
      const increment = () =>
        store.transact(async (transaction) => {
          const [before] = await transaction.lockJobs(["job"]);
          return { ...noChanges(), jobs: [{ before, after: job({ runCount: (before?.runCount ?? 0) + 1 }) }] };
        });
      await Promise.all(times(40, increment));
      expect(await store.readJobs(["job"])).toEqual([job({ runCount: 40 })]);
      expect((await store.readCounts()).jobs).toBe(1);
    });

    it("locks a source as a whole", async () => {
      const armIfEmpty = (index) =>
        store.transact(async (transaction) => {
          const pending = await transaction.lockDeadlines([{ source: "source" }]);
          return { ...noChanges(), deadlines: pending.length ? [] : [{ after: deadline({ claimId: `c${index}` }) }] };
        });
      await Promise.all(times(20, armIfEmpty));
      expect((await store.readCounts()).deadlines).toBe(1);
    });

    it("gives each due timer to one of several concurrent takers", async () => {
      await insert(store, { deadlines: times(1500, (index) => deadline({ claimId: `c${index}`, fireAtMs: index })) });
      const taken = [];
      const drain = async () => {
        for (;;) {
          const records = await update(
            store,
            "deadlines",
            (t) => t.takeDue(2000, 70),
            () => undefined,
          );
          if (records.length === 0) return;
          taken.push(...records.map(({ fireAtMs }) => fireAtMs));
        }
      };
      await Promise.all(times(4, drain));
      expect(taken.sort((a, b) => a - b)).toEqual(times(1500, (index) => index));
      expect((await store.readCounts()).deadlines).toBe(0);
    });

    it("takes timers of every kind oldest first, never early, and finds one put before those taken", async () => {
      const timers = [batch({ dueAtMs: 9 }), job({ dueAtMs: 10 }), deadline({ fireAtMs: 100 })];
      await insert(store, { batches: [timers[0]], jobs: [timers[1]], deadlines: [timers[2]] });
      expect(await look(store, (t) => t.takeDue(100, 2))).toMatchObject({ records: timers.slice(0, 2), more: true });
      expect(await look(store, (t) => t.takeDue(100, 3))).toMatchObject({ records: timers, more: false });
      const notYet = await look(store, (t) => t.takeDue(99, 3));
      expect(notYet).toMatchObject({ records: timers.slice(0, 2), more: false });
      expect(notYet.nextAtMs).toBeLessThanOrEqual(100);
      const early = deadline({ claimId: "early", fireAtMs: 1 });
      await insert(store, { deadlines: [early] });
      expect((await look(store, (t) => t.takeDue(1, 3))).records).toEqual([early]);
    });

    it("selects some claims of a source, or a limited number", async () => {
      await insert(store, { deadlines: times(5, (index) => deadline({ claimId: `c${index}` })) });
      const lock = (selection) => look(store, (t) => t.lockDeadlines([{ source: "source", ...selection }]));
      expect(await lock({ claimIds: ["c3", "absent"] })).toEqual([deadline({ claimId: "c3" })]);
      expect(await lock({ claimIds: [] })).toEqual([]);
      expect(await lock({ limit: 2 })).toHaveLength(2);
    });

    it("lists a large source by time", async () => {
      const large = times(2500, (index) => deadline({ claimId: `c${index}`, fireAtMs: 5000 - index }));
      await insert(store, { deadlines: [...large, deadline({ source: "source2", fireAtMs: 4000 })], jobs: [job()] });
      const listed = await listAll((page) => store.listDeadlines({ source: "source" }, page), deadlineCursor, 1000);
      expect(listed).toEqual(large.toReversed());
      expect(await look(store, (t) => t.lockDeadlines([{ source: "source" }]))).toHaveLength(2500);
    });

    it("counts deadlines and jobs by when they are due, and gives the first of them", async () => {
      const deadlines = [5, 1000, 1099, 1100, 1299, 1300].map((fireAtMs) =>
        deadline({ claimId: `${fireAtMs}`, fireAtMs }),
      );
      const jobs = [1050, 1250, undefined].map((dueAtMs) => job({ id: `${dueAtMs}`, dueAtMs }));
      const buckets = { startMs: 1000, widthMs: 100, count: 3 };
      expect(await store.countDue(buckets, 10)).toEqual({ deadlines: [0, 0, 0], jobs: [0, 0, 0] });
      expect(await store.readUpcoming(3)).toEqual([]);
      await insert(store, { deadlines, jobs, batches: [batch({ dueAtMs: 1001 })] });
      expect(await store.countDue(buckets, 7)).toEqual({ deadlines: [3, 1, 1], jobs: [1, 0, 1] });
      expect(await store.countDue(buckets, 5)).toEqual({ deadlines: [3, 1, 0], jobs: [1, 0, 0], stoppedAtMs: 1250 });
      expect(await store.readUpcoming(4)).toEqual([deadlines[0], deadlines[1], jobs[0], deadlines[2]]);
      expect(await store.readUpcoming(100)).toHaveLength(8);
    });

    it.each([
      [1, 1],
      [2, 5],
      [100, 3],
      [3, 1000],
    ])("searches names in pages of %i, and examines at most %i for each", async (limit, maxExamined) => {
      const deadlines = AWKWARD.flatMap((source) => ["\0", "é"].map((claimId) => deadline({ source, claimId })));
      await insert(store, { deadlines, jobs: AWKWARD.map((id) => job({ id })) });
      const accepts = (name) => name.startsWith("a") || name === "😀" || name === "~";
      const walk = async (list, cursorOf) => {
        const found = [];
        for (let after: string | undefined, more = true; more; ) {
          const asked = [];
          const page = await list(
            { maxExamined, accepts: (name) => asked.push(name) && accepts(name) },
            { limit, after },
          );
          expect(asked.length).toBeLessThanOrEqual(maxExamined);
          expect(page.records.length).toBeLessThanOrEqual(limit);
          found.push(...page.records);
          more = page.more;
          if (more) after = page.resumeAfter ?? cursorOf(page.records.at(-1));
        }
        return found;
      };
      for (const filter of [{}, { source: "a\0" }, { source: "A" }]) {
        expect(await walk((search, page) => store.listDeadlines({ ...filter, search }, page), deadlineCursor)).toEqual(
          (await store.listDeadlines(filter, PAGE)).records.filter(({ source }) => accepts(source)),
        );
      }
      for (const filter of [{}, { idPrefix: "a\0" }]) {
        expect(
          await walk(
            (search, page) => store.listJobs({ ...filter, search }, page),
            ({ id }) => id,
          ),
        ).toEqual((await store.listJobs(filter, PAGE)).records.filter(({ id }) => accepts(id)));
      }
    });

    it("resumes a listing after a record that does not exist", async () => {
      await insert(store, {
        deadlines: [1, 3].map((fireAtMs) => deadline({ claimId: `c${fireAtMs}`, fireAtMs })),
        fires: [fire(fireId(1, 1)), fire(fireId(1, 3))],
        jobs: [job({ id: "a" }), job({ id: "c" })],
        batches: [batch({ id: "a" }), batch({ id: "c" })],
        marks: [mark({ name: "a" }), mark({ name: "c" })],
      });
      const resume = (cursor) => ({ limit: 5, after: cursor });
      const deadlines = await store.listDeadlines({}, resume(deadlineCursor(deadline({ fireAtMs: 2 }))));
      expect(deadlines.records).toMatchObject([{ fireAtMs: 3 }]);
      expect(idsOf(await store.listFires({}, resume(fireId(1, 2))))).toEqual([fireId(1, 1)]);
      expect(idsOf(await store.listJobs({}, resume("b")))).toEqual(["c"]);
      expect(idsOf(await store.listBatches("job", resume("b")))).toEqual(["a"]);
      expect((await store.listMarks("scope", resume("b"))).records).toMatchObject([{ name: "c" }]);
    });

    it("knows that a deadline has fired for as long as its fire is stored", async () => {
      const fired = fire(fireId(1), { state: "done", finishedAtMs: 2000 });
      const key = keyOfFire(fired);
      const keys = [{ ...key, fireAtMs: 1001 }, key, { ...key, fireAtMs: 999 }, { ...key, claimId: "other" }];
      const haveFired = () =>
        look(store, async (transaction) => {
          await transaction.lockDeadlines([{ source: key.source }]);
          return transaction.haveFired(keys);
        });
      await insert(store, { fires: [fired] });
      expect(await haveFired()).toEqual([false, true, false, false]);
      expect(
        await update(
          store,
          "fires",
          (t) => t.takeFinished(-1, 10),
          () => undefined,
        ),
      ).toEqual([]);
      expect(
        await update(
          store,
          "fires",
          (t) => t.takeFinished(2000, 10),
          () => undefined,
        ),
      ).toEqual([fired]);
      expect(await haveFired()).toEqual([false, false, false, false]);
    });

    it("knows when the oldest unfinished fire was made", async () => {
      expect(await store.readOldestUnfinished()).toBeUndefined();
      const states = ["done", "failed", "delivered", "waiting", "delivered", "waiting"];
      const fires = states.map((state, at) =>
        fire(fireId(at + 1), { state, firedAtMs: 100 + at, finishedAtMs: at < 2 ? 200 : undefined }),
      );
      await insert(store, { fires });
      for (const { id, firedAtMs } of fires.slice(2)) {
        expect(await store.readOldestUnfinished()).toBe(firedAtMs);
        const finish = (before) => ({ ...before, state: "done", finishedAtMs: 200 });
        await update(store, "fires", (t) => t.lockFires([id]), finish);
      }
      expect(await store.readOldestUnfinished()).toBeUndefined();
    });

    it("offers a long backlog in order, and an old fire again ahead of newer ones", async () => {
      const fires = times(900, (index) => fire(fireId(index + 1), { topic: index % 3 ? "many" : "few" }));
      const queue = { topics: ["few", "many"], dryRuns: true };
      const deliver = (limit) =>
        update(
          store,
          "fires",
          (t) => t.takeOfferable(queue, limit),
          (one) => ({ ...one, state: "delivered", wakeAtMs: 5 }),
        );
      expect(await deliver(1)).toEqual([]);
      await insert(store, { fires });
      expect(await deliver(500)).toEqual(fires.slice(0, 500));
      await update(
        store,
        "fires",
        (t) => t.lockFires([fires[7].id]),
        () => fires[7],
      );
      expect(await deliver(1000)).toEqual([fires[7], ...fires.slice(500)]);
      expect((await look(store, (t) => t.takeWoken(5, 1000))).records).toHaveLength(900);
    });

    it("stops a take or a page short once its payloads pass the limit", async () => {
      const payloadJson = JSON.stringify("é".repeat(32_000));
      const fitting = Math.floor(MAX_READ_BYTES / Buffer.byteLength(payloadJson));
      await insert(store, {
        fires: times(fitting + 5, (index) => jobFire(fireId(1 + (index >> 6), index % 64), {}, { payloadJson })),
        jobs: times(fitting + 5, (index) => job({ id: `j${index}` }, { payloadJson })),
      });
      for (const { records, more } of [
        await look(store, (t) => t.takeOfferable(ALL_TOPICS, 1000)),
        await look(store, (t) => t.takeDue(1000, 1000)),
        await store.listFires({}, PAGE),
        await store.listJobs({}, PAGE),
      ]) {
        expect(more).toBe(true);
        expect(records.length).toBeGreaterThan(0);
        expect(records.length).toBeLessThanOrEqual(fitting + 1);
      }
    });

    it("answers reads while a transaction is open, and closes only after it", async () => {
      let begin: () => void;
      let proceed: () => void;
      const begun = new Promise((resolve) => {
        begin = resolve;
      });
      const allowed = new Promise((resolve) => {
        proceed = resolve;
      });
      const committed = store.transact(async (transaction) => {
        await transaction.lockJobs(["job"]);
        begin();
        await allowed;
        await transaction.takeDue(0, 1);
        return { ...noChanges(), jobs: [{ after: job() }] };
      });
      await begun;
      expect(await store.readJobs(["job"])).toEqual([]);
      const closed = store.close();
      proceed();
      await expect(committed).resolves.toBeUndefined();
      await closed;
      await expect(store.readCounts()).rejects.toMatchObject({ code: "unavailable" });
      await expect(insert(store, { marks: [mark()] })).rejects.toMatchObject({ code: "unavailable" });
      store = await open();
    });

    describe("a snapshot", () => {
      const manyRecords = () => ({
        deadlines: times(2 * MAX_SNAPSHOT_PART + 1, (n) => deadline({ claimId: `claim-${n}` })),
        fires: [
          ...times(MAX_SNAPSHOT_PART + 1, (n) => fire(fireId(n >> 6, n % 64))),
          ...["done", "failed", "skipped"].map((state, n) => jobFire(fireId(100, n), { state, finishedAtMs: 5 })),
          jobFire(fireId(101), { state: "delivered", attempt: 1, holder: "one", wakeAtMs: 9, ackTimeoutMs: 8 }),
        ],
        jobs: AWKWARD.map((id) => job({ id, dueAtMs: undefined })),
        batches: [batch()],
        marks: AWKWARD.flatMap((name) => [mark({ name }), mark({ scope: name, expiresAtMs: 1 })]),
      });

      it("of an empty store has no parts", async () => {
        expect(await store.snapshot()[Symbol.asyncIterator]().next()).toMatchObject({ done: true });
      });

      it("has every record once, as it stood at the start, while transactions go on", async () => {
        const records = manyRecords();
        await insert(store, records);
        const seen = noRecords();
        let parts = 0;
        for await (const part of store.snapshot()) {
          const count = Object.values(part).flat().length;
          expect(count).toBeGreaterThan(0);
          expect(count).toBeLessThanOrEqual(MAX_SNAPSHOT_PART);
          for (const kind of Object.keys(seen)) seen[kind].push(...part[kind]);
          if (parts++ > 0) continue;
          const remove = () => undefined;
          await update(store, "deadlines", (t) => t.lockDeadlines([{ source: "source" }]), remove);
          await update(store, "fires", (t) => t.lockFires(records.fires.map(({ id }) => id)), remove);
          await update(store, "jobs", (t) => t.lockJobs(AWKWARD), remove);
          await update(store, "batches", (t) => t.lockBatches(["batch"]), remove);
          await insert(store, { marks: [mark({ scope: "later" })], fires: [fire(fireId(200))] });
        }
        expect(sortRecords(seen)).toEqual(sortRecords(records));
        expect(await everything(store)).toMatchObject({ deadlines: [], jobs: [], fires: [{ id: fireId(200) }] });
      });

      it("stops a part short when payloads and results are large", async () => {
        const payloadJson = JSON.stringify("x".repeat(64 * 1024 - 2));
        const records = {
          ...noRecords(),
          jobs: times(70, (n) => job({ id: `job-${n}` }, { payloadJson })),
          fires: times(70, (n) => jobFire(fireId(n), {}, { payloadJson })),
        };
        await insert(store, records);
        for await (const { jobs, fires } of store.snapshot()) {
          expect((jobs.length + fires.length - 1) * payloadJson.length).toBeLessThanOrEqual(MAX_READ_BYTES);
        }
        expect(await everything(store)).toEqual(sortRecords(records));
      });

      it("can be left early any number of times", async () => {
        await insert(store, manyRecords());
        for (let n = 0; n < 25; n++) for await (const _ of store.snapshot()) break;
        expect((await everything(store)).batches).toEqual([batch()]);
      });

      it("does not keep the store from closing, and then fails instead of ending", async () => {
        await insert(store, manyRecords());
        const parts = store.snapshot()[Symbol.asyncIterator]();
        await parts.next();
        await store.close();
        const readOn = async () => {
          while (!(await parts.next()).done);
        };
        await expect(readOn()).rejects.toMatchObject({ code: "unavailable" });
        store = await open();
      });
    });

    it.each([1, 2, 3])("agrees with a plain model over random changes (seed %i)", async (seed) => {
      const model = new Model(seed);
      for (let step = 0; step < 100; step++) {
        await model.change(store);
        await model.compareTransaction(store);
        await model.compareSynced(store);
      }
    });
  });
}
