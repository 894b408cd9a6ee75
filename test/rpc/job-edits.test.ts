import { describe, expect, test } from "vitest";
import { DAY, HOUR, hourly, hoursOf, MINUTE, put } from "../support/jobs.js";
import { iso, startServer, T } from "../support/server.js";

const cron = (expression) => ({ cron: { expression } });
const next = async (server) => hoursOf((await server.call("GetJob", { id: "report" })).job.nextFireAt);
const firedAt = async (server, nowMs) => (await server.tick(nowMs)).fired.map((fire) => hoursOf(fire.scheduledAt));
/** Each skipped fire as [hours after T, missed count, reason], oldest first. */
async function skipped(server) {
  const { fires } = await server.call("ListFires", { state: "FIRE_STATE_SKIPPED", pageSize: 1000 });
  const outline = (fire) => [hoursOf(fire.scheduledAt), Number(fire.job.missedCount), fire.skipReason.slice(12)];
  return fires.map(outline).reverse();
}

describe("an occurrence that waits out its jitter", () => {
  const job = hourly({ schedule: cron("0 9 * * MON-FRI"), jitter: "1800s" });
  async function waiting() {
    const server = await startServer();
    await put(server, job);
    expect(await firedAt(server, T + 9 * HOUR + 1000)).toEqual([]);
    return server;
  }

  test.each(["0 9,17 * * *", "0 9 * * 1-5"])("runs after an edit to %s", async (expression) => {
    const server = await waiting();
    await put(server, { ...job, schedule: cron(expression) });
    expect([await firedAt(server, T + 10 * HOUR), await skipped(server)]).toEqual([[9], []]);
  });

  test.each([{ schedule: cron("0 17 * * *") }, { startAt: iso(T + DAY) }, { endAt: iso(T + 8 * HOUR) }])(
    "is recorded as skipped after an edit to %j",
    async (change) => {
      const server = await waiting();
      await put(server, { ...job, ...change });
      expect([await firedAt(server, T + 10 * HOUR), await skipped(server)]).toEqual([[], [[9, 1, "RESCHEDULED"]]]);
    },
  );

  test("runs after a short pause", async () => {
    const server = await waiting();
    for (const call of ["PauseJob", "ResumeJob"]) await server.call(call, { id: "report" });
    expect(await firedAt(server, T + 10 * HOUR)).toEqual([9]);
  });

  test("is recorded when its job is deleted", async () => {
    const server = await waiting();
    await server.call("DeleteJob", { id: "report" });
    expect(await skipped(server)).toEqual([[9, 0, "JOB_DELETED"]]);
  });
});

describe("a backlog that its overlap policy holds back", () => {
  const job = hourly({ schedule: cron("0 * * * *"), overlap: "OVERLAP_WAIT", catchUp: "CATCH_UP_ALL" });
  async function runsAfter(change) {
    const server = await startServer();
    await put(server, job);
    let { fired } = await server.tick(T + 4.75 * HOUR);
    await put(server, { ...job, ...change });
    const hours = [];
    for (; fired.length > 0; { fired } = await server.call("Tick")) {
      hours.push(hoursOf(fired[0].scheduledAt));
      await server.ack(fired);
    }
    return [hours, await skipped(server)];
  }

  test.each([
    [{ schedule: cron("0 0-23 * * *") }, [1, 2, 3, 4], []],
    [{ schedule: cron("0,30 * * * *") }, [1, 4], [[3, 2, "RESCHEDULED"]]],
    [{ endAt: iso(T + 2 * HOUR) }, [1, 2], [[4, 2, "RESCHEDULED"]]],
    [{ startAt: iso(T + 3 * HOUR) }, [1, 3, 4], [[2, 1, "RESCHEDULED"]]],
  ])("runs or is recorded after an edit to %j", async (change, ...expected) => {
    expect(await runsAfter(change)).toEqual(expected);
  });
});

describe("a pause", () => {
  async function paused(job, fromMs, untilMs) {
    const server = await startServer();
    await put(server, hourly(job));
    await server.tick(fromMs);
    await server.call("PauseJob", { id: "report" });
    await server.tick(untilMs);
    await server.call("ResumeJob", { id: "report" });
    return server;
  }

  test("leaves one skipped fire for all that it held, and keeps an interval's phase", async () => {
    const server = await paused({}, T + MINUTE, T + 7 * DAY + 20 * MINUTE);
    expect([await skipped(server), await next(server)]).toEqual([[[168, 168, "PAUSED"]], 169]);
  });

  test("of a minute moves nothing", async () => {
    const server = await paused({ schedule: { every: { interval: "86400s" } } }, T + HOUR, T + HOUR + MINUTE);
    expect([await skipped(server), await next(server)]).toEqual([[], 24]);
  });

  test("past a one-off leaves a skipped fire", async () => {
    const server = await paused({ schedule: { at: { time: iso(T + HOUR) } } }, T, T + 2 * HOUR);
    expect(await skipped(server)).toEqual([[1, 1, "PAUSED"]]);
  });
});

test("an interval counts from a start that has passed, also when the start is moved", async () => {
  const server = await startServer({ at: T + 11.5 * HOUR });
  const job = hourly({ schedule: { every: { interval: "86400s" } }, startAt: iso(T + HOUR) });
  await put(server, job);
  expect(await next(server)).toBe(25);
  await put(server, { ...job, startAt: iso(T + 2 * HOUR) });
  expect(await next(server)).toBe(26);
});

test("jitter never passes the end", async () => {
  const server = await startServer();
  const job = hourly({ schedule: cron("0 9 * * *"), jitter: "36000s", endAt: iso(T + 9 * HOUR + MINUTE) });
  for (let n = 0; n < 20; n++) await put(server, { ...job, id: `job-${n}` });
  expect(await firedAt(server, T + 9 * HOUR + MINUTE)).toEqual(Array(20).fill(9));
});

describe("under CATCH_UP_SKIP", () => {
  const job = hourly({ catchUp: "CATCH_UP_SKIP" });

  test("a fire that found no subscriber within a minute is skipped, and is no run", async () => {
    const server = await startServer();
    await put(server, { ...job, maxRuns: 3 });
    for (const hour of [1, 2, 3]) await server.tick(T + hour * HOUR);
    const stream = await server.subscribe();
    expect((await stream.take()).map((fire) => hoursOf(fire.scheduledAt))).toEqual([3]);
    expect(await skipped(server)).toEqual([
      [1, 1, "LATE"],
      [2, 1, "LATE"],
    ]);
    expect([(await server.call("GetJob", { id: "report" })).job.runCount, await next(server)]).toEqual(["1", 4]);
  });

  test("a fire that was handed back is delivered however late", async () => {
    const server = await startServer();
    await put(server, { ...job, maxRuns: 1 });
    const stream = await server.subscribe();
    await server.tick(T + HOUR);
    const [fire] = await stream.take();
    await server.ack([fire], { retryAfter: "600s" });
    await server.tick(T + 2 * HOUR);
    expect(await stream.take()).toMatchObject([{ id: fire.id }]);
  });
});
