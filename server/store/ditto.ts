import { pageIdOf, SLOT_DIGITS } from "../engine/fire-ids.js";
import { amend, type DeadlineOrigin, type FireRecord, type JobOrigin } from "../engine/records.js";
import { isInstant, Row } from "./row.js";

// Fires that were made together mostly go through life together. So where a store keeps them as lines of one text, a
// fire that stands as the one before it does gets a ditto line, which holds only its deadline, or which job it is of.

export const DITTO = "=";
const ID_END = /^[0-9a-f]{2}$/;

/** Whether two fires differ in nothing but what a ditto line holds. */
export function standsAlike(a: FireRecord, b: FireRecord): boolean {
  return (
    (a.job ? runsAlike(a.job, b.job) : a.deadline?.fromManifest === b.deadline?.fromManifest) &&
    a.state === b.state &&
    a.topic === b.topic &&
    a.firedAtMs === b.firedAtMs &&
    a.attempt === b.attempt &&
    a.maxAttempts === b.maxAttempts &&
    a.forgivenAttempts === b.forgivenAttempts &&
    a.handBacks === b.handBacks &&
    a.lostAttempts === b.lostAttempts &&
    a.waitMs === b.waitMs &&
    a.answered === b.answered &&
    a.wakeAtMs === b.wakeAtMs &&
    a.holder === b.holder &&
    a.ackTimeoutMs === b.ackTimeoutMs &&
    a.finishedAtMs === b.finishedAtMs &&
    a.error === b.error &&
    a.failedAttemptsJson === b.failedAttemptsJson &&
    a.resultJson === b.resultJson &&
    a.skipReason === b.skipReason &&
    a.traceparent === b.traceparent
  );
}

function runsAlike(a: JobOrigin, b: JobOrigin | undefined): boolean {
  return (
    a.cause === b?.cause &&
    a.missedCount === b.missedCount &&
    a.mode === b.mode &&
    a.batchId === b.batchId &&
    a.orphaned === b.orphaned &&
    a.runKey === b.runKey &&
    a.deliverByMs === b.deliverByMs &&
    a.timeoutMs === b.timeoutMs &&
    a.firstRetryDelayMs === b.firstRetryDelayMs &&
    a.longestRetryDelayMs === b.longestRetryDelayMs &&
    a.lineage === undefined &&
    b.lineage === undefined &&
    a.ticket === b.ticket
  );
}

/** The end of the id, then how much later it was due, its job's id, incarnation and revision, its jitter and payload. */
function jobDittoLine(previous: FireRecord, fire: FireRecord): string {
  const { id, incarnation, revision, jitterMs, payloadJson } = fire.job as JobOrigin;
  const fields = [fire.scheduledAtMs - previous.scheduledAtMs, id, incarnation, revision, jitterMs];
  if (payloadJson !== undefined) fields.push(payloadJson);
  return DITTO + fire.id.slice(-SLOT_DIGITS) + JSON.stringify(fields);
}

function decodeJobDitto(line: string, previous: FireRecord): FireRecord {
  const idEnd = line.slice(1, 3);
  const row = new Row(JSON.parse(line.slice(3)), 6, 5);
  const scheduledAtMs = previous.scheduledAtMs + row.number();
  if (!ID_END.test(idEnd) || !isInstant(scheduledAtMs)) throw new Error("the id or the time is not a fire's");
  const job = {
    ...(previous.job as JobOrigin),
    id: row.text(),
    incarnation: row.text(),
    revision: row.number(),
    jitterMs: row.number(),
    payloadJson: row.absent() ? undefined : row.jsonText(),
  };
  return amend(previous, { id: pageIdOf(previous.id) + idEnd, scheduledAtMs, job });
}

/**
 * The end of the id, then how much later it was due, its claim id, its source and run id if they differ, and its
 * payload if it has one.
 */
export function dittoLine(previous: FireRecord, fire: FireRecord): string {
  if (fire.job) return jobDittoLine(previous, fire);
  const { source, claimId, runId, payloadJson } = fire.deadline as DeadlineOrigin;
  const laterMs = fire.scheduledAtMs - previous.scheduledAtMs;
  const sameOwner = source === previous.deadline?.source && runId === previous.deadline.runId;
  const start = DITTO + fire.id.slice(-SLOT_DIGITS);
  // The usual case, without the cost of a list.
  if (sameOwner && payloadJson === undefined) return `${start}[${laterMs},${JSON.stringify(claimId)}]`;
  const fields = sameOwner ? [laterMs, claimId] : [laterMs, claimId, source, runId];
  if (payloadJson !== undefined) fields.push(payloadJson);
  return start + JSON.stringify(fields);
}

export function decodeDitto(line: string, previous: FireRecord | undefined): FireRecord {
  if (previous?.job) return decodeJobDitto(line, previous);
  if (!previous?.deadline) throw new Error("the fire that it repeats cannot be read");
  const idEnd = line.slice(1, 3);
  const fields: unknown[] = JSON.parse(line.slice(3));
  const sameOwner = fields.length < 4;
  const row = new Row(fields, 5, 2);
  const scheduledAtMs = previous.scheduledAtMs + row.number();
  if (!ID_END.test(idEnd) || !isInstant(scheduledAtMs)) throw new Error("the id or the time is not a fire's");
  const claimId = row.text();
  const source = sameOwner ? previous.deadline.source : row.text();
  const runId = sameOwner ? previous.deadline.runId : row.text();
  const payloadJson = row.absent() ? undefined : row.jsonText();
  const deadline = { source, claimId, runId, fromManifest: previous.deadline.fromManifest, payloadJson };
  return amend(previous, { id: pageIdOf(previous.id) + idEnd, scheduledAtMs, deadline });
}
