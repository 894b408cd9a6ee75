// Puts the executor together: its targets, its journal, the handler and the follower.

import { once, setMaxListeners } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { checkKeys } from "../../client/arguments.js";
import type { TocsinClient } from "../../client/client.js";
import { type FireHandler, RetryLater } from "../../client/worker/handler.js";
import type { SubscribeOptions, Subscription } from "../../client/worker/subscription.js";
import { type Logger, silentLogger } from "../../core/logger.js";
import type { DeclaredTarget } from "../../core/targets.js";
import { badOption } from "../target.js";
import { Delivery } from "./delivery.js";
import { describeTarget } from "./describe.js";
import { type Fires, Follower } from "./follower.js";
import { Journal } from "./journal/journal.js";
import { type LoadedTarget, loadTargets } from "./loaded-target.js";
import type { AuditHook, KeyResolver, PactTargetOptions, Resolver } from "./options.js";
import { messageOf } from "./stops.js";
import { ExecutorSubscription } from "./subscription.js";
import type { Workplace } from "./tracker.js";

const OPTIONS = ["targets", "journal", "keyResolver", "resolvers", "audit", "replaceJournal", "logger"];
const SUBSCRIBE_OPTIONS = ["concurrency", "ackTimeout", "onError"] as const;
/** The follower takes over when a fire that was handed back has stayed away for this many of its poll intervals. */
const MISSED_POLLS = 3;
const WARN_AGAIN_AFTER_MS = 10 * 60_000;

const WARNINGS_ON_STDERR: Logger = {
  ...silentLogger,
  warn: (fields, message) => process.emitWarning(`${message}: ${JSON.stringify(fields)}`, "TocsinWarning"),
  error: (fields, message) => WARNINGS_ON_STDERR.warn(fields, message),
};

export interface PactExecutorOptions {
  /** By name. */
  readonly targets: Readonly<Record<string, PactTargetOptions>>;
  /** A directory or a `postgres://` URL. Every executor of a target must have the same. */
  readonly journal: string;
  /** Holds the keys of the signers that give a `publicKey`. */
  readonly keyResolver?: KeyResolver | undefined;
  /** By the names that targets give as their `resolver`. */
  readonly resolvers?: Readonly<Record<string, Resolver>> | undefined;
  readonly audit?: AuditHook | undefined;
  /** The id of a journal that is lost for good, which the sidecar is to forget in favour of this one. */
  readonly replaceJournal?: string | undefined;
  /** Default: warnings go to stderr. */
  readonly logger?: Logger | undefined;
}

export type PactSubscribeOptions = Pick<SubscribeOptions, (typeof SUBSCRIBE_OPTIONS)[number]>;

export interface PactExecutor {
  /** Runs the targets for the client's sidecar, and follows the journal. `closed` rejects if the journal is lost. */
  subscribe(client: TocsinClient, options?: PactSubscribeOptions): Subscription;
  /** Takes these targets in place of the others, and reads their keys. If it rejects, nothing has changed. */
  update(targets: PactExecutorOptions["targets"]): Promise<void>;
  /** Closes its subscriptions and the journal. What is pending is taken up by the next executor. */
  close(): Promise<void>;
  /** For a subscription of your own, which must declare them, so that the sidecar can check the journal. */
  readonly declared: DeclaredTarget[];
  /** For a subscription of your own. It answers dry runs. */
  readonly handler: FireHandler;
  /** Needed beside `handler`, once that is subscribed. It resolves when the executor is closed, and rejects if the journal is lost. */
  follow(fires: Fires): Promise<void>;
}

