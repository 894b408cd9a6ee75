import { Code } from "@connectrpc/connect";
import { describe, expect, test } from "vitest";
import { claimIds, expiring, startServer, T } from "../support/server.js";

const numbered = (count) => Array.from({ length: count }, (_, n) => expiring(`c${n}`, T - count + n));

async function withDelivery(request) {
  const server = await startServer();
  const stream = await server.subscribe(request);
  await server.arm([expiring("a", T)]);
  await server.tick(T);
  const [fire] = await stream.take();
  return { server, stream, fire };
}

async function states(server) {
  await server.engine.dispatcher.settled();
  return (await server.call("ListFires")).fires.map((fire) => fire.state.replace("FIRE_STATE_", "")).reverse();
}

describe("Subscribe", () => {
  test("delivers what waited, oldest first, and never more than maxInFlight", async () => {
    const server = await startServer();
    await server.arm(numbered(4));
    await server.tick(T);
    const stream = await server.subscribe({ maxInFlight: 2 });
    const first = await stream.take(2);
    expect(claimIds(first)).toEqual(["c0", "c1"]);
    expect(await states(server)).toEqual(["DELIVERED", "DELIVERED", "WAITING", "WAITING"]);
    await server.ack([first[1]]);
    expect(claimIds(await stream.take())).toEqual(["c2"]);
    expect(await states(server)).toEqual(["DELIVERED", "DONE", "DELIVERED", "WAITING"]);
  });

  test("lets the subscribers of a topic take turns, and leaves other topics alone", async () => {
    const server = await startServer();
    const [a, b] = [await server.subscribe({ topics: ["t"] }), await server.subscribe({ topics: ["t"] })];
    await server.arm([expiring("other", T)]);
    for (const [n, stream] of [a, b, a, b].entries()) {
      await server.arm([expiring(`c${n}`, T + 1)], { topic: "t" });
      await server.tick(T + 1);
      expect(claimIds(await stream.take())).toEqual([`c${n}`]);
    }
    expect((await states(server))[0]).toBe("WAITING");
  });

  test("offers a fire again under the same id when its stream closes", async () => {
    const { server, stream, fire } = await withDelivery();
    stream.close();
    expect(await (await server.subscribe()).take()).toMatchObject([{ id: fire.id, attempt: 2 }]);
  });

  test("offers a fire again when its ack timeout passes, unless it is extended", async () => {
    const { server, stream, fire } = await withDelivery({ ackTimeout: "10s" });
    await server.tick(T + 9000);
    const fires = [{ fireId: fire.id, attempt: 1 }];
    expect((await server.call("Extend", { fires: [...fires, { fireId: "none" }] })).lostFireIds).toEqual(["none"]);
    await server.tick(T + 18_999);
    expect((await server.fire(fire)).attempt).toBe(1);
    await server.tick(T + 19_000);
    expect(await stream.take()).toMatchObject([{ id: fire.id, attempt: 2 }]);
    expect((await server.call("Extend", { fires })).lostFireIds).toEqual([fire.id]);
  });

  test("keeps a timed-out fire for a busy subscriber rather than feed it to the silent one again", async () => {
    const { server, fire } = await withDelivery({ ackTimeout: "10s", maxInFlight: 1 });
    const busy = await server.subscribe({ maxInFlight: 1 });
    await server.arm([expiring("b", T)]);
    await server.tick(T);
    const working = await busy.take();
    await server.tick(T + 10_000);
    expect((await server.fire(fire)).state).toBe("FIRE_STATE_WAITING");
    await server.ack(working);
    expect(await busy.take()).toMatchObject([{ id: fire.id, attempt: 2 }]);
  });

  test("prefers a healthy subscriber to a silent one that asked for other topics", async () => {
    const { server, fire } = await withDelivery({ ackTimeout: "10s" });
    const healthy = await server.subscribe({ topics: ["deadlines"] });
    await server.tick(T + 10_000);
    expect(await healthy.take()).toMatchObject([{ id: fire.id, attempt: 2 }]);
  });

  test("serves a subscriber again 5 s after it let a fire time out", async () => {
    const { server, stream, fire } = await withDelivery({ ackTimeout: "3600s", maxInFlight: 1 });
    await server.subscribe({ ackTimeout: "86400s", maxInFlight: 1 });
    await server.arm([expiring("b", T)]);
    for (const afterMs of [0, 3_600_000, 3_605_000]) await server.tick(T + afterMs);
    expect(await stream.take()).toMatchObject([{ id: fire.id, attempt: 2 }]);
  });

  test("cuts its messages at 1 MiB", async () => {
    const server = await startServer();
    await server.arm(numbered(1000), { source: "s".repeat(1024) });
    await server.tick(T, { maxBatch: 1000 });
    const stream = await server.subscribe({ maxInFlight: 1000 });
    const { length } = (await stream.messages.next()).value.fires;
    expect(length * 2048).toBeLessThan(2 ** 20);
    expect(claimIds(await stream.take(1000 - length)).at(-1)).toBe("c999");
  });

  test.each([{ maxInFlight: 0 }, { maxInFlight: 10_001 }, { ackTimeout: "0s" }, { topics: [""] }])(
    "refuses %j",
    async (request) => {
      await expect((await startServer()).subscribe(request)).rejects.toMatchObject({
        code: Code.InvalidArgument,
        rawMessage: expect.stringContaining(Object.keys(request)[0]),
      });
    },
  );
});

