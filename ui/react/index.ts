"use client";

export {
  useArm,
  useBackfillJob,
  useCancelBatch,
  useCancelDeadlines,
  useDeleteJob,
  useLimitTopic,
  usePauseJob,
  usePauseTopic,
  usePutJob,
  useRecoverFire,
  useRecoverFires,
  useResumeJob,
  useResumeTopic,
  useRunJob,
  useSimulateJob,
  useStartBatch,
} from "./data/actions.js";
export { isDeclined, isUnanswered } from "./data/errors.js";
export {
  type Target,
  useBatches,
  useDeadlines,
  useFailureGroups,
  useFire,
  useFires,
  useJob,
  useJobEvents,
  useJobExplanation,
  useJobs,
  useOverview,
  useTargets,
  useTopics,
} from "./data/reads.js";
export { type Session, useSession } from "./data/session.js";
export type { Confirm } from "./data/transport.js";
export type { Action } from "./data/use-action.js";
export type { Read } from "./data/use-read.js";
export { DeadlineList } from "./deadlines/deadline-list.js";
export { FireDetail } from "./fires/fire-detail.js";
export { FireList } from "./fires/fire-list.js";
export type { FilterProps, Filters, Links, PayloadEditorProps, Place, ResultProps, Slots, Theme } from "./host.js";
export { JobBuilder } from "./jobs/builder.js";
export { JobDetail } from "./jobs/job-detail.js";
export { JobList, PublicJobs } from "./jobs/job-list.js";
export { Overview } from "./overview/overview.js";
export { TocsinProvider, type TocsinProviderProps } from "./provider.js";
export { TopicList } from "./topics/topic-list.js";
