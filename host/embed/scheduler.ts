import { type ConnectRouter, createRouterTransport } from "@connectrpc/connect";
import { checkKeys } from "../../client/arguments.js";
import { createTimedClient, type TocsinClient } from "../../client/client.js";
import { DEFAULT_TIMING } from "../../client/transport/timing.js";
import type { CloseOptions } from "../../client/worker/subscription.js";
import { parseDuration } from "../../core/schedule/duration.js";
import { Engine } from "../../server/engine/engine.js";
import { follow, ManualClock } from "../../server/engine/manual-clock.js";
import { connectOptions } from "../../server/rpc/connect-options.js";
import { tocsinRoutes } from "../../server/rpc/routes.js";
import { openStore } from "../../server/store/open.js";
import { type DirectoryWatch, parseWatchTarget, watchDirectories } from "../../server/watch/index.js";
import { loadZoneDataFile, warnOfOldZoneData } from "../zone-data-file.js";
import { checkOptions } from "./check-options.js";
import { consoleLogger, errorHookOf, tellHost } from "./hooks.js";
import type { SchedulerOptions } from "./options.js";
import { settle } from "./settle.js";
import { startTrigger, type Trigger } from "./trigger.js";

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
  const { clock, defaultMode = "live", logger = consoleLogger } = options;
  const onError = errorHookOf(options);
  const pollMs = optionalSpanMs(options.watchPoll, "watchPoll");
  const targets = (options.watch ?? []).map((text) => parseWatchTarget(text, "watch"));
  const settings = {
    minFireIntervalMs: optionalSpanMs(options.minFireInterval, "minFireInterval"),
    retentionMs: optionalSpanMs(options.retention, "retention"),
    failedRetentionMs: optionalSpanMs(options.failedRetention, "failedRetention"),
    forgetFiredAfterMs: optionalSpanMs(options.forgetFiredAfter, "forgetFiredAfter"),
  };
  if (options.zoneData !== undefined) await loadZoneDataFile(options.zoneData, "zoneData");
  warnOfOldZoneData(logger);

  let watches: DirectoryWatch | undefined;
  let trigger: Trigger | undefined;
  const engine = await Engine.start({
    ...settings,
    store: await openStore(options.store, "store", logger, { acceptDataLoss: options.acceptDataLoss === true }),
    clock,
    defaultMode,
    logger,
    onError,
    onAudit(record) {
      logger.info(record, "audit");
      return options.onAudit?.(record);
    },
    onCommit: (changes) => tellHost(changes, options, onError),
    async beforeTicking(engine) {
      watches = await watchDirectories(engine, targets, { pollMs, logger });
      try {
        trigger = options.trigger && startTrigger(engine, options.trigger, { ...options, onError });
      } catch (error) {
        await watches.close();
        throw error;
      }
    },
  });
  let closing: Promise<void> | undefined;
  const catchUp = () => settle(engine, trigger, () => closing !== undefined);
  const stopFollowing = clock instanceof ManualClock ? follow(clock, catchUp) : undefined;

  const routes = tocsinRoutes(engine, onError);
  const transport = createRouterTransport(routes, { router: connectOptions });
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
        await watches?.close();
        await trigger?.close(timeoutMs);
        await client.close();
        await engine.close();
      })();
      return closing;
    },
  };
}

function optionalSpanMs(span: string | number | undefined, field: string): number | undefined {
  return span === undefined ? undefined : parseDuration(span, field);
}
