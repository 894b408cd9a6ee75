import { create, toBinary } from "@bufbuild/protobuf";
import {
  type Client,
  Code,
  ConnectError,
  createClient as createServiceClient,
  type Transport,
} from "@connectrpc/connect";
import { MAX_INT32 } from "../core/limits.js";
import { AdminService } from "../gen/tocsin/v1/admin_service_pb.js";
import { ConsoleService, type GetSessionResponse } from "../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../gen/tocsin/v1/fire_service_pb.js";
import type { Job } from "../gen/tocsin/v1/job_pb.js";
import { type JobAction, JobService } from "../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../gen/tocsin/v1/scheduler_service_pb.js";
import { checkKeys, invalid, wholeNumber } from "./arguments.js";
import { type ArmOptions, ArmQueue, type ArmResult, type CancelOptions, type CancelResult } from "./arm/arm-queue.js";
import { type BundleInput, isOn, toBundle } from "./arm/bundle-input.js";
import { type JobInput, type PutJobOptions, toSizedJob } from "./job-input.js";
import { PutQueue } from "./put-queue.js";
import { parseAddress } from "./transport/address.js";
import { BusyRetries } from "./transport/busy.js";
import { openConnectConnection } from "./transport/connect-connection.js";
import type { Connection } from "./transport/connection.js";
import { authorizationOf, authorized, type CredentialOptions, secureContextOf } from "./transport/credentials.js";
import { openGrpcConnection } from "./transport/grpc-connection.js";
import { withRequestId } from "./transport/request-id.js";
import { withRequestStreams } from "./transport/request-stream.js";
import { checkedClient } from "./transport/service-client.js";
import { DEFAULT_TIMING, type Timing } from "./transport/timing.js";
import type { FireHandler } from "./worker/handler.js";
import { type JobHandlers, subscribeToJobs } from "./worker/job-router.js";
import type { Link } from "./worker/link.js";
import { type CloseOptions, type SubscribeOptions, type Subscription, subscribe } from "./worker/subscription.js";

export interface ClientOptions extends CredentialOptions {
  /** `HOST:PORT`, `http(s)://HOST:PORT` or `unix:PATH`. Default: `TOCSIN_ADDRESS`, else `127.0.0.1:7446`. */
  address?: string;
  /** The library that carries calls, or a transport of your own, which ignores `address`, TLS and variables. Default: `"connect"`. */
  transport?: "connect" | "grpc-js" | Transport;
}

const CLIENT_OPTIONS = [
  "address",
  "transport",
  "token",
  "tokenFile",
  "tlsCaFile",
  "tlsClientCertFile",
  "tlsClientKeyFile",
];
const ARM_OPTIONS = ["topic", "traceparent"];
const SUBSCRIBE_OPTIONS = [
  "topics",
  "targets",
  "concurrency",
  "maxInFlight",
  "ackTimeout",
  "dryRuns",
  "onError",
  "signal",
];

export interface TocsinClient {
  /** SchedulerService, as generated. */
  readonly scheduler: Client<typeof SchedulerService>;
  /** FireService, as generated. `recoverFires` has no timeout unless it is given one. */
  readonly fires: Client<typeof FireService>;
  /** JobService, as generated. `runJob`, `startBatch` and `backfillJob` get a request id, and are retried under it. */
  readonly jobs: Client<typeof JobService>;
  /** AdminService, as generated. */
  readonly admin: Client<typeof AdminService>;
  /** The Connect transport under these services, with the token. `createHandler` relays over it. */
  readonly transport: Transport;
  /** Arms a bundle, and resolves once that is on disk. Concurrent calls share an RPC but not their outcome. */
  arm(bundle: BundleInput, options?: ArmOptions): Promise<ArmResult>;
  /** Arms a whole TrustBundle or Flow manifest, given as JSON text or parsed. */
  armDocument(document: string | object, options?: ArmOptions): Promise<ArmResult>;
  /** Removes a source's pending deadlines: those of the claims listed, or all if there is no list. */
  cancel(source: string, claimIds?: readonly string[], options?: CancelOptions): Promise<CancelResult>;
  /** Creates or changes a job. Putting the same definition again changes nothing. Concurrent calls share an RPC. */
  putJob(job: JobInput, options?: PutJobOptions): Promise<{ job: Job; action: JobAction }>;
  /** Runs the handler, or the job's own, for each fire until the subscription is closed, through any outage. */
  subscribe(handler: FireHandler | JobHandlers, options?: SubscribeOptions): Subscription;
  /** Drains the subscriptions, waits for `arm`, `armDocument`, `cancel` and `putJob` calls, and closes the connection. */
  close(options?: CloseOptions): Promise<void>;
}

/** Makes a client. It connects at its first call. */
export function createClient(options: ClientOptions = {}): TocsinClient {
  return createTimedClient(options, DEFAULT_TIMING);
}

/** For the command's own workers. */
export interface ClientHooks {
  /** The Authorization header, where the options and variables give no token. */
  authorization?(): string;
  /** Runs before a subscription opens a stream. A rejection counts as a failure to connect. */
  beforeStream?(getSession: () => Promise<GetSessionResponse>): Promise<void>;
}

