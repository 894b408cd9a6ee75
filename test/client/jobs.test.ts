import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, test, vi } from "vitest";
import { Code, FireState, JobAction, routeJobs } from "../../client/index.js";
import { createScheduler, ManualClock } from "../../host/index.js";
import { HOUR } from "../support/jobs.js";
import { startServer, T } from "../support/server.js";
import { allFinished, eventually, quickClient } from "./rig.js";

const schedule = { every: { interval: "1h" } };
const resultOf = (fire) => toJson(ValueSchema, fire.result);
const simulate = (client, value) => client.jobs.simulateJob({ subject: { case: "id", value } });

async function start(options?) {
  const server = await startServer(options);
  return { server, client: quickClient({ transport: server.transport }) };
}

test("putJob stores what its plain values say", async () => {
  const { server, client } = await start();
  const plain = { id: "a", description: "d", topic: "t", payload: { n: [1, null] }, maxRuns: 3, maxAttempts: 1 };
  const job = {
    ...plain,
    schedule: { timezone: "europe/berlin", daily: { times: ["09:30"] } },
    catchUp: "all",
    overlap: "wait",
    jitter: "5m",
    startAt: new Date(T),
    endAt: "2031-01-01 01:00+01:00",
    mode: "test",
    deleteAfterRun: true,
  };
  expect(await client.putJob(job)).toMatchObject({ action: JobAction.CREATED, job: { revision: 1 } });
  expect((await server.call("GetJob", { id: "a" })).job).toMatchObject({
    ...plain,
    schedule: { timezone: "Europe/Berlin", daily: { times: [{ hour: 9, minute: 30 }] } },
    catchUp: "CATCH_UP_ALL",
    overlap: "OVERLAP_WAIT",
    jitter: "300s",
    startAt: "2030-01-01T00:00:00Z",
    endAt: "2031-01-01T00:00:00Z",
    mode: "JOB_MODE_TEST",
    deleteAfterRun: true,
  });
  expect((await client.putJob(job)).action).toBe(JobAction.UNCHANGED);
  await expect(client.putJob(job, { expectedRevision: 0 })).rejects.toMatchObject({ code: Code.Aborted });
});

test("putJob names the field that is wrong, and stores nothing", async () => {
  const { client } = await start();
  const mistakes = {
    catchup: "all",
    overlap: "queue",
    jitter: "5",
    maxRuns: 0,
    payload: 2n ** 60n,
    endAt: "soon",
    id: 7,
  };
  for (const [field, value] of [...Object.entries(mistakes), ["schedule", undefined], ["schedule", {}]]) {
    await expect(client.putJob({ id: "a", schedule, [field]: value })).rejects.toMatchObject({
      code: Code.InvalidArgument,
      message: expect.stringContaining(field),
    });
  }
  expect((await client.jobs.listJobs({})).jobs).toEqual([]);
});

test("a handler by id wins over its topic's, is told of the run, and gives the result", async () => {
  const { server, client } = await start();
  await client.putJob({ id: "report", schedule, payload: { to: "ops" }, mode: "test" });
  await client.putJob({ id: "constructor", schedule, topic: "billing" });
  await client.putJob({ id: "invoice", schedule, topic: "billing" });
  const report = vi.fn(() => ({ sent: 1 }));
  client.subscribe({ byId: { report, invoice: () => "by id" }, byTopic: { billing: () => "by topic" } });
  await server.tick(T + 3.5 * HOUR);
  await allFinished(client);
  const fires = Object.fromEntries((await client.fires.listFires({})).fires.map((fire) => [fire.timer.value.id, fire]));
  expect([fires.report, fires.invoice, fires.constructor].map(resultOf)).toEqual([{ sent: 1 }, "by id", "by topic"]);
  const [[run, { signal }]] = report.mock.calls;
  expect(signal.aborted).toBe(false);
  expect(run).toEqual({
    jobId: "report",
    fireId: fires.report.id,
    idempotencyKey: fires.report.idempotencyKey,
    topic: "jobs",
    revision: 1,
    scheduledAt: new Date(T + 3 * HOUR),
    attempt: 1,
    missedCount: 2,
    mode: "test",
    cause: "schedule",
    dryRun: false,
    payload: { to: "ops" },
  });
});

