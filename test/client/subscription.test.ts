import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { toJson } from "@bufbuild/protobuf";
import { timestampMs, ValueSchema } from "@bufbuild/protobuf/wkt";
import { describe, expect, test } from "vitest";
import { Code, ConnectError, FireState, PermanentError, RetryLater } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import {
  allFinished,
  claimOf,
  eventually,
  firesByClaim,
  gate,
  interceptedClient,
  makeFires,
  numbered,
  quickClient,
  TRANSPORTS,
} from "./rig.js";

const START = "2030-01-01T00:00:00Z";
const nested = (depth) => (depth === 0 ? 1 : { child: nested(depth - 1) });

describe.each(TRANSPORTS)("over %s", (transport) => {
  test("each fire runs once, within the concurrency, and only for its topics", async () => {
    const client = quickClient({ address: (await startSidecar()).address, transport });
    await makeFires(client, ["other"], "elsewhere");
    await makeFires(client, numbered(300));
    const ran = [];
    let running = 0;
    let mostRunning = 0;
    const handler = async (fire) => {
      mostRunning = Math.max(mostRunning, ++running);
      await nextTurn();
      running--;
      ran.push(claimOf(fire));
    };
    client.subscribe(handler, { topics: ["deadlines"], concurrency: 3 });
    await eventually(async () => (await client.scheduler.getStatus({})).unfinishedFires).toBe(1);
    expect(ran.sort()).toEqual(numbered(300).sort());
    expect(mostRunning).toBe(3);
  });

  test("what a handler returns or throws becomes its ack", async () => {
    const client = quickClient({
      address: (await startSidecar({ flags: ["--manual-clock", START] })).address,
      transport,
    });
    const throws = {
      error: new Error("boom"),
      blank: "",
      permanent: new PermanentError("gone"),
      later: new RetryLater("1h"),
    };
    const claims = ["result", ...Object.keys(throws)].map((id) => ({ id, expiresAt: START }));
    await client.arm({ source: "s", claims });
    await client.scheduler.tick({});
    let runs = 0;
    const subscription = client.subscribe((fire) => {
      runs++;
      if (claimOf(fire) in throws) throw throws[claimOf(fire)];
      return { at: new Date(0), list: [1, null] };
    });
    await eventually(() => runs).toBe(5);
    await subscription.close();
    const fires = await firesByClaim(client);
    expect(fires).toMatchObject({
      result: { state: FireState.DONE },
      error: { state: FireState.WAITING, attempt: 1, error: "boom" },
      blank: { state: FireState.WAITING, attempt: 1 },
      permanent: { state: FireState.FAILED, error: "gone" },
      later: { state: FireState.WAITING, attempt: 0, error: "" },
    });
    expect(toJson(ValueSchema, fires.result.result)).toEqual({ at: "1970-01-01T00:00:00.000Z", list: [1, null] });
    expect(timestampMs(fires.later.retryAt)).toBe(Date.parse(START) + 3_600_000);
  });

  test("options that the server refuses end the subscription", async () => {
    const client = quickClient({ address: (await startSidecar()).address, transport });
    const errors = [];
    const subscription = client.subscribe(() => {}, { ackTimeout: "30d", onError: (error) => errors.push(error) });
    await expect(subscription.ready).rejects.toThrow("ackTimeout");
    await expect(subscription.closed).rejects.toMatchObject({ code: Code.InvalidArgument });
    expect(errors).toHaveLength(1);
  });
});

test("a result that cannot be kept is reported, and its fire still succeeds", async () => {
  const client = quickClient({ address: (await startSidecar()).address });
  const circular = {};
  circular.self = circular;
  const kept = { longest: "x".repeat(65_534), deepest: nested(24) };
  const dropped = { long: "x".repeat(65_535), deep: nested(25), circular, symbol: Symbol(), code: () => {} };
  const results = { ...kept, ...dropped };
  await makeFires(client, Object.keys(results));
  const errors = [];
  client.subscribe((fire) => results[claimOf(fire)], { onError: (error) => errors.push(error.code) });
  await allFinished(client);
  const fires = await firesByClaim(client);
  for (const id of Object.keys(results)) {
    expect(fires[id]).toMatchObject({ state: FireState.DONE, attempt: 1 });
    expect(fires[id].result && toJson(ValueSchema, fires[id].result), id).toEqual(kept[id]);
  }
  expect(errors).toEqual(Object.keys(dropped).map(() => Code.DataLoss));
});

test("acks go in batches, and one that is refused holds up no other", async () => {
  const batches = [];
  const client = interceptedClient((await startSidecar()).address, (next) => async (request) => {
    const { acks } = request.message;
    if (acks) batches.push(acks.length);
    if (acks?.some((ack) => ack.result?.kind.value === "c7")) throw new ConnectError("no", Code.InvalidArgument);
    return next(request);
  });
  await makeFires(client, numbered(50));
  client.subscribe(claimOf, { onError() {} });
  await allFinished(client);
  expect(Math.max(...batches)).toBeGreaterThan(1);
  const withoutResult = Object.values(await firesByClaim(client)).filter((fire) => !fire.result);
  expect(withoutResult.map(claimOf)).toEqual(["c7"]);
});

