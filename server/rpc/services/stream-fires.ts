import type { FireStream } from "../../engine/delivery/fire-stream.js";
import type { FireRecord } from "../../engine/records.js";
import { approximateBytes } from "../../engine/sizes.js";
import { ByteBudget } from "../messages/byte-budget.js";

export const HEARTBEAT_MS = 15_000;

/** The messages of a Subscribe or Watch stream: an empty one first and when it is quiet, and none over 1 MiB. */
export async function* streamFires<Message>(
  stream: FireStream,
  toMessage: (fires: FireRecord[]) => Message,
  signal: AbortSignal,
  live?: Promise<void>,
): AsyncGenerator<Message> {
  // The generator may be stuck in a write, so the abort itself has to close the stream.
  const close = () => stream.close();
  signal.addEventListener("abort", close);
  try {
    await live;
    if (signal.aborted) return;
    yield toMessage([]);
    for (let fires = await stream.next(HEARTBEAT_MS); fires; fires = await stream.next(HEARTBEAT_MS)) {
      let sent = 0;
      do {
        const part = new ByteBudget().fit(fires, approximateBytes, sent);
        sent += part.length;
        yield toMessage(part);
      } while (sent < fires.length);
    }
  } finally {
    signal.removeEventListener("abort", close);
    close();
  }
}
