import assert from "node:assert/strict";
import { LARGE_ARM } from "../../server/engine/marks.js";

const ALL = { limit: 10_000 };

/** What the store holds, one line for each record or count. */
export async function storedLines(store, backfilledJobIds) {
  const [deadlines, jobs, fires, counts] = [
    await store.listDeadlines({}, ALL),
    await store.listJobs({}, ALL),
    await store.listFires({}, ALL),
    await store.readCounts(),
  ];
  const batches = [];
  for (const jobId of backfilledJobIds) batches.push(...(await store.listBatches(jobId, ALL)).records);
  return [
    ...batches.map(backfillLine),
    ...deadlines.records.map(deadlineLine),
    ...jobs.records.map((job) => jobLine(job, job.nextFireAtMs, job.unfinishedFires)),
    ...fires.records.map((fire) => {
      const { deadline, job } = fire;
      return fireLine(fire, job?.id ?? `${deadline.source}/${deadline.claimId}`, job ?? deadline, fire.wakeAtMs);
    }),
    countsLine(counts.deadlines, counts.jobs, counts.unreadableRecords),
    ...[{ topic: "all topics", ...counts.fires }, ...counts.topics].map(topicLine),
  ];
}

export async function hasArmInProgress(store) {
  const [mark] = await store.readMarks([LARGE_ARM]);
  return mark !== undefined && "phase" in JSON.parse(mark.value);
}

/** While a fault has left a large Arm in progress, the deadlines are not compared. They are once it has been finished. */
export function compare(all, model, isAmidArm) {
  const isCompared = (line) => !isAmidArm || !/^(deadline|counts:) /.test(line);
  const [stored, expected] = [all.filter(isCompared), expectedLines(model).filter(isCompared)];
  const missing = new Set(expected);
  const surplus = stored.filter((line) => !missing.delete(line));
  if (missing.size === 0 && surplus.length === 0) return;
  const lines = [...[...missing].map((line) => `  model: ${line}`), ...surplus.map((line) => `  store: ${line}`)];
  assert.fail(`the store does not hold what was accepted\n${lines.join("\n")}`);
}

function expectedLines({ deadlines, jobs, fires, backfills }) {
  const total = { topic: "all topics", waiting: 0, delivered: 0, failed: 0 };
  const topics = new Map([["", total]]);
  for (const { topic, state } of fires.where(({ state }) => state !== "done" && state !== "skipped")) {
    if (!topics.has(topic)) topics.set(topic, { topic, waiting: 0, delivered: 0, failed: 0 });
    topics.get(topic)[state]++;
    total[state]++;
  }
  return [
    ...backfills.progress().map(backfillLine),
    ...[...deadlines.pending.values()].map(deadlineLine),
    ...[...jobs.byId.values()].map((job) => jobLine(job, job.nextMs, jobs.unfinished(job))),
    ...[...fires.byId.values()].map((fire) => fireLine(fire, fire.job?.id ?? fire.claim, fire, fire.untilMs)),
    countsLine(deadlines.pending.size, jobs.byId.size, 0),
    ...[...topics.values()].map(topicLine),
  ];
}

function deadlineLine({ source, claimId, fireAtMs, topic, payloadJson }) {
  return `deadline ${source}/${claimId} at ${fireAtMs} on ${topic} payload ${payloadJson}`;
}

function jobLine({ id, revision, paused, runCount }, nextMs, unfinished) {
  return `job ${id} revision ${revision} paused ${paused} runs ${runCount} next ${nextMs} unfinished ${unfinished}`;
}

function fireLine({ id, topic, scheduledAtMs, state, skipReason, attempt, resultJson }, origin, job, untilMs) {
  const made = `${origin} at ${scheduledAtMs} on ${topic} revision ${job.revision} payload ${job.payloadJson}`;
  const progress = `${skipReason ?? state} attempt ${attempt} until ${untilMs} result ${resultJson}`;
  return `fire ${id} of ${made} missed ${job.missedCount}: ${progress}`;
}

function backfillLine({ id, state, size, backfill: { made, unfinished, done, failed } }) {
  return `backfill ${id} ${state}: ${made} of ${size} made, ${unfinished} unfinished, ${done} done, ${failed} failed`;
}

function countsLine(deadlines, jobs, unreadable) {
  return `counts: ${deadlines} deadlines, ${jobs} jobs, ${unreadable} unreadable`;
}

function topicLine({ topic, waiting, delivered, failed }) {
  return `counts of ${topic}: ${waiting} waiting, ${delivered} delivered, ${failed} failed`;
}
