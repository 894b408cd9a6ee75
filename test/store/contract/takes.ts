import { expect, it } from "vitest";
import { dueTopicOf } from "../../../server/engine/records.js";
import { MAX_READ_BYTES } from "../../../server/engine/store.js";
import { batch, deadline, fire, fireId, insert, job, jobFire, look, takeLane, times, update } from "../records.js";
import { PAGE } from "./shared.js";

export function testTakes() {
  it("says which of their fires subscribers still hold", async ({ store }) => {
    const [a, b, c, d] = [fireId(1, 0), fireId(1, 1), fireId(2), fireId(3)];
    const held = (id, holder) => fire(id, { state: "delivered", holder, wakeAtMs: 5000 });
    await insert(store, { fires: [held(a, "x"), held(b, "y"), fire(c), held(d, "x")] });
    const answer = await store.readHeld(new Map(Object.entries({ x: [a, b, c, fireId(4)], y: [b], z: [a] })));
    expect(Object.fromEntries(answer)).toEqual({ x: [a], y: [b], z: [] });
  });

  it("gives each due timer to one of several concurrent takers", async ({ store }) => {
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

  it("takes timers of every kind oldest first, never early, and finds one put before those taken", async ({
    store,
  }) => {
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

  it("scans the due index in the order of its keys, in steps, with each timer's present topic", async ({ store }) => {
    const names = ["a", "a\0", "a b", "a~", "é", "\uffff", "😀"];
    const timers = [
      job({ id: "early", dueAtMs: 9 }, { topic: "-" }),
      batch({ dueAtMs: 10 }),
      ...names.flatMap((source) => names.map((claimId) => deadline({ source, claimId, fireAtMs: 10, topic: source }))),
      ...names.map((id) => job({ id, dueAtMs: 10 })),
    ];
    const ofKind = (kind) => timers.filter((timer) => timer.kind === kind);
    const deadlines = [...ofKind("deadline"), deadline({ fireAtMs: 11 })];
    await insert(store, { deadlines, jobs: ofKind("job"), batches: ofKind("batch") });
    const scanAll = async (except) => {
      const entries = [];
      for (let step = { resumeAt: "", more: true }; step.more; entries.push(...step.entries)) {
        step = await store.scanDue({ from: step.resumeAt, throughMs: 10, limit: 4, except });
      }
      return entries;
    };
    const expected = timers.map((timer) => [store.dueKeyOf(timer), dueTopicOf(timer)]);
    expect(await scanAll()).toEqual(expected);
    expect(expected.map(([key]) => key)).toEqual(expected.map(([key]) => key).sort());
    expect(await scanAll("é")).toEqual(expected.filter(([, topic]) => topic !== "é"));
    const move = (timer) => ({ ...timer, definition: { ...timer.definition, topic: "moved" } });
    await update(store, "jobs", (t) => t.takeDue(9, 1), move);
    expect((await scanAll())[0][1]).toBe("moved");
  });

  it("takes timers by their keys, says which are gone, and stops short of large ones", async ({ store }) => {
    const timers = [job(), deadline({ claimId: "\0é" }), batch({ dueAtMs: 5 })];
    const payloadJson = JSON.stringify("x".repeat(MAX_READ_BYTES / 2));
    const large = times(3, (index) => deadline({ claimId: `large${index}`, payloadJson }));
    await insert(store, { jobs: [timers[0]], deadlines: [timers[1], ...large], batches: [timers[2]] });
    const gone = [job({ dueAtMs: 999 }), deadline({ claimId: "absent" })].map(store.dueKeyOf);
    const taken = await look(store, (t) => t.takeDueAt([...gone, ...timers.map(store.dueKeyOf)]));
    expect(taken).toEqual({ records: timers, gone });
    const short = await look(store, (t) => t.takeDueAt(large.map(store.dueKeyOf)));
    expect([short.records.length, short.gone]).toEqual([2, []]);
  });

  it("gives each of the lanes that share a page all its fires, also those in other pages", async ({ store }) => {
    const together = ["a", "b", "c", "d", "d"].map((topic, slot) => fire(fireId(2, slot), { topic }));
    const [older, younger] = [fire(fireId(1), { topic: "b" }), fire(fireId(3), { topic: "c" })];
    await insert(store, { fires: [older, ...together, younger] });
    const shares = ["a", "b", "c", "d"].map((topic) => ({ topic, dryRuns: false, limit: 5 }));
    const [a, b, c, ...d] = together;
    expect(await look(store, (t) => t.takeOfferable(shares))).toEqual(
      [[a], [older, b], [c, younger], d].map((records) => ({ records, more: false })),
    );
  });

  it("offers a long backlog in order, and an old fire again ahead of newer ones", async ({ store }) => {
    const fires = times(900, (index) => fire(fireId(index + 1), {}));
    const deliver = (limit) =>
      update(
        store,
        "fires",
        (t) => takeLane(t, limit),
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

  it("offers a target's fires only to a queue that names its topic", async ({ store }) => {
    const topics = ["target:mail", "target", "target:", "a:target:mail"];
    const fires = topics.map((topic, slot) => fire(fireId(1, slot), { topic }));
    await insert(store, { fires });
    const lanesOf = async (topics) =>
      (await store.listLanes({ topics, dryRuns: false })).lanes.map(({ topic }) => topic);
    expect((await lanesOf([])).sort()).toEqual(["a:target:mail", "target"]);
    expect(await lanesOf(["target:mail", "idle"])).toEqual(["target:mail"]);
  });

  it("finds every lane once, among many and behind a long backlog", async ({ store }) => {
    const topicOf = (index) => (index < 300 ? "deep" : `t${index}`);
    await insert(store, { fires: times(5000, (index) => fire(fireId(index + 1), { topic: topicOf(index) })) });
    const found = [];
    for (let page = {}, isFirst = true; isFirst || page.resumeAfter !== undefined; isFirst = false) {
      page = await store.listLanes({ topics: [], dryRuns: true }, page.resumeAfter);
      expect(page.lanes.length).toBeLessThan(4500);
      found.push(...page.lanes.map(({ topic }) => topic));
    }
    expect(found.sort()).toEqual([...new Set(times(5000, topicOf))].sort());
  });

  it.for([1, 7, 1000])("finds the selected untouched fires once each, in slices of %i", async (limit, { store }) => {
    const states = [{}, {}, { handBacks: 1, answered: true }, { state: "done", finishedAtMs: 5 }, { wakeAtMs: 9 }];
    const fires = times(60, (index) => {
      const deadline = { ...fire("").deadline, source: ["a", "ab", "c"][index % 3], claimId: `c${index % 4}` };
      return fire(fireId(index >> 3, index % 8), { ...states[index % 5], scheduledAtMs: 100 - index, deadline });
    });
    await insert(store, { fires });
    const untouched = fires.filter(({ state, handBacks }) => state === "waiting" && handBacks === 0);
    for (const claimIds of [undefined, ["c2"]]) {
      const found = [];
      for (
        let rest = [
          { source: "none", claimIds },
          { source: "c", claimIds: ["c1"] },
          { source: "a", claimIds },
        ];
        rest.length > 0;
      ) {
        const slice = await look(store, (t) => t.lockUntouchedFires(rest, limit));
        expect(slice.records.length).toBeLessThanOrEqual(limit);
        found.push(...slice.records);
        rest = slice.rest;
      }
      const isSelected = ({ deadline: { source, claimId } }) =>
        source === "c" ? claimId === "c1" : source === "a" && (claimIds?.includes(claimId) ?? true);
      expect(found.sort((a, b) => (a.id < b.id ? -1 : 1))).toEqual(untouched.filter(isSelected));
    }
  });

  it("stops a take or a page short once its payloads pass the limit", async ({ store }) => {
    const payloadJson = JSON.stringify("é".repeat(32_000));
    const fitting = Math.floor(MAX_READ_BYTES / Buffer.byteLength(payloadJson));
    await insert(store, {
      fires: times(fitting + 5, (index) => jobFire(fireId(1 + (index >> 6), index % 64), {}, { payloadJson })),
      jobs: times(fitting + 5, (index) => job({ id: `j${index}` }, { payloadJson })),
      deadlines: times(fitting + 5, (index) => deadline({ claimId: `c${index}`, fireAtMs: 5, payloadJson })),
    });
    for (const { records, more } of [
      await look(store, (t) => takeLane(t, 1000, "jobs")),
      await look(store, (t) => t.takeDue(1000, 1000)),
      await look(store, (t) => t.takeDue(5, 1000)),
      await store.listDeadlines({}, PAGE),
      await store.listDeadlines({ source: "source" }, PAGE),
      await store.listFires({}, PAGE),
      await store.listJobs({}, PAGE),
    ]) {
      expect(more).toBe(true);
      expect(records.length).toBeGreaterThan(0);
      expect(records.length).toBeLessThanOrEqual(fitting + 1);
    }
  });
}
