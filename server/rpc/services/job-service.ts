import type { ServiceImpl } from "@connectrpc/connect";
import { invalid } from "../../../core/errors.js";
import { lossText } from "../../../core/job/loss.js";
import { jobDraftOf } from "../../../core/job/message.js";
import { checkLength, idFault, MAX_BATCH } from "../../../core/limits.js";
import { instantMs, spanMs, toTimestamp } from "../../../core/messages.js";
import type { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import { isFireId } from "../../engine/fire-ids.js";
import type { JobOutcome } from "../../engine/jobs/job-writer.js";
import type { BatchRecord, FireState, JobRecord } from "../../engine/records.js";
import { searchFor } from "../../engine/search.js";
import { textBytes } from "../../engine/sizes.js";
import { mapInSlices } from "../../engine/time-slices.js";
import { LimitedPages } from "../auth/limited-pages.js";
import { limitOf } from "../auth/limits.js";
import { ByteBudget } from "../messages/byte-budget.js";
import { toFire } from "../messages/fire.js";
import { JOB_ACTIONS, jobBytes, toBatch, toJob } from "../messages/job.js";
import { EVENT_LISTING, toExplanation, toJobEvent } from "../messages/job-history.js";
import { type Listing, readPage } from "../messages/paging.js";
import { traceparentOf } from "../messages/traceparent.js";

const JOB_LISTING: Listing<JobRecord> = {
  cursorOf: (job) => job.id,
  isCursor: (id) => !idFault(id),
  bytesOf: jobBytes,
};
const BATCH_LISTING: Listing<BatchRecord> = {
  cursorOf: (batch) => batch.id,
  isCursor: isFireId,
  bytesOf: (batch) => 500 + textBytes(batch.jobId) + 30 * batch.fireIds.length,
};
/** Bounds the payloads and results that counting a batch's progress holds in memory. */
const FIRES_PER_READ = 100;

export function jobService({
  jobs,
  jobHistories,
  jobRuns,
  simulator,
  transactor,
}: Engine): Omit<ServiceImpl<typeof JobService>, "putJobs"> {
  const pages = new LimitedPages(transactor);
  const withProgress = async (batch: BatchRecord) => {
    const states: FireState[] = [];
    for (let start = 0; start < batch.fireIds.length; start += FIRES_PER_READ) {
      const fires = await transactor.store.readFires(batch.fireIds.slice(start, start + FIRES_PER_READ));
      states.push(...fires.map(({ state }) => state));
    }
    return toBatch(batch, states);
  };
  return {
    async explainJob({ id }, context) {
      return toExplanation(await jobHistories.explain(id, limitOf(context)));
    },

    async listJobEvents(request, context) {
      const { records, nextPageToken } = await readPage(request, EVENT_LISTING, (page) =>
        jobHistories.listEvents(request.jobId, page, limitOf(context)),
      );
      return { events: records.map(toJobEvent), nextPageToken };
    },

    async putJob({ job, expectedRevision }, context) {
      const options = { expectedRevision, traceparent: traceparentOf(context), limit: limitOf(context) };
      const { action, after } = await jobs.put(jobDraftOf(job, "job"), options);
      return { $typeName: "tocsin.v1.PutJobResponse", job: after && toJob(after), action: JOB_ACTIONS[action] };
    },

    async applyJobs({ prune, prunePrefix, validateOnly, ...request }, context) {
      checkLength("jobs", request.jobs, MAX_BATCH);
      if (prunePrefix && !prune) throw invalid("prunePrefix: is set without prune; set both or neither");
      const inputs = await mapInSlices(request.jobs, (job, index) => jobDraftOf(job, `jobs[${index}]`));
      const outcomes = await jobs.apply(inputs, {
        prunePrefix: prune ? prunePrefix : undefined,
        validateOnly,
        traceparent: traceparentOf(context),
        limit: limitOf(context),
      });
      const changed = outcomes.filter(({ action }) => action !== "unchanged" && action !== "already-ran");
      const shown = new ByteBudget().fit(changed, ({ before, after }) => jobBytes(before) + jobBytes(after));
      const countOf = (wanted: JobOutcome["action"]) => changed.filter(({ action }) => action === wanted).length;
      const losses = outcomes.flatMap((outcome) => (outcome.action === "deleted" ? outcome.loss : [])).filter(lossText);
      return {
        changes: await mapInSlices(shown, ({ action, before, after }) => ({
          action: JOB_ACTIONS[action],
          before: before && toJob(before),
          after: after && toJob(after),
        })),
        createdCount: countOf("created"),
        updatedCount: countOf("updated") + countOf("renamed"),
        unchangedCount: outcomes.length - changed.length,
        deletedCount: countOf("deleted"),
        losses: new ByteBudget().fit(losses, ({ jobId }) => 80 + textBytes(jobId)),
      };
    },

    async getJob({ id }, context) {
      return { job: toJob(await jobs.get(id, limitOf(context))) };
    },

    async listJobs(request, context) {
      const filter = { idPrefix: request.idPrefix || undefined, search: searchFor("idContains", request.idContains) };
      const { records, nextPageToken } = await pages.read(request, limitOf(context), {
        name: "jobs",
        listing: JOB_LISTING,
        read: (page) => jobs.list(filter, page),
        topicOf: (job) => job.definition.topic,
      });
      return { jobs: records.map(toJob), nextPageToken };
    },

    async pauseJob({ id }, context) {
      return { job: toJob(await jobs.pause(id, limitOf(context))) };
    },

    async resumeJob({ id }, context) {
      return { job: toJob(await jobs.resume(id, limitOf(context))) };
    },

    async deleteJob({ id }, context) {
      await jobs.delete(id, limitOf(context));
      return {};
    },

    async runJob({ id, requestId }, context) {
      return { fire: toFire(await jobRuns.run(id, requestId, traceparentOf(context), limitOf(context))) };
    },

    async simulateJob({ subject }, context) {
      if (subject.case === undefined) throw invalid("id: is missing; give the id of a stored job, or a draft as job");
      const job = subject.case === "id" ? subject.value : jobDraftOf(subject.value, "job");
      return { fire: toFire(await simulator.simulate(job, context.signal, limitOf(context))) };
    },

    async startBatch({ jobId, count, interval, requestId }, context) {
      const request = { jobId, count, intervalMs: spanMs(interval), requestId };
      return { batch: await withProgress(await jobRuns.startBatch(request, limitOf(context))) };
    },

    async backfillJob({ id, startAt, endAt, requestId, dryRun }, context) {
      const [startAtMs, endAtMs] = [instantMs(startAt, "up", "startAt"), instantMs(endAt, "down", "endAt")];
      if (startAtMs === undefined) throw invalid("startAt: is missing; give the time at which the range starts");
      if (endAtMs === undefined) throw invalid("endAt: is missing; give the time at which the range ends");
      const request = { id, startAtMs, endAtMs, requestId, dryRun, signal: context.signal };
      const { batch, count, firstMs, lastMs } = await jobRuns.backfill(request, limitOf(context));
      return {
        batch: batch && toBatch(batch, []),
        count,
        firstOccurrences: firstMs.map((atMs) => toTimestamp(atMs)),
        lastOccurrence: toTimestamp(lastMs),
      };
    },

    async getBatch({ id }, context) {
      return { batch: await withProgress(await jobRuns.getBatch(id, limitOf(context))) };
    },

    async listBatches(request, context) {
      const { records, nextPageToken } = await readPage(request, BATCH_LISTING, (page) =>
        jobRuns.listBatches(request.jobId, page, limitOf(context)),
      );
      const batches = [];
      // One at a time, since each reads its fires with their payloads.
      for (const batch of records) batches.push(await withProgress(batch));
      return { batches, nextPageToken };
    },

    async cancelBatch({ id }, context) {
      return { batch: await withProgress(await jobRuns.cancelBatch(id, limitOf(context))) };
    },
  };
}