describe("Ack", () => {
  test("keeps the first result, and names the ids that it does not know", async () => {
    const { server, fire } = await withDelivery();
    await server.ack([fire], { result: { rows: [1, null, "\0"] } });
    const stranger = { id: "0".repeat(26), attempt: 1 };
    expect((await server.ack([fire, stranger], { error: "late" })).unknownFireIds).toEqual([stranger.id]);
    await server.ack([fire], { result: 2 });
    expect(await server.fire(fire)).toMatchObject({
      state: "FIRE_STATE_DONE",
      error: "",
      result: { rows: [1, null, "\0"] },
    });
  });

  test("backs off from 1 s to 5 min, fails after 20 attempts, and starts afresh when recovered", async () => {
    const { server, stream, fire } = await withDelivery();
    const waits = [];
    for (let attempt = 1, nowMs = T; attempt < 20; attempt++) {
      await server.ack([{ ...fire, attempt }], { error: "busy" });
      const retryAtMs = Date.parse((await server.fire(fire)).retryAt);
      waits.push((retryAtMs - nowMs) / 1000);
      await server.tick(retryAtMs - 1);
      expect((await server.fire(fire)).state).toBe("FIRE_STATE_WAITING");
      await server.tick(retryAtMs);
      nowMs = retryAtMs;
      expect((await stream.take())[0].attempt).toBe(attempt + 1);
    }
    expect(waits).toEqual([1, 2, 4, 8, 16, 32, 64, 128, 256, ...Array(10).fill(300)]);
    await server.ack([{ ...fire, attempt: 20 }], { error: "still busy" });
    expect(await server.fire(fire)).toMatchObject({ state: "FIRE_STATE_FAILED", error: "still busy" });

    await server.call("RecoverFire", { fireId: fire.id });
    await server.ack(await stream.take(), { error: "busy" });
    const { now } = await server.call("GetStatus");
    const again = await server.fire(fire);
    expect([again.attempt, Date.parse(again.retryAt) - Date.parse(now)]).toEqual([21, 1000]);
  });

  test("ignores a repeated error and one from an earlier attempt, but takes its success", async () => {
    const { server, stream, fire } = await withDelivery();
    await server.ack([fire], { error: "busy" });
    await server.tick(T + 500);
    await server.ack([fire], { error: "busy" });
    await server.tick(T + 1000);
    await stream.take();
    await server.ack([fire], { error: "old", permanent: true });
    expect(await server.fire(fire)).toMatchObject({ state: "FIRE_STATE_DELIVERED", attempt: 2 });
    await server.ack([fire]);
    expect((await server.fire(fire)).state).toBe("FIRE_STATE_DONE");
  });

  test("with retryAfter uses up no attempt", async () => {
    const { server, stream, fire } = await withDelivery();
    await server.ack([fire, fire], { retryAfter: "60s" });
    await server.tick(T + 59_999);
    expect(await server.fire(fire)).toMatchObject({ state: "FIRE_STATE_WAITING", attempt: 0 });
    await server.tick(T + 60_000);
    expect(await stream.take()).toMatchObject([{ id: fire.id, attempt: 1 }]);
  });

  test("with retryAfter, when repeated, leaves the next delivery alone", async () => {
    const { server, stream, fire } = await withDelivery();
    const handBack = () => server.ack([fire], { retryAfter: "0s", handBacks: fire.handBacks });
    await handBack();
    await stream.take();
    await handBack();
    expect(await server.fire(fire)).toMatchObject({ state: "FIRE_STATE_DELIVERED", attempt: 1, handBacks: 1 });
  });

  test("cuts its list of unknown ids at 1 MiB", async () => {
    const { unknownFireIds } = await (await startServer()).ack(Array(5000).fill({ id: "x".repeat(1021), attempt: 1 }));
    expect(unknownFireIds).toHaveLength(1024);
  });

  test("settles fires that only Tick has returned", async () => {
    const server = await startServer();
    await server.arm(numbered(2));
    const { fired } = await server.tick(T);
    await server.ack([fired[0]]);
    await server.ack([fired[1]], { error: "busy" });
    await server.ack([fired[1]], { error: "gone", permanent: true });
    expect(await states(server)).toEqual(["DONE", "FAILED"]);
  });

  const nested = (depth) => (depth === 0 ? 1 : { a: nested(depth - 1) });
  test.each([
    [{ result: "x".repeat(65_535) }, /acks\[1\]\.result: .*64 KiB/],
    [{ result: nested(25) }, /acks\[1\]\.result: .*24 levels/],
    [{ retryAfter: "-1s" }, /acks\[1\]\.retryAfter: -1000 ms/],
    [{ retryAfter: "1s", error: "no" }, /acks\[1\]\.retryAfter/],
    [{ permanent: true }, /acks\[1\]\.permanent/],
    [{ fireId: "" }, /acks\[1\]\.fireId/],
  ])("refuses a bad request whole: %#", async (bad, message) => {
    const { server, fire } = await withDelivery();
    await expect(server.call("Ack", { acks: [{ fireId: fire.id }, { fireId: fire.id, ...bad }] })).rejects.toThrow(
      message,
    );
    expect((await server.fire(fire)).state).toBe("FIRE_STATE_DELIVERED");
    await server.ack([fire], { result: nested(24) });
    expect((await server.fire(fire)).result).toEqual(nested(24));
  });
});

