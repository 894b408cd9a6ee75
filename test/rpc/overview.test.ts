import { describe, expect, onTestFinished, test, vi } from "vitest";
import { zoneDataVersion } from "../../core/schedule/index.js";
import { VERSION } from "../../server/version.js";
import { DAY, HOUR, hourly, MINUTE, put } from "../support/jobs.js";
import { expiring, iso, startServer, T } from "../support/server.js";

const many = (count, atMs) => Array.from({ length: count }, (_, index) => expiring(`c${index}`, atMs));
/** The buckets that hold anything, by their minutes after T. */
const filled = ({ buckets }) =>
  Object.fromEntries(
    buckets
      .map(({ startAt, ...counts }) => [(Date.parse(startAt) - T) / MINUTE, counts])
      .filter(([, counts]) => Object.values(counts).some(Boolean)),
  );

test("a server without tokens lets every caller write", async () => {
  const server = await startServer();
  expect(await server.call("GetSession")).toEqual({
    batchMin: 2,
    batchMax: 60,
    batchInterval: "60s",
    defaultMode: "JOB_MODE_LIVE",
    zoneDataVersion: zoneDataVersion(),
    role: "ROLE_WRITE",
    tokenRequired: false,
    clientCertificateRequired: false,
    version: VERSION,
    now: "2030-01-01T00:00:00Z",
    manualClock: true,
  });
});

describe("GetOverview", () => {
  test("shows what comes due, with the overdue first and paused jobs left out", async () => {
    const server = await startServer({ at: T + 1000 });
    await server.arm([expiring("overdue", T - DAY), expiring("soon", T + 31 * MINUTE), ...many(12, T + 2 * DAY)]);
    await put(server, hourly({ topic: "reports" }));
    await put(server, hourly({ id: "paused" }));
    await server.call("PauseJob", { id: "paused" });

    const overview = await server.call("GetOverview");
    expect(overview).toMatchObject({ pendingDeadlines: 14, jobs: 2, timeline: { bucketWidth: "1800s" } });
    expect(overview.timeline.buckets).toHaveLength(49);
    expect(filled(overview.timeline)).toEqual({
      0: { deadlines: 1, jobs: 0 },
      30: { deadlines: 1, jobs: 0 },
      60: { deadlines: 0, jobs: 1 },
    });
    expect(overview.upcoming).toHaveLength(10);
    expect(overview.upcoming.slice(1, 3)).toMatchObject([
      { dueAt: "2030-01-01T00:31:00Z", topic: "deadlines", deadline: { claimId: "soon" } },
      { dueAt: "2030-01-01T01:00:01Z", topic: "reports", jobId: "report" },
    ]);
  });

  test.each([60, 61, 3599, 3600, 86_400, 7 * 86_400, 366 * 86_400])("covers %i s in few buckets", async (seconds) => {
    const nowMs = T + 3 * HOUR - 1;
    const server = await startServer({ at: nowMs });
    await server.arm([expiring("last", nowMs + seconds * 1000)]);
    const window = `${Math.min(seconds, 7 * 86_400)}s`;
    const { timeline, activity } = await server.call("GetOverview", { horizon: `${seconds}s`, window });
    expect(timeline.buckets.at(-1).deadlines).toBe(1);
    expect(Math.max(timeline.buckets.length, activity.buckets.length)).toBeLessThanOrEqual(61);
    expect(Date.parse(activity.buckets[0].startAt)).toBeLessThanOrEqual(nowMs - Number.parseInt(window, 10) * 1000);
  });

  test("reuses a large count of what is due, and says when it was made", async () => {
    const server = await startServer();
    await server.arm(many(2000, T + HOUR));
    const realNow = vi.spyOn(performance, "now").mockReturnValue(0);
    onTestFinished(() => realNow.mockRestore());
    const counted = async () => {
      const { timeline, pendingDeadlines } = await server.call("GetOverview");
      return [pendingDeadlines, filled(timeline)[60].deadlines, Date.parse(timeline.countedAt) - T];
    };
    expect(await counted()).toEqual([2000, 2000, 0]);
    await server.arm([expiring("one more", T + HOUR)]);
    await server.tick(T + 100);
    expect(await counted()).toEqual([2001, 2000, 0]);
    realNow.mockReturnValue(1000);
    expect(await counted()).toEqual([2001, 2001, 100]);
  });

  test("counts fires when they are made and when they finish, and forgets them past the window", async () => {
    const server = await startServer({ minFireIntervalMs: HOUR });
    await put(server, { id: "by-hand", schedule: { at: { time: iso(T + 400 * DAY) } } });
    await server.arm([expiring("a", T + MINUTE - 300), expiring("b", T + MINUTE - 100)]);
    const [a, b] = (await server.tick(T + MINUTE)).fired;
    await server.call("RunJob", { id: "by-hand" });
    await server.arm([expiring("a", T + 2 * MINUTE)]);
    await server.tick(T + 2 * MINUTE);
    await server.ack([a]);
    await server.ack([a]);
    const [held] = await (await server.subscribe({ topics: ["deadlines"] })).take(1);
    expect(held.id).toBe(b.id);
    await server.ack([held], { error: "no", permanent: true });

    const expected = {
      1: { fired: 3, done: 0, failed: 0, skipped: 0, timed: 2, meanLateness: "0.200s", maxLateness: "0.300s" },
      2: { fired: 0, done: 1, failed: 1, skipped: 1, timed: 0 },
    };
    for (const window of ["300s", "3600s"]) {
      expect(filled((await server.call("GetOverview", { window })).activity)).toEqual(expected);
    }
    // A whole lap of the seconds, and then of the minutes.
    await server.tick(T + 33 * MINUTE);
    expect(filled((await server.call("GetOverview", { window: "300s" })).activity)).toEqual({});
    expect(filled((await server.call("GetOverview")).activity)).toEqual(expected);
    await server.tick(T + 8 * DAY + 2 * MINUTE);
    const { activity } = await server.call("GetOverview");
    expect([filled(activity), activity.since]).toEqual([{}, "2030-01-01T00:00:00Z"]);
  });

  test("puts first the topics that nobody takes", async () => {
    const server = await startServer();
    await server.arm([expiring("a", T)], { topic: "busy" });
    await server.arm([expiring("b", T), expiring("c", T)], { topic: "stuck" });
    const subscriber = await server.subscribe({ topics: ["busy", "idle"] });
    await server.tick(T);
    await subscriber.take(1);
    expect(await server.call("GetOverview")).toMatchObject({
      waitingFires: 2,
      deliveredFires: 1,
      subscribers: 1,
      topicCount: 3,
      topics: [
        { topic: "stuck", subscribers: 0, waiting: 2 },
        { topic: "busy", subscribers: 1, delivered: 1 },
        { topic: "idle", subscribers: 1, waiting: 0 },
      ],
    });
    await server.subscribe({});
    const { topics } = await server.call("GetOverview");
    expect(topics.map(({ topic, subscribers }) => `${topic} ${subscribers}`)).toEqual(["busy 2", "idle 2", "stuck 1"]);
  });

  test.each([
    ["horizon", "0s"],
    ["horizon", "40000000s"],
    ["window", "-60s"],
    ["window", "604801s"],
  ])("refuses a %s of %s", async (field, span) => {
    const server = await startServer();
    await expect(server.call("GetOverview", { [field]: span })).rejects.toThrow(`[invalid_argument] ${field}: `);
  });
});

