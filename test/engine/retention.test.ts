import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseSchedule } from "../../core/schedule/index.js";
import { restoreBackup } from "../../server/backup/restore.js";
import { writeBackup } from "../../server/backup/write-backup.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { pin } from "../../server/engine/marks.js";
import { WatchedSources } from "../../server/engine/watched-sources.js";
import { encodeMark } from "../../server/store/codec.js";
import { opened, streamOf } from "../backup/rig.js";
import { everything, fireId, insert, jobFire, times } from "../store/records.js";
import { freshStore } from "../support/stores.js";

const T = Date.parse("2030-01-01T00:00:00Z");
const DAY = 86_400_000;
const YEAR = 365 * DAY;
const FAILURE = { error: "no", permanent: true, resultJson: '{"exitCode":3}' };

async function start({ place, nowMs = T, ...settings } = {}) {
  place ??= await freshStore();
  const store = await place.open();
  const engine = await Engine.start({ store, clock: new ManualClock(nowMs), onError: console.error, ...settings });
  onTestFinished(() => engine.close());
  const tick = async (nowMs) => (await engine.tick({ nowMs, maxBatch: 10_000 })).fires;
  const ack = (fires, outcome) => engine.fires.ack(fires.map(({ id }) => ({ fireId: id, ...outcome })));
  /** Returns the claims that were armed. */
  const arm = async (ids, expiresAtMs = T) => {
    const claims = ids.map((id) => ({ id, expiresAtMs }));
    return (await engine.deadlines.arm({ bundles: [{ source: "s", claims }] })).armed.map(({ claimId }) => claimId);
  };
  return {
    engine,
    store,
    tick,
    ack,
    arm,
    // The counts for the charts have an expiry, and tests, of their own.
    stored: async (kind) => (await everything(store))[kind].filter(({ scope }) => scope !== "activity"),
    restart: (options) => engine.close().then(() => start({ place, ...options })),
    async fire(ids, { atMs = T, nowMs = atMs, outcome = {} } = {}) {
      await arm(ids, atMs);
      const fires = await tick(nowMs);
      await ack(fires, outcome);
      return fires;
    },
  };
}

describe("a failed fire", () => {
  test("stays with its result until it is settled, and then for the retention", async () => {
    const { engine, fire, tick, stored } = await start();
    const [{ id }] = await fire(["a"], { outcome: FAILURE });
    await tick(T + YEAR);
    expect(await engine.fires.get(id)).toMatchObject({ state: "failed", resultJson: FAILURE.resultJson });
    await engine.fires.recover(id, "null");
    await tick(T + YEAR + 7 * DAY - 1);
    expect(await stored("fires")).toHaveLength(1);
    await tick(T + YEAR + 7 * DAY);
    expect(await stored("fires")).toEqual([]);
  });

  test("goes after a failed retention that is set later, and its deadline stays spent", async () => {
    const first = await start();
    await first.fire(["a"], { outcome: FAILURE });
    const { tick, arm, stored } = await first.restart({ failedRetentionMs: 30 * DAY });
    await tick(T + 30 * DAY - 1);
    expect(await stored("fires")).toHaveLength(1);
    await tick(T + 30 * DAY);
    expect([await stored("fires"), await arm(["a"])]).toEqual([[], []]);
  });

  test("is not kept if it is a dry run", async () => {
    const { store, tick, stored } = await start();
    await insert(store, { fires: [jobFire(fireId(1), { state: "failed", finishedAtMs: T }, { cause: "simulation" })] });
    await tick(T + 7 * DAY);
    expect(await stored("fires")).toEqual([]);
  });
});