test("running and queued fires are extended past their ack timeout", async () => {
  let extensions = 0;
  const { address } = await startSidecar({ flags: ["--manual-clock", START] });
  const client = interceptedClient(address, (next) => async (request) => {
    const response = await next(request);
    if (request.method.name === "Extend") extensions++;
    return response;
  });
  await client.arm({ source: "s", claims: ["running", "queued"].map((id) => ({ id, expiresAt: START })) });
  await client.scheduler.tick({});
  const finish = gate();
  client.subscribe(() => finish.opened, { concurrency: 1, ackTimeout: "1.5s" });
  for (const seconds of [1, 2, 3]) {
    const before = extensions;
    await eventually(() => extensions).toBeGreaterThan(before + 1);
    await client.scheduler.tick({ now: { seconds: BigInt(Date.parse(START) / 1000 + seconds) } });
  }
  finish.open();
  await allFinished(client);
  expect(await firesByClaim(client)).toMatchObject({ running: { attempt: 1 }, queued: { attempt: 1 } });
});

test("an extension is given up in time for the next", async () => {
  const limits = [];
  const { address } = await startSidecar({ flags: ["--manual-clock", START] });
  const client = interceptedClient(address, (next) => (request) => {
    if (request.method.name === "Extend") limits.push(request.header.get("grpc-timeout"));
    return next(request);
  });
  await client.arm({ source: "s", claims: [{ id: "slow", expiresAt: START }] });
  await client.scheduler.tick({});
  const finish = gate();
  client.subscribe(() => finish.opened, { ackTimeout: "7.5s" });
  await eventually(() => limits[0]).toBe("2000m");
  finish.open();
});

test("a lost fire aborts its handler or leaves the queue", async () => {
  const client = quickClient({ address: (await startSidecar({ flags: ["--manual-clock", START] })).address });
  const arm = async (ids) => {
    await client.arm({ source: "s", claims: ids.map((id) => ({ id, expiresAt: START })) });
    return (await client.scheduler.tick({})).fired;
  };
  const fired = await arm(["a", "b"]);
  const ran = [];
  let reason: ConnectError | undefined;
  const handler = async (fire, { signal }) => {
    if (ran.push(claimOf(fire)) > 1) return;
    await client.fires.ack({ acks: fired.map(({ id }) => ({ fireId: id })) });
    if (!signal.aborted) await once(signal, "abort");
    reason = signal.reason;
  };
  client.subscribe(handler, { concurrency: 1, ackTimeout: 150 });
  await eventually(() => reason?.code).toBe(Code.Aborted);
  await arm(["c"]);
  await allFinished(client);
  expect(ran).toEqual(["a", "c"]);
});

test("a fire that comes back after its handler was aborted runs again, once that handler has ended", async () => {
  const { address } = await startSidecar({ flags: ["--manual-clock", START] });
  const client = quickClient({ address });
  const arm = async (id) => {
    await client.arm({ source: "s", claims: [{ id, expiresAt: START }] });
    await client.scheduler.tick({});
  };
  await arm("a");
  const events = [];
  const finish = gate();
  const handler = async (fire, { signal }) => {
    if (events.push(`start ${claimOf(fire)}`) > 1) return;
    await client.fires.ack({ acks: [{ fireId: fire.id, retryAfter: { seconds: 1n } }] });
    if (!signal.aborted) await once(signal, "abort");
    events.push("aborted");
    await finish.opened;
    events.push("end a");
    throw new PermanentError("must not count");
  };
  client.subscribe(handler, { ackTimeout: 150 });
  await eventually(() => events).toContain("aborted");
  await client.scheduler.tick({ now: { seconds: BigInt(Date.parse(START) / 1000 + 1) } });
  await eventually(async () => (await firesByClaim(client)).a.state).toBe(FireState.DELIVERED);
  await arm("b");
  await eventually(() => events).toContain("start b");
  finish.open();
  await allFinished(client);
  expect(events).toEqual(["start a", "aborted", "start b", "end a", "start a"]);
  expect((await firesByClaim(client)).a.state).toBe(FireState.DONE);
});

test.each([
  [{ concurrency: 0 }, "concurrency is 0"],
  [{ maxInFlight: 1.5 }, "maxInFlight is 1.5"],
  [{ ackTimeout: "soon" }, "ackTimeout"],
  [{ topics: "jobs" }, 'topics is "jobs"'],
])("%j is refused at once", (options, message) => {
  const client = quickClient({ transport: { stream: () => expect.unreachable() } });
  expect(() => client.subscribe(() => {}, options)).toThrow(message);
});

describe("a job's timeout", () => {
  async function timedOut(handler) {
    const client = quickClient({ address: (await startSidecar()).address });
    await client.putJob({ id: "slow", schedule: "@yearly", timeout: "20ms", maxAttempts: 1 });
    client.subscribe(handler, { ackTimeout: "300ms" });
    const fireId = (await client.jobs.runJob({ id: "slow" })).fire.id;
    const read = async () => (await client.fires.getFire({ fireId })).fire;
    await eventually(async () => (await read()).state).toBe(FireState.FAILED);
    return (await read()).error;
  }

  test("aborts the handler, and is named as the cause", async () => {
    expect(await timedOut((_, { signal }) => once(new EventTarget(), "never", { signal }))).toContain(
      "timeout of 20ms passed",
    );
  });

  test("costs a handler that ignores it its fire", async () => {
    const { opened, open } = gate();
    expect(await timedOut(() => opened).finally(open)).toContain("the ack timeout passed");
  });
});

test("the topics of a worker's queued fires take turns", async () => {
  const client = quickClient({ address: (await startSidecar()).address });
  await makeFires(client, numbered(5), "backlog");
  await makeFires(client, ["other"], "quiet");
  const ran = [];
  await client.subscribe((fire) => void ran.push(claimOf(fire)), { concurrency: 1 });
  await eventually(() => ran).toEqual(["c0", "other", "c1", "c2", "c3", "c4"]);
});
