// Every action is safe to run again after its answer was lost: by a request id, by a look at what the server holds,
// or because doing it twice is the same as doing it once.

import {
  create,
  type DescMessage,
  type DescMethodUnary,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import { DurationSchema, durationMs, TimestampSchema, timestampMs, type Value } from "@bufbuild/protobuf/wkt";
import { Code, createClient } from "@connectrpc/connect";
import { useState } from "react";
import type { Fire } from "../../../gen/tocsin/v1/fire_pb.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import type { RecoverFiresRequestSchema, RecoverFiresResponse } from "../../../gen/tocsin/v1/incident_pb.js";
import { type Batch, type Job, JobSchema } from "../../../gen/tocsin/v1/job_pb.js";
import {
  type BackfillJobResponse,
  type CancelBatchResponse,
  JobService,
  type PauseJobResponse,
  type ResumeJobResponse,
  type SimulateJobRequestSchema,
  type SimulateJobResponse,
} from "../../../gen/tocsin/v1/job_service_pb.js";
import {
  type ArmRequestSchema,
  type ArmResponse,
  type CancelRequestSchema,
  type CancelResponse,
  SchedulerService,
} from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import type {
  LimitTopicRequestSchema,
  LimitTopicResponse,
  PauseTopicResponse,
  ResumeTopicResponse,
} from "../../../gen/tocsin/v1/topic_pb.js";
import { useConnection } from "./connection.js";
import { hasCode, isUnanswered } from "./errors.js";
import { retryFire, settleFire } from "./recover.js";
import { type SaveOutcome, saveJob } from "./save-job.js";
import { type Action, useAction } from "./use-action.js";

/** The action that is one call. */
function useCallAction<Input extends DescMessage, Output extends DescMessage>(
  method: DescMethodUnary<Input, Output>,
): Action<MessageInitShape<Input>, MessageShape<Output>> {
  const { transport } = useConnection();
  return useAction(
    async (request) => (await transport.unary(method, undefined, undefined, undefined, request)).message,
  );
}

/** `isRepeat` says that an earlier run had no answer, so that the fire may be the one that it made. */
export function useRunJob(): Action<{ id: string }, { fire: Fire | undefined; isRepeat: boolean }> {
  const { transport, sendOnce } = useConnection();
  return useAction(async ({ id }) => {
    const send = (requestId: string) => createClient(JobService, transport).runJob({ id, requestId });
    const { answer, isRepeat } = await sendOnce(["run", id], send);
    return { fire: answer.fire, isRepeat };
  });
}

export function usePauseJob(): Action<{ id: string }, PauseJobResponse> {
  return useCallAction(JobService.method.pauseJob);
}

export function useResumeJob(): Action<{ id: string }, ResumeJobResponse> {
  return useCallAction(JobService.method.resumeJob);
}

export function useDeleteJob(): Action<{ id: string }, void> {
  const { transport } = useConnection();
  return useAction(async ({ id }) => {
    try {
      await createClient(JobService, transport).deleteJob({ id });
    } catch (error) {
      // A request that is sent again after its answer was lost finds the job gone.
      if (!hasCode(error, Code.NotFound)) throw error;
    }
  });
}

/**
 * Creates a job, or replaces the version `opened`, and never one that the user has not seen. `isUnsure` says that a
 * save had no answer, so that a newer version on the server may be this hook's own.
 */
export function usePutJob(): Action<{ job: MessageInitShape<typeof JobSchema>; opened?: Job }, SaveOutcome> & {
  isUnsure: boolean;
} {
  const { transport } = useConnection();
  const [unanswered, setUnanswered] = useState<Job[]>([]);
  const action = useAction(async (input: { job: MessageInitShape<typeof JobSchema>; opened?: Job }) => {
    const job = create(JobSchema, input.job);
    try {
      const outcome = await saveJob(createClient(JobService, transport), { job, opened: input.opened, unanswered });
      setUnanswered((jobs) => jobs.filter(({ id }) => id !== job.id));
      return outcome;
    } catch (error) {
      if (isUnanswered(error)) setUnanswered((jobs) => [...jobs, job]);
      throw error;
    }
  });
  return { ...action, isUnsure: unanswered.length > 0 };
}

export function useSimulateJob(): Action<MessageInitShape<typeof SimulateJobRequestSchema>, SimulateJobResponse> {
  return useCallAction(JobService.method.simulateJob);
}

export function useStartBatch(): Action<
  { jobId: string; count: number; interval?: MessageInitShape<typeof DurationSchema> },
  { batch: Batch | undefined; isRepeat: boolean }
> {
  const { transport, sendOnce } = useConnection();
  return useAction(async ({ jobId, count, interval }) => {
    const intent = ["batch", jobId, count, interval ? durationMs(create(DurationSchema, interval)) : ""];
    const { answer, isRepeat } = await sendOnce(intent, (requestId) =>
      createClient(JobService, transport).startBatch({ jobId, count, interval, requestId }),
    );
    return { batch: answer.batch, isRepeat };
  });
}

type Time = MessageInitShape<typeof TimestampSchema>;

/** Starts a backfill or, with `dryRun`, previews it. */
export function useBackfillJob(): Action<
  { id: string; startAt: Time; endAt: Time; dryRun?: boolean },
  BackfillJobResponse
> {
  const { transport, sendOnce } = useConnection();
  return useAction(async ({ id, startAt, endAt, dryRun }) => {
    const jobs = createClient(JobService, transport);
    // A preview has no part in the intent: its answer would end the wait for that of a real request.
    if (dryRun) return jobs.backfillJob({ id, startAt, endAt, dryRun });
    const intent = ["backfill", id, ...[startAt, endAt].map((at) => timestampMs(create(TimestampSchema, at)))];
    return (await sendOnce(intent, (requestId) => jobs.backfillJob({ id, startAt, endAt, requestId }))).answer;
  });
}

export function useCancelBatch(): Action<{ id: string }, CancelBatchResponse> {
  return useCallAction(JobService.method.cancelBatch);
}

/** Offers a failed fire again or, with a `result`, makes it done. `fire` is the failure as the user saw it. */
export function useRecoverFire(): Action<{ fire: Fire; result?: Value }, void> {
  const { transport } = useConnection();
  return useAction(({ fire, result }) => {
    const fires = createClient(FireService, transport);
    return result ? settleFire(fires, fire, result) : retryFire(fires, fire);
  });
}

/** Run it with `dryRun` first, and then with that answer's `failedBy`, so that a repeat spares fires that failed again. */
export function useRecoverFires(): Action<MessageInitShape<typeof RecoverFiresRequestSchema>, RecoverFiresResponse> {
  return useCallAction(FireService.method.recoverFires);
}

export function usePauseTopic(): Action<{ topic: string }, PauseTopicResponse> {
  return useCallAction(FireService.method.pauseTopic);
}

export function useResumeTopic(): Action<{ topic: string }, ResumeTopicResponse> {
  return useCallAction(FireService.method.resumeTopic);
}

export function useLimitTopic(): Action<MessageInitShape<typeof LimitTopicRequestSchema>, LimitTopicResponse> {
  return useCallAction(FireService.method.limitTopic);
}

export function useArm(): Action<MessageInitShape<typeof ArmRequestSchema>, ArmResponse> {
  return useCallAction(SchedulerService.method.arm);
}

export function useCancelDeadlines(): Action<MessageInitShape<typeof CancelRequestSchema>, CancelResponse> {
  return useCallAction(SchedulerService.method.cancel);
}