test("a dry run reaches only the handler that opted in, within one subscription too", async () => {
  const { client } = await start();
  for (const id of ["careful", "careless", "other"]) await client.putJob({ id, schedule });
  const careless = vi.fn();
  const willing = { dryRuns: true, handler: ({ dryRun, cause }) => [dryRun, cause] };
  await client.subscribe({ byId: { careful: willing, careless }, byTopic: { jobs: willing } }).ready;
  for (const id of ["careful", "other"])
    expect(resultOf((await simulate(client, id)).fire)).toEqual([true, "simulation"]);
  await expect(simulate(client, "careless")).rejects.toMatchObject({ code: Code.FailedPrecondition });
  expect(careless).not.toHaveBeenCalled();
});

test("a plain handler gets dry runs only with dryRuns", async () => {
  const { client } = await start();
  await client.putJob({ id: "a", schedule });
  await client.subscribe(() => "unwilling").ready;
  await expect(simulate(client, "a")).rejects.toMatchObject({ code: Code.FailedPrecondition });
  await client.subscribe(() => "willing", { dryRuns: true }).ready;
  expect(resultOf((await simulate(client, "a")).fire)).toBe("willing");
});

test("a fire with no handler keeps its only attempt for another worker, and is reported once", async () => {
  const { client } = await start({ clock: { nowMs: Date.now } });
  await client.putJob({ id: "theirs", schedule, maxAttempts: 1 });
  const onError = vi.fn();
  client.subscribe({ byId: { mine() {} } }, { onError });
  const fireId = (await client.jobs.runJob({ id: "theirs" })).fire.id;
  const read = async () => (await client.fires.getFire({ fireId })).fire;
  await eventually(async () => (await read()).handBacks).toBeGreaterThan(1);
  client.subscribe({ byId: { theirs: ({ cause }) => cause } });
  await eventually(read).toMatchObject({ state: FireState.DONE, attempt: 1 });
  expect(resultOf(await read())).toBe("manual");
  expect(onError.mock.calls).toEqual([[expect.objectContaining({ message: expect.stringContaining('job "theirs"') })]]);
});

test("a handler for a job on another topic is reported, and runs once the topic is listed", async () => {
  const { client } = await start();
  await client.putJob({ id: "a", schedule, topic: "reports" });
  await client.jobs.runJob({ id: "a" });
  const [a, onError] = [vi.fn(), vi.fn()];
  client.subscribe({ byId: { unknown: a, a } }, { onError });
  await eventually(() => onError.mock.calls.join()).toContain('job "a" is on topic "reports"');
  expect(a).not.toHaveBeenCalled();
  client.subscribe({ byId: { a } }, { topics: ["reports"] });
  await allFinished(client);
  expect(a).toHaveBeenCalledOnce();
});

test.each([
  [{}, "handlers is empty"],
  [{ report() {} }, "use byId, byTopic"],
  [{ byId: { a: undefined } }, 'byId["a"] is undefined'],
  [{ byTopic: { t: { handler() {}, dryRun: true } } }, "did you mean dryRuns?"],
])("bad handlers are refused: %j", (handlers, message) => {
  expect(() => routeJobs(handlers)).toThrow(message);
});

test("the router serves as an embedded trigger, and leaves deadlines waiting", async () => {
  const clock = new ManualClock(T);
  const [hours, onError] = [[], vi.fn()];
  const trigger = routeJobs({ byId: { a: (run) => hours.push(run.scheduledAt.getUTCHours()) } }, { onError });
  const tocsin = await createScheduler({ store: "memory", clock, trigger });
  onTestFinished(() => tocsin.close());
  await tocsin.putJob({ id: "a", schedule: "@hourly" });
  await tocsin.arm({ source: "s", claims: [{ id: "c", expiresAt: T + 2 * HOUR }] });
  await clock.advance("2h2s");
  expect(hours).toEqual([1, 2]);
  expect((await tocsin.fires.listFires({ source: "s" })).fires).toMatchObject([
    { state: FireState.WAITING, attempt: 0 },
  ]);
  expect(onError).toHaveBeenCalledOnce();
});
