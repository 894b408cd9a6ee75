import { randomUUID } from "node:crypto";
import { invalid, quote, TocsinError } from "../../../core/errors.js";
import { definitionOf, type JobDefinition, type JobDraft } from "../../../core/job/definition.js";
import { checkId, checkLength, checkOptionalId, MAX_BATCH } from "../../../core/limits.js";
import type { FireIds } from "../fire-ids.js";
import { MarkSet, ranJobKey } from "../marks.js";
import { type BatchRecord, isDryRun, type JobRecord, type Mark } from "../records.js";
import { cancelBatch } from "../rules/batch.js";
import {
  alreadyRan,
  newJob,
  pause,
  type Revision,
  ranJobTopic,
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
import { nameTaken, reaches, type TopicLimit, within } from "../topic-limit.js";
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
  readonly limit?: TopicLimit | undefined;
}

export interface ApplyOptions {
  /** Delete the unlisted jobs whose id starts with this. Absent: delete none. */
  readonly prunePrefix?: string | undefined;
  readonly validateOnly?: boolean | undefined;
  readonly traceparent?: string | undefined;
  /** Jobs of other topics are not pruned either. */
  readonly limit?: TopicLimit | undefined;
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

  async put(input: JobDraft, { expectedRevision, traceparent, limit }: PutOptions = {}): Promise<JobOutcome> {
    const wanted = new Map([[input.id, definitionWithin(limit, input, "job")]]);
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const stored = await transaction.lockJobs([input.id]);
      if (limit) await refuseTakenIds(transaction, limit, [input.id], stored, () => "job.id");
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
    { prunePrefix, validateOnly, traceparent, limit }: ApplyOptions = {},
  ): Promise<JobOutcome[]> {
    checkLength("jobs", inputs, MAX_BATCH);
    checkOptionalId("prunePrefix", prunePrefix);
    const wanted = new Map<string, JobDefinition>();
    for (const [index, input] of inputs.entries()) {
      if (wanted.has(input.id)) throw invalid(`jobs[${index}].id: ${quote(input.id)} is listed twice; ids must differ`);
      wanted.set(input.id, definitionWithin(limit, input, `jobs[${index}]`));
    }
    const unlisted = prunePrefix === undefined ? [] : await this.#unlistedIds(wanted, prunePrefix, limit);
    const batchIds = await this.#runningBatchIds(unlisted);
    return this.#transactor.commit(async (transaction, committed, nowMs) => {
      const changes = validateOnly ? noChanges() : committed;
      const stored = await transaction.lockJobs([...wanted.keys(), ...unlisted]);
      if (limit) await refuseTakenIds(transaction, limit, [...wanted.keys()], stored, (index) => `jobs[${index}].id`);
      const outcomes = await this.#putAll(transaction, wanted, stored, traceparent, nowMs, changes);
      const pruned = jobsWithin(limit, stored).filter((job) => !wanted.has(job.id));
      await this.#deleteAll(transaction, pruned, batchIds, limit, nowMs, changes);
      return [...outcomes, ...pruned.map((before): JobOutcome => ({ action: "deleted", before, after: undefined }))];
    });
  }

  async get(id: string, limit?: TopicLimit): Promise<JobRecord> {
    checkId("id", id);
    return foundJob("id", id, jobsWithin(limit, await this.#transactor.store.readJobs([id])));
  }

  async list(filter: JobFilter, page: PageRequest): Promise<Page<JobRecord>> {
    checkOptionalId("idPrefix", filter.idPrefix);
    return this.#transactor.store.listJobs(filter, page);
  }

  pause(id: string, limit?: TopicLimit): Promise<JobRecord> {
    return this.#revise(id, pause, limit);
  }

  resume(id: string, limit?: TopicLimit): Promise<JobRecord> {
    return this.#revise(id, resume, limit);
  }

  async delete(id: string, limit?: TopicLimit): Promise<void> {
    checkId("id", id);
    const batchIds = await this.#runningBatchIds([id]);
    await this.#transactor.commit(async (transaction, changes, nowMs) => {
      const jobs = jobsWithin(limit, await transaction.lockJobs([id]));
      const [ran] = await transaction.lockMarks([ranJobKey(id)]);
      if (ran && ranWithin(limit, ran)) changes.marks.push({ before: ran });
      else foundJob("id", id, jobs);
      // The job is gone, but the fire that ended it may still be waiting.
      for (const before of jobs.length === 0 ? within(limit, await transaction.lockUnfinishedFires(id)) : []) {
        if (!isDryRun(before)) changes.fires.push({ before, after: orphan(before, nowMs) });
      }
      await this.#deleteAll(transaction, jobs, batchIds, limit, nowMs, changes);
    });
  }

  async #revise(id: string, rule: (job: JobRecord, nowMs: number) => Revision, limit?: TopicLimit): Promise<JobRecord> {
    checkId("id", id);
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const before = foundJob("id", id, jobsWithin(limit, await transaction.lockJobs([id])));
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
    limit: TopicLimit | undefined,
    nowMs: number,
    changes: Changes,
  ): Promise<void> {
    for (const job of jobs) {
      changes.jobs.push({ before: job });
      this.#recordSkipped(job, skippedByDeletion(job, nowMs), nowMs, changes);
      for (const before of within(limit, await transaction.lockUnfinishedFires(job.id))) {
        const isOwn = before.job?.incarnation === job.incarnation && !isDryRun(before);
        if (isOwn) changes.fires.push({ before, after: orphan(before, nowMs) });
      }
    }
    // A batch that starts in between is cancelled by its next tick. A backfill has no ticks without its job.
    const ids = new Set([...batchIds, ...jobs.flatMap((job) => job.backfills?.batchIds ?? [])]);
    for (const before of ids.size > 0 ? await transaction.lockBatches([...ids]) : []) {
      if (limit && !isBatchOf(jobs, before)) continue;
      changes.batches.push({ before, after: cancelBatch(before, this.#settings.retentionMs, nowMs) });
    }
  }

  async #unlistedIds(wanted: ReadonlyMap<string, unknown>, idPrefix: string, limit?: TopicLimit): Promise<string[]> {
    const ids: string[] = [];
    for await (const { id, definition } of everyRecord((page) => this.#transactor.store.listJobs({ idPrefix }, page))) {
      if (!wanted.has(id) && reaches(limit, definition.topic)) ids.push(id);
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

export function definitionWithin(limit: TopicLimit | undefined, draft: JobDraft, field: string): JobDefinition {
  const definition = definitionOf(draft, field);
  limit?.check(`${field}.topic`, definition.topic);
  return definition;
}

export function jobsWithin(limit: TopicLimit | undefined, jobs: JobRecord[]): JobRecord[] {
  return limit ? jobs.filter((job) => limit.allows(job.definition.topic)) : jobs;
}

/** A batch has no topic of its own. It goes with its job, and not with a later one of the same id. */
export function isBatchOf(jobs: readonly JobRecord[], batch: BatchRecord): boolean {
  return jobs.some((job) => job.incarnation === batch.jobIncarnation);
}

function ranWithin(limit: TopicLimit | undefined, ran: Mark): boolean {
  if (!limit) return true;
  const topic = ranJobTopic(ran);
  return topic !== undefined && limit.allows(topic);
}

/** A one-off that has run keeps its id too, since a new job there would erase the mark that stops it running again. */
async function refuseTakenIds(
  transaction: Transaction,
  limit: TopicLimit,
  ids: readonly string[],
  stored: readonly JobRecord[],
  fieldAt: (index: number) => string,
): Promise<void> {
  const ran = await transaction.lockMarks(ids.map(ranJobKey));
  const isOwn = new Map([
    ...ran.map((mark) => [mark.name, ranWithin(limit, mark)] as const),
    ...stored.map((job) => [job.id, limit.allows(job.definition.topic)] as const),
  ]);
  for (const [index, id] of ids.entries()) if (isOwn.get(id) === false) throw nameTaken(fieldAt(index), quote(id));
}

export function foundJob(field: string, id: string, [job]: readonly JobRecord[]): JobRecord {
  if (job) return job;
  throw new TocsinError("not_found", `${field}: there is no job ${quote(id)}; list the jobs to see their ids`);
}
