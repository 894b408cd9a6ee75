import { Code } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { systemClock } from "../../server/engine/clock.js";
import { HOUR, hourly, put } from "../support/jobs.js";
import { claimIds, expiring, iso, startServer, T } from "../support/server.js";

/** Arms deadlines named after their topic: `a0`, `a1`, … */
function arm(server, topic, length, atMs = T) {
  const claims = Array.from({ length }, (_, index) => expiring(`${topic}${index}`, atMs + index));
  return server.arm(claims, { topic, source: `${topic} ${atMs}` });
}

async function describeTopic({ engine }, topic) {
  await engine.dispatcher.settled();
  return engine.topics.describe(topic);
}

test("a paused topic's fires wait, through a restart and a tick that delivers, and then go out in order", async () => {
  const first = await startServer();
  const { topic } = await first.call("PauseTopic", { topic: "a" });
  expect(topic).toMatchObject({ paused: true, pausedAt: "2030-01-01T00:00:00Z" });
  const server = await first.restart(T + 10);
  expect(await server.call("PauseTopic", { topic: "a" })).toEqual({ topic });
  const subscriber = await server.subscribe();
  await arm(server, "a", 3);
  await arm(server, "b", 1);
  await server.engine.tickAndAssign(100);
  expect(claimIds(await subscriber.take())).toEqual(["b0"]);
  expect(await describeTopic(server, "a")).toMatchObject({ waiting: 3, delivered: 0, oldestWaitingAtMs: T + 10 });
  await server.call("ResumeTopic", { topic: "a" });
  expect(claimIds(await subscriber.take(3))).toEqual(["a0", "a1", "a2"]);
});

test("a dry run passes a pause, and a job's late fire is skipped at the resume", async () => {
  const server = await startServer();
  const subscriber = await server.subscribe({ dryRuns: true });
  await put(server, hourly({ catchUp: "CATCH_UP_SKIP" }));
  await server.call("PauseTopic", { topic: "jobs" });
  const [made] = (await server.tick(T + HOUR)).fired;
  const simulated = server.call("SimulateJob", { id: "report" });
  await server.ack(await subscriber.take());
  expect((await simulated).fire.state).toBe("FIRE_STATE_DONE");
  await server.tick(T + 1.5 * HOUR);
  expect((await server.fire(made)).state).toBe("FIRE_STATE_WAITING");
  await server.call("ResumeTopic", { topic: "jobs" });
  expect((await server.fire(made)).skipReason).toBe("SKIP_REASON_LATE");
});

test("subscribers of different queues together hold no more than the topic's limit", async () => {
  const server = await startServer({ at: T + 10 });
  await server.call("LimitTopic", { topic: "a", maxInFlight: 2 });
  const subscriber = await server.subscribe({ topics: ["a"], maxInFlight: 1 });
  await arm(server, "a", 6);
  await server.engine.tickAndAssign(100);
  const held = await subscriber.take();
  await server.subscribe();
  expect(await describeTopic(server, "a")).toMatchObject({ waiting: 4, delivered: 2 });
  await server.ack(held);
  expect(await describeTopic(server, "a")).toMatchObject({ waiting: 3, delivered: 2 });
  await server.call("LimitTopic", { topic: "a", maxInFlight: 0 });
  expect(await describeTopic(server, "a")).toMatchObject({ waiting: 0, delivered: 5, maxInFlight: undefined });
});

test("a rate holds for every span, through a restart, and a tick says when its allowance returns", async () => {
  const first = await startServer();
  await first.call("LimitTopic", { topic: "a", rate: { count: 3, per: "10s" } });
  const subscriber = await first.subscribe();
  await arm(first, "a", 1);
  await arm(first, "a", 9, T + 8000);
  await first.tick(T);
  await first.ack(await subscriber.take());
  await first.tick(T + 9000);
  await first.ack(await subscriber.take(2));
  const server = await first.restart(T + 9500);
  await server.subscribe();
  const deliveredAt = async (atMs) => {
    const { nextAtMs } = await server.engine.tick({ nowMs: T + atMs });
    return [(await describeTopic(server, "a")).delivered, nextAtMs - T];
  };
  expect(await deliveredAt(9999)).toEqual([0, 10_000]);
  expect(await deliveredAt(10_000)).toEqual([1, 19_000]);
  expect(await deliveredAt(19_000)).toEqual([3, 20_000]);
});

