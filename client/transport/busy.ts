import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import { BUSY } from "../../core/errors.js";
import { backoffMs, type Timing } from "./timing.js";

/** A busy server has answered, so by default a call waits for room this many times as long as for an answer. */
const TIMEOUTS_OF_PATIENCE = 10;

/** Whether the server had no room for the request, and changed nothing. */
export function isBusy(error: unknown): boolean {
  return error instanceof ConnectError && error.code === Code.ResourceExhausted && error.rawMessage.startsWith(BUSY);
}

/** Repeats a call while the server is busy. A timeout that the caller gave covers all tries. With 0 there is none. */
export async function whileBusy<T>(
  call: (timeoutMs: number) => Promise<T>,
  timing: Timing,
  signal: AbortSignal | undefined,
  givenTimeoutMs: number | undefined,
): Promise<T> {
  const patienceMs = givenTimeoutMs ?? timing.callTimeoutMs * TIMEOUTS_OF_PATIENCE;
  const endMs = patienceMs > 0 ? performance.now() + patienceMs : Number.POSITIVE_INFINITY;
  let timeoutMs = givenTimeoutMs ?? timing.callTimeoutMs;
  for (let failures = 0; ; failures++) {
    try {
      return await call(timeoutMs);
    } catch (error) {
      const waitMs = backoffMs(failures, timing);
      if (!isBusy(error) || performance.now() + waitMs >= endMs) throw error;
      await sleep(waitMs, undefined, { signal }).catch(() => {
        throw ConnectError.from(signal?.reason, Code.Canceled);
      });
      if (givenTimeoutMs && givenTimeoutMs > 0) timeoutMs = Math.max(Math.ceil(endMs - performance.now()), 1);
    }
  }
}
