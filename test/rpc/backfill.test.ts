import { Code } from "@connectrpc/connect";
import { describe, expect, test } from "vitest";
import { restoreBackup } from "../../server/backup/restore.js";
import { writeBackup } from "../../server/backup/write-backup.js";
import { brief, DAY, HOUR, hourly, hoursOf, MINUTE, put } from "../support/jobs.js";
import { expiring, iso, startServer, T } from "../support/server.js";
import { freshStore } from "../support/stores.js";

const range = (fromHours, toHours) => ({
  id: "report",
  startAt: iso(T + fromHours * HOUR),
  endAt: iso(T + toHours * HOUR),
});
const start = async (server, fromHours, toHours, more = {}) =>
  (await server.call("BackfillJob", { ...range(fromHours, toHours), ...more })).batch;
const progress = async (server, { id }) => {
  const { state, count, doneCount, failedCount, backfill } = (await server.call("GetBatch", { id })).batch;
  const { madeCount, unfinishedCount } = backfill;
  return `${state.replace("BATCH_STATE_", "")} ${madeCount}/${count}: ${unfinishedCount} unfinished, ${doneCount} done, ${failedCount} failed`;
};
const hours = (fires) => fires.map((fire) => hoursOf(fire.scheduledAt));
const jobOf = async (server) => (await server.call("GetJob", { id: "report" })).job;
const refused = (code, pattern) => ({ code, rawMessage: expect.stringMatching(pattern) });
const declare = async (server, kind, more = {}) =>
  server.subscribe({
    topics: ["target:t"],
    concurrency: 5,
    ackTimeout: "86400s",
    targets: [{ name: "t", kind, ...more }],
  });

/** Ticks and acknowledges until nothing comes. Gives the fires of each tick. */
async function drain(server, nowMs = T) {
  const rounds = [];
  for (let { fired } = await server.tick(nowMs); fired.length > 0; { fired } = await server.tick(nowMs)) {
    rounds.push(fired);
    await server.ack(fired);
  }
  return rounds;
}

test("a year of minutes makes a few fires at a time, and goes on after a restart under the schedule that it began with", async () => {
  let server = await startServer();
  await put(server, { id: "report", schedule: { cron: { expression: "* * * * *" } }, startPaused: true });
  const answer = await server.call("BackfillJob", range(-365 * 24, 0));
  expect(answer).toMatchObject({ count: 525_601, lastOccurrence: "2030-01-01T00:00:00Z" });
  expect(answer.firstOccurrences).toHaveLength(10);
  const { fired, more } = await server.tick(T);
  expect([fired.length, more]).toEqual([16, false]);
  await server.ack(fired.slice(0, 2));
  await server.ack(fired.slice(2, 3), { error: "no", permanent: true });
  await put(server, hourly({ payload: "new" }));

  server = await server.restart(T + DAY);
  const next = (await server.tick(T + DAY)).fired;
  expect([...fired, ...next].map((fire) => (Date.parse(fire.scheduledAt) - T + 365 * DAY) / MINUTE)).toEqual([
    ...Array(19).keys(),
  ]);
  expect(next[0].job).toMatchObject({ cause: "FIRE_CAUSE_BACKFILL", batchId: answer.batch.id, payload: "new" });
  expect(await progress(server, answer.batch)).toBe("RUNNING 19/525601: 16 unfinished, 2 done, 1 failed");
  await server.call("RecoverFire", { fireId: fired[2].id });
  await server.call("CancelBatch", { id: answer.batch.id });
  await server.ack([...fired, ...next]);
  expect(await server.tick(T + DAY)).toMatchObject({ fired: [], more: false });
  expect(await progress(server, answer.batch)).toBe("CANCELLED 19/525601: 0 unfinished, 19 done, 0 failed");
});

test("it leaves the job's runs alone, and its fires are neither late nor replaced", async () => {
  const server = await startServer();
  const before = await put(server, hourly({ maxRuns: 1, lateAfter: "1s", overlap: "OVERLAP_REPLACE", jitter: "1s" }));
  await start(server, -3, -1);
  await server.tick(T);
  const { nextFireAt, runCount, lastRunAt } = await jobOf(server);
  expect([nextFireAt, runCount, lastRunAt]).toEqual([before.nextFireAt, "0", undefined]);
  await server.tick(T + HOUR + 1000);
  await server.tick(T + 2 * HOUR);
  expect(hours(await (await server.subscribe({})).take(4))).toEqual([-3, -2, -1, 1]);
});

