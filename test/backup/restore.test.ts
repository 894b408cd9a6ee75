import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, expect, it } from "vitest";
import { restoreBackup } from "../../server/backup/restore.js";
import { RestoreTarget } from "../../server/backup/restore-target.js";
import { writeBackup } from "../../server/backup/write-backup.js";
import { noRecords } from "../../server/engine/store.js";
import { openLevelStore } from "../../server/store/level/index.js";
import { deadline, everything, fire, fireId, insert, job, jobFire, sortRecords } from "../store/records.js";
import { HOUR, hourly, put } from "../support/jobs.js";
import { iso, startServer, T } from "../support/server.js";
import { scratch } from "../support/sidecar.js";
import { freshStore } from "../support/stores.js";
import { backupOf, manyDeadlines, opened, resealed, sampleRecords, streamOf } from "./rig.js";

const emptyStore = async () => opened((await freshStore()).open());

describe("a restore", () => {
  it("carries every record from LevelDB to the store under test, and back", async () => {
    const records = sortRecords({ ...sampleRecords(), deadlines: manyDeadlines(4500) });
    let store = await opened(openLevelStore(scratch()));
    await insert(store, records);
    const counts = await store.readCounts();
    for (const next of [await emptyStore(), await opened(openLevelStore(scratch()))]) {
      await restoreBackup(writeBackup(store, 0).bytes, next);
      expect(await everything(next)).toEqual(records);
      expect(await next.readCounts()).toMatchObject({ ...counts, topics: expect.arrayContaining(counts.topics) });
      store = next;
    }
  });

  it("carries a pause, a running backfill, a rename, a spread retry and an unreported failure", async () => {
    const options = { alerts: { topic: "alerts", afterMs: HOUR } };
    const server = await startServer(options);
    await put(server, hourly({ id: "a", topic: "target:a", overlap: "OVERLAP_WAIT" }));
    await server.call("LimitTopic", { topic: "target:a", rate: { count: 9 } });
    const { batch } = await server.call("BackfillJob", { id: "a", startAt: iso(T - 9 * HOUR), endAt: iso(T) });
    for (let runs = 0; runs < 2; runs++) {
      await server.ack((await server.tick(T)).fired, { error: "down", permanent: true });
    }
    await server.call("RecoverFires", { all: true, spread: "60s" });
    await server.call("PauseTopic", { topic: "target:a" });
    await put(server, hourly({ id: "b", renamedFrom: "a", topic: "target:b", overlap: "OVERLAP_WAIT" }));
    await server.stop();

    const [source, place] = [await opened(server.place.open()), await freshStore()];
    const records = await everything(source);
    const scopes = records.marks.map(({ scope }) => scope);
    expect(scopes).toEqual(expect.arrayContaining(["alert", "topic", "job-id", "job-events"]));
    const store = await place.open();
    await restoreBackup(writeBackup(source, 0).bytes, store);
    expect(await everything(store)).toEqual(records);
    await store.close();

    const restored = await startServer({ place, ...options });
    const worker = await restored.subscribe({ topics: ["target:b"] });
    await restored.tick(T + 60_000);
    expect(await restored.engine.topics.describe("target:b")).toMatchObject({ paused: true, waiting: 2 });
    await restored.call("ResumeTopic", { topic: "target:b" });
    await restored.ack(await worker.take());
    await restored.tick(T + 61_000);
    await restored.ack(await worker.take());
    expect((await restored.tick(T + 61_000)).fired).toMatchObject([{ job: { id: "b", batchId: batch.id } }]);
  });

  it("of an empty store leaves it empty", async () => {
    const store = await emptyStore();
    await restoreBackup(streamOf(await backupOf({})), store);
    expect(await everything(store)).toEqual(noRecords());
  });

  it.each(Object.keys(noRecords()))("refuses a store that holds %s, and changes nothing", async (kind) => {
    const store = await emptyStore();
    const records = { ...noRecords(), [kind]: sampleRecords()[kind] };
    await insert(store, records);
    const restoring = restoreBackup(streamOf(await backupOf(sampleRecords())), store);
    await expect(restoring).rejects.toThrow(/the store is not empty/);
    expect(await everything(store)).toEqual(records);
  });

  it("offers delivered fires again at once, but fails one on its last attempt", async () => {
    const held = { state: "delivered", attempt: 1, holder: "gone", ackTimeoutMs: 1, wakeAtMs: Date.UTC(2999, 0) };
    const backup = await backupOf({
      fires: [fire(fireId(1), held), jobFire(fireId(2), { ...held, maxAttempts: 1 })],
      jobs: [job({ unfinishedFires: 1 })],
    });
    const store = await emptyStore();
    await restoreBackup(streamOf(backup), store);
    expect(await everything(store)).toMatchObject({
      fires: [
        { state: "waiting", attempt: 1, holder: undefined, wakeAtMs: undefined },
        { state: "failed", error: "the backup was taken before its last attempt was acknowledged" },
      ],
      jobs: [{ unfinishedFires: 0 }],
    });
  });

  it("frees a job that waits for a fire which could not be backed up", async () => {
    const store = await emptyStore();
    const waiting = job({ unfinishedFires: 1, dueAtMs: undefined }, { overlap: "wait" });
    await restoreBackup(streamOf(await backupOf({ jobs: [waiting] })), store);
    expect((await everything(store)).jobs).toMatchObject([{ unfinishedFires: 0, dueAtMs: expect.any(Number) }]);
  });

  it.each(["restoring", "reading back"])("that fails while %s keeps servers out, and can be redone", async (step) => {
    const place = await freshStore();
    let store = await opened(place.open());
    const first = await backupOf({ ...sampleRecords(), deadlines: manyDeadlines(4500) });
    const failAt = (fatal) => (reached) => {
      if (reached === fatal) throw new Error("the power failed");
    };
    await expect(restoreBackup(streamOf(first), store, failAt(step))).rejects.toThrow("the power failed");
    await expect(restoreBackup(streamOf(first), store, failAt("clearing"))).rejects.toThrow("the power failed");
    await expect(buffer(writeBackup(store, 0).bytes)).rejects.toThrow(/restore .* is unfinished/);
    await store.close();
    await expect(startServer({ place })).rejects.toThrow(/only part of a backup/);

    store = await opened(place.open());
    await restoreBackup(streamOf(await backupOf({ deadlines: [deadline()] })), store);
    expect(await everything(store)).toEqual({ ...noRecords(), deadlines: [deadline()] });
    expect(await store.readCounts()).toMatchObject({ deadlines: 1, jobs: 0, topics: [] });
    await store.close();
    expect(await (await startServer({ place })).call("ListDeadlines")).toMatchObject({ deadlines: [{ runId: "run" }] });
  });

  it("stops writing once another has taken over", async () => {
    const store = await emptyStore();
    const earlier = await RestoreTarget.claim(store);
    await restoreBackup(streamOf(await backupOf(sampleRecords())), store);
    await expect(earlier.add({ ...noRecords(), deadlines: manyDeadlines(1) })).rejects.toThrow(/taken over/);
    await expect(earlier.clear(() => {})).rejects.toThrow(/taken over/);
    expect(await everything(store)).toEqual(sampleRecords());
  });

  it("stays unfinished if something else wrote to the store meanwhile", async () => {
    const store = await emptyStore();
    const backup = await backupOf(sampleRecords());
    async function* bytes() {
      await insert(store, { jobs: [job({ id: "from a server" })] });
      yield backup;
    }
    await expect(restoreBackup(Readable.from(bytes()), store)).rejects.toThrow(
      /jobs: the store holds 2 and the backup 1/,
    );
    expect((await store.listMarks("restore", { limit: 1 })).records).toHaveLength(1);
  });

  it("stays unfinished if the backup holds a record twice", async () => {
    const twice = resealed(await backupOf({ jobs: [job()] }), (text) =>
      text.replace(/^job .*\n/m, "$&$&").replace('"jobs":1', '"jobs":2'),
    );
    const store = await emptyStore();
    await expect(restoreBackup(streamOf(twice), store)).rejects.toThrow();
    expect((await store.listMarks("restore", { limit: 1 })).records).toHaveLength(1);
  });
});
