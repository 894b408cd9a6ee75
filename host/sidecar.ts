import { zoneDataVersion } from "../core/schedule/zone-data.js";
import { ManualClock } from "../server/engine/manual-clock.js";
import { checkBindable } from "../server/rpc/listener/bind.js";
import { ConsoleFiles } from "../server/rpc/listener/console-files.js";
import { type Listener, listen } from "../server/rpc/listener/index.js";
import { tocsinRoutes } from "../server/rpc/routes.js";
import { parseListenAddress, type SecurityOptions } from "./inputs.js";
import { applyJobs, hasTargets, type JobSet, RunningJobSet, warnOfAlertTarget } from "./job-set.js";
import { Monitor } from "./monitor.js";
import { OwnToken, signInLink } from "./own-token.js";
import { logFailures, Runtime, type RuntimeOptions } from "./runtime.js";
import { isAccessDecided, loadSecurity } from "./security.js";
import { VERSION } from "./version.js";

/** How long a stopping server waits for the acks of fires that are held. */
const ACK_GRACE_MS = 3000;

export interface SidecarOptions
  extends Pick<RuntimeOptions, "store" | "settings" | "logger" | "watch" | "watchPollMs" | "workers" | "signal"> {
  /** `HOST:PORT` or `unix:PATH`. */
  readonly listen: string;
  /** Where to serve probes and metrics. Default: nowhere. */
  readonly probeListen?: string | undefined;
  readonly security: SecurityOptions;
  /** Time starts here, and moves only by Tick. Default: the real clock. */
  readonly manualClockAtMs?: number | undefined;
  /** Gives the jobs to apply and the targets to run, at the start and at each reload. */
  readonly readJobs?: (() => Promise<JobSet>) | undefined;
}

export interface Sidecar {
  readonly runtime: Runtime;
  /** Opens the console with the sidecar's own token, if it made one. */
  readonly signInLink: string | undefined;
  /** Reads the jobs and targets again. If it rejects, nothing has changed. One reload must end before the next. */
  reload(): Promise<void>;
  /** Stops delivering, gives fires that are held a moment to be acknowledged, and closes everything. */
  close(): Promise<void>;
}

/**
 * Starts a runtime behind a listener. What can be refused without the store is checked before that is opened, so a
 * mistyped flag or a taken port leaves the store untouched. If it rejects, nothing is left open.
 */
export async function startSidecar(options: SidecarOptions): Promise<Sidecar> {
  const { logger, manualClockAtMs, readJobs } = options;
  const onError = logFailures(logger);
  const address = parseListenAddress(options.listen);
  await checkBindable(address);

  const monitor = new Monitor();
  const consoleFiles = ConsoleFiles.load();
  let jobSet: JobSet | undefined;
  let ownToken: OwnToken | undefined;
  let runtime: Runtime | undefined;
  let listener: Listener | undefined;
  try {
    await monitor.listen(options.probeListen, logger);
    // Only now, since a large file or a slow volume must not be taken for a dead process either.
    const read = await readJobs?.();
    jobSet = read;
    if (read && hasTargets(read) && !isAccessDecided(options.security)) ownToken = new OwnToken();
    const security = loadSecurity(options.security, address, logger, ownToken);
    const { onCommit, onSync, onCall } = monitor.metrics ?? {};
    runtime = await Runtime.start({
      ...options,
      store: { ...options.store, onSync },
      clock: manualClockAtMs === undefined ? undefined : new ManualClock(new Date(manualClockAtMs)),
      onError,
      onCommit,
      onAudit: (record) => logger.info(record, "audit"),
      prepare: read && ((engine) => applyJobs(engine, read, logger)),
    });
    const routes = tocsinRoutes(runtime.engine, onError);
    listener = await listen({ address, security, routes, consoleFiles, isReady: monitor.isReady, logger, onCall });
    await ownToken?.publish(listener.address);
  } catch (error) {
    ownToken?.remove();
    await listener?.close();
    await Promise.resolve(runtime?.close()).finally(() => monitor.close());
    throw error;
  }
  // Only a start that can no longer fail runs a target, since a command that is cut off is not run again.
  const mayRunTargets = ownToken !== undefined || isAccessDecided(options.security);
  const running = jobSet && new RunningJobSet(runtime, jobSet, mayRunTargets, logger);
  warnOfAlertTarget(runtime.engine, jobSet, logger);
  monitor.markServing(runtime.engine);
  logger.info({ url: listener.url, version: VERSION, zoneData: zoneDataVersion() }, "listening");
  const consoleUrl = consoleFiles && address.kind !== "unix" ? browserUrl(listener.url) : undefined;
  if (ownToken)
    logger.info({ tokenFile: ownToken.path }, 'calls need the token in this file; "tocsin console" signs in');
  if (consoleUrl) logger.info({ console: consoleUrl }, "console ready");

  return {
    runtime,
    signInLink: consoleUrl && ownToken && signInLink(consoleUrl, ownToken.token),
    async reload() {
      if (!readJobs) return;
      const next = await readJobs();
      await running?.replace(next);
      warnOfAlertTarget(runtime.engine, next, logger);
    },
    close() {
      // The probes answer "stopping" for as long as the rest takes to close.
      monitor.markStopping();
      return stop(runtime, listener, running, ownToken).finally(() => monitor.close());
    },
  };
}

async function stop(runtime: Runtime, listener: Listener, jobSet?: RunningJobSet, ownToken?: OwnToken): Promise<void> {
  try {
    // The listener stays open meanwhile, since the acks of remote workers come through it.
    await Promise.all([jobSet?.close(), runtime.engine.drain(ACK_GRACE_MS), runtime.drain()]);
    ownToken?.remove();
    await runtime.engine.endStreams();
    await listener.close();
  } finally {
    await runtime.close();
  }
}

/** Browsers refuse the address that stands for all interfaces. */
function browserUrl(url: string): string {
  return `${url.replace(/\/\/(?:0\.0\.0\.0|\[::\]):/, "//localhost:")}/`;
}
