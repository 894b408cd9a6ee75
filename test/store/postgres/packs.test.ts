import { expect, test } from "vitest";
import { isUnfinished, isUntouched } from "../../../server/engine/records.js";
import { noChanges } from "../../../server/engine/store.js";
import { checkPostgresStore } from "../../../server/store/postgres/check.js";
import { until } from "../../faults/rig.js";
import { freshSchema } from "../../support/stores.js";
import { Model } from "../model.js";
import { fire, fireId, insert, jobFire, keyOfFire, look, takeLane, times, update } from "../records.js";
import { hold, open } from "./rig.js";

const DELIVERED = { state: "delivered", attempt: 1, holder: "h", wakeAtMs: 5 };
const DONE = { state: "done", attempt: 1, holder: undefined, wakeAtMs: undefined, finishedAtMs: 7 };
/** A deadlock then outlasts the statement's timeout, and fails the test. */
const NO_DEADLOCK_CHECK = "&options=-c%20deadlock_timeout%3D1h";

/** Fires that were made together. Their claims are not in the order of their ids. */
function page(number, size, fields = {}) {
  return times(size, (slot) => {
    const made = fire(fireId(number, slot), { scheduledAtMs: Math.floor(slot / 9) + (number % 3), ...fields });
    return { ...made, deadline: { ...made.deadline, claimId: `${(slot * 37) % 64}\0é${number}` } };
  });
}

const idsOf = (fires) => fires.map(({ id }) => id);
const changed = (fires, fields) => fires.map((before) => ({ before, after: { ...before, ...fields } }));

/** Two replicas. `blocked` resolves once so many transactions in their schema wait for a lock. */
async function pair(parameters = "") {
  const { url, schema, sql } = freshSchema();
  const waiting = `SELECT FROM pg_locks WHERE NOT granted AND pid IN (
    SELECT pid FROM pg_locks WHERE relation = '${schema}.tocsin_migrations'::regclass)`;
  const blocked = (count = 1) => until(async () => (await sql(waiting)).length >= count);
  const problems = async () => (await checkPostgresStore(url, "--store")).problems;
  return { a: await open(url + parameters), b: await open(url + parameters), sql, blocked, problems };
}

async function untouched(store, selections, limit) {
  const found = [];
  for (let rest = selections; rest.length > 0; ) {
    const slice = await look(store, (t) => t.lockUntouchedFires(rest, limit));
    expect(slice.records.length).toBeLessThanOrEqual(limit);
    found.push(...slice.records);
    rest = slice.rest;
  }
  return found;
}

test("fires that go through life together share one row, unless they fail, are large or are a job's", async () => {
  const { a, sql } = await pair();
  const [alike, failing] = [page(1, 64), page(2, 3)];
  const ofJobs = times(2, (slot) => jobFire(fireId(4, slot), {}, { id: `j${slot}` }));
  const sizes = async () => (await sql("SELECT fire_count FROM fires ORDER BY id")).map((row) => row.fire_count);
  const change = (fires, fields) =>
    update(
      a,
      "fires",
      (t) => t.lockFires(idsOf(fires)),
      (before) => ({ ...before, ...fields }),
    );
  await insert(a, { fires: [...alike, ...failing, ...page(3, 2, { error: "x".repeat(300) }), ...ofJobs] });
  expect(await sizes()).toEqual([64, 3, 1, 1, 1, 1]);
  await change(alike, DELIVERED);
  await change(alike, DONE);
  await change(failing, { ...DONE, state: "failed" });
  expect(await sizes()).toEqual([64, 1, 1, 1, 1, 1, 1, 1]);
});

