import { createHash } from "node:crypto";
import { realpath, stat } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { getSystemErrorMap } from "node:util";

/** Where a folder is or, while it is missing, where it would be. */
export interface Place {
  readonly exists: boolean;
  /** With every link resolved. */
  readonly realPath: string;
  /** The file system's number. It tells a folder that was emptied from a volume that was unmounted. */
  readonly device: string;
  /** Differs once another folder has taken the path. */
  readonly stamp: string;
}

export async function locate(folder: string): Promise<Place> {
  for (let path = folder; ; path = dirname(path)) {
    try {
      const stats = await stat(path, { bigint: true });
      const realPath = join(await realpath(path), relative(path, folder));
      const exists = path === folder && stats.isDirectory();
      return { exists, realPath, device: String(stats.dev), stamp: `${stats.dev}:${stats.ino}:${exists}` };
    } catch (error) {
      if (!isMissing(error) || path === dirname(path)) throw error;
    }
  }
}

/** The same for every spelling of a folder. It is stored, so the recipe must not change. */
export function watchIdOf({ realPath }: Place, topic = ""): string {
  return createHash("sha256").update(`${realPath}\0${topic}`).digest("base64url").slice(0, 16);
}

export function isMissing(error: unknown): boolean {
  const { code } = error as NodeJS.ErrnoException;
  return code === "ENOENT" || code === "ENOTDIR";
}

/** Such as "permission denied". */
export function causeOf(error: unknown): string {
  const { errno = 0, message } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? message;
}
