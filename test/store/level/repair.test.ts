import { Level } from "level";
import { expect, it, onTestFinished } from "vitest";
import { pageIdOf } from "../../../server/engine/fire-ids.js";
import { encodeJob } from "../../../server/store/job-codec.js";
import { ALL_TOPICS, topicCountsKey } from "../../../server/store/level/counters.js";
import { largeValueKey } from "../../../server/store/level/fire-page.js";
import { openLevelStore } from "../../../server/store/level/index.js";
import { batchKey, deadlineKey, jobKey, markKey, Space, timeKey } from "../../../server/store/level/keys.js";
import { under } from "../../../server/store/level/view.js";
import { batch, deadline, fire, fireId, insert, job, jobFire, keyOfFire, look, mark, takeLane } from "../records.js";
import { temporaryDirectory } from "./watched-store.js";

const PAGE = { limit: 100 };
const pageKey = (run) => Space.page + pageIdOf(fireId(run));

/** A store with these records that was damaged while it was closed. */
async function damagedStore(records, damage) {
  const directory = await temporaryDirectory();
  const healthy = await openLevelStore(directory);
  await insert(healthy, records);
  await healthy.close();
  const db = new Level(directory);
  await damage(db);
  await db.close();

  const errors = [];
  const store = await openLevelStore(directory, { logger: { info() {}, warn() {}, error: (one) => errors.push(one) } });
  onTestFinished(() => store.close());
  const valuesIn = async (space) => {
    await store.close();
    await db.open();
    const values = await db.values(under(space)).all();
    await db.close();
    return values;
  };
  return { store, errors, valuesIn };
}

it("sets unreadable timers aside, once, and takes the others", async () => {
  const good = deadline({ claimId: "good", fireAtMs: 2000 });
  const badSchedule = encodeJob(job({}, { schedule: { timezone: "Mars/Olympus", every: { interval: "60s" } } }));
  const records = { deadlines: [deadline(), good], jobs: [job()], batches: [batch()] };
  const { store, errors, valuesIn } = await damagedStore(records, async (db) => {
    await db.put(deadlineKey("source", "claim"), "{torn");
    await db.put(jobKey("job"), badSchedule);
    await db.put(batchKey("batch"), "[]");
  });
  for (let round = 0; round < 2; round++) {
    expect(await look(store, (t) => t.takeDue(2000, 1))).toMatchObject({ records: [good], more: false });
    expect((await store.listBatches("job", PAGE)).records).toEqual([]);
  }
  expect(await store.readCounts()).toMatchObject({ deadlines: 1, jobs: 0, unreadableRecords: 3 });
  expect(errors).toHaveLength(3);
  expect(new Set(await valuesIn(Space.setAside))).toEqual(new Set(["{torn", badSchedule, "[]"]));
  expect(await valuesIn(Space.due)).toHaveLength(1);
  expect(await valuesIn(Space.batchesOfJob)).toEqual([]);
});

it("also repairs what concurrent listings find, once", async () => {
  const records = { marks: [mark({ name: "bad", expiresAtMs: 1 }), mark()] };
  const { store, errors } = await damagedStore(records, (db) => db.put(markKey("scope", "bad"), "7"));
  const pages = await Promise.all([store.listMarks("scope", { limit: 1 }), store.listMarks("scope", PAGE)]);
  expect(pages).toEqual([0, 1].map(() => ({ records: [mark()], more: false })));
  expect(await look(store, (t) => t.takeExpiredMarks(1, 10))).toMatchObject({ records: [], more: false });
  expect((await store.readCounts()).unreadableRecords).toBe(1);
  expect(errors).toHaveLength(1);
});

it("lets a claim be armed again over an unreadable deadline", async () => {
  const damage = (db) => db.put(deadlineKey("source", "claim"), "");
  const { store } = await damagedStore({ deadlines: [deadline()] }, damage);
  expect(await look(store, (t) => t.lockDeadlines([{ source: "source" }]))).toEqual([]);
  await insert(store, { deadlines: [deadline({ fireAtMs: 5000 })] });
  expect(await look(store, (t) => t.takeDue(4999, 10))).toEqual({ records: [], more: false, nextAtMs: 5000 });
  expect((await store.readCounts()).deadlines).toBe(1);
});

