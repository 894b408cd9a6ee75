import { randomUUID } from "node:crypto";
import { Code, type ConnectError } from "@connectrpc/connect";
import { reconnecting } from "../../core/reconnect.js";
import { Waiters } from "../../core/waiters.js";
import type { Deadline, Fire, JobFire } from "../../gen/tocsin/v1/fire_pb.js";
import type { SubscribeRequest } from "../../gen/tocsin/v1/fire_service_pb.js";
import { within } from "../transport/timing.js";
import type { Delivery, FiresMessage, Link } from "./link.js";

/** How long closing waits for a stream that is being opened, since the server may have assigned it fires already. */
const OPENING_MS = 1_000;

export interface StreamEvents {
  /** A stream is live, until the signal aborts. */
  live(ended: AbortSignal): void;
  fires(fires: Fire[]): void;
  /** A stream broke or could not be opened. */
  broken(error: ConnectError): void;
}

/** A worker's Subscribe stream: opened again whenever it breaks, until it is drained or closed. */
export class FireStream {
  readonly #link: Link;
  readonly #request: SubscribeRequest;
  readonly #events: StreamEvents;
  readonly #stop = new AbortController();
  readonly #opened = new Waiters(() => this.#state !== "opening");
  #state: "down" | "opening" | "live" = "down";
  #draining = false;
  #subscriptionId = "";

  constructor(link: Link, request: SubscribeRequest, events: StreamEvents) {
    this.#link = link;
    this.#request = request;
    this.#events = events;
  }

  /** Resolves when the last stream is over. Rejects if the server finds the request invalid, or the worker unfit. */
  async run(): Promise<void> {
    const { timing, drop } = this.#link;
    const options = { timing, signal: this.#stop.signal, onSilence: drop };
    for await (const event of reconnecting((signal) => this.#open(signal), options)) {
      if (event.kind === "message") this.#events.fires(firesIn(event.message));
      else if (event.kind === "live") {
        this.#enter("live");
        this.#events.live(event.ended);
      } else {
        this.#enter("down");
        if (this.#draining) return;
        if (event.error.code === Code.InvalidArgument && !event.wasLive) throw event.error;
        // A Pact target is not for this worker, which no further try will change.
        if (event.error.code === Code.FailedPrecondition) throw event.error;
        this.#events.broken(event.error);
      }
    }
  }

  /**
   * Opens no further stream, and asks the server to send nothing more on one that is live.
   * Resolves to the fires that the server has assigned to it, or to nothing if the server did not agree.
   */
  async drain(): Promise<Delivery[] | undefined> {
    const { fires, timing } = this.#link;
    this.#draining = true;
    if (this.#state === "opening") await within(OPENING_MS, this.#opened.wait());
    if (this.#state !== "live") return void this.close();
    const options = { signal: this.#stop.signal, timeoutMs: timing.lastAcksMs };
    return fires.drain({ subscriptionId: this.#subscriptionId }, options).then(
      (response) => response.fires,
      () => undefined,
    );
  }

  close(): void {
    this.#stop.abort();
    this.#enter("down");
  }

  #open(signal: AbortSignal): AsyncIterable<FiresMessage> {
    this.#enter("opening");
    this.#subscriptionId = randomUUID();
    const request = { ...this.#request, subscriptionId: this.#subscriptionId, repeats: true };
    return this.#link.fires.subscribe(request, { signal, timeoutMs: 0 });
  }

  #enter(state: "down" | "opening" | "live"): void {
    this.#state = state;
    this.#opened.check();
  }
}

/** All of a message's fires in their order, the repeated ones written out. */
export function firesIn({ fires, repeats = [] }: FiresMessage): Fire[] {
  if (repeats.length === 0) return fires;
  const all: Fire[] = [];
  let next = 0;
  for (const { after, ids, idempotencyKeys, names } of repeats) {
    while (next <= after) all.push(fires[next++] as Fire);
    for (let at = 0; at < ids.length; at++) {
      all.push(repeat(fires[after] as Fire, ids[at] as string, idempotencyKeys[at] as string, names[at] as string));
    }
  }
  return all.concat(fires.slice(next));
}

/** The two share no object, since a handler may change the fire that it is given. */
function repeat(first: Fire, id: string, idempotencyKey: string, name: string): Fire {
  const fire = { ...first };
  fire.id = id;
  fire.idempotencyKey = idempotencyKey;
  fire.scheduledAt &&= { ...fire.scheduledAt };
  fire.firedAt &&= { ...fire.firedAt };
  fire.failedAttempts = [];
  if (first.timer.case === "deadline") {
    const value: Deadline = { ...first.timer.value };
    value.claimId = name;
    value.fireAt &&= { ...value.fireAt };
    fire.timer = { case: "deadline", value };
  } else {
    const value = { ...(first.timer.value as JobFire) };
    value.id = name;
    value.jitter &&= { ...value.jitter };
    value.timeout &&= { ...value.timeout };
    fire.timer = { case: "job", value };
  }
  return fire;
}
