import { Code } from "@connectrpc/connect";
import { Level } from "level";
import { describe, expect, test } from "vitest";
import { pageIdOf } from "../../server/engine/fire-ids.js";
import { openLevelStore } from "../../server/store/level/index.js";
import { Space } from "../../server/store/level/keys.js";
import { brief, DAY, HOUR, hourly, hoursOf, MINUTE, put } from "../support/jobs.js";
import { iso, startServer, T } from "../support/server.js";
import { scratch } from "../support/sidecar.js";

const REPORT = { id: "report" };
const oneOff = (hours, more = {}) => hourly({ schedule: { at: { time: iso(T + hours * HOUR) } }, ...more });

async function withJob(job = hourly(), options = {}) {
  const server = await startServer(options);
  await put(server, job);
  return server;
}

describe("PutJob", () => {
  test("changes nothing for the same definition, however it is spelled", async () => {
    const server = await withJob(hourly({ payload: { a: 1, b: { c: 2, d: 3 } } }));
    await server.tick(T + HOUR / 2);
    const stored = (await server.call("GetJob", REPORT)).job;
    const respelled = hourly({
      payload: { b: { d: 3, c: 2 }, a: 1 },
      topic: "jobs",
      maxAttempts: 20,
      overlap: "OVERLAP_ALLOW",
    });
    for (const job of [respelled, { ...stored, revision: 9, paused: true }]) {
      expect(await server.call("PutJob", { job })).toEqual({ job: stored, action: "JOB_ACTION_UNCHANGED" });
    }
  });

  test("starts a changed schedule from now, and keeps the next fire through other changes", async () => {
    const server = await withJob();
    await server.tick(T + HOUR / 2);
    const nextAfter = async (more) => hoursOf((await put(server, hourly(more))).nextFireAt);
    expect(await nextAfter({ payload: 1, maxRuns: 5 })).toBe(1);
    expect(await nextAfter({ schedule: { timezone: "Asia/Tokyo", every: { interval: "3600s" } } })).toBe(1);
    expect(await nextAfter({ startAt: iso(T + 9 * HOUR) })).toBe(9);
    expect(await nextAfter({})).toBe(1.5);
    expect(await nextAfter({ schedule: { every: { interval: "7200s" } } })).toBe(2.5);
    expect((await server.call("GetJob", REPORT)).job.revision).toBe(6);
  });

  test("revives an ended job whose limit is raised, from now", async () => {
    const server = await withJob(hourly({ maxRuns: 1 }));
    await server.tick(T + HOUR);
    expect((await server.tick(T + 5 * HOUR)).fired).toEqual([]);
    expect(await put(server, hourly({ maxRuns: 2 }))).toMatchObject({
      runCount: "1",
      nextFireAt: "2030-01-01T06:00:00Z",
    });
  });

  test("fires a past one-off at once, and again only when it is moved", async () => {
    const server = await withJob(oneOff(-1));
    expect(brief((await server.call("Tick")).fired)).toEqual([[-1, 0]]);
    await put(server, oneOff(-1, { payload: "new" }));
    expect((await server.call("Tick")).fired).toEqual([]);
    await put(server, oneOff(1));
    expect(brief((await server.tick(T + HOUR)).fired)).toEqual([[1, 0]]);
  });

  test("lets one of several concurrent edits of a revision win", async () => {
    const server = await startServer();
    for (const expectedRevision of [0, 1]) {
      const edits = [1, 2, 3].map((n) => put(server, hourly({ payload: [expectedRevision, n] }), { expectedRevision }));
      const codes = (await Promise.allSettled(edits)).map((edit) => edit.reason?.code).sort();
      expect(codes).toEqual([Code.Aborted, Code.Aborted, undefined]);
    }
  });

  test.each([
    [{ id: "" }, /job\.id: is empty/],
    [{ schedule: { every: { interval: "0.099s" } } }, /job\.schedule\.every\.interval: .*100 ms/],
    [{ schedule: { timezone: "Mars/Olympus", cron: { expression: "@daily" } } }, /job\.schedule\.timezone/],
    [{ payload: "x".repeat(65_535) }, /job\.payload: .*64 KiB/],
    [{ description: "x".repeat(4097) }, /job\.description: .*4,096/],
    [{ maxAttempts: 0 }, /job\.maxAttempts: 0/],
    [{ maxRuns: -1 }, /job\.maxRuns: -1/],
    [{ jitter: "-1s" }, /job\.jitter/],
    [{ catchUp: 9 }, /job\.catchUp: 9/],
    [{ startAt: iso(T + 1), endAt: iso(T) }, /job\.endAt: .*before startAt/],
  ])("refuses a bad job: %#", async (bad, message) => {
    await expect(put(await startServer(), hourly(bad))).rejects.toMatchObject({
      code: Code.InvalidArgument,
      rawMessage: expect.stringMatching(message),
    });
  });
});

