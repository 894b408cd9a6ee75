import { expect, it } from "vitest";
import { firedMark } from "../../../server/engine/marks.js";
import { noChanges } from "../../../server/engine/store.js";
import { deadline, fire, fireId, insert, job, jobFire, keyOfFire, look, mark, times, update } from "../records.js";

export function testTransactions(open) {
  it("changes nothing when the work throws, and goes on", async ({ store }) => {
    const error = new Error("refused");
    const failing = store.transact(async (transaction) => {
      await transaction.lockJobs(["job"]);
      throw error;
    });
    await expect(failing).rejects.toBe(error);
    await insert(store, { jobs: [job()] });
    expect((await store.readCounts()).jobs).toBe(1);
  });

  it("loses no update among concurrent transactions, even of a job that does not exist yet", async ({ store }) => {
    const increment = () =>
      store.transact(async (transaction) => {
        const [before] = await transaction.lockJobs(["job"]);
        return { ...noChanges(), jobs: [{ before, after: job({ runCount: (before?.runCount ?? 0) + 1 }) }] };
      });
    await Promise.all(times(40, increment));
    expect(await store.readJobs(["job"])).toEqual([job({ runCount: 40 })]);
    expect((await store.readCounts()).jobs).toBe(1);
  });

  it("locks a source as a whole", async ({ store }) => {
    const armIfEmpty = (index) =>
      store.transact(async (transaction) => {
        const pending = await transaction.lockDeadlines([{ source: "source" }]);
        return { ...noChanges(), deadlines: pending.length ? [] : [{ after: deadline({ claimId: `c${index}` }) }] };
      });
    await Promise.all(times(20, armIfEmpty));
    expect((await store.readCounts()).deadlines).toBe(1);
  });

  it("selects some claims of a source", async ({ store }) => {
    await insert(store, { deadlines: times(5, (index) => deadline({ claimId: `c${index}` })) });
    const lock = (selection) => look(store, (t) => t.lockDeadlines([{ source: "source", ...selection }]));
    expect(await lock({ claimIds: ["c3", "absent"] })).toEqual([deadline({ claimId: "c3" })]);
    expect(await lock({ claimIds: [] })).toEqual([]);
  });

  it("walks whole sources in slices, by code points, after the claims that are named", async ({ store }) => {
    const names = ["a", "ab", "\uffff", "\u{10000}"];
    const all = names.flatMap((source) => names.map((claimId) => deadline({ source, claimId })));
    const named = deadline({ source: "z", claimId: "a" });
    await insert(store, { deadlines: [...all, named, deadline({ source: "aa" })] });
    const selections = [...names.toReversed().map((source) => ({ source })), { source: "z", claimIds: ["a"] }];
    for (let start = 0; start < all.length; start += 2) {
      expect(await look(store, (t) => t.lockDeadlineSlice(selections, 6, all[start - 1]))).toEqual({
        records: [named, ...all.slice(start, start + 6)],
        more: start + 6 < all.length,
      });
    }
  });

  it("ends a slice of a source early if its payloads are large", async ({ store }) => {
    const payloadJson = JSON.stringify("x".repeat(60_000));
    await insert(store, { deadlines: times(80, (index) => deadline({ claimId: `c${index}`, payloadJson })) });
    const { records, more } = await look(store, (t) => t.lockDeadlineSlice([{ source: "source" }], 1000));
    expect([records.length, more]).toEqual([70, true]);
  });

  it("knows that a deadline has fired for as long as its fire is stored", async ({ store }) => {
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

  it.for([
    ["past", 1000],
    ["ahead of every clock", Date.UTC(9000, 0)],
  ])("knows by its mark alone that a deadline has fired, with a time that is %s", async ([, fireAtMs], { store }) => {
    const key = { source: "source", claimId: "claim", fireAtMs };
    const others = [{ fireAtMs: fireAtMs + 1 }, { fireAtMs: fireAtMs - 1 }, { source: "sourcec", claimId: "laim" }];
    const haveFired = () =>
      look(store, async (transaction) => {
        await transaction.lockDeadlines([{ source: "source" }, { source: "sourcec" }]);
        return transaction.haveFired([key, ...others.map((other) => ({ ...key, ...other }))]);
      });
    await insert(store, { marks: [firedMark(key, fireAtMs)] });
    await insert(store, { marks: [firedMark({ ...key, fireAtMs: 5 }, 5)] });
    expect(await haveFired()).toEqual([true, false, false, false]);
    await update(
      store,
      "marks",
      (t) => t.lockMarks([firedMark(key, 0)]),
      () => undefined,
    );
    expect(await haveFired()).toEqual([false, false, false, false]);
  });

  it("keeps failed fires apart from those that retention takes, but for dry runs", async ({ store }) => {
    const failed = fire(fireId(1), { state: "failed", finishedAtMs: 1 });
    const done = fire(fireId(1, 1), { state: "done", finishedAtMs: 2 });
    const dryRun = jobFire(fireId(2), { state: "failed", finishedAtMs: 3 }, { cause: "simulation" });
    const taken = () =>
      look(store, async (t) => [(await t.takeFinished(9, 9)).records, (await t.takeFailed(9, 9)).records]);
    await insert(store, { fires: [failed, done, dryRun] });
    expect(await taken()).toEqual([[done, dryRun], [failed]]);
    const settled = { ...failed, state: "done", finishedAtMs: 10 };
    await update(
      store,
      "fires",
      (t) => t.lockFires([failed.id]),
      () => settled,
    );
    expect(await taken()).toEqual([[done, dryRun], []]);
  });

  it("answers reads while a transaction is open, and closes only after it", async (context) => {
    const { store } = context;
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
    context.store = await open();
  });
}
