import { invalid, quote, TocsinError } from "../../../core/errors.js";
import { MIN_INTERVAL_MS } from "../../../core/job/definition.js";
import { checkId, checkOptionalId, checkRange, checkSpan, MAX_DELAY_MS, MAX_INT32 } from "../../../core/limits.js";
import { formatInstant } from "../../../core/schedule/instant.js";
import { isTargetTopic } from "../../../core/targets.js";
import { type FireIds, isFireId } from "../fire-ids.js";
import { jobIdKey, MarkSet, requestKey, targetIn, targetKey } from "../marks.js";
import { type BatchRecord, type FireRecord, type JobRecord, lineageOf, type Mark, type MarkKey } from "../records.js";
import {
  type BackfillPreview,
  countRange,
  isBackfill,
  newBackfill,
  previewOf,
  rangeOf,
  whyEmpty,
  withBackfills,
} from "../rules/backfill.js";
import { cancelBatch } from "../rules/batch.js";
import { draftOf } from "../rules/fire-job.js";
import { newFire } from "../rules/new-fire.js";
import { lineageAt } from "../rules/rename-job.js";
import type { Settings } from "../settings.js";
import type { Changes, Page, PageRequest, Transaction } from "../store.js";
import { inSlices } from "../time-slices.js";
import { nameTaken, reaches, type TopicLimit } from "../topic-limit.js";
import type { Transactor, Work } from "../transactor.js";
import { foundJob, isBatchOf, type Jobs, jobsWithin } from "./jobs.js";

export interface BatchRequest {
  readonly jobId: string;
  readonly count: number;
  /** Default: the operator's. */
  readonly intervalMs?: number | undefined;
  readonly requestId?: string | undefined;
}

export interface BackfillRequest {
  readonly id: string;
  readonly startAtMs: number;
  readonly endAtMs: number;
  readonly requestId?: string | undefined;
  readonly dryRun?: boolean | undefined;
  /** Stops the counting of a long range. */
  readonly signal?: AbortSignal | undefined;
}

/** Each tick of a job reads all of its running backfills. */
const MAX_RUNNING_BACKFILLS = 10;
const LONG_RANGE_MS = 366 * 86_400_000;

/** Runs jobs by hand: once, in batches, or for a past range. */
export class JobRuns {
  readonly #transactor: Transactor;
  readonly #jobs: Jobs;
  readonly #fireIds: FireIds;
  readonly #settings: Settings;

  constructor(transactor: Transactor, jobs: Jobs, fireIds: FireIds, settings: Settings) {
    this.#jobs = jobs;
    this.#transactor = transactor;
    this.#fireIds = fireIds;
    this.#settings = settings;
  }

