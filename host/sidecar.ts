import { jobDraftOf } from "../core/job/message.js";
import { zoneDataVersion } from "../core/schedule/zone-data.js";
import type { Job } from "../gen/tocsin/v1/job_pb.js";
import type { Engine } from "../server/engine/engine.js";
import { ManualClock } from "../server/engine/manual-clock.js";
import { checkBindable } from "../server/rpc/listener/bind.js";
import { ConsoleFiles } from "../server/rpc/listener/console-files.js";
import { type Listener, listen } from "../server/rpc/listener/index.js";
import { tocsinRoutes } from "../server/rpc/routes.js";
import { parseListenAddress, type SecurityOptions } from "./inputs.js";
import { Monitor } from "./monitor.js";
import { logFailures, Runtime, type RuntimeOptions } from "./runtime.js";
import { loadSecurity } from "./security.js";
import { VERSION } from "./version.js";

/** How long a stopping server waits for the acks of fires that are held. */
const ACK_GRACE_MS = 3000;

/** What a jobs file defines. */
export interface JobSet {
  readonly jobs: readonly Job[];
  /** Rewrites a refusal of one of the jobs, so that it names the place in the file. */
  locate(error: unknown): unknown;
}

export interface SidecarOptions
  extends Pick<RuntimeOptions, "store" | "settings" | "logger" | "watch" | "watchPollMs" | "workers" | "signal"> {
  /** `HOST:PORT` or `unix:PATH`. */
  readonly listen: string;
  /** Where to serve probes and metrics. Default: nowhere. */
  readonly probeListen?: string | undefined;
  readonly security: SecurityOptions;
  /** Time starts here, and moves only by Tick. Default: the real clock. */
  readonly manualClockAtMs?: number | undefined;
  /** Gives the jobs to apply at the start. */
  readonly readJobs?: (() => Promise<JobSet>) | undefined;
}

export interface Sidecar {
  readonly runtime: Runtime;
  /** Stops delivering, gives fires that are held a moment to be acknowledged, and closes everything. */
  close(): Promise<void>;
}

/**
 * Starts a runtime behind a listener. What can be refused without the store is checked before that is opened, so a
 * mistyped flag or a taken port leaves the store untouched. If it rejects, nothing is left open.
 */
export async function startSidecar(options: SidecarOptions): Promise<Sidecar> {
  const { logger, manualClockAtMs } = options;
  const onError = logFailures(logger);
  const address = parseListenAddress(options.listen);
  const security = loadSecurity(options.security, address, logger);
  await checkBindable(address);

  const monitor = new Monitor();
  const consoleFiles = ConsoleFiles.load();
  let runtime: Runtime | undefined;
  let listener: Listener;
  try {
    await monitor.listen(options.probeListen, logger);
    const { onCommit, onSync, onCall } = monitor.metrics ?? {};
    const jobSet = await options.readJobs?.();
    runtime = await Runtime.start({
      ...options,
      store: { ...options.store, onSync },
      clock: manualClockAtMs === undefined ? undefined : new ManualClock(new Date(manualClockAtMs)),
      onError,
      onCommit,
      onAudit: (record) => logger.info(record, "audit"),
      prepare: jobSet && ((engine) => applyJobs(engine, jobSet)),
    });
    const routes = tocsinRoutes(runtime.engine, onError);
    listener = await listen({ address, security, routes, consoleFiles, isReady: monitor.isReady, logger, onCall });
  } catch (error) {
    await Promise.resolve(runtime?.close()).finally(() => monitor.close());
    throw error;
  }
  monitor.markServing(runtime.engine);
  logger.info({ url: listener.url, version: VERSION, zoneData: zoneDataVersion() }, "listening");
  if (consoleFiles && address.kind !== "unix") logger.info({ console: browserUrl(listener.url) }, "console ready");

  return {
    runtime,
    close() {
      // The probes answer "stopping" for as long as the rest takes to close.
      monitor.markStopping();
      return stop(runtime, listener).finally(() => monitor.close());
    },
  };
}

async function stop(runtime: Runtime, listener: Listener): Promise<void> {
  try {
    // The listener stays open meanwhile, since the acks of remote workers come through it.
    await Promise.all([runtime.engine.drain(ACK_GRACE_MS), runtime.drain()]);
    await runtime.engine.endStreams();
    await listener.close();
  } finally {
    await runtime.close();
  }
}

async function applyJobs(engine: Engine, { jobs, locate }: JobSet): Promise<void> {
  try {
    await engine.jobs.apply(jobs.map((job, index) => jobDraftOf(job, `jobs[${index}]`)));
  } catch (error) {
    throw locate(error);
  }
}

/** Browsers refuse the address that stands for all interfaces. */
function browserUrl(url: string): string {
  return `${url.replace(/\/\/(?:0\.0\.0\.0|\[::\]):/, "//localhost:")}/`;
}
