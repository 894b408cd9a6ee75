import { describe, expect, inject, onTestFinished, test } from "vitest";
import { createScheduler } from "../../host/embed/scheduler.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { DAY, HOUR, MINUTE } from "../support/jobs.js";
import { expiring, iso, startServer, T } from "../support/server.js";
import { freshStore } from "../support/stores.js";

const alerts = { topic: "ops", afterMs: 15 * MINUTE };
const start = (options = {}) => startServer({ alerts, ...options });
const nowOf = (server) => server.engine.transactor.clock.nowMs();

let claims = 0;
/** Makes one fire on each of the topics. */
async function fire(server, topics, atMs = nowOf(server)) {
  await Promise.all(topics.map((topic) => server.arm([expiring(`c${claims++}`, atMs)], { topic })));
  return (await server.tick(atMs, { maxBatch: 1000 })).fired;
}

async function fail(server, topics, atMs, error = "down") {
  const fires = await fire(server, topics, atMs);
  await server.ack(fires, { error, permanent: true });
  return fires;
}

/** Lets time pass, and gives the alerts that wait, oldest first, after answering them with `outcome`, if any. */
async function alertsAt(server, atMs, outcome = {}) {
  await server.tick(atMs);
  const { fires } = await server.call("ListFires", { topic: "ops", state: "FIRE_STATE_WAITING" });
  if (outcome) await server.ack(fires, outcome);
  return fires.reverse().map(({ deadline, firedAt }) => ({ ...deadline.payload, atMs: Date.parse(firedAt) - T }));
}

describe("failures", () => {
  test("the first is reported at once, with the command to run", async () => {
    const server = await start();
    const [{ id }] = await fail(server, ["mail"], T, "status 503");
    expect(await alertsAt(server, T)).toEqual([
      {
        text: `Tocsin: 1 fire failed on \`mail\`, at 2030-01-01 00:00 UTC.\n• 1 × \`status 503\`\nNext: \`tocsin fires ${id}\``,
        kind: "failures",
        command: `tocsin fires ${id}`,
        count: 1,
        firstFailedAt: iso(T),
        lastFailedAt: iso(T),
        topics: [{ topic: "mail", count: 1 }],
        errors: [{ errorGroup: expect.any(String), error: "status 503", fireId: id, count: 1 }],
        atMs: 0,
      },
    ]);
    expect(await alertsAt(server, T + DAY)).toEqual([]);
  });

  test.each([
    ["one topic", () => "mail"],
    ["as many topics", (n) => `topic-${n}`],
  ])("an hour of them on %s makes four alerts, and a later one is prompt again", async (_, topicOf) => {
    const server = await start();
    const raised = [];
    for (const minute of [0, 1, 2, 10, 11, 12, 30, 59, 70, 71]) {
      const topics = Array.from({ length: 11 }, (_, n) => topicOf(minute * 11 + n));
      if (minute < 60) await fail(server, topics, T + minute * MINUTE, `order ${minute} was refused`);
      raised.push(...(await alertsAt(server, T + minute * MINUTE)));
    }
    const summary = raised.map(({ atMs, count, errors }) => [atMs / MINUTE, count, errors.length]);
    expect(summary).toEqual([
      [0, 11, 1],
      [1, 11, 1],
      [11, 22, 1],
      [71, 44, 1],
    ]);
    await fail(server, ["mail"], T + 3 * HOUR);
    expect(await alertsAt(server, T + 3 * HOUR)).toMatchObject([{ count: 1 }]);
  });

  test("a noisy topic holds back another's first failure for ten minutes at most", async () => {
    const server = await start();
    for (const minute of [0, 1, 11]) {
      await fail(server, ["noisy"], T + minute * MINUTE);
      expect(await alertsAt(server, T + minute * MINUTE)).toHaveLength(1);
    }
    await fail(server, ["noisy"], T + 12 * MINUTE);
    expect(await alertsAt(server, T + 30 * MINUTE)).toEqual([]);
    await fail(server, ["billing"], T + 30 * MINUTE);
    expect(await alertsAt(server, T + 30 * MINUTE)).toMatchObject([{ count: 2, command: "tocsin failures" }]);
  });

  test("they and the pace outlast a restart", async () => {
    const first = await start();
    await fail(first, ["mail"], T);
    await alertsAt(first, T);
    await fail(first, ["mail", "mail"], T + 1000);
    const server = await first.restart(T + 2000);
    expect(await alertsAt(server, T + MINUTE - 1)).toEqual([]);
    expect(await alertsAt(server, T + MINUTE)).toMatchObject([{ count: 2, command: "tocsin failures --topic mail" }]);
  });

  test.skipIf(inject("postgresUrl"))("one that a crash causes is reported after it", async () => {
    const place = await freshStore();
    const store = await place.open();
    const engine = await Engine.start({ store, clock: new ManualClock(T), alerts, onError() {} });
    const subscriber = await engine.targets.subscribe({ topics: ["target:dump"] }, [{ name: "dump", kind: "command" }]);
    await engine.deadlines.arm({
      topic: "target:dump",
      bundles: [{ source: "s", claims: [{ id: "a", ttlSeconds: 0 }] }],
    });
    await engine.tick({});
    expect(await subscriber.next()).toHaveLength(1);
    await store.close();
    const [alert] = await alertsAt(await start({ place }), T);
    expect(alert.errors[0].error).toContain("the server stopped");
  });

  test("users' text becomes no mention, markup or shell word", async () => {
    const server = await start();
    const text = "` <!channel> @here\n# *x* [a](https://example.com) \u202e$(id)";
    await fail(server, [text, text], T, text);
    const [alert] = await alertsAt(server, T);
    const shown = "`' ‹!channel› ＠here # *x* [a](https[:]//example.com) $(id)`";
    expect(alert.text.split("\n")).toEqual([
      `Tocsin: 2 fires failed on ${shown}, at 2030-01-01 00:00 UTC.`,
      `• 2 × ${shown}`,
      "Next: `tocsin failures`",
    ]);
    expect(alert).toMatchObject({ topics: [{ topic: text }], errors: [{ error: text }] });
  });

  test("without an alert topic nothing is kept of them", async () => {
    const first = await startServer();
    await fail(first, ["mail"], T);
    await first.stop();
    expect(await alertsAt(await start({ place: first.place }), T)).toEqual([]);
  });
});

