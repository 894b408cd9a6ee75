import { execFile } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { PassThrough } from "node:stream";
import { promisify } from "node:util";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { describe, expect, onTestFinished, test } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { FireService } from "../../gen/tocsin/v1/fire_service_pb.js";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { Tokens } from "../../server/rpc/auth/tokens.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { tocsinRoutes } from "../../server/rpc/routes.js";
import { requestStream } from "../../server/rpc/services/request-stream.js";
import { eventually, FUTURE, gate, quickClient, startProxy, TRANSPORTS } from "../client/rig.js";
import { mountSecret } from "../support/secrets.js";
import { T } from "../support/server.js";
import { MIB, transportTo } from "../support/stand-in-listener.js";
import { freshStore } from "../support/stores.js";

const TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const due = (source) => ({ bundles: [{ source, claims: [{ id: "c", expiresAt: { seconds: 1n } }] }] });
const later = (source) => ({ source, claims: [{ id: "c", expiresAt: FUTURE }] });
const outcomeOf = ({ id, outcome }) => [id, outcome.case === "error" ? outcome.value.code : "ok"];

/** A real server whose arms of sources named "held…" wait for `release`. `calls` lists what the metrics would count. */
async function start({ tokens, routes } = {}) {
  const onError = (error) => expect.unreachable(String(error));
  const engine = await Engine.start({ store: await (await freshStore()).open(), clock: new ManualClock(T), onError });
  const { open: release, opened } = gate();
  const started = [];
  const arm = engine.deadlines.arm.bind(engine.deadlines);
  engine.deadlines.arm = async (request) => {
    const source = request.bundles[0]?.source ?? "";
    started.push(source);
    if (source.startsWith("held")) await opened;
    return arm(request);
  };
  const calls = [];
  const logs = new EventEmitter();
  const listener = await listen({
    address: parseListenAddress("127.0.0.1:0"),
    routes: routes ?? tocsinRoutes(engine, onError),
    security: { tokens },
    isReady: () => true,
    logger: { ...silentLogger, info: () => logs.emit("info") },
    onCall: (method, code) => calls.push(`${method?.name} ${code ? Code[code] : "ok"}`),
  });
  onTestFinished(async () => {
    release();
    await listener.close();
    await engine.close();
  });
  const hasStarted = (source) => eventually(() => started).toContain(source);
  return { listener, url: listener.url, release, started, hasStarted, calls, logs };
}

function tokenFile(token) {
  const secret = mountSecret({ token });
  const path = secret.path("token");
  return { path, tokens: new Tokens({ field: "token", path }), write: (next) => secret.swap({ token: next }) };
}

/** An ArmStream that is live. */
async function open(url, { protocol = "grpc", headers, ...options } = {}) {
  const requests = new PassThrough({ objectMode: true }).on("error", () => {});
  const scheduler = createClient(SchedulerService, transportTo(url, protocol, "2", options));
  const answers = scheduler.armStream(requests, { headers })[Symbol.asyncIterator]();
  const next = async () => (await answers.next()).value;
  expect((await next()).outcome.case).toBeUndefined();
  return { send: (request) => requests.write(request), end: () => requests.end(), next, scheduler };
}

describe("the server", () => {
  test.each([
    ["grpc", true],
    ["grpc-web", true],
    ["connect", false],
  ])("gives each request over %s its own outcome, trace and count", async (protocol, useBinaryFormat) => {
    const { url, release, calls } = await start();
    const { send, end, next, scheduler } = await open(url, { protocol, useBinaryFormat });
    send({ id: 1, request: due("held"), traceparent: TRACE });
    send({ id: 2, request: due("") });
    send({ id: 3 });
    send({ id: 4, request: due("plain") });
    end();
    const early = [await next(), await next(), await next()].map(outcomeOf).sort();
    expect(early).toEqual([
      [2, Code.InvalidArgument],
      [3, Code.InvalidArgument],
      [4, "ok"],
    ]);
    release();
    expect([outcomeOf(await next()), await next()]).toEqual([[1, "ok"], undefined]);
    await eventually(() => calls.toSorted()).toEqual([
      "Arm InvalidArgument",
      "Arm InvalidArgument",
      "Arm ok",
      "Arm ok",
      "ArmStream ok",
    ]);
    const { fired } = await scheduler.tick({});
    const traces = Object.fromEntries(fired.map(({ timer, traceparent }) => [timer.value.source, traceparent]));
    expect(traces).toEqual({ held: TRACE, plain: "" });
  });

  test("starts requests in order, and no more than 32 at once", async () => {
    const { url, release, started, hasStarted } = await start();
    const { send, next, scheduler } = await open(url);
    const sources = Array.from({ length: 40 }, (_, id) => `held${id}`);
    for (const [id, source] of sources.entries()) send({ id, request: due(source) });
    await hasStarted("held31");
    for (let trip = 0; trip < 20; trip++) await scheduler.getStatus({});
    expect(started).toEqual(sources.slice(0, 32));
    release();
    for (const _ of sources) expect((await next()).outcome.case).toBe("response");
    expect(started).toEqual(sources);
  });

  test.each([
    ["it stops", Code.Unavailable, ({ listener }) => void listener.close()],
    [
      "the token is revoked",
      Code.Unauthenticated,
      ({ logs }, file) => {
        file.write("new");
        return once(logs, "info");
      },
    ],
    [
      "a request is too large",
      Code.ResourceExhausted,
      (_, __, send) => send({ id: 2, request: due("x".repeat(16 * MIB)) }),
    ],
  ])("answers what it has started, and runs no more, when %s", async (_, code, interrupt) => {
    const file = tokenFile("old");
    const server = await start({ tokens: file.tokens });
    const { send, next } = await open(server.url, { headers: { authorization: "Bearer old" } });
    send({ id: 1, request: due("held") });
    await server.hasStarted("held");
    await interrupt(server, file, send);
    send({ id: 3, request: due("after") });
    server.release();
    expect(outcomeOf(await next())).toEqual([1, "ok"]);
    await expect(next()).rejects.toMatchObject({ code });
    expect(server.started).toEqual(["held"]);
  });
});

