import { Code } from "@connectrpc/connect";
import { describe, expect, test } from "vitest";
import { DAY, HOUR, hourly, hoursOf, put } from "../support/jobs.js";
import { iso, startServer, T } from "../support/server.js";

const REPORT = { id: "report" };
const events = async (server, jobId = "report") =>
  (await server.call("ListJobEvents", { jobId, pageSize: 1000 })).events;
const outline = (list) => list.map(({ kind, at, revision }) => [kind.slice(15), hoursOf(at), revision]);
async function why(server) {
  await server.engine.dispatcher.settled();
  const answer = await server.call("ExplainJob", REPORT);
  return { ...answer, kinds: answer.obstacles.map(({ kind }) => kind.slice(14)) };
}

describe("a job's events", () => {
  test("are written for each change, and for nothing else", async () => {
    let server = await startServer();
    await put(server, hourly());
    await server.tick(T + HOUR);
    const edited = hourly({ schedule: { every: { interval: "7200s" } }, payload: "secret" });
    await server.call("ApplyJobs", { jobs: [], prune: true, validateOnly: true });
    for (const job of [hourly(), edited, edited]) await put(server, job);
    for (const call of ["PauseJob", "PauseJob"]) await server.call(call, REPORT);
    server = await server.restart(T + 2 * HOUR);
    for (const call of ["ResumeJob", "ResumeJob", "DeleteJob"]) await server.call(call, REPORT);
    const listed = await events(server);
    expect(outline(listed)).toEqual([
      ["DELETED", 2, 2],
      ["RESUMED", 2, 2],
      ["PAUSED", 1, 2],
      ["CHANGED", 1, 2],
      ["CREATED", 0, 1],
    ]);
    expect(listed[3]).toMatchObject({
      changedFields: ["schedule", "payload"],
      detail: expect.stringMatching(/from .* to .*2 hours/),
    });
    expect(JSON.stringify(listed)).not.toContain("secret");
    const first = await server.call("ListJobEvents", { jobId: "report", pageSize: 3 });
    const second = await server.call("ListJobEvents", { jobId: "report", pageToken: first.nextPageToken });
    expect([[...first.events, ...second.events], second.nextPageToken]).toEqual([listed, ""]);
  });

  test("are bounded, and keep a pause of months among them", async () => {
    const server = await startServer();
    await put(server, hourly({ startPaused: true }));
    await server.tick(T + 200 * DAY);
    for (let edit = 0; edit < 110; edit++) await put(server, hourly({ payload: edit }));
    const listed = outline(await events(server));
    expect([listed.length, listed[0], listed.at(-1)]).toEqual([100, ["CHANGED", 4800, 111], ["PAUSED", 0, 1]]);
    expect((await why(server)).obstacles[0]).toMatchObject({
      kind: "OBSTACLE_KIND_PAUSED",
      since: "2030-01-01T00:00:00Z",
    });
  });

  test("outlive a deleted job by the retention, unless it is put again", async () => {
    const server = await startServer();
    const oneOff = { id: "once", schedule: { at: { time: iso(T + HOUR) } }, deleteAfterRun: true };
    await server.call("ApplyJobs", { jobs: [hourly(), hourly({ id: "back" }), oneOff] });
    await server.tick(T + HOUR);
    await server.call("ApplyJobs", { jobs: [], prune: true });
    await put(server, hourly({ id: "back" }));
    const counts = () => Promise.all(["report", "once", "back"].map(async (id) => (await events(server, id)).length));
    await server.tick(T + 7 * DAY);
    expect([await counts(), (await why(server)).kinds]).toEqual([[2, 2, 3], ["GONE"]]);
    await server.tick(T + 8 * DAY);
    expect(await counts()).toEqual([0, 0, 3]);
    await expect(why(server)).rejects.toMatchObject({ code: Code.NotFound });
    expect((await server.call("ExplainJob", { id: "once" })).obstacles[0].message).toContain("deleteAfterRun");
  });
});

