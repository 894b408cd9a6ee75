import { expect, test, vi } from "vitest";
import { Backlogs } from "../../server/engine/alerts/backlogs.js";
import { takeCensus } from "../../server/engine/overview/census.js";
import { MAX_TOPICS_READ } from "../../server/engine/store.js";
import { TopicLimit } from "../../server/engine/topic-limit.js";
import { Metrics } from "../../server/rpc/metrics/index.js";
import { MAX_TOPIC_LABELS } from "../../server/rpc/metrics/topic-labels.js";
import { fire, fireId, insert, times } from "../store/records.js";
import { samplesOf } from "../support/probes.js";
import { startServer, T } from "../support/server.js";

const TOPICS = 2 * MAX_TOPICS_READ + 100;
const topicAt = (index) => `t${String(index).padStart(4, "0")}`;

/** A waiting fire on each topic. Those of the last topics by name are the oldest. */
async function start() {
  const server = await startServer();
  const { store } = server.engine.transactor;
  const fires = times(TOPICS, (index) => {
    const page = index >> 6;
    return fire(fireId(page + 1, index & 63), {
      topic: topicAt(TOPICS - 1 - index),
      firedAtMs: T - 60_000 + page * 1000,
    });
  });
  await insert(store, { fires });
  const readCounts = vi.spyOn(store, "readCounts");
  const mostTopicsRead = () => Math.max(...readCounts.mock.settledResults.map(({ value }) => value.topics.length));
  return { server, store, mostTopicsRead };
}

test("status, metrics and the overview count every fire, and read a bounded number of topics", async () => {
  const { server, store, mostTopicsRead } = await start();
  expect(await server.call("GetStatus")).toMatchObject({ unfinishedFires: TOPICS });
  expect(mostTopicsRead()).toBe(0);

  const paused = topicAt(TOPICS - 1);
  await server.call("PauseTopic", { topic: paused });
  const metrics = new Metrics({ engine: () => server.engine, isReady: () => true, onError() {} });
  expect(samplesOf(await metrics.scrape())).toMatchObject({
    'tocsin_fires{topic="t0000",state="waiting"}': 1,
    'tocsin_fires{topic="_other",state="waiting"}': TOPICS - MAX_TOPIC_LABELS,
    tocsin_oldest_unfinished_fire_age_seconds: 60,
  });
  expect(mostTopicsRead()).toBe(2 * MAX_TOPIC_LABELS);

  await insert(store, { fires: [fire(fireId(99), { topic: "z", state: "failed", finishedAtMs: T })] });
  const overview = await server.call("GetOverview");
  expect(overview).toMatchObject({ waitingFires: TOPICS, failedFires: 1, topicsIncomplete: true });
  expect(mostTopicsRead()).toBe(MAX_TOPICS_READ + 2);
});

test("a limited caller's counts come from its own topics, each once", async () => {
  const { store } = await start();
  const census = await takeCensus(store, new TopicLimit(["t1*", "t10*", "t2000*", "t0007", "absent"]));
  expect(census).toMatchObject({ fires: { waiting: 1002 }, isIncomplete: false });
});

test("the looks for long waits take the topics in turn, and keep the longest in view", async () => {
  const { server } = await start();
  const backlogs = new Backlogs(server.engine.transactor, { topic: "alerts", afterMs: 1000 });
  const looks = [];
  while (looks.length < 4) looks.push((await backlogs.look()).map(({ topic }) => topic));
  expect(new Set(looks.flat()).size).toBe(TOPICS);
  expect(Math.max(...looks.map(({ length }) => length))).toBeLessThanOrEqual(2 * MAX_TOPICS_READ);
  expect(looks[3]).toContain(topicAt(TOPICS - 1));
});
