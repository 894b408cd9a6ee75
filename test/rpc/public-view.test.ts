import { gzipSync } from "node:zlib";
import { fromJson, toJson } from "@bufbuild/protobuf";
import { Code, createClient, createContextValues } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { ConsoleService } from "../../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { DatabaseFailure } from "../../postgres/session.js";
import { authorized } from "../../server/rpc/auth/authorize.js";
import { ROLE } from "../../server/rpc/auth/roles.js";
import { hourly } from "../support/jobs.js";
import { FULL_TOKEN, READ_TOKEN, startSecuredSidecar } from "../support/secrets.js";
import { expiring, iso, T } from "../support/server.js";
import { startSidecar } from "../support/sidecar.js";
import { transportTo } from "../support/stand-in-listener.js";

const METHODS = [SchedulerService, FireService, JobService, ConsoleService].flatMap((service) => service.methods);
const TRACE_ID = "0af7651916cd43dd8448eb211c80319c";
const PRIVATE = new RegExp(`private|${TRACE_ID}`);

async function startPublicSidecar() {
  const { url } = await startSecuredSidecar({ flags: ["--public-console", "--manual-clock", iso(T)] });
  const transport = transportTo(url, "connect", "2");
  /** Calls in JSON. A stream resolves once it is live, with a function that gives its next message. */
  const callerWith =
    (token) =>
    async (name, request = {}, signal = undefined) => {
      const method = METHODS.find((candidate) => candidate.name === name);
      const headers = token && { authorization: `Bearer ${token}`, traceparent: `00-${TRACE_ID}-b7ad6b7169203331-01` };
      const client = createClient(method.parent, transport);
      const response = client[method.localName](fromJson(method.input, request), { headers, signal });
      if (method.methodKind === "unary") return toJson(method.output, await response);
      const messages = response[Symbol.asyncIterator]();
      await messages.next();
      return async () => toJson(method.output, (await messages.next()).value);
    };
  return { url, anyone: callerWith(), reader: callerWith(READ_TOKEN), writer: callerWith(FULL_TOKEN) };
}

/** Makes fires in which every text that the public must not see holds the word "private". */
async function fillWithSecrets(writer) {
  const job = hourly({ description: "Sums up", topic: "private-topic", payload: "private payload" });
  await writer("PutJob", { job });
  await writer("Arm", { bundles: [{ source: "private-source", claims: [expiring("private-claim", T)] }] });
  const [ofDeadline] = (await writer("Tick")).fired;
  const next = await writer("Subscribe", { topics: ["private-topic"], dryRuns: true });
  const answer = async (outcome) => {
    const [{ id }] = (await next()).fires;
    await writer("Ack", { acks: [{ fireId: id, ...outcome }] });
    return id;
  };
  // A dry run is stored only until it is answered, so this one never is.
  writer("SimulateJob", { id: job.id }).catch(() => undefined);
  const [{ id: dryRunId }] = (await next()).fires;
  await writer("RunJob", { id: job.id });
  const doneId = await answer({ result: "private result" });
  const { batch } = await writer("StartBatch", { jobId: job.id, count: 2 });
  await writer("Tick");
  const failedId = await answer({ error: "private error", permanent: true });
  return { hiddenIds: [ofDeadline.id, dryRunId], doneId, failedId, batchId: batch.id };
}

test("GetSession tells the roles apart, and a wrong token is not the public", async () => {
  const { url, anyone, reader, writer } = await startPublicSidecar();
  expect(await Promise.all([anyone, reader, writer].map((call) => call("GetSession")))).toMatchObject(
    ["ROLE_PUBLIC", "ROLE_READ", "ROLE_WRITE"].map((role) => ({ role, tokenRequired: true })),
  );
  const client = createClient(ConsoleService, transportTo(url, "grpc", "2"));
  for (const authorization of ["Bearer wrong", "Basic abc", ""]) {
    await expect(client.getSession({}, { headers: { authorization } })).rejects.toThrow("[unauthenticated]");
  }
});

test("the public sees a Pact fire's statuses, and its request keys only while the target says so", async () => {
  const { anyone, writer } = await startPublicSidecar();
  const declare = (publicRequestKeys) =>
    writer("Subscribe", {
      topics: ["target:pay"],
      targets: [{ name: "pay", kind: "TARGET_KIND_PACT", pact: { journalId: "j", publicRequestKeys } }],
    });
  await writer("PutJob", { job: hourly({ topic: "target:pay" }) });
  const next = await declare(true);
  await writer("RunJob", { id: "report" });
  const [{ id: fireId }] = (await next()).fires;
  const watched = await anyone("Watch");
  const requestKey = "k".repeat(43);
  const transactions = [
    { status: "refused", requestKey: "private key", reason: "private" },
    { status: "succeeded", requestKey, step: "private", network: "private", data: "private", fee: "1" },
  ];
  const result = { status: "succeeded", mode: "live", requestKey, transactions, more: "private" };
  await writer("Ack", { acks: [{ fireId, result }] });

  const outcome = (key) => ({
    status: "succeeded",
    mode: "live",
    ...key,
    transactions: [{ status: "refused" }, { status: "succeeded", ...key }],
  });
  expect((await watched()).fires[0].result).toEqual(outcome({ requestKey }));
  expect((await anyone("GetFire", { fireId })).fire.result).toEqual(outcome({ requestKey }));
  await declare(false);
  expect((await anyone("ListFires", { jobId: "report" })).fires[0].result).toEqual(outcome({}));
});