/** Checks the targets, reads their keys, and opens the journal, which it makes if there is none. */
export async function createPactExecutor(options: PactExecutorOptions): Promise<PactExecutor> {
  checkKeys(options, "options", OPTIONS);
  const { audit, replaceJournal, logger = WARNINGS_ON_STDERR } = options;
  if (audit !== undefined && typeof audit !== "function") throw badOption("audit", "is not a function");
  let targets: ReadonlyMap<string, LoadedTarget> = await loadTargets(options.targets, options);
  const journal = await Journal.open(options.journal, "create");
  try {
    if (replaceJournal !== undefined) await journal.replace(replaceJournal);
  } catch (error) {
    journal.close();
    throw error;
  }

  const work: Workplace = { journal, audit, logger, targets: () => targets, warn: warningsTo(logger) };
  const follower = new Follower(work);
  const stopping = new AbortController();
  const running = new Set<Promise<unknown>>();
  const subscriptions = new Set<ExecutorSubscription>();
  let updating: Promise<unknown> = Promise.resolve();
  let closing: Promise<void> | undefined;
  let loss: unknown;
  setMaxListeners(0, stopping.signal);
  journal.lost.catch((error) => {
    loss = error;
    stopping.abort(error);
    logger.error({ cause: messageOf(error) }, "the Pact executor has stopped");
  });

  /** Gives the task a signal that also aborts when the executor stops, and has `close` wait for it. */
  async function run<T>(signal: AbortSignal | undefined, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const either = new AbortController();
    const sources = signal ? [signal, stopping.signal] : [stopping.signal];
    const abort = (): void => either.abort(sources.find(({ aborted }) => aborted)?.reason);
    setMaxListeners(0, either.signal);
    for (const source of sources) source.addEventListener("abort", abort);
    if (sources.some(({ aborted }) => aborted)) abort();
    const done = task(either.signal);
    running.add(done);
    try {
      return await done;
    } finally {
      running.delete(done);
      for (const source of sources) source.removeEventListener("abort", abort);
    }
  }

  const handler: FireHandler = (fire, context) =>
    run(context.signal, async (signal) => {
      const delivery = new Delivery(work, fire, signal);
      const putOff = (): void => follower.putOff(fire.idempotencyKey, MISSED_POLLS * delivery.pollIntervalMs);
      putOff();
      try {
        return await delivery.run();
      } catch (error) {
        if (error instanceof RetryLater) putOff();
        throw error;
      }
    });

  async function follow(fires: Fires, until?: AbortSignal, ready?: Promise<void>): Promise<void> {
    await run(until, async (signal) => {
      // The sidecar may refuse this journal as one that has been replaced, whose commands must not be sent again.
      const aborted = ready && !signal.aborted ? once(signal, "abort") : undefined;
      await Promise.race([ready?.catch(() => aborted), aborted]);
      await follower.run(fires, signal);
    });
    if (loss) throw loss;
  }

  function declared(): DeclaredTarget[] {
    return [...targets].map(([name, { settings, keys }]) => {
      const journalIds = { journalId: journal.id, replacesJournalId: replaceJournal ?? "" };
      return { name, kind: "pact", pact: { ...describeTarget(settings, keys.live), ...journalIds } };
    });
  }

  function subscribe(client: TocsinClient, subscribeOptions: PactSubscribeOptions = {}): Subscription {
    checkKeys(subscribeOptions, "options", SUBSCRIBE_OPTIONS);
    if (stopping.signal.aborted || closing) throw loss ?? new Error("the Pact executor is closed");
    const subscription = new ExecutorSubscription(
      // A subscription that names no topic would take the fires of every other program.
      () =>
        targets.size === 0
          ? undefined
          : client.subscribe(handler, { ...subscribeOptions, targets: declared(), dryRuns: true }),
      (until, ready) => follow(client.fires, until, ready),
    );
    const forget = (): boolean => subscriptions.delete(subscription);
    subscriptions.add(subscription);
    subscription.closed.then(forget, forget);
    return subscription;
  }

  return {
    get declared() {
      return declared();
    },
    handler,
    follow: (fires) => follow(fires),
    subscribe,
    update(next) {
      const updated = updating.then(async () => {
        const before = declared();
        targets = await loadTargets(next, options);
        if (!isDeepStrictEqual(declared(), before)) for (const each of subscriptions) each.renew();
      });
      updating = updated.catch(() => {});
      return updated;
    },
    close() {
      closing ??= (async () => {
        const draining = [...subscriptions].map((subscription) => subscription.close());
        // Stopping a handler anywhere is safe, and hands its fire back.
        stopping.abort(new Error("the Pact executor is closed"));
        await Promise.allSettled([...draining, ...running]);
        journal.close();
      })();
      return closing;
    },
  };
}

/** An outage meets every poll of every entry, so each cause is logged only now and then. */
function warningsTo(logger: Logger): Workplace["warn"] {
  const loggedAtMs = new Map<string, number>();
  return (key, error) => {
    const cause = messageOf(error);
    for (const [old, atMs] of loggedAtMs) {
      if (atMs > performance.now() - WARN_AGAIN_AFTER_MS) break;
      loggedAtMs.delete(old);
    }
    if (loggedAtMs.has(cause)) return;
    loggedAtMs.set(cause, performance.now());
    logger.warn({ key: key || undefined, cause }, "a Pact transaction has to wait");
  };
}