test("other timers of the same tick come first", async () => {
  const server = await startServer();
  await put(server, hourly());
  await start(server, -100, 0);
  await server.arm([expiring("a", T + 1), expiring("b", T + 2)]);
  const { fired } = await server.tick(T + 2, { maxBatch: 4 });
  expect(fired.map((fire) => fire.deadline?.claimId ?? hoursOf(fire.scheduledAt))).toEqual(["a", "b", -100, -99]);
});

describe.each(["OVERLAP_WAIT", "OVERLAP_SKIP"])("under %s", (overlap) => {
  test("it runs one at a time, and backfills run in the order in which they were started", async () => {
    const server = await startServer();
    await put(server, hourly({ overlap }));
    await start(server, -2, -1);
    await start(server, -9, -8);
    expect((await drain(server)).map(hours)).toEqual([[-2], [-1], [-9], [-8]]);
  });

  test.each(["CATCH_UP_ONCE", "CATCH_UP_SKIP"])(
    "with %s it takes turns with the schedule, which loses no turn",
    async (catchUp) => {
      const server = await startServer();
      await put(server, hourly({ overlap, catchUp }));
      await start(server, -9, -1);
      const first = await server.tick(T);
      expect(await server.tick(T + 2.5 * HOUR)).toMatchObject({ fired: [], skipped: [], more: false });
      await server.ack(first.fired);
      const scheduled = await server.tick(T + 2.5 * HOUR);
      expect([brief(scheduled.fired), scheduled.skipped]).toEqual([[[2, 1]], []]);
      await server.ack(await (await server.subscribe({})).take(1));
      // The schedule is due again, but has just had its turn.
      expect(hours((await server.tick(T + 3 * HOUR)).fired)).toEqual([-8]);
    },
  );
});

test("a command target's default makes it run one at a time too", async () => {
  const server = await startServer();
  const stream = await declare(server, "TARGET_KIND_COMMAND");
  await put(server, hourly({ topic: "target:t" }));
  await start(server, -2, -1);
  expect(await server.tick(T)).toMatchObject({ fired: [{}], more: false });
  expect(await server.tick(T + HOUR)).toMatchObject({ fired: [], skipped: [], more: false });
  for (const expected of [1, -1]) {
    await server.ack(await stream.take(1));
    expect(hours((await server.tick(T + HOUR)).fired)).toEqual([expected]);
  }
});

test.each([
  ["an interval with no anchor, in the job's phase", { schedule: { every: { interval: "90000s" } } }, [-50, -25, 0]],
  ["an anchored interval", { schedule: { every: { interval: "86400s", anchor: iso(T - 30 * HOUR) } } }, [-30, -6]],
  ["a one-off", { schedule: { at: { time: iso(T - HOUR) } }, startPaused: true }, [-1]],
  ["a zone", { schedule: { timezone: "Asia/Tokyo", daily: { times: [{ hour: 8 }] } } }, [-49, -25, -1]],
  ["a rule", { schedule: { rrule: { text: "DTSTART:20291229T060000Z\nRRULE:FREQ=DAILY;COUNT=2" } } }, [-66, -42]],
  [
    "a calendar",
    { schedule: { cron: { expression: "@daily" }, calendar: { closedDates: ["2029-12-31"] } } },
    [-72, -48, 0],
  ],
  [
    "an interval under a calendar",
    { schedule: { every: { interval: "72000s" }, calendar: { closedDates: ["2029-12-30"] } } },
    [-60, -20, 0],
  ],
  [
    "a start and an end",
    hourly({ startAt: iso(T - 5.5 * HOUR), endAt: iso(T - 4 * HOUR), deleteAfterRun: true }),
    [-5.5, -4.5],
  ],
])("it previews and makes the occurrences of %s", async (_, job, expected) => {
  let server = await startServer();
  await put(server, { id: "report", ...job });
  const preview = await server.call("BackfillJob", { ...range(-72, 0), dryRun: true });
  expect([preview.batch, preview.count, preview.firstOccurrences.map(hoursOf)]).toEqual([
    undefined,
    expected.length,
    expected,
  ]);
  const batch = await start(server, -72, 0);
  server = await server.restart(T);
  expect(hours((await drain(server)).flat())).toEqual(expected);
  const { length } = expected;
  expect(await progress(server, batch)).toBe(`COMPLETED ${length}/${length}: 0 unfinished, ${length} done, 0 failed`);
  expect(await jobOf(server)).toMatchObject({ runCount: "0" });
});

