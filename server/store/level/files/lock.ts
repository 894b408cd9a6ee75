import { existsSync } from "node:fs";
import { mkdtemp, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { Level } from "level";

export const SCRATCH_PREFIX = "tocsin-scratch-";

/** Runs `work` with a new folder under `parent`, and removes the folder afterwards. */
export async function withScratchFolder<T>(parent: string, work: (scratch: string) => Promise<T>): Promise<T> {
  const scratch = await mkdtemp(join(parent, SCRATCH_PREFIX));
  try {
    return await work(scratch);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

export function isLockedError(error: unknown): boolean {
  return (error as { cause?: { code?: string } }).cause?.code === "LEVEL_LOCKED";
}

/**
 * Keeps other processes out of a LevelDB folder without opening its database. Node cannot take the kind of lock that
 * LevelDB uses, so an empty database under `scratchParent` takes it, through a link to the folder's lock file.
 */
export function withFolderLock<T>(folder: string, scratchParent: string, work: () => Promise<T>): Promise<T> {
  const lockFile = join(folder, "LOCK");
  // Nobody holds a lock file that is not there, and taking it would make one.
  if (!existsSync(lockFile)) return work();
  return withScratchFolder(scratchParent, async (scratch) => {
    await symlink(lockFile, join(scratch, "LOCK"));
    const holder = new Level(scratch);
    try {
      await holder.open().catch((error: unknown) => {
        // A folder that can only be read, such as a mounted snapshot, cannot be locked. It can still be inspected.
        if (isLockedError(error)) throw error;
      });
      return await work();
    } finally {
      await holder.close();
    }
  });
}
