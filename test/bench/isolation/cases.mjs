// What the noisy caller does. A case's `prepare(system, options, quiet)` is not measured. It gives `stress()`, during
// which the quiet topic is measured, and perhaps `fromMs`, if the stress starts by the clock, and `check()`, which
// throws if the store is wrong afterwards. `stress` resolves to a `note` for the row, and `sound: false` if the noisy
// caller itself was treated wrongly.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import { armForOneInstant } from "../one-instant.mjs";
import { milliseconds, whole } from "../rows.mjs";
import { futureTimes, keepInFlight, newItems, putJobs, scaled, scatter } from "../workload.mjs";
import { prepareLargeArms } from "./large-arms.mjs";
import { ANSWER_LIMIT_MS, countOutcomes } from "./outcomes.mjs";

const NOISY = "noisy";
const CLAIMS_PER_CALL = 5000;
const MONTH_MS = 30 * 86_400_000;
const STORE_GAUGES = [
  "tocsin_pending_deadlines",
  "tocsin_jobs",
  "tocsin_unreadable_records",
  "tocsin_oldest_unfinished_fire_age_seconds",
  "tocsin_fires",
  "tocsin_topic_paused",
];

/** How long work that goes on in the background is watched. */
const watchMsOf = ({ scale }) => Math.max(1000, 10_000 * Math.min(scale, 1));

async function until(isDone, limitMs, pollMs = 50) {
  const untilMs = Date.now() + limitMs;
  while (!(await isDone())) {
    if (Date.now() >= untilMs) return false;
    await sleep(pollMs);
  }
  return true;
}

async function untilWaiting(system, count) {
  const made = await until(async () => (await system.status()).unfinishedFires >= count, ANSWER_LIMIT_MS, 500);
  assert(made, "the backlog was not made in time");
  await system.settle?.();
}

function pastTimes() {
  const nowMs = Date.now();
  return (number) => nowMs - 1 - (scatter(number) % MONTH_MS);
}

/** Arms on the noisy topic, in large calls. Without a `source`, each call has its own. */
function armNoisy(system, count, dueAtMsOf, source) {
  return keepInFlight(2, Math.ceil(count / CLAIMS_PER_CALL), (call) => {
    const items = newItems(Math.min(CLAIMS_PER_CALL, count - call * CLAIMS_PER_CALL), dueAtMsOf);
    const claims = items.map(({ claimId, dueAtMs }) => ({ id: claimId, expiresAt: dueAtMs }));
    return system.client().arm({ source: source ?? items[0].source, claims }, { topic: NOISY });
  });
}

/** The noisy caller's own worker, which takes its fires as fast as it can. */
async function startWorker(system, topic) {
  let count = 0;
  await system.consume(() => count++, "throughput", [topic]);
  return { count: () => count };
}

async function watchDrain(deliveredCount, count, options) {
  await until(async () => (await deliveredCount()) >= count, watchMsOf(options));
  return { note: `${whole(await deliveredCount())} of its own delivered meanwhile` };
}

async function prepareReplace(system, options, count) {
  const source = "large";
  await armNoisy(system, count, futureTimes(), source);
  await system.settle?.();
  const claims = newItems(100, futureTimes()).map(({ claimId, dueAtMs }) => ({
    id: claimId,
    expiresAt: timestampFromDate(new Date(dueAtMs)),
  }));
  let outcomes;
  return {
    async stress() {
      const startMs = Date.now();
      const request = { bundles: [{ source, claims, replace: true }], topic: NOISY };
      outcomes = await countOutcomes([system.client().scheduler.arm(request, { timeoutMs: ANSWER_LIMIT_MS })]);
      const answerMs = Date.now() - startMs;
      // The clean-up may go on after the answer.
      await sleep(watchMsOf(options));
      const [sound] = outcomes.accepted;
      return { note: sound ? `answered in ${milliseconds(answerMs)}` : outcomes.note, sound };
    },
    async check() {
      if (outcomes.accepted[0]) assert.equal(await system.pending(), claims.length, "replaced claims are pending");
    },
  };
}

/** Dense schedules, and ones whose days have to be looked at one by one. */
const COSTLY_SCHEDULES = [
  (timezone) => ({ timezone, kind: { case: "cron", value: { expression: "* * * * * *" } } }),
  (timezone) => ({ timezone, kind: { case: "cron", value: { expression: "*/7 1-3 * * MON-FRI" } } }),
  (timezone) => ({
    timezone,
    kind: { case: "cron", value: { expression: "30 2 1-28 * *" } },
    calendar: { closedDaysOfWeek: [5, 6], roll: 2 },
  }),
  ...["FREQ=MINUTELY;INTERVAL=7;BYDAY=MO,WE,FR", "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=1,-1"].map(
    (rule) => (zone) => ({
      kind: { case: "rrule", value: { text: `DTSTART;TZID=${zone}:20000103T090000\nRRULE:${rule}` } },
    }),
  ),
];

