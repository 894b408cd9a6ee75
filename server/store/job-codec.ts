import {
  buildDefinition,
  type JobDefinition,
  type PackedSchedule,
  packSchedule,
  unpackSchedule,
} from "../../core/job/definition.js";
import { type FieldValue, JOB_FIELDS, type JobField } from "../../core/job/fields.js";
import type { Rewind, TimeSpan } from "../../core/job/occurrences.js";
import { RecentCache } from "../../core/recent-cache.js";
import type { Backfill, BatchRecord, JobBackfills, JobRecord, Lineage, RetryLine } from "../engine/records.js";
import { Row } from "./row.js";

// Jobs and batches, by the rules of codec.ts.
//
// Each fire of a job changes its state twice and its definition never, and the definition is the costly part. So it
// stands between two tabs, which JSON takes for white space and writes nowhere else. That lets a decoder know a
// definition by its text, and an encoder put the same text back. A line without the tabs means the same.

export const FIRE_STATES = ["waiting", "delivered", "done", "failed", "skipped"] as const;

/** Enough for a few thousand small jobs to be remembered from their tick to their ack. */
const CACHED_DEFINITION_BYTES = 4 * 1024 * 1024;
const DEFINITION_OVERHEAD_BYTES = 600;

const definitions = new RecentCache<JobDefinition>(
  CACHED_DEFINITION_BYTES,
  (_, text) => DEFINITION_OVERHEAD_BYTES + 2 * text.length,
);
/** A decoded definition carries its text, hidden from copies. A WeakMap would cost the garbage collector more. */
const TEXT = Symbol("the stored text");
type DecodedDefinition = JobDefinition & { readonly [TEXT]?: string };

/** The numbers go through a template, where V8 remembers the digits of recent ones. Most are shared by a tick's jobs. */
export function encodeJob(job: JobRecord): string {
  const { definition, lastFire, rewind, backfills, lineage, retryLine, retimedThroughMs } = job;
  const definitionText = (definition as DecodedDefinition)[TEXT] ?? JSON.stringify(definitionRow(definition));
  const identity = `${json(job.id)},${json(job.incarnation)},${job.revision}`;
  const past = `${job.createdAtMs},${job.lastRunAtMs ?? null},${job.lastOccurrenceMs ?? null}`;
  const next = `${job.nextFireAtMs ?? null},${job.dueAtMs ?? null}`;
  const last = lastFire ? `[${json(lastFire.id)},"${lastFire.state}",${lastFire.firedAtMs}]` : null;
  const fires = `${job.runCount},${job.unfinishedFires},${last}`;
  const spent = job.spent.map(([firstMs, lastMs]) => `[${firstMs},${lastMs}]`).join();
  const plan = `${job.plannedAtMs},${job.plannedOffsetMs ?? null},[${spent}]`;
  const rare =
    rewind || backfills || lineage || retryLine || retimedThroughMs !== undefined
      ? JSON.stringify([
          rewind && [rewind.fromMs, rewind.earlyFireId, +rewind.isEarlyFireInLine],
          backfills && [backfills.batchIds, backfills.unfinishedFires, backfills.turnFromMs],
          lineageRow(lineage),
          retryLine && [retryLine.issued, retryLine.ended, retryLine.delivered],
          retimedThroughMs,
        ]).slice(1, -1)
      : "null,null,null,null,null";
  const state = `${+job.paused},${past},${next},${fires},${json(job.traceparent)},${plan},${rare}`;
  return `[${identity},\t${definitionText}\t,${state}]`;
}

function json(text: string | undefined): string {
  return text === undefined ? "null" : JSON.stringify(text);
}

export function decodeJob(text: string): JobRecord {
  const start = text.indexOf("\t");
  const end = text.indexOf("\t", start + 1);
  const isMarked = end > 0;
  // The definition's place is held by a 0, so that it is not parsed with the rest.
  const row = new Row(JSON.parse(isMarked ? `${text.slice(0, start)}0${text.slice(end)}` : text), 22, 14);
  const job: { -readonly [Field in keyof JobRecord]: JobRecord[Field] } = {
    kind: "job",
    id: row.text(),
    incarnation: row.text(),
    revision: row.number(),
    definition:
      isMarked && row.number() === 0 ? decodeDefinition(text.slice(start + 1, end)) : readDefinition(row.any()),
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
    retimedThroughMs: undefined,
    rewind: undefined,
    lineage: undefined,
    backfills: undefined,
    retryLine: undefined,
  };
  const { createdAtMs, lastFire, lastOccurrenceMs } = job;
  job.plannedAtMs = row.absent() ? Math.max(createdAtMs, lastFire?.firedAtMs ?? 0) : row.number();
  job.plannedOffsetMs = row.absent() ? undefined : row.number();
  // Format 1 kept only the last occurrence, so everything up to that counts as spent.
  const hasNoSpans = row.absent();
  job.spent = hasNoSpans ? (lastOccurrenceMs === undefined ? [] : [[0, lastOccurrenceMs]]) : readSpans(row.any());
  job.rewind = row.absent() ? undefined : readRewind(row.row(3));
  job.backfills = row.absent() ? undefined : readJobBackfills(row.row(3));
  job.lineage = readLineage(row);
  job.retryLine = row.absent() ? undefined : readRetryLine(row.row(3));
  job.retimedThroughMs = row.absent() ? undefined : row.number();
  // Nor did format 1 say whether an edit had changed the schedule.
  if (hasNoSpans && job.revision > 1) job.retimedThroughMs = lastOccurrenceMs;
  return job;
}

function readSpans(value: unknown): TimeSpan[] {
  if (!Array.isArray(value)) throw new Error("the spent spans are not a list");
  return value.map((item) => {
    const row = new Row(item, 2);
    return [row.number(), row.number()];
  });
}

export function lineageRow(lineage: Lineage | undefined): unknown[] | undefined {
  return lineage && [lineage.id, lineage.generation];
}

export function readLineage(outer: Row): Lineage | undefined {
  if (outer.absent()) return undefined;
  const row = outer.row(2);
  return { id: row.text(), generation: row.number() };
}

function readRewind(row: Row): Rewind {
  return { fromMs: row.number(), earlyFireId: row.absent() ? undefined : row.text(), isEarlyFireInLine: row.flag() };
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

function decodeDefinition(text: string): JobDefinition {
  let definition = definitions.get(text);
  if (!definition) {
    definition = readDefinition(JSON.parse(text));
    definitions.set(text, definition);
    Object.defineProperty(definition, TEXT, { value: text });
  }
  return definition;
}

function readDefinition(value: unknown): JobDefinition {
  const row = new Row(value, 2 + JOB_FIELDS.length, 13);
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