test.each([1, 2, 3])("every read agrees with a plain model while packs are split (seed %i)", async (seed) => {
  const { a: store, sql, problems } = await pair();
  const model = new Model(seed);
  const made = times(4, (number) =>
    page(20 + number, model.pick([2, 17, 64]), { topic: model.pick(["a", "ab"]) }),
  ).flat();
  await insert(store, { fires: made });
  for (const one of made) model.tables.fires.set(one.id, one);
  for (let step = 0; step < 12; step++) {
    const [from, stride] = [model.below(made.length), model.pick([1, 1, 3])];
    const ids = idsOf(made.slice(from, from + 1 + model.below(30)).filter((_, at) => at % stride === 0));
    const fields = model.pick([DELIVERED, DELIVERED, DONE, DONE, undefined]);
    const next = (before) => fields && { ...before, finishedAtMs: undefined, ...fields };
    const stored = ids.flatMap((id) => model.tables.fires.get(id) ?? []);
    expect(new Set(await store.readFires(ids))).toEqual(new Set(stored));
    await update(store, "fires", (t) => t.lockFires(ids), next);
    for (const before of stored) {
      if (fields) model.tables.fires.set(before.id, next(before));
      else model.tables.fires.delete(before.id);
    }

    await model.compareTransaction(store);
    await model.compareSynced(store);
    const all = model.all("fires");
    expect(await look(store, (t) => t.haveFired(made.map(keyOfFire)))).toEqual(
      made.map(({ id }) => model.tables.fires.has(id)),
    );
    expect(await untouched(store, [{ source: "source" }], model.pick([7, 1000]))).toEqual(all.filter(isUntouched));
    const { id: fromId, deadline } = model.pick(made);
    expect(await untouched(store, [{ source: "source", claimIds: [deadline.claimId] }], 9)).toEqual(
      all.filter((one) => one.id === fromId && isUntouched(one)),
    );
    expect((await store.listFires({ fromId }, { limit: 1000 })).records).toEqual(
      all.filter(({ id }) => id >= fromId).reverse(),
    );
    expect((await store.readHeld(new Map([["h", idsOf(made)]]))).get("h")).toEqual(
      idsOf(all.filter((one) => isUnfinished(one) && one.holder)),
    );
  }
  const inSnapshot = [];
  for await (const { fires } of store.snapshot()) inSnapshot.push(...fires);
  expect(inSnapshot.toSorted((x, y) => (x.id < y.id ? -1 : 1))).toEqual(model.all("fires"));
  expect(await problems()).toEqual([]);
  await update(
    store,
    "fires",
    (t) => t.lockFires(idsOf(made)),
    () => undefined,
  );
  expect(await sql("SELECT FROM packed_deadlines UNION ALL SELECT FROM fires")).toEqual([]);
});

test("a take locks no more packs than it needs", async () => {
  const { a, b } = await pair();
  const pages = times(3, (number) => page(number, 10));
  await insert(a, { fires: pages.flat() });
  const round = await hold(a, (t) => takeLane(t, 11));
  expect(round.answer.records).toEqual(pages.flat().slice(0, 11));
  expect((await look(b, (t) => takeLane(t, 100))).records).toEqual(pages[2]);
});

test("withdrawing waits for a delivery, and finds what that left of a pack", async () => {
  const { a, b, blocked } = await pair();
  const fires = page(1, 10);
  await insert(a, { fires });
  const delivery = await hold(a, (t) => takeLane(t, 4));
  const seen = look(b, (t) => t.lockUntouchedFires([{ source: "source" }], 100));
  await blocked();
  await delivery.commit({ fires: changed(delivery.answer.records, DELIVERED) });
  expect(await seen).toEqual({ records: fires.slice(4), rest: [] });
});

test("acks that share packs all get their fires, without a deadlock", async () => {
  const { a, b, problems } = await pair(NO_DEADLOCK_CHECK);
  const fires = times(3, (number) => page(number, 64, DELIVERED)).flat();
  await insert(a, { fires });
  const ack = (lane) =>
    (lane % 2 ? a : b).transact(async (transaction) => {
      const own = fires.filter((_, at) => Math.floor(at / 4) % 16 === lane);
      const found = await transaction.lockFires(idsOf(own));
      expect(idsOf(found).sort()).toEqual(idsOf(own));
      return { ...noChanges(), fires: changed(found, DONE) };
    });
  await Promise.all(times(16, ack));
  expect((await a.listFires({ state: "done" }, { limit: 1000 })).records).toHaveLength(fires.length);
  expect(await problems()).toEqual([]);
});

