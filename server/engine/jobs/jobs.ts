import { invalid, quote, TocsinError } from "../../../core/errors.js";
import { definitionOf, type JobDefinition, type JobDraft } from "../../../core/job/definition.js";
import type { JobLoss } from "../../../core/job/loss.js";
import { checkId, checkLength, checkOptionalId, MAX_BATCH } from "../../../core/limits.js";
import type { FireIds } from "../fire-ids.js";
import { ranJobKey } from "../marks.js";
import { type BatchRecord, isDryRun, type JobRecord } from "../records.js";
import { pause, type Revision, resume } from "../rules/define-job.js";
import { orphan } from "../rules/delivery.js";
import { checkRenames } from "../rules/rename-job.js";
import type { Settings } from "../settings.js";
import { everyRecord, type JobFilter, noChanges, type Page, type PageRequest } from "../store.js";
import { mapInSlices } from "../time-slices.js";
import { reaches, type TopicLimit, within } from "../topic-limit.js";
import type { Transactor } from "../transactor.js";
import { moveHistories } from "./history-mover.js";
import {
  type JobOutcome,
  JobWriter,
  ranWithin,
  renamesAmong,
  type WantedJob,
  type WriteContext,
} from "./job-writer.js";
import { LargeApplies, type Part, type PartOptions } from "./large-applies.js";
import { type Put, PutQueue } from "./put-queue.js";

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

type JobWork<T> = (writer: JobWriter, context: WriteContext) => Promise<T>;

/** Keeps the jobs' definitions. */
export class Jobs {
  readonly #transactor: Transactor;
  readonly #fireIds: FireIds;
  readonly #settings: Settings;
  readonly #puts = new PutQueue((puts) => this.writePuts(puts));
  readonly #applies: LargeApplies;

  constructor(transactor: Transactor, fireIds: FireIds, settings: Settings) {
    this.#fireIds = fireIds;
    this.#transactor = transactor;
    this.#settings = settings;
    this.#applies = new LargeApplies(transactor, (part, options) => this.#writePart(part, options));
  }

  /** Finishes a large apply that a crash or a failed write has cut short. */
  recover(): Promise<void> {
    return this.#applies.recover();
  }

  /** Runs a call that reads or locks jobs, so that it sees each large apply whole or not at all. */
  betweenApplies<T>(call: () => Promise<T>): Promise<T> {
    return this.#applies.between(call);
  }

  async put(input: JobDraft, { expectedRevision, traceparent, limit }: PutOptions = {}): Promise<JobOutcome> {
    const wanted = wantedOf(input, "job", traceparent, limit);
    checkRenames(renamesAmong([wanted]));
    const outcome = await this.#puts.put({ wanted, expectedRevision, limit });
    await this.#startMoving([outcome]);
    return outcome;
  }

  /** The outcomes of the listed jobs, in order, then those of the pruned. */
  async apply(
    inputs: readonly JobDraft[],
    { prunePrefix, validateOnly, traceparent, limit }: ApplyOptions = {},
  ): Promise<JobOutcome[]> {
    checkLength("jobs", inputs, MAX_BATCH);
    checkOptionalId("prunePrefix", prunePrefix);
    const wanted = await wantedAmong(inputs, traceparent, limit);
    const listed = new Set(wanted.map(({ id }) => id));
    const pruned =
      prunePrefix === undefined ? [] : await this.#applies.between(() => this.#unlistedIds(listed, prunePrefix, limit));
    const outcomes = await this.#applies.apply({ wanted, pruned, limit }, validateOnly);
    if (!validateOnly) await this.#startMoving(outcomes);
    return outcomes;
  }

