import { Code, ConnectError } from "@connectrpc/connect";
import { Fifo } from "../../core/fifo.js";
import { spanMs } from "../../core/messages.js";
import { backoffMs } from "../../core/reconnect.js";
import { formatDuration } from "../../core/schedule/duration.js";
import { Waiters } from "../../core/waiters.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { after, type Timing } from "../transport/timing.js";
import { Acker, type Answer } from "./acker.js";
import type { FireContext, FireHandler } from "./handler.js";
import type { Delivery, Link, Reporter } from "./link.js";
import { handedBack, type Outcome, returned, SUCCESS, thrown, UNSTARTED } from "./outcome.js";

// The fires that a worker holds. Each is queued, then runs in one of `concurrency` slots, then waits for its ack to be
// recorded, and only then is forgotten. A fire that is delivered again at any of these stages joins the entry that is
// here, so it never runs twice at once, and does not run again once it has succeeded.
//
// A handler keeps its slot until it returns, even if the server has taken its fire back, as it does when the stream
// breaks. Such a run is an orphan, and the server takes its slot for a free one. That matters for a fire on its last
// attempt, which the server sends only into a free slot, since a crash would fail it while it stood in the queue. The
// worker cannot tell which fires those are, so it hands back any that was sent into an orphan's slot.

export interface PoolOptions {
  /** How many handlers run at once. */
  concurrency: number;
  /** How many fires the server lets the worker hold. */
  maxInFlight: number;
  reporter: Reporter;
  /** Called each time that the last fire leaves the pool. */
  onEmpty?(): void;
}

/** A fire, from its arrival until the server has recorded its ack. */
interface HeldFire extends Answer {
  stage: "queued" | "running" | "acking" | "dropped";
  context: RunContext | undefined;
}

/** The context of one run. Its controller is made only if needed, since it costs more than all the rest of a run. */
class RunContext implements FireContext {
  #controller: AbortController | undefined;
  aborted = false;
  timedOut = false;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  abort(reason: Error): void {
    this.aborted = true;
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }
}

/** Returns how to cancel it, if the fire has a timeout. */
function startTimeout({ timer }: Fire, context: RunContext): (() => void) | undefined {
  const timeoutMs = timer.case === "job" ? spanMs(timer.value.timeout) : undefined;
  if (timeoutMs === undefined) return undefined;
  return after(timeoutMs, () => {
    context.timedOut = true;
    context.abort(new ConnectError(`the job's timeout of ${formatDuration(timeoutMs)} passed`, Code.DeadlineExceeded));
  });
}

/** Most libraries answer an abort with an error that does not say why. */
function explained(reason: unknown, context: RunContext): unknown {
  return context.timedOut && reason instanceof Error && reason.name === "AbortError" ? context.signal.reason : reason;
}

export class FirePool {
  readonly acker: Acker<HeldFire>;
  readonly #handler: FireHandler;
  readonly #concurrency: number;
  readonly #reporter: Reporter;
  readonly #timing: Timing;
  readonly #onEmpty: PoolOptions["onEmpty"];
  readonly #held = new Map<string, HeldFire>();
  /**
   * By topic, in the order of their turns, so that a fire does not wait for all that is held of another topic's backlog.
   * A fire that is dropped stays in here until its turn, and is then passed over.
   */
  readonly #queues = new Map<string, Fifo<HeldFire>>();
  readonly #orphans = new Set<HeldFire>();
  readonly #handlersDone = new Waiters(() => this.#running === 0);
  /** Once closing: the attempt of each fire that has been here since. */
  #seen: Map<string, number> | undefined;
  #arrivals: Waiters | undefined;
  #handingBack = false;
  #queued = 0;
  #running = 0;
  #starting = true;
  #yielding = false;
  #yieldAtMs: number;

