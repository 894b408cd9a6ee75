import type { Logger } from "../../core/logger.js";
import type { Engine } from "../../server/engine/engine.js";
import { type DirectoryWatch, watchDirectories } from "../../server/watch/index.js";
import type { ServeFlags } from "../serve.js";

type WatchFlags = Pick<ServeFlags, "watch" | "watchPoll">;

/** The watches of `--watch`. */
export class Watches {
  readonly #flags: WatchFlags;
  readonly #logger: Logger;
  readonly #stop = new AbortController();
  #open: DirectoryWatch | undefined;

  constructor(flags: WatchFlags, logger: Logger, stopping: Promise<unknown>) {
    this.#flags = flags;
    this.#logger = logger;
    void stopping.then(() => this.#stop.abort());
  }

  /** Resolves once every first scan is armed. */
  async start(engine: Engine): Promise<void> {
    const options = { pollMs: this.#flags.watchPoll, logger: this.#logger, signal: this.#stop.signal };
    this.#open = await watchDirectories(engine, this.#flags.watch ?? [], options);
  }

  /** Whether `start` rejected with this only because the server was asked to stop. */
  isInterruption(error: unknown): boolean {
    return this.#stop.signal.aborted && error === this.#stop.signal.reason;
  }

  async close(): Promise<void> {
    await this.#open?.close();
  }
}
