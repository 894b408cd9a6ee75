import { randomUUID } from "node:crypto";
import { invalid, quote, TocsinError } from "../../../core/errors.js";
import { definitionOf, type JobDefinition, type JobDraft } from "../../../core/job/definition.js";
import { checkId, checkLength, checkOptionalId, MAX_BATCH } from "../../../core/limits.js";
import type { FireIds } from "../fire-ids.js";
import { MarkSet, ranJobKey } from "../marks.js";
import { isDryRun, type JobRecord } from "../records.js";
import { cancelBatch } from "../rules/batch.js";
import {
  alreadyRan,
  newJob,
  pause,
  type Revision,
  redefine,
  resume,
  type Skipped,
  skippedByDeletion,
} from "../rules/define-job.js";
import { orphan } from "../rules/delivery.js";
import { draftOf } from "../rules/fire-job.js";
import { newFire } from "../rules/new-fire.js";
import type { Settings } from "../settings.js";
import {
  type Changes,
  everyRecord,
  type JobFilter,
  noChanges,
  type Page,
  type PageRequest,
  type Transaction,
} from "../store.js";
import type { Transactor } from "../transactor.js";

export type JobOutcome =
  | {
      readonly action: "created" | "updated" | "unchanged" | "already-ran";
      readonly before: JobRecord | undefined;
      readonly after: JobRecord;
    }
  | { readonly action: "deleted"; readonly before: JobRecord; readonly after: undefined };

export interface PutOptions {
  /** 0: the job must not exist. */
  readonly expectedRevision?: number | undefined;
  readonly traceparent?: string | undefined;
}

export interface ApplyOptions {
  /** Delete the unlisted jobs whose id starts with this. Absent: delete none. */
  readonly prunePrefix?: string | undefined;
  readonly validateOnly?: boolean | undefined;
  readonly traceparent?: string | undefined;
}

/** Keeps the jobs' definitions. */
export class Jobs {
  readonly #transactor: Transactor;
  readonly #fireIds: FireIds;
  readonly #settings: Settings;

  constructor(transactor: Transactor, fireIds: FireIds, settings: Settings) {
    this.#fireIds = fireIds;
    this.#transactor = transactor;
    this.#settings = settings;
  }

