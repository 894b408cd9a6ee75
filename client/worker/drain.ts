import { Code, ConnectError } from "@connectrpc/connect";
import { type Timing, within } from "../transport/timing.js";
import type { FirePool } from "./fire-pool.js";
import type { FireStream } from "./fire-stream.js";

/** Winds a subscription down. The stream stays open to the last, since closing it releases its fires. */
export async function drain(stream: FireStream, pool: FirePool, timeoutMs: number, timing: Timing): Promise<void> {
  const handlersEnded = within(timeoutMs, pool.finishHandlers()).then(() =>
    pool.abortHandlers(new ConnectError("the subscription was closed", Code.Canceled)),
  );
  const dealt = await stream.drain();
  // Until the server has stopped dealing, it would refill each slot that a hand-back frees.
  if (dealt) {
    pool.handBack();
    await within(timing.lastAcksMs, pool.arrived(dealt));
  }
  await handlersEnded;

  const giveUpAtMs = performance.now() + timing.lastAcksMs;
  const acksSent = (): Promise<void> => within(giveUpAtMs - performance.now(), pool.acker.idle());
  await acksSent();
  stream.close();
  pool.handBack();
  await acksSent();
  pool.acker.stop();
}
