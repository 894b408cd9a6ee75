import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { noChanges } from "../../../server/engine/store.js";
import { openLevelStore } from "../../../server/store/level/index.js";
import { Space } from "../../../server/store/level/keys.js";
import { Model } from "../model.js";
import {
  batch,
  deadline,
  fire,
  fireId,
  insert,
  job,
  jobFire,
  look,
  mark,
  takeLane,
  times,
  update,
} from "../records.js";
import { signal, temporaryDirectory, watchedStore } from "./watched-store.js";

const PAGE = { limit: 100 };
const UNAVAILABLE = { name: "TocsinError", code: "unavailable" };

/** Resolves once every earlier transaction has run, synced or not. */
function haveRun(store) {
  const { raise, raised } = signal();
  look(store, raise).catch(() => {});
  return raised;
}

it("puts the transactions that arrive during a sync into one synced write", async () => {
  const { store, writes, hold } = await watchedStore();
  const release = hold();
  const commits = times(50, (index) => insert(store, { deadlines: [deadline({ claimId: `c${index}` })] }));
  await haveRun(store);
  release();
  await Promise.all(commits);
  expect(writes.map(({ options }) => options)).toEqual([{ sync: true }, { sync: true }]);
  expect((await store.readCounts()).deadlines).toBe(50);
});

it("bounds a group", async () => {
  const { store, writes } = await watchedStore();
  const payloadJson = JSON.stringify("x".repeat(60_000));
  await Promise.all(times(200, (index) => insert(store, { jobs: [job({ id: `j${index}` }, { payloadJson })] })));
  const jobsPerWrite = writes.map(({ keys }) => keys.filter((key) => key[0] === Space.job).length);
  expect(Math.max(...jobsPerWrite)).toBeLessThan(80);
});

it("shows an unsynced change to transactions only, and answers none of them before its sync", async () => {
  const { store, writes, hold } = await watchedStore();
  await insert(store, { deadlines: [deadline()] });
  const release = hold();
  const answered = vi.fn();
  const removal = update(
    store,
    "deadlines",
    (t) => t.takeDue(1000, 10),
    () => undefined,
  );
  const reading = look(store, (t) => t.lockDeadlines([{ source: "source" }]));
  const refusal = store.transact(() => Promise.reject(new Error("refused")));
  for (const promise of [removal, reading, refusal]) promise.then(answered, answered);
  await haveRun(store);
  expect((await store.listDeadlines({}, PAGE)).records).toEqual([deadline()]);
  expect((await store.readCounts()).deadlines).toBe(1);
  expect(answered).not.toHaveBeenCalled();
  release();
  expect(await reading).toEqual([]);
  await expect(refusal).rejects.toThrow("refused");
  expect(writes).toHaveLength(2);
});

it("agrees with the model while writes are unsynced", async () => {
  const { store, hold } = await watchedStore();
  const model = new Model(11);
  for (let round = 0; round < 20; round++) {
    const release = hold();
    const pending = times(5, () => [model.change(store), model.compareTransaction(store)]).flat();
    // In every other round the syncs race with the reads.
    if (round % 2 === 0) await haveRun(store);
    release();
    await Promise.all(pending);
    await model.compareSynced(store);
  }
});

it("changes nothing when one change of several cannot be stored", async () => {
  const { store, writes } = await watchedStore();
  await expect(insert(store, { deadlines: [deadline()], jobs: [job({ dueAtMs: 0.5 })] })).rejects.toThrow("0.5");
  await expect(insert(store, { fires: [fire(fireId(1)), fire("no id")] })).rejects.toThrow("no id");
  expect(await look(store, (t) => t.takeDue(1000, 10))).toMatchObject({ records: [] });
  expect(await look(store, (t) => t.lockFires([fireId(1)]))).toEqual([]);
  expect(writes).toEqual([]);
});