test("a fire keeps the revision, payload and mode that it was made from, and the job shows its outcome", async () => {
  const server = await withJob(hourly({ payload: "old" }), { defaultMode: "test" });
  await server.tick(T + HOUR);
  await put(server, hourly({ payload: "new", mode: "JOB_MODE_LIVE" }));
  const [newest] = (await server.tick(T + 2 * HOUR)).fired;
  await server.ack([newest], { error: "no", permanent: true });
  expect((await server.call("ListFires", { jobId: "report" })).fires.map((fire) => fire.job)).toMatchObject([
    { revision: 2, payload: "new", mode: "JOB_MODE_LIVE", cause: "FIRE_CAUSE_SCHEDULE" },
    { revision: 1, payload: "old", mode: "JOB_MODE_TEST" },
  ]);
  const job = async () => (await server.call("GetJob", REPORT)).job;
  expect(await job()).toMatchObject({
    runCount: "2",
    unfinishedFires: 1,
    lastFire: { id: newest.id, state: "FIRE_STATE_FAILED" },
  });
  await server.call("RecoverFire", { fireId: newest.id });
  expect(await job()).toMatchObject({ unfinishedFires: 2, lastFire: { state: "FIRE_STATE_WAITING" } });
});

test("deleteAfterRun delivers the last fire, and no later deploy runs the job again", async () => {
  const job = oneOff(1, { deleteAfterRun: true });
  const before = await withJob(job);
  await before.tick(T + HOUR);
  await expect(before.call("GetJob", REPORT)).rejects.toMatchObject({ code: Code.NotFound });
  await before.ack(await (await before.subscribe()).take());
  const server = await before.restart(T + 30 * DAY);
  await server.call("Tick");
  for (const again of [job, { ...job, description: "reworded" }]) {
    expect(await server.call("PutJob", { job: again })).toMatchObject({
      action: "JOB_ACTION_ALREADY_RAN",
      job: { runCount: "1" },
    });
  }
  expect([(await server.call("Tick")).fired, (await server.call("ListJobs")).jobs]).toEqual([[], []]);
  await server.call("DeleteJob", REPORT);
  await put(server, job);
  expect(brief((await server.call("Tick")).fired)).toEqual([[1, 0]]);
});

test("DeleteJob skips the waiting fire of a job that deleteAfterRun has removed", async () => {
  const server = await startServer();
  await put(server, { id: "reminder", schedule: { at: { time: iso(T) } }, deleteAfterRun: true });
  const [fire] = (await server.tick(T)).fired;
  await server.call("DeleteJob", { id: "reminder" });
  expect(await server.fire(fire)).toMatchObject({ state: "FIRE_STATE_SKIPPED", skipReason: "SKIP_REASON_JOB_DELETED" });
});

test("DeleteJob skips waiting fires, takes acks for delivered ones, and leaves a successor alone", async () => {
  const server = await withJob(hourly({ catchUp: "CATCH_UP_ALL" }));
  const { fired } = await server.tick(T + 3 * HOUR);
  const [good, bad] = await (await server.subscribe({ maxInFlight: 2 })).take(2);
  await server.call("DeleteJob", REPORT);
  await expect(server.call("DeleteJob", REPORT)).rejects.toMatchObject({ code: Code.NotFound });
  await put(server, hourly());
  await server.ack([good]);
  await server.ack([bad], { error: "busy" });
  expect(await Promise.all(fired.map((fire) => server.fire(fire)))).toMatchObject([
    { state: "FIRE_STATE_DONE" },
    { skipReason: "SKIP_REASON_JOB_DELETED", error: "busy" },
    { skipReason: "SKIP_REASON_JOB_DELETED" },
  ]);
  expect((await server.call("GetJob", REPORT)).job).toMatchObject({ revision: 1, unfinishedFires: 0 });
});

