import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import { BUSY } from "../../core/errors.js";
import { backoffMs, type Timing } from "./timing.js";

/** A busy server has answered, so by default a call waits for room this many times as long as for an answer. */
const TIMEOUTS_OF_PATIENCE = 10;
/** The server runs larger requests one at a time. They are repeated so too, since each refusal costs a whole upload. */
const LARGE_BYTES = 2 * 1024 * 1024;
/** A proxy that replaces a connection refuses a call once. One that goes on refusing is an outage. */
const MAX_REFUSED_STREAMS = 2;

/** Whether the server had no room for the request, and changed nothing. */
export function isBusy(error: unknown): boolean {
  return error instanceof ConnectError && error.code === Code.ResourceExhausted && error.rawMessage.startsWith(BUSY);
}

/** With this code, HTTP/2 promises that the peer has not acted on the request. Node gives it only in the message. */
function isRefusedStream(error: unknown): boolean {
  return error instanceof ConnectError && error.cause instanceof Error && /REFUSED_STREAM/.test(error.cause.message);
}

export interface Repeatable<T> {
  send(timeoutMs: number): Promise<T>;
  /** The size of the encoded request. It is asked for only after a refusal. */
  measure(): number;
  signal: AbortSignal | undefined;
  /** The caller's own, which covers all tries. With 0 there is none. */
  timeoutMs: number | undefined;
}

/** Repeats one client's calls while the server is busy, and those that a proxy has refused unread. */
export class BusyRetries {
  readonly #timing: Timing;
  #isRepeatingLarge = false;

  constructor(timing: Timing) {
    this.#timing = timing;
  }

  async run<T>({ send, measure, signal, timeoutMs }: Repeatable<T>): Promise<T> {
    const { callTimeoutMs } = this.#timing;
    const patienceMs = timeoutMs ?? callTimeoutMs * TIMEOUTS_OF_PATIENCE;
    const endMs = patienceMs > 0 ? performance.now() + patienceMs : Number.POSITIVE_INFINITY;
    let isLarge: boolean | undefined;
    let tryMs = timeoutMs ?? callTimeoutMs;
    for (let failures = 0, refusedStreams = 0; ; failures++) {
      let refusal: unknown;
      if (isLarge) this.#isRepeatingLarge = true;
      try {
        return await send(tryMs);
      } catch (error) {
        if (isRefusedStream(error) ? ++refusedStreams > MAX_REFUSED_STREAMS : !isBusy(error)) throw error;
        refusal = error;
      } finally {
        if (isLarge) this.#isRepeatingLarge = false;
      }
      isLarge ??= measure() > LARGE_BYTES;
      let waitMs = backoffMs(failures, this.#timing);
      do {
        if (performance.now() + waitMs >= endMs) throw refusal;
        await sleep(waitMs, undefined, { signal }).catch(() => {
          throw ConnectError.from(signal?.reason, Code.Canceled);
        });
        waitMs = this.#timing.firstRetryMs;
      } while (isLarge && this.#isRepeatingLarge);
      if (timeoutMs && timeoutMs > 0) tryMs = Math.max(Math.ceil(endMs - performance.now()), 1);
    }
  }
}
