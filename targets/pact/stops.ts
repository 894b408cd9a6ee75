// The two ways in which making a command stops short, and a bound on the host's own functions.

import { ConnectError } from "@connectrpc/connect";
import { formatDuration } from "../../core/schedule/duration.js";

/** The command will not be made, and the fire fails with this reason. */
export class Refuse extends Error {
  /** Only a person's order can lift it. */
  readonly needsOrder: boolean;

  constructor(reason: string, needsOrder = false) {
    super(reason);
    this.needsOrder = needsOrder;
  }
}

/** Nothing can be decided now, as when the node is down. The fire is handed back. */
export class Wait extends Error {}

/** A hook, a vault or a resolver that never answers must not hold its fire, or the executor's close, for ever. */
export async function bounded<T>(
  what: string,
  timeoutMs: number,
  signal: AbortSignal,
  work: () => T | Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  let cancel = (): void => {};
  const stopped = new Promise<never>((_, reject) => {
    const onAbort = (): void => reject(signal.reason);
    const timer = setTimeout(
      () => reject(new Error(`${what} did not answer in ${formatDuration(timeoutMs)}`)),
      timeoutMs,
    );
    signal.addEventListener("abort", onAbort);
    cancel = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", onAbort);
    };
  });
  try {
    return await Promise.race([stopped, (async () => work())()]);
  } finally {
    cancel();
  }
}

export function messageOf(error: unknown): string {
  return error instanceof ConnectError ? error.rawMessage : error instanceof Error ? error.message : String(error);
}
