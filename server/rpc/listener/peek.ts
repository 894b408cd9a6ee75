import type { Socket } from "node:net";

/** How an HTTP/2 client's preface starts. No HTTP/1.1 request does, since the method PRI is reserved. */
const HTTP2_START = Buffer.from("PRI ");
const SILENCE_LIMIT_MS = 60_000;

/**
 * Reads just enough to tell the HTTP version, puts it back and calls `handOver` with the socket paused.
 * The socket itself is handed over, not a wrapper, so that Node's parsers read it natively.
 */
export function peekHttpVersion(socket: Socket, handOver: (version: 1 | 2) => void): void {
  let seen: Buffer = Buffer.alloc(0);
  const silence = setTimeout(() => socket.destroy(), SILENCE_LIMIT_MS);
  const stopWaiting = () => clearTimeout(silence);

  function onData(chunk: Buffer): void {
    seen = seen.length === 0 ? chunk : Buffer.concat([seen, chunk]);
    if (seen.length < HTTP2_START.length) return;
    stopWaiting();
    socket.off("data", onData).off("close", stopWaiting).pause().unshift(seen);
    handOver(HTTP2_START.equals(seen.subarray(0, HTTP2_START.length)) ? 2 : 1);
  }

  socket.on("data", onData).on("close", stopWaiting);
}