  constructor(link: Link, handler: FireHandler, { concurrency, maxInFlight, reporter, onEmpty }: PoolOptions) {
    this.acker = new Acker(link, reporter, maxInFlight, (held) => this.#acked(held));
    this.#handler = handler;
    this.#concurrency = concurrency;
    this.#reporter = reporter;
    this.#timing = link.timing;
    this.#onEmpty = onEmpty;
    this.#yieldAtMs = performance.now() + link.timing.maxBusyMs;
  }

  get isEmpty(): boolean {
    return this.#held.size === 0;
  }

  /** The latest delivery of each fire that is held. */
  deliveries(): Fire[] {
    return Array.from(this.#held.values(), (held) => held.fire);
  }

  /** Those to extend. A handler that ignores its timeout is left out, so that the server takes its fire back. */
  extensible(): Fire[] {
    return [...this.#held.values()].filter((held) => !held.context?.timedOut).map((held) => held.fire);
  }

  receive(fires: Fire[]): void {
    let declined = 0;
    for (const fire of fires) {
      this.#seen?.set(fire.id, fire.attempt);
      const held = this.#held.get(fire.id);
      if (held) {
        // The run or ack under way adopts the new attempt, so a fire never runs twice at once.
        held.fire = fire;
        held.redelivered = held.stage === "acking" || held.context?.aborted === true;
        this.#orphans.delete(held);
      } else if (this.#wasSentIntoOrphanSlot(fire, declined)) {
        declined++;
        // With no delay the server would send it straight back.
        this.#acknowledge(this.#hold(fire), handedBack(Math.ceil(backoffMs(fire.handBacks, this.#timing))));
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
    if (held.stage !== "running") return;
    this.#orphans.add(held);
    held.context?.abort(new ConnectError(`the server took fire ${delivery.id} back`, Code.Aborted));
  }

  /** The stream is gone, so the server offers its fires to others. Running handlers may yet get theirs back. */
  streamEnded(): void {
    this.#queues.clear();
    for (const held of this.#held.values()) {
      held.redelivered = false;
      if (held.stage === "queued") this.#drop(held);
      else if (held.stage === "running") this.#orphans.add(held);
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
  arrived(assigned: readonly Delivery[]): Promise<void> {
    this.#arrivals = new Waiters(() => assigned.every(({ fireId, attempt }) => this.#seen?.get(fireId) === attempt));
    return this.#arrivals.wait();
  }

  /** Hands back the fires that have not started, and each that arrives afterwards. */
  handBack(): void {
    this.#handingBack = true;
    for (let held = this.#dequeue(); held; held = this.#dequeue()) this.#acknowledge(held, UNSTARTED);
  }

  /**
   * Whether the fire cannot start, although the server may have counted on that. The server's count leaves out the
   * orphans, and includes the `declined` fires, which came just before this one and are being handed back.
   */
  #wasSentIntoOrphanSlot(fire: Fire, declined: number): boolean {
    const ahead = this.#running + this.#queued;
    if (ahead < this.#concurrency || ahead - this.#orphans.size + declined >= this.#concurrency) return false;
    // A dry run has no attempt to lose, and is not offered again. A closing worker hands back with no delay.
    return this.#starting && !(fire.timer.case === "job" && fire.timer.value.dryRun);
  }

  #hold(fire: Fire): HeldFire {
    const held: HeldFire = { fire, stage: "queued", context: undefined, outcome: SUCCESS, redelivered: false };
    this.#held.set(fire.id, held);
    return held;
  }

  #enqueue(fire: Fire): void {
    const held = this.#hold(fire);
    if (this.#handingBack) this.#acknowledge(held, UNSTARTED);
    else {
      const queue = this.#queues.get(fire.topic) ?? new Fifo();
      if (queue.size === 0) this.#queues.set(fire.topic, queue);
      queue.push(held);
      this.#queued++;
    }
  }

  #dequeue(): HeldFire | undefined {
    for (const [topic, queue] of this.#queues) {
      let held = queue.shift();
      while (held?.stage === "dropped") held = queue.shift();
      if (queue.size === 0 || this.#queues.size > 1) this.#queues.delete(topic);
      if (queue.size > 0) this.#queues.set(topic, queue);
      if (!held) continue;
      this.#queued--;
      return held;
    }
    return undefined;
  }

  /** For a fire that is queued. */
  #drop(held: HeldFire): void {
    held.stage = "dropped";
    this.#queued--;
    this.#forget(held);
  }

  #forget(held: HeldFire): void {
    this.#held.delete(held.fire.id);
    if (this.#held.size === 0) this.#onEmpty?.();
  }

  #startHandlers(): void {
    while (this.#starting && !this.#yielding && this.#running < this.#concurrency && this.#queued > 0) {
      if (performance.now() > this.#yieldAtMs) this.#yield();
      else {
        const held = this.#dequeue();
        if (held) this.#run(held);
      }
    }
  }

  /** Gives the event loop a turn. Handlers that never wait would otherwise keep acks and extensions from going out. */
  #yield(): void {
    this.#yielding = true;
    setImmediate(() => {
      this.#yielding = false;
      this.#yieldAtMs = performance.now() + this.#timing.maxBusyMs;
      this.#startHandlers();
    });
  }

  async #run(held: HeldFire): Promise<void> {
    const handler = this.#handler;
    held.stage = "running";
    held.context = new RunContext();
    const cancelTimeout = startTimeout(held.fire, held.context);
    this.#running++;
    let outcome: Outcome;
    try {
      outcome = this.#success(held, await handler(held.fire, held.context));
    } catch (reason) {
      // A handler that throws at once must not start the next one from within this call.
      outcome = await thrown(explained(reason, held.context), (why) => this.#reporter.resultNotKept(held.fire, why));
    }
    cancelTimeout?.();
    held.context = undefined;
    this.#running--;
    this.#orphans.delete(held);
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
      this.#reporter.resultNotKept(held.fire, reason);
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
    } else this.#forget(held);
  }
}
