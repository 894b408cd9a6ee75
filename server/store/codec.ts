import {
  buildDefinition,
  type JobDefinition,
  type PackedSchedule,
  packSchedule,
  unpackSchedule,
} from "../../core/job/definition.js";
import { type FieldValue, JOB_FIELDS, type JobField } from "../../core/job/fields.js";
import type { Rewind, TimeSpan } from "../../core/job/occurrences.js";
import { isFireId } from "../engine/fire-ids.js";
import {
  type Backfill,
  type BatchRecord,
  type DeadlineOrigin,
  type DeadlineRecord,
  type FireRecord,
  isUnfinished,
  type JobBackfills,
  type JobOrigin,
  type JobRecord,
  type Lineage,
  type Mark,
  type RetryLine,
} from "../engine/records.js";
import { Row } from "./row.js";

// A record is one line: a JSON array, with null for what is absent. The order of the fields is part of
// the stored format. A decoder throws on anything that the engine could not work with.

const FIRE_STATES = ["waiting", "delivered", "done", "failed", "skipped"] as const;
const SKIP_REASONS = [
  "rate-limited",
  "late",
  "overlap",
  "job-deleted",
  "unanswered",
  "paused",
  "rescheduled",
  "withdrawn",
  "replaced",
  "discarded",
] as const;
const CAUSES = ["schedule", "manual", "batch", "simulation", "backfill"] as const;
const MODES = ["live", "test"] as const;

export function encodeDeadline(deadline: DeadlineRecord): string {
  const { source, claimId, fireAtMs, runId, topic, fromManifest, watchId, traceparent, payloadJson } = deadline;
  return JSON.stringify([source, claimId, fireAtMs, runId, topic, +fromManifest, watchId, traceparent, payloadJson]);
}

export function decodeDeadline(text: string): DeadlineRecord {
  const row = new Row(JSON.parse(text), 9, 8);
  return {
    kind: "deadline",
    source: row.text(),
    claimId: row.text(),
    fireAtMs: row.instant(),
    runId: row.text(),
    topic: row.text(),
    fromManifest: row.flag(),
    watchId: row.absent() ? undefined : row.text(),
    traceparent: row.absent() ? undefined : row.text(),
    payloadJson: row.absent() ? undefined : row.jsonText(),
  };
}

export function encodeJob(job: JobRecord): string {
  const { definition, lastFire } = job;
  return JSON.stringify([
    job.id,
    job.incarnation,
    job.revision,
    definitionRow(definition),
    +job.paused,
    job.createdAtMs,
    job.lastRunAtMs,
    job.lastOccurrenceMs,
    job.nextFireAtMs,
    job.dueAtMs,
    job.runCount,
    job.unfinishedFires,
    lastFire && [lastFire.id, lastFire.state, lastFire.firedAtMs],
    job.traceparent,
    job.plannedAtMs,
    job.plannedOffsetMs,
    job.spent,
    job.rewind && [job.rewind.fromMs, job.rewind.earlyFireId],
    job.backfills && [job.backfills.batchIds, job.backfills.unfinishedFires, job.backfills.turnFromMs],
    lineageRow(job.lineage),
    job.retryLine && [job.retryLine.issued, job.retryLine.ended, job.retryLine.delivered],
  ]);
}

export function decodeJob(text: string): JobRecord {
  const row = new Row(JSON.parse(text), 21, 14);
  const job: { -readonly [Field in keyof JobRecord]: JobRecord[Field] } = {
    kind: "job",
    id: row.text(),
    incarnation: row.text(),
    revision: row.number(),
    definition: readDefinition(row.row(2 + JOB_FIELDS.length, 13)),
    paused: row.flag(),
    createdAtMs: row.number(),
    lastRunAtMs: row.absent() ? undefined : row.number(),
    lastOccurrenceMs: row.absent() ? undefined : row.number(),
    nextFireAtMs: row.absent() ? undefined : row.number(),
    dueAtMs: row.absent() ? undefined : row.instant(),
    runCount: row.number(),
    unfinishedFires: row.number(),
    lastFire: row.absent() ? undefined : readLastFire(row.row(3)),
    traceparent: row.absent() ? undefined : row.text(),
    // Format 1 ends here. These are set below, in place, since a spread would cost more than all the rest.
    plannedAtMs: 0,
    plannedOffsetMs: undefined,
    spent: [],
    rewind: undefined,
    lineage: undefined,
    backfills: undefined,
    retryLine: undefined,
  };
  const { createdAtMs, lastFire, lastOccurrenceMs } = job;
  job.plannedAtMs = row.absent() ? Math.max(createdAtMs, lastFire?.firedAtMs ?? 0) : row.number();
  job.plannedOffsetMs = row.absent() ? undefined : row.number();
  // Format 1 kept only the last occurrence, so everything up to that counts as spent.
  job.spent = row.absent() ? (lastOccurrenceMs === undefined ? [] : [[0, lastOccurrenceMs]]) : readSpans(row.any());
  job.rewind = row.absent() ? undefined : readRewind(row.row(2));
  job.backfills = row.absent() ? undefined : readJobBackfills(row.row(3));
  job.lineage = readLineage(row);
  job.retryLine = row.absent() ? undefined : readRetryLine(row.row(3));
  return job;
}

