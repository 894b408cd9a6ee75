import { type ConnectRouter, createRouterTransport } from "@connectrpc/connect";
import { checkKeys } from "../../client/arguments.js";
import { createTimedClient, type TocsinClient } from "../../client/client.js";
import { DEFAULT_TIMING } from "../../client/transport/timing.js";
import { type CloseOptions, checkTargets } from "../../client/worker/subscription.js";
import { callHook } from "../../core/call-hook.js";
import { batchSettingsOf } from "../../core/job/batch-settings.js";
import type { Logger } from "../../core/logger.js";
import { parseDuration } from "../../core/schedule/duration.js";
import { targetTopic } from "../../core/targets.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { follow, ManualClock } from "../../server/engine/manual-clock.js";
import { isDryRun, isUnfinished } from "../../server/engine/records.js";
import type { Changes } from "../../server/engine/store.js";
import { connectOptions } from "../../server/rpc/connect-options.js";
import { toFire } from "../../server/rpc/messages/fire.js";
import { tocsinRoutes } from "../../server/rpc/routes.js";
import { alertSettingsOf, parseWatchTarget } from "../inputs.js";
import { Runtime } from "../runtime.js";
import { loadZoneDataFile } from "../zone-data-file.js";
import { checkOptions, type SchedulerOptions } from "./options.js";
import { settle } from "./settle.js";

/** The client's calls, answered in this process. */
export interface Scheduler extends Omit<TocsinClient, "subscribe" | "close"> {
  /** Tocsin's services, for a Connect adapter. Pass `connectOptions` with them. */
  readonly routes: (router: ConnectRouter) => void;
  /** Waits for running triggers, ends the streams and closes the store. */
  close(options?: CloseOptions): Promise<void>;
}

/** Starts the scheduler inside this process. */
export async function createScheduler(options: SchedulerOptions): Promise<Scheduler> {
  checkOptions(options);
  const { clock, trigger: handler, targets = [], concurrency, dryRuns, logger = consoleLogger } = options;
  checkTargets(targets);
  const topics = [...(options.topics ?? []), ...targets.map(({ name }) => targetTopic(name))];
  const onError = errorHookOf(options);
  const watchPollMs = optionalSpanMs(options.watchPoll, "watchPoll");
  const watch = (options.watch ?? []).map((text) => parseWatchTarget(text, "watch"));
  const settings = {
    minFireIntervalMs: optionalSpanMs(options.minFireInterval, "minFireInterval"),
    retentionMs: optionalSpanMs(options.retention, "retention"),
    failedRetentionMs: optionalSpanMs(options.failedRetention, "failedRetention"),
    forgetFiredAfterMs: optionalSpanMs(options.forgetFiredAfter, "forgetFiredAfter"),
    alerts: alertSettingsOf(
      { topic: options.alertTopic, afterMs: optionalSpanMs(options.alertAfter, "alertAfter") },
      { topic: "alertTopic", afterMs: "alertAfter" },
    ),
    defaultMode: options.defaultMode,
    batches: batchSettingsOf(
      {
        min: options.batchMin,
        max: options.batchMax,
        intervalMs: optionalSpanMs(options.batchInterval, "batchInterval"),
      },
      { min: "batchMin", max: "batchMax", intervalMs: "batchInterval" },
    ),
  };
  if (options.zoneData !== undefined) await loadZoneDataFile(options.zoneData, "zoneData");

  const runtime = await Runtime.start({
    store: { location: options.store, field: "store", acceptDataLoss: options.acceptDataLoss === true },
    settings,
    clock,
    logger,
    onError,
    onAudit(record) {
      logger.info(record, "audit");
      return options.onAudit?.(record);
    },
    onCommit: (changes) => reportFinishedFires(changes, options, onError),
    watch,
    watchPollMs,
    workers: handler ? [{ handler, topics, targets, concurrency, dryRuns, onError }] : [],
  });
  const { engine } = runtime;
  const [trigger] = runtime.workers;
  await trigger?.ready.catch(async (refusal: unknown) => {
    await runtime.close();
    throw refusal;
  });
  let closing: Promise<void> | undefined;
  const catchUp = () => settle(engine, trigger, () => closing !== undefined);
  const stopFollowing = clock instanceof ManualClock ? follow(clock, catchUp) : undefined;

  const routes = tocsinRoutes(engine, onError);
  const transport = createRouterTransport((router) => routes(router, { decodesInThread: true }), {
    router: connectOptions,
  });
  // No network lies between, so a call needs no timeout.
  const { subscribe, ...client } = createTimedClient({ transport }, { ...DEFAULT_TIMING, callTimeoutMs: 0 });
  return {
    ...client,
    routes,
    async close(closeOptions = {}) {
      checkKeys(closeOptions, "options", ["timeout"]);
      const timeoutMs = optionalSpanMs(closeOptions.timeout, "timeout");
      closing ??= (async () => {
        stopFollowing?.();
        await runtime.drain(timeoutMs);
        await client.close();
        await runtime.close();
      })();
      return closing;
    },
  };
}

function optionalSpanMs(span: string | number | undefined, field: string): number | undefined {
  return span === undefined ? undefined : parseDuration(span, field);
}

const consoleLogger: Logger = {
  info() {},
  warn: (fields, message) => console.warn(`tocsin: ${message}`, fields),
  error: (fields, message) => console.error(`tocsin: ${message}`, fields),
};

/** The application's `onError`, made safe to call. */
function errorHookOf({ onError }: SchedulerOptions): (error: unknown, fire?: Fire) => void {
  const print = (error: unknown): void => console.error("tocsin:", error);
  return (error, fire) => callHook(() => (onError ? onError(error, fire) : print(error)), undefined, print);
}

/** Calls `onFinished` and `onCoalesced` for the fires that a commit finished. */
function reportFinishedFires(
  { fires }: Changes,
  { onCoalesced, onFinished }: SchedulerOptions,
  onError: (error: unknown) => void,
): void {
  if (!onCoalesced && !onFinished) return;
  for (const { before, after } of fires) {
    if (!after || isUnfinished(after) || before?.state === after.state || isDryRun(after)) continue;
    const fire = toFire(after);
    if (after.skipReason === "rate-limited") callHook(onCoalesced, fire, onError);
    callHook(onFinished, fire, onError);
  }
}
