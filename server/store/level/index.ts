import { mkdir } from "node:fs/promises";
import { resolve } from "node:path";
import { Level } from "level";
import { MemoryLevel } from "memory-level";
import { type Logger, silentLogger } from "../../engine/logger.js";
import type { Store, SyncListener } from "../../engine/store.js";
import { cannotOpen } from "./format.js";
import { LevelStore } from "./level-store.js";

export interface StoreOptions {
  /** Hears of failed writes and unreadable records. Default: silent. */
  readonly logger?: Logger | undefined;
  readonly onSync?: SyncListener | undefined;
}

/** Four times LevelDB's default: a burst is compacted less often, and the log to replay at start stays short. */
const WRITE_BUFFER_BYTES = 16 * 1024 * 1024;

/** Opens the store in a directory, which is made if need be. Fails with `failed_precondition`. */
export async function openLevelStore(directory: string, options: StoreOptions = {}): Promise<Store> {
  // Absolute, so that reopening finds it even if the process has changed directory.
  const location = resolve(directory);
  try {
    await mkdir(location, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw cannotOpen(location, error);
  }
  const db = new Level(location, { writeBufferSize: WRITE_BUFFER_BYTES });
  return LevelStore.open(db, location, options.logger ?? silentLogger, options.onSync);
}

/** The same store without a disk: it forgets everything when the process ends. */
export function openMemoryStore(options: StoreOptions = {}): Promise<Store> {
  const db = new MemoryLevel({ storeEncoding: "utf8" });
  return LevelStore.open(db, "memory", options.logger ?? silentLogger, options.onSync);
}
