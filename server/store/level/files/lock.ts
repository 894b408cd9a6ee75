import { access, constants, mkdtemp, rm, symlink } from "node:fs/promises";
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
export async function withFolderLock<T>(folder: string, scratchParent: string, work: () => Promise<T>): Promise<T> {
  const lockFile = join(folder, "LOCK");
  // Nobody holds a lock file that is not there. One that can only be read, as in a mounted snapshot, cannot be taken.
  const canLock = await access(lockFile, constants.W_OK).then(
    () => true,
    () => false,
  );
  if (!canLock) return work();
  return withScratchFolder(scratchParent, async (scratch) => {
    await symlink(lockFile, join(scratch, "LOCK"));
    const holder = new Level(scratch);
    try {
      await holder.open();
      return await work();
    } finally {
      await holder.close();
    }
  });
}