it("writes a run of fires as one page, and a large payload only once", async () => {
  const { store, writes } = await watchedStore();
  const payloadJson = JSON.stringify("x".repeat(1000));
  await insert(store, { fires: times(64, (slot) => jobFire(fireId(1, slot), {}, { payloadJson })) });
  const take = (t) => takeLane(t, 64, "jobs");
  await update(store, "fires", take, (one) => ({ ...one, state: "delivered", wakeAtMs: 5 }));
  const countIn = (write, space) => write.keys.filter((key) => key[0] === space).length;
  expect(writes.map((write) => countIn(write, Space.page))).toEqual([1, 1]);
  expect(writes.map((write) => countIn(write, Space.largeValue))).toEqual([64, 0]);
  expect(writes[1].keys.length).toBeLessThan(10);
});

it("leaves no key behind when every record is removed", async () => {
  const { store, db } = await watchedStore();
  const keys = async () => (await db.keys().all()).filter((key) => key[0] !== Space.meta);
  const keysWhenEmpty = await keys();
  const model = new Model(5);
  for (let step = 0; step < 60; step++) await model.change(store);
  const removals = Object.keys(model.tables).map((kind) => [kind, model.all(kind).map((before) => ({ before }))]);
  await store.transact(async () => Object.fromEntries(removals));
  expect(await keys()).toEqual(keysWhenEmpty);
});

it("serves short queues without scanning", async () => {
  const watched = await watchedStore();
  const { store } = watched;
  const cycle = async (index) => {
    await insert(store, { deadlines: [deadline({ fireAtMs: index })], fires: [fire(fireId(index))] });
    expect([
      await update(
        store,
        "deadlines",
        (t) => t.takeDue(index, 100),
        () => undefined,
      ),
      await update(
        store,
        "fires",
        (t) => takeLane(t, 100),
        (one) => ({ ...one, wakeAtMs: 0 }),
      ),
      await update(
        store,
        "fires",
        (t) => t.takeWoken(index, 100),
        () => undefined,
      ),
    ]).toMatchObject([[{}], [{}], [{}]]);
  };
  await cycle(1);
  watched.scans = 0;
  for (let index = 2; index < 10; index++) await cycle(index);
  expect(watched.scans).toBe(0);
});

it("fails a group and what read from it, refuses work until it has reopened, and then loses nothing", async () => {
  const watched = await watchedStore();
  const { store, db, directory, logged } = watched;
  await insert(store, { deadlines: [deadline({ claimId: "kept" })] });
  const opened = vi.fn();
  db.on("open", opened);

  const { raise: fail, raised: failed } = signal();
  watched.beforeWrite = async () => {
    await failed;
    throw new Error("No space left on device");
  };
  const { raise: proceed, raised: allowed } = signal();
  const { raise: begin, raised: begun } = signal();
  const doomed = Promise.allSettled([
    update(
      store,
      "deadlines",
      (t) => t.takeDue(1000, 10),
      () => undefined,
    ),
    insert(store, { fires: [fire(fireId(1))] }),
    look(store, (t) => t.lockFires([fireId(1)])),
    store.transact(async () => {
      begin();
      await allowed;
      return { ...noChanges(), jobs: [{ after: job() }] };
    }),
    insert(store, { jobs: [job({ id: "queued" })] }),
  ]);
  await begun;
  fail();
  await logged("warn");
  expect(store.writable).toBe(false);
  await expect(insert(store, { jobs: [job()] })).rejects.toMatchObject(UNAVAILABLE);
  await expect(store.readCounts()).rejects.toThrow("No space left on device");

  opened.mockClear();
  watched.beforeWrite = async () => {};
  await logged("info");
  expect(opened).toHaveBeenCalled();
  expect(store.writable).toBe(true);
  proceed();
  expect(await doomed).toMatchObject(times(5, () => ({ status: "rejected", reason: UNAVAILABLE })));
  expect((await look(store, (t) => t.takeDue(1000, 10))).records).toEqual([deadline({ claimId: "kept" })]);
  expect(await look(store, (t) => t.lockFires([fireId(1)]))).toEqual([]);

  await insert(store, { deadlines: [deadline({ claimId: "later" })] });
  await store.close();
  const reopened = await openLevelStore(directory);
  expect(await reopened.readCounts()).toEqual({
    deadlines: 2,
    jobs: 0,
    unreadableRecords: 0,
    fires: { waiting: 0, delivered: 0, failed: 0 },
    topics: [],
  });
  await reopened.close();
});

