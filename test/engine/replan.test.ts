import { setImmediate } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { noChanges } from "../../server/engine/store.js";
import { SteppingClock } from "../simulation/sidecar.js";
import { DAY, HOUR, hourly, hoursOf, MINUTE, put } from "../support/jobs.js";
import { expiring, iso, startServer, T } from "../support/server.js";

const YEAR = 365 * DAY;
const onTheHour = (more) => hourly({ schedule: { cron: { expression: "0 * * * *" } }, ...more });

/** Ticks and acknowledges at each of the hours after T, and returns the hours of the fires. */
async function runAt(server, ...hours) {
  const fires = [];
  for (const hour of hours) {
    const { fired } = await server.tick(T + hour * HOUR);
    await server.ack(fired);
    fires.push(...fired.map((fire) => hoursOf(fire.scheduledAt)));
  }
  return fires;
}

describe("after a tick on a clock that was a year ahead", () => {
  test.each([
    ["a cron", onTheHour()],
    ["an interval", hourly()],
    ["a job that the tick ended", onTheHour({ endAt: iso(T + 30 * DAY) })],
  ])("%s goes on, and the log says so", async (_, job) => {
    const warn = vi.fn();
    const ahead = await startServer({ logger: { ...silentLogger, warn } });
    await put(ahead, job);
    await runAt(ahead, 1, 365 * 24);
    const server = await ahead.restart(T + 1.5 * HOUR);
    expect(await runAt(server, 2, 3)).toEqual([2, 3]);
    expect(warn.mock.calls).toMatchObject([[{ was: iso(T + YEAR), replannedJobs: 1 }, /clock was set back/]]);
  });

  test("the occurrence that fired then does not fire again when it really comes", async () => {
    const ahead = await startServer();
    await put(ahead, onTheHour());
    await runAt(ahead, 100);
    const server = await ahead.restart(T + 97.5 * HOUR);
    expect(await runAt(server, 98, 99, 100, 101)).toEqual([98, 99, 101]);
  });

  test.each(["OVERLAP_WAIT", "OVERLAP_SKIP"])(
    "its unfinished fire does not hold a job back under %s",
    async (overlap) => {
      const ahead = await startServer();
      await put(ahead, onTheHour({ overlap }));
      await ahead.tick(T + YEAR);
      expect(await runAt(await ahead.restart(T), 1, 2)).toEqual([1, 2]);
    },
  );

  test("a job that was created then goes on with the older ones, or when it is put again", async () => {
    const ahead = await startServer();
    await put(ahead, onTheHour());
    await runAt(ahead, 365 * 24);
    await put(ahead, onTheHour({ id: "young" }));
    expect(await runAt(await ahead.restart(T), 1)).toEqual([1, 1]);

    const alone = await startServer({ at: T + YEAR });
    await put(alone, onTheHour());
    const server = await alone.restart(T);
    await put(server, onTheHour());
    expect(await runAt(server, 1)).toEqual([1]);
  });

  test("a job goes on however many gaps it had on the wrong clock", async () => {
    const ahead = await startServer();
    await put(ahead, onTheHour());
    await runAt(ahead, ...[0, 2, 4, 6, 8, 10].map((hour) => 365 * 24 + hour));
    expect(await runAt(await ahead.restart(T), 1, 2, 3, 4)).toEqual([1, 2, 3, 4]);
  });

  test("a job that was resumed then goes on", async () => {
    const ahead = await startServer();
    await put(ahead, onTheHour());
    await ahead.call("PauseJob", { id: "report" });
    await ahead.tick(T + YEAR);
    await ahead.call("ResumeJob", { id: "report" });
    expect(await runAt(await ahead.restart(T), 1, 2)).toEqual([1, 2]);
  });

  test("a new schedule passes over only what did fire", async () => {
    const ahead = await startServer({ at: T - HOUR });
    await put(ahead, hourly({ schedule: { cron: { expression: "0 0 1 * *" } } }));
    await runAt(ahead, 0, 31 * 24);
    const server = await ahead.restart(T + MINUTE);
    await put(server, onTheHour());
    expect(await runAt(server, 1, 31 * 24 - 1, 31 * 24, 31 * 24 + 1)).toEqual([1, 31 * 24 - 1, 31 * 24 + 1]);
  });

  test("a running server notices the correction, and backoffs and batches take their usual time", async () => {
    const clock = new SteppingClock(T);
    const server = await startServer({ clock });
    await put(server, onTheHour({ topic: "other" }));
    await server.arm([expiring("a", T)]);
    const stream = await server.subscribe({ topics: ["deadlines"] });
    await server.call("Tick");
    const [fire] = await stream.take();
    clock.atMs = T + YEAR;
    await server.ack([fire], { error: "again" });
    const { batch } = await server.call("StartBatch", { jobId: "report", count: 2 });
    await server.call("Tick");
    clock.atMs = T;
    await server.call("Tick");
    expect((await server.fire(fire)).retryAt).toBe("2030-01-01T00:00:01Z");
    expect((await server.call("GetBatch", { id: batch.id })).batch.nextFireAt).toBe("2030-01-01T00:01:00Z");
    expect(hoursOf((await server.call("GetJob", { id: "report" })).job.nextFireAt)).toBe(1);
  });

  test("a job goes on if that tick is still being written when the correction is noticed", async () => {
    const clock = new SteppingClock(T);
    const server = await startServer({ clock });
    const { transactor } = server.engine;
    await put(server, onTheHour());
    let correction: Promise<unknown> | undefined;
    transactor.lastStep = async (_, { fires }) => {
      if (fires.length === 0 || correction) return;
      clock.atMs = T;
      const checks = vi.spyOn(transactor, "takeLatestMs");
      correction = server.call("Tick");
      await vi.waitFor(() => expect(checks).toHaveBeenCalled(), 20_000);
      await setImmediate();
    };
    clock.atMs = T + YEAR;
    await server.call("Tick");
    await correction;
    expect(hoursOf((await server.call("GetJob", { id: "report" })).job.nextFireAt)).toBe(1);
  });
});

