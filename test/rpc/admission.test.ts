import { once } from "node:events";
import { connect } from "node:http2";
import { Worker } from "node:worker_threads";
import { gzipSync } from "node:zlib";
import { create, toBinary } from "@bufbuild/protobuf";
import { createClient as createServiceClient } from "@connectrpc/connect";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createClient } from "../../client/index.js";
import { BusyRetries } from "../../client/transport/busy.js";
import { DEFAULT_TIMING } from "../../client/transport/timing.js";
import { silentLogger } from "../../core/logger.js";
import { countInSteps } from "../../core/schedule/missed.js";
import { parseSchedule } from "../../core/schedule/parse.js";
import { ArmRequestSchema, SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { inSlices, turnToStart } from "../../server/engine/time-slices.js";
import { Tokens } from "../../server/rpc/auth/tokens.js";
import { listen, parseListenAddress } from "../../server/rpc/listener/index.js";
import { Admission, busy } from "../../server/rpc/requests/admission.js";
import { DecoderThread } from "../../server/rpc/requests/decoder-thread.js";
import { tooManyBytes } from "../../server/rpc/requests/limits.js";
import { addPart, partsOf } from "../../server/rpc/requests/parts.js";
import { tocsinRoutes } from "../../server/rpc/routes.js";
import { envelope } from "../../server/rpc/wire.js";
import { betweenReads } from "../support/http2.js";
import { FULL_TOKEN, mountSecret } from "../support/secrets.js";
import { expiring, iso, startServer, T } from "../support/server.js";

const MIB = 1024 * 1024;
const NEVER = new AbortController().signal;
const BUSY = /the server is busy/;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

describe("a size class", () => {
  function twoClasses() {
    const clock = { nowMs: 0 };
    const classes = [
      { requestBytes: 10, heldBytes: 20, runningBytes: 20 },
      { requestBytes: 100, heldBytes: 200, runningBytes: 0 },
    ];
    const admission = new Admission(classes, () => clock.nowMs);
    const arrive = (bytes, announced = bytes) => {
      const held = admission.open(announced);
      held.add(bytes);
      return held;
    };
    return { clock, admission, arrive };
  }

  test("refuses what it has no room for, whatever the other holds", () => {
    const { admission, arrive } = twoClasses();
    const [large] = [arrive(100), arrive(100), arrive(10), arrive(10)];
    expect(() => arrive(1, 50)).toThrow(BUSY);
    expect(() => arrive(1)).toThrow(BUSY);
    large.release();
    large.release();
    arrive(100);
    expect(admission.heldBytes).toBe(220);
  });

  test("runs its requests in order, and passes over one that is cancelled", async () => {
    const { arrive } = twoClasses();
    const [first, second, third] = [arrive(50), arrive(50), arrive(50)];
    const cancel = new AbortController();
    const started = [];
    await first.run(NEVER);
    const cancelled = second.run(cancel.signal);
    const last = third.run(NEVER).then(() => started.push("third"));
    await arrive(5).run(NEVER);
    cancel.abort(new Error("gone"));
    await expect(cancelled).rejects.toThrow("gone");
    second.release();
    await Promise.resolve();
    expect(started).toEqual([]);
    first.release();
    await last;
  });

  test("takes the room of a stalled upload, but not of a request that is whole", async () => {
    const { clock, arrive } = twoClasses();
    const [whole, stalled] = [arrive(100), arrive(90, 100)];
    whole.onEvicted = vi.fn();
    stalled.onEvicted = vi.fn();
    await whole.run(NEVER);
    clock.nowMs = 1900;
    stalled.add(1);
    expect(() => arrive(100)).toThrow(BUSY);
    clock.nowMs = 2100;
    arrive(100);
    expect(stalled.onEvicted).toHaveBeenCalledOnce();
    expect(whole.onEvicted).not.toHaveBeenCalled();
  });
});

/** A listener whose Arms of the source "held" wait until `letGo` is called. */
async function startHolding(security) {
  const server = await startServer();
  const { engine } = server;
  const routes = tocsinRoutes(engine, (error) => expect.soft(error).toBeUndefined());
  const address = parseListenAddress("127.0.0.1:0");
  const listener = await listen({ address, routes, security, isReady: () => true, logger: silentLogger });
  const session = connect(listener.url, { maxSessionMemory: 1000 });
  let letGo = () => {};
  const gate = new Promise<void>((resolve) => (letGo = resolve));
  const arm = engine.deadlines.arm.bind(engine.deadlines);
  const state = { running: 0 };
  engine.deadlines.arm = async (request) => {
    if (request.bundles[0]?.source === "held") {
      state.running++;
      await gate;
    }
    return arm(request);
  };
  onTestFinished(async () => {
    letGo();
    await betweenReads(() => session.destroy());
    await listener.close();
  });
  const open = (headers) =>
    session
      .request({ ":method": "POST", ":path": "/tocsin.v1.SchedulerService/Arm", ...headers })
      .on("error", () => {});
  async function answerOf(stream) {
    const trailers = {};
    stream.on("trailers", (sent) => Object.assign(trailers, sent));
    const [headers] = await once(stream, "response");
    const body = String(Buffer.concat(await stream.toArray()));
    return decodeURI({ ...headers, ...trailers }["grpc-message"] ?? "") + body;
  }
  const send = (headers, body) => answerOf(open(headers).end(body));
  const held = () => routes.admission.heldBytes;
  return { url: listener.url, admission: routes.admission, state, letGo, open, answerOf, send, held };
}

const GRPC = { "content-type": "application/grpc" };
/** An Arm of one claim, filled up with a field that the server does not know. */
function padded(source, bytes) {
  const message = create(ArmRequestSchema, { bundles: [{ source, claims: [{ id: "c", ttlSeconds: 60 }] }] });
  const length = [0, 7, 14, 21].map((shift) => ((bytes >> shift) & 127) | (shift < 21 ? 128 : 0));
  return Buffer.concat([toBinary(ArmRequestSchema, message), Buffer.from([0x7a, ...length]), Buffer.alloc(bytes)]);
}

test("large requests of every protocol share one bound, and small ones pass them on the same connection", async () => {
  const { state, letGo, send, held, url } = await startHolding();
  const large = padded("held", 15 * MIB);
  const json = JSON.stringify({ bundles: [{ source: "held" }] }).padEnd(15 * MIB);
  const ways = [
    () => send(GRPC, envelope(0, large)),
    () => send({ "content-type": "application/json" }, json),
    () => send({ "content-type": "application/proto", "content-encoding": "gzip" }, gzipSync(large)),
    () => send({ "content-type": "application/grpc-web" }, envelope(0, large)),
  ];
  const admitted = ways.slice(0, 3).map((way) => way());
  await expect.poll(() => state.running === 1 && held() > 45 * MIB, { timeout: 50_000 }).toBe(true);
  for (const way of ways) expect(await way()).toMatch(/the(%20| )server(%20| )is(%20| )busy/);
  for (const bytes of [10, 100_000, MIB]) {
    expect(await send(GRPC, envelope(0, padded(`small-${bytes}`, bytes)))).toContain(`small-${bytes}`);
  }

  const client = createClient({ address: url });
  onTestFinished(() => client.close());
  const documents = [JSON.stringify({ source: "d", claims: [expiring("c", T + 1)] }).padEnd(4 * MIB)];
  const patient = client.scheduler.arm({ documents });
  await expect(client.scheduler.arm({ documents }, { timeoutMs: 1000 })).rejects.toThrow(/busy|timed out/);
  expect(state.running).toBe(1);
  letGo();
  expect(await patient).toMatchObject({ armedCount: 1 });
  for (const answer of await Promise.all(admitted)) expect(answer).not.toMatch(BUSY);
  expect([state.running, held()]).toEqual([3, 0]);
});

test("arms that fill their size class hold up no ack or extension", async () => {
  const { state, letGo, send, held, url } = await startHolding();
  const arms = Array.from({ length: 15 }, () => send(GRPC, envelope(0, padded("held", 300_000))));
  await expect.poll(held, { timeout: 50_000 }).toBeGreaterThan(15 * 300_000);
  const client = createClient({ address: url });
  onTestFinished(() => client.close());
  const fires = Array.from({ length: 100 }, (_, index) => ({ fireId: `no fire has the id ${index}` }));
  expect((await client.fires.ack({ acks: fires })).unknownFireIds).toHaveLength(100);
  expect((await client.fires.extend({ fires })).lostFireIds).toHaveLength(100);
  expect(state.running).toBeLessThan(15);
  letGo();
  await Promise.all(arms);
});

test("uploads that stall, or never end their call, give way to another large request", async () => {
  const { open, answerOf, held, url } = await startHolding();
  const whole = envelope(0, padded("s", 15 * MIB));
  const streams = [whole, whole.subarray(0, -1), whole.subarray(0, -1)].map((bytes) => {
    const stream = open(GRPC);
    stream.write(bytes);
    return stream;
  });
  const refusal = Promise.any(streams.map(answerOf));
  await expect.poll(held, { timeout: 50_000 }).toBeGreaterThan(45 * MIB);
  const client = createClient({ address: url });
  onTestFinished(() => client.close());
  const document = JSON.stringify({ source: "d", claims: [expiring("c", T + 1)] }).padEnd(4 * MIB);
  expect(await client.armDocument(document)).toMatchObject({ armedCount: 1 });
  expect(await refusal).toMatch(/upload has stalled/);
  for (const stream of streams) await betweenReads(() => stream.destroy());
  await expect.poll(held, { timeout: 50_000 }).toBe(0);
});

test("callers without a token take no room from the others, whatever size they announce", async () => {
  const full = { field: "full", path: mountSecret({ full: FULL_TOKEN }).path("full") };
  const { open, answerOf, held, admission } = await startHolding({
    tokens: new Tokens(full, undefined, { admitsPublic: true }),
  });
  const begin = (headers, bytes) => {
    const stream = open({ ":path": "/tocsin.v1.JobService/GetJob", ...headers });
    stream.write(bytes);
    return stream;
  };
  const json = (bytes) => begin({ "content-type": "application/json", "content-length": bytes }, "{");
  const grpc = (bytes) => begin(GRPC, envelope(0, Buffer.alloc(bytes)).subarray(0, 6));
  const refusals = Promise.all([json(15 * MIB), grpc(15 * MIB)].map(answerOf));
  json(10_000);
  grpc(5000);
  await expect.poll(() => held() + admission.forPublic.heldBytes, { timeout: 50_000 }).toBe(15_000);
  expect(held()).toBe(0);
  for (const refusal of await refusals) expect(refusal).toContain("limit of 16 KiB");
});

test("a reflection stream whose answers are never read holds up no other request", async () => {
  const { open, held } = await startHolding();
  const stream = open({ ...GRPC, ":path": "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" });
  // A host of 2 MiB, which the answer repeats, and `list_services`.
  const request = Buffer.concat([Buffer.of(0x0a, 128, 128, 128, 1), Buffer.alloc(2 * MIB, "h"), Buffer.of(0x3a, 0)]);
  stream.write(envelope(0, request));
  await once(stream, "response");
  await expect.poll(held, { timeout: 50_000 }).toBe(0);
});

test("the client repeats its large calls one at a time, its small ones beside them, and none that is too large", async () => {
  const retries = new BusyRetries({ ...DEFAULT_TIMING, firstRetryMs: 1 });
  const repeated = [];
  const answers = [];
  function run(bytes, refusal = busy("with others")) {
    let tries = 0;
    const send = async () => {
      if (tries++ === 0) throw refusal;
      repeated.push(bytes);
      await new Promise((resolve) => answers.push(resolve));
    };
    return retries.run({ send, measure: () => bytes, signal: undefined, timeoutMs: undefined });
  }
  await expect(run(17 * MIB, tooManyBytes())).rejects.toThrow("16 MiB");
  const calls = [run(3 * MIB), run(3 * MIB), run(10)];
  await expect.poll(() => repeated.toSorted(), { timeout: 50_000 }).toEqual([10, 3 * MIB]);
  for (const answer of answers) answer();
  await expect.poll(() => answers.length, { timeout: 50_000 }).toBe(3);
  answers[2]();
  await Promise.all(calls);
});

describe("a request that a thread decodes", () => {
  const payloadJson = JSON.stringify({ text: "x".repeat(2000) });
  const claims = times(200, (index) => ({ id: `c${index}`, ttlSeconds: 60, payloadJson }));

  test("arms its bundles and documents, and names the one at fault", async () => {
    const server = await startServer();
    const document = (source) => JSON.stringify({ source, claims: [expiring("c", T + 1)] });
    const arm = (documents) => server.call("Arm", { bundles: [{ source: "s", claims }], documents, topic: "t" });
    await expect(arm([document("d"), "{"])).rejects.toThrow(/invalid_argument.*documents\[1\]: .*not valid JSON/);
    await expect(arm([document("x".repeat(2000))])).rejects.toThrow(/documents\[0\]\.source/);
    const { armedCount, armed } = await arm([document("d")]);
    expect(armedCount).toBe(201);
    expect(armed[7]).toMatchObject({ claimId: "c7", topic: "t", payload: JSON.parse(payloadJson) });
  });

  test("is answered on a stream, which its fault does not end", async () => {
    const { transport } = await startServer();
    async function* requests() {
      yield { id: 1, request: { bundles: [{ source: "s", claims: [...claims, { id: "bad", payloadJson: "{" }] }] } };
      yield { id: 2, request: { bundles: [{ source: "s", claims }] } };
      yield { id: 3, request: { bundles: [{ source: "other", claims: claims.slice(0, 1) }] } };
    }
    const answers = [];
    for await (const { id, outcome } of createServiceClient(SchedulerService, transport).armStream(requests())) {
      answers[id] = outcome.value;
    }
    expect(answers.slice(1)).toMatchObject([
      { message: expect.stringContaining("claims[200].payloadJson") },
      { armedCount: 200 },
      { armedCount: 1 },
    ]);
  });

  test("may be of any RPC", async () => {
    const server = await startServer();
    const ids = times(1000, (index) => `${index}`.padEnd(400, "x"));
    await server.arm([expiring(ids[999], T + 1), expiring("kept", T + 1)]);
    expect(await server.call("Cancel", { source: "s", claimIds: ids })).toMatchObject({ cancelledCount: 1 });
  });

  test("has a result of too many values refused by its name", async () => {
    const server = await startServer();
    const acks = [{ fireId: "f" }, { fireId: "g", result: new Array(100_000).fill(null) }];
    await expect(server.call("Ack", { acks })).rejects.toThrow(/acks\[1\]\.result: is over the limit of 64 KiB/);
  });

  test("has its JSON payloads read as those of a small request are", async () => {
    const { send } = await startHolding();
    const headers = { ":path": "/tocsin.v1.JobService/PutJob", "content-type": "application/json" };
    const put = async (payload, bytes) => {
      const job = `{"id":"j", "p\\u0061yload" : ${payload} ,"schedule":{"cron":{"expression":"@daily"}}}`;
      const answer = JSON.parse(await send(headers, `{"job":${job}}`.padEnd(bytes)));
      return answer.code ?? answer.job.payload;
    };
    const payloads = ["null", "-1.50", '"},\\""', "[ ]", '{"payload":[{"a":":"}],"__proto__":1}', '{"a":1,"a":2}'];
    for (const payload of payloads) expect(await put(payload, 400_000), payload).toEqual(await put(payload, 0));
    expect(await put('{"a":[1,{}]}', 400_000)).toEqual({ a: [1, {}] });
    expect(await put(`[${new Array(70_000).fill("{}")}]`, 400_000)).toBe("invalid_argument");
  });

  test("is told if the thread dies, and the next one gets a new thread", async () => {
    const spy = vi.spyOn(Worker.prototype, "postMessage").mockImplementationOnce(function (...message) {
      // It dies between two replies, while nothing waits for one.
      this.once("message", () => setImmediate(() => this.emit("error", new Error("broken"))));
      this.postMessage(...message);
    });
    onTestFinished(() => spy.mockRestore());
    const thread = new DecoderThread();
    const decode = () =>
      thread.decode({ typeName: "tocsin.v1.GetJobRequest", isJson: false, bytes: new Uint8Array([0x0a, 1, 0x6a]) });
    const [first, second] = [decode(), decode()];
    await expect(first).rejects.toThrow(/^\[internal\] the thread that decodes large requests failed/);
    expect(await second).toMatchObject({ id: "j" });
  });

  test("comes back whole from its parts", () => {
    const property = fc.property(fc.json(), fc.integer({ min: 1, max: 20 }), (json, weight) => {
      const tree = JSON.parse(`{"__proto__":{"a":[${json},1]},"b":${json}}`);
      const copy = {};
      for (const part of partsOf(tree, [], weight)) addPart(copy, structuredClone(part));
      expect(JSON.stringify(copy)).toBe(JSON.stringify(tree));
    });
    fc.assert(property, { seed: 1 });
    expect([...partsOf({ list: times(100, () => ({ a: 1 })) }, [], 19)]).toHaveLength(11);
  });
});

describe("long computations", () => {
  const timezone = "Europe/Berlin";
  const calendar = { closedDaysOfWeek: ["sat", "sun"] };
  const rolled = { ...calendar, roll: "next" };
  const hourly = { timezone, rrule: { text: "DTSTART:20200101T090000\nRRULE:FREQ=HOURLY" } };

  test.for([
    { timezone, cron: { expression: "30 2 * * *" } },
    { every: { interval: "7h" } },
    { timezone, every: { interval: "7h" }, calendar },
    { timezone, every: { interval: "25h", anchor: iso(T) }, calendar: rolled },
    { ...hourly, calendar: rolled },
    { at: { time: iso(T + 1e11) } },
  ])("a count in steps is the count in one go: %j", async (input) => {
    const schedule = parseSchedule(input);
    // The second start makes a step end in the night on which the clocks go forward.
    for (const afterMs of [T + 1234, Date.parse("2030-03-30T01:00:00Z")]) {
      const throughMs = afterMs + 3e11;
      expect(await inSlices(countInSteps(schedule, afterMs, throughMs))).toEqual(schedule.between(afterMs, throughMs));
    }
  });

  test("they take turns with each other and with the event loop, and stop when cancelled", async () => {
    const cancel = new AbortController();
    let steps = 0;
    function* endless() {
      for (; ; steps++) yield;
    }
    const long = inSlices(endless(), cancel.signal);
    expect((await inSlices(countInSteps(parseSchedule("@daily"), T, T + 864e5))).count).toBe(1);
    await new Promise((resolve) => setTimeout(resolve));
    cancel.abort();
    const taken = steps;
    await expect(long).rejects.toThrow("cancelled");
    expect(steps).toBe(taken);
  });

  test("a backfill's long range has the count of its schedule", async () => {
    const server = await startServer();
    await server.call("PutJob", { job: { id: "j", schedule: { every: { interval: "86400s" } } } });
    const range = { startAt: iso(T - 5000 * 864e5), endAt: iso(T - 1) };
    expect(await server.call("BackfillJob", { id: "j", ...range, dryRun: true })).toMatchObject({
      lastOccurrence: "2029-12-31T00:00:00Z",
      count: 5000,
    });
  });

  test("a short MissedCount is answered before a long one that came first", async () => {
    const server = await startServer();
    const schedule = { ...hourly, calendar: { closedDaysOfWeek: [6, 7], roll: "ROLL_NEXT" } };
    const order = [];
    const count = (name, spanMs) =>
      server.call("MissedCount", { schedule, lastRunAt: iso(T), now: iso(T + spanMs) }).then(() => order.push(name));
    await Promise.all([count("long", 3e12), count("short", 1e6)]);
    expect(order).toEqual(["short", "long"]);
  });
});

test("calls that arrive together start a few to a turn of the event loop, in order", async () => {
  const started = [];
  const calls = Array.from({ length: 40 }, async (_, index) => {
    await turnToStart();
    started.push(index);
  });
  await calls[0];
  await Promise.resolve();
  expect(started.length).toBeLessThanOrEqual(16);
  await Promise.all(calls);
  expect(started).toEqual(Array.from({ length: 40 }, (_, index) => index));
});
