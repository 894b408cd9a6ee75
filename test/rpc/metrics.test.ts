import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { Metrics } from "../../server/rpc/metrics/index.js";
import { MAX_TOPIC_LABELS } from "../../server/rpc/metrics/topic-labels.js";
import { watchedStore } from "../store/level/watched-store.js";
import { samplesOf } from "../support/probes.js";
import { expiring, startServer, T } from "../support/server.js";

const HOUR = 3_600_000;
const OLDEST = "tocsin_oldest_unfinished_fire_age_seconds";

async function start(options = {}) {
  const metrics = new Metrics({ engine: () => server.engine, isReady: () => true, onError() {} });
  const server = await startServer({ onCommit: metrics.onCommit, ...options });
  return { server, scrape: async () => samplesOf(await metrics.scrape()) };
}

test("lateness and the oldest fire's age follow the clock", async () => {
  const { server, scrape } = await start();
  await server.arm([
    expiring("a", T + 1000),
    expiring("b", T + 2990),
    expiring("c", T + 3000),
    expiring("d", T + HOUR),
  ]);
  expect(await scrape()).toMatchObject({ tocsin_pending_deadlines: 4, tocsin_jobs: 0, [OLDEST]: 0 });
  const { fired } = await server.tick(T + 3000);
  await server.tick(T + 10_000);
  expect(await scrape()).toMatchObject({
    tocsin_pending_deadlines: 1,
    [OLDEST]: 7,
    'tocsin_fires{topic="deadlines",state="waiting"}': 3,
    'tocsin_fire_lateness_seconds_bucket{le="0.005"}': 1,
    'tocsin_fire_lateness_seconds_bucket{le="0.01"}': 2,
    'tocsin_fire_lateness_seconds_bucket{le="1"}': 2,
    'tocsin_fire_lateness_seconds_bucket{le="2.5"}': 3,
    'tocsin_fire_lateness_seconds_bucket{le="+Inf"}': 3,
    tocsin_fire_lateness_seconds_sum: 2.01,
    tocsin_fire_lateness_seconds_count: 3,
  });
  await server.ack(fired);
  expect(await scrape()).toMatchObject({ [OLDEST]: 0, 'tocsin_fires{topic="deadlines",state="waiting"}': 0 });
});

test("a paused topic is marked, and its waiting fires do not count as the oldest", async () => {
  const { server, scrape } = await start();
  await server.arm([expiring("a", T)], { topic: "mail" });
  await server.arm([expiring("b", T + 5000)]);
  for (const atMs of [T, T + 5000, T + 9000]) await server.tick(atMs);
  await server.call("PauseTopic", { topic: "mail" });
  const paused = (topic) => `tocsin_topic_paused{topic="${topic}"}`;
  expect(await scrape()).toMatchObject({ [OLDEST]: 4, [paused("mail")]: 1, [paused("deadlines")]: 0 });
  await server.call("ResumeTopic", { topic: "mail" });
  expect(await scrape()).toMatchObject({ [OLDEST]: 9, [paused("mail")]: 0 });
});

test("a new server has at zero each counter that an alert reads, and each series that their cases start so", async () => {
  // Every value as text, since "0x30" means thirty more zeros to promtool.
  const read = (path) => parse(readFileSync(path, "utf8"), { schema: "failsafe" });
  const exprs = read("deploy/prometheus/alerts.yaml").groups[0].rules.map(({ expr }) => expr);
  const counters = exprs.join().match(/tocsin_\w+_(total|bucket)(\{.*?\})?/g);
  const inputs = read("test/deploy/alert-cases.yaml").tests.flatMap((scenario) => scenario.input_series);
  const fromZero = inputs.filter(
    ({ series, values }) => /^tocsin_(?!store_writable)/.test(series) && values.startsWith("0"),
  );
  const samples = await (await start()).scrape();
  const zeros = Object.keys(samples).filter((series) => samples[series] === 0);
  const isServed = (selector) => {
    const labels = selector.match(/(code|state|le)="[^"]*"/g) ?? [];
    return zeros.some(
      (zero) => zero.split("{")[0] === selector.split("{")[0] && labels.every((label) => zero.includes(label)),
    );
  };
  expect([...counters, ...fromZero.map(({ series }) => series)].filter((selector) => !isServed(selector))).toEqual([]);
  expect(zeros).toContain('tocsin_rpcs_total{service="tocsin.v1.FireService",method="Ack",code="internal"}');
});

test("a topic's counters are at zero once it has a timer", async () => {
  const { server, scrape } = await start();
  await server.arm([expiring("a", T + HOUR)], { topic: "shop" });
  await server.call("PutJob", { job: { id: "j", topic: "mail", schedule: { every: { interval: "3600s" } } } });
  expect(await scrape()).toMatchObject({
    'tocsin_redeliveries_total{topic="shop"}': 0,
    'tocsin_deliveries_total{topic="mail"}': 0,
  });
});

