import { expect, onTestFinished, test } from "vitest";
import { Code, JobAction } from "../../client/index.js";
import { silentLogger } from "../../core/logger.js";
import { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { jobService } from "../../server/rpc/services/job-service.js";
import { startServer } from "../support/server.js";
import { numbered, quickClient } from "./rig.js";

const job = (id, more = {}) => ({ id, schedule: "0 * * * *", ...more });
const context = (digit) => `00-${digit.repeat(32)}-${digit.repeat(16)}-01`;

async function start(options = {}) {
  const server = await startServer(options);
  const commits = [];
  server.engine.transactor.onCommit(({ jobs }) => jobs.length > 0 && commits.push(jobs.length));
  return { server, commits, client: quickClient({ address: server.url }) };
}

test("concurrent puts share a transaction, and each keeps its result, trace context and audit record", async () => {
  const audited = [];
  const { server, client, commits } = await start({ onAudit: ({ event, jobId }) => audited.push(`${event} ${jobId}`) });
  await Promise.all(["same", "changed"].map((id) => client.putJob(job(id))));
  const results = await Promise.all([
    client.putJob(job("new"), { traceparent: context("1") }),
    client.putJob(job("same"), { traceparent: context("2") }),
    client.putJob(job("changed", { payload: 1 }), { traceparent: context("3"), expectedRevision: 1 }),
  ]);
  expect(results.map(({ job, action }) => [job.id, job.revision, action])).toEqual([
    ["new", 1, JobAction.CREATED],
    ["same", 1, JobAction.UNCHANGED],
    ["changed", 2, JobAction.UPDATED],
  ]);
  expect(commits).toEqual([2, 2]);
  expect(audited.slice(2)).toEqual(["job.created new", "job.updated changed"]);
  const stored = await Promise.all(["new", "same", "changed"].map((id) => server.engine.jobs.get(id)));
  expect(stored.map(({ traceparent }) => traceparent)).toEqual([context("1"), undefined, context("3")]);
});

test("a refused put fails alone, with the error of a call by itself", async () => {
  const { client } = await start();
  const errorOf = ({ code, rawMessage }) => [code, rawMessage];
  const [, stale, nameless] = await Promise.all([
    client.putJob(job("a")),
    client.putJob(job("stale"), { expectedRevision: 3 }).catch(errorOf),
    client.putJob(job("")).catch(errorOf),
    client.putJob(job("b")),
  ]);
  expect(stale).toEqual([Code.Aborted, 'expectedRevision: is 3, but job "stale" does not exist; read it again']);
  expect(nameless).toEqual([Code.InvalidArgument, expect.stringMatching(/^job\.id: /)]);
  expect((await client.jobs.listJobs({})).jobs.map(({ id }) => id)).toEqual(["a", "b"]);
});

test("the puts of one job apply in the order of the calls, also through a rename, and close waits for them", async () => {
  const { server, client } = await start();
  const calls = numbered(40).flatMap((other, index) => [
    client.putJob(job("one", { payload: index }), { expectedRevision: index }),
    client.putJob(job(other)),
  ]);
  calls.push(client.putJob(job("two", { renamedFrom: "one", payload: 39 })));
  await client.close();
  expect(await server.engine.jobs.get("two")).toMatchObject({ revision: 40, definition: { payloadJson: "39" } });
  expect((await Promise.all(calls)).at(-1).action).toBe(JobAction.RENAMED);
});

test("many puts are written in transactions of bounded size", async () => {
  const { client, commits } = await start();
  await Promise.all(numbered(600).map((id) => client.putJob(job(id))));
  expect(commits.reduce((sum, count) => sum + count)).toBe(600);
  expect(Math.max(...commits)).toBeLessThanOrEqual(128);
  expect(commits.length).toBeLessThan(100);
});

test("a server without PutJobs gets each put by itself", async () => {
  const { engine } = await startServer();
  const listener = await listen({
    address: parseListenAddress("127.0.0.1:0"),
    routes: (router) => router.service(JobService, { putJob: jobService(engine).putJob }),
    isReady: () => true,
    logger: silentLogger,
  });
  onTestFinished(() => listener.close());
  const client = quickClient({ address: listener.url });
  const results = await Promise.all(numbered(70).map((id) => client.putJob(job(id))));
  expect(results.map(({ job }) => job.id)).toEqual(numbered(70));
});
