import { describe, expect, test } from "vitest";
import { HOUR, hourly, put } from "../support/jobs.js";
import { claimIds, expiring, startServer, T } from "../support/server.js";

const inState = async (server, state) =>
  (await server.call("ListFires", { state: `FIRE_STATE_${state}`, pageSize: 1000 })).fires;

/** A worker that takes its fires one by one, dies on the culprit and is restarted, until every fire has finished. */
async function work(server, isCulprit) {
  const { dispatcher, fires } = server.engine;
  let stream = dispatcher.subscribe({});
  for (await dispatcher.settled(); stream.held.size > 0; await dispatcher.settled()) {
    const queue = await stream.next();
    const culpritAt = queue.findIndex(isCulprit);
    await fires.ack((culpritAt < 0 ? queue : queue.slice(0, culpritAt)).map(({ id }) => ({ fireId: id })));
    if (culpritAt < 0) continue;
    stream.close();
    await dispatcher.settled();
    stream = dispatcher.subscribe({});
  }
}

test("a deadline that crashes its worker is the only one to fail", async () => {
  const server = await startServer();
  await server.arm(Array.from({ length: 151 }, (_, n) => expiring(`c${n}`, T + n)));
  await server.tick(T + HOUR, { maxBatch: 1000 });
  await work(server, (fire) => fire.deadline.claimId === "c5");
  expect(await inState(server, "FAILED")).toMatchObject([{ attempt: 20, deadline: { claimId: "c5" } }]);
  expect(await inState(server, "DONE")).toHaveLength(150);
});

test.each([1, 2, 3])("with %i attempts each, a job that crashes its worker fails no other", async (maxAttempts) => {
  const server = await startServer();
  for (const id of "abcdef") await put(server, hourly({ id, maxAttempts }));
  await server.tick(T + HOUR);
  await work(server, (fire) => fire.job.id === "b");
  expect(await inState(server, "FAILED")).toMatchObject([{ attempt: maxAttempts, job: { id: "b" } }]);
  expect(await inState(server, "DONE")).toHaveLength(5);
});

test("a subscriber holds no more at-most-once fires than it can start", async () => {
  const server = await startServer();
  for (const id of "abcde") await put(server, hourly({ id, maxAttempts: 1 }));
  const stream = await server.subscribe({ concurrency: 3 });
  await server.tick(T + HOUR);
  const [first] = await stream.take(3);
  await server.engine.dispatcher.settled();
  expect(await inState(server, "WAITING")).toHaveLength(2);
  await server.ack([first]);
  expect(await stream.take()).toMatchObject([{ job: { id: "d" } }]);
});

describe("a suspect", () => {
  test("is cleared by asking to be tried later", async () => {
    const server = await startServer();
    const { dispatcher } = server.engine;
    await server.arm([expiring("suspect", T), expiring("long", T + 1), expiring("young", T + 2000)]);
    await server.tick(T);
    for (let crashes = 0; crashes < 2; crashes++) {
      const lost = dispatcher.subscribe({});
      await lost.next();
      lost.close();
      await dispatcher.settled();
    }
    const stream = await server.subscribe({ concurrency: 10, ackTimeout: "86400s" });
    await server.ack(await stream.take(), { retryAfter: "1s" });
    await server.tick(T + 1);
    await stream.take();
    await server.tick(T + 2000);
    expect(claimIds(await stream.take(2))).toEqual(["suspect", "young"]);
  });

  test("steps aside for younger fires while no subscriber comes free, and is delivered once one does", async () => {
    const server = await startServer();
    const { dispatcher } = server.engine;
    await server.arm([expiring("long", T), expiring("suspect", T + 1), expiring("young", T + 3000)]);
    await server.tick(T);
    const stream = await server.subscribe({ concurrency: 10, ackTimeout: "1s" });
    const [long] = await stream.take();
    await server.call("Extend", { fires: [{ fireId: long.id }], ackTimeout: "86400s" });
    for (const ms of [1, 1001]) {
      await server.tick(T + ms);
      expect(claimIds(await stream.take())).toEqual(["suspect"]);
    }
    for (const ms of [2001, 3000]) await server.tick(T + ms);
    await dispatcher.settled();
    expect(claimIds(await inState(server, "WAITING"))).toEqual(["young", "suspect"]);
    await server.tick(T + 12_001);
    await server.ack([long, ...(await stream.take())]);
    expect(await inState(server, "WAITING")).toMatchObject([{ retryAt: "2030-01-01T00:00:52.001Z" }]);
    await server.tick(T + 52_001);
    expect(claimIds(await stream.take())).toEqual(["suspect"]);
  });
});

test("an error that comes after the last attempt timed out is kept, with its result", async () => {
  const server = await startServer();
  await put(server, hourly({ maxAttempts: 1, maxRuns: 1 }));
  const stream = await server.subscribe();
  await server.tick(T + HOUR);
  const [fire] = await stream.take();
  await server.tick(T + 2 * HOUR);
  await server.ack([fire], { error: "exit 3", result: { exitCode: 3 } });
  expect(await server.fire(fire)).toMatchObject({
    state: "FIRE_STATE_FAILED",
    error: "exit 3",
    result: { exitCode: 3 },
  });
});

test("a recovery that is sent twice does not run a fire twice, even if it has failed again in between", async () => {
  const server = await startServer();
  await put(server, hourly({ maxAttempts: 1 }));
  const stream = await server.subscribe();
  await server.tick(T + HOUR);
  const [fire] = await stream.take();
  await server.ack([fire], { error: "no" });
  const recover = () => server.call("RecoverFire", { fireId: fire.id, expectedAttempt: 1 });
  await recover();
  await server.ack(await stream.take(), { error: "no" });
  await expect(recover()).rejects.toThrow("has failed at attempt 2");
});

test("stopping the server makes no fire a suspect", async () => {
  let server = await startServer();
  await server.arm([expiring("a", T), expiring("b", T)]);
  await server.tick(T);
  for (const attempt of [1, 2, 3, 4]) {
    expect(await (await server.subscribe()).take(2)).toMatchObject([{ attempt }, { attempt }]);
    server = await server.restart(T);
  }
});

test("an occurrence has the same idempotency key in any store, and no other has it", async () => {
  async function keys() {
    const server = await startServer();
    await server.arm([expiring("a", T + HOUR), expiring("b", T + HOUR)]);
    await put(server, hourly({ catchUp: "CATCH_UP_ALL" }));
    await server.call("RunJob", { id: "report", requestId: "r" });
    await server.tick(T + 2 * HOUR);
    return { server, keys: (await inState(server, "WAITING")).map((fire) => fire.idempotencyKey) };
  }
  const [first, second] = [await keys(), await keys()];
  expect(second.keys).toEqual(first.keys);
  // Users store these, so they must stay the same in every release.
  expect(first.keys.at(-1)).toBe("a82c1e12ca9e4a424f72bf405414657a");

  const { server } = first;
  for (let n = 0; n < 2; n++) await server.call("RunJob", { id: "report" });
  await server.call("StartBatch", { jobId: "report", count: 2, interval: "1s" });
  for (const ms of [0, 1000]) await server.tick(T + 2 * HOUR + ms);
  expect(new Set((await inState(server, "WAITING")).map((fire) => fire.idempotencyKey)).size).toBe(9);
});
