// A watch keeps the store in line with the bundle files and Flow runs in a directory. All of its work is done by
// scans, one at a time. A scan (folder.ts) compares files with what it last saw, reads those that differ (files.ts),
// arms them, and cancels the runs that have gone (engine/watched-sources.ts). The system's change events (events.ts)
// only say which names to scan soon. Events can be lost, so a rescan of every name comes at intervals, and polling is
// nothing but rescans. This file decides when to scan.

import { stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { invalid, quote } from "../../core/errors.js";
import { checkOptionalId, checkRange } from "../../core/limits.js";
import type { Logger } from "../../core/logger.js";
import type { Engine } from "../engine/engine.js";
import { causeOf } from "../file-errors.js";
import { ChangeEvents } from "./events.js";
import { Folder, PROJECT_MARKER } from "./folder.js";
import { MAX_POLL_MS, MIN_POLL_MS, type WatchTarget } from "./target.js";

export { parseWatchTarget, type WatchTarget } from "./target.js";

const SAFETY_RESCAN_MS = 30_000;
const FALLBACK_POLL_MS = 2000;
/** Lets a burst of events, and a file that is being written, come to an end. */
const DEBOUNCE_MS = 25;
const RETRY_MS = 1000;

export interface WatchOptions extends WatchTarget {
  /** Scan at this interval, and ask the system for no events. Default: events, and a rescan every 30 s. */
  readonly pollMs?: number | undefined;
  readonly logger: Logger;
  /** Gives up the first scan, which otherwise waits for as long as the store is out. */
  readonly signal?: AbortSignal | undefined;
}

export interface DirectoryWatch {
  /** Waits for a scan that is under way. Call it before the engine closes. */
  close(): Promise<void>;
}

/** Arms what is in a Flow project, a runs folder or a folder of bundles. Resolves once the first scan is armed. */
export async function watchDirectory(engine: Engine, options: WatchOptions): Promise<DirectoryWatch> {
  const { directory, topic, pollMs, signal } = options;
  checkOptionalId("topic", topic);
  if (pollMs !== undefined) checkRange("pollMs", pollMs, MIN_POLL_MS, MAX_POLL_MS);
  const stats = await stat(directory).catch(() => undefined);
  if (stats && !stats.isDirectory()) {
    throw invalid(`cannot watch ${quote(directory)}: it is not a directory; name the folder that holds it`);
  }
  signal?.throwIfAborted();
  const watcher = new Watcher(engine, { ...options, directory: resolve(directory) });
  await watcher.start();
  return watcher;
}

/** Starts a watch for each target, in turn. If one cannot start, none is left running. */
export async function watchDirectories(
  engine: Engine,
  targets: readonly WatchTarget[],
  options: Omit<WatchOptions, keyof WatchTarget>,
): Promise<DirectoryWatch> {
  const watches: DirectoryWatch[] = [];
  async function close(): Promise<void> {
    await Promise.all(watches.map((watch) => watch.close()));
  }
  try {
    for (const target of targets) watches.push(await watchDirectory(engine, { ...options, ...target }));
  } catch (error) {
    await close();
    throw error;
  }
  return { close };
}

/** Scans one directory: soon after an event, in full at intervals, and again after a failure. */
export class Watcher implements DirectoryWatch {
  readonly #options: WatchOptions;
  readonly #events: ChangeEvents;
  readonly #folders: Folder[];
  readonly #stop = new AbortController();
  #running: Promise<void> | undefined;
  #endSleep: (() => void) | undefined;
  /** Whether it is only waiting for the next rescan. Events cut no other sleep short. */
  #isIdle = false;

  constructor(engine: Engine, options: WatchOptions) {
    const { directory, topic, pollMs, logger } = options;
    this.#options = options;
    this.#events = new ChangeEvents((cause) => {
      logger.warn({ directory, cause, pollMs: FALLBACK_POLL_MS }, "no change events; polling instead");
    });
    if (pollMs !== undefined) this.#events.close();
    const onDirty = () => this.#isIdle && this.#endSleep?.();
    const shared = { engine, directory, topic, logger, onDirty, events: this.#events, signal: this.#stop.signal };
    // Either may come to hold runs at any time, so both are watched from the start.
    const paths = [directory, join(directory, PROJECT_MARKER, "flow", "runs")];
    this.#folders = paths.map((path) => new Folder({ ...shared, path }));
  }

  async start(): Promise<void> {
    const { directory, topic, logger, signal } = this.#options;
    const giveUp = () => void this.close(signal?.reason);
    signal?.addEventListener("abort", giveUp);
    await this.scan(true).finally(() => signal?.removeEventListener("abort", giveUp));
    logger.info({ directory, topic }, "watching");
    this.#running = this.#run();
  }

  async close(reason?: unknown): Promise<void> {
    this.#stop.abort(reason);
    this.#events.close();
    this.#endSleep?.();
    await this.#running;
  }

  /** Repeats the scan until the store has taken it. Rejects only when the watch is closed. */
  async scan(isRescan: boolean): Promise<void> {
    const { directory, logger } = this.#options;
    const { signal } = this.#stop;
    for (let isRetry = false; ; isRetry = true) {
      signal.throwIfAborted();
      try {
        // A scan that failed has used up the names that events gave it, so a retry looks at everything.
        for (const folder of this.#folders) await folder.scan(isRescan || isRetry);
        return;
      } catch (error) {
        signal.throwIfAborted();
        if (!isRetry) logger.error({ directory, cause: causeOf(error) }, "cannot arm a watched folder; retrying");
      }
      await this.#sleep(Math.min(RETRY_MS, this.#rescanMs()));
    }
  }

  async #run(): Promise<void> {
    const isDirty = () => this.#folders.some((folder) => folder.isDirty);
    // Files change in real time, whatever clock the engine has.
    let rescannedAtMs = performance.now();
    const untilRescanMs = () => rescannedAtMs + this.#rescanMs() - performance.now();
    while (!this.#stop.signal.aborted) {
      this.#isIdle = !isDirty();
      if (this.#isIdle) await this.#sleep(untilRescanMs());
      this.#isIdle = false;
      if (isDirty()) await this.#sleep(DEBOUNCE_MS);
      const isRescan = untilRescanMs() <= 0;
      await this.scan(isRescan).catch(() => {});
      if (isRescan) rescannedAtMs = performance.now();
    }
  }

  #rescanMs(): number {
    return this.#options.pollMs ?? (this.#events.isOn ? SAFETY_RESCAN_MS : FALLBACK_POLL_MS);
  }

  async #sleep(ms: number): Promise<void> {
    if (this.#stop.signal.aborted) return;
    let timeout: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#endSleep = resolve;
      timeout = setTimeout(resolve, Math.max(1, Math.ceil(ms)));
    });
    clearTimeout(timeout);
  }
}