test("Drain lets a subscriber hand fires back without being offered them again", async () => {
  const { server, fire } = await withDelivery({ subscriptionId: "mine" });
  expect((await server.call("Drain", { subscriptionId: "mine" })).fires).toEqual([{ fireId: fire.id, attempt: 1 }]);
  await server.ack([fire], { retryAfter: "0s" });
  expect(await server.fire(fire)).toMatchObject({ state: "FIRE_STATE_WAITING", attempt: 0 });
  await expect(server.call("Drain", { subscriptionId: "other" })).rejects.toMatchObject({ code: Code.NotFound });
});

test("RecoverFire settles a failed fire with a result, and refuses any other", async () => {
  const { server, fire } = await withDelivery();
  const recover = (fireId) => server.call("RecoverFire", { fireId, result: "by hand" });
  await expect(recover(fire.id)).rejects.toMatchObject({ code: Code.FailedPrecondition });
  await expect(recover("none")).rejects.toMatchObject({ code: Code.NotFound });
  await server.ack([fire], { error: "gone", permanent: true });
  expect((await server.call("GetStatus")).failedFires).toBe(1);
  expect((await recover(fire.id)).fire).toMatchObject({ state: "FIRE_STATE_DONE", result: "by hand" });
});

test("ListFires filters, and pages newest first", async () => {
  const server = await startServer();
  await server.arm(numbered(60));
  await server.arm([expiring("x", T)], { source: "other", topic: "t" });
  await server.ack([(await server.tick(T)).fired[3]]);
  const list = async (request) => claimIds((await server.call("ListFires", request)).fires);
  expect(await list({ topic: "t" })).toEqual(["x"]);
  expect(await list({ source: "s", state: "FIRE_STATE_DONE" })).toEqual(["c3"]);
  const first = await server.call("ListFires", { source: "s" });
  const rest = await list({ source: "s", pageToken: first.nextPageToken });
  expect([first.fires.length, ...claimIds(first.fires), ...rest]).toEqual([
    50,
    ...numbered(60)
      .map(({ id }) => id)
      .reverse(),
  ]);
});

test("Watch shows each change in its topics, and consumes nothing", async () => {
  const server = await startServer();
  const watcher = await server.watch({ topics: ["t"] });
  await server.arm([expiring("elsewhere", T)]);
  await server.arm([expiring("a", T)], { topic: "t" });
  await server.tick(T);
  expect(await watcher.take()).toMatchObject([{ state: "FIRE_STATE_WAITING", deadline: { claimId: "a" } }]);
  await server.ack(await (await server.subscribe({ topics: ["t"] })).take());
  expect((await watcher.take(2)).map((fire) => fire.state)).toEqual(["FIRE_STATE_DELIVERED", "FIRE_STATE_DONE"]);
});

test("an ack with failed is a failure, whatever its error's text", async () => {
  const server = await startServer();
  const subscriber = await server.subscribe();
  await server.arm(["silent", "told", "for good", "empty"].map((id, index) => expiring(id, T + index)));
  await server.tick(T + 9);
  const [silent, told, forGood, empty] = await subscriber.take(4);
  await expect(server.ack([silent], { failed: true, retryAfter: "1s" })).rejects.toThrow(/retryAfter/);
  await server.ack([silent], { failed: true });
  await server.ack([told], { failed: true, error: "why" });
  await server.ack([forGood], { failed: true, permanent: true });
  await server.ack([empty], { error: "" });
  const error = "the handler failed, and gave no message";
  expect(await Promise.all([silent, told, forGood, empty].map(server.fire))).toMatchObject([
    { state: "FIRE_STATE_WAITING", attempt: 1, error },
    { state: "FIRE_STATE_WAITING", attempt: 1, error: "why" },
    { state: "FIRE_STATE_FAILED", error },
    { state: "FIRE_STATE_DONE" },
  ]);
});