describe.each(TRANSPORTS)("the client, over %s,", (transport) => {
  /**
   * Repeats a call until it travels on a stream. Only a unary answer has headers, and acks share no queue, so they
   * show it. It returns in the turn of that answer, so the stream is still open.
   */
  async function untilStreamed(client) {
    for (let isUnary = true; isUnary; ) {
      await client.fires.ack({}, { onHeader: (headers) => (isUnary = headers.has("content-type")) });
    }
  }

  /** A server whose Ack of the fire "held" never ends. */
  async function holdingAcks(options) {
    const held = gate();
    const ack = async ({ acks }) => {
      if (acks[0]?.fireId === "bad") throw new ConnectError("bad", Code.NotFound);
      if (acks[0]?.fireId === "held") await new Promise(() => held.open());
      return { unknownFireIds: acks.map(({ fireId }) => fireId) };
    };
    const ackStream = requestStream(FireService.method.ack, ack);
    const server = await start({ ...options, routes: (router) => router.service(FireService, { ack, ackStream }) });
    return { ...server, held: held.opened };
  }

  test("streams a run of arms, and ends the stream when it is idle", async () => {
    const { url, calls } = await start();
    const client = quickClient({ address: url, transport });
    for (let count = 0; count < 100; count++) expect((await client.arm(later(`s${count}`))).armedCount).toBe(1);
    await expect(client.arm(later(""))).rejects.toMatchObject({ code: Code.InvalidArgument });
    await eventually(() => calls).toContain("ArmStream ok");
    expect(calls.filter((call) => call === "Arm ok")).toHaveLength(100);
  });

  test("fails only the call at fault, also if the server cannot read it", async () => {
    const client = quickClient({ address: (await holdingAcks()).url, transport });
    let deep = {};
    for (let level = 0; level < 60; level++) deep = { kind: { case: "listValue", value: { values: [deep] } } };
    await untilStreamed(client);
    const acks = [{ fireId: "bad" }, { attempt: 1.5 }, { fireId: "a" }, { result: deep }, { fireId: "b" }];
    const results = await Promise.allSettled(acks.map((ack) => client.fires.ack({ acks: [ack] })));
    expect(results.map(({ value, reason }) => value?.unknownFireIds[0] ?? reason.code)).toEqual([
      Code.NotFound,
      Code.Internal,
      "a",
      Code.InvalidArgument,
      "b",
    ]);
  });

  test("fails the open calls of a broken stream as unavailable, and goes on", async () => {
    const { listener, held } = await holdingAcks();
    const proxy = await startProxy(listener.address.port);
    const client = quickClient({ address: proxy.address, transport });
    await untilStreamed(client);
    const call = client.fires.ack({ acks: [{ fireId: "held" }] });
    await held;
    proxy.cut();
    await expect(call).rejects.toMatchObject({ code: Code.Unavailable });
    await untilStreamed(client);
  });

  test("keeps each call's deadline and signal", async () => {
    const client = quickClient({ address: (await holdingAcks()).url, transport });
    const request = { acks: [{ fireId: "held" }] };
    await untilStreamed(client);
    const leave = new AbortController();
    const [left, late] = [{ signal: leave.signal }, { timeoutMs: 1 }].map((options) =>
      client.fires.ack(request, options),
    );
    await expect(late).rejects.toMatchObject({ code: Code.DeadlineExceeded });
    leave.abort();
    await expect(left).rejects.toMatchObject({ code: Code.Canceled });
  });

  test("sends each call under its own token", async () => {
    const client = quickClient({ address: (await holdingAcks(tokenFile("good"))).url, transport, token: "good" });
    await untilStreamed(client);
    const call = client.fires.ack({}, { headers: { authorization: "Bearer other" } });
    await expect(call).rejects.toMatchObject({ code: Code.Unauthenticated });
  });

  test("stays with unary calls if the server has no streams", async () => {
    const { url, calls } = await start({ routes: (router) => router.rpc(FireService.method.ack, () => ({})) });
    const client = quickClient({ address: url, transport });
    const refusals = () => calls.filter((call) => call !== "Ack ok");
    while (refusals().length === 0) await client.fires.ack({});
    for (let count = 0; count < 20; count++) await client.fires.ack({});
    expect(new Set(refusals())).toEqual(new Set(["undefined Unimplemented"]));
  });

  test("lets a process that never closes it exit", async () => {
    const { url, calls } = await start();
    const script = `
      const { createClient } = await import("${new URL("../../dist/client/index.js", import.meta.url)}");
      const { fires } = createClient({ address: "${url}", transport: "${transport}" });
      for (let isUnary = true; isUnary; ) await fires.ack({}, { onHeader: (h) => (isUnary = h.has("content-type")) });`;
    await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script]);
    expect(calls).toContain("AckStream ok");
  });
});
