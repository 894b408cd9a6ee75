import { type JsonValue, toJson } from "@bufbuild/protobuf";
import { type Timestamp, timestampDate, ValueSchema } from "@bufbuild/protobuf/wkt";
import { type Client, Code, ConnectError } from "@connectrpc/connect";
import { type Fire, FireCause, type JobFire, JobMode } from "../../gen/tocsin/v1/fire_pb.js";
import type { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { checkKeys, invalid } from "../arguments.js";
import { type FireContext, type FireHandler, RetryLater } from "./handler.js";
import type { Link } from "./link.js";
import { ErrorReporter, type SubscribeOptions, type Subscription, subscribe } from "./subscription.js";

const HAND_BACK_STEP_MS = 250;
const LONGEST_HAND_BACK_MS = 30_000;
const MAX_REPORTS = 1000;

/** One delivery of a job's fire, in plain values. */
export interface JobRun {
  readonly jobId: string;
  /** The same on every attempt. */
  readonly fireId: string;
  /** Names the occurrence, also after a restore or a failover. Deduplicate by it. */
  readonly idempotencyKey: string;
  readonly topic: string;
  /** The revision of the job that the fire was made from. */
  readonly revision: number;
  /** The occurrence, before jitter. */
  readonly scheduledAt: Date;
  /** From 1. */
  readonly attempt: number;
  /** The earlier occurrences that this run stands for too. */
  readonly missedCount: number;
  readonly mode: "live" | "test";
  readonly cause: "schedule" | "manual" | "batch" | "simulation" | "backfill";
  /** Report what the run would do, and do nothing. Only ever true for a handler that set `dryRuns`. */
  readonly dryRun: boolean;
  readonly payload: JsonValue | undefined;
  /** The W3C trace context of the call that last changed the job, or ran it. */
  readonly traceparent: string | undefined;
}

/** Runs a job. What it returns is kept as the fire's result; if it throws, the fire is tried again. */
export type JobHandler = (run: JobRun, context: FireContext) => unknown;

interface Route {
  handler: JobHandler;
  /** The handler checks `dryRun`, and may be given dry runs. Default: false. */
  dryRuns?: boolean;
}

export interface JobHandlers {
  /** By job id. These win over `byTopic`. */
  byId?: Readonly<Record<string, JobHandler | Route>>;
  /** For the other jobs of a topic. */
  byTopic?: Readonly<Record<string, JobHandler | Route>>;
}

type Routes = Record<keyof JobHandlers, ReadonlyMap<string, Route>>;

const CAUSES: Partial<Record<FireCause, JobRun["cause"]>> = {
  [FireCause.MANUAL]: "manual",
  [FireCause.BATCH]: "batch",
  [FireCause.SIMULATION]: "simulation",
  [FireCause.BACKFILL]: "backfill",
};

/**
 * A fire handler that passes each fire to its job's handler. A fire that has none is handed back with no attempt used,
 * and `onError` (default: a warning on stderr) hears of that once for each job.
 */
export function routeJobs(
  handlers: JobHandlers,
  options: { onError?: (error: ConnectError) => void } = {},
): FireHandler {
  checkKeys(options, "options", ["onError"]);
  const { onError } = options;
  const { byId, byTopic } = routesOf(handlers);
  const reported = new Set<string>();

  function reportUnhandled(subject: string): void {
    if (reported.has(subject) || reported.size >= MAX_REPORTS) return;
    reported.add(subject);
    const message = `this process has no handler for ${subject}, so it hands those fires back; add one, or give them a topic of their own`;
    new ErrorReporter(onError).report(new ConnectError(message, Code.Unimplemented));
  }

  return (fire, context) => {
    const job = fire.timer.case === "job" ? fire.timer.value : undefined;
    const route = job && (byId.get(job.id) ?? byTopic.get(fire.topic));
    if (job && route && (!job.dryRun || route.dryRuns === true)) return route.handler(runOf(fire, job), context);
    // Whoever asked for a dry run is told that it went unanswered.
    if (!job?.dryRun) {
      reportUnhandled(`${job ? `job ${JSON.stringify(job.id)}` : "deadlines"} on topic ${JSON.stringify(fire.topic)}`);
    }
    throw new RetryLater(handBackMs(fire));
  };
}

/** Subscribes to the topics that the handlers need, and to dry runs if one of them takes those. */
export function subscribeToJobs(
  link: Link,
  jobs: Client<typeof JobService>,
  handlers: JobHandlers,
  options: SubscribeOptions,
): Subscription {
  const { byId, byTopic } = routesOf(handlers);
  const { topics: listed, onError } = options;
  if (listed !== undefined && !Array.isArray(listed)) throw invalid("topics", listed, "pass an array");
  const takesAll = listed?.length === 0;
  const topics = takesAll ? [] : [...new Set([...(listed ?? (byId.size > 0 ? ["jobs"] : [])), ...byTopic.keys()])];
  const { dryRuns = [...byId.values(), ...byTopic.values()].some((route) => route.dryRuns === true) } = options;
  const subscription = subscribe(link, routeJobs(handlers, { onError }), { ...options, topics, dryRuns });

  /** Such a handler would otherwise never run, with nothing to say why. */
  async function reportJobsElsewhere(): Promise<void> {
    for (const id of byId.keys()) {
      // A job may well be put after its worker starts.
      const { job } = await jobs.getJob({ id }).catch(() => ({ job: undefined }));
      if (!job || topics.includes(job.topic)) continue;
      const message = `job ${JSON.stringify(id)} is on topic ${JSON.stringify(job.topic)}, so its handler will not run; add that to the subscription's topics`;
      new ErrorReporter(onError).report(new ConnectError(message, Code.FailedPrecondition));
    }
  }

  if (!takesAll) subscription.ready.then(reportJobsElsewhere, () => {});
  return subscription;
}

function routesOf(handlers: JobHandlers): Routes {
  checkKeys(handlers, "handlers", ["byId", "byTopic"]);
  const routes = { byId: tableOf(handlers.byId, "byId"), byTopic: tableOf(handlers.byTopic, "byTopic") };
  if (routes.byId.size + routes.byTopic.size > 0) return routes;
  throw new ConnectError("handlers is empty: give at least one under byId or byTopic", Code.InvalidArgument);
}

function tableOf(table: JobHandlers["byId"] = {}, field: string): Map<string, Route> {
  if (typeof table !== "object" || table === null) throw invalid(field, table, "pass an object of handlers");
  return new Map(
    Object.entries(table).map(([name, entry]) => {
      const path = `${field}[${JSON.stringify(name)}]`;
      const route = typeof entry === "function" ? { handler: entry } : entry;
      if (typeof route?.handler !== "function") throw invalid(path, entry, "pass a function, or { handler, dryRuns }");
      checkKeys(route, path, ["handler", "dryRuns"]);
      return [name, route];
    }),
  );
}

/** Random, or two workers that were each sent the other's fire could be sent them the same way for ever. */
function handBackMs({ handBacks }: Fire): number {
  return Math.ceil(Math.min(HAND_BACK_STEP_MS * (handBacks + 1), LONGEST_HAND_BACK_MS) * (0.5 + Math.random() / 2));
}

function runOf(fire: Fire, job: JobFire): JobRun {
  return {
    jobId: job.id,
    fireId: fire.id,
    idempotencyKey: fire.idempotencyKey,
    topic: fire.topic,
    revision: job.revision,
    scheduledAt: timestampDate(fire.scheduledAt as Timestamp),
    attempt: fire.attempt,
    missedCount: Number(job.missedCount),
    mode: job.mode === JobMode.LIVE ? "live" : "test",
    cause: CAUSES[job.cause] ?? "schedule",
    dryRun: job.dryRun,
    payload: job.payload && toJson(ValueSchema, job.payload),
    traceparent: fire.traceparent || undefined,
  };
}
