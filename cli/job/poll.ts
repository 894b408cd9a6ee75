import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "../connection.js";

const FIRST_PAUSE_MS = 20;
const MAX_PAUSE_MS = 1000;

/**
 * Reads again, ever less often, until `isFinal`. Unlike a stream of the topic, it costs a busy server nothing.
 * The work goes on through an outage, so the wait does too, for as long as one call may take.
 */
export async function pollUntil<T>(
  first: T,
  isFinal: (value: T) => boolean,
  read: () => Promise<T>,
  { timeoutMs }: Call,
): Promise<T> {
  const { Code, ConnectError } = await import("@connectrpc/connect");
  let value = first;
  let answeredAtMs = performance.now();
  for (let pauseMs = FIRST_PAUSE_MS; !isFinal(value); pauseMs = Math.min(pauseMs * 2, MAX_PAUSE_MS)) {
    await sleep(pauseMs);
    try {
      value = await read();
      answeredAtMs = performance.now();
    } catch (error) {
      if (ConnectError.from(error).code !== Code.Unavailable || performance.now() - answeredAtMs > timeoutMs)
        throw error;
    }
  }
  return value;
}
