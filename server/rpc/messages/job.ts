import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { storedSchedule, storedSummary } from "../../../core/job/definition.js";
import { toJobMessage } from "../../../core/job/message.js";
import { toDuration, toScheduleMessage, toTimestamp } from "../../../core/messages.js";
import type { Schedule, ScheduleJson } from "../../../core/schedule/index.js";
import { type BatchSchema, BatchState, type Job, LastFireSchema } from "../../../gen/tocsin/v1/job_pb.js";
import { JobAction } from "../../../gen/tocsin/v1/job_service_pb.js";
import type { Schedule as ScheduleMessage } from "../../../gen/tocsin/v1/schedule_pb.js";
import type { JobOutcome } from "../../engine/jobs/job-writer.js";
import type { BatchRecord, FireState, JobRecord } from "../../engine/records.js";
import { textBytes, valueBytes } from "../../engine/sizes.js";
import { FIRE_STATES } from "./fire.js";

/** Field names, times and numbers, at their longest in protobuf JSON. */
const JOB_OVERHEAD_BYTES = 700;

const BATCH_STATES = { running: BatchState.RUNNING, completed: BatchState.COMPLETED, cancelled: BatchState.CANCELLED };

export const JOB_ACTIONS: Record<JobOutcome["action"], JobAction> = {
  created: JobAction.CREATED,
  updated: JobAction.UPDATED,
  renamed: JobAction.RENAMED,
  unchanged: JobAction.UNCHANGED,
  "already-ran": JobAction.ALREADY_RAN,
  deleted: JobAction.DELETED,
};

/** Jobs with one schedule share its message, which nothing changes. */
const scheduleMessages = new WeakMap<Schedule, ScheduleMessage>();

function scheduleMessageOf(json: ScheduleJson): ScheduleMessage {
  const schedule = storedSchedule(json);
  let message = scheduleMessages.get(schedule);
  if (!message) {
    message = toScheduleMessage(json);
    scheduleMessages.set(schedule, message);
  }
  return message;
}

export function toJob(job: JobRecord): Job {
  const { definition, lastFire } = job;
  const message = toJobMessage(job.id, definition.description, undefined, definition);
  message.schedule = scheduleMessageOf(definition.schedule);
  message.revision = job.revision;
  message.paused = job.paused;
  message.summary = storedSummary(definition.schedule);
  message.createdAt = toTimestamp(job.createdAtMs);
  message.lastRunAt = toTimestamp(job.lastRunAtMs);
  message.nextFireAt = toTimestamp(job.paused ? undefined : job.nextFireAtMs);
  message.runCount = BigInt(job.runCount);
  message.unfinishedFires = job.unfinishedFires;
  message.lastFire =
    lastFire &&
    create(LastFireSchema, {
      id: lastFire.id,
      state: FIRE_STATES[lastFire.state],
      firedAt: toTimestamp(lastFire.firedAtMs),
    });
  return message;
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

/** `states` are those of the batch's fires that are still stored. */
export function toBatch(batch: BatchRecord, states: readonly FireState[]): MessageInitShape<typeof BatchSchema> {
  const { backfill } = batch;
  const isRunning = batch.state === "running";
  return {
    id: batch.id,
    jobId: batch.jobId,
    state: BATCH_STATES[batch.state],
    count: batch.size,
    interval: backfill ? undefined : toDuration(batch.intervalMs),
    createdAt: toTimestamp(batch.createdAtMs),
    nextFireAt: toTimestamp(isRunning ? batch.dueAtMs : undefined),
    fireIds: [...batch.fireIds],
    doneCount: backfill?.done ?? states.filter((state) => state === "done").length,
    failedCount: backfill?.failed ?? states.filter((state) => state === "failed").length,
    backfill: backfill && {
      startAt: toTimestamp(backfill.startAtMs),
      endAt: toTimestamp(backfill.endAtMs),
      madeCount: backfill.made,
      nextOccurrenceAt: toTimestamp(isRunning ? backfill.nextMs : undefined),
      unfinishedCount: backfill.unfinished,
    },
  };
}
