import type { JobRecord } from "../engine/records.js";
import type { Records } from "../engine/store.js";
import { decodeDeadline, decodeFire, decodeMark, encodeDeadline, encodeFire, encodeMark } from "../store/codec.js";
import { decodeBatch, decodeJob, encodeBatch, encodeJob } from "../store/job-codec.js";

// docs/backup.md describes the format. Its records are the codec's, and its version is the stores'.

export const FORMAT_NAME = "tocsin-backup";
export const TRAILER_TAG = "end";

export interface Header {
  readonly format: typeof FORMAT_NAME;
  readonly version: number;
  readonly takenAt: string;
  readonly serverVersion: string;
}

export type Kind = keyof Records;
export type RecordCounts = Record<Kind, number>;

export interface Trailer {
  readonly counts: RecordCounts;
  /** Of every line before the trailer, each with its line feed. */
  readonly sha256: string;
}

interface LineFormat {
  readonly tag: string;
  encode(record: unknown): string;
  decode(text: string): unknown;
}

export const LINE_FORMATS: Readonly<Record<Kind, LineFormat>> = {
  deadlines: { tag: "deadline", encode: encodeDeadline, decode: decodeDeadline },
  fires: { tag: "fire", encode: encodeFire, decode: decodeFire },
  jobs: { tag: "job", encode: (job: JobRecord) => encodeJob(job).replaceAll("\t", ""), decode: decodeJob },
  batches: { tag: "batch", encode: encodeBatch, decode: decodeBatch },
  marks: { tag: "mark", encode: encodeMark, decode: decodeMark },
};

export const KINDS = Object.keys(LINE_FORMATS) as Kind[];

export function noCounts(): RecordCounts {
  return { deadlines: 0, fires: 0, jobs: 0, batches: 0, marks: 0 };
}

export function addCounts(counts: RecordCounts, records: Records): void {
  for (const kind of KINDS) counts[kind] += records[kind].length;
}

export function totalOf(counts: RecordCounts): number {
  return KINDS.reduce((total, kind) => total + counts[kind], 0);
}
