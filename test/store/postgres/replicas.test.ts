import { expect, inject, test, vi } from "vitest";
import { TopicLimit } from "../../../server/engine/topic-limit.js";
import { connect, until } from "../../faults/rig.js";
import { HOUR, hourly, put } from "../../support/jobs.js";
import { claimIds, expiring, startServer, T } from "../../support/server.js";
import { startSidecar } from "../../support/sidecar.js";
import { freshSchema, runSql } from "../../support/stores.js";
import { fire, fireId, insert, update } from "../records.js";
import { hold, open } from "./rig.js";

/** Two servers on the database's clock. */
async function replicas({ hints = true } = {}) {
  const { url } = freshSchema();
  const start = async () => {
    const store = await open(url);
    if (!hints) store.sharing.announce = () => {};
    return startServer({ place: { open: () => store }, clock: store.sharing.clock });
  };
  return [await start(), await start()];
}

test.each([true, false])("a fire reaches a subscriber and a watcher elsewhere (hints: %s)", async (hints) => {
  const [a, b] = await replicas({ hints });
  const [subscriber, here, there] = [await b.subscribe({ maxInFlight: 1 }), await a.watch(), await b.watch()];
  await a.arm([expiring("first", 1), expiring("second", 2)]);
  const first = await subscriber.take();
  // The ack goes through the other replica, and still makes room.
  await a.ack(first);
  const second = await subscriber.take();
  await b.ack(second);
  expect(claimIds([...first, ...second])).toEqual(["first", "second"]);
  for (const watcher of [here, there]) {
    const changes = await watcher.take(6);
    for (const { id } of [...first, ...second]) {
      const states = changes.filter((change) => change.id === id).map(({ state }) => state);
      expect(states).toEqual(["FIRE_STATE_WAITING", "FIRE_STATE_DELIVERED", "FIRE_STATE_DONE"]);
    }
  }
});

test.each([true, false])("a subscriber extends and drains through another replica (hints: %s)", async (hints) => {
  const [a, b] = await replicas({ hints });
  const subscriber = await b.subscribe({ subscriptionId: "leaving", ackTimeout: "60s" });
  await a.arm([expiring("done", 1), expiring("held", 2)]);
  const [done, held] = await subscriber.take(2);
  const fires = [{ fireId: held.id, attempt: 1 }];
  expect(await a.call("Extend", { fires, ackTimeout: "86400s" })).toEqual({ lostFireIds: [] });
  const { wakeAtMs, firedAtMs } = await b.engine.fires.get(held.id);
  expect(wakeAtMs - firedAtMs).toBeGreaterThanOrEqual(86_400_000);
  await a.ack([done]);
  expect(await a.call("Drain", { subscriptionId: "leaving" })).toEqual({ fires });

  await a.ack([held], { retryAfter: "0s" });
  await b.engine.dispatcher.poll();
  expect(await b.fire(held)).toMatchObject({ state: "FIRE_STATE_WAITING", attempt: 0 });
  expect(await (await a.subscribe()).take()).toMatchObject([{ id: held.id, attempt: 1 }]);
  expect((await a.engine.transactor.store.listMarks("drain", { limit: 9 })).records).toEqual([]);
});

test("a replica that stops keeps its store open for a Drain that it is answering", async () => {
  const [, b] = await replicas();
  await b.subscribe();
  const { store } = b.engine.transactor;
  const listMarks = store.listMarks.bind(store);
  const [settled, close] = [vi.spyOn(b.engine.drains, "settled"), vi.spyOn(store, "close")];
  // The reading is slow enough for the stop to catch up with it.
  vi.spyOn(store, "listMarks").mockImplementationOnce(async (...request) => {
    await until(() => settled.mock.calls.length + close.mock.calls.length > 0);
    return listMarks(...request);
  });
  const [closings] = await Promise.all([b.engine.drains.answer().then(() => close.mock.calls.length), b.stop()]);
  expect(closings).toBe(0);
});

test("a token's limit holds for a Drain that another replica answers", async () => {
  const [a, b] = await replicas();
  const subscriber = await b.subscribe({ subscriptionId: "theirs" });
  await expect(a.engine.drains.drain("theirs", new TopicLimit(["mine"]))).rejects.toMatchObject({ code: "not_found" });
  await a.arm([expiring("c", 1)]);
  expect(claimIds(await subscriber.take())).toEqual(["c"]);
});

test("a pause waits for the deliveries under way, and holds on another replica's ticks and rounds", async () => {
  const [a, b] = await replicas();
  const subscriber = await b.subscribe();
  const delivery = await hold(b.engine.transactor.store, (t) => t.shareTopicControls());
  const pausing = a.call("PauseTopic", { topic: "mail" });
  const waiters = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 2 AND NOT granted";
  await until(async () => (await runSql(inject("postgresUrl"), waiters)).length > 0);
  await delivery.commit();
  await pausing;
  await b.arm([expiring("held", 1)], { topic: "mail" });
  await b.arm([expiring("free", 2)]);
  expect(claimIds(await subscriber.take())).toEqual(["free"]);
  await b.engine.subscribers.renew();
  expect(await a.engine.topics.describe("mail")).toMatchObject({ waiting: 1, delivered: 0, subscribers: 1 });
  await a.call("ResumeTopic", { topic: "mail" });
  expect(claimIds(await subscriber.take())).toEqual(["held"]);
  await b.stop();
  expect(await a.engine.topics.describe("mail")).toMatchObject({ subscribers: 0 });
});

