import {
  type BatchRecord,
  type DeadlineRecord,
  dueTopicOf,
  type JobRecord,
  type Mark,
  type Timer,
} from "../../engine/records.js";
import { decodeDeadline, decodeMark, encodeDeadline, encodeMark } from "../codec.js";
import { decodeBatch, decodeJob, encodeBatch, encodeJob } from "../job-codec.js";
import { timerBytes } from "../read-budget.js";
import { Counter } from "./counters.js";
import { batchKey, deadlineKey, jobKey, markKey, prefixOf, Space, timeKey } from "./keys.js";

/** A kind of record that has a key to itself. An index entry ends in that key. */
export interface Table<T> {
  readonly counter?: string;
  key(record: T): string;
  encode(record: T): string;
  decode(text: string): T;
  /** What it weighs in a read. */
  bytes?(record: T): number;
  /** Its entry in the due or the expiry index. */
  timeEntry(record: T, key: string): string | undefined;
  /** The value of its entry in the due index. */
  topic?(record: T): string;
  listEntry?(record: T, key: string): string;
}

export const deadlines: Table<DeadlineRecord> = {
  counter: Counter.deadlines,
  key: (deadline) => deadlineKey(deadline.source, deadline.claimId),
  encode: encodeDeadline,
  decode: decodeDeadline,
  bytes: timerBytes,
  topic: dueTopicOf,
  timeEntry: (deadline, key) => timeKey(Space.due, deadline.fireAtMs, key),
};

export const jobs: Table<JobRecord> = {
  counter: Counter.jobs,
  key: (job) => jobKey(job.id),
  encode: encodeJob,
  decode: decodeJob,
  bytes: timerBytes,
  topic: dueTopicOf,
  timeEntry: (job, key) => (job.dueAtMs === undefined ? undefined : timeKey(Space.due, job.dueAtMs, key)),
};

export const batches: Table<BatchRecord> = {
  key: (batch) => batchKey(batch.id),
  encode: encodeBatch,
  decode: decodeBatch,
  timeEntry: ({ dueAtMs }, key) => (dueAtMs === undefined ? undefined : timeKey(Space.due, dueAtMs, key)),
  listEntry: (batch, key) => prefixOf(Space.batchesOfJob, batch.jobId) + key,
};

export const marks: Table<Mark> = {
  key: (mark) => markKey(mark.scope, mark.name),
  encode: encodeMark,
  decode: decodeMark,
  bytes: (mark) => Buffer.byteLength(mark.value),
  timeEntry: ({ expiresAtMs }, key) =>
    expiresAtMs === undefined ? undefined : timeKey(Space.markExpiry, expiresAtMs, key),
};

const TABLES: Record<string, Table<unknown>> = {
  [Space.deadline]: deadlines,
  [Space.job]: jobs,
  [Space.batch]: batches,
  [Space.mark]: marks,
};

export function dueKeyOf(timer: Timer): string {
  const table = { deadline: deadlines, job: jobs, batch: batches }[timer.kind] as Table<Timer>;
  return table.timeEntry(timer, table.key(timer)) as string;
}

export function tableOf(key: string): Table<unknown> | undefined {
  return TABLES[key.charAt(0)];
}

export function decodeAt<T>(table: Table<T>, key: string, text: string): T {
  const record = table.decode(text);
  if (table.key(record) !== key) throw new Error("the record belongs under another key");
  return record;
}