describe("search", () => {
  const NAMES = ["ci:Scanner", "100%", "Straße", "ΟΔΟΣ-1", "café", "other"];
  test.each([
    ["SCAN", "ci:Scanner"],
    ["%", "100%"],
    ["strasse", "Straße"],
    ["οδοσ", "ΟΔΟΣ-1"],
    ["FE\u0301", "café"],
  ])("for %s finds %s", async (part, name) => {
    const server = await startServer();
    await server.call("Arm", { bundles: NAMES.map((source) => ({ source, claims: [expiring(part, T + HOUR)] })) });
    await server.call("ApplyJobs", { jobs: NAMES.map((id) => hourly({ id })) });
    expect((await server.call("ListDeadlines", { sourceContains: part })).deadlines).toMatchObject([{ source: name }]);
    expect((await server.call("ListJobs", { idContains: part })).jobs).toMatchObject([{ id: name }]);
  });

  test("stops after 25,000 deadlines, and goes on from its token", async () => {
    const server = await startServer();
    await server.arm(many(25_000, T + HOUR), { source: "hay" });
    await server.arm([expiring("c", T + DAY)], { source: "needle" });
    const first = await server.call("ListDeadlines", { sourceContains: "eed" });
    expect(first.deadlines).toEqual([]);
    expect(await server.call("ListDeadlines", { sourceContains: "eed", pageToken: first.nextPageToken })).toMatchObject(
      {
        deadlines: [{ source: "needle" }],
        nextPageToken: "",
      },
    );
  });

  test("refuses a text that is longer than any name", async () => {
    const server = await startServer();
    await expect(server.call("ListJobs", { idContains: "x".repeat(1025) })).rejects.toThrow("idContains: ");
  });
});
