import { expect, test } from "vitest";
import { deadlineCursor, noChanges } from "../../../server/engine/store.js";
import { MAX_SORTED_DEADLINES } from "../../../server/store/postgres/listings.js";
import { freshSchema, runSql } from "../../support/stores.js";
import { deadline, fire, fireId, insert, job, keyOfFire, listAll, look, mark, times, update } from "../records.js";
import { open, ownServer, relayTo } from "./rig.js";

test.each([false, true])("statements are prepared unless a pooler is in the way (pooler: %s)", async (asPooler) => {
  const { url } = await ownServer();
  const sql = (text) => runSql(url, `SET LOCAL search_path = tocsin; ${text}`);
  const store = await open((await relayTo(url, { asPooler })).url);
  await sql(`
    CREATE FUNCTION has_prepared() RETURNS boolean LANGUAGE sql AS 'SELECT count(*) > 0 FROM pg_prepared_statements';
    ALTER TABLE jobs ADD prepared boolean DEFAULT has_prepared()`);
  await insert(store, { jobs: [job()] });
  expect(await sql("SELECT prepared FROM jobs")).toEqual([{ prepared: !asPooler }]);
});

test("a statement that was first sent behind a refused one works the next time", async () => {
  const { url, sql } = freshSchema();
  const store = await open(url);
  await insert(store, { deadlines: [deadline()] });
  await sql("ALTER TABLE deadlines ADD CHECK (due_at_ms > 0)");
  await expect(insert(store, { deadlines: [deadline({ claimId: "c", fireAtMs: 0 })] })).rejects.toThrow(/constraint/);
  const take = (limit) => look(store, (t) => Promise.all([t.takeWoken(0, limit), t.takeDue(1000, 1)]));
  await expect(take("1e99")).rejects.toThrow(/bigint/);
  expect((await take(1))[1].records).toEqual([deadline()]);
  await insert(store, { deadlines: [deadline({ claimId: "c" })] });
  expect(store.log).toEqual([]);
});

test("a change to a record that was not locked is refused whole", async () => {
  const store = await open(freshSchema().url);
  await insert(store, { jobs: [job()] });
  const changes = { ...noChanges(), deadlines: [{ after: deadline() }], jobs: [{ before: job() }] };
  await expect(store.transact(async () => changes)).rejects.toThrow(/without being locked/);
  expect(await store.readCounts()).toMatchObject({ deadlines: 0, jobs: 1 });
});

test("records whose keys join to the same text keep their own rows", async () => {
  const store = await open(freshSchema().url);
  const deadlines = [
    deadline({ source: "a", claimId: "bc" }),
    deadline({ source: "ab", claimId: "c", fireAtMs: 2000 }),
  ];
  await insert(store, { deadlines });
  const move = (before) => ({ ...before, fireAtMs: before.fireAtMs + 2 ** 32 });
  await update(store, "deadlines", (t) => t.takeDue(2000, 2), move);
  expect((await look(store, (t) => t.takeDue(1000 + 2 ** 32, 2))).records).toEqual([move(deadlines[0])]);
  expect((await store.listDeadlines({}, { limit: 9 })).records).toEqual(deadlines.map(move));
});

test("a deadline is known to have fired also if it lies ahead of the database's clock", async () => {
  const store = await open(freshSchema().url);
  const scheduledAtMs = store.sharing.clock.nowMs() + 86_400_000;
  const fires = ["live", "finished", "unlocked"].map((source, index) =>
    fire(fireId(index), {
      scheduledAtMs,
      deadline: { ...fire("claim").deadline, source },
      ...(source === "finished" && { state: "done", finishedAtMs: 5 }),
    }),
  );
  await insert(store, { fires });
  const keys = fires.map(keyOfFire);
  const answers = await look(store, async (t) => {
    await t.lockDeadlines(["new", "live", "finished"].map((source) => ({ source, claimIds: ["claim"] })));
    return t.haveFired([{ ...keys[0], source: "new" }, ...keys, { ...keys[0], claimId: "other" }]);
  });
  expect(answers).toEqual([false, true, true, true, false]);
});

test("a source that is too large to sort is listed by time, and alone", async () => {
  const store = await open(freshSchema().url);
  const large = times(MAX_SORTED_DEADLINES + 1, (index) => deadline({ claimId: `${9e5 - index}`, fireAtMs: index }));
  const others = ["s", "t"].map((source) => deadline({ source }));
  await insert(store, { deadlines: [...others, ...large] });
  expect(await listAll((page) => store.listDeadlines({ source: "source" }, page), deadlineCursor, 1000)).toEqual(large);
});

test("jobs that take several statements are written all or none", async () => {
  const { url, sql } = freshSchema();
  const store = await open(url);
  const jobs = times(1300, (index) => job({ id: `j${index}` }));
  const marks = times(1600, (index) => mark({ name: `m${index}` }));
  const stored = async () => [(await store.readCounts()).jobs, (await store.readMarks(marks)).length];
  await sql("ALTER TABLE marks ADD CONSTRAINT refuses_last CHECK (name <> 'm1599')");
  await expect(insert(store, { jobs, marks })).rejects.toThrow(/constraint/);
  expect(await stored()).toEqual([0, 0]);
  await sql("ALTER TABLE marks DROP CONSTRAINT refuses_last");
  await insert(store, { jobs, marks });
  expect(await stored()).toEqual([1300, 1600]);
  await update(
    store,
    "jobs",
    (t) => t.lockJobs(jobs.map(({ id }) => id)),
    () => undefined,
  );
  expect(await stored()).toEqual([0, 1600]);
});
