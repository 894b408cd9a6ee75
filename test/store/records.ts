import { noChanges, noRecords } from "../../server/engine/store.js";

// Records with plain defaults, and short ways to change and read a store.

export function deadline(fields = {}) {
  return {
    kind: "deadline",
    source: "source",
    claimId: "claim",
    fireAtMs: 1000,
    runId: "run",
    topic: "deadlines",
    fromManifest: false,
    watchId: undefined,
    traceparent: undefined,
    payloadJson: undefined,
    ...fields,
  };
}

export function job(fields = {}, definition = {}) {
  return {
    kind: "job",
    id: "job",
    incarnation: "first",
    lineage: undefined,
    revision: 1,
    definition: {
      description: "",
      schedule: { timezone: "UTC", every: { interval: "60s" } },
      topic: "jobs",
      payloadJson: undefined,
      catchUp: "once",
      overlap: "allow",
      jitterMs: 0,
      startAtMs: undefined,
      endAtMs: undefined,
      maxRuns: undefined,
      maxAttempts: 20,
      mode: undefined,
      deleteAfterRun: false,
      timeoutMs: undefined,
      firstRetryDelayMs: undefined,
      longestRetryDelayMs: undefined,
      lateAfterMs: undefined,
      startPaused: undefined,
      ...definition,
    },
    paused: false,
    createdAtMs: 0,
    lastRunAtMs: undefined,
    lastOccurrenceMs: undefined,
    nextFireAtMs: 1000,
    dueAtMs: 1000,
    runCount: 0,
    unfinishedFires: 0,
    lastFire: undefined,
    plannedAtMs: 0,
    plannedOffsetMs: undefined,
    spent: [],
    retimedThroughMs: undefined,
    rewind: undefined,
    backfills: undefined,
    retryLine: undefined,
    traceparent: undefined,
    ...fields,
  };
}

export function batch(fields = {}) {
  return {
    kind: "batch",
    id: "batch",
    jobId: "job",
    jobIncarnation: "first",
    size: 2,
    intervalMs: 60_000,
    createdAtMs: 0,
    fireIds: [],
    state: "running",
    dueAtMs: 1000,
    backfill: undefined,
    ...fields,
  };
}

export function mark(fields = {}) {
  return { scope: "scope", name: "name", value: "value", expiresAtMs: undefined, ...fields };
}

export function fireId(run, slot = 0) {
  return `${run.toString(16).padStart(14, "0")}0123456789${slot.toString(16).padStart(2, "0")}`;
}

/** A waiting fire of a deadline whose claim is named after the fire. */
export function fire(id, fields = {}) {
  return {
    id,
    topic: "deadlines",
    state: "waiting",
    scheduledAtMs: 1000,
    firedAtMs: 1001,
    attempt: 0,
    maxAttempts: 20,
    forgivenAttempts: 0,
    handBacks: 0,
    lostAttempts: 0,
    failedAttemptsJson: undefined,
    waitMs: undefined,
    answered: false,
    wakeAtMs: undefined,
    holder: undefined,
    ackTimeoutMs: undefined,
    finishedAtMs: undefined,
    error: undefined,
    resultJson: undefined,
    skipReason: undefined,
    traceparent: undefined,
    deadline: { source: "source", claimId: id, runId: "run", fromManifest: false, payloadJson: undefined },
    job: undefined,
    ...fields,
  };
}

export function jobFire(id, fields = {}, origin = {}) {
  const job = {
    id: "job",
    incarnation: "first",
    revision: 1,
    payloadJson: undefined,
    missedCount: 0,
    jitterMs: 0,
    cause: "schedule",
    mode: "live",
    batchId: undefined,
    orphaned: false,
    runKey: undefined,
    deliverByMs: undefined,
    timeoutMs: undefined,
    firstRetryDelayMs: undefined,
    longestRetryDelayMs: undefined,
    lineage: undefined,
    ticket: undefined,
    ...origin,
  };
  return fire(id, { topic: "jobs", deadline: undefined, job, ...fields });
}

export function keyOfFire({ deadline, scheduledAtMs }) {
  return { source: deadline.source, claimId: deadline.claimId, fireAtMs: scheduledAtMs };
}

/** Takes from the lane of one topic. */
export async function takeLane(transaction, limit, topic = "deadlines") {
  return (await transaction.takeOfferable([{ topic, dryRuns: false, limit }]))[0];
}

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** Stores new records, given by kind: `insert(store, {jobs: [job()]})`. */
export function insert(store, records) {
  const changes = Object.entries(records).map(([kind, list]) => [kind, list.map((after) => ({ after }))]);
  return store.transact(async () => ({ ...noChanges(), ...Object.fromEntries(changes) }));
}

/** What a transaction that changes nothing reads. */
export async function look(store, read) {
  let answer: unknown;
  await store.transact(async (transaction) => {
    answer = await read(transaction);
    return noChanges();
  });
  return answer;
}

/** Replaces each record that `read` returns by what `change` makes of it; nothing removes it. */
export async function update(store, kind, read, change) {
  let records = [];
  await store.transact(async (transaction) => {
    const answer = await read(transaction);
    records = answer.records ?? answer;
    return { ...noChanges(), [kind]: records.map((before) => ({ before, after: change(before) })) };
  });
  return records;
}

/** Follows a listing to its end. */
export async function listAll(list, cursorOf, limit) {
  const all = [];
  for (let page = { records: [], more: true }; page.more; all.push(...page.records)) {
    page = await list({ limit, after: all.length > 0 ? cursorOf(all.at(-1)) : undefined });
  }
  return all;
}

/** Each kind in the order of its keys, so that two sets of records can be compared. */
export function sortRecords(records) {
  const keyOf = ({ id, source, claimId, scope, name }) => JSON.stringify([id, source, claimId, scope, name]);
  const sort = (list) => list.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
  return Object.fromEntries(Object.entries(records).map(([kind, list]) => [kind, sort(list)]));
}

/** All that a snapshot holds, sorted. */
export async function everything(store) {
  const all = noRecords();
  for await (const part of store.snapshot()) for (const kind of Object.keys(all)) all[kind].push(...part[kind]);
  return sortRecords(all);
}

/** A stored row without the fields that it has gained since `earlier`, at any depth. */
export function cutTo(earlier, row) {
  return Array.isArray(earlier) ? earlier.map((field, at) => cutTo(field, row[at])) : row;
}
