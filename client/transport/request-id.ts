import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";
import { backoffMs, type Timing } from "./timing.js";

const MAX_TRIES = 5;
/** After these, the server may or may not have done what was asked. */
const UNANSWERED = [Code.Unavailable, Code.DeadlineExceeded, Code.Canceled];

type Call<Request, Response> = (request: Request, options?: CallOptions) => Promise<Response>;

/**
 * Makes a call that starts work count once. It gets a request id if it has none, and while the server is unavailable
 * it is sent again under that id, so a lost answer is fetched rather than the work doubled. If no answer comes, the
 * error gives the id, for the caller's own repeat.
 */
export function withRequestId<Request extends { requestId?: string }, Response>(
  call: Call<Request, Response>,
  timing: Timing,
): Call<Request, Response> {
  return async (request, options) => {
    const requestId = request?.requestId || randomUUID();
    const timeoutMs = options?.timeoutMs ?? timing.callTimeoutMs;
    const endMs = timeoutMs > 0 ? performance.now() + timeoutMs : Number.POSITIVE_INFINITY;
    for (let failures = 0; ; failures++) {
      const leftMs = timeoutMs > 0 ? Math.max(Math.ceil(endMs - performance.now()), 1) : 0;
      try {
        return await call({ ...request, requestId }, { ...options, timeoutMs: leftMs });
      } catch (reason) {
        const error = ConnectError.from(reason);
        const closedMeanwhile = failures > 0 && error.code === Code.FailedPrecondition;
        if (!UNANSWERED.includes(error.code) && !closedMeanwhile) throw error;
        const pauseMs = backoffMs(failures, timing);
        const mayTryAgain = failures + 1 < MAX_TRIES && performance.now() + pauseMs < endMs;
        if (error.code !== Code.Unavailable || !mayTryAgain) throw naming(requestId, error);
        // An abort ends the pause, and then fails the next try.
        await sleep(pauseMs, 0, { signal: options?.signal }).catch(() => {});
      }
    }
  };
}

function naming(requestId: string, { rawMessage, code, metadata, cause }: ConnectError): ConnectError {
  const message = `${rawMessage}; it may have started, so repeat it only with requestId ${JSON.stringify(requestId)}`;
  return new ConnectError(message, code, metadata, undefined, cause);
}
