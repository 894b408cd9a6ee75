import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import { Waiters } from "../../core/waiters.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import type { HeldFire, SubscribeRequest } from "../../gen/tocsin/v1/fire_service_pb.js";
import { backoffMs, within } from "../transport/timing.js";
import type { Link } from "./link.js";

/** Silence is counted in checks, not read off a clock, so a blocked event loop is not taken for a dead server. */
const CHECKS_PER_SILENCE = 4;
/** How long closing waits for a stream that is being opened, since the server may have dealt it fires already. */
const OPENING_MS = 1_000;

export interface StreamEvents {
  /** A stream is live, until the signal aborts. */
  live(ended: AbortSignal): void;
  fires(fires: Fire[]): void;
  /** A stream broke or could not be opened. */
  broken(error: ConnectError): void;
}

/** Keeps a Subscribe stream open, by opening another whenever it breaks. */
export class FireStream {
  readonly #link: Link;
  readonly #request: SubscribeRequest;
  readonly #events: StreamEvents;
  readonly #retired = new AbortController();
  readonly #opened = new Waiters(() => !this.#opening);
  #call = new AbortController();
  #opening = false;
  #live = false;
  #subscriptionId = "";

  constructor(link: Link, request: SubscribeRequest, events: StreamEvents) {
    this.#link = link;
    this.#request = request;
    this.#events = events;
  }

  /** Resolves once retired and disconnected. Rejects if the server finds the request invalid. */
  async run(): Promise<void> {
    const { signal } = this.#retired;
    const { timing } = this.#link;
    for (let failures = 0; !signal.aborted; failures++) {
      const startMs = performance.now();
      const { error, wasLive } = await this.#listen();
      if (signal.aborted) return;
      if (error.code === Code.InvalidArgument && !wasLive) throw error;
      this.#events.broken(error);
      // A server that accepts streams only to end them is not hammered.
      if (wasLive && performance.now() - startMs > timing.firstRetryMs * 10) failures = 0;
      await sleep(backoffMs(failures, timing), 0, { signal }).catch(() => {});
    }
  }

  /**
   * Opens no further stream, and asks the server to send nothing more on one that is live.
   * Resolves to the fires that the server has dealt it, or to nothing if the server did not agree.
   */
  async drain(): Promise<HeldFire[] | undefined> {
    const { fires, timing } = this.#link;
    this.#retired.abort();
    if (this.#opening) await within(OPENING_MS, this.#opened.wait());
    if (!this.#live) return void this.#call.abort();
    const options = { signal: this.#call.signal, timeoutMs: timing.lastAcksMs };
    return fires.drain({ subscriptionId: this.#subscriptionId }, options).then(
      (response) => response.fires,
      () => undefined,
    );
  }

  close(): void {
    this.#retired.abort();
    this.#call.abort();
  }

  #setLive(live: boolean): void {
    this.#live = live;
    this.#opening = false;
    this.#opened.check();
  }

  async #listen(): Promise<{ error: ConnectError; wasLive: boolean }> {
    const { fires, drop, timing } = this.#link;
    const call = new AbortController();
    this.#call = call;
    this.#opening = true;
    this.#subscriptionId = randomUUID();
    const request = { ...this.#request, subscriptionId: this.#subscriptionId };
    let error: ConnectError | undefined;
    let quietChecks = 0;
    const watchdog = setInterval(() => {
      if (++quietChecks <= CHECKS_PER_SILENCE) return;
      error = new ConnectError(`Tocsin has been silent for ${timing.silenceMs / 1000} s`, Code.Unavailable);
      call.abort();
      drop(error.rawMessage);
    }, timing.silenceMs / CHECKS_PER_SILENCE);
    try {
      for await (const message of fires.subscribe(request, { signal: call.signal, timeoutMs: 0 })) {
        if (call.signal.aborted) break;
        quietChecks = 0;
        if (!this.#live) {
          this.#setLive(true);
          this.#events.live(call.signal);
        }
        this.#events.fires(message.fires);
      }
    } catch (reason) {
      error ??= ConnectError.from(reason);
    }
    const wasLive = this.#live;
    this.#setLive(false);
    clearInterval(watchdog);
    call.abort();
    return { error: error ?? new ConnectError("Tocsin ended the subscription's stream", Code.Unavailable), wasLive };
  }
}
