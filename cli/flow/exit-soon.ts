/** Longer than the time that a stopped Flow command gets before it is killed. */
const LINGER_MS = 3000;

/** A call into Flow that never returns, or a handle that it left open, must not keep the process from ending. */
export function exitSoon(): void {
  setTimeout(() => process.exit(), LINGER_MS).unref();
}
