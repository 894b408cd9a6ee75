import { create, type DescMessage, type MessageInitShape } from "@bufbuild/protobuf";
import { Code, createClient } from "@connectrpc/connect";
import { type TargetKind, targetKindOf, targetTopic } from "../../../core/targets.js";
import {
  ConsoleService,
  type GetOverviewRequestSchema,
  type GetOverviewResponse,
} from "../../../gen/tocsin/v1/console_service_pb.js";
import type { Deadline, Fire } from "../../../gen/tocsin/v1/fire_pb.js";
import {
  FireService,
  type ListFiresRequestSchema,
  type ListFiresResponse,
  ListFiresResponseSchema,
} from "../../../gen/tocsin/v1/fire_service_pb.js";
import type { GroupFailuresRequestSchema, GroupFailuresResponse } from "../../../gen/tocsin/v1/incident_pb.js";
import type {
  ExplainJobResponse,
  ListJobEventsRequestSchema,
  ListJobEventsResponse,
} from "../../../gen/tocsin/v1/job_history_pb.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import {
  JobService,
  type ListBatchesRequestSchema,
  type ListBatchesResponse,
  type ListJobsRequestSchema,
  type ListJobsResponse,
} from "../../../gen/tocsin/v1/job_service_pb.js";
import type { PactTarget } from "../../../gen/tocsin/v1/pact_pb.js";
import { type ListDeadlinesRequestSchema, SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import type { ListTopicsRequestSchema, ListTopicsResponse } from "../../../gen/tocsin/v1/topic_pb.js";
import { hasCode } from "./errors.js";
import { useSession } from "./session.js";
import { type Read, useCall, useRead } from "./use-read.js";

type Request<Schema extends DescMessage> = MessageInitShape<Schema>;

type Paging = { pageSize: number; pageToken: string };

const SEARCH_PAGE_SIZE = 50;
const MAX_SEARCH_CALLS = 8;
const TARGETS_PAGE_SIZE = 1000;

/** For what the public may not read: its hooks ask nothing, and have no data. */
function useIsSignedIn(): boolean {
  const { role = "public" } = useSession();
  return role !== "public";
}

/** One call searches only a part of a large store, so it takes several to fill a page. */
async function fillPage<Row>(
  request: Partial<Paging>,
  search: (paging: Paging) => Promise<[rows: Row[], nextPageToken: string]>,
): Promise<[rows: Row[], nextPageToken: string]> {
  const pageSize = request.pageSize || SEARCH_PAGE_SIZE;
  const rows: Row[] = [];
  let pageToken = request.pageToken ?? "";
  for (let calls = 0; calls < MAX_SEARCH_CALLS; calls++) {
    const [found, nextPageToken] = await search({ pageSize: pageSize - rows.length, pageToken });
    rows.push(...found);
    pageToken = nextPageToken;
    if (!pageToken || rows.length === pageSize) break;
  }
  return [rows, pageToken];
}

export function useJobs(request: Request<typeof ListJobsRequestSchema> = {}): Read<ListJobsResponse> {
  return useCall(JobService.method.listJobs, request, { keepsPrevious: true });
}

/** `isMissing` says that there is no such job, and `data` is then unset. */
export function useJob(id: string): Read<Job> & { isMissing: boolean } {
  const read = useCall(JobService.method.getJob, { id });
  const isMissing = hasCode(read.error, Code.NotFound);
  return { ...read, data: isMissing ? undefined : read.data?.job, isMissing };
}

/** Why the job has not run, and when it will. */
export function useJobExplanation(id: string): Read<ExplainJobResponse> {
  return useCall(JobService.method.explainJob, { id }, { enabled: useIsSignedIn() });
}

export function useJobEvents(
  request: Request<typeof ListJobEventsRequestSchema>,
  { enabled = true }: { enabled?: boolean } = {},
): Read<ListJobEventsResponse> {
  // No fire changes them, so the poll is enough.
  return useCall(JobService.method.listJobEvents, request, { enabled: useIsSignedIn() && enabled, costly: true });
}

export function useBatches(request: Request<typeof ListBatchesRequestSchema>): Read<ListBatchesResponse> {
  return useCall(JobService.method.listBatches, request);
}

export function useFires(request: Request<typeof ListFiresRequestSchema> = {}): Read<ListFiresResponse> {
  const { startAt, endAt, claimId, sourceContains, errorContains, errorGroup } = request;
  const isSearch = [startAt, endAt, claimId, sourceContains, errorContains, errorGroup].some(Boolean);
  // An index serves one filter. For the others, the store may read every fire that it lists.
  const costly = isSearch || [request.state, request.topic, request.source, request.jobId].filter(Boolean).length > 1;
  return useRead(
    ["fires", request],
    async (transport, signal) => {
      const client = createClient(FireService, transport);
      if (!isSearch) return client.listFires(request, { signal });
      const [fires, nextPageToken] = await fillPage(request, async (paging) => {
        const page = await client.listFires({ ...request, ...paging }, { signal });
        return [page.fires, page.nextPageToken];
      });
      return create(ListFiresResponseSchema, { fires, nextPageToken });
    },
    { keepsPrevious: true, costly },
  );
}

export function useFailureGroups(
  request: Request<typeof GroupFailuresRequestSchema> = {},
): Read<GroupFailuresResponse> {
  return useCall(FireService.method.groupFailures, request, {
    enabled: useIsSignedIn(),
    keepsPrevious: true,
    costly: true,
  });
}

export function useTopics(request: Request<typeof ListTopicsRequestSchema> = {}): Read<ListTopicsResponse> {
  return useCall(FireService.method.listTopics, request, { enabled: useIsSignedIn(), keepsPrevious: true });
}

/** `isMissing` says that there is no such fire, and `data` is then unset. */
export function useFire(id: string): Read<Fire> & { isMissing: boolean } {
  const read = useCall(FireService.method.getFire, { fireId: id });
  const isMissing = hasCode(read.error, Code.NotFound);
  return { ...read, data: isMissing ? undefined : read.data?.fire, isMissing };
}

export function useOverview(request: Request<typeof GetOverviewRequestSchema> = {}): Read<GetOverviewResponse> {
  return useCall(ConsoleService.method.getOverview, request, { keepsPrevious: true });
}

export function useDeadlines(
  request: Request<typeof ListDeadlinesRequestSchema> = {},
): Read<{ deadlines: Deadline[]; nextPageToken: string }> {
  return useRead(
    ["deadlines", request],
    async (transport, signal) => {
      const [deadlines, nextPageToken] = await fillPage(request, async (paging) => {
        const page = await createClient(SchedulerService, transport).listDeadlines(
          { ...request, ...paging },
          { signal },
        );
        return [page.deadlines, page.nextPageToken];
      });
      return { deadlines, nextPageToken };
    },
    { keepsPrevious: true, costly: !!request.sourceContains },
  );
}

export interface Target {
  name: string;
  /** Absent if it is newer than this library. */
  kind: TargetKind | undefined;
  hasWorker: boolean;
  /** What the operator fixed, for a Pact target. */
  pact: PactTarget | undefined;
}

/** Every target that a worker has ever declared, by topic. The public may not read them, and gets no data. */
export function useTargets({ enabled = true }: { enabled?: boolean } = {}): Read<ReadonlyMap<string, Target>> {
  const isSignedIn = useIsSignedIn();
  return useRead(
    ["targets"],
    async (transport, signal) => {
      const found = new Map<string, Target>();
      let pageToken = "";
      do {
        const request = { pageSize: TARGETS_PAGE_SIZE, pageToken };
        const page = await createClient(FireService, transport).listTargets(request, { signal });
        for (const { name, kind, hasWorker, pact } of page.targets) {
          found.set(targetTopic(name), { name, kind: targetKindOf(kind), hasWorker, pact });
        }
        pageToken = page.nextPageToken;
      } while (pageToken !== "");
      return found;
    },
    // No fire changes them, so the poll is enough.
    { enabled: enabled && isSignedIn, costly: true },
  );
}
