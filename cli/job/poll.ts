import { setTimeout as sleep } from "node:timers/promises";

const FIRST_PAUSE_MS = 20;
const MAX_PAUSE_MS = 1000;

/** Reads again, ever less often, until `isFinal`. Unlike a stream of the topic, it costs a busy server nothing. */
export async function pollUntil<T>(first: T, isFinal: (value: T) => boolean, read: () => Promise<T>): Promise<T> {
  let value = first;
  for (let pauseMs = FIRST_PAUSE_MS; !isFinal(value); pauseMs = Math.min(pauseMs * 2, MAX_PAUSE_MS)) {
    await sleep(pauseMs);
    value = await read();
  }
  return value;
}
