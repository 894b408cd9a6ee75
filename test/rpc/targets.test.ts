import { describe, expect, test } from "vitest";
import { HOUR, hourly, hoursOf, MINUTE, put } from "../support/jobs.js";
import { expiring, startServer, T } from "../support/server.js";

const TOPIC = "target:backup";
const declaring = (kind) => ({
  topics: [TOPIC],
  concurrency: 5,
  targets: [{ name: "backup", kind: `TARGET_KIND_${kind}` }],
});
const outline = (fires) => fires.map((fire) => [hoursOf(fire.scheduledAt), fire.skipReason.slice(12)]);

describe("a command's target", () => {
  test("gives one attempt to a deadline and a job, even if they fired before any worker declared it", async () => {
    const server = await startServer();
    await server.arm([expiring("a", T)], { topic: TOPIC });
    await put(server, hourly({ topic: TOPIC }));
    await put(server, hourly({ id: "stubborn", topic: TOPIC, maxAttempts: 20 }));
    await server.tick(T + HOUR);
    const fires = await (await server.subscribe(declaring("COMMAND"))).take(3);
    await server.ack(fires, { error: "exit 1" });
    const states = {};
    for (const fire of fires) states[fire.job?.id ?? "deadline"] = (await server.fire(fire)).state.slice(11);
    expect(states).toEqual({ deadline: "FAILED", report: "FAILED", stubborn: "WAITING" });
  });

  test("is kept through a restart, for its jobs' overlap and for a subscriber that declares nothing", async () => {
    const before = await startServer();
    await before.subscribe(declaring("COMMAND"));
    expect((await before.call("ListTargets")).targets).toMatchObject([{ name: "backup", hasWorker: true }]);
    const server = await before.restart(T + 10 * MINUTE);
    expect((await server.call("ListTargets")).targets).toMatchObject([
      { kind: "TARGET_KIND_COMMAND", hasWorker: false },
    ]);
    await put(server, hourly({ topic: TOPIC }));
    await server.tick(T + 1.5 * HOUR);
    expect((await server.tick(T + 2.5 * HOUR)).skipped).toMatchObject([{ skipReason: "SKIP_REASON_OVERLAP" }]);
    const [fire] = await (await server.subscribe({ topics: [TOPIC] })).take();
    await server.ack([fire], { error: "exit 1" });
    expect((await server.fire(fire)).state).toBe("FIRE_STATE_FAILED");
  });
});

test("an HTTP target's fire is tried again, no sooner than its ack asks", async () => {
  const server = await startServer();
  await server.arm([expiring("a", T)], { topic: TOPIC });
  const stream = await server.subscribe(declaring("HTTP"));
  await server.tick(T);
  const [fire] = await stream.take();
  await server.ack([fire], { error: "503", backoff: "120s" });
  expect(await server.fire(fire)).toMatchObject({ attempt: 1, retryAt: "2030-01-01T00:02:00Z" });
});

test("a fire that an HTTP target had tried is run only once when the target becomes a command", async () => {
  const before = await startServer();
  await before.arm([expiring("a", T)], { topic: TOPIC });
  const stream = await before.subscribe(declaring("HTTP"));
  await before.tick(T);
  await before.ack(await stream.take(), { error: "503" });
  const server = await before.restart(T + MINUTE);
  const worker = await server.subscribe(declaring("COMMAND"));
  await server.call("Tick");
  const [fire] = await worker.take();
  await server.ack([fire], { error: "exit 1" });
  expect((await server.fire(fire)).state).toBe("FIRE_STATE_FAILED");
});

test.each([
  [{ topics: ["other"], targets: [{ name: "backup", kind: "TARGET_KIND_HTTP" }] }, 'add "target:backup" to topics'],
  [{ topics: [TOPIC], targets: [{ name: "backup" }] }, "targets[0].kind: is missing"],
  [{ ...declaring("HTTP"), maxInFlight: 0 }, "maxInFlight"],
])("a subscription with %j is refused, and declares nothing", async (request, message) => {
  const server = await startServer();
  await expect(server.subscribe(request)).rejects.toThrow(message);
  expect((await server.call("ListTargets")).targets).toEqual([]);
});

describe("a job", () => {
  test("waits between attempts from its first delay up to its longest", async () => {
    const server = await startServer();
    await put(server, hourly({ firstRetryDelay: "10s", longestRetryDelay: "25s", maxRuns: 1 }));
    const stream = await server.subscribe();
    const delays = [];
    for (let nowMs = T + HOUR; delays.length < 3; nowMs += delays.at(-1)) {
      await server.tick(nowMs);
      const [fire] = await stream.take();
      await server.ack([fire], { error: "no" });
      delays.push(Date.parse((await server.fire(fire)).retryAt) - nowMs);
    }
    expect(delays).toEqual([10_000, 20_000, 25_000]);
  });

  test("skips what is later than lateAfter under any catch-up policy", async () => {
    const server = await startServer();
    await put(server, hourly({ lateAfter: "5400s", catchUp: "CATCH_UP_ALL" }));
    const { fired, skipped } = await server.tick(T + 4 * HOUR);
    expect(outline([...skipped, ...fired]).join(" ")).toBe("2,LATE 3,UNSPECIFIED 4,UNSPECIFIED");
  });

  test("under OVERLAP_REPLACE skips a run that still waits, but none that has been delivered", async () => {
    const server = await startServer();
    await put(server, hourly({ overlap: "OVERLAP_REPLACE" }));
    const stream = await server.subscribe({ subscriptionId: "x" });
    await server.tick(T + HOUR);
    await server.ack(await stream.take(), { retryAfter: "86400s" });
    await server.call("Drain", { subscriptionId: "x" });
    for (const hour of [2, 3]) await server.tick(T + hour * HOUR);
    expect(outline((await server.call("ListFires")).fires).join(" ")).toBe("3,UNSPECIFIED 2,REPLACED 1,UNSPECIFIED");
    expect((await server.call("GetJob", { id: "report" })).job.runCount).toBe("2");
  });

  test("starts paused if asked, and is not paused again by the next deploy", async () => {
    const server = await startServer();
    const job = hourly({ startPaused: true });
    expect((await put(server, job)).paused).toBe(true);
    await server.call("ResumeJob", { id: "report" });
    expect((await put(server, { ...job, payload: 1 })).paused).toBe(false);
  });
});