function readSpans(value: unknown): TimeSpan[] {
  if (!Array.isArray(value)) throw new Error("the spent spans are not a list");
  return value.map((item) => {
    const row = new Row(item, 2);
    return [row.number(), row.number()];
  });
}

function lineageRow(lineage: Lineage | undefined): unknown[] | undefined {
  return lineage && [lineage.id, lineage.generation];
}

function readLineage(outer: Row): Lineage | undefined {
  if (outer.absent()) return undefined;
  const row = outer.row(2);
  return { id: row.text(), generation: row.number() };
}

function readRewind(row: Row): Rewind {
  return { fromMs: row.number(), earlyFireId: row.absent() ? undefined : row.text() };
}

function readRetryLine(row: Row): RetryLine {
  return { issued: row.number(), ended: row.number(), delivered: row.number() };
}

function readJobBackfills(row: Row): JobBackfills {
  return { batchIds: row.texts(), unfinishedFires: row.number(), turnFromMs: row.absent() ? undefined : row.number() };
}

/** The description, the schedule, and then the table of job fields in its order. */
function definitionRow(definition: JobDefinition): unknown[] {
  const row: unknown[] = [definition.description, packSchedule(definition.schedule)];
  for (const { key } of JOB_FIELDS) {
    const value = definition[key];
    row.push(typeof value === "boolean" ? +value : value);
  }
  return row;
}

function readDefinition(row: Row): JobDefinition {
  return buildDefinition(row.text(), unpackSchedule(row.any() as PackedSchedule), (field) =>
    (field.default === undefined || field.followsTarget) && row.absent() ? undefined : readField(row, field),
  );
}

function readField(row: Row, field: JobField): FieldValue {
  switch (field.kind) {
    case "name":
      return row.text();
    case "json":
      return row.jsonText();
    case "switch":
      return row.flag();
    case "choice":
      return row.oneOf(Object.keys(field.choices));
    case "count":
    case "span":
    case "instant":
      return row.number();
  }
}

function readLastFire(row: Row): JobRecord["lastFire"] {
  return { id: row.text(), state: row.oneOf(FIRE_STATES), firedAtMs: row.number() };
}

export function encodeBatch(batch: BatchRecord): string {
  const { id, jobId, jobIncarnation, size, intervalMs, createdAtMs, fireIds, state, dueAtMs } = batch;
  const backfill = batch.backfill && backfillRow(batch.backfill);
  return JSON.stringify([id, jobId, jobIncarnation, size, intervalMs, createdAtMs, fireIds, state, dueAtMs, backfill]);
}

export function decodeBatch(text: string): BatchRecord {
  const row = new Row(JSON.parse(text), 10, 9);
  const batch: BatchRecord = {
    kind: "batch",
    id: row.text(),
    jobId: row.text(),
    jobIncarnation: row.text(),
    size: row.number(),
    intervalMs: row.number(),
    createdAtMs: row.number(),
    fireIds: row.texts(),
    state: row.oneOf(["running", "completed", "cancelled"]),
    dueAtMs: row.absent() ? undefined : row.instant(),
    backfill: row.absent() ? undefined : readBackfill(row.row(11)),
  };
  if (batch.dueAtMs === undefined && !batch.backfill) throw new Error("only a backfill can be without a due time");
  return batch;
}

function backfillRow(backfill: Backfill): unknown[] {
  const { startAtMs, endAtMs, schedule, phaseMs, fromMs, throughMs, nextMs, made, unfinished, done, failed } = backfill;
  return [
    startAtMs,
    endAtMs,
    packSchedule(schedule),
    phaseMs,
    fromMs,
    throughMs,
    nextMs,
    made,
    unfinished,
    done,
    failed,
  ];
}

function readBackfill(row: Row): Backfill {
  return {
    startAtMs: row.instant(),
    endAtMs: row.instant(),
    schedule: unpackSchedule(row.any() as PackedSchedule),
    phaseMs: row.number(),
    fromMs: row.instant(),
    throughMs: row.instant(),
    nextMs: row.instant(),
    made: row.number(),
    unfinished: row.number(),
    done: row.number(),
    failed: row.number(),
  };
}

export function encodeMark({ scope, name, value, expiresAtMs }: Mark): string {
  return JSON.stringify([scope, name, value, expiresAtMs]);
}

