import type { DescMessage, MessageInitShape } from "@bufbuild/protobuf";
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
} from "../../../gen/tocsin/v1/fire_service_pb.js";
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
import { hasCode } from "./errors.js";
import { useSession } from "./session.js";
import { type Read, useCall, useRead } from "./use-read.js";

type Request<Schema extends DescMessage> = MessageInitShape<Schema>;

const DEADLINES_PAGE_SIZE = 50;
const MAX_DEADLINES_CALLS = 8;
const TARGETS_PAGE_SIZE = 1000;

export function useJobs(request: Request<typeof ListJobsRequestSchema> = {}): Read<ListJobsResponse> {
  return useCall(JobService.method.listJobs, request, { keepsPrevious: true });
}

/** `isMissing` says that there is no such job, and `data` is then unset. */
export function useJob(id: string): Read<Job> & { isMissing: boolean } {
  const read = useCall(JobService.method.getJob, { id });
  const isMissing = hasCode(read.error, Code.NotFound);
  return { ...read, data: isMissing ? undefined : read.data?.job, isMissing };
}

export function useBatches(request: Request<typeof ListBatchesRequestSchema>): Read<ListBatchesResponse> {
  return useCall(JobService.method.listBatches, request);
}

export function useFires(request: Request<typeof ListFiresRequestSchema> = {}): Read<ListFiresResponse> {
  // An index serves one filter. For the others, the store may read every fire that it lists.
  const costly = [request.state, request.topic, request.source, request.jobId].filter(Boolean).length > 1;
  return useCall(FireService.method.listFires, request, { keepsPrevious: true, costly });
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

/** A page of deadlines. One call searches only a part of a large store, so it takes several to fill a page. */
export function useDeadlines(
  request: Request<typeof ListDeadlinesRequestSchema> = {},
): Read<{ deadlines: Deadline[]; nextPageToken: string }> {
  const pageSize = request.pageSize || DEADLINES_PAGE_SIZE;
  return useRead(
    ["deadlines", request],
    async (transport, signal) => {
      const page = { deadlines: [] as Deadline[], nextPageToken: request.pageToken ?? "" };
      for (let calls = 0; calls < MAX_DEADLINES_CALLS; calls++) {
        const { deadlines, nextPageToken } = await createClient(SchedulerService, transport).listDeadlines(
          { ...request, pageSize: pageSize - page.deadlines.length, pageToken: page.nextPageToken },
          { signal },
        );
        page.deadlines.push(...deadlines);
        page.nextPageToken = nextPageToken;
        if (!nextPageToken || page.deadlines.length === pageSize) break;
      }
      return page;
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
  const { role = "public" } = useSession();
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
    { enabled: enabled && role !== "public", costly: true },
  );
}
