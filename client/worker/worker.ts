import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { type DeclaredTarget, TARGET_KINDS } from "../../core/targets.js";
import { SubscribeRequestSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { within } from "../transport/timing.js";
import { FirePool, type PoolOptions } from "./fire-pool.js";
import { FireStream } from "./fire-stream.js";
import type { FireHandler } from "./handler.js";
import type { Link } from "./link.js";

// The worker loop, which runs every handler: behind a client (subscription.ts) or inside the scheduler's own process.
//
// A fire arrives on the `FireStream`, waits in the `FirePool` for a free slot, and is given to the handler. What that
// returns or throws is an `Outcome`, which the `Acker` sends to the server. Meanwhile the worker extends every fire that
// it holds, so that a handler may take longer than the ack timeout. The answer to an extension names the fires that the
// server has taken back, and their handlers are aborted.

const MAX_EXTENSIONS = 10_000;
/** Leaves room for one extension to fail. */
const EXTENSIONS_PER_TIMEOUT = 3;
/** A call that hangs, as on a frozen replica, is given up in time for the next, but no sooner than this. */
const LEAST_EXTEND_WAIT_MS = 2000;

export interface WorkerOptions extends PoolOptions {
  /** None: all. */
  topics: readonly string[];
  /** The targets that it runs, which it declares to the server. Default: none. */
  targets?: readonly DeclaredTarget[] | undefined;
  ackTimeoutMs: number;
  dryRuns: boolean;
  /** Whether to extend the fires that are held, which takes a real timer. Default: true. */
  extending?: boolean;
  /** Called each time that a stream becomes live. */
  onLive?(): void;
}

export class Worker {
  readonly #link: Link;
  readonly #options: WorkerOptions;
  readonly #pool: FirePool;
  readonly #stream: FireStream;
  #closing: Promise<void> | undefined;

  constructor(link: Link, handler: FireHandler, options: WorkerOptions) {
    const { topics, concurrency, maxInFlight, ackTimeoutMs, dryRuns, extending = true, reporter, onLive } = options;
    const request = create(SubscribeRequestSchema, {
      topics: [...topics],
      maxInFlight,
      concurrency: Math.min(concurrency, maxInFlight),
      ackTimeout: durationFromMs(ackTimeoutMs),
      dryRuns,
      targets: options.targets?.map(({ name, kind, pact }) => ({ name, kind: TARGET_KINDS[kind], pact })),
    });
    this.#link = link;
    this.#options = options;
    this.#pool = new FirePool(link, handler, options);
    this.#stream = new FireStream(link, request, {
      live: (ended) => {
        if (extending) this.#keepExtending(ended);
        reporter.connected?.();
        this.#pool.acker.retryNow();
        onLive?.();
      },
      fires: (fires) => this.#pool.receive(fires),
      broken: (error) => {
        this.#pool.streamEnded();
        reporter.report(error);
      },
    });
  }

  /** No fire is queued, running or waiting for its ack to be recorded. */
  get isIdle(): boolean {
    return this.#pool.isEmpty;
  }

  /** Takes fires until the worker is closed, through any outage. Rejects if the server refuses it for good. */
  run(): Promise<void> {
    return this.#stream.run();
  }

  /**
   * Starts no more handlers, hands back the fires that have not started, and acknowledges the others as they finish.
   * Handlers that outlast the timeout are aborted with the reason. Only the first call's arguments count.
   */
  close(timeoutMs: number, reason: Error): Promise<void> {
    this.#closing ??= this.#drain(timeoutMs, reason);
    return this.#closing;
  }

  /** The stream stays open to the last, since the server takes back the fires of one that closes. */
  async #drain(timeoutMs: number, reason: Error): Promise<void> {
    const [pool, stream] = [this.#pool, this.#stream];
    const { lastAcksMs } = this.#link.timing;
    const handlersEnded = within(timeoutMs, pool.finishHandlers()).then(() => pool.abortHandlers(reason));
    const assigned = await stream.drain();
    // Hand back only if the server has agreed to send no more. Otherwise it would replace each fire with another.
    if (assigned) {
      pool.handBack();
      await within(lastAcksMs, pool.arrived(assigned));
    }
    await handlersEnded;

    const giveUpAtMs = performance.now() + lastAcksMs;
    const acksSent = (): Promise<void> => within(giveUpAtMs - performance.now(), pool.acker.idle());
    await acksSent();
    stream.close();
    pool.handBack();
    await acksSent();
    pool.acker.stop();
  }

  /** One timer serves all fires, until the signal aborts. */
  #keepExtending(signal: AbortSignal): void {
    const { ackTimeoutMs, reporter } = this.#options;
    if (signal.aborted) return;
    let busy = false;
    const timer = setInterval(async () => {
      if (busy) return;
      busy = true;
      await this.#extendAll(signal).catch((error) => signal.aborted || reporter.report(error));
      busy = false;
    }, ackTimeoutMs / EXTENSIONS_PER_TIMEOUT);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  async #extendAll(signal: AbortSignal): Promise<void> {
    const deliveries = this.#pool.extensible();
    const halfIntervalMs = Math.ceil(this.#options.ackTimeoutMs / EXTENSIONS_PER_TIMEOUT / 2);
    const timeoutMs = Math.min(Math.max(halfIntervalMs, LEAST_EXTEND_WAIT_MS), this.#link.timing.callTimeoutMs);
    while (deliveries.length > 0) {
      const batch = deliveries.splice(0, MAX_EXTENSIONS);
      const fires = batch.map(({ id, attempt }) => ({ fireId: id, attempt }));
      const lost = new Set((await this.#link.fires.extend({ fires }, { signal, timeoutMs })).lostFireIds);
      for (const delivery of batch) if (lost.has(delivery.id)) this.#pool.lose(delivery);
    }
  }
}
