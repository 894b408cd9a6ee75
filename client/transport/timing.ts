/** The client's fixed waits, gathered so that tests can shorten them. */
export interface Timing {
  /** How long a unary call may take, unless its caller says otherwise. */
  callTimeoutMs: number;
  /** How long a stream may say nothing. The server's heartbeat comes every 15 s. */
  silenceMs: number;
  firstRetryMs: number;
  longestRetryMs: number;
  /** How long a closing subscription waits for the server: to drain its stream, and then to take its last acks. */
  lastAcksMs: number;
}

export const DEFAULT_TIMING: Timing = {
  callTimeoutMs: 30_000,
  silenceMs: 40_000,
  firstRetryMs: 100,
  longestRetryMs: 5_000,
  lastAcksMs: 5_000,
};

/** Doubles with each failure. The jitter keeps clients that lost one server from returning in step. */
export function backoffMs(failures: number, timing: Timing): number {
  return Math.min(timing.firstRetryMs * 2 ** failures, timing.longestRetryMs) * (0.5 + Math.random() / 2);
}

/** Waits for the promise, but no longer than the span. */
export async function within(limitMs: number, promise: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const expired = new Promise((resolve) => {
    // Node runs a longer timer at once.
    timer = setTimeout(resolve, Math.min(Math.max(limitMs, 0), 2 ** 31 - 1));
  });
  await Promise.race([promise, expired]);
  clearTimeout(timer);
}
