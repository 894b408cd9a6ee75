import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { type FireHandler, RetryLater } from "../../client/worker/handler.js";
import { RunContext } from "../../client/worker/held-fire.js";
import { handedBack, type Outcome, returned, SUCCESS, thrown } from "../../client/worker/outcome.js";
import { TocsinError } from "../../core/errors.js";
import { checkRange, MAX_ACK_TIMEOUT_MS, MAX_BATCH } from "../../core/limits.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { AckSchema } from "../../gen/tocsin/v1/fire_service_pb.js";
import { Notifier } from "../../server/engine/delivery/fire-stream.js";
import type { Subscriber } from "../../server/engine/delivery/subscriber.js";
import type { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import type { FireRecord } from "../../server/engine/records.js";
import { toFire } from "../../server/rpc/messages/fire.js";
import { ackOf } from "../../server/rpc/services/fire-service.js";

const ACK_TIMEOUT_MS = 30_000;
const ACK_RETRY_MS = 1000;
const CLOSE_TIMEOUT_MS = 20_000;

export interface TriggerOptions {
  /** Default: all. */
  readonly topics?: readonly string[] | undefined;
  /** Default: 10. */
  readonly concurrency?: number | undefined;
  readonly dryRuns?: boolean | undefined;
  /** Hears of the engine's errors and, with their fire, of those that the handler throws. */
  readonly onError: (error: unknown, fire?: Fire) => void;
}

export function startTrigger(engine: Engine, handler: FireHandler, options: TriggerOptions): Trigger {
  return new Trigger(engine, handler, options);
}

/** A subscriber inside the server's process, with the client's handler contract. */
export class Trigger {
  readonly #engine: Engine;
  readonly #handler: FireHandler;
  readonly #onError: TriggerOptions["onError"];
  readonly #subscriber: Subscriber;
  readonly #running = new Map<string, RunContext>();
  readonly #progress = new Notifier();
  readonly #extending: NodeJS.Timeout | undefined;
  #gathering: Promise<unknown> | undefined;

  constructor(engine: Engine, handler: FireHandler, { topics, concurrency = 10, dryRuns, onError }: TriggerOptions) {
    checkRange("concurrency", concurrency, 1, MAX_BATCH);
    this.#engine = engine;
    this.#handler = handler;
    this.#onError = onError;
    // A manual clock waits for the handlers, so there they have no timeout to extend.
    const isManual = engine.transactor.clock instanceof ManualClock;
    const ackTimeoutMs = isManual ? MAX_ACK_TIMEOUT_MS : ACK_TIMEOUT_MS;
    this.#subscriber = engine.dispatcher.subscribe({
      topics,
      maxInFlight: concurrency,
      concurrency,
      ackTimeoutMs,
      dryRuns,
    });
    if (!isManual) this.#extending = setInterval(() => this.#extend(), ACK_TIMEOUT_MS / 3);
    void this.#receive();
  }

  /** Starts no handler until `makeFires` has ended and its fires are delivered, so that they start together. */
  async gather<Result>(makeFires: () => Promise<Result>): Promise<Result> {
    const made = makeFires().finally(() => this.#engine.dispatcher.settled());
    this.#gathering = made.catch(() => undefined);
    return made;
  }

  /** Resolves when every fire that can be delivered now has been handled and acknowledged. */
  async idle(): Promise<void> {
    for (;;) {
      await this.#engine.dispatcher.settled();
      if (this.#subscriber.closed || (this.#subscriber.held.size === 0 && this.#running.size === 0)) return;
      await this.#progress.wait(undefined);
    }
  }

  /** Starts no more handlers, and waits for those that run. After the timeout it aborts them. */
  async close(timeoutMs = CLOSE_TIMEOUT_MS): Promise<void> {
    this.#subscriber.draining = true;
    const timeout = setTimeout(() => this.#end(), timeoutMs);
    await this.idle();
    clearTimeout(timeout);
    this.#end();
  }

  #end(): void {
    clearInterval(this.#extending);
    this.#subscriber.close();
    for (const context of this.#running.values()) context.abort(new Error("the scheduler was closed"));
    this.#progress.notify();
  }

  async #receive(): Promise<void> {
    for (let fires = await this.#subscriber.next(); fires; fires = await this.#subscriber.next()) {
      // A step of the clock can time a fire out while its handler runs. That run answers for both.
      for (const fire of fires) if (!this.#running.has(fire.id)) void this.#run(fire);
      this.#progress.notify();
    }
    this.#end();
  }

  async #run(record: FireRecord): Promise<void> {
    const context = new RunContext();
    this.#running.set(record.id, context);
    await this.#gathering;
    const outcome = this.#subscriber.draining ? handedBack(0) : await this.#outcomeOf(toFire(record), context);
    await this.#acknowledge(record, outcome);
    this.#running.delete(record.id);
    this.#progress.notify();
  }

  async #outcomeOf(fire: Fire, context: RunContext): Promise<Outcome> {
    let handled = false;
    try {
      const result = await this.#handler(fire, context);
      handled = true;
      return returned(result);
    } catch (error) {
      if (!(error instanceof RetryLater)) this.#onError(error, fire);
      // A result that cannot be kept is no reason to do the work again.
      return handled ? SUCCESS : thrown(error, (reason) => this.#onError(reason, fire));
    }
  }

  async #acknowledge({ id, attempt }: FireRecord, outcome: Outcome): Promise<void> {
    while (!this.#subscriber.closed) {
      const ack = create(AckSchema, { ...outcome, fireId: id, attempt: this.#subscriber.held.get(id) ?? attempt });
      try {
        await this.#engine.fires.ack([ackOf(ack, 0)]);
        return;
      } catch (error) {
        this.#onError(error);
        if (error instanceof TocsinError && error.code === "invalid_argument") outcome = thrown(error);
        else await sleep(ACK_RETRY_MS);
      }
    }
  }

  #extend(): void {
    const held = Array.from(this.#subscriber.held, ([fireId, attempt]) => ({ fireId, attempt }));
    this.#engine.fires.extend(held).catch(this.#onError);
  }
}
