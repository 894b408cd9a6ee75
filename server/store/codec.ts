import { isFireId } from "../engine/fire-ids.js";
import {
  type DeadlineOrigin,
  type DeadlineRecord,
  type FireRecord,
  isUnfinished,
  type JobOrigin,
  type Mark,
} from "../engine/records.js";
import { FIRE_STATES, lineageRow, readLineage } from "./job-codec.js";
import { Row } from "./row.js";

// A record is one line: a JSON array, with null for what is absent. The order of the fields is part of
// the stored format. A decoder throws on anything that the engine could not work with. Jobs and batches are in
// job-codec.ts.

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