function prepareMissedCounts(system, _options, count) {
  const zones = Intl.supportedValuesOf("timeZone");
  const [lastRunAt, now] = ["2000-01-04", "2099-12-31"].map((date) => timestampFromDate(new Date(date)));
  async function ask(_, index) {
    const zone = zones[Math.floor((index * zones.length) / count)];
    const schedule = COSTLY_SCHEDULES[index % COSTLY_SCHEDULES.length](zone);
    const request = { schedule, lastRunAt, now };
    const answer = await system.client().scheduler.missedCount(request, { timeoutMs: ANSWER_LIMIT_MS });
    assert(answer.count > 0, `nothing was counted in ${zone}`);
  }
  return { stress: () => countOutcomes(Array.from({ length: count }, ask)) };
}

async function prepareJobs(system, options, count) {
  const worker = await startWorker(system, "jobs");
  let putCount = 0;
  const { dueAtMs } = await armForOneInstant(system, putJobs, count, {
    onItems: (items) => {
      putCount += items.length;
    },
    drain: () => until(() => worker.count() >= putCount, ANSWER_LIMIT_MS),
  });
  const before = worker.count();
  return {
    fromMs: dueAtMs,
    async stress() {
      await sleep(dueAtMs - Date.now());
      return watchDrain(() => worker.count() - before, count, options);
    },
  };
}

async function preparePastDeadlines(system, options, count) {
  const worker = await startWorker(system, NOISY);
  return {
    async stress() {
      const outcomes = await countOutcomes([armNoisy(system, count, pastTimes())]);
      return outcomes.accepted[0] ? watchDrain(worker.count, count, options) : { note: outcomes.note, sound: false };
    },
  };
}

async function prepareBacklog(system, options, count, quiet) {
  await armNoisy(system, count, pastTimes());
  await untilWaiting(system, count);
  await quiet("subscribe", [NOISY]);
  return { stress: () => watchDrain(() => quiet("otherCount"), count, options) };
}

async function prepareManyTopics(system, options, count) {
  const dueAtMsOf = pastTimes();
  await keepInFlight(1000, count, (index) => {
    const [{ source, claimId, dueAtMs }] = newItems(1, dueAtMsOf);
    return system.client().arm({ source, claims: [{ id: claimId, expiresAt: dueAtMs }] }, { topic: `topic-${index}` });
  });
  await untilWaiting(system, count);
  const missing = new Set();
  async function scrape() {
    const text = await system.metrics();
    for (const name of STORE_GAUGES) if (!new RegExp(`^${name}[ {]`, "m").test(text)) missing.add(name);
  }
  /** The longest that a call took, asked four times a second. */
  async function worstMsOf(call) {
    let worstMs = 0;
    async function time() {
      const startMs = performance.now();
      await call();
      worstMs = Math.max(worstMs, performance.now() - startMs);
    }
    await until(time, watchMsOf(options) / 2, 250);
    return milliseconds(worstMs);
  }
  return {
    async stress() {
      const [status, metrics] = await Promise.all([system.status, scrape].map(worstMsOf));
      const gauges = missing.size > 0 ? `**missing ${[...missing].join(", ")}**` : "no gauge missing";
      return { note: `at worst GetStatus ${status}, /metrics ${metrics}; ${gauges}`, sound: missing.size === 0 };
    },
  };
}

const scaledFrom = (count) => (options) => scaled(count, options);

/** In `work`, N stands for the count. */
export const CASES = {
  arms: { work: "N large Arms at once", countOf: () => 20, prepare: prepareLargeArms },
  replace: { work: "`replace` on a source of N claims", countOf: scaledFrom(1_000_000), prepare: prepareReplace },
  missed: {
    work: "N MissedCounts of 100 years, in many zones",
    countOf: ({ scale }) => Math.max(COSTLY_SCHEDULES.length, Math.round(200 * scale)),
    prepare: prepareMissedCounts,
  },
  jobs: { work: "N jobs due at once", countOf: scaledFrom(100_000), prepare: prepareJobs },
  past: { work: "N past deadlines being armed", countOf: scaledFrom(500_000), prepare: preparePastDeadlines },
  backlog: {
    work: "a backlog of N on the worker's other topic",
    countOf: scaledFrom(100_000),
    prepare: prepareBacklog,
  },
  topics: { work: "waiting fires on N topics", countOf: scaledFrom(100_000), prepare: prepareManyTopics },
};