export function decodeMark(text: string): Mark {
  const row = new Row(JSON.parse(text), 4);
  return {
    scope: row.text(),
    name: row.text(),
    value: row.text(),
    expiresAtMs: row.absent() ? undefined : row.instant(),
  };
}

export function encodeFire(fire: FireRecord): string {
  const { deadline, job } = fire;
  return JSON.stringify([
    fire.id,
    fire.topic,
    fire.state,
    fire.scheduledAtMs,
    fire.firedAtMs,
    fire.attempt,
    fire.maxAttempts,
    fire.forgivenAttempts,
    fire.handBacks,
    +fire.answered,
    fire.wakeAtMs,
    fire.holder,
    fire.ackTimeoutMs,
    fire.finishedAtMs,
    fire.error,
    fire.resultJson,
    fire.skipReason,
    fire.traceparent,
    deadline && [deadline.source, deadline.claimId, deadline.runId, +deadline.fromManifest, deadline.payloadJson],
    job && [
      job.id,
      job.incarnation,
      job.revision,
      job.payloadJson,
      job.missedCount,
      job.jitterMs,
      job.cause,
      job.mode,
      job.batchId,
      +job.orphaned,
      job.runKey,
      job.deliverByMs,
      job.timeoutMs,
      job.firstRetryDelayMs,
      job.longestRetryDelayMs,
      lineageRow(job.lineage),
      job.ticket,
    ],
    fire.lostAttempts,
    fire.waitMs,
    fire.failedAttemptsJson,
  ]);
}

export function decodeFire(text: string): FireRecord {
  const row = new Row(JSON.parse(text), 23, 20);
  const fire: FireRecord = {
    id: row.text(),
    topic: row.text(),
    state: row.oneOf(FIRE_STATES),
    scheduledAtMs: row.instant(),
    firedAtMs: row.number(),
    attempt: row.number(),
    maxAttempts: row.absent() ? undefined : row.number(),
    forgivenAttempts: row.number(),
    handBacks: row.number(),
    answered: row.flag(),
    wakeAtMs: row.absent() ? undefined : row.instant(),
    holder: row.absent() ? undefined : row.text(),
    ackTimeoutMs: row.absent() ? undefined : row.number(),
    finishedAtMs: row.absent() ? undefined : row.instant(),
    error: row.absent() ? undefined : row.text(),
    resultJson: row.absent() ? undefined : row.jsonText(),
    skipReason: row.absent() ? undefined : row.oneOf(SKIP_REASONS),
    traceparent: row.absent() ? undefined : row.text(),
    deadline: row.absent() ? undefined : readDeadlineOrigin(row.row(5, 4)),
    job: row.absent() ? undefined : readJobOrigin(row.row(17, 10)),
    lostAttempts: row.absent() ? 0 : row.number(),
    waitMs: row.absent() ? undefined : row.number(),
    failedAttemptsJson: row.absent() ? undefined : checkedAttempts(row.text()),
  };
  if (!isFireId(fire.id)) throw new Error("the id is not a fire's");
  if (!fire.deadline === !fire.job) throw new Error("a fire comes from either a deadline or a job");
  if (isUnfinished(fire) !== (fire.finishedAtMs === undefined)) throw new Error("the state and finish time disagree");
  return fire;
}

function checkedAttempts(json: string): string {
  const attempts: unknown = JSON.parse(json);
  if (!Array.isArray(attempts)) throw new Error("the failed attempts are not a list");
  for (const attempt of attempts) {
    const row = new Row(attempt, 3);
    row.number();
    row.instant();
    row.text();
  }
  return json;
}

function readDeadlineOrigin(row: Row): DeadlineOrigin {
  return {
    source: row.text(),
    claimId: row.text(),
    runId: row.text(),
    fromManifest: row.flag(),
    payloadJson: row.absent() ? undefined : row.jsonText(),
  };
}

function readJobOrigin(row: Row): JobOrigin {
  return {
    id: row.text(),
    incarnation: row.text(),
    revision: row.number(),
    payloadJson: row.absent() ? undefined : row.jsonText(),
    missedCount: row.number(),
    jitterMs: row.number(),
    cause: row.oneOf(CAUSES),
    mode: row.oneOf(MODES),
    batchId: row.absent() ? undefined : row.text(),
    orphaned: row.flag(),
    runKey: row.absent() ? undefined : row.text(),
    deliverByMs: row.absent() ? undefined : row.number(),
    timeoutMs: row.absent() ? undefined : row.number(),
    firstRetryDelayMs: row.absent() ? undefined : row.number(),
    longestRetryDelayMs: row.absent() ? undefined : row.number(),
    lineage: readLineage(row),
    ticket: row.absent() ? undefined : row.number(),
  };
}
