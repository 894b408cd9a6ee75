import { randomUUID } from "node:crypto";
import { Code, ConnectError } from "@connectrpc/connect";
import { DEFAULT_TIMING, type Timing } from "../../client/transport/timing.js";
import { type FireContext, type FireHandler, RetryLater } from "../../client/worker/handler.js";
import type { Link } from "../../client/worker/link.js";
import { Worker } from "../../client/worker/worker.js";
import { type ErrorCode, TocsinError } from "../../core/errors.js";
import { checkRange, MAX_ACK_TIMEOUT_MS, MAX_BATCH } from "../../core/limits.js";
import { type DeclaredTarget, isTargetTopic, kindsByTopic } from "../../core/targets.js";
import { Waiters } from "../../core/waiters.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import type { SubscribeRequest } from "../../gen/tocsin/v1/fire_service_pb.js";
import type { Subscriber } from "../../server/engine/delivery/subscriber.js";
import type { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { toFire } from "../../server/rpc/messages/fire.js";
import { declarationOf } from "../../server/rpc/messages/target.js";
import { ackOf } from "../../server/rpc/services/fire-service.js";

const ACK_TIMEOUT_MS = 30_000;
const CLOSE_TIMEOUT_MS = 20_000;

/**
 * With no network between, there is no silence to watch for and no RPC to save, and a trigger holds no more fires than
 * it can start. So the worker needs no real timer, as a manual clock requires, unless the store fails.
 */
const IN_PROCESS: Timing = {
  ...DEFAULT_TIMING,
  silenceMs: 0,
  ackPaceMs: 0,
  maxBusyMs: Number.POSITIVE_INFINITY,
  firstRetryMs: 1000,
  longestRetryMs: 1000,
};

export interface TriggerOptions {
  /** Default: all. */
  readonly topics?: readonly string[] | undefined;
  /** The targets that the handler runs, whose topics must be among `topics`. Default: none. */
  readonly targets?: readonly DeclaredTarget[] | undefined;
  /** Default: 10. */
  readonly concurrency?: number | undefined;
  readonly dryRuns?: boolean | undefined;
  /** Hears of the engine's errors and, with their fire, of those that the handler throws. */
  readonly onError: (error: unknown, fire?: Fire) => void;
}

export function startTrigger(engine: Engine, handler: FireHandler, options: TriggerOptions): Trigger {
  return new Trigger(engine, handler, options);
}

/** The client's worker loop, linked straight to an engine in the same process. */
export class Trigger {
  /** Resolves once its targets are stored, or it is closed. Rejects if they are refused, which also goes to `onError`. */
  readonly ready: Promise<void>;
  readonly #engine: Engine;
  readonly #subscriptionId = randomUUID();
  readonly #subscriber: Subscriber;
  readonly #worker: Worker;
  readonly #handled = new Waiters(() => this.#isHandled());
  #gathering: Promise<unknown> | undefined;
  #closing = false;

  constructor(engine: Engine, handler: FireHandler, options: TriggerOptions) {
    const { topics = [], targets = [], concurrency = 10, dryRuns = false, onError } = options;
    checkRange("concurrency", concurrency, 1, MAX_BATCH);
    // A manual clock waits for the handlers, so there they have no timeout to extend.
    const extending = !(engine.transactor.clock instanceof ManualClock);
    const ackTimeoutMs = extending ? ACK_TIMEOUT_MS : MAX_ACK_TIMEOUT_MS;
    const request = { topics, concurrency, maxInFlight: concurrency, ackTimeoutMs, dryRuns };
    this.#engine = engine;
    const targetKinds = kindsByTopic(targets);
    // Subscribe here and not when the worker asks, so that bad options throw to the caller.
    this.#subscriber = engine.dispatcher.subscribe({ ...request, targetKinds, subscriptionId: this.#subscriptionId });

    const run = async (fire: Fire, context: FireContext): Promise<unknown> => {
      await this.#gathering;
      if (this.#closing) throw new RetryLater(0);
      try {
        return await handler(fire, context);
      } catch (error) {
        if (!(error instanceof RetryLater)) onError(error, fire);
        throw error;
      }
    };
    let onLive = (): void => {};
    this.#worker = new Worker(this.#link(), run, {
      ...request,
      targets,
      onLive: () => onLive(),
      extending,
      onEmpty: () => this.#handled.check(),
      reporter: {
        report: (error) => onError(engineErrorOf(error)),
        resultNotKept: (fire, reason) => onError(engineErrorOf(reason), fire),
      },
    });
    this.ready = new Promise((resolve, reject) => {
      onLive = resolve;
      this.#worker.run().then(resolve, (error: unknown) => {
        this.#subscriber.close();
        this.#handled.check();
        reject(engineErrorOf(error));
        onError(engineErrorOf(error));
      });
    });
    this.ready.catch(() => {});
  }

  /** Starts no handler until `makeFires` has ended and its fires are delivered, so that they start together. */
  async gather<Result>(makeFires: () => Promise<Result>): Promise<Result> {
    const made = makeFires().finally(() => this.#engine.dispatcher.settled());
    this.#gathering = made.catch(() => undefined);
    return made;
  }

  /** Resolves when every fire that can be delivered now has been handled and acknowledged. */
  async idle(): Promise<void> {
    do {
      await this.#handled.wait();
      await this.#engine.dispatcher.settled();
    } while (!this.#isHandled());
  }

  /** Starts no more handlers, and waits for those that run. After the timeout it aborts them. */
  async close(timeoutMs = CLOSE_TIMEOUT_MS): Promise<void> {
    this.#closing = true;
    await this.#worker.close(timeoutMs, new Error("the scheduler was closed"));
  }

  #isHandled(): boolean {
    return this.#subscriber.closed || (this.#subscriber.held.size === 0 && this.#worker.isIdle);
  }

  #link(): Link {
    const { fires, drains } = this.#engine;
    return {
      fires: {
        subscribe: (request, { signal }) => this.#deliveries(request, signal),
        ack: (request) => (async () => fires.ack(request.acks.map(ackOf)))().catch(throwForWorker),
        extend: async (request) => ({ lostFireIds: await fires.extend(request.fires) }),
        drain: async () => ({ fires: await drains.drain(this.#subscriptionId) }),
      },
      drop() {},
      timing: IN_PROCESS,
    };
  }

  async *#deliveries(request: SubscribeRequest, signal: AbortSignal | undefined): AsyncGenerator<{ fires: Fire[] }> {
    const subscriber = this.#subscriber;
    try {
      if (request.topics.some(isTargetTopic) || request.targets.length > 0) {
        await this.#engine.targets.declare(subscriber, request.topics, request.targets.map(declarationOf));
      }
      if (signal?.aborted) subscriber.close();
      signal?.addEventListener("abort", () => subscriber.close());
      yield { fires: [] };
      for (let records = await subscriber.next(); records; records = await subscriber.next()) {
        yield { fires: records.map(toFire) };
        this.#handled.check();
      }
    } catch (error) {
      throwForWorker(error);
    }
    this.#handled.check();
    // If it was the engine that ended the stream, there is nothing to reconnect to.
    void this.close(0);
  }
}

const REFUSALS: Partial<Record<ErrorCode, Code>> = {
  invalid_argument: Code.InvalidArgument,
  failed_precondition: Code.FailedPrecondition,
};

/** The worker knows by Connect's code that a request is refused, and so not worth repeating. */
function throwForWorker(error: unknown): never {
  const code = error instanceof TocsinError && REFUSALS[error.code];
  throw code ? ConnectError.from(error, code) : error;
}

/** Undoes `throwForWorker`, since the host expects the engine's own errors. */
function engineErrorOf(error: unknown): unknown {
  return error instanceof ConnectError && error.cause instanceof TocsinError ? error.cause : error;
}
