import { describe, expect, test } from "vitest";
import { brief, DAY, HOUR, hourly, MINUTE, put } from "../support/jobs.js";
import { expiring, iso, startServer, T } from "../support/server.js";

// Each scenario has a daily job at 02:30 in Berlin. Its second occurrence meets the clock change.
const CHANGES = {
  "the spring gap": ["2030-03-30T01:30:00Z", "2030-03-31T01:00:00Z", "2030-04-01T00:30:00Z", "2030-04-02T00:30:00Z"],
  "the repeated autumn hour": [
    "2030-10-26T00:30:00Z",
    "2030-10-27T00:30:00Z",
    "2030-10-28T01:30:00Z",
    "2030-10-29T01:30:00Z",
  ],
  "no clock change": ["2030-06-01T00:30:00Z", "2030-06-02T00:30:00Z", "2030-06-03T00:30:00Z", "2030-06-04T00:30:00Z"],
};

describe.each(Object.entries(CHANGES))("across a restart and %s", (_, instants) => {
  const at = instants.map(Date.parse);
  const schedule = { timezone: "Europe/Berlin", daily: { times: [{ hour: 2, minute: 30 }] } };
  /** Each fire as [which occurrence, missed count] and, if it was skipped, why. */
  const outline = ({ fired, skipped }) =>
    [...skipped, ...fired].map((fire) => [
      at.indexOf(Date.parse(fire.scheduledAt)),
      Number(fire.job.missedCount),
      ...(fire.state === "FIRE_STATE_SKIPPED" ? [fire.skipReason.replace("SKIP_REASON_", "")] : []),
    ]);
  const start = async (policy) => {
    const server = await startServer({ at: at[0] - HOUR });
    await put(server, { id: "nightly", schedule, ...policy });
    return server;
  };

  test("each occurrence fires once, and not a millisecond early", async () => {
    let server = await start({});
    for (const [index, atMs] of at.entries()) {
      expect(outline(await server.tick(atMs - 1))).toEqual([]);
      expect(outline(await server.tick(atMs))).toEqual([[index, 0]]);
      server = await server.restart(atMs);
      expect(outline(await server.tick(atMs + 2 * HOUR))).toEqual([]);
    }
  });

  test.each([
    ["CATCH_UP_ONCE", 5 * MINUTE, [[2, 2]]],
    [
      "CATCH_UP_ALL",
      5 * MINUTE,
      [
        [0, 0],
        [1, 0],
        [2, 0],
      ],
    ],
    ["CATCH_UP_SKIP", MINUTE + 1, [[2, 3, "LATE"]]],
    [
      "CATCH_UP_SKIP",
      MINUTE,
      [
        [1, 2, "LATE"],
        [2, 0],
      ],
    ],
  ])("%s, back %i ms after the third occurrence", async (catchUp, lateMs, expected) => {
    const server = await (await start({ catchUp })).restart(at[2] + lateMs);
    expect(outline(await server.call("Tick"))).toEqual(expected);
    expect(outline(await server.tick(at[3]))).toEqual([[3, 0]]);
  });

  test.each([
    [
      "OVERLAP_ALLOW",
      "CATCH_UP_ONCE",
      [
        [1, 0],
        [2, 0],
      ],
      [],
    ],
    ["OVERLAP_WAIT", "CATCH_UP_ONCE", [], [[2, 1]]],
    ["OVERLAP_WAIT", "CATCH_UP_ALL", [], [[1, 0]]],
    [
      "OVERLAP_WAIT",
      "CATCH_UP_SKIP",
      [],
      [
        [1, 1, "LATE"],
        [2, 0],
      ],
    ],
    [
      "OVERLAP_SKIP",
      "CATCH_UP_ONCE",
      [
        [1, 0, "OVERLAP"],
        [2, 0, "OVERLAP"],
      ],
      [],
    ],
  ])("%s with %s", async (overlap, catchUp, whileUnfinished, onceFinished) => {
    const before = await start({ overlap, catchUp });
    const { fired } = await before.tick(at[0]);
    const server = await before.restart(at[0]);
    expect([...outline(await server.tick(at[1])), ...outline(await server.tick(at[2]))]).toEqual(whileUnfinished);
    await server.ack(fired);
    expect(outline(await server.call("Tick"))).toEqual(onceFinished);
  });

  test("jitter delays each fire by the same amount on any server, and leaves the schedule alone", async () => {
    const probe = await start({ jitter: "3600s", catchUp: "CATCH_UP_ALL" });
    const delays = (await probe.tick(at[3] + HOUR)).fired.map((fire) =>
      Math.round(Number.parseFloat(fire.job.jitter) * 1000),
    );
    expect([new Set(delays).size, Math.max(...delays) <= HOUR]).toEqual([4, true]);
    let server = await start({ jitter: "3600s", catchUp: "CATCH_UP_SKIP" });
    for (const [index, atMs] of at.entries()) {
      server = await server.restart(atMs + delays[index] - 1);
      expect(outline(await server.call("Tick"))).toEqual([]);
      // Lateness counts from the delayed time.
      expect(outline(await server.tick(atMs + delays[index] + MINUTE))).toEqual([[index, 0]]);
    }
  });

  test.each([
    [
      { startAt: instants[1] },
      [
        [1, 0],
        [2, 0],
        [3, 0],
      ],
    ],
    [
      { endAt: instants[1] },
      [
        [0, 0],
        [1, 0],
      ],
    ],
    [
      { maxRuns: 3 },
      [
        [0, 0],
        [1, 0],
        [2, 0],
      ],
    ],
    [{ endAt: instants[2], catchUp: "CATCH_UP_ONCE" }, [[2, 2]]],
  ])("%j bounds the schedule", async (limit, expected) => {
    const server = await (await start({ catchUp: "CATCH_UP_ALL", ...limit })).restart(at[3]);
    expect(outline(await server.call("Tick"))).toEqual(expected);
  });

  test("a pause holds, and resuming catches nothing up", async () => {
    const before = await start({ catchUp: "CATCH_UP_ALL" });
    await before.call("PauseJob", { id: "nightly" });
    const server = await before.restart(at[1] + MINUTE);
    expect(outline(await server.call("Tick"))).toEqual([]);
    await server.call("ResumeJob", { id: "nightly" });
    expect(outline(await server.tick(at[2]))).toEqual([[2, 0]]);
  });
});

