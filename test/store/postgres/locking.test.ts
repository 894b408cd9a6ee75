import { expect, test } from "vitest";
import { firedMark } from "../../../server/engine/marks.js";
import { noChanges } from "../../../server/engine/store.js";
import { until } from "../../faults/rig.js";
import { freshSchema } from "../../support/stores.js";
import { deadline, fire, fireId, insert, job, keyOfFire, look, takeLane, times, update } from "../records.js";
import { hold, open } from "./rig.js";

/** Two replicas. `blocked` resolves once a transaction in their schema waits for a lock. */
async function pair(options) {
  const { url, schema, sql } = freshSchema();
  const waiting = `SELECT FROM pg_locks WHERE NOT granted AND pid IN (
    SELECT pid FROM pg_locks WHERE relation = '${schema}.tocsin_migrations'::regclass)`;
  const blocked = () => until(async () => (await sql(waiting)).length > 0);
  return { a: await open(url, options), b: await open(url, options), sql, blocked };
}

test("arming waits for a tick that holds the deadline, and then sees its fire", async () => {
  const { a, b, blocked } = await pair();
  const fired = fire(fireId(1));
  const key = keyOfFire(fired);
  await insert(a, { deadlines: [deadline(key)] });
  const tick = await hold(a, (t) => t.takeDue(key.fireAtMs, 1));
  const seen = look(b, async (t) => [
    await t.lockDeadlines([{ source: key.source, claimIds: [key.claimId] }]),
    await t.haveFired([key]),
  ]);
  await blocked();
  await tick.commit({ deadlines: [{ before: deadline(key) }], fires: [{ after: fired }] });
  expect(await seen).toEqual([[], [true]]);
});

test.each([undefined, [fireId(1)]])("withdrawing claims %j waits for a tick, and finds its fire", async (claimIds) => {
  const { a, b, blocked } = await pair();
  const fired = fire(fireId(1));
  const key = keyOfFire(fired);
  await insert(a, { deadlines: [deadline(key)] });
  const tick = await hold(a, (t) => t.takeDue(key.fireAtMs, 1));
  const selections = [{ source: key.source, claimIds }];
  const seen = look(b, async (t) => [await t.lockDeadlines(selections), await t.lockUntouchedFires(selections, 10)]);
  await blocked();
  await tick.commit({ deadlines: [{ before: deadline(key) }], fires: [{ after: fired }] });
  expect(await seen).toEqual([[], { records: [fired], rest: [] }]);
});

test("withdrawing waits for a delivery, and then leaves its fire alone", async () => {
  const { a, b, blocked } = await pair();
  const before = fire(fireId(1));
  await insert(a, { fires: [before] });
  const delivery = await hold(a, (t) => takeLane(t, 1));
  const seen = look(b, (t) => t.lockUntouchedFires([{ source: "source" }], 10));
  await blocked();
  await delivery.commit({ fires: [{ before, after: { ...before, state: "delivered", attempt: 1, wakeAtMs: 5 } }] });
  expect(await seen).toEqual({ records: [], rest: [] });
});

test.each([1000, Date.UTC(9000, 0)])(
  "arming sees a deadline of %i as fired at each stage of pruning it",
  async (atMs) => {
    const { a, b } = await pair();
    const done = fire(fireId(1), { state: "done", scheduledAtMs: atMs, finishedAtMs: 5 });
    const key = keyOfFire(done);
    await insert(a, { fires: [done] });
    const lock = (t) => t.lockDeadlines([{ source: key.source, claimIds: [key.claimId] }]);
    const pruning = await hold(a, (t) => t.takeFinished(5, 1));
    const answers = await look(b, async (t) => {
      await lock(t);
      const before = await t.haveFired([key]);
      await pruning.commit({ fires: [{ before: done }], marks: [{ after: firedMark(key, atMs) }] });
      return [before, await t.haveFired([key])];
    });
    answers.push(await look(b, (t) => lock(t).then(() => t.haveFired([key]))));
    expect(answers).toEqual([[true], [true], [true]]);
  },
);

test("a source is locked also when no claim is named", async () => {
  const { a, b, blocked } = await pair();
  const lock = (t) => t.lockDeadlines([{ source: "s", claimIds: [] }]);
  const first = await hold(a, lock);
  const second = look(b, lock);
  await blocked();
  await first.commit();
  expect(await second).toEqual([]);
});

