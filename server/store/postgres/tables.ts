import {
  type BatchRecord,
  type DeadlineRecord,
  dueAtMsOf,
  dueTopicOf,
  type FireRecord,
  isDryRun,
  isOfferable,
  isUnfinished,
  type JobRecord,
  type Mark,
} from "../../engine/records.js";
import { failedAtMsOf, retainedFromMsOf } from "../../engine/rules/retention.js";
import * as codec from "../codec.js";
import { decodeBatch, decodeJob, encodeBatch, encodeJob } from "../job-codec.js";
import { decodePack, encodePack, type Pack } from "./packs.js";
import type { Column } from "./parameters.js";

/** Where records are read from: a table or a view. */
export interface Relation<T> {
  readonly name: string;
  readonly decode: (line: string) => T;
}

/** How a record becomes a row. */
export interface Table<T> extends Relation<T> {
  /** Differs for any two rows. */
  readonly keyOf: (record: T) => string;
  readonly columns: readonly Column<T>[];
}

export const DEADLINES: Table<DeadlineRecord> = {
  name: "deadlines",
  decode: codec.decodeDeadline,
  keyOf: ({ source, claimId }) => `${source.length} ${source}${claimId}`,
  columns: [
    ["source", "bytea", (deadline) => deadline.source],
    ["claim_id", "bytea", (deadline) => deadline.claimId],
    ["due_at_ms", "bigint", dueAtMsOf],
    ["topic", "bytea", dueTopicOf],
    ["record", "text", codec.encodeDeadline],
  ],
};

export const JOBS: Table<JobRecord> = {
  name: "jobs",
  decode: decodeJob,
  keyOf: (job) => job.id,
  columns: [
    ["id", "bytea", (job) => job.id],
    ["due_at_ms", "bigint", dueAtMsOf],
    ["topic", "bytea", dueTopicOf],
    ["record", "text", encodeJob],
  ],
};

export const BATCHES: Table<BatchRecord> = {
  name: "batches",
  decode: decodeBatch,
  keyOf: (batch) => batch.id,
  columns: [
    ["id", "bytea", (batch) => batch.id],
    ["job_id", "bytea", (batch) => batch.jobId],
    ["due_at_ms", "bigint", dueAtMsOf],
    ["record", "text", encodeBatch],
  ],
};

export const MARKS: Table<Mark> = {
  name: "marks",
  decode: codec.decodeMark,
  keyOf: ({ scope, name }) => `${scope.length} ${scope}${name}`,
  columns: [
    ["scope", "bytea", (mark) => mark.scope],
    ["name", "bytea", (mark) => mark.name],
    ["expires_at_ms", "bigint", (mark) => mark.expiresAtMs],
    ["record", "text", codec.encodeMark],
  ],
};

/** The view of both tables of fires. One statement sees a fire in exactly one of them. */
export const FIRES: Relation<Pack> = { name: "fires", decode: decodePack };

function fireTable(name: string, own: readonly Column<FireRecord>[]): Table<Pack> {
  const ofFirst: Column<FireRecord>[] = [
    ["id", "bytea", (fire) => fire.id],
    ["topic", "bytea", (fire) => fire.topic],
    ["state", "text", (fire) => fire.state],
    ["source", "bytea", (fire) => fire.deadline?.source],
    ["claim_id", "bytea", (fire) => fire.deadline?.claimId],
    ["scheduled_at_ms", "bigint", (fire) => fire.scheduledAtMs],
    ["job_id", "bytea", (fire) => fire.job?.id],
    ...own,
  ];
  return {
    name,
    decode: decodePack,
    keyOf: (pack) => pack[0].id,
    columns: [
      ...ofFirst.map(([column, type, read]): Column<Pack> => [column, type, (pack) => read(pack[0])]),
      ["last_id", "bytea", (pack) => (pack.length > 1 ? pack.at(-1)?.id : undefined)],
      ["fire_count", "bigint", (pack) => pack.length],
      ["record", "text", encodePack],
    ],
  };
}

export const LIVE_FIRES = fireTable("live_fires", [
  ["offerable", "boolean", isOfferable],
  ["dry_run", "boolean", isDryRun],
  ["wake_at_ms", "bigint", (fire) => fire.wakeAtMs],
  ["holder", "bytea", (fire) => fire.holder],
]);

export const FINISHED_FIRES = fireTable("finished_fires", [
  ["finished_at_ms", "bigint", retainedFromMsOf],
  ["failed_at_ms", "bigint", failedAtMsOf],
]);

export function tableOfFire(fire: FireRecord): Table<Pack> {
  return isUnfinished(fire) ? LIVE_FIRES : FINISHED_FIRES;
}