describe("the alert topic", () => {
  test("raises no alert, whatever fails or waits on it", async () => {
    const server = await start();
    await fail(server, ["mail"], T);
    await alertsAt(server, T, { error: "the chat is down", permanent: true });
    await fail(server, ["ops"], T + HOUR);
    await fire(server, ["ops"]);
    await server.tick(T + 2 * DAY);
    expect((await server.call("ListFires", { source: "tocsin:alerts" })).fires).toHaveLength(1);
  });

  test("holds five alerts that nobody takes, and the next has all that happened since", async () => {
    const server = await start();
    for (let day = 0; day < 9; day++) {
      await fail(server, ["mail"], T + day * DAY);
      expect(await alertsAt(server, T + day * DAY, null)).toHaveLength(Math.min(day + 1, 5));
    }
    await alertsAt(server, T + 9 * DAY);
    expect(await alertsAt(server, T + 9 * DAY)).toMatchObject([{ count: 4 }]);
  });

  test("keeps one failed alert, whose failures go into the next", async () => {
    const server = await start();
    for (let day = 0; day < 3; day++) {
      await fail(server, ["mail"], T + day * DAY);
      const raised = await alertsAt(server, T + day * DAY, { error: "the chat is down", permanent: true });
      expect(raised).toMatchObject([{ count: day + 1, firstFailedAt: iso(T) }]);
    }
    expect((await server.call("ListFires", { topic: "ops", state: "FIRE_STATE_FAILED" })).fires).toHaveLength(1);
  });
});

