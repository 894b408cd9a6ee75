import { expect, it } from "vitest";
import { deadlineCursor } from "../../../server/engine/store.js";
import { batch, deadline, fire, fireId, insert, job, listAll, look, mark, times, update } from "../records.js";
import { AWKWARD, idsOf, PAGE } from "./shared.js";

export function testListings() {
  it("finds the oldest unfinished fire behind a long backlog that it is to leave out", async ({ store }) => {
    const backlog = times(4200, (index) => fire(fireId(1 + (index >> 6), index & 63), { topic: "paused" }));
    await insert(store, { fires: [...backlog, fire(fireId(100), { topic: "other", firedAtMs: 77 })] });
    expect(await store.readOldestUnfinished(["paused"])).toBe(77);
  });

  it("lists a large source by time", async ({ store }) => {
    const large = times(2500, (index) => deadline({ claimId: `c${index}`, fireAtMs: 5000 - index }));
    await insert(store, { deadlines: [...large, deadline({ source: "source2", fireAtMs: 4000 })], jobs: [job()] });
    const listed = await listAll((page) => store.listDeadlines({ source: "source" }, page), deadlineCursor, 1000);
    expect(listed).toEqual(large.toReversed());
    expect(await look(store, (t) => t.lockDeadlines([{ source: "source" }]))).toHaveLength(2500);
  });

  it("counts deadlines and jobs by when they are due, and gives the first of them", async ({ store }) => {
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

  it.for([
    [1, 1],
    [2, 5],
    [100, 3],
    [3, 1000],
  ])("searches names in pages of %i, and examines at most %i for each", async ([limit, maxExamined], { store }) => {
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

  it("resumes a listing after a record that does not exist", async ({ store }) => {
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

  it("finds the first fire in each topic's queue, past those that are in none", async ({ store }) => {
    const fires = [
      fire(fireId(1), { topic: "a", wakeAtMs: 500 }),
      fire(fireId(2), { topic: "a", state: "delivered" }),
      fire(fireId(3), { topic: "unasked" }),
      fire(fireId(4), { topic: "a" }),
      fire(fireId(5), { topic: "a" }),
      fire(fireId(6), { topic: "ab" }),
      fire(fireId(7), { topic: "backing off", wakeAtMs: 500 }),
    ];
    await insert(store, { fires });
    const firsts = await store.readFirstOfferable(["a", "ab", "backing off", "empty"]);
    expect(firsts.map(({ id }) => id).sort()).toEqual([fireId(4), fireId(6)]);
  });

  it("knows when the oldest unfinished fire was made", async ({ store }) => {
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
}
