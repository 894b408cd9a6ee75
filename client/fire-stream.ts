import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Fire } from "../gen/tocsin/v1/fire_pb.js";
import type { SubscribeRequest } from "../gen/tocsin/v1/fire_service_pb.js";
import type { Link } from "./link.js";
import { backoffMs } from "./timing.js";

/** Silence is counted in checks, not read off a clock, so a blocked event loop is not taken for a dead server. */
const CHECKS_PER_SILENCE = 4;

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
  #call = new AbortController();
  #live = false;

  constructor(link: Link, request: SubscribeRequest, events: StreamEvents) {
    this.#link = link;
    this.#request = request;
    this.#events = events;
  }

  get live(): boolean {
    return this.#live;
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

  /** Opens no further stream, but keeps one that is live. */
  retire(): void {
    this.#retired.abort();
    if (!this.#live) this.#call.abort();
  }

  close(): void {
    this.#retired.abort();
    this.#call.abort();
  }

  async #listen(): Promise<{ error: ConnectError; wasLive: boolean }> {
    const { fires, drop, timing } = this.#link;
    const call = new AbortController();
    this.#call = call;
    let error: ConnectError | undefined;
    let quietChecks = 0;
    const watchdog = setInterval(() => {
      if (++quietChecks <= CHECKS_PER_SILENCE) return;
      error = new ConnectError(`Tocsin has been silent for ${timing.silenceMs / 1000} s`, Code.Unavailable);
      call.abort();
      drop(error.rawMessage);
    }, timing.silenceMs / CHECKS_PER_SILENCE);
    try {
      for await (const message of fires.subscribe(this.#request, { signal: call.signal, timeoutMs: 0 })) {
        if (call.signal.aborted) break;
        quietChecks = 0;
        if (!this.#live) {
          this.#live = true;
          this.#events.live(call.signal);
        }
        this.#events.fires(message.fires);
      }
    } catch (reason) {
      error ??= ConnectError.from(reason);
    }
    const wasLive = this.#live;
    this.#live = false;
    clearInterval(watchdog);
    call.abort();
    return { error: error ?? new ConnectError("Tocsin ended the subscription's stream", Code.Unavailable), wasLive };
  }
}