  async put(input: JobDraft, { expectedRevision, traceparent }: PutOptions = {}): Promise<JobOutcome> {
    const wanted = new Map([[input.id, definitionOf(input, "job")]]);
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const stored = await transaction.lockJobs([input.id]);
      const revision = stored[0]?.revision ?? 0;
      if (expectedRevision !== undefined && expectedRevision !== revision) {
        const state = revision === 0 ? "does not exist" : `is at revision ${revision}`;
        const message = `expectedRevision: is ${expectedRevision}, but job ${quote(input.id)} ${state}; read it again`;
        throw new TocsinError("aborted", message);
      }
      return (await this.#putAll(transaction, wanted, stored, traceparent, nowMs, changes))[0] as JobOutcome;
    });
  }

  /** The outcomes of the listed jobs, in order, then those of the pruned. */
  async apply(
    inputs: readonly JobDraft[],
    { prunePrefix, validateOnly, traceparent }: ApplyOptions = {},
  ): Promise<JobOutcome[]> {
    checkLength("jobs", inputs, MAX_BATCH);
    checkOptionalId("prunePrefix", prunePrefix);
    const wanted = new Map<string, JobDefinition>();
    for (const [index, input] of inputs.entries()) {
      if (wanted.has(input.id)) throw invalid(`jobs[${index}].id: ${quote(input.id)} is listed twice; ids must differ`);
      wanted.set(input.id, definitionOf(input, `jobs[${index}]`));
    }
    const unlisted = prunePrefix === undefined ? [] : await this.#unlistedIds(wanted, prunePrefix);
    const batchIds = await this.#runningBatchIds(unlisted);
    return this.#transactor.commit(async (transaction, committed, nowMs) => {
      const changes = validateOnly ? noChanges() : committed;
      const stored = await transaction.lockJobs([...wanted.keys(), ...unlisted]);
      const outcomes = await this.#putAll(transaction, wanted, stored, traceparent, nowMs, changes);
      const pruned = stored.filter((job) => !wanted.has(job.id));
      await this.#deleteAll(transaction, pruned, batchIds, nowMs, changes);
      return [...outcomes, ...pruned.map((before): JobOutcome => ({ action: "deleted", before, after: undefined }))];
    });
  }

  async get(id: string): Promise<JobRecord> {
    checkId("id", id);
    return foundJob("id", id, await this.#transactor.store.readJobs([id]));
  }

  async list(filter: JobFilter, page: PageRequest): Promise<Page<JobRecord>> {
    checkOptionalId("idPrefix", filter.idPrefix);
    return this.#transactor.store.listJobs(filter, page);
  }

  pause(id: string): Promise<JobRecord> {
    return this.#revise(id, pause);
  }

  resume(id: string): Promise<JobRecord> {
    return this.#revise(id, resume);
  }

  async delete(id: string): Promise<void> {
    checkId("id", id);
    const batchIds = await this.#runningBatchIds([id]);
    await this.#transactor.commit(async (transaction, changes, nowMs) => {
      const jobs = await transaction.lockJobs([id]);
      const [ran] = await transaction.lockMarks([ranJobKey(id)]);
      if (ran) changes.marks.push({ before: ran });
      else foundJob("id", id, jobs);
      // The job is gone, but the fire that ended it may still be waiting.
      for (const before of jobs.length === 0 ? await transaction.lockUnfinishedFires(id) : []) {
        if (!isDryRun(before)) changes.fires.push({ before, after: orphan(before, nowMs) });
      }
      await this.#deleteAll(transaction, jobs, batchIds, nowMs, changes);
    });
  }

  async #revise(id: string, rule: (job: JobRecord, nowMs: number) => Revision): Promise<JobRecord> {
    checkId("id", id);
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const before = foundJob("id", id, await transaction.lockJobs([id]));
      return this.#apply(before, rule(before, nowMs), nowMs, changes);
    });
  }

  #apply(before: JobRecord, { job, skipped }: Revision, nowMs: number, changes: Changes): JobRecord {
    changes.jobs.push({ before, after: job });
    this.#recordSkipped(before, skipped, nowMs, changes);
    return job;
  }

  #recordSkipped(job: JobRecord, skipped: readonly Skipped[], nowMs: number, changes: Changes): void {
    const nextId = this.#fireIds.sequence(nowMs);
    for (const { lastMs, count, reason } of skipped) {
      const missedCount = reason === "job-deleted" ? count - 1 : count;
      const draft = draftOf(job, lastMs, this.#settings.defaultMode, { cause: "schedule", missedCount });
      changes.fires.push({ after: newFire(nextId(), { ...draft, skipReason: reason }, nowMs) });
    }
  }

  async #putAll(
    transaction: Transaction,
    wanted: ReadonlyMap<string, JobDefinition>,
    stored: readonly JobRecord[],
    traceparent: string | undefined,
    nowMs: number,
    changes: Changes,
  ): Promise<JobOutcome[]> {
    const jobs = new Map(stored.map((job) => [job.id, job]));
    const marks = new MarkSet(
      await transaction.lockMarks([...wanted.keys()].filter((id) => !jobs.has(id)).map(ranJobKey)),
    );
    return Array.from(wanted, ([id, definition]): JobOutcome => {
      const before = jobs.get(id);
      if (before) {
        const after = this.#apply(before, redefine(before, definition, traceparent, nowMs), nowMs, changes);
        return { action: after.revision === before.revision ? "unchanged" : "updated", before, after };
      }
      const after = newJob({ id, incarnation: randomUUID(), traceparent }, definition, nowMs);
      const mark = marks.get(ranJobKey(id));
      const ended = alreadyRan(after, mark);
      if (ended) return { action: "already-ran", before, after: ended };
      if (mark) changes.marks.push({ before: mark });
      changes.jobs.push({ after });
      return { action: "created", before, after };
    });
  }

  async #deleteAll(
    transaction: Transaction,
    jobs: readonly JobRecord[],
    batchIds: readonly string[],
    nowMs: number,
    changes: Changes,
  ): Promise<void> {
    for (const job of jobs) {
      changes.jobs.push({ before: job });
      this.#recordSkipped(job, skippedByDeletion(job, nowMs), nowMs, changes);
      for (const before of await transaction.lockUnfinishedFires(job.id)) {
        const isOwn = before.job?.incarnation === job.incarnation && !isDryRun(before);
        if (isOwn) changes.fires.push({ before, after: orphan(before, nowMs) });
      }
    }
    // A batch that starts in between is cancelled by its next tick.
    for (const before of batchIds.length > 0 ? await transaction.lockBatches(batchIds) : []) {
      changes.batches.push({ before, after: cancelBatch(before, this.#settings.retentionMs, nowMs) });
    }
  }

  async #unlistedIds(wanted: ReadonlyMap<string, unknown>, idPrefix: string): Promise<string[]> {
    const ids: string[] = [];
    for await (const { id } of everyRecord((page) => this.#transactor.store.listJobs({ idPrefix }, page))) {
      if (!wanted.has(id)) ids.push(id);
      if (ids.length > MAX_BATCH) throw invalid("prune: would delete over 10,000 jobs; narrow it with prunePrefix");
    }
    return ids;
  }

  async #runningBatchIds(jobIds: readonly string[]): Promise<string[]> {
    const ids: string[] = [];
    for (const jobId of jobIds) {
      for await (const batch of everyRecord((page) => this.#transactor.store.listBatches(jobId, page))) {
        if (batch.state === "running") ids.push(batch.id);
      }
    }
    return ids;
  }
}

export function foundJob(field: string, id: string, [job]: readonly JobRecord[]): JobRecord {
  if (job) return job;
  throw new TocsinError("not_found", `${field}: there is no job ${quote(id)}; list the jobs to see their ids`);
}
