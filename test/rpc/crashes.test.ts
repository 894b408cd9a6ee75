import { expect, test } from "vitest";
import { HOUR, hourly, put } from "../support/jobs.js";
import { expiring, startServer, T } from "../support/server.js";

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
  expect(first.keys.at(-1)).toBe("cd66ef1590faabcc317f110dbd1207ab");

  const { server } = first;
  for (let n = 0; n < 2; n++) await server.call("RunJob", { id: "report" });
  await server.call("StartBatch", { jobId: "report", count: 2, interval: "1s" });
  for (const ms of [0, 1000]) await server.tick(T + 2 * HOUR + ms);
  expect(new Set((await inState(server, "WAITING")).map((fire) => fire.idempotencyKey)).size).toBe(9);
});