it("keeps the rest of a page when one fire is unreadable", async () => {
  const held = (slot, wakeAtMs) => fire(fireId(1, slot), { state: "delivered", wakeAtMs });
  const fires = [held(0, 10), held(1, 20), fire(fireId(1, 2))];
  const { store, errors } = await damagedStore({ fires }, async (db) => {
    await db.put(pageKey(1), (await db.get(pageKey(1))).replace("delivered", "misplaced"));
  });
  expect(await look(store, (t) => t.takeWoken(20, 10))).toMatchObject({ records: [fires[1]], more: false });
  expect((await look(store, (t) => takeLane(t, 10))).records).toEqual([fires[2]]);
  expect(await look(store, (t) => t.haveFired(fires.map(keyOfFire)))).toEqual([false, true, true]);
  expect(await store.readCounts()).toMatchObject({ unreadableRecords: 1, topics: [{ waiting: 1, delivered: 1 }] });
  expect(errors).toMatchObject([{ key: pageKey(1) }]);
});

it("gets past a whole page that is unreadable, and drops its index entries", async () => {
  const fires = [jobFire(fireId(1), { topic: "lost" }), fire(fireId(1, 1)), fire(fireId(2))];
  const { store, valuesIn } = await damagedStore({ fires }, (db) => db.put(pageKey(1), "\0\0\0"));
  expect(await look(store, (t) => takeLane(t, 1))).toEqual({ records: [fires[2]], more: false });
  expect(await look(store, (t) => takeLane(t, 1, "lost"))).toEqual({ records: [], more: false });
  expect((await store.listFires({ topic: "lost" }, PAGE)).records).toEqual([]);
  expect(await look(store, (t) => t.lockUnfinishedFires("job"))).toEqual([]);
  expect(await store.readCounts()).toMatchObject({
    unreadableRecords: 1,
    topics: [{ topic: "deadlines", waiting: 1 }],
  });
  expect(await valuesIn(Space.waitingByTopic)).toHaveLength(1);
  expect(await valuesIn(Space.unfinishedByJob)).toEqual([]);
});

it("sets a fire aside with its other large values when one is missing", async () => {
  const payloadJson = JSON.stringify("x".repeat(1000));
  const error = "e".repeat(1000);
  const fires = [jobFire(fireId(1), { error }, { payloadJson }), jobFire(fireId(1, 1), {}, { payloadJson })];
  const { store, valuesIn } = await damagedStore({ fires }, (db) => db.del(largeValueKey(fireId(1), 0)));
  expect(await store.readFires(fires.map(({ id }) => id))).toEqual([fires[1]]);
  expect((await look(store, (t) => takeLane(t, 10, "jobs"))).records).toEqual([fires[1]]);
  expect(await store.readCounts()).toMatchObject({ unreadableRecords: 1, topics: [{ waiting: 1 }] });
  expect(await valuesIn(Space.largeValue)).toEqual([payloadJson]);
  expect(await valuesIn(Space.setAside)).toContain(error);
});

it("never takes a timer early because of a stray index entry", async () => {
  const { store, valuesIn } = await damagedStore({ deadlines: [deadline()] }, async (db) => {
    await db.put(timeKey(Space.due, 5, deadlineKey("source", "claim")), "");
    await db.put(`${Space.due}stray`, "");
  });
  expect(await look(store, (t) => t.takeDue(999, 10))).toEqual({ records: [], more: false, nextAtMs: 1000 });
  expect(await look(store, (t) => t.takeDue(1000, 10))).toMatchObject({ records: [deadline()], more: false });
  expect((await store.readCounts()).unreadableRecords).toBe(0);
  expect(await valuesIn(Space.due)).toHaveLength(1);
});

it.each(["deadlines", ALL_TOPICS])("counts again when the counts under %j are unreadable", async (topic) => {
  const { store } = await damagedStore({ fires: [fire(fireId(1))] }, (db) => db.put(topicCountsKey(topic), "?"));
  await insert(store, { fires: [fire(fireId(2))] });
  expect(await store.readCounts()).toMatchObject({ fires: { waiting: 2 }, topics: [{ waiting: 2 }] });
});