  async run(id: string, requestId?: string, traceparent?: string, limit?: TopicLimit): Promise<FireRecord> {
    checkId("id", id);
    checkOptionalId("requestId", requestId);
    return this.#commit(async (transaction, changes, nowMs) => {
      const jobs = jobsWithin(limit, await transaction.lockJobs([id]));
      const key = requestId ? await lockRequestKey(transaction, "run", id, requestId) : undefined;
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
    return this.#commit(async (transaction, changes, nowMs) => {
      const jobs = jobsWithin(limit, await transaction.lockJobs([jobId]));
      const key = requestId ? await lockRequestKey(transaction, "batch", jobId, requestId) : undefined;
      return this.#once(
        transaction,
        changes,
        key,
        nowMs,
        async (ids) => {
          const [batch] = await transaction.lockBatches(ids);
          if (batch && limit && !isBatchOf(jobs, batch)) {
            foundJob("jobId", jobId, jobs);
            throw nameTaken("requestId", quote(requestId ?? ""));
          }
          if (batch?.backfill) throw invalid(`requestId: ${quote(requestId ?? "")} started a backfill; use another`);
          return batch;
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
            backfill: undefined,
          };
          changes.batches.push({ after });
          return after;
        },
      );
    });
  }

  /** A dry run has no batch, unless its request id has started one. */
  async backfill(
    { id, startAtMs, endAtMs, requestId, dryRun, signal }: BackfillRequest,
    limit?: TopicLimit,
  ): Promise<BackfillPreview & { readonly batch: BatchRecord | undefined }> {
    checkId("id", id);
    checkOptionalId("requestId", requestId);
    if (endAtMs < startAtMs) {
      throw invalid(`endAt: ${formatInstant(endAtMs)} is before the start, ${formatInstant(startAtMs)}; change either`);
    }
    // A long range is counted in slices beforehand, so that the transaction keeps nobody waiting.
    const isLong = endAtMs - startAtMs > LONG_RANGE_MS && endAtMs <= this.#transactor.clock.nowMs();
    const [seen] = isLong ? jobsWithin(limit, await this.#transactor.store.readJobs([id])) : [];
    const counted = seen && (await inSlices(countRange(rangeOf(seen, startAtMs, endAtMs)), signal));
    return this.#commit(async (transaction, changes, nowMs) => {
      const jobs = jobsWithin(limit, await transaction.lockJobs([id]));
      const key = requestId ? await lockRequestKey(transaction, "batch", id, requestId) : undefined;
      const [mark] = key ? await transaction.lockMarks([key]) : [];
      const [earlier] = mark ? await transaction.lockBatches([mark.value]) : [];
      if (earlier && limit && !isBatchOf(jobs, earlier)) {
        foundJob("id", id, jobs);
        throw nameTaken("requestId", quote(requestId ?? ""));
      }
      if (earlier && isBackfill(earlier)) return { ...previewOf(earlier.backfill, counted), batch: earlier };
      if (earlier) throw invalid(`requestId: ${quote(requestId ?? "")} started a batch of manual runs; use another`);

      const job = foundJob("id", id, jobs);
      await refusePactJob(transaction, job);
      if (endAtMs > nowMs) {
        throw invalid(`endAt: ${formatInstant(endAtMs)} is in the future; use ${formatInstant(nowMs)} or earlier`);
      }
      const range = rangeOf(job, startAtMs, endAtMs);
      const preview = previewOf(range, counted);
      if (preview.count > MAX_INT32)
        throw invalid(
          `startAt: the range has ${preview.count} occurrences, and a backfill can count ${MAX_INT32}; narrow it`,
        );
      if (dryRun) return { ...preview, batch: undefined };
      if (preview.count === 0)
        throw invalid(`startAt: job ${quote(id)} has no occurrence in this range; ${whyEmpty(range)}`);

      const runningIds = await runningBackfillIds(transaction, job);
      const batch = newBackfill(this.#fireIds.sequence(nowMs)(), job, range, preview, nowMs);
      changes.batches.push({ after: batch });
      changes.jobs.push({ before: job, after: withBackfills(job, { batchIds: [...runningIds, batch.id] }) });
      if (key) changes.marks.push({ before: mark, after: this.#requestMark(key, batch.id, nowMs) });
      return { ...preview, batch };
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
    return this.#commit(async (transaction, changes, nowMs) => {
      // The job may have moved to another topic since.
      if (seen && !isBatchOf(jobsWithin(limit, await transaction.lockJobs([seen.jobId])), seen)) throw noSuchBatch(id);
      const before = foundBatch(id, isFireId(id) ? await transaction.lockBatches([id]) : []);
      const after = cancelBatch(before, this.#settings.retentionMs, nowMs);
      if (after !== before) changes.batches.push({ before, after });
      return after;
    });
  }

  #commit<T>(work: Work<T>): Promise<T> {
    return this.#jobs.betweenApplies(() => this.#transactor.commit(work));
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
    changes.marks.push({ before, after: this.#requestMark(key, made.id, nowMs) });
    return made;
  }

  #requestMark(key: MarkKey, madeId: string, nowMs: number): Mark {
    return { ...key, value: madeId, expiresAtMs: nowMs + this.#settings.retentionMs };
  }
}

/** A backfill's fires have keys of their own, so the target's journal would not know an occurrence that it has paid. */
async function refusePactJob(transaction: Transaction, { id, definition: { topic } }: JobRecord): Promise<void> {
  const [mark] = isTargetTopic(topic) ? await transaction.lockMarks([targetKey(topic)]) : [];
  if (!mark || targetIn(mark).kind !== "pact") return;
  const reason = `id: job ${quote(id)} runs the Pact target ${quote(mark.name)}, and a backfill could repeat a payment`;
  throw new TocsinError("failed_precondition", `${reason}; run the job by hand for each payment that is owed`);
}

/** Refuses if there is no room for another. */
async function runningBackfillIds(transaction: Transaction, job: JobRecord): Promise<string[]> {
  const listedIds = job.backfills?.batchIds ?? [];
  const batches = await transaction.lockBatches(listedIds);
  const ids = listedIds.filter((id) => batches.some((batch) => batch.id === id && batch.state === "running"));
  if (ids.length < MAX_RUNNING_BACKFILLS) return ids;
  const message = `id: job ${quote(job.id)} has ${ids.length} backfills running; wait for one to end, or cancel one`;
  throw new TocsinError("failed_precondition", message);
}

/** Request ids go with the job's lineage, so they hold across a rename. The job's id must be locked. */
async function lockRequestKey(
  transaction: Transaction,
  kind: "run" | "batch",
  id: string,
  requestId: string,
): Promise<MarkKey> {
  const lineage = lineageAt(id, new MarkSet(await transaction.lockMarks([jobIdKey(id)])));
  return requestKey(kind, lineageOf({ id, lineage }), requestId);
}

function foundBatch(id: string, [batch]: readonly BatchRecord[]): BatchRecord {
  if (batch) return batch;
  throw noSuchBatch(id);
}

function noSuchBatch(id: string): TocsinError {
  return new TocsinError("not_found", `id: there is no batch ${quote(id)}; it may be past retention`);
}
