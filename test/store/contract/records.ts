import { expect, it } from "vitest";
import { deadlineCursor } from "../../../server/engine/store.js";
import { Model } from "../model.js";
import {
  batch,
  deadline,
  fire,
  fireId,
  insert,
  job,
  jobFire,
  listAll,
  look,
  mark,
  takeLane,
  times,
} from "../records.js";
import { AWKWARD, idsOf, PAGE } from "./shared.js";

const LAST_INSTANT_MS = Date.UTC(9999, 11, 31, 23, 59, 59, 999);

export function testRecords() {
  it("starts empty and writable", async ({ store }) => {
    expect(store.writable).toBe(true);
    expect(await store.readCounts()).toEqual({
      deadlines: 0,
      jobs: 0,
      unreadableRecords: 0,
      fires: { waiting: 0, delivered: 0, failed: 0 },
      topics: [],
    });
    expect(await store.listFires({}, PAGE)).toEqual({ records: [], more: false });
    expect(await store.readFires([fireId(1), "", "no fire's id"])).toEqual([]);
    expect(await look(store, (t) => t.takeDue(LAST_INSTANT_MS, 1))).toMatchObject({ records: [], more: false });
  });

  it("returns every field as it was stored", async ({ store }) => {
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
    const markKeys = ["other", "absent"].map((name) => ({ scope: "scope", name }));
    expect(await store.readMarks(markKeys)).toStrictEqual([records.marks[1]]);
    expect(await store.readFires([fireId(1), fireId(1, 1)])).toStrictEqual([records.fires[1]]);
  });

  it("keeps ids apart whatever characters they hold", async ({ store }) => {
    const deadlines = AWKWARD.flatMap((source) => AWKWARD.map((claimId) => deadline({ source, claimId })));
    const fires = AWKWARD.map((topic, slot) => fire(fireId(1, slot), { topic }));
    await insert(store, { deadlines, fires, jobs: AWKWARD.map((id) => job({ id })) });
    for (const [index, text] of AWKWARD.entries()) {
      const ofSource = new Set(deadlines.filter(({ source }) => source === text));
      expect(new Set(await look(store, (t) => t.lockDeadlines([{ source: text }])))).toEqual(ofSource);
      const offered = await look(store, (t) => takeLane(t, 100, text));
      expect(offered.records).toEqual([fires[index]]);
      expect(new Set(idsOf(await store.listJobs({ idPrefix: text }, PAGE)))).toEqual(
        new Set(AWKWARD.filter((id) => id.startsWith(text))),
      );
    }
    const listed = await listAll((page) => store.listDeadlines({}, page), deadlineCursor, 7);
    expect(listed.map(deadlineCursor).sort()).toEqual(deadlines.map(deadlineCursor).sort());
  });

  it("takes ids of 1,024 bytes", async ({ store }) => {
    const long = (seed) => times(512, (index) => String.fromCodePoint(0xa0 + ((index * seed) % 1499))).join("");
    const armed = deadline({ source: long(7), claimId: long(11), topic: long(13) });
    await insert(store, { deadlines: [armed] });
    expect(await look(store, (t) => t.lockDeadlines([{ source: long(7), claimIds: [long(11)] }]))).toEqual([armed]);
  });

  it.for([1, 2, 3])("agrees with a plain model over random changes (seed %i)", async (seed, { store }) => {
    const model = new Model(seed);
    for (let step = 0; step < 100; step++) {
      await model.change(store);
      await model.compareTransaction(store);
      await model.compareSynced(store);
    }
  });
}