test("it ends with its job, also one that is deleted after its last run", async () => {
  const server = await startServer();
  await put(server, hourly());
  const deleted = await start(server, -99, 0);
  await server.tick(T);
  await server.call("DeleteJob", { id: "report" });
  await put(server, hourly({ maxRuns: 1, deleteAfterRun: true }));
  expect((await server.tick(T)).fired).toEqual([]);
  expect(await progress(server, deleted)).toBe("CANCELLED 16/100: 0 unfinished, 0 done, 0 failed");
  const ranOut = await start(server, -99, 0);
  await drain(server, T + HOUR);
  expect(await progress(server, ranOut)).toBe("CANCELLED 16/100: 0 unfinished, 16 done, 0 failed");
});

test("it follows its job through a rename, and ends when that is deleted", async () => {
  const server = await startServer();
  await put(server, hourly({ overlap: "OVERLAP_WAIT" }));
  const batch = await start(server, -9, -1, { requestId: "r" });
  const { fired } = await server.tick(T);
  await put(server, hourly({ id: "digest", renamedFrom: "report", overlap: "OVERLAP_WAIT" }));
  expect((await server.tick(T)).fired).toEqual([]);
  await server.ack(fired);
  const next = (await server.tick(T)).fired;
  expect([hours(next), next[0].job.id]).toEqual([[-8], "digest"]);
  expect(await start(server, -9, -1, { id: "digest", requestId: "r" })).toMatchObject({
    id: batch.id,
    jobId: "digest",
  });
  await server.call("DeleteJob", { id: "digest" });
  expect(await progress(server, batch)).toBe("CANCELLED 2/9: 0 unfinished, 1 done, 0 failed");
});

test("its progress outlasts its fires, and it is kept while any is unfinished", async () => {
  const server = await startServer({ retentionMs: HOUR });
  await put(server, hourly({ startPaused: true }));
  const batch = await start(server, -2, -1);
  const { fired } = await server.tick(T);
  await server.ack(fired.slice(0, 1));
  await server.tick(T + 2 * HOUR);
  expect(await progress(server, batch)).toBe("COMPLETED 2/2: 1 unfinished, 1 done, 0 failed");
  await server.ack(fired.slice(1));
  await server.tick(T + 3 * HOUR);
  await expect(progress(server, batch)).rejects.toMatchObject({ code: Code.NotFound });
});

test("after a restore it makes the same keys again, which no other backfill has", async () => {
  const server = await startServer();
  await put(server, hourly());
  const batch = await start(server, -3, -1, { requestId: "r" });
  const place = await freshStore();
  const store = await place.open();
  await restoreBackup(writeBackup(server.engine.transactor.store, T).bytes, store);
  await store.close();
  const restored = await startServer({ place });
  expect((await start(restored, -3, -1, { requestId: "r" })).id).toBe(batch.id);
  const keysOf = async (at) => (await drain(at)).flat().map((fire) => fire.idempotencyKey);
  const keys = await keysOf(server);
  expect(await keysOf(restored)).toEqual(keys);
  await start(server, -3, -1);
  expect(new Set([...keys, ...(await keysOf(server))]).size).toBe(6);
});

test("what cannot be backfilled is refused with the reason", async () => {
  const server = await startServer();
  await put(server, hourly({ startAt: iso(T - DAY) }));
  await server.call("StartBatch", { jobId: "report", count: 2, requestId: "manual" });
  for (const [request, pattern] of [
    [{ id: "report", endAt: iso(T) }, /^startAt: is missing/],
    [{ id: "report", startAt: iso(T) }, /^endAt: is missing/],
    [range(-1, -2), /^endAt: .* is before the start/],
    [range(-1, 1), /^endAt: .* is in the future/],
    [range(-0.7, -0.2), /no occurrence in this range; its schedule/],
    [range(-50, -30), /before the job's startAt/],
    [{ ...range(-2, -1), requestId: "manual" }, /started a batch of manual runs/],
  ] as const) {
    await expect(server.call("BackfillJob", request)).rejects.toMatchObject(refused(Code.InvalidArgument, pattern));
  }
  for (let started = 0; started < 10; started++) await start(server, -2, -1);
  await expect(start(server, -2, -1)).rejects.toMatchObject(refused(Code.FailedPrecondition, /10 backfills running/));

  await declare(server, "TARGET_KIND_PACT", { pact: { journalId: "one" } });
  await put(server, hourly({ topic: "target:t" }));
  await expect(start(server, -2, -1, { dryRun: true })).rejects.toMatchObject(
    refused(Code.FailedPrecondition, /could repeat a payment/),
  );
});
