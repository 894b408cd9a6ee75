import { stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { invalid, quote } from "../../core/errors.js";
import { checkOptionalId, checkRange } from "../../core/limits.js";
import type { Logger } from "../../core/logger.js";
import type { Engine } from "../engine/engine.js";
import { causeOf } from "../file-errors.js";
import { ChangeEvents } from "./change-events.js";
import { Folder, PROJECT_MARKER } from "./folder.js";
import { FolderEvents } from "./folder-events.js";
import { ScanLoop } from "./scan-loop.js";
import { MAX_POLL_MS, MIN_POLL_MS, type WatchTarget } from "./target.js";

export { parseWatchTarget, type WatchTarget } from "./target.js";

const SAFETY_RESCAN_MS = 30_000;
const FALLBACK_POLL_MS = 2000;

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
  const { topic, pollMs, logger } = options;
  const directory = resolve(options.directory);
  await checkOptions(options);

  const stop = new AbortController();
  const { signal } = stop;
  const events = new ChangeEvents((error) => {
    const isOutOfWatches = (error as NodeJS.ErrnoException).code === "ENOSPC";
    const cause = isOutOfWatches ? "out of inotify watches: raise fs.inotify.max_user_watches" : causeOf(error);
    logger.warn({ directory, cause, pollMs: FALLBACK_POLL_MS }, "no change events; polling instead");
  });
  if (pollMs !== undefined) events.close();
  const loop = new ScanLoop({
    async scan(isRescan) {
      for (const folder of folders) await folder.scan(isRescan);
    },
    rescanMs: () => pollMs ?? (events.isOn ? SAFETY_RESCAN_MS : FALLBACK_POLL_MS),
    onFailure: (error) => logger.error({ directory, cause: causeOf(error) }, "cannot arm a watched folder; retrying"),
    signal,
  });
  // Either may come to hold runs at any time, so both are watched from the start.
  const folders = [directory, join(directory, PROJECT_MARKER, "flow", "runs")].map((path) => {
    const folderEvents = new FolderEvents(events, path, directory, () => loop.wake());
    return new Folder(engine, { path, isNamed: path === directory, topic, events: folderEvents, logger, signal });
  });

  const halt = () => {
    stop.abort(options.signal?.reason);
    events.close();
  };
  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", halt);
  await loop.scan(true).finally(() => options.signal?.removeEventListener("abort", halt));
  logger.info({ directory, topic }, "watching");
  const running = loop.run();
  return {
    async close() {
      halt();
      await running;
    },
  };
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

async function checkOptions({ directory, topic, pollMs }: WatchOptions): Promise<void> {
  checkOptionalId("topic", topic);
  if (pollMs !== undefined) checkRange("pollMs", pollMs, MIN_POLL_MS, MAX_POLL_MS);
  const stats = await stat(directory).catch(() => undefined);
  if (stats && !stats.isDirectory()) {
    throw invalid(`cannot watch ${quote(directory)}: it is not a directory; name the folder that holds it`);
  }
}