test("replicas share a topic's fires in flight and its rate", async () => {
  const servers = await replicas();
  await servers[0].call("LimitTopic", { topic: "deadlines", maxInFlight: 3, rate: { count: 40, per: "3600s" } });
  let [held, mostHeld, done] = [0, 0, 0];
  const work = async (server) => {
    const subscriber = await server.engine.targets.subscribe({ maxInFlight: 2 });
    for (let fires = await subscriber.next(); fires; fires = await subscriber.next()) {
      held += fires.length;
      mostHeld = Math.max(mostHeld, held, (await server.engine.topics.describe("deadlines")).delivered);
      held -= fires.length;
      await server.ack(fires);
      done += fires.length;
    }
  };
  for (const server of [...servers, ...servers]) work(server);
  await servers[0].arm(Array.from({ length: 60 }, (_, index) => expiring(`c${index}`, 1)));
  await vi.waitUntil(() => done >= 40, 60_000);
  for (const { engine } of servers) await engine.dispatcher.poll().then(() => engine.dispatcher.settled());
  expect(await servers[1].engine.topics.describe("deadlines")).toMatchObject({ waiting: 20, delivered: 0 });
  expect(mostHeld).toBe(3);
});

test("a simulation is answered by a subscriber elsewhere", async () => {
  const [a, b] = await replicas();
  const subscriber = await b.subscribe({ dryRuns: true });
  await put(a, hourly());
  const simulated = a.call("SimulateJob", { id: "report" });
  await b.ack(await subscriber.take(), { result: "would do" });
  expect((await simulated).fire).toMatchObject({ state: "FIRE_STATE_DONE", result: "would do" });
});

test("a dead replica's deliveries return when their ack timeout passes", async () => {
  const { url } = freshSchema();
  const doomed = await startSidecar({ store: url });
  const client = connect(doomed.address);
  const stream = client.fires.subscribe({ ackTimeout: { seconds: 2n } })[Symbol.asyncIterator]();
  await stream.next();
  const store = await open(url);
  const survivor = await startServer({ place: { open: () => store }, clock: store.sharing.clock });
  await survivor.arm([expiring("c", 1)]);
  const [{ id }] = (await stream.next()).value.fires;
  const [{ wakeAtMs }] = await store.readFires([id]);
  await doomed.stop("SIGKILL");
  expect(await (await survivor.subscribe()).take()).toMatchObject([{ id, attempt: 2 }]);
  expect(store.sharing.clock.nowMs()).toBeGreaterThanOrEqual(wakeAtMs);
});

test("a manual tick does not pass over a job whose fire it is delivering again", async () => {
  const server = await startServer();
  await put(server, hourly({ maxAttempts: 100 }));
  await server.subscribe();
  for (let hour = 1; hour <= 30; hour++) {
    expect((await server.tick(T + hour * HOUR)).fired).toHaveLength(1);
    await server.engine.dispatcher.settled();
  }
});

test("time is the database's, and never ahead of it", async () => {
  const { url, sql } = freshSchema();
  const databaseMs = async () => (await sql("SELECT extract(epoch FROM clock_timestamp())::float8 * 1000 AS ms"))[0].ms;
  const startMs = Math.floor(await databaseMs());
  const wrongClock = vi.spyOn(Date, "now").mockReturnValue(T);
  const nowMs = (await open(url)).sharing.clock.nowMs();
  wrongClock.mockRestore();
  expect(nowMs).toBeGreaterThanOrEqual(startMs);
  expect(nowMs).toBeLessThanOrEqual(await databaseMs());
});

test("a hint reaches the others, and not its sender", async () => {
  const { url } = freshSchema();
  const [a, b] = [await open(url), await open(url)];
  const heard = new Set();
  a.sharing.onHint((hint) => heard.add(`a ${hint}`));
  b.sharing.onHint((hint) => heard.add(`b ${hint}`));
  await until(() => {
    a.sharing.announce("backlog");
    b.sharing.announce("room");
    return heard.has("a room") && heard.has("b backlog");
  });
  expect(heard.size).toBe(2);
});

test("news is written only while it is followed, and a follower misses none or is told", async () => {
  const { url, sql } = freshSchema();
  const [a, b] = [await open(url), await open(url)];
  await insert(a, { fires: [fire(fireId(1))] });
  const unaware = await hold(a, async () => {});
  const seen = [];
  const gaps = [];
  const following = b.sharing.followFires(
    (fires) => seen.push(...fires.map(({ id }) => id)),
    (error) => gaps.push(error),
  );
  await until(async () => (await sql("SELECT FROM followers")).length > 0);
  expect(await Promise.race([following, b.readCounts().then(() => "not live")])).toBe("not live");
  await unaware.commit({ fires: [{ after: fire(fireId(2)) }] });
  await following;
  expect(await sql("SELECT FROM fire_news")).toEqual([]);

  // The transaction that began first commits last.
  const slow = await hold(a, (t) => t.lockFires([fireId(1)]));
  await insert(a, { fires: [fire(fireId(3))] });
  await until(() => seen.length === 1);
  await slow.commit({ fires: [{ before: slow.answer[0], after: { ...slow.answer[0], error: "late" } }] });
  await update(
    b,
    "fires",
    (t) => t.lockFires([fireId(1)]),
    (before) => ({ ...before, error: "own" }),
  );
  expect(seen).toEqual([fireId(3), fireId(1)]);

  await sql("DELETE FROM followers");
  await until(() => gaps.length === 1);
});