  async get(id: string, limit?: TopicLimit): Promise<JobRecord> {
    checkId("id", id);
    return foundJob(
      "id",
      id,
      jobsWithin(limit, await this.#applies.between(() => this.#transactor.store.readJobs([id]))),
    );
  }

  async list(filter: JobFilter, page: PageRequest): Promise<Page<JobRecord>> {
    checkOptionalId("idPrefix", filter.idPrefix);
    return this.#applies.between(() => this.#transactor.store.listJobs(filter, page));
  }

  pause(id: string, limit?: TopicLimit): Promise<JobRecord> {
    return this.#revise(id, pause, limit);
  }

  resume(id: string, limit?: TopicLimit): Promise<JobRecord> {
    return this.#revise(id, resume, limit);
  }

  async delete(id: string, limit?: TopicLimit): Promise<JobLoss> {
    checkId("id", id);
    return this.#write({ limit }, async (writer, { transaction, changes, nowMs }) => {
      const jobs = jobsWithin(limit, await transaction.lockJobs([id]));
      const [ran] = await transaction.lockMarks([ranJobKey(id)]);
      const hasRun = ran !== undefined && ranWithin(limit, ran);
      if (hasRun) changes.marks.push({ before: ran });
      if (jobs.length > 0 || !hasRun) return writer.delete(foundJob("id", id, jobs));
      // The job is gone, but the fire that ended it may still be waiting.
      const fires = within(limit, await transaction.lockUnfinishedFires(id)).filter((fire) => !isDryRun(fire));
      for (const before of fires) changes.fires.push({ before, after: orphan(before, nowMs) });
      const waitingFires = fires.filter(({ state }) => state === "waiting").length;
      return { jobId: id, waitingFires, runningBatches: 0, paused: false };
    });
  }

  #writePart({ wanted, pruned, limit }: Part, { validateOnly, mark }: PartOptions): Promise<JobOutcome[]> {
    return this.#commit({ limit, validateOnly }, async (writer, { transaction, changes }) => {
      await writer.lockControls(wanted);
      if (mark) {
        const [before] = await transaction.lockMarks([mark]);
        if (!before) return [];
        changes.marks.push({ before });
      }
      const stored = await transaction.lockJobs([...new Set([...idsNamedBy(wanted), ...pruned])]);
      const outcomes = await writer.put(wanted, stored);
      const doomed = new Set(pruned);
      for (const { before } of outcomes) if (before) doomed.delete(before.id);
      for (const before of jobsWithin(limit, stored).filter(({ id }) => doomed.has(id))) {
        outcomes.push({ action: "deleted", before, after: undefined, loss: await writer.delete(before) });
      }
      return outcomes;
    });
  }

  /** The one transaction of puts that the queue has gathered. */
  writePuts(puts: readonly Put[]): Promise<JobOutcome[]> {
    const wanted = puts.map((put) => put.wanted);
    return this.#write({ limit: puts[0]?.limit }, async (writer, { transaction }) => {
      await writer.lockControls(wanted);
      const stored = await transaction.lockJobs(idsNamedBy(wanted));
      const outcomes = await writer.put(wanted, stored);
      for (const [index, { wanted, expectedRevision }] of puts.entries()) {
        if (expectedRevision === undefined) continue;
        const revision = stored.find((job) => job === outcomes[index]?.before)?.revision ?? 0;
        if (expectedRevision === revision) continue;
        const state = revision === 0 ? "does not exist" : `is at revision ${revision}`;
        const message = `expectedRevision: is ${expectedRevision}, but job ${quote(wanted.id)} ${state}; read it again`;
        throw new TocsinError("aborted", message);
      }
      return outcomes;
    });
  }

  async #revise(id: string, rule: (job: JobRecord, nowMs: number) => Revision, limit?: TopicLimit): Promise<JobRecord> {
    checkId("id", id);
    return this.#write({ limit }, async (writer, { transaction, nowMs }) => {
      const before = foundJob("id", id, jobsWithin(limit, await transaction.lockJobs([id])));
      return writer.revise(before, rule(before, nowMs));
    });
  }

  #write<T>(options: Pick<ApplyOptions, "limit">, work: JobWork<T>): Promise<T> {
    return this.#applies.between(() => this.#commit(options, work));
  }

  #commit<T>({ limit, validateOnly }: Pick<ApplyOptions, "limit" | "validateOnly">, work: JobWork<T>): Promise<T> {
    return this.#transactor.commit(async (transaction, committed, nowMs) => {
      const changes = validateOnly ? noChanges() : committed;
      const nextFireId = this.#fireIds.sequence(nowMs);
      const context = { transaction, changes, nowMs, settings: this.#settings, nextFireId, limit };
      const writer = new JobWriter(context);
      const result = await work(writer, context);
      await writer.finish();
      return result;
    });
  }

  /** Most histories are one slice, and so are in place by the time that the caller hears of the rename. */
  async #startMoving(outcomes: readonly JobOutcome[]): Promise<void> {
    if (outcomes.some(({ action }) => action === "renamed")) await moveHistories(this.#transactor);
  }

  async #unlistedIds(listed: ReadonlySet<string>, idPrefix: string, limit?: TopicLimit): Promise<string[]> {
    const ids: string[] = [];
    for await (const { id, definition } of everyRecord((page) => this.#transactor.store.listJobs({ idPrefix }, page))) {
      if (!listed.has(id) && reaches(limit, definition.topic)) ids.push(id);
      if (ids.length > MAX_BATCH) throw invalid("prune: would delete over 10,000 jobs; narrow it with prunePrefix");
    }
    return ids;
  }
}

async function wantedAmong(
  inputs: readonly JobDraft[],
  traceparent: string | undefined,
  limit: TopicLimit | undefined,
): Promise<WantedJob[]> {
  const ids = new Set<string>();
  const wanted = await mapInSlices(inputs, (input, index) => {
    const [{ id }, path] = [input, `jobs[${index}]`];
    if (ids.has(id)) throw invalid(`${path}.id: ${quote(id)} is listed twice; ids must differ`);
    ids.add(id);
    return wantedOf(input, path, traceparent, limit);
  });
  checkRenames(renamesAmong(wanted));
  return wanted;
}

function wantedOf(
  input: JobDraft,
  path: string,
  traceparent: string | undefined,
  limit: TopicLimit | undefined,
): WantedJob {
  const { id, renamedFrom } = input;
  checkOptionalId(`${path}.renamedFrom`, renamedFrom);
  return { id, definition: definitionWithin(limit, input, path), renamedFrom, traceparent, path };
}

function idsNamedBy(wanted: readonly WantedJob[]): string[] {
  return wanted.flatMap(({ id, renamedFrom }) => (renamedFrom === undefined ? id : [id, renamedFrom]));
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

export function foundJob(field: string, id: string, [job]: readonly JobRecord[]): JobRecord {
  if (job) return job;
  throw new TocsinError("not_found", `${field}: there is no job ${quote(id)}; list the jobs to see their ids`);
}