describe("ExplainJob", () => {
  test.each([
    [{}, [], "fires next at 2030-01-01T03:00:00Z"],
    [{ startPaused: true }, ["PAUSED"], "paused since 2030-01-01T00:00:00Z"],
    [{ startAt: iso(T + DAY) }, ["NOT_STARTED"], "fires next at 2030-01-02T00:00:00Z"],
    [{ maxRuns: 1 }, ["ENDED"], "maxRuns of 1"],
    [{ endAt: iso(T + 2 * HOUR) }, ["ENDED"], "endAt, 2030-01-01T02:00:00Z"],
    [{ schedule: { at: { time: iso(T + HOUR) } } }, ["ENDED"], "2030-01-01T01:00:00Z, has passed"],
    [{ lateAfter: "1s", catchUp: "CATCH_UP_SKIP" }, ["LAST_FIRE"], "skipped: it would have started later"],
  ])("tells of the schedule of %j", async (fields, kinds, text) => {
    const server = await startServer();
    await server.subscribe();
    await put(server, hourly(fields));
    const { fired } = await server.tick(T + 2.5 * HOUR);
    await server.ack(fired);
    const answer = await why(server);
    expect([answer.kinds, JSON.stringify(answer)]).toEqual([kinds, expect.stringContaining(text)]);
  });

  test("follows a fire from no subscriber to failure", async () => {
    const server = await startServer();
    await put(server, hourly({ overlap: "OVERLAP_WAIT", maxAttempts: 2 }));
    const [{ id: fireId }] = (await server.tick(T + HOUR)).fired;
    await server.call("PauseTopic", { topic: "jobs" });
    await server.tick(T + 2 * HOUR);
    const stuck = await why(server);
    expect(stuck).toMatchObject({
      kinds: ["TOPIC_PAUSED", "NO_SUBSCRIBER", "OVERLAP"],
      obstacles: [{ fireId }, { fireId }, { fireId }],
    });
    expect([stuck.nextFireAt, stuck.outlook]).toEqual([
      undefined,
      expect.stringContaining("due since 2030-01-01T02:00:00Z"),
    ]);
    await server.call("ResumeTopic", { topic: "jobs" });
    const stream = await server.subscribe();
    const fires = await stream.take();
    expect((await why(server)).kinds).toEqual(["OVERLAP"]);
    await server.ack(fires, { error: "down" });
    expect((await why(server)).kinds).toEqual(["RETRYING", "OVERLAP"]);
    await server.tick(T + 2 * HOUR + 1000);
    await server.ack(await stream.take(), { error: "still down" });
    const failed = await why(server);
    expect(failed).toMatchObject({
      kinds: ["LAST_FIRE"],
      obstacles: [{ fireId, message: expect.stringContaining("still down") }],
    });
  });

  test("names the limit that a fire waits for", async () => {
    const server = await startServer();
    await server.call("LimitTopic", { topic: "jobs", maxInFlight: 1 });
    await put(server, hourly());
    const stream = await server.subscribe();
    await server.call("RunJob", REPORT);
    await stream.take();
    const { fire } = await server.call("RunJob", REPORT);
    const message = expect.stringContaining("limited to 1 in flight");
    expect(await why(server)).toMatchObject({ kinds: ["BACKLOG"], obstacles: [{ fireId: fire.id, message }] });
  });
});

test("a prune says what it drops, and a dry run says the same", async () => {
  const server = await startServer();
  await server.call("ApplyJobs", { jobs: ["idle", "paused", "report"].map((id) => hourly({ id })) });
  await server.call("PauseJob", { id: "paused" });
  await server.call("RunJob", REPORT);
  await server.call("StartBatch", { jobId: "report", count: 2 });
  for (const validateOnly of [true, false]) {
    expect((await server.call("ApplyJobs", { jobs: [], prune: true, validateOnly })).losses).toEqual([
      { jobId: "paused", waitingFires: 0, runningBatches: 0, paused: true },
      { jobId: "report", waitingFires: 1, runningBatches: 1, paused: false },
    ]);
  }
});