const waiting = fire(fireId(1));
const failed = { ...waiting, state: "failed", finishedAtMs: 5 };
test.each([
  ["finishes", waiting, failed],
  ["is recovered", failed, waiting],
])("a fire that %s is found by a transaction that waited for it", async (_, before, after) => {
  const { a, b, blocked } = await pair();
  await insert(a, { fires: [before] });
  const mover = await hold(a, (t) => t.lockFires([before.id]));
  const found = look(b, (t) => t.lockFires([before.id]));
  await blocked();
  await mover.commit({ fires: [{ before, after }] });
  expect(await found).toEqual([after]);
});

test("a take passes over held rows, and asks to look again later rather than at once", async () => {
  const { a, b } = await pair();
  const deadlines = times(3, (index) => deadline({ claimId: `c${index}`, fireAtMs: index }));
  await insert(a, { deadlines, fires: [waiting] });
  const holder = await hold(a, async (t) => [await t.takeDue(100, 2), await takeLane(t, 1)]);
  const due = await look(b, (t) => t.takeDue(100, 2));
  expect(due).toMatchObject({ records: [deadlines[2]], more: false });
  expect(due.nextAtMs).toBeGreaterThan(100);
  expect(await look(b, (t) => takeLane(t, 1))).toEqual({ records: [], more: false });
  await holder.commit();
});

test("a deadlock is retried", async () => {
  const { a, b, blocked } = await pair();
  await insert(a, { jobs: [job({ id: "x" }), job({ id: "y" })] });
  let second: Promise<void>;
  let runs = 0;
  const countRuns = (store, ids, between) =>
    store.transact(async (transaction) => {
      runs++;
      const [one] = await transaction.lockJobs([ids[0]]);
      await between?.();
      const [other] = await transaction.lockJobs([ids[1]]);
      const jobs = [one, other].map((before) => ({ before, after: { ...before, runCount: before.runCount + 1 } }));
      return { ...noChanges(), jobs };
    });
  await countRuns(a, ["x", "y"], async () => {
    if (second) return;
    second = countRuns(b, ["y", "x"]);
    await blocked();
  });
  await second;
  expect(runs).toBeGreaterThan(2);
  expect(await a.readJobs(["x", "y"])).toMatchObject([{ runCount: 2 }, { runCount: 2 }]);
  expect([...a.log, ...b.log]).toEqual([]);
});

test("100,000 sources and 10,000 jobs fit in the lock table", async () => {
  const { a, sql } = await pair();
  const all = await hold(a, async (t) => [
    await t.lockDeadlines(times(100_000, (index) => ({ source: `s${index}`, claimIds: [] }))),
    await t.lockJobs(times(10_000, (index) => `j${index}`)),
  ]);
  const [{ most }] = await sql("SELECT count(*)::integer AS most FROM pg_locks GROUP BY pid ORDER BY 1 DESC LIMIT 1");
  await all.commit();
  expect(all.answer).toEqual([[], []]);
  expect(most).toBeLessThan(600);
});

test("the counts of many topics are folded in several transactions", async () => {
  const { sql } = await pair({ patienceMs: 2000 });
  await sql("INSERT INTO counts SELECT 7, 'many', int4send(n), 1 FROM generate_series(1, 2500) AS n");
  await until(async () => (await sql("SELECT FROM counts WHERE backend <> 0")).length === 0);
  const folds = await sql("SELECT count(*)::integer AS rows FROM counts GROUP BY xmin::text ORDER BY 1");
  expect(folds.at(-1).rows).toBe(1000);
  expect(await sql("SELECT sum(amount)::integer FROM counts WHERE name = 'many'")).toEqual([{ sum: 2500 }]);
});

test("counts keep their sums when their rows are folded", async () => {
  const { a, b, sql } = await pair({ patienceMs: 2000 });
  await Promise.all(times(8, (index) => insert(index % 2 ? a : b, { jobs: [job({ id: `j${index}` })] })));
  await insert(a, { fires: [waiting] });
  await update(
    b,
    "fires",
    (t) => t.lockFires([waiting.id]),
    () => undefined,
  );
  await until(async () => (await sql("SELECT FROM counts")).length === 1);
  expect(await a.readCounts()).toEqual({
    deadlines: 0,
    jobs: 8,
    unreadableRecords: 0,
    fires: { waiting: 0, delivered: 0, failed: 0 },
    topics: [],
  });
});
