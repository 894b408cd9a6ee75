import { Code, ConnectError } from "@connectrpc/connect";
import { Fifo } from "../../core/fifo.js";
import { backoffMs, pause } from "../../core/reconnect.js";
import { Waiters } from "../../core/waiters.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import type { Ack } from "../../gen/tocsin/v1/fire_service_pb.js";
import type { Link, Reporter } from "./link.js";
import { type Outcome, thrown } from "./outcome.js";

// Acks go to the server in batches, two calls at a time. The first after a quiet spell goes at once. Those that follow
// wait a few milliseconds for company, unless so many wait that the server would run out of room to send fires. A call
// that fails is repeated until it succeeds, which is safe since Ack is idempotent. A batch that the server refuses is
// halved until the ack at fault is found, so that it holds up no other.

const MAX_RPCS = 2;
const MAX_BATCH_ACKS = 2_000;
const MAX_BATCH_BYTES = 512 * 1024;

/** A fire with the outcome to report. It is read at each try, so that the ack answers the latest delivery. */
export interface Answer {
  /** Its latest delivery. */
  fire: Fire;
  outcome: Outcome;
  /** It was delivered again, too late for the run or ack under way to answer for that delivery. */
  redelivered: boolean;
}

export class Acker<Held extends Answer> {
  readonly #link: Link;
  readonly #reporter: Reporter;
  readonly #onAcked: (held: Held) => void;
  /** This many unsent acks hold up delivery, and so go at once. */
  readonly #urgentCount: number;
  readonly #unsent = new Fifo<Held>();
  readonly #stop = new AbortController();
  readonly #idle = new Waiters(() => this.#unsent.size === 0 && this.#rpcs === 0);
  #backoff = new AbortController();
  #rpcs = 0;
  #scheduled = false;
  #pacing: NodeJS.Timeout | undefined;

  constructor(link: Link, reporter: Reporter, maxInFlight: number, onAcked: (held: Held) => void) {
    this.#link = link;
    this.#reporter = reporter;
    this.#onAcked = onAcked;
    this.#urgentCount = Math.min(maxInFlight / 4, MAX_BATCH_ACKS);
  }

  add(held: Held): void {
    this.#unsent.push(held);
    if (this.#scheduled) return;
    this.#scheduled = true;
    const soon: (flush: () => void) => void = this.#link.timing.ackPaceMs > 0 ? setImmediate : queueMicrotask;
    soon(() => {
      this.#scheduled = false;
      this.#flush();
    });
  }

  idle(): Promise<void> {
    return this.#idle.wait();
  }

  /** Cuts short the wait before the next try. */
  retryNow(): void {
    this.#backoff.abort();
    this.#backoff = new AbortController();
  }

  /** Gives up on what is unsent. The server will offer those fires again. */
  stop(): void {
    this.#stop.abort();
    this.retryNow();
  }

  #flush(): void {
    while (this.#rpcs < MAX_RPCS && this.#unsent.size >= (this.#pacing ? this.#urgentCount : 1)) {
      this.#pace();
      const batch: Held[] = [];
      for (let bytes = 0; batch.length < MAX_BATCH_ACKS && bytes < MAX_BATCH_BYTES; ) {
        const held = this.#unsent.shift();
        if (!held) break;
        batch.push(held);
        bytes += held.outcome.bytes;
      }
      this.#rpcs++;
      this.#send(batch).then(() => {
        this.#rpcs--;
        this.#flush();
        this.#idle.check();
      });
    }
  }

  #pace(): void {
    const { ackPaceMs } = this.#link.timing;
    if (ackPaceMs === 0) return;
    this.#pacing ??= setTimeout(() => {
      this.#pacing = undefined;
      this.#flush();
    }, ackPaceMs);
  }

  async #send(batch: Held[]): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        await this.#link.fires.ack({ acks: batch.map(toAck) }, { signal });
        for (const held of batch) this.#onAcked(held);
        return;
      } catch (error) {
        if (signal.aborted) return;
        if (ConnectError.from(error).code === Code.InvalidArgument) return this.#resendRefused(batch, error);
        this.#reporter.report(error);
        await pause(backoffMs(failures, this.#link.timing), this.#backoff.signal);
      }
    }
  }

  /** Halves a refused batch down to the ack at fault, and sends that without the part that was refused. */
  async #resendRefused(batch: Held[], error: unknown): Promise<void> {
    const [held] = batch;
    if (!held || batch.length > 1) {
      await this.#send(batch.slice(0, batch.length >> 1));
      await this.#send(batch.slice(batch.length >> 1));
    } else if (held.outcome.result) {
      this.#reporter.resultNotKept(held.fire, error);
      held.outcome = { ...held.outcome, result: undefined };
      await this.#send(batch);
    } else if (held.outcome.retryAfter) {
      // The delay is out of range, which fails the attempt as any other mistake of a handler does.
      this.#reporter.report(error);
      held.outcome = thrown(new Error(ConnectError.from(error).rawMessage));
      await this.#send(batch);
    } else {
      this.#reporter.report(error);
      this.#onAcked(held);
    }
  }
}

/** Answers the latest delivery. A literal, since `create` would be most of the cost of a fire. */
function toAck(held: Answer): Ack {
  held.redelivered = false;
  const { error = "", permanent = false, result, retryAfter, backoff } = held.outcome;
  const { id: fireId, attempt } = held.fire;
  const handBacks = retryAfter && held.fire.handBacks;
  return {
    $typeName: "tocsin.v1.Ack",
    fireId,
    attempt,
    error,
    permanent,
    result,
    retryAfter,
    handBacks,
    backoff,
    conclusive: false,
    failed: error !== "",
  };
}
