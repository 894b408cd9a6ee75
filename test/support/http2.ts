// For tests that speak HTTP/2 themselves.
import { setImmediate as nextTurn } from "node:timers/promises";
import { onTestFinished } from "vitest";

/**
 * Resets streams, or ends sessions, in a turn of the event loop of its own.
 *
 * Node runs a stream's listeners, and the promises that wait on them, while nghttp2 is still reading that stream.
 * A reset from there can free the stream under nghttp2, which corrupts the heap and aborts the process some time
 * later (https://github.com/nodejs/node/issues/64113).
 */
export async function betweenReads(reset) {
  await nextTurn();
  reset();
}

/** Returns the session, which ends with the test. */
export function untilTestEnds(session) {
  onTestFinished(() => betweenReads(() => session.destroy()));
  return session;
}