test("on the real clock a rate-limited topic wakes by itself", async () => {
  const server = await startServer({ clock: systemClock });
  await server.call("LimitTopic", { topic: "a", rate: { count: 2, per: "0.02s" } });
  const subscriber = await server.subscribe();
  await arm(server, "a", 8, 1);
  expect(claimIds(await subscriber.take(8))).toEqual(["a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"]);
});

test.each([[[]], [["a", "b", "c"]]])("topics take turns, oldest first within each (topics: %j)", async (topics) => {
  const server = await startServer();
  await arm(server, "a", 50);
  await arm(server, "b", 2, T + 100);
  await arm(server, "c", 1, T + 200);
  await server.tick(T + 300);
  const subscriber = await server.subscribe({ topics, maxInFlight: 1 });
  const seen = [];
  while (seen.length < 7) {
    seen.push(...(await subscriber.take()));
    await server.ack(seen.slice(-1));
  }
  expect(claimIds(seen)).toEqual(["a0", "b0", "c0", "a1", "b1", "a2", "a3"]);
});

test("a fire that needs a free slot is not starved by another topic's backlog", async () => {
  const server = await startServer();
  await arm(server, "a", 50);
  await server.tick(T + 100);
  const subscriber = await server.subscribe({ maxInFlight: 4 });
  const held = await subscriber.take(4);
  await put(server, hourly({ maxAttempts: 1 }));
  const { fire } = await server.call("RunJob", { id: "report" });
  for (let acks = 0; acks < 6 && (await server.fire(fire)).state === "FIRE_STATE_WAITING"; acks++) {
    const { fires } = await server.call("ListFires", { state: "FIRE_STATE_DELIVERED" });
    await server.ack(acks === 0 ? held.slice(0, 1) : fires.slice(-1));
  }
  expect((await server.fire(fire)).state).toBe("FIRE_STATE_DELIVERED");
});

test("a round that can take everything goes by id, however unequal the topics", async () => {
  const server = await startServer();
  await arm(server, "b", 7);
  await arm(server, "a", 1, T + 100);
  await arm(server, "b", 2, T + 200);
  const { fired } = await server.tick(T + 300);
  const subscriber = await server.subscribe({ maxInFlight: 10 });
  expect(claimIds(await subscriber.take(10))).toEqual(claimIds(fired));
});

test("ListTopics pages through topics with fires, controls or subscribers, and counts a fire that backs off", async () => {
  const server = await startServer();
  await arm(server, "é", 1);
  await arm(server, "😀", 1);
  await arm(server, "é", 1, T + 5);
  await server.ack((await server.tick(T)).fired, { error: "busy" });
  await server.tick(T + 5);
  await server.call("LimitTopic", { topic: "\uffff", maxInFlight: 4 });
  await server.call("LimitTopic", { topic: "\uffff", rate: { count: 2 } });
  await server.call("PauseTopic", { topic: "gone" });
  await server.call("ResumeTopic", { topic: "gone" });
  await server.subscribe({ topics: ["idle"] });
  for (const pageSize of [1, 3, 50]) {
    const topics = [];
    for (let page = {}; page.nextPageToken !== ""; topics.push(...page.topics)) {
      page = await server.call("ListTopics", { pageSize, pageToken: page.nextPageToken ?? "" });
    }
    expect(topics).toMatchObject([
      { topic: "idle", subscribers: 1 },
      { topic: "é", waiting: 2, subscribers: 0, oldestWaitingAt: iso(T).replace(".000", "") },
      { topic: "\uffff", maxInFlight: 4, rate: { count: 2, per: "1s" } },
      { topic: "😀", waiting: 1 },
    ]);
  }
});

test.each([
  ["PauseTopic", {}, /^topic: is empty/],
  ["LimitTopic", { topic: "a" }, /both are missing/],
  ["LimitTopic", { topic: "a", maxInFlight: -1 }, /^maxInFlight: /],
  ["LimitTopic", { topic: "a", rate: { count: -1 } }, /^rate.count: /],
  ["LimitTopic", { topic: "a", rate: { count: 1, per: "-1s" } }, /^rate.per: /],
])("%s refuses %j", async (name, request, message) => {
  const server = await startServer();
  const error = { code: Code.InvalidArgument, rawMessage: expect.stringMatching(message) };
  await expect(server.call(name, request)).rejects.toMatchObject(error);
  expect((await server.call("ListTopics")).topics).toEqual([]);
});
