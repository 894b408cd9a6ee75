import { mkdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { Level } from "level";
import { MemoryLevel } from "memory-level";
import { TocsinError } from "../../../core/errors.js";
import { type Logger, silentLogger } from "../../../core/logger.js";
import type { Store, SyncListener } from "../../engine/store.js";
import { DAMAGE_REMEDY, inspectFolder } from "./files/inspect.js";
import { isLockedError, withFolderLock } from "./files/lock.js";
import { cannotOpen } from "./format.js";
import { LevelStore } from "./level-store.js";

export interface StoreOptions {
  /** Hears of failed writes and unreadable records. Default: silent. */
  readonly logger?: Logger | undefined;
  readonly onSync?: SyncListener | undefined;
  /** Go on with what can be read of damaged files, and keep a copy of them. Default: refuse to open. */
  readonly acceptDataLoss?: boolean | undefined;
}

/** Four times LevelDB's default: a burst is compacted less often, and the log to replay at start stays short. */
const WRITE_BUFFER_BYTES = 16 * 1024 * 1024;

const openHere = new Set<string>();

/** Opens the store in a directory, which is made if need be, once its files prove sound. Fails with `failed_precondition`. */
export async function openLevelStore(directory: string, options: StoreOptions = {}): Promise<Store> {
  // Absolute, so that reopening finds it even if the process has changed directory.
  const location = resolve(directory);
  // A lock belongs to its process, so a second try from here would not be stopped by it, and would give it up.
  if (openHere.has(location)) throw cannotOpen(location, { code: "LEVEL_LOCKED" });
  const { logger = silentLogger, acceptDataLoss = false } = options;
  // Tables never change, and a full disk has the store reopened every second: each is read only once.
  const soundTables = new Set<string>();
  try {
    await mkdir(location, { recursive: true, mode: 0o700 });
    if (acceptDataLoss) await salvageIfDamaged(location, logger);
    await refuseDamage(location, soundTables);
  } catch (error) {
    throw error instanceof TocsinError ? error : cannotOpen(location, error);
  }
  const db = new Level(location, { writeBufferSize: WRITE_BUFFER_BYTES });
  db.on("open", () => openHere.add(location)).on("closed", () => openHere.delete(location));
  return LevelStore.open(db, location, logger, options.onSync, () => refuseDamage(location, soundTables));
}

async function refuseDamage(location: string, soundTables: Set<string>): Promise<void> {
  const inspect = async (): Promise<string[]> => (await inspectFolder(location, soundTables)).damage;
  const suspected = await inspect();
  if (suspected.length === 0) return;
  // It may only be that another process is writing. Where no lock can be tried, the first finding stands.
  const damage = await withFolderLock(location, tmpdir(), inspect).catch((error: unknown) => {
    if (isLockedError(error)) throw error;
    return suspected;
  });
  if (damage.length === 0) return;
  const more = damage.length > 1 ? `, and "tocsin check" lists ${damage.length - 1} more` : "";
  throw new TocsinError(
    "failed_precondition",
    `the store at ${JSON.stringify(location)} is damaged, and was left as it is: ${damage[0]}${more}. ${DAMAGE_REMEDY}`,
  );
}

function salvageIfDamaged(location: string, logger: Logger): Promise<void> {
  return withFolderLock(location, location, async () => {
    const { damage } = await inspectFolder(location);
    if (damage.length === 0) {
      logger.warn({}, "The store is not damaged. Stop accepting data loss, or later damage will not stop a start");
      return;
    }
    const { salvage } = await import("./salvage.js");
    const copy = await salvage(location, logger);
    logger.error({ damage, copy }, "Accepted a loss of data: rebuilt the store from what could be read of it");
  });
}

/** The same store without a disk: it forgets everything when the process ends. */
export function openMemoryStore(options: StoreOptions = {}): Promise<Store> {
  const db = new MemoryLevel({ storeEncoding: "utf8" });
  return LevelStore.open(db, "memory", options.logger ?? silentLogger, options.onSync);
}