describe("a year of downtime on a job that runs every second", () => {
  const afterAYear = async (policy) => {
    const server = await startServer();
    await put(server, { id: "busy", schedule: { every: { interval: "1s" } }, ...policy });
    await put(server, hourly());
    await server.arm([expiring("a", T + 364 * DAY)]);
    return server.restart(T + 365 * DAY);
  };
  const ofJob = (fires, id) => fires.filter((fire) => fire.job?.id === id);

  test("costs one fire by default", async () => {
    const { fired, more } = await (await afterAYear({})).call("Tick");
    expect([brief(ofJob(fired, "busy")), more]).toEqual([[[365 * 24, 365 * 86_400 - 1]], false]);
  });

  test("under CATCH_UP_ALL starves nothing, and stops at 1,000 unfinished fires", async () => {
    const server = await afterAYear({ catchUp: "CATCH_UP_ALL" });
    const made = [];
    for (let round = 0; round < 3; round++) made.push(...(await server.call("Tick", { maxBatch: 1 })).fired);
    expect(made.map((fire) => fire.job?.id ?? "deadline")).toEqual(["busy", "report", "deadline"]);
    expect(await server.call("Tick", { maxBatch: 5000 })).toMatchObject({ firedCount: 999, more: false });
    await server.ack([made[0]]);
    expect((await server.call("Tick")).fired).toMatchObject([{ scheduledAt: "2030-01-01T00:16:41Z" }]);
  });

  test("under CATCH_UP_ALL and OVERLAP_SKIP is one fire and one record of the rest", async () => {
    const server = await afterAYear({ catchUp: "CATCH_UP_ALL", overlap: "OVERLAP_SKIP" });
    const { fired, skipped, more } = await server.call("Tick");
    expect([ofJob(fired, "busy").length, brief(skipped), more]).toEqual([1, [[365 * 24, 365 * 86_400 - 2]], false]);
  });
});

test("jobs with a backlog take turns until the batch is full", async () => {
  const server = await startServer();
  await put(server, hourly({ id: "a", catchUp: "CATCH_UP_ALL", schedule: { every: { interval: "1s" } } }));
  await put(server, hourly({ id: "b", catchUp: "CATCH_UP_ALL" }));
  const { fired, more } = await server.tick(T + DAY, { maxBatch: 6 });
  expect([fired.map((fire) => fire.job.id).join(""), more]).toEqual(["aaabbb", true]);
});

test("jitter never reaches the next occurrence", async () => {
  const server = await startServer();
  await put(server, hourly({ jitter: "86400s" }));
  for (let hour = 2; hour < 12; hour++) {
    expect(brief((await server.tick(T + hour * HOUR - 1)).fired)).toEqual([[hour - 1, 0]]);
  }
});

test("a wildcard job follows the real clock through the repeated hour", async () => {
  const server = await startServer({ at: Date.parse("2030-10-26T23:30:00Z") });
  const schedule = { timezone: "Europe/Berlin", cron: { expression: "0 * * * *" } };
  await put(server, { id: "hourly", schedule, catchUp: "CATCH_UP_ALL" });
  const { fired } = await server.call("Tick", { now: "2030-10-27T02:00:00Z" });
  expect(fired.map((fire) => fire.scheduledAt.slice(11, 16))).toEqual(["00:00", "01:00", "02:00"]);
});

test("an interval with a start to come first fires at the start", async () => {
  const server = await startServer();
  await put(server, hourly({ startAt: iso(T + 2.5 * HOUR), catchUp: "CATCH_UP_ALL" }));
  expect(brief((await server.tick(T + 4 * HOUR)).fired)).toEqual([
    [2.5, 0],
    [3.5, 0],
  ]);
});