test("an ack that finds its fire split off and held starts over, rather than wait in a deadlock", async () => {
  const { a, b, blocked } = await pair(NO_DEADLOCK_CHECK);
  const [early, late] = [page(1, 3, DELIVERED), page(2, 2, DELIVERED)];
  await insert(a, { fires: [...early, ...late] });
  const splitter = await hold(a, (t) => t.lockFires([early[0].id]));
  const blocker = await hold(a, (t) => t.lockFires([late[0].id]));
  const first = look(b, (t) => t.lockFires([early[1].id, late[0].id]));
  await blocked();
  await splitter.commit({ fires: changed(splitter.answer, DONE) });
  await blocked();
  const second = look(b, (t) => t.lockFires([early[2].id, late[1].id]));
  await blocked(2);
  await blocker.commit();
  expect(await Promise.all([first, second])).toEqual([
    [early[1], late[0]],
    [early[2], late[1]],
  ]);
});

test("so does one that has found none of its fires, but holds what is left of their packs", async () => {
  const { a, b, blocked } = await pair(NO_DEADLOCK_CHECK);
  const [early, middle, late] = times(3, (number) => page(number, 2, DELIVERED));
  await insert(a, { fires: [...early, ...middle, ...late] });
  const splitter = await hold(a, (t) => t.lockFires([early[1].id, middle[1].id]));
  const blocker = await hold(a, (t) => t.lockFires([late[1].id]));
  const first = look(b, (t) => t.lockFires([early[1].id, middle[1].id, late[1].id]));
  await blocked();
  await splitter.commit({ fires: changed(splitter.answer, { wakeAtMs: 6 }) });
  await blocked();
  const second = look(b, (t) => t.lockFires([early[1].id, middle[0].id]));
  await blocked(2);
  await blocker.commit({ fires: changed(blocker.answer, { wakeAtMs: 6 }) });
  expect((await Promise.all([first, second])).map((fires) => fires.length)).toEqual([3, 2]);
});

test("a delivery that leaves some of a pack tells the replica that passed over it", async () => {
  const { a, b } = await pair();
  const hints = new Set();
  b.sharing.onHint((hint) => hints.add(hint));
  await until(() => {
    a.sharing.announce("room");
    return hints.has("room");
  });
  const fires = page(1, 10);
  await insert(a, { fires });
  const delivery = await hold(a, (t) => takeLane(t, 4));
  expect((await look(b, (t) => takeLane(t, 10))).records).toEqual([]);
  await delivery.commit({ fires: changed(delivery.answer.records, DELIVERED) });
  await until(() => hints.has("backlog"));
  expect((await look(b, (t) => takeLane(t, 10))).records).toEqual(fires.slice(4));
});

test("a pack that cannot be read is set aside with its counts and deadlines", async () => {
  const { a, sql, problems } = await pair();
  const [lost, kept] = [page(1, 5), page(2, 3)];
  await insert(a, { fires: [...lost, ...kept] });
  await sql(`UPDATE live_fires SET record = record || '!' WHERE id = '${lost[0].id}'`);
  expect((await look(a, (t) => takeLane(t, 9))).records).toEqual(kept);
  expect(await a.readCounts()).toMatchObject({ unreadableRecords: 1, topics: [{ waiting: 3 }] });
  expect(await look(a, (t) => t.haveFired([lost[2], kept[2]].map(keyOfFire)))).toEqual([false, true]);
  expect(await problems()).toEqual([]);
});

test.each([
  ["DELETE FROM packed_deadlines", /is missing from packed_deadlines/],
  ["UPDATE packed_deadlines SET claim_id = 'other'", /packed_deadlines names a deadline that/],
  ["UPDATE live_fires SET fire_count = 1", /has fire_count "1"/],
])("the check notices %s", async (statement, problem) => {
  const { a, sql, problems } = await pair();
  await insert(a, { fires: page(1, 2) });
  await sql(statement);
  expect((await problems()).join("\n")).toMatch(problem);
});
