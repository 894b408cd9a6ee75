import type { Transport } from "@connectrpc/connect";

export const PING_INTERVAL_MS = 20_000;
export const PING_TIMEOUT_MS = 15_000;
export const READ_MAX_BYTES = 16 * 1024 * 1024;
/** Holds a stream's largest message. With HTTP/2's default of 64 KiB, each part of one waits for a round trip. */
export const WINDOW_BYTES = 2 * 1024 * 1024;

/** A transport, with a hold on the socket beneath it. */
export interface Connection {
  transport: Transport;
  /** Closes the socket and fails its calls as unavailable. The next call connects anew. */
  drop(why: string): void;
}
