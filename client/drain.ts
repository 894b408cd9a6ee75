import { Code, ConnectError } from "@connectrpc/connect";
import type { FirePool } from "./fire-pool.js";
import type { FireStream } from "./fire-stream.js";
import { type Timing, within } from "./timing.js";

/** How long unstarted fires are handed back before the stream is closed regardless. */
const HAND_BACK_MS = 1_000;
/** The least time without a delivery after which none is taken to be in transit. */
const QUIET_MS = 50;

/** Winds a subscription down. The stream stays open to the last, since closing it releases its fires. */
export async function drain(stream: FireStream, pool: FirePool, timeoutMs: number, timing: Timing): Promise<void> {
  stream.retire();
  await within(timeoutMs, pool.finishHandlers());
  pool.abortHandlers(new ConnectError("the subscription was closed", Code.Canceled));

  const giveUpAtMs = performance.now() + timing.lastAcksMs;
  const acksSent = (): Promise<void> => within(giveUpAtMs - performance.now(), pool.acker.idle());
  // The server refills each slot that an ack frees. Fires go back with a delay that outlasts the stream, so that
  // none comes here twice, and this repeats until no more arrive.
  const closeAtMs = performance.now() + HAND_BACK_MS;
  while (stream.live && performance.now() < closeAtMs) {
    pool.handBackQueued(Math.ceil(closeAtMs - performance.now()) + QUIET_MS);
    await acksSent();
    await within(Math.min(Math.max(QUIET_MS, 3 * pool.acker.roundTripMs), HAND_BACK_MS), pool.unstarted());
    if (!pool.hasUnstarted) break;
  }
  stream.close();
  pool.handBackQueued(0);
  await acksSent();
  pool.acker.stop();
}
