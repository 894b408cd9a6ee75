import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import { Fifo } from "../../core/fifo.js";
import { Waiters } from "../../core/waiters.js";
import type { Ack } from "../../gen/tocsin/v1/fire_service_pb.js";
import { backoffMs } from "../transport/timing.js";
import type { HeldFire } from "./held-fire.js";
import type { Link } from "./link.js";
import type { Reporter } from "./reporter.js";

const MAX_RPCS = 2;
const MAX_BATCH_ACKS = 2_000;
const MAX_BATCH_BYTES = 512 * 1024;
/** An RPC costs as much as a hundred acks, so a steady trickle of them is sent at this pace. */
const PACE_MS = 5;

/** Sends acks in batches, and keeps trying until the server has them. */
export class Acker {
  readonly #link: Link;
  readonly #reporter: Reporter;
  readonly #onAcked: (held: HeldFire) => void;
  /** This many unsent acks hold up delivery, and so go at once. */
  readonly #urgentCount: number;
  readonly #unsent = new Fifo<HeldFire>();
  readonly #stop = new AbortController();
  readonly #idle = new Waiters(() => this.#unsent.size === 0 && this.#rpcs === 0);
  #backoff = new AbortController();
  #rpcs = 0;
  #scheduled = false;
  #pacing: NodeJS.Timeout | undefined;

  constructor(link: Link, reporter: Reporter, maxInFlight: number, onAcked: (held: HeldFire) => void) {
    this.#link = link;
    this.#reporter = reporter;
    this.#onAcked = onAcked;
    this.#urgentCount = Math.min(maxInFlight / 4, MAX_BATCH_ACKS);
  }

  add(held: HeldFire): void {
    this.#unsent.push(held);
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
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
      this.#pacing ??= setTimeout(() => {
        this.#pacing = undefined;
        this.#flush();
      }, PACE_MS);
      const batch: HeldFire[] = [];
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

  async #send(batch: HeldFire[]): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        await this.#link.fires.ack({ acks: batch.map(toAck) }, { signal });
        for (const held of batch) this.#onAcked(held);
        return;
      } catch (error) {
        if (signal.aborted) return;
        if (ConnectError.from(error).code === Code.InvalidArgument) return this.#salvage(batch, error);
        this.#reporter.report(error);
        await sleep(backoffMs(failures, this.#link.timing), 0, { signal: this.#backoff.signal }).catch(() => {});
      }
    }
  }

  /** Halves a refused batch down to the ack at fault, and sends that without its result. */
  async #salvage(batch: HeldFire[], error: unknown): Promise<void> {
    const [held] = batch;
    if (!held || batch.length > 1) {
      await this.#send(batch.slice(0, batch.length >> 1));
      await this.#send(batch.slice(batch.length >> 1));
    } else if (held.outcome.result) {
      this.#reporter.resultNotKept(held.fire.id, error);
      held.outcome = { ...held.outcome, result: undefined };
      await this.#send(batch);
    } else {
      this.#reporter.report(error);
      this.#onAcked(held);
    }
  }
}

/** Answers the latest delivery. A literal, since `create` would be most of the cost of a fire. */
function toAck(held: HeldFire): Ack {
  held.redelivered = false;
  const { error = "", permanent = false, result, retryAfter } = held.outcome;
  const { id: fireId, attempt } = held.fire;
  const handBacks = retryAfter && held.fire.handBacks;
  return { $typeName: "tocsin.v1.Ack", fireId, attempt, error, permanent, result, retryAfter, handBacks };
}
