import { Code, ConnectError } from "@connectrpc/connect";
import { Fifo } from "../../core/fifo.js";
import { Waiters } from "../../core/waiters.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { Acker } from "./acker.js";
import type { FireHandler } from "./handler.js";
import { type HeldFire, hold, RunContext } from "./held-fire.js";
import type { Link } from "./link.js";
import { type Outcome, returned, SUCCESS, thrown, UNSTARTED } from "./outcome.js";
import type { Reporter } from "./reporter.js";

/** Handlers that never wait would otherwise keep acks and extensions from going out. */
const MAX_BUSY_MS = 10;

/** The fires that one subscription holds: it queues them, runs their handlers and has them acknowledged. */
export class FirePool {
  readonly acker: Acker;
  readonly #handler: FireHandler;
  readonly #concurrency: number;
  readonly #reporter: Reporter;
  readonly #held = new Map<string, HeldFire>();
  readonly #queue = new Fifo<HeldFire>();
  readonly #handlersDone = new Waiters(() => this.#running === 0);
  /** Once closing: the attempt of each fire that has been here since. */
  #seen: Map<string, number> | undefined;
  #arrivals: Waiters | undefined;
  #handingBack = false;
  #running = 0;
  #starting = true;
  #yielding = false;
  #yieldAtMs = 0;

  constructor(link: Link, reporter: Reporter, handler: FireHandler, concurrency: number, maxInFlight: number) {
    this.acker = new Acker(link, reporter, maxInFlight, (held) => this.#acked(held));
    this.#handler = handler;
    this.#concurrency = concurrency;
    this.#reporter = reporter;
  }

  /** The latest delivery of each fire that is held. */
  deliveries(): Fire[] {
    return Array.from(this.#held.values(), (held) => held.fire);
  }

  receive(fires: Fire[]): void {
    for (const fire of fires) {
      this.#seen?.set(fire.id, fire.attempt);
      const held = this.#held.get(fire.id);
      if (held) {
        // The run or ack under way adopts the new attempt, so a fire never runs twice at once.
        held.fire = fire;
        held.redelivered = held.stage === "acking" || held.context?.aborted === true;
      } else this.#enqueue(fire);
    }
    this.#arrivals?.check();
    this.#startHandlers();
  }

  /** The server has taken this delivery back. */
  lose(delivery: Fire): void {
    const held = this.#held.get(delivery.id);
    if (held?.fire !== delivery) return;
    held.redelivered = false;
    if (held.stage === "queued") this.#drop(held);
    else held.context?.abort(new ConnectError(`the server took fire ${delivery.id} back`, Code.Aborted));
  }

  /** The stream is gone, so the server offers its fires to others. Running handlers may yet get theirs back. */
  streamEnded(): void {
    this.#queue.clear();
    for (const held of this.#held.values()) {
      held.redelivered = false;
      if (held.stage === "queued") this.#drop(held);
    }
  }

  /** Starts no more handlers, and resolves when none is running. */
  finishHandlers(): Promise<void> {
    this.#starting = false;
    this.#seen = new Map(this.deliveries().map((fire) => [fire.id, fire.attempt]));
    return this.#handlersDone.wait();
  }

  abortHandlers(reason: Error): void {
    for (const held of this.#held.values()) held.context?.abort(reason);
  }

  /** After `finishHandlers`: resolves when all of these deliveries have been here. */
  arrived(dealt: readonly { fireId: string; attempt?: number }[]): Promise<void> {
    this.#arrivals = new Waiters(() => dealt.every(({ fireId, attempt }) => this.#seen?.get(fireId) === attempt));
    return this.#arrivals.wait();
  }

  /** Hands back the fires that have not started, and from now on each that arrives. */
  handBack(): void {
    this.#handingBack = true;
    for (let held = this.#queue.shift(); held; held = this.#queue.shift()) {
      if (held.stage === "queued") this.#acknowledge(held, UNSTARTED);
    }
  }

  #enqueue(fire: Fire): void {
    const held = hold(fire);
    this.#held.set(fire.id, held);
    if (this.#handingBack) this.#acknowledge(held, UNSTARTED);
    else this.#queue.push(held);
  }

  #drop(held: HeldFire): void {
    held.stage = "dropped";
    this.#held.delete(held.fire.id);
  }

  #startHandlers(): void {
    while (this.#starting && !this.#yielding && this.#running < this.#concurrency && this.#queue.size > 0) {
      if (performance.now() > this.#yieldAtMs) this.#yield();
      else {
        const held = this.#queue.shift();
        if (held?.stage === "queued") this.#run(held);
      }
    }
  }

  #yield(): void {
    this.#yielding = true;
    setImmediate(() => {
      this.#yielding = false;
      this.#yieldAtMs = performance.now() + MAX_BUSY_MS;
      this.#startHandlers();
    });
  }

  async #run(held: HeldFire): Promise<void> {
    const handler = this.#handler;
    held.stage = "running";
    held.context = new RunContext();
    this.#running++;
    let outcome: Outcome;
    try {
      outcome = this.#success(held, await handler(held.fire, held.context));
    } catch (reason) {
      // A handler that throws at once must not start the next one from within this call.
      outcome = await thrown(reason, (why) => this.#reporter.resultNotKept(held.fire.id, why));
    }
    held.context = undefined;
    this.#running--;
    // A run that was told to stop does not speak for a delivery that came afterwards.
    if (held.redelivered && !outcome.succeeded) this.#enqueue(held.fire);
    else this.#acknowledge(held, outcome);
    this.#startHandlers();
    this.#handlersDone.check();
  }

  #success(held: HeldFire, value: unknown): Outcome {
    try {
      return returned(value);
    } catch (reason) {
      this.#reporter.resultNotKept(held.fire.id, reason);
      return SUCCESS;
    }
  }

  #acknowledge(held: HeldFire, outcome: Outcome): void {
    held.stage = "acking";
    held.outcome = outcome;
    this.acker.add(held);
  }

  #acked(held: HeldFire): void {
    if (held.redelivered && !held.outcome.succeeded) {
      this.#enqueue(held.fire);
      this.#startHandlers();
    } else this.#held.delete(held.fire.id);
  }
}
