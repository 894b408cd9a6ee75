import { readdirSync } from "node:fs";
import { fromJson, toJson } from "@bufbuild/protobuf";
import { Code, createClient, createContextValues } from "@connectrpc/connect";
import { createConnectTransport, createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { describe, expect, onTestFinished, test } from "vitest";
import { createClient as createTocsinClient } from "../../client/index.js";
import { silentLogger } from "../../core/logger.js";
import { tokenLinesIn, tokensIn } from "../../core/secret-files.js";
import { TopicLimit } from "../../server/engine/topic-limit.js";
import { authorized } from "../../server/rpc/auth/authorize.js";
import { LIMIT, limitedAccessTo } from "../../server/rpc/auth/limits.js";
import { Tokens } from "../../server/rpc/auth/tokens.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { tocsinRoutes } from "../../server/rpc/routes.js";
import { HOUR, hourly } from "../support/jobs.js";
import { mountSecret } from "../support/secrets.js";
import { expiring, iso, startServer, T } from "../support/server.js";

const generated = new URL("../../gen/", import.meta.url);
const files = readdirSync(generated, { recursive: true }).filter((name) => name.endsWith("_pb.ts"));
const METHODS = (await Promise.all(files.map((name) => import(new URL(name, generated).href))))
  .flatMap(Object.values)
  .flatMap((value) => (value.kind === "service" ? value.methods : []));
const methodOf = (name) => METHODS.find((method) => method.name === name && method.parent.name !== "Health");

const TOKENS = {
  full: "root\ntenant topics=mine, mine.*, target:mine\nworker topics=mine",
  read: "viewer topics=mine",
};
const DENIED = { code: Code.PermissionDenied };
const MISSING = { code: Code.NotFound };

/** Puts a listener with tokens in front of the server's engine. `as(token)` calls it in protobuf JSON. */
async function guard(server) {
  const secret = mountSecret(TOKENS);
  const tokens = new Tokens(...["full", "read"].map((field) => ({ field, path: secret.path(field) })));
  const over = new AbortController();
  tokens.follow(silentLogger, over.signal);
  const listener = await listen({
    address: parseListenAddress("127.0.0.1:0"),
    routes: tocsinRoutes(server.engine, (error) => expect.soft(error).toBeUndefined()),
    security: { tokens },
    isReady: () => true,
    logger: silentLogger,
  });
  const sessionManager = new Http2SessionManager(listener.url);
  onTestFinished(() => {
    over.abort();
    sessionManager.abort();
    return listener.close();
  });
  const as =
    (token, createTransport = createGrpcTransport) =>
    async (name, request = {}) => {
      const method = methodOf(name);
      const transport = createTransport({ baseUrl: listener.url, sessionManager, httpVersion: "2" });
      const message = fromJson(method.input, request);
      const input = method.methodKind === "bidi_streaming" ? sendAndWait(message, over.signal) : message;
      const options = { headers: { authorization: `Bearer ${token}` } };
      const response = createClient(method.parent, transport)[method.localName](input, options);
      const json = (answer) => toJson(method.output, answer, { alwaysEmitImplicit: true });
      if (method.methodKind === "unary") return json(await response);
      const messages = response[Symbol.asyncIterator]();
      await messages.next();
      return async () => json((await messages.next()).value);
    };
  const rewrite = (full) =>
    new Promise((resolve) => {
      tokens.onChange(resolve, over.signal);
      secret.swap({ ...TOKENS, full });
    });
  return { as, rewrite, url: listener.url };
}

async function* sendAndWait(message, signal) {
  yield message;
  await new Promise((resolve) => signal.addEventListener("abort", resolve));
}

const arming = (topic, claims, bundle = {}) => ({ topic, bundles: [{ source: "s", claims, ...bundle }] });
const job = (id, topic = id) => hourly({ id, topic });
const oneOff = (id, topic) => ({ id, topic, schedule: { at: { time: iso(T + 1) } }, deleteAfterRun: true });

async function everythingIn({ engine }) {
  await engine.dispatcher.settled();
  const records = [];
  for await (const part of engine.transactor.store.snapshot()) records.push(...Object.values(part).flat());
  return records.map((record) => JSON.stringify(record)).sort();
}

/** One of each kind of record on the topic "theirs", and a deadline of the same source and a job on "mine". */
async function startShared() {
  const server = await startServer();
  const { as, rewrite } = await guard(server);
  const root = as("root");
  const targets = [{ name: "theirs", kind: "TARGET_KIND_HTTP" }];
  const holder = await server.subscribe({ topics: ["theirs", "target:theirs"], targets, subscriptionId: "sub" });
  await root("Arm", arming("theirs", [expiring("theirs-due", T + 1), expiring("theirs", T + HOUR)]));
  await root("Arm", arming("mine", [expiring("mine", T + HOUR)]));
  await root("ApplyJobs", { jobs: [job("theirs"), job("mine"), oneOff("theirs-once", "theirs.idle")] });
  await server.tick(T + 1);
  const [failed] = await holder.take();
  await server.ack([failed], { error: "no", permanent: true });
  await root("RunJob", { id: "theirs", requestId: "r" });
  const [held] = await holder.take();
  const { batch } = await root("StartBatch", { jobId: "theirs", count: 2, requestId: "r" });
  /** Fails unless the store is the same afterwards, but for the key of page tokens. */
  const harmless = async (act) => {
    const before = await everythingIn(server);
    await act();
    expect((await everythingIn(server)).filter((text) => !text.includes("page-key"))).toEqual(before);
  };
  return { server, as, rewrite, root, tenant: as("tenant"), holder, failed, held, batch, harmless };
}

const refused = (call, error) => expect(call).rejects.toMatchObject(error);
const taken = (call) => refused(call, { ...DENIED, rawMessage: expect.stringMatching(/ is taken outside /) });
const ids = (records) => records.map((record) => record.claimId ?? record.name ?? record.id);

/** A case for an RPC that names one job. */
const byJobId =
  (name, field = "id", more = {}) =>
  async ({ tenant, harmless }) => {
    await harmless(() => refused(tenant(name, { [field]: "theirs", ...more }), MISSING));
    await tenant(name, { [field]: "mine", ...more });
  };

/** A case for an RPC that names one topic. */
const byTopic =
  (name, more = {}) =>
  async ({ tenant, harmless }) => {
    await harmless(() => refused(tenant(name, { topic: "theirs", ...more }), DENIED));
    expect(await tenant(name, { topic: "mine", ...more })).toMatchObject({ topic: { topic: "mine" } });
  };

/** One for each RPC that is confined. Each tries the other topic's records, and then the token's own. */
const CASES = {
  async Arm({ as, tenant, server, harmless }) {
    // Plain gRPC takes the quick path, and Connect the router.
    for (const call of [tenant, as("tenant", createConnectTransport)]) {
      await harmless(async () => {
        await refused(call("Arm", arming("theirs", [expiring("new", T + 5)])), DENIED);
        await refused(call("Arm", arming("", [expiring("new", T + 5)])), DENIED);
        await taken(call("Arm", arming("mine", [expiring("new", T + 5), expiring("theirs", T + HOUR)])));
        await taken(call("Arm", arming("", [{ id: "theirs" }])));
        const again = [[{ id: "mine" }], [expiring("mine", T + 5)]].map((claims) => ({ source: "s", claims }));
        await refused(call("Arm", { bundles: again }), DENIED);
      });
    }
    expect(await tenant("Arm", arming("", [expiring("mine", T + 5)]))).toMatchObject({ armed: [{ topic: "mine" }] });
    const replaced = await tenant("Arm", arming("mine.a", [expiring("new", T + 9)], { replace: true }));
    expect(replaced).toMatchObject({ armedCount: 1, removedCount: 1 });
    expect((await server.pending()).map(([id]) => id)).toEqual(["new", "theirs"]);
  },
  async ArmStream({ tenant, harmless }) {
    const send = async (id) => (await tenant("ArmStream", { id: 1, request: arming("mine", [expiring(id, T + 5)]) }))();
    await harmless(async () => expect(await send("theirs")).toMatchObject({ error: DENIED }));
    expect(await send("new")).toMatchObject({ response: { armedCount: 1 } });
  },
  ExplainJob: byJobId("ExplainJob"),
  async ListJobEvents({ tenant }) {
    for (const jobId of ["theirs", "theirs-once"])
      expect((await tenant("ListJobEvents", { jobId })).events).toEqual([]);
    expect((await tenant("ListJobEvents", { jobId: "mine" })).events).toHaveLength(1);
  },
  async Cancel({ tenant, server }) {
    expect(await tenant("Cancel", { source: "s", claimIds: ["theirs"] })).toMatchObject({ cancelledCount: 0 });
    expect(await tenant("Cancel", { source: "s" })).toMatchObject({ cancelledCount: 1 });
    expect(await server.pending()).toEqual([["theirs", HOUR]]);
  },
  async ListDeadlines({ tenant }) {
    for (const request of [{}, { source: "s", pageSize: 1 }, { sourceContains: "S" }]) {
      const page = await tenant("ListDeadlines", request);
      expect([ids(page.deadlines), page.nextPageToken]).toEqual([["mine"], ""]);
    }
    expect(await tenant("ListDeadlines", { source: "s", countTotal: true })).toMatchObject({ totalCount: 1 });
  },
  async GetStatus({ tenant }) {
    await tenant("RunJob", { id: "mine" });
    const counts = { pendingDeadlines: 1, jobs: 1, unfinishedFires: 1, failedFires: 0, subscribers: 0 };
    expect(await tenant("GetStatus")).toMatchObject({ ...counts, countsIncomplete: false });
  },
  async GetOverview({ tenant, server }) {
    await server.subscribe({ topics: ["mine", "theirs.too"] });
    const overview = await tenant("GetOverview");
    expect(JSON.stringify(overview)).not.toContain("theirs");
    const counts = { pendingDeadlines: 1, jobs: 1, waitingFires: 0, deliveredFires: 0, failedFires: 0, subscribers: 1 };
    expect(overview).toMatchObject({ ...counts, topicCount: 1, upcoming: [{ topic: "mine" }, { topic: "mine" }] });
    expect(overview.timeline.buckets.filter((bucket) => bucket.deadlines + bucket.jobs > 0)).toEqual([
      { startAt: "2030-01-01T01:00:00Z", deadlines: 1, jobs: 1 },
    ]);
    expect(overview.activity).toBeUndefined();
  },
  async Subscribe({ as, tenant, root, harmless }) {
    await harmless(async () => {
      await refused(tenant("Subscribe", { topics: ["mine", "theirs.idle"] }), DENIED);
      await refused(tenant("Subscribe"), DENIED);
      const targets = [{ name: "theirs", kind: "TARGET_KIND_COMMAND" }];
      await refused(tenant("Subscribe", { topics: ["target:theirs"], targets }), DENIED);
      await refused(tenant("Subscribe", { topics: ["mine"], targets }), { code: Code.InvalidArgument });
    });
    await root("RunJob", { id: "mine" });
    expect((await (await as("worker")("Subscribe"))()).fires).toMatchObject([{ topic: "mine" }]);
  },
  async Ack({ as, tenant, held, harmless }) {
    for (const call of [tenant, as("tenant", createConnectTransport)]) {
      const ack = () => call("Ack", { acks: [{ fireId: held.id }] });
      await harmless(async () => expect(await ack()).toEqual({ unknownFireIds: [held.id] }));
    }
    const { fire } = await tenant("RunJob", { id: "mine" });
    expect(await tenant("Ack", { acks: [{ fireId: fire.id }] })).toEqual({ unknownFireIds: [] });
  },
  async AckStream({ tenant, held, harmless }) {
    const { fire } = await tenant("RunJob", { id: "mine" });
    const send = async (fireId) => (await tenant("AckStream", { id: 1, request: { acks: [{ fireId }] } }))();
    await harmless(async () => expect((await send(held.id)).response.unknownFireIds).toEqual([held.id]));
    expect((await send(fire.id)).response.unknownFireIds).toEqual([]);
  },
  async Extend({ tenant, held }) {
    await tenant("RunJob", { id: "mine" });
    const [own] = (await (await tenant("Subscribe", { topics: ["mine"] }))()).fires;
    const fires = [{ fireId: held.id }, { fireId: own.id }];
    expect(await tenant("Extend", { fires })).toEqual({ lostFireIds: [held.id] });
  },
  async Drain({ tenant, root, held }) {
    await refused(tenant("Drain", { subscriptionId: "sub" }), MISSING);
    await tenant("Subscribe", { topics: ["mine"], subscriptionId: "sub" });
    expect(await tenant("Drain", { subscriptionId: "sub" })).toEqual({ fires: [] });
    expect(await root("Drain", { subscriptionId: "sub" })).toMatchObject({ fires: [{ fireId: held.id }] });
  },
  async Watch({ as, root }) {
    await refused(as("viewer")("Watch", { topics: ["theirs"] }), DENIED);
    const next = await as("viewer")("Watch");
    for (const id of ["theirs", "mine"]) await root("RunJob", { id });
    expect((await next()).fires).toMatchObject([{ topic: "mine" }]);
  },
  async ListFires({ as, tenant }) {
    const { fire } = await tenant("RunJob", { id: "mine" });
    for (const call of [tenant, as("viewer")]) {
      await refused(call("ListFires", { topic: "theirs" }), DENIED);
      expect(await call("ListFires", { pageSize: 1 })).toEqual({ fires: [fire], nextPageToken: "" });
      for (const filter of [{ jobId: "theirs" }, { source: "s" }, { state: "FIRE_STATE_FAILED" }]) {
        expect(await call("ListFires", filter)).toEqual({ fires: [], nextPageToken: "" });
      }
    }
  },
  async GetFire({ tenant, held }) {
    await refused(tenant("GetFire", { fireId: held.id }), MISSING);
    const { fire } = await tenant("RunJob", { id: "mine" });
    expect(await tenant("GetFire", { fireId: fire.id })).toEqual({ fire });
  },
  async RecoverFire({ tenant, failed, held, harmless }) {
    for (const { id } of [failed, held]) await harmless(() => refused(tenant("RecoverFire", { fireId: id }), MISSING));
    await tenant("RunJob", { id: "mine" });
    const [{ id: fireId }] = (await (await tenant("Subscribe", { topics: ["mine"] }))()).fires;
    await tenant("Ack", { acks: [{ fireId, error: "no", permanent: true }] });
    expect(await tenant("RecoverFire", { fireId })).toMatchObject({ fire: { id: fireId } });
  },
  async RecoverFires({ as, tenant, harmless }) {
    await harmless(async () => {
      await refused(tenant("RecoverFires", { topic: "theirs" }), DENIED);
      await refused(as("viewer")("RecoverFires", { all: true }), DENIED);
      for (const request of [{ all: true }, { source: "s", discard: true }, { errorContains: "no", dryRun: true }]) {
        expect(await tenant("RecoverFires", request)).toMatchObject({ count: 0 });
      }
    });
    const { fire } = await tenant("RunJob", { id: "mine" });
    await tenant("Ack", { acks: [{ fireId: fire.id, error: "no", permanent: true }] });
    expect(await tenant("RecoverFires", { all: true })).toMatchObject({ count: 1 });
  },
  async GroupFailures({ as, tenant }) {
    const { fire } = await tenant("RunJob", { id: "mine" });
    await tenant("Ack", { acks: [{ fireId: fire.id, error: "no", permanent: true }] });
    for (const call of [tenant, as("viewer")]) {
      await refused(call("GroupFailures", { topic: "theirs" }), DENIED);
      expect(await call("GroupFailures")).toMatchObject({ count: 1, groups: [{ count: 1, topics: ["mine"] }] });
      expect(ids((await call("ListFires", { errorContains: "no" })).fires)).toEqual([fire.id]);
    }
  },
  async ListTargets({ tenant }) {
    await tenant("Subscribe", { topics: ["target:mine"], targets: [{ name: "mine", kind: "TARGET_KIND_HTTP" }] });
    expect(ids((await tenant("ListTargets")).targets)).toEqual(["mine"]);
  },
  async PutJob({ tenant, server, harmless }) {
    await harmless(async () => {
      for (const topic of ["theirs", ""]) await refused(tenant("PutJob", { job: job("mine", topic) }), DENIED);
      await taken(tenant("PutJob", { job: job("theirs", "mine"), expectedRevision: 7 }));
      await taken(tenant("PutJob", { job: job("theirs-once", "mine") }));
    });
    const once = { job: oneOff("once", "mine.a") };
    once.job.schedule.at.time = iso(T + 2);
    await tenant("PutJob", once);
    await server.tick(T + 2);
    expect(await tenant("PutJob", once)).toMatchObject({ action: "JOB_ACTION_ALREADY_RAN" });
  },
  async PutJobs({ tenant, root }) {
    const jobs = [job("mine.a"), job("theirs", "mine"), job("new", "theirs"), job("mine.b")];
    const { results } = await tenant("PutJobs", { puts: jobs.map((job) => ({ request: { job } })) });
    expect(results.map(({ error }) => error?.code)).toEqual([undefined, DENIED.code, DENIED.code, undefined]);
    const stored = (await root("ListJobs")).jobs;
    expect(stored.map(({ topic }) => topic)).toEqual(["mine", "mine.a", "mine.b", "theirs"]);
  },
  async ApplyJobs({ tenant, root, harmless }) {
    for (const validateOnly of [true, false]) {
      await harmless(() => taken(tenant("ApplyJobs", { jobs: [job("mine.a"), job("theirs", "mine")], validateOnly })));
      await harmless(() => refused(tenant("ApplyJobs", { jobs: [job("new", "theirs")], validateOnly }), DENIED));
    }
    expect(await tenant("ApplyJobs", { jobs: [job("mine.a")], prune: true })).toMatchObject({ deletedCount: 1 });
    expect(ids((await root("ListJobs")).jobs)).toEqual(["mine.a", "theirs"]);
  },
  async ListJobs({ tenant }) {
    expect(ids((await tenant("ListJobs")).jobs)).toEqual(["mine"]);
    for (const filter of [{ idPrefix: "th" }, { idContains: "eir" }]) {
      expect(await tenant("ListJobs", { ...filter, pageSize: 1 })).toEqual({ jobs: [], nextPageToken: "" });
    }
  },
  PauseTopic: byTopic("PauseTopic"),
  ResumeTopic: byTopic("ResumeTopic"),
  LimitTopic: byTopic("LimitTopic", { maxInFlight: 1 }),
  async ListTopics({ root, tenant }) {
    for (const topic of ["aside", "mine", "mine.a"]) await root("PauseTopic", { topic });
    const first = await tenant("ListTopics", { pageSize: 1 });
    expect(first.topics).toMatchObject([{ topic: "mine", paused: true }]);
    const rest = await tenant("ListTopics", { pageToken: first.nextPageToken });
    expect(rest).toMatchObject({ topics: [{ topic: "mine.a" }], nextPageToken: "" });
  },
  GetJob: byJobId("GetJob"),
  PauseJob: byJobId("PauseJob"),
  ResumeJob: byJobId("ResumeJob"),
  RunJob: byJobId("RunJob", "id", { requestId: "r" }),
  BackfillJob: byJobId("BackfillJob", "id", { startAt: iso(T - 48 * HOUR), endAt: iso(T), requestId: "r" }),
  StartBatch: byJobId("StartBatch", "jobId", { count: 2, requestId: "r" }),
  async DeleteJob(world) {
    const { root, tenant, harmless } = world;
    await harmless(() => refused(tenant("DeleteJob", { id: "theirs-once" }), MISSING));
    await root("PutJob", { job: job("mine", "theirs.idle") });
    const { fire } = await root("RunJob", { id: "mine" });
    await root("PutJob", { job: job("mine") });
    await byJobId("DeleteJob")(world);
    expect(await root("GetFire", { fireId: fire.id })).toEqual({ fire });
  },
  async SimulateJob({ tenant }) {
    await refused(tenant("SimulateJob", { id: "theirs" }), MISSING);
    await refused(tenant("SimulateJob", { job: job("draft", "theirs") }), DENIED);
    const next = await tenant("Subscribe", { topics: ["mine"], dryRuns: true });
    const outcome = tenant("SimulateJob", { id: "mine" });
    await tenant("Ack", { acks: [{ fireId: (await next()).fires[0].id }] });
    expect(await outcome).toMatchObject({ fire: { state: "FIRE_STATE_DONE" } });
  },
  async GetBatch({ tenant, batch }) {
    await refused(tenant("GetBatch", { id: batch.id }), MISSING);
    const own = await tenant("StartBatch", { jobId: "mine", count: 2 });
    expect(await tenant("GetBatch", { id: own.batch.id })).toEqual(own);
  },
  async ListBatches({ tenant }) {
    expect(await tenant("ListBatches", { jobId: "theirs" })).toEqual({ batches: [], nextPageToken: "" });
    const { batch } = await tenant("StartBatch", { jobId: "mine", count: 2 });
    expect((await tenant("ListBatches", { jobId: "mine" })).batches).toEqual([batch]);
  },
  async CancelBatch({ tenant, batch, harmless }) {
    await harmless(() => refused(tenant("CancelBatch", { id: batch.id }), MISSING));
    const { id } = (await tenant("StartBatch", { jobId: "mine", count: 2 })).batch;
    expect(await tenant("CancelBatch", { id })).toMatchObject({ batch: { state: "BATCH_STATE_CANCELLED" } });
  },
};

const namesWith = (access) =>
  METHODS.filter((method) => limitedAccessTo(method) === access)
    .map(({ name }) => name)
    .sort();

test("every RPC is classified for limited tokens, and each confined one has a case here", () => {
  expect(namesWith(undefined)).toEqual([]);
  expect(namesWith("confined")).toEqual(Object.keys(CASES).sort());
  expect(namesWith("refused")).toEqual(["Backup", "Tick"]);
  expect([...new Set(namesWith("open"))]).toEqual([
    ...["Check", "GetSession", "GetZoneData", "List", "MissedCount", "NextFire", "ServerReflectionInfo", "Watch"],
  ]);
});

test("an RPC that nobody has classified is refused to a limited token", () => {
  const handle = authorized({ ...methodOf("GetJob"), name: "GetMore" }, () => "answer");
  expect(handle({}, { values: createContextValues() })).toBe("answer");
  const values = createContextValues().set(LIMIT, new TopicLimit(["mine"]));
  expect(() => handle({}, { values })).toThrow("cannot call GetMore");
});

test.each(Object.keys(CASES))("%s reaches only the token's topics", async (name) => CASES[name](await startShared()));

test("Backup and Tick need an unlimited token, and a limited reader still only reads", async () => {
  const { as } = await guard(await startServer());
  for (const name of namesWith("refused")) await refused(as("tenant")(name), DENIED);
  await refused(as("viewer")("PutJob", { job: job("mine") }), DENIED);
  expect(await as("tenant")("GetSession")).toMatchObject({ role: "ROLE_WRITE" });
});

test.each([
  ["Cancel", { source: "s", withdraw: true }],
  ["Cancel", { source: "s", claimIds: ["own", "other"], withdraw: true }],
  ["Arm", arming("mine", [], { replace: true, withdraw: true })],
  ["Arm", arming("mine", [{ id: "own" }, { id: "other" }], { withdraw: true })],
])("%s %j withdraws only the token's fires of a shared source", async (name, request) => {
  const server = await startServer();
  const { as } = await guard(server);
  await server.arm([expiring("other", T + 1)], { topic: "theirs" });
  await server.arm([expiring("own", T + 2)], { topic: "mine" });
  await server.tick(T + 2);
  expect(await as("tenant")(name, request)).toMatchObject({ withdrawnCount: 1 });
  expect((await server.call("ListFires")).fires).toMatchObject([
    { topic: "mine", skipReason: "SKIP_REASON_WITHDRAWN" },
    { topic: "theirs", state: "FIRE_STATE_WAITING" },
  ]);
});

test("a taken name fails only its own call among those that the client sends together", async () => {
  const { server } = await startShared();
  const client = createTocsinClient({ address: (await guard(server)).url, token: "worker" });
  onTestFinished(() => client.close());
  const arm = (id) => client.arm({ source: "s", claims: [{ id, ttlSeconds: 60 }] }, { topic: "mine" });
  const outcomes = await Promise.allSettled(["a", "b", "c", "theirs", "d", "e"].map(arm));
  expect(outcomes.splice(3, 1)).toMatchObject([{ reason: DENIED }]);
  expect(outcomes).toMatchObject(Array(5).fill({ value: { armedCount: 1 } }));
});

test("a job that takes over a deleted job's id inherits none of its runs, batches or request ids", async () => {
  const { root, tenant, batch } = await startShared();
  await root("DeleteJob", { id: "theirs" });
  await refused(tenant("RunJob", { id: "theirs", requestId: "r" }), MISSING);
  await tenant("PutJob", { job: job("theirs", "mine") });
  await taken(tenant("RunJob", { id: "theirs", requestId: "r" }));
  await taken(tenant("StartBatch", { jobId: "theirs", count: 2, requestId: "r" }));
  await refused(tenant("GetBatch", { id: batch.id }), MISSING);
  expect((await tenant("ListBatches", { jobId: "theirs" })).batches).toEqual([]);
  expect((await tenant("ListFires", { jobId: "theirs" })).fires).toEqual([]);
});

test("a job that changes topic just before a prune's transaction is left alone", async () => {
  const { server, root, tenant } = await startShared();
  const { batch } = await tenant("StartBatch", { jobId: "mine", count: 2 });
  const { transactor } = server.engine;
  transactor.commit = async (work) => {
    delete transactor.commit;
    await root("PutJob", { job: job("mine", "theirs") });
    return transactor.commit(work);
  };
  expect(await tenant("ApplyJobs", { prune: true })).toMatchObject({ deletedCount: 0 });
  expect(await root("GetJob", { id: "mine" })).toMatchObject({ job: { topic: "theirs" } });
  expect(await root("GetBatch", { id: batch.id })).toEqual({ batch });
});

test("among many records of others, a call reads a bounded number, and its page token names none", async () => {
  const server = await startServer();
  const { as } = await guard(server);
  const claims = Array.from({ length: 10_001 }, (_, index) => expiring(`theirs-${index}`, T + 10));
  await server.call("Arm", { ...arming("theirs", claims), omitArmed: true });
  await server.arm([expiring("a", T + 1), expiring("b", T + 2), expiring("c", T + 3), expiring("d", T + 20)], {
    topic: "mine",
  });
  const pages = [];
  let pageToken = "";
  // Another listener has to find the key in the store, as a replica does.
  const callers = [as("tenant"), (await guard(server)).as("tenant")];
  do {
    const page = await callers[pages.length % 2]("ListDeadlines", { pageSize: 2, pageToken });
    pages.push(ids(page.deadlines));
    pageToken = page.nextPageToken;
    expect(Buffer.from(pageToken, "base64url").toString()).not.toMatch(/theirs|WzE4OT/);
    if (pageToken) await refused(as("tenant")("ListJobs", { pageToken }), { code: Code.InvalidArgument });
  } while (pageToken);
  expect(pages).toEqual([["a", "b"], ["c"], ["d"]]);
  expect(await as("tenant")("GetStatus")).toMatchObject({ pendingDeadlines: 3, countsIncomplete: true });
  expect((await as("tenant")("GetOverview")).timeline.incompleteFrom).toBe("2030-01-01T00:00:00Z");
});

test("a reload ends the streams of a token that has lost topics, and not the subscriptions of one that gained", async () => {
  const { as, root, tenant, rewrite } = await startShared();
  const narrowed = [await tenant("Subscribe", { topics: ["mine.a"] }), await tenant("Watch"), await root("Watch")];
  const widened = await as("worker")("Subscribe");
  const acks = await as("worker")("AckStream", { id: 1, request: {} });
  await acks();
  await rewrite("root topics=mine\ntenant topics=mine\nworker topics=mine*");
  for (const next of narrowed) await refused(next(), { code: Code.Unauthenticated });
  await refused(acks(), { code: Code.Unavailable });
  await refused(tenant("Subscribe", { topics: ["mine.a"] }), DENIED);
  await tenant("RunJob", { id: "mine" });
  expect((await widened()).fires).toMatchObject([{ topic: "mine" }]);
});

describe("a token file", () => {
  test("limits a token by what follows it, and a client that reads the file sends the token alone", () => {
    const text = "\uFEFFa\ttopics=x, y.* \r\n# note\r\nb\r\nb";
    expect(tokenLinesIn(text)).toEqual([{ token: "a", topics: ["x", "y.*"] }, { token: "b" }]);
    expect(tokensIn(text)).toEqual(["a", "b"]);
  });

  test.each([
    ...["s3cret topics=", "s3cret topics=a,", "s3cret topics=a b", "s3cret topics=a*b", 's3cret topics="a"'],
    ...["s3cret topic=a", "topics=s3cret", "first topics=s3cret"],
  ])("is refused for %j, by line and without its text", (line) => {
    expect(() => tokenLinesIn(`first\n${line}`)).toThrow(/^line 2 (?!.*s3cret)/);
  });
});
