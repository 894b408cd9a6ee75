import { create, type DescMethod, type MessageShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { toValue } from "../../../core/messages.js";
import { pactResultOf } from "../../../core/pact/read-result.js";
import type { PactResult } from "../../../core/pact/result.js";
import { targetTopic } from "../../../core/targets.js";
import { ConsoleService } from "../../../gen/tocsin/v1/console_service_pb.js";
import { type Fire, FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import type { Batch, Job } from "../../../gen/tocsin/v1/job_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import type { PactTarget } from "../../../gen/tocsin/v1/pact_pb.js";
import { noSuchFire } from "../../engine/fires.js";
import { DEFAULT_PAGE_SIZE } from "../messages/paging.js";

// All that a caller without a token is shown. Each list names what is kept, so a new field stays private.

const MAX_PAGE_SIZE = 100;
/** Each batch on a page costs a read of its fires. */
const MAX_BATCHES_PAGE_SIZE = 10;

const HIDDEN_FIRE_FILTERS = ["topic", "source", "claimId", "sourceContains", "errorContains", "errorGroup"] as const;

/** The stored targets behind some topics. */
export type ReadTargets = (topics: readonly string[]) => Promise<{ name: string; pact?: PactTarget | undefined }[]>;

/** The public's side of one RPC. */
export interface PublicView {
  /** The request to run instead. Throws if it asks about what is hidden. */
  narrow(request: unknown): unknown;
  /** `request` is the caller's own. */
  show(response: unknown, request: unknown, readTargets: ReadTargets): object | Promise<object>;
}

function keep<T extends object>(message: T, fields: readonly (keyof T)[]): Partial<T> {
  return Object.fromEntries(fields.map((field) => [field, message[field]])) as Partial<T>;
}

function publicJob(job: Job): object {
  return {
    ...keep(job, ["id", "description", "schedule", "summary", "catchUp", "overlap", "jitter", "startAt", "endAt"]),
    ...keep(job, ["maxRuns", "maxAttempts", "mode", "deleteAfterRun", "revision", "paused", "createdAt"]),
    ...keep(job, ["timeout", "firstRetryDelay", "longestRetryDelay", "lateAfter", "startPaused"]),
    ...keep(job, ["lastRunAt", "nextFireAt", "runCount", "unfinishedFires"]),
    lastFire: job.lastFire && keep(job.lastFire, ["id", "state", "firedAt"]),
  };
}

/** Not the fire of a deadline, nor a dry run, which may be of a draft. */
export function isPublicFire(fire: Fire): fire is Fire & { timer: { case: "job" } } {
  return fire.timer.case === "job" && !fire.timer.value.dryRun;
}

function publicFire(fire: Fire): object | undefined {
  if (!isPublicFire(fire)) return undefined;
  const job = keep(fire.timer.value, ["id", "revision", "missedCount", "cause", "mode", "batchId", "jitter"]);
  return {
    ...keep(fire, ["id", "state", "attempt", "scheduledAt", "firedAt", "finishedAt", "retryAt", "skipReason"]),
    timer: { case: "job", value: job },
  };
}

async function publicFires(fires: readonly Fire[], readTargets: ReadTargets): Promise<object[]> {
  const results = fires.map(pactResultOf);
  const topics = new Set(fires.filter((_, index) => results[index]).map(({ topic }) => topic));
  const targets = topics.size > 0 ? await readTargets([...topics]) : [];
  const pactsByTopic = new Map(targets.map((target) => [targetTopic(target.name), target.pact]));
  return fires.flatMap((fire, index) => {
    const [shown, result, pact] = [publicFire(fire), results[index], pactsByTopic.get(fire.topic)];
    if (!shown || !result || !pact) return shown ?? [];
    return { ...shown, result: toValue(JSON.stringify(publicPactResult(result, pact.publicRequestKeys))) };
  });
}

/** A request key leads to the whole transaction on its chain, with the accounts and amounts. */
function publicPactResult(result: PactResult, withKeys: boolean): object {
  const fields = withKeys ? (["status", "requestKey"] as const) : (["status"] as const);
  const transactions = result.transactions.map((transaction) => keep(transaction, fields));
  return { ...keep(result, [...fields, "mode"]), transactions };
}

function publicBatch(batch: Batch): object {
  return {
    ...keep(batch, ["id", "jobId", "state", "count", "interval", "createdAt", "nextFireAt"]),
    ...keep(batch, ["fireIds", "doneCount", "failedCount"]),
    backfill:
      batch.backfill && keep(batch.backfill, ["startAt", "endAt", "madeCount", "nextOccurrenceAt", "unfinishedCount"]),
  };
}

function withPageUpTo<T extends { pageSize: number }>(maxPageSize: number, request: T): T {
  return { ...request, pageSize: Math.min(request.pageSize || DEFAULT_PAGE_SIZE, maxPageSize) };
}

function needsToken(message: string): ConnectError {
  return new ConnectError(`${message}, or send a token`, Code.PermissionDenied);
}

function view<Method extends DescMethod>(
  method: Method,
  show: (
    response: MessageShape<Method["output"]>,
    request: MessageShape<Method["input"]>,
    readTargets: ReadTargets,
  ) => object | Promise<object>,
  narrow = (request: MessageShape<Method["input"]>) => request,
): [DescMethod, PublicView] {
  const showWhole = (response: never, request: never, readTargets: ReadTargets) =>
    show(create<Method["output"]>(method.output, response), request, readTargets);
  return [method, { narrow, show: showWhole }];
}

const { getSession, getZoneData } = ConsoleService.method;
const { getJob, listJobs, getBatch, listBatches } = JobService.method;
const { getFire, listFires, watch } = FireService.method;

/** The public may call these RPCs and no other. */
export const PUBLIC_VIEWS: ReadonlyMap<DescMethod, PublicView> = new Map([
  view(getSession, (session) =>
    keep(session, ["role", "tokenRequired", "version", "now", "manualClock", "zoneDataVersion"]),
  ),
  view(getZoneData, (data) => keep(data, ["version", "zones", "links"])),
  view(getJob, ({ job }) => ({ job: job && publicJob(job) })),
  view(
    listJobs,
    ({ jobs, nextPageToken }) => ({ jobs: jobs.map(publicJob), nextPageToken }),
    (request) => withPageUpTo(MAX_PAGE_SIZE, request),
  ),
  view(getBatch, ({ batch }) => ({ batch: batch && publicBatch(batch) })),
  view(
    listBatches,
    ({ batches, nextPageToken }) => ({ batches: batches.map(publicBatch), nextPageToken }),
    (request) => withPageUpTo(MAX_BATCHES_PAGE_SIZE, request),
  ),
  view(getFire, async ({ fire }, _, readTargets) => {
    const [shown] = await publicFires(fire ? [fire] : [], readTargets);
    if (!shown) throw noSuchFire(fire?.id ?? "");
    return { fire: shown };
  }),
  view(
    listFires,
    async ({ fires, nextPageToken }, { state }, readTargets) => ({
      fires: await publicFires(
        fires.filter((fire) => !state || fire.state === state),
        readTargets,
      ),
      nextPageToken,
    }),
    (request) => {
      if (request.jobId === "") throw needsToken("jobId: is empty; the public lists one job's fires, so name the job");
      // What is hidden could be guessed from the answer.
      const filter = HIDDEN_FIRE_FILTERS.find((field) => request[field]);
      if (filter) throw needsToken(`${filter}: the public cannot filter by it; leave it out`);
      // To fill a page with a rare state, the store would read the job's whole history.
      return withPageUpTo(MAX_PAGE_SIZE, { ...request, state: FireState.UNSPECIFIED });
    },
  ),
  view(
    watch,
    async ({ fires }, _, readTargets) => ({ fires: await publicFires(fires, readTargets) }),
    (request) => {
      if (request.topics.length > 0) throw needsToken("topics: the public cannot filter by them; leave them out");
      return request;
    },
  ),
]);
