import { fromJson, type JsonValue, type MessageInitShape } from "@bufbuild/protobuf";
import { invalid } from "../../../core/errors.js";
import type { JobInput } from "../../../core/job/job-input.js";
import { storedSchedule } from "../../../core/job/job-schedule.js";
import {
  instantMs,
  nameOf,
  scheduleOf,
  spanMs,
  toDuration,
  toTimestamp,
  toValue,
  valueJson,
} from "../../../core/messages.js";
import { summarize } from "../../../core/schedule/index.js";
import {
  type BatchSchema,
  BatchState,
  CatchUp,
  type Job,
  type JobSchema,
  Overlap,
} from "../../../gen/tocsin/v1/job_pb.js";
import { JobAction } from "../../../gen/tocsin/v1/job_service_pb.js";
import { ScheduleSchema } from "../../../gen/tocsin/v1/schedule_pb.js";
import type { JobOutcome } from "../../engine/jobs/jobs.js";
import type { BatchRecord, FireRecord, JobRecord } from "../../engine/records.js";
import { textBytes, valueBytes } from "../../engine/sizes.js";
import { FIRE_STATES, JOB_MODES } from "./fire.js";

/** Field names, times and numbers, at their longest in protobuf JSON. */
const JOB_OVERHEAD_BYTES = 700;

const CATCH_UPS = { once: CatchUp.ONCE, all: CatchUp.ALL, skip: CatchUp.SKIP };
const OVERLAPS = { allow: Overlap.ALLOW, wait: Overlap.WAIT, skip: Overlap.SKIP };
const BATCH_STATES = { running: BatchState.RUNNING, completed: BatchState.COMPLETED, cancelled: BatchState.CANCELLED };

export const JOB_ACTIONS: Record<JobOutcome["action"], JobAction> = {
  created: JobAction.CREATED,
  updated: JobAction.UPDATED,
  unchanged: JobAction.UNCHANGED,
  "already-ran": JobAction.ALREADY_RAN,
  deleted: JobAction.DELETED,
};

/** `field` is the job's path in the request. */
export function jobInputOf(job: Job | undefined, field: string): JobInput {
  if (job === undefined) throw invalid(`${field}: is missing; give a job with an id and a schedule`);
  return {
    id: job.id,
    description: job.description,
    schedule: scheduleOf(job.schedule, `${field}.schedule`),
    topic: job.topic,
    payloadJson: valueJson(job.payload, `${field}.payload`),
    catchUp: nameOf(CATCH_UPS, job.catchUp, `${field}.catchUp`),
    overlap: nameOf(OVERLAPS, job.overlap, `${field}.overlap`),
    jitterMs: spanMs(job.jitter),
    startAtMs: instantMs(job.startAt, "up", `${field}.startAt`),
    endAtMs: instantMs(job.endAt, "down", `${field}.endAt`),
    maxRuns: job.maxRuns || undefined,
    maxAttempts: job.maxAttempts,
    mode: nameOf(JOB_MODES, job.mode, `${field}.mode`),
    deleteAfterRun: job.deleteAfterRun,
  };
}

export function toJob({ definition, lastFire, ...job }: JobRecord): MessageInitShape<typeof JobSchema> {
  return {
    id: job.id,
    description: definition.description,
    schedule: fromJson(ScheduleSchema, definition.schedule as unknown as JsonValue),
    topic: definition.topic,
    payload: toValue(definition.payloadJson),
    catchUp: CATCH_UPS[definition.catchUp],
    overlap: OVERLAPS[definition.overlap],
    jitter: definition.jitterMs > 0 ? toDuration(definition.jitterMs) : undefined,
    startAt: toTimestamp(definition.startAtMs),
    endAt: toTimestamp(definition.endAtMs),
    maxRuns: definition.maxRuns,
    maxAttempts: definition.maxAttempts,
    mode: definition.mode && JOB_MODES[definition.mode],
    deleteAfterRun: definition.deleteAfterRun,
    revision: job.revision,
    paused: job.paused,
    summary: summarize(storedSchedule(definition.schedule)),
    createdAt: toTimestamp(job.createdAtMs),
    lastRunAt: toTimestamp(job.lastRunAtMs),
    nextFireAt: toTimestamp(job.paused ? undefined : job.nextFireAtMs),
    runCount: BigInt(job.runCount),
    unfinishedFires: job.unfinishedFires,
    lastFire: lastFire && {
      id: lastFire.id,
      state: FIRE_STATES[lastFire.state],
      firedAt: toTimestamp(lastFire.firedAtMs),
    },
  };
}

export function jobBytes(job: JobRecord | undefined): number {
  if (!job) return 0;
  const { description, topic, schedule, payloadJson } = job.definition;
  // Three times the schedule leaves room for its summary.
  return (
    JOB_OVERHEAD_BYTES +
    textBytes(job.id, description, topic) +
    3 * JSON.stringify(schedule).length +
    valueBytes(payloadJson)
  );
}

/** `fires` are those of the batch that are still stored. */
export function toBatch(batch: BatchRecord, fires: readonly FireRecord[]): MessageInitShape<typeof BatchSchema> {
  return {
    id: batch.id,
    jobId: batch.jobId,
    state: BATCH_STATES[batch.state],
    count: batch.size,
    interval: toDuration(batch.intervalMs),
    createdAt: toTimestamp(batch.createdAtMs),
    nextFireAt: toTimestamp(batch.state === "running" ? batch.dueAtMs : undefined),
    fireIds: [...batch.fireIds],
    doneCount: fires.filter((fire) => fire.state === "done").length,
    failedCount: fires.filter((fire) => fire.state === "failed").length,
  };
}