test("a job's lateness counts from the end of its jitter, and a manual run has none", async () => {
  const { server, scrape } = await start();
  await server.call("PutJob", { job: { id: "j", schedule: { every: { interval: "3600s" } }, jitter: "600s" } });
  const [fire] = (await server.tick(T + HOUR + 601_000)).fired;
  await server.call("RunJob", { id: "j" });
  const samples = await scrape();
  expect(samples).toMatchObject({ tocsin_fire_lateness_seconds_count: 1, 'tocsin_fires_made_total{topic="jobs"}': 2 });
  expect(samples.tocsin_fire_lateness_seconds_sum).toBeCloseTo(601 - Number.parseFloat(fire.job.jitter));
});

test("deliveries and their outcomes are counted, and a hand-back is no failure", async () => {
  const { server, scrape } = await start();
  await server.arm(["done", "retried", "handed back", "failed"].map((id, at) => expiring(id, T + at)));
  const subscriber = await server.subscribe();
  await server.tick(T + 10);
  const [done, retried, handedBack, failed] = await subscriber.take(4);
  await server.ack([done]);
  await server.ack([retried], { error: "again" });
  await server.ack([handedBack], { retryAfter: "1s" });
  await server.ack([failed], { error: "never", permanent: true });
  await server.tick(T + 2000);
  await subscriber.take(2);
  const expected = {
    tocsin_subscribers: 1,
    'tocsin_fires_made_total{topic="deadlines"}': 4,
    'tocsin_deliveries_total{topic="deadlines"}': 6,
    'tocsin_redeliveries_total{topic="deadlines"}': 1,
    'tocsin_attempts_failed_total{topic="deadlines"}': 2,
    'tocsin_fires_done_total{topic="deadlines"}': 1,
    'tocsin_fires_failed_total{topic="deadlines"}': 1,
    'tocsin_fires{topic="deadlines",state="delivered"}': 2,
    'tocsin_fires{topic="deadlines",state="failed"}': 1,
  };
  expect(await scrape()).toMatchObject(expected);
  expect(await scrape()).toMatchObject(expected);
});

test("a skipped fire is counted as that, and not as late", async () => {
  const { server, scrape } = await start({ minFireIntervalMs: HOUR });
  for (const atMs of [T + 1, T + 2]) {
    await server.arm([expiring("a", atMs)]);
    await server.tick(atMs);
  }
  const expected = { 'tocsin_fires_skipped_total{topic="deadlines"}': 1, tocsin_fire_lateness_seconds_count: 1 };
  expect(await scrape()).toMatchObject(expected);
});

test("topics past the cap share a label, and a topic's text stays inside its label", async () => {
  const { server, scrape } = await start();
  const topics = ['a"} 1\nforged\\', ...Array.from({ length: MAX_TOPIC_LABELS + 4 }, (_, at) => `t${at}`)];
  await Promise.all(topics.map((topic, at) => server.arm([expiring("a", T + at)], { topic, source: `s${at}` })));
  await server.tick(T + HOUR, { maxBatch: 1000 });
  const samples = await scrape();
  const labels = MAX_TOPIC_LABELS + ["deadlines", "jobs", "_other"].length;
  expect(Object.keys(samples).filter((name) => name.startsWith("tocsin_fires_made"))).toHaveLength(labels);
  expect(samples).toMatchObject({
    'tocsin_fires_made_total{topic="_other"}': 5,
    'tocsin_fires{topic="_other",state="waiting"}': 5,
    'tocsin_fires_made_total{topic="a\\"} 1\\nforged\\\\"}': 1,
  });
});

test("a scrape works while the store cannot write, and shows no old counts", async () => {
  const watched = await watchedStore();
  const { server, scrape } = await start({ place: { open: () => watched.store } });
  await server.arm([expiring("a", T)]);
  expect(await scrape()).toMatchObject({ tocsin_store_writable: 1, tocsin_pending_deadlines: 1 });

  watched.beforeWrite = () => Promise.reject(new Error("No space left on device"));
  await expect(server.arm([expiring("b", T)])).rejects.toThrow("No space");
  const during = await scrape();
  expect(during).toMatchObject({ tocsin_store_writable: 0, process_resident_memory_bytes: expect.any(Number) });
  expect(during).not.toHaveProperty("tocsin_pending_deadlines");

  const healed = watched.logged("info");
  watched.beforeWrite = async () => {};
  await healed;
  expect(await scrape()).toMatchObject({ tocsin_store_writable: 1, tocsin_pending_deadlines: 1 });
});

test("scrapes of a store that hangs are answered, and share one read", async () => {
  let reads = 0;
  const store = { writable: true, readCounts: () => new Promise(() => reads++) };
  const engine = { transactor: { store, clock: new ManualClock(T) }, dispatcher: { queues: [] } };
  const metrics = new Metrics({ engine: () => engine, isReady: () => true, onError() {} });
  for (const text of await Promise.all([metrics.scrape(), metrics.scrape()])) {
    expect(samplesOf(text)).toMatchObject({ tocsin_ready: 1 });
    expect(samplesOf(text)).not.toHaveProperty(OLDEST);
  }
  expect(reads).toBe(1);
});
