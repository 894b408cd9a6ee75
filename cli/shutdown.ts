import type { Logger } from "../core/logger.js";

const STOP_SIGNALS = ["SIGTERM", "SIGINT"] as const;
/** Longer than the time that a stopped Flow command gets before it is killed. */
const LINGER_MS = 3000;

/** Resolves at the first stop signal. Later ones are ignored, since npm and a terminal may both send one. */
export function stopRequested(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    for (const signal of STOP_SIGNALS) process.on(signal, resolve);
  });
}

/** Starts a service, and closes it at the first stop signal. A start that gives up on that signal is no failure. */
export async function runUntilStopped(
  logger: Logger,
  start: (signal: AbortSignal) => Promise<{ close(): Promise<void> }>,
): Promise<void> {
  const stopping = stopRequested();
  const stop = new AbortController();
  void stopping.then(() => stop.abort());
  const service = await start(stop.signal).catch((error: unknown) => {
    if (!stop.signal.aborted || error !== stop.signal.reason) throw error;
  });
  if (!service) return;
  logger.info({ signal: await stopping }, "stopping");
  await service.close();
}

/** A call into Flow or a resolver that never returns, or a handle that it left open, must not keep the process from ending. */
export function exitSoon(): void {
  setTimeout(() => process.exit(), LINGER_MS).unref();
}

/** Listens for SIGHUP from its creation, so that one during the start neither ends the process nor is lost. */
export class Reloads {
  #reload: (() => Promise<void>) | undefined;
  #running: Promise<void> | undefined;
  #isRequested = false;

  constructor() {
    process.on("SIGHUP", () => {
      this.#isRequested = true;
      this.#next();
    });
  }

  /** Reloads run one at a time. One that rejects must have changed nothing. */
  start(logger: Logger, reload: () => Promise<void>): void {
    this.#reload = () =>
      reload().then(
        () => logger.info({}, "reloaded"),
        (error: Error) => logger.error({ problem: error.message }, "not reloaded; the previous file stays in use"),
      );
    this.#next();
  }

  async stop(): Promise<void> {
    this.#reload = undefined;
    await this.#running;
  }

  #next(): void {
    if (!this.#isRequested || !this.#reload || this.#running) return;
    this.#isRequested = false;
    this.#running = this.#reload().then(() => {
      this.#running = undefined;
      this.#next();
    });
  }
}
