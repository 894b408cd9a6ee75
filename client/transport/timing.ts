import { RECONNECT_TIMING, type ReconnectTiming } from "../../core/reconnect.js";

export { backoffMs } from "../../core/reconnect.js";

/** The client's fixed waits, gathered so that tests and an embedded scheduler can change them. */
export interface Timing extends ReconnectTiming {
  /** How long a unary call may take, unless its caller says otherwise. */
  callTimeoutMs: number;
  /** An RPC costs as much as a hundred acks, so a steady trickle of them is sent at this pace. With 0 none waits. */
  ackPaceMs: number;
  /** How long a worker starts one handler after another before it lets acks and extensions go out. */
  maxBusyMs: number;
  /** How long a closing subscription waits for the server: to drain its stream, and then to take its last acks. */
  lastAcksMs: number;
}

export const DEFAULT_TIMING: Timing = {
  ...RECONNECT_TIMING,
  callTimeoutMs: 30_000,
  ackPaceMs: 5,
  maxBusyMs: 10,
  lastAcksMs: 5_000,
};

/** Waits for the promise, but no longer than the span. */
export async function within(limitMs: number, promise: Promise<unknown>): Promise<void> {
  let cancel: (() => void) | undefined;
  const expired = new Promise<void>((resolve) => {
    cancel = after(Math.max(limitMs, 0), resolve);
  });
  await Promise.race([promise, expired]);
  cancel?.();
}

/** `setTimeout` for any span: Node runs a timer of over 24 days at once. Returns how to cancel it. */
export function after(spanMs: number, action: () => void): () => void {
  let timer: NodeJS.Timeout;
  const wait = (leftMs: number): void => {
    const stepMs = Math.min(leftMs, 2 ** 31 - 1);
    timer = setTimeout(() => (leftMs > stepMs ? wait(leftMs - stepMs) : action()), stepMs);
  };
  wait(spanMs);
  return () => clearTimeout(timer);
}