describe("a clock that is wrongly behind", () => {
  test("doubles nothing, and runs nothing from before the job was created", async () => {
    const right = await startServer();
    await put(right, onTheHour());
    await runAt(right, 1, 2, 3);
    expect(await runAt(await right.restart(T - DAY), -23, 0, 1, 2, 3, 4)).toEqual([4]);
  });

  test("doubles nothing that an earlier schedule fired, whatever edits follow", async () => {
    const right = await startServer();
    await put(right, onTheHour());
    await runAt(right, 1, 2, 3);
    await put(right, hourly({ schedule: { cron: { expression: "0 0 * * *" } } }));
    const server = await right.restart(T);
    await put(server, onTheHour());
    expect(await runAt(server, 1, 2, 3, 4)).toEqual([4]);
  });

  test("invents no runs for jobs that have been through downtime", async () => {
    const right = await startServer();
    await put(right, onTheHour());
    await runAt(right, 1, 3, 4);
    expect(await runAt(await right.restart(T - YEAR), -365 * 24 + 1, -365 * 24 + 2)).toEqual([]);
  });

  test("does not run what a pause skipped", async () => {
    const right = await startServer();
    await put(right, onTheHour());
    await right.call("PauseJob", { id: "report" });
    await right.tick(T + 5 * HOUR);
    await right.call("ResumeJob", { id: "report" });
    expect(await runAt(await right.restart(T + 1.5 * HOUR), 2, 3, 5, 6)).toEqual([6]);
  });

  test("does not make a job catch up an old pause once it is right again", async () => {
    const right = await startServer();
    await put(right, onTheHour({ catchUp: "CATCH_UP_ALL" }));
    await right.call("PauseJob", { id: "report" });
    await right.tick(T + 100 * HOUR);
    await right.call("ResumeJob", { id: "report" });
    expect(await runAt(await right.restart(T - YEAR), 100.5, 101)).toEqual([101]);
  });
});

describe("when the zone rules have changed", () => {
  /** A job in Tokyo (+9) as a server left it whose rules gave that zone another offset. */
  async function plannedUnder(offsetHours, expression, { last, next }) {
    const server = await startServer({ at: T - DAY });
    const schedule = { timezone: "Asia/Tokyo", cron: { expression } };
    await put(server, hourly({ schedule, catchUp: "CATCH_UP_ALL" }));
    const [lastOccurrenceMs, nextFireAtMs] = [T + last * HOUR, T + next * HOUR];
    await server.engine.transactor.store.transact(async (transaction) => {
      const [before] = await transaction.lockJobs(["report"]);
      const plannedOffsetMs = offsetHours === undefined ? undefined : offsetHours * HOUR;
      const spent = [[0, lastOccurrenceMs]];
      const after = { ...before, lastOccurrenceMs, nextFireAtMs, dueAtMs: nextFireAtMs, plannedOffsetMs, spent };
      return { ...noChanges(), jobs: [{ before, after }] };
    });
    return server.restart(lastOccurrenceMs + MINUTE);
  }

  // 12:00 in Tokyo is 3 hours after T.
  test.each([
    ["to later, a run that has been made is not made again", 10, "0 12 * * *", { last: 2, next: 26 }, [27]],
    ["to earlier, the next run is not late", 8, "0 12 * * *", { last: 4, next: 28 }, [27]],
    ["to earlier, the first of two hours is not lost", 8, "0 12,13 * * *", { last: 5, next: 28 }, [27, 28]],
    ["to later, the second of two hours is not lost", 10, "0 12,13 * * *", { last: 2, next: 3 }, [4, 27, 28]],
    [
      "to earlier, the second of two hours still runs",
      8,
      "0 12,13 * * *",
      { last: 4, next: 5 },
      [4 + 1 / 3600, 27, 28],
    ],
    ["a wildcard goes on in real time", 10, "0 * * * *", { last: 25, next: 26 }, [26, 27, 28]],
    [
      "a job that does not know its offset takes the nearest time",
      undefined,
      "0 12 * * *",
      { last: 2, next: 26 },
      [27],
    ],
  ])("%s", async (_, offsetHours, expression, stood, expected) => {
    const server = await plannedUnder(offsetHours, expression, stood);
    const { job } = await server.call("GetJob", { id: "report" });
    expect([hoursOf(job.nextFireAt), await runAt(server, 28)]).toEqual([expected[0], expected]);
  });
});