export function createTimedClient(options: ClientOptions, timing: Timing, hooks: ClientHooks = {}): TocsinClient {
  checkKeys(options, "options", CLIENT_OPTIONS);
  const connection = openConnection(options);
  const authorization =
    authorizationOf(options, typeof options.transport === "object" ? {} : process.env) ?? hooks.authorization;
  const subscriptions = new Set<Subscription>();
  let closing: Promise<void> | undefined;
  let closed = false;

  const closedError = (): ConnectError =>
    new ConnectError("the client is closed: make a new client or scheduler", Code.FailedPrecondition);
  const retries = new BusyRetries(timing);
  function callsOver(base: Transport): Transport {
    const carrier = authorized(base, authorization);
    return {
      unary: (method, signal, timeoutMs, header, input, values) =>
        retries.run({
          send: (tryMs) =>
            closed ? Promise.reject(closedError()) : carrier.unary(method, signal, tryMs, header, input, values),
          measure: () => toBinary(method.input, create(method.input, input)).length,
          signal,
          timeoutMs,
        }),
      stream: (...call) => (closed ? Promise.reject(closedError()) : carrier.stream(...call)),
    };
  }
  const transport = callsOver(connection.transport);
  // A caller's own transport may be unable to stream, and its interceptors expect to see each call.
  const streaming =
    typeof options.transport === "object" ? transport : callsOver(withRequestStreams(connection.transport));
  // The requests that this client builds itself need no check.
  const fires = createServiceClient(FireService, streaming);
  const jobs = createServiceClient(JobService, transport);
  const queue = new ArmQueue(createServiceClient(SchedulerService, streaming));
  const puts = new PutQueue(jobs, typeof options.transport !== "object");
  const checkedFires = checkedClient(FireService, streaming);
  const checkedJobs = checkedClient(JobService, transport);

  const { beforeStream } = hooks;
  const hookedFires: Link["fires"] | undefined = beforeStream && {
    ...fires,
    async *subscribe(request, call) {
      await beforeStream(() => createServiceClient(ConsoleService, transport).getSession({}));
      yield* fires.subscribe(request, call);
    },
  };

  async function close(closeOptions?: CloseOptions): Promise<void> {
    // Handlers may still arm while they drain.
    await Promise.all([...subscriptions].map((subscription) => subscription.close(closeOptions)));
    await Promise.all([queue.idle(), puts.idle()]);
    closed = true;
    connection.drop("the client was closed");
  }

  return {
    scheduler: checkedClient(SchedulerService, transport),
    fires: {
      ...checkedFires,
      recoverFires: (request, call) => checkedFires.recoverFires(request, { ...call, timeoutMs: call?.timeoutMs ?? 0 }),
    },
    jobs: {
      ...checkedJobs,
      runJob: withRequestId(checkedJobs.runJob, timing),
      startBatch: withRequestId(checkedJobs.startBatch, timing),
      backfillJob: withRequestId(checkedJobs.backfillJob, timing),
    },
    admin: checkedClient(AdminService, transport),
    transport,
    async arm(bundle, armOptions = {}) {
      checkKeys(armOptions, "options", ARM_OPTIONS);
      return queue.arm(toBundle(bundle), armOptions.topic ?? "", armOptions.traceparent);
    },
    async armDocument(document, armOptions = {}) {
      checkKeys(armOptions, "options", ARM_OPTIONS);
      const json = typeof document === "string" ? document : JSON.stringify(document);
      return queue.armDocument(json, armOptions.topic ?? "", armOptions.traceparent);
    },
    async cancel(source, claimIds, cancelOptions = {}) {
      checkKeys(cancelOptions, "options", ["withdraw"]);
      const withdraw = isOn(cancelOptions.withdraw, "withdraw");
      if (claimIds !== undefined && !Array.isArray(claimIds)) throw invalid("claimIds", claimIds, "pass an array");
      // On the wire an empty list means all, which a caller whose filter matched nothing does not mean.
      if (claimIds?.length === 0) return { cancelledCount: 0, withdrawnCount: 0 };
      return queue.cancel(source, [...(claimIds ?? [])], withdraw);
    },
    async putJob(input, putOptions = {}) {
      checkKeys(putOptions, "options", ["expectedRevision", "traceparent"]);
      const { expectedRevision, traceparent } = putOptions;
      if (expectedRevision !== undefined) wholeNumber(expectedRevision, "expectedRevision", 0, MAX_INT32);
      const { job, bytes } = toSizedJob(input);
      const response = await puts.put({ request: { job, expectedRevision }, bytes, traceparent });
      return { job: response.job as Job, action: response.action };
    },
    subscribe(handler, subscribeOptions = {}) {
      if (closing) throw closedError();
      checkKeys(subscribeOptions, "options", SUBSCRIBE_OPTIONS);
      const link = { fires: hookedFires ?? fires, drop: connection.drop, timing };
      const subscription =
        typeof handler === "object"
          ? subscribeToJobs(link, jobs, handler, subscribeOptions)
          : subscribe(link, handler, subscribeOptions);
      const forget = (): boolean => subscriptions.delete(subscription);
      subscriptions.add(subscription);
      subscription.closed.then(forget, forget);
      return subscription;
    },
    async close(closeOptions = {}) {
      checkKeys(closeOptions, "options", ["timeout"]);
      closing ??= close(closeOptions).catch((badOptions) => {
        closing = undefined;
        throw badOptions;
      });
      await closing;
    },
  };
}

function openConnection(options: ClientOptions): Connection {
  const { transport = "connect" } = options;
  const address = () => parseAddress(options.address, secureContextOf(options));
  if (transport === "connect") return openConnectConnection(address());
  if (transport === "grpc-js") return openGrpcConnection(address());
  if (typeof transport === "object") return { transport, drop() {} };
  throw invalid("transport", transport, 'use "connect", "grpc-js" or a Connect transport');
}