test("the public sees jobs and outcomes, and a reader sees all", async () => {
  const { anyone, reader, writer } = await startPublicSidecar();
  const { hiddenIds, doneId, failedId, batchId } = await fillWithSecrets(writer);
  const job = { id: "report", description: "Sums up", summary: expect.any(String), lastFire: { id: failedId } };
  const failed = { id: failedId, state: "FIRE_STATE_FAILED", attempt: 1, job: { id: "report", batchId } };
  for (const [name, request, expected] of [
    ["GetJob", { id: "report" }, { job }],
    ["ListJobs", { idContains: "PORT" }, { jobs: [job] }],
    ["GetFire", { fireId: failedId }, { fire: failed }],
    ["GetFire", { fireId: doneId }, { fire: { state: "FIRE_STATE_DONE" } }],
    ["ListFires", { jobId: "report" }, { fires: [failed, { id: doneId }] }],
    ["ListFires", { jobId: "report", state: "FIRE_STATE_DONE" }, { fires: [{ id: doneId }] }],
  ]) {
    const answer = await anyone(name, request);
    expect(answer, name).toMatchObject(expected);
    expect(JSON.stringify(answer), name).not.toMatch(PRIVATE);
    expect(JSON.stringify(await reader(name, request)), name).toMatch(PRIVATE);
  }
  const { batch } = await reader("GetBatch", { id: batchId });
  expect(await anyone("GetBatch", { id: batchId })).toEqual({ batch });
  expect(await anyone("ListBatches", { jobId: "report" })).toEqual({ batches: [batch] });

  const unknown = await anyone("GetFire", { fireId: "ID" }).catch(({ message }) => message);
  for (const fireId of hiddenIds) {
    await expect(anyone("GetFire", { fireId })).rejects.toMatchObject({ message: unknown.replace("ID", fireId) });
    expect((await reader("GetFire", { fireId })).fire.id).toBe(fireId);
  }
});

test("a public Watch gives no sign of deadlines or dry runs", async () => {
  const { anyone, writer } = await startPublicSidecar();
  const next = await anyone("Watch");
  const { doneId, failedId } = await fillWithSecrets(writer);
  const seen = [];
  while (seen.at(-1)?.state !== "FIRE_STATE_FAILED") {
    const { fires } = await next();
    expect(fires).toBeDefined();
    seen.push(...fires);
  }
  expect(new Set(seen.map(({ id }) => id))).toEqual(new Set([doneId, failedId]));
  expect(JSON.stringify(seen)).not.toMatch(PRIVATE);
});

test("the public cannot filter by what it is not shown, or ask for much", async () => {
  const { url, anyone, reader, writer } = await startPublicSidecar();
  for (const [name, request, field] of [
    ["ListFires", {}, "jobId"],
    ["ListFires", { jobId: "j", topic: "t" }, "topic"],
    ["ListFires", { jobId: "j", source: "s" }, "source"],
    ["ListFires", { jobId: "j", claimId: "c" }, "claimId"],
    ["ListFires", { jobId: "j", sourceContains: "s" }, "sourceContains"],
    ["ListFires", { jobId: "j", errorContains: "password" }, "errorContains"],
    ["ListFires", { jobId: "j", errorGroup: "0123456789ab" }, "errorGroup"],
    ["Watch", { topics: ["t"] }, "topics"],
  ]) {
    await expect(anyone(name, request)).rejects.toThrow(`[permission_denied] ${field}: `);
    await reader(name, request);
  }
  await writer("ApplyJobs", { jobs: Array.from({ length: 101 }, (_, index) => hourly({ id: `j${index}` })) });
  const { jobs, nextPageToken } = await anyone("ListJobs", { pageSize: 1000 });
  expect(jobs).toHaveLength(100);
  expect((await anyone("ListJobs", { pageToken: nextPageToken })).jobs).toHaveLength(1);

  await expect(anyone("GetJob", { id: "x".repeat(17_000) })).rejects.toThrow("limit of 16 KiB");
  const headers = { "content-type": "application/json", "content-encoding": "gzip" };
  const zipped = await fetch(`${url}/tocsin.v1.JobService/ListJobs`, { method: "POST", headers, body: gzipSync("{}") });
  expect([zipped.status, await zipped.text()]).toEqual([501, expect.stringContaining("uncompressed")]);
});

test("the public has 50 streams in all, and gets a closed one back", async () => {
  const { anyone, reader } = await startPublicSidecar();
  const first = new AbortController();
  await Promise.all(Array.from({ length: 50 }, (_, index) => anyone("Watch", {}, index ? undefined : first.signal)));
  await expect(anyone("Watch")).rejects.toMatchObject({ code: Code.ResourceExhausted });
  await reader("Watch");
  first.abort();
  await expect.poll(() => anyone("Watch"), { timeout: 30_000 }).toBeTypeOf("function");
});

test("the public is not told why the store is unavailable", async () => {
  const fail = () => {
    throw new DatabaseFailure(new Error('password authentication failed for user "private"')).toUnavailable();
  };
  const errorsFor = (role) => {
    const context = { values: createContextValues().set(ROLE, role) };
    const calls = [
      () => authorized(JobService.method.getJob, fail)({ id: "a" }, context),
      () => authorized(FireService.method.watch, fail)({ topics: [] }, context).next(),
    ];
    return Promise.all(
      calls.map((call) =>
        Promise.resolve()
          .then(call)
          .catch((error) => error),
      ),
    );
  };
  for (const error of await errorsFor("public")) {
    expect(error.code).toBe("unavailable");
    expect(error.message).not.toMatch(PRIVATE);
  }
  for (const error of await errorsFor("read")) expect(error.message).toMatch(PRIVATE);
});

test("--public-console needs --token-file", async () => {
  await expect(startSidecar({ flags: ["--public-console"] })).rejects.toThrow("add --token-file");
});