test("ApplyJobs previews, applies whole or not at all, and prunes within its prefix", async () => {
  const server = await startServer();
  const ids = async (request) => (await server.call("ListJobs", request)).jobs.map((job) => job.id);
  await server.call("ApplyJobs", {
    jobs: ["app/kept", "app/changed", "app/gone", "other"].map((id) => hourly({ id })),
  });
  const jobs = [hourly({ id: "app/kept" }), hourly({ id: "app/changed", topic: "t" }), hourly({ id: "app/new" })];
  const request = { jobs, prune: true, prunePrefix: "app/" };

  const preview = await server.call("ApplyJobs", { ...request, validateOnly: true });
  expect(preview).toMatchObject({ createdCount: 1, updatedCount: 1, unchangedCount: 1, deletedCount: 1 });
  expect(preview.changes[0]).toMatchObject({ before: { topic: "jobs" }, after: { topic: "t", revision: 2 } });
  await expect(server.call("ApplyJobs", { ...request, jobs: [...jobs, jobs[0]] })).rejects.toThrow(
    /jobs\[3\]\.id: .*twice/,
  );
  expect(await ids({ idPrefix: "app/" })).toEqual(["app/changed", "app/gone", "app/kept"]);

  expect(await server.call("ApplyJobs", request)).toEqual(preview);
  const { nextPageToken } = await server.call("ListJobs", { pageSize: 2 });
  expect(await ids({ pageToken: nextPageToken })).toEqual(["app/new", "other"]);
});

test("RunJob fires a paused job once for each request id, and leaves its schedule alone", async () => {
  const before = await withJob(hourly({ maxRuns: 1 }));
  await before.call("PauseJob", REPORT);
  const run = async (server, requestId) => (await server.call("RunJob", { ...REPORT, requestId })).fire;
  const [first, twin] = await Promise.all([run(before, "a"), run(before, "a")]);
  const server = await before.restart(T);
  const ids = [first, twin, await run(server, "a"), await run(server, "b"), await run(server, "")].map(
    (fire) => fire.id,
  );
  expect([new Set(ids).size, first.job.cause]).toEqual([3, "FIRE_CAUSE_MANUAL"]);
  expect((await server.call("ResumeJob", REPORT)).job).toMatchObject({
    runCount: "0",
    nextFireAt: "2030-01-01T01:00:00Z",
  });
});

describe("a batch", () => {
  const start = async (server, more) => (await server.call("StartBatch", { jobId: "report", count: 3, ...more })).batch;
  const read = async (server, { id }) => (await server.call("GetBatch", { id })).batch;

  test("keeps its spacing through a restart, shows progress, and is forgotten after retention", async () => {
    const before = await withJob(oneOff(99), { retentionMs: HOUR });
    const batch = await start(before, { requestId: "r" });
    expect((await start(before, { requestId: "r" })).id).toBe(batch.id);
    const { fired } = await before.call("Tick");
    expect(fired).toMatchObject([{ job: { cause: "FIRE_CAUSE_BATCH", batchId: batch.id } }]);
    const server = await before.restart(T + 10 * MINUTE);
    await server.ack(fired);
    const counts = [];
    for (const afterMs of [0, MINUTE - 1, MINUTE, 2 * MINUTE])
      counts.push((await server.tick(T + 10 * MINUTE + afterMs)).firedCount);
    expect(counts).toEqual([1, 0, 1, 0]);
    const [listed] = (await server.call("ListBatches", { jobId: "report" })).batches;
    expect([listed.state, listed.fireIds.length, listed.doneCount]).toEqual(["BATCH_STATE_COMPLETED", 3, 1]);
    await server.tick(T + 2 * HOUR);
    await expect(read(server, batch)).rejects.toMatchObject({ code: Code.NotFound });
  });

  test.each(["CancelBatch", "DeleteJob"])("ends with %s", async (method) => {
    const server = await withJob();
    const batch = await start(server);
    await server.call("Tick");
    await server.call(method, method === "DeleteJob" ? REPORT : { id: batch.id });
    expect((await read(server, batch)).state).toBe("BATCH_STATE_CANCELLED");
    expect((await server.tick(T + 5 * MINUTE)).fired).toEqual([]);
  });

  test.each([1, 61])("cannot have %i fires", async (count) => {
    await expect(start(await withJob(), { count })).rejects.toThrow(/count: .*from 2 to 60/);
  });
});

