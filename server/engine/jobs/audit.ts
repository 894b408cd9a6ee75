import {
  type FireRecord,
  isDryRun,
  isUnfinished,
  type JobMode,
  type JobOrigin,
  type JobRecord,
  type SkipReason,
} from "../records.js";
import { changedFieldsOf, idsEditedBy } from "../rules/job-events.js";
import type { Change, Changes } from "../store.js";
import { inSlices, type Steps } from "../time-slices.js";

/** A change to a job, or the end of one of its fires. It holds no payload and no result. */
export type AuditRecord = { readonly at: string; readonly jobId: string; readonly revision: number } & (
  | { readonly event: "job.created" | "job.paused" | "job.resumed" | "job.deleted" }
  | { readonly event: "job.renamed"; readonly renamedFrom: string }
  | { readonly event: "job.updated"; readonly changedFields: string[] }
  | {
      readonly event: "fire.done" | "fire.failed" | "fire.skipped";
      readonly fireId: string;
      readonly scheduledAt: string;
      readonly attempt: number;
      readonly cause: JobOrigin["cause"];
      readonly mode: JobMode;
      readonly missedCount: number;
      readonly error: string | undefined;
      readonly skipReason: SkipReason | undefined;
    }
);

/** Only a large ApplyJobs on PostgreSQL changes more jobs in one commit. */
const MAX_JOBS_AT_ONCE = 1024;

/**
 * Gives a listener the records of each commit, in order. That happens at once, but a commit with thousands of them is
 * reported in slices, so that no fire waits for the log.
 */
export class Auditor {
  readonly #listener: (record: AuditRecord) => void;
  readonly #unreported: Iterator<AuditRecord>[] = [];

  /** The listener must not throw. */
  constructor(listener: (record: AuditRecord) => void) {
    this.#listener = listener;
  }

  report(changes: Changes, nowMs: number): void {
    if (this.#unreported.push(auditRecordsOf(changes, nowMs)) > 1) return;
    if (changes.jobs.length <= MAX_JOBS_AT_ONCE) this.flush();
    else void inSlices(this.#steps());
  }

  /** Reports all that is left. */
  flush(): void {
    for (const _ of this.#steps());
  }

  *#steps(): Steps<void> {
    for (let records = this.#unreported[0]; records; records = this.#unreported[0]) {
      const { done, value } = records.next();
      if (done) this.#unreported.shift();
      else this.#listener(value);
      yield;
    }
  }
}

function* auditRecordsOf({ jobs, fires }: Changes, nowMs: number): Generator<AuditRecord> {
  const ended = fires.filter(hasEnded);
  if (jobs.length === 0 && ended.length === 0) return;
  const at = new Date(nowMs).toISOString();
  for (const change of joinRenames(jobs.filter((change) => idsEditedBy(change).length > 0))) {
    yield* [renameRecord(change, at), jobRecord(change, at)].filter((record) => record !== undefined);
  }
  for (const { after } of ended) yield fireRecord(after as FireRecord, at);
}

let lastScheduled = { atMs: Number.NaN, text: "" };

/** Fires that end together were mostly due together. */
function scheduledText(atMs: number): string {
  if (atMs !== lastScheduled.atMs) lastScheduled = { atMs, text: new Date(atMs).toISOString() };
  return lastScheduled.text;
}

function hasEnded({ before, after }: Change<FireRecord>): boolean {
  return after?.job !== undefined && !isUnfinished(after) && before?.state !== after.state && !isDryRun(after);
}

/** To the store, a rename removes one record and adds another. They share their incarnation. */
function joinRenames(jobs: readonly Change<JobRecord>[]): Change<JobRecord>[] {
  const joined = new Map<string, Change<JobRecord>>();
  for (const { before, after } of jobs) {
    const { incarnation } = (after ?? before) as JobRecord;
    const half = joined.get(incarnation);
    joined.set(incarnation, { before: before ?? half?.before, after: after ?? half?.after });
  }
  return [...joined.values()];
}

function renameRecord({ before, after }: Change<JobRecord>, at: string): AuditRecord | undefined {
  if (!before || !after || before.id === after.id) return undefined;
  return { event: "job.renamed", at, jobId: after.id, revision: before.revision, renamedFrom: before.id };
}

function jobRecord({ before, after }: Change<JobRecord>, at: string): AuditRecord | undefined {
  const { id: jobId, revision } = (after ?? before) as JobRecord;
  if (!before || !after) return { event: after ? "job.created" : "job.deleted", at, jobId, revision };
  if (before.paused !== after.paused)
    return { event: after.paused ? "job.paused" : "job.resumed", at, jobId, revision };
  if (before.revision === after.revision) return undefined;
  const changedFields = changedFieldsOf(before.definition, after.definition);
  return { event: "job.updated", at, jobId, revision, changedFields };
}

function fireRecord(fire: FireRecord, at: string): AuditRecord {
  const { id: jobId, revision, cause, mode, missedCount } = fire.job as JobOrigin;
  const { id: fireId, attempt, error, skipReason } = fire;
  const event = `fire.${fire.state as "done" | "failed" | "skipped"}` as const;
  const scheduledAt = scheduledText(fire.scheduledAtMs);
  return { event, at, jobId, revision, fireId, scheduledAt, attempt, cause, mode, missedCount, error, skipReason };
}
