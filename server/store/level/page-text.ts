import { pageIdOf } from "../../engine/fire-ids.js";
import { amend, type DeadlineOrigin, type FireRecord, type JobOrigin } from "../../engine/records.js";
import { decodeFire, encodeFire } from "../codec.js";
import { isInstant, Row } from "../row.js";
import type { FirePage, Slot } from "./fire-page.js";
import { PAGE_ID_LENGTH } from "./keys.js";
import { reasonOf } from "./view.js";

// A page is stored as one line for each fire. Fires that were made together mostly go through life together,
// so a fire that stands as its neighbour does gets a ditto line, which holds only its deadline, or which job it is of.

const DITTO = "=";
const ID_END = /^[0-9a-f]{2}$/;

export interface UnreadableLine {
  readonly line: string;
  readonly reason: string;
}

export function encodePage(page: FirePage): string {
  const lines: string[] = [];
  let previous: Slot | undefined;
  for (const slot of page) {
    const isDitto = previous && !previous.largeBytes && !slot.largeBytes && standsAlike(previous.fire, slot.fire);
    lines.push(previous && isDitto ? dittoLine(previous.fire, slot.fire) : fullLine(slot));
    previous = slot;
  }
  return lines.join("\n");
}

export function fullLine(slot: Slot): string {
  slot.line ??= slot.largeBytes
    ? `${encodeFire(slot.fire)}\t${JSON.stringify(slot.largeBytes)}`
    : encodeFire(slot.fire);
  return slot.line;
}

export function decodePage(pageId: string, text: string): { page: FirePage; unreadable: UnreadableLine[] } {
  const page: Slot[] = [];
  const unreadable: UnreadableLine[] = [];
  let previous: Slot | undefined;
  for (const line of text.split("\n")) {
    try {
      const slot = line.startsWith(DITTO) ? decodeDitto(line, previous?.fire) : decodeFull(line);
      const { id } = slot.fire;
      if (!id.startsWith(pageId) || id <= (page.at(-1)?.fire.id ?? "")) throw new Error("the fire is out of place");
      page.push(slot);
      previous = slot;
    } catch (error) {
      unreadable.push({ line, reason: reasonOf(error) });
      previous = undefined;
    }
  }
  return { page, unreadable };
}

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
  return DITTO + fire.id.slice(PAGE_ID_LENGTH) + JSON.stringify(fields);
}

function decodeJobDitto(line: string, previous: FireRecord): Slot {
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
  const fire = amend(previous, { id: pageIdOf(previous.id) + idEnd, scheduledAtMs, job });
  return { fire, largeBytes: undefined, line: undefined };
}

/**
 * The end of the id, then how much later it was due, its claim id, its source and run id if they differ, and its
 * payload if it has one.
 */
function dittoLine(previous: FireRecord, fire: FireRecord): string {
  if (fire.job) return jobDittoLine(previous, fire);
  const { source, claimId, runId, payloadJson } = fire.deadline as DeadlineOrigin;
  const laterMs = fire.scheduledAtMs - previous.scheduledAtMs;
  const sameOwner = source === previous.deadline?.source && runId === previous.deadline.runId;
  const fields = sameOwner ? [laterMs, claimId] : [laterMs, claimId, source, runId];
  if (payloadJson !== undefined) fields.push(payloadJson);
  return DITTO + fire.id.slice(PAGE_ID_LENGTH) + JSON.stringify(fields);
}

function decodeDitto(line: string, previous: FireRecord | undefined): Slot {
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
  const fire = amend(previous, { id: pageIdOf(previous.id) + idEnd, scheduledAtMs, deadline });
  return { fire, largeBytes: undefined, line: undefined };
}

function decodeFull(line: string): Slot {
  const tab = line.indexOf("\t");
  if (tab < 0) return { fire: decodeFire(line), largeBytes: undefined, line };
  const sizes = new Row(JSON.parse(line.slice(tab + 1)), 4, 3);
  const largeBytes = [sizes.number(), sizes.number(), sizes.number(), sizes.absent() ? 0 : sizes.number()];
  return { fire: decodeFire(line.slice(0, tab)), largeBytes, line };
}