describe("a deadline whose fire is gone", () => {
  test("leaves a mark of a few dozen bytes, however long its id", async () => {
    const { fire, tick, stored } = await start();
    await fire(["x".repeat(1000)]);
    await tick(T + YEAR);
    // The name is part of the stored format.
    expect((await stored("marks")).map(encodeMark)).toEqual(['["fired","000o5uatc00FilJBm6mNvaPdavk","0",null]']);
  });

  test("stays spent under a longer retention, and on a clock that was a year ahead", async () => {
    const first = await start({ retentionMs: 0 });
    await first.fire(["a"], { atMs: T + DAY, nowMs: T + YEAR });
    await first.tick(T + YEAR);
    const { arm, stored } = await first.restart({ retentionMs: 10 * YEAR });
    expect(await stored("fires")).toEqual([]);
    expect(await arm(["a", "b"], T + DAY)).toEqual(["b"]);
    expect(await arm(["a"], T + DAY + 1)).toEqual(["a"]);
  });

  test("stays spent after a restore", async () => {
    const first = await start();
    await first.fire(["a"]);
    await first.tick(T + YEAR);
    const place = await freshStore();
    const target = await opened(place.open());
    await restoreBackup(streamOf(await buffer(writeBackup(first.store, T).bytes)), target);
    await target.close();
    expect(await (await start({ place })).arm(["a", "b"])).toEqual(["b"]);
  });

  test("stays spent when a watch drops the pin that was its only trace", async () => {
    const { engine, store, arm } = await start();
    await insert(store, { marks: [pin({ source: "s", claimId: "a:b", fireAtMs: T })] });
    await new WatchedSources(engine, "watch").release(["s"]);
    expect(await arm(["a:b", "c"])).toEqual(["c"]);
  });

  test("is forgotten as long after it fired as a later setting says, also if it fired late", async () => {
    const first = await start();
    await first.fire(times(1100, (index) => `c${index}`));
    await first.fire(["late"], { atMs: T - YEAR, nowMs: T + DAY });
    await first.fire(["young"], { atMs: T + 2 * DAY });
    await first.tick(T + 10 * DAY);
    const { tick, arm, stored } = await first.restart({ nowMs: T + 10 * DAY, forgetFiredAfterMs: 30 * DAY });
    const marksAt = async (nowMs) => tick(nowMs).then(async () => (await stored("marks")).length);
    expect(await marksAt(T + 30 * DAY - 1)).toBe(1102);
    expect(await marksAt(T + 30 * DAY)).toBe(2);
    expect(await marksAt(T + 31 * DAY)).toBe(1);
    expect([await arm(["c0"]), await arm(["young"], T + 2 * DAY)]).toEqual([["c0"], []]);
  });

  test("is forgotten also if its mark is written after later ones have gone", async () => {
    const { engine, store, fire, tick, stored } = await start({ forgetFiredAfterMs: 30 * DAY });
    await fire(["a"]);
    await tick(T + 10 * DAY);
    await tick(T + 30 * DAY);
    await insert(store, { marks: [pin({ source: "s", claimId: "older", fireAtMs: T - DAY })] });
    await new WatchedSources(engine, "watch").release(["s"]);
    await tick(T + 30 * DAY);
    expect(await stored("marks")).toEqual([]);
  });
});

describe("a request id", () => {
  async function withJob(settings) {
    const rig = await start(settings);
    await rig.engine.jobs.put({ id: "j", schedule: parseSchedule({ at: { time: "2099-01-01T00:00:00Z" } }) });
    return rig;
  }

  test.each([undefined, 0])(
    "stands for its fire while that waits or is failed (retention: %s)",
    async (retentionMs) => {
      const { engine, tick, ack, stored } = await withJob({ retentionMs });
      const run = await engine.jobRuns.run("j", "once");
      await tick(T + YEAR);
      expect((await engine.jobRuns.run("j", "once")).id).toBe(run.id);
      await ack([run], FAILURE);
      await tick(T + 2 * YEAR);
      expect((await engine.jobRuns.run("j", "once")).id).toBe(run.id);
      await engine.fires.recover(run.id, "null");
      await tick(T + 3 * YEAR);
      expect([await stored("fires"), await stored("marks")]).toMatchObject([[], [{ scope: "job-events" }]]);
    },
  );

  test("stands for its batch while that runs", async () => {
    const { engine, tick } = await withJob();
    const request = { jobId: "j", count: 2, intervalMs: 30 * DAY, requestId: "once" };
    const { id } = await engine.jobRuns.startBatch(request);
    await tick(T);
    await tick(T + 29 * DAY);
    expect((await engine.jobRuns.startBatch(request)).id).toBe(id);
  });
});