describe("SimulateJob", () => {
  test("reaches only a subscriber that takes dry runs, and leaves no trace", async () => {
    const server = await withJob();
    const ordinary = await server.subscribe();
    const watcher = await server.watch();
    const refused = expect(server.call("SimulateJob", REPORT)).rejects.toMatchObject({ code: Code.FailedPrecondition });
    // A shared store waits for a willing subscriber on another replica.
    if (server.engine.transactor.store.sharing) await watcher.take().then(() => server.tick(T + 10_000));
    await refused;
    const willing = await server.subscribe({ dryRuns: true });
    for (const [request, outcome] of [
      [REPORT, { result: "would send" }],
      [{ job: hourly({ id: "draft" }) }, { error: "no" }],
    ]) {
      const answer = server.call("SimulateJob", request);
      const fires = await willing.take();
      expect(fires).toMatchObject([{ job: { dryRun: true, id: request.id ?? "draft" } }]);
      await server.ack(fires, outcome);
      expect((await answer).fire).toMatchObject(outcome);
    }
    expect((await server.call("ListFires")).fires).toEqual([]);
    expect((await server.call("ListJobs")).jobs).toMatchObject([{ id: "report", unfinishedFires: 0 }]);
    await server.call("RunJob", REPORT);
    expect(await ordinary.take()).toMatchObject([{ job: { dryRun: false } }]);
  });

  test("gives up when the willing subscriber stays full", async () => {
    const server = await withJob();
    const willing = await server.subscribe({ dryRuns: true, maxInFlight: 1 });
    await server.call("RunJob", REPORT);
    await willing.take();
    const watcher = await server.watch();
    const refused = expect(server.call("SimulateJob", REPORT)).rejects.toMatchObject({ code: Code.FailedPrecondition });
    await watcher.take();
    await server.tick(T + 10_000);
    await refused;
  });
});

test("with one attempt, a fire whose subscriber leaves fails until it is recovered", async () => {
  const server = await withJob(hourly({ maxAttempts: 1 }));
  const [stream, watcher] = [await server.subscribe(), await server.watch()];
  await server.call("RunJob", REPORT);
  const [fire] = await stream.take();
  stream.close();
  expect((await watcher.take(3))[2]).toMatchObject({
    state: "FIRE_STATE_FAILED",
    error: expect.stringMatching(/subscriber left/),
  });
  await server.call("RecoverFire", { fireId: fire.id });
  expect(await (await server.subscribe()).take()).toMatchObject([{ id: fire.id, attempt: 2 }]);
});

test("each change to a job and each finished fire makes one audit record, with no payload in it", async () => {
  const records = [];
  const server = await withJob(hourly(), { onAudit: (record) => records.push(record) });
  for (const _ of [1, 2]) {
    await put(server, hourly({ payload: "secret", jitter: "1s" }));
    await server.call("PauseJob", REPORT);
  }
  await server.call("ResumeJob", REPORT);
  await server.ack([(await server.call("RunJob", REPORT)).fire], { result: "secret" });
  await server.call("RunJob", REPORT);
  await server.call("DeleteJob", REPORT);
  expect(records.map((record) => record.event)).toEqual([
    ...["job.created", "job.updated", "job.paused", "job.resumed"],
    ...["fire.done", "job.deleted", "fire.skipped"],
  ]);
  expect(records[1]).toMatchObject({ jobId: "report", revision: 2, changedFields: ["payload", "jitter"] });
  expect(JSON.stringify(records)).not.toContain("secret");
});

test("a job is not held for ever by a fire that the store has set aside", async () => {
  const directory = scratch();
  const place = { open: () => openLevelStore(directory) };
  const before = await withJob(hourly({ overlap: "OVERLAP_WAIT" }), { place });
  const [fire] = (await before.tick(T + HOUR)).fired;
  await before.stop();
  const db = new Level(directory);
  await db.put(Space.page + pageIdOf(fire.id), "garbage");
  await db.close();
  const server = await startServer({ place });
  await expect(server.fire(fire)).rejects.toMatchObject({ code: Code.NotFound });
  expect(brief((await server.tick(T + 2 * HOUR)).fired)).toEqual([[2, 0]]);
});
