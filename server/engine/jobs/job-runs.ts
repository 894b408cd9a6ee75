import { quote, TocsinError } from "../../../core/errors.js";
import { MIN_INTERVAL_MS } from "../../../core/job/definition.js";
import { checkId, checkOptionalId, checkRange, checkSpan, MAX_DELAY_MS } from "../../../core/limits.js";
import { type FireIds, isFireId } from "../fire-ids.js";
import { requestKey } from "../marks.js";
import type { BatchRecord, FireRecord, MarkKey } from "../records.js";
import { cancelBatch } from "../rules/batch.js";
import { draftOf } from "../rules/fire-job.js";
import { newFire } from "../rules/new-fire.js";
import type { Settings } from "../settings.js";
import type { Changes, Page, PageRequest, Transaction } from "../store.js";
import { nameTaken, reaches, type TopicLimit } from "../topic-limit.js";
import type { Transactor } from "../transactor.js";
import { foundJob, isBatchOf, jobsWithin } from "./jobs.js";

export interface BatchRequest {
  readonly jobId: string;
  readonly count: number;
  /** Default: the operator's. */
  readonly intervalMs?: number | undefined;
  readonly requestId?: string | undefined;
}

/** Runs jobs by hand, once or in batches. */
export class JobRuns {
  readonly #transactor: Transactor;
  readonly #fireIds: FireIds;
  readonly #settings: Settings;

  constructor(transactor: Transactor, fireIds: FireIds, settings: Settings) {
    this.#transactor = transactor;
    this.#fireIds = fireIds;
    this.#settings = settings;
  }

  async run(id: string, requestId?: string, traceparent?: string, limit?: TopicLimit): Promise<FireRecord> {
    checkId("id", id);
    checkOptionalId("requestId", requestId);
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const jobs = jobsWithin(limit, await transaction.lockJobs([id]));
      const key = requestId ? requestKey("run", id, requestId) : undefined;
      return this.#once(
        transaction,
        changes,
        key,
        nowMs,
        async (ids) => {
          const [fire] = await transaction.lockFires(ids);
          if (!fire || reaches(limit, fire.topic)) return fire;
          foundJob("id", id, jobs);
          throw nameTaken("requestId", quote(requestId ?? ""));
        },
        () => {
          const origin = { cause: "manual", runKey: requestId || undefined } as const;
          const draft = draftOf(foundJob("id", id, jobs), nowMs, this.#settings.defaultMode, origin);
          const after = newFire(
            this.#fireIds.sequence(nowMs)(),
            { ...draft, traceparent: traceparent ?? draft.traceparent },
            nowMs,
          );
          changes.fires.push({ after });
          return after;
        },
      );
    });
  }

  async startBatch(
    { jobId, count, intervalMs = this.#settings.batches.intervalMs, requestId }: BatchRequest,
    limit?: TopicLimit,
  ): Promise<BatchRecord> {
    checkId("jobId", jobId);
    checkSpan("interval", intervalMs, MIN_INTERVAL_MS, MAX_DELAY_MS);
    checkOptionalId("requestId", requestId);
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      const jobs = jobsWithin(limit, await transaction.lockJobs([jobId]));
      const key = requestId ? requestKey("batch", jobId, requestId) : undefined;
      return this.#once(
        transaction,
        changes,
        key,
        nowMs,
        async (ids) => {
          const [batch] = await transaction.lockBatches(ids);
          if (!batch || !limit || isBatchOf(jobs, batch)) return batch;
          foundJob("jobId", jobId, jobs);
          throw nameTaken("requestId", quote(requestId ?? ""));
        },
        () => {
          // Not before, so that a repeated request finds its batch even if the bounds have changed since.
          checkRange("count", count, this.#settings.batches.min, this.#settings.batches.max);
          const after: BatchRecord = {
            kind: "batch",
            id: this.#fireIds.sequence(nowMs)(),
            jobId,
            jobIncarnation: foundJob("jobId", jobId, jobs).incarnation,
            size: count,
            intervalMs,
            createdAtMs: nowMs,
            fireIds: [],
            state: "running",
            dueAtMs: nowMs,
          };
          changes.batches.push({ after });
          return after;
        },
      );
    });
  }

  async getBatch(id: string, limit?: TopicLimit): Promise<BatchRecord> {
    checkId("id", id);
    const { store } = this.#transactor;
    const batch = foundBatch(id, isFireId(id) ? await store.readBatches([id]) : []);
    if (limit && !isBatchOf(jobsWithin(limit, await store.readJobs([batch.jobId])), batch)) throw noSuchBatch(id);
    return batch;
  }

  async listBatches(jobId: string, page: PageRequest, limit?: TopicLimit): Promise<Page<BatchRecord>> {
    checkId("jobId", jobId);
    const { store } = this.#transactor;
    if (!limit) return store.listBatches(jobId, page);
    const jobs = jobsWithin(limit, await store.readJobs([jobId]));
    if (jobs.length === 0) return { records: [], more: false };
    const { records, more } = await store.listBatches(jobId, page);
    const own = records.filter((batch) => isBatchOf(jobs, batch));
    // The newest come first, so only those of earlier jobs follow one of an earlier job.
    return { records: own, more: more && own.length === records.length };
  }

  async cancelBatch(id: string, limit?: TopicLimit): Promise<BatchRecord> {
    checkId("id", id);
    const seen = limit && (await this.getBatch(id, limit));
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      // The job may have moved to another topic since.
      if (seen && !isBatchOf(jobsWithin(limit, await transaction.lockJobs([seen.jobId])), seen)) throw noSuchBatch(id);
      const before = foundBatch(id, isFireId(id) ? await transaction.lockBatches([id]) : []);
      const after = cancelBatch(before, this.#settings.retentionMs, nowMs);
      if (after !== before) changes.batches.push({ before, after });
      return after;
    });
  }

  /** What an earlier request with this key made, or else what `make` does. */
  async #once<T extends { readonly id: string }>(
    transaction: Transaction,
    changes: Changes,
    key: MarkKey | undefined,
    nowMs: number,
    read: (ids: string[]) => Promise<T | undefined>,
    make: () => T,
  ): Promise<T> {
    if (!key) return make();
    const [before] = await transaction.lockMarks([key]);
    const earlier = before && (await read([before.value]));
    if (earlier) return earlier;
    const made = make();
    changes.marks.push({ before, after: { ...key, value: made.id, expiresAtMs: nowMs + this.#settings.retentionMs } });
    return made;
  }
}

function foundBatch(id: string, [batch]: readonly BatchRecord[]): BatchRecord {
  if (batch) return batch;
  throw noSuchBatch(id);
}

function noSuchBatch(id: string): TocsinError {
  return new TocsinError("not_found", `id: there is no batch ${quote(id)}; it may be past retention`);
}