describe("waiting", () => {
  test("is reported when it is too long, and then every six hours, also through a restart", async () => {
    const first = await start();
    await fire(first, ["mail", "mail"], T);
    expect(await alertsAt(first, T + 15 * MINUTE - 1)).toEqual([]);
    expect(await alertsAt(first, T + 15 * MINUTE)).toMatchObject([
      {
        text: expect.stringContaining("• `mail`: 2 waiting, for 15m\n"),
        kind: "waiting",
        topicCount: 1,
        topics: [{ topic: "mail", waiting: 2, waitingSince: iso(T), paused: false }],
      },
    ]);
    const server = await first.restart(T + HOUR);
    expect(await alertsAt(server, T + 6 * HOUR)).toEqual([]);
    expect(await alertsAt(server, T + 6 * HOUR + 15 * MINUTE)).toHaveLength(1);
  });

  test("of many topics makes one alert, and another topic is news", async () => {
    const server = await start();
    await fire(
      server,
      Array.from({ length: 120 }, (_, n) => `t${n}`),
      T,
    );
    await fire(server, ["late"], T + 5 * MINUTE);
    expect(await alertsAt(server, T + 15 * MINUTE)).toMatchObject([{ topicCount: 120 }]);
    expect(await alertsAt(server, T + 19 * MINUTE)).toEqual([]);
    expect((await alertsAt(server, T + 20 * MINUTE))[0].topics[0].topic).toBe("late");
  });

  test("leaves out a backoff, which hides no fire behind it", async () => {
    const server = await start();
    await server.ack(await fire(server, ["mail", "sms"], T), { error: "later", backoff: "7200s" });
    await fire(server, ["sms"], T + HOUR);
    expect(await alertsAt(server, T + HOUR)).toEqual([]);
    expect(await alertsAt(server, T + HOUR + 15 * MINUTE)).toMatchObject([{ topics: [{ topic: "sms" }] }]);
  });

  test("leaves a paused topic alone for a day, and gives it time to drain", async () => {
    const server = await start();
    await fire(server, ["forgotten", "resumed"], T);
    for (const topic of ["forgotten", "resumed"]) await server.engine.topics.pause(topic);
    expect(await alertsAt(server, T + HOUR)).toEqual([]);
    await server.engine.topics.resume("resumed");
    expect(await alertsAt(server, T + HOUR)).toEqual([]);
    expect(await alertsAt(server, T + HOUR + 15 * MINUTE)).toMatchObject([{ topics: [{ topic: "resumed" }] }]);
    await server.ack((await server.call("ListFires", { topic: "resumed" })).fires);
    expect(await alertsAt(server, T + DAY - 1)).toEqual([]);
    expect(await alertsAt(server, T + DAY)).toMatchObject([
      { command: "tocsin topic resume forgotten", topics: [{ topic: "forgotten", paused: true }] },
    ]);
  });

  test("counts a recovered fire from its recovery", async () => {
    const server = await start();
    const [{ id }] = await fail(server, ["mail"], T);
    await alertsAt(server, T + DAY);
    await server.call("RecoverFire", { fireId: id });
    expect(await alertsAt(server, T + DAY)).toEqual([]);
    expect(await alertsAt(server, T + DAY + 15 * MINUTE)).toMatchObject([{ topics: [{ waitingSince: iso(T + DAY) }] }]);
  });
});

test.runIf(inject("postgresUrl"))("replicas report each failure and each wait once", async () => {
  const one = await start();
  const replicas = [one, await start({ place: one.place }), await start({ place: one.place })];
  await fire(one, ["stuck"], T);
  const raised = [];
  for (const atMs of [T, T + MINUTE, T + 20 * MINUTE]) {
    const fires = await fire(one, Array(12).fill("mail"), atMs);
    await Promise.all(fires.map((fire, n) => replicas[n % 3].ack([fire], { error: "down", permanent: true })));
    await Promise.all(replicas.map((replica) => replica.tick(atMs)));
    raised.push(...(await alertsAt(one, atMs)));
  }
  await fire(one, ["stuck too"]);
  await Promise.all(replicas.map((replica) => replica.tick(T + 35 * MINUTE)));
  raised.push(...(await alertsAt(one, T + 35 * MINUTE)));
  const countsOf = (kind) => raised.filter((alert) => alert.kind === kind).map((one) => one.count ?? one.topicCount);
  expect([countsOf("failures"), countsOf("waiting")]).toEqual([
    [12, 12, 12],
    [1, 2],
  ]);
});

describe("createScheduler", () => {
  test("gives its trigger the alerts as a manual clock advances", async () => {
    const clock = new ManualClock(T);
    const seen = [];
    const trigger = () => void seen.push(clock.nowMs() - T);
    const options = { store: "memory", clock, trigger, topics: ["ops"], alertTopic: "ops", alertAfter: "5m" };
    const scheduler = await createScheduler(options);
    onTestFinished(() => scheduler.close());
    await scheduler.arm({ source: "s", claims: [{ id: "a", ttlSeconds: 60 }] });
    await clock.advance("7h");
    expect(seen).toEqual([6 * MINUTE, 6 * HOUR + 6 * MINUTE]);
  });

  test.each([
    [{ alertAfter: "5m" }, "alertAfter: goes with alertTopic"],
    [{ alertTopic: "" }, "alertTopic: is empty"],
    [{ alertTopic: true }, "alertTopic: is not text"],
    [{ alertTopic: "ops", alertAfter: 0 }, "alertAfter: 0 ms is out of range"],
  ])("refuses %j", async (options, message) => {
    await expect(createScheduler({ store: "memory", ...options })).rejects.toThrow(message);
  });
});