it("closes while it cannot heal", async () => {
  const watched = await watchedStore();
  watched.beforeWrite = () => Promise.reject(new Error("No space left on device"));
  await expect(insert(watched.store, { jobs: [job()] })).rejects.toMatchObject(UNAVAILABLE);
  await watched.store.close();
  expect(watched.db.status).toBe("closed");
});

it("waits for a directory that has gone, and does not heal into an empty store", async () => {
  const watched = await watchedStore();
  const { store, directory, logged } = watched;
  const away = join(await temporaryDirectory(), "away");
  await insert(store, { deadlines: [deadline()] });
  renameSync(directory, away);
  watched.beforeWrite = async () => {
    watched.beforeWrite = async () => {};
    throw new Error("Input/output error");
  };
  await expect(insert(store, { jobs: [job()] })).rejects.toMatchObject(UNAVAILABLE);
  await new Promise((resolve) => {
    watched.onLog = resolve;
  });
  expect(store.writable).toBe(false);

  // LevelDB leaves a directory with a lock file behind each attempt.
  rmSync(directory, { recursive: true, force: true });
  renameSync(away, directory);
  await logged("info");
  expect(await store.readCounts()).toMatchObject({ deadlines: 1 });
});

it("reads many whole sources in few scans, and none of their neighbours", async () => {
  const watched = await watchedStore();
  const sizes = { a: 3, ab: 40, b: 1500, c: 40, d: 1, é: 20, ü: 2 };
  const stored = Object.entries(sizes).flatMap(([source, size]) =>
    Array.from({ length: size }, (_, index) => deadline({ source, claimId: `c${index}` })),
  );
  await insert(watched.store, { deadlines: stored });
  const sources = ["é", "d", "a", "b", ...Array.from({ length: 500 }, (_, index) => `cc${index}`)];
  watched.scans = 0;
  const locked = await look(watched.store, (t) => t.lockDeadlines(sources.map((source) => ({ source }))));
  const names = (records) => records.map(({ source, claimId }) => `${source}/${claimId}`).sort();
  expect(names(locked)).toEqual(names(stored.filter(({ source }) => sources.includes(source))));
  expect(watched.scans).toBeLessThan(10);
});

it("lists fires under several filters at the pace of the sparsest", async () => {
  const watched = await watchedStore();
  const fires = times(2000, (run) => {
    const state = run % 900 === 5 ? "failed" : "done";
    return jobFire(fireId(run), { state, finishedAtMs: 1 }, { id: run % 900 === 7 ? "rare" : "busy" });
  });
  await insert(watched.store, { fires });
  for (const [filter, runs] of [
    [{ jobId: "busy", state: "failed" }, [1805, 905, 5]],
    [{ jobId: "rare", state: "done", topic: fires[0].topic }, [1807, 907, 7]],
    [{ jobId: "busy", topic: "another" }, []],
  ]) {
    watched.scans = 0;
    const { records } = await watched.store.listFires(filter, { limit: 10 });
    expect(records.map(({ id }) => id)).toEqual(runs.map((run) => fireId(run)));
    expect(watched.scans).toBeLessThan(4);
  }
});

it("writes no empty value, since the binding never frees one", async () => {
  const { store, db } = await watchedStore();
  await insert(store, {
    deadlines: [deadline()],
    jobs: [job()],
    batches: [batch()],
    marks: [mark({ value: "", expiresAtMs: 1000 })],
    fires: [fire(fireId(1)), jobFire(fireId(2))],
  });
  const entries = await db.iterator().all();
  expect(entries.length).toBeGreaterThan(Object.keys(Space).length);
  expect(entries.filter(([, value]) => value === "")).toEqual([]);
});
