// Work on a store that no server is using: checking it, and filling it from a backup.

import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { type FileHandle, open, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { invalid, TocsinError } from "../core/errors.js";
import { silentLogger } from "../core/logger.js";
import type { BackupSummary } from "../server/backup/backup-reader.js";
import { totalOf } from "../server/backup/format.js";
import { checkBackup, restoreBackup } from "../server/backup/restore.js";
import { causeOf } from "../server/file-errors.js";
import { openStore } from "../server/store/open.js";

export type { BackupSummary } from "../server/backup/backup-reader.js";
export { KINDS, totalOf } from "../server/backup/format.js";
export type { CheckReport } from "../server/store/check-report.js";
export { checkStore } from "../server/store/open.js";

const CHUNK_BYTES = 256 * 1024;

/** `total` is absent while it is not known. */
type OnProgress = (step: string, recordCount: number, total?: number) => void;

/** Verifies a backup, and touches no store. The path `-` is standard input. */
export function checkBackupFile(path: string, report: OnProgress): Promise<BackupSummary> {
  return reading(path, checkBackup(readOnce(path), report));
}

/** Fills the empty store at `location` from a backup. The path `-` is standard input. */
export async function restoreBackupFile(path: string, location: string, report: OnProgress): Promise<BackupSummary> {
  if (location === "memory") throw invalid('--store: "memory" keeps nothing; give a directory or a postgres:// URL');
  const file = await reading(path, openRereadable(path));
  try {
    // Before the store is so much as opened, so that a bad backup leaves nothing behind.
    const summary = await reading(path, checkBackup(fromStart(file), report));
    const store = await openStore(location, "--store", silentLogger);
    try {
      await restoreBackup(fromStart(file), store, (step, recordCount) =>
        report(step, recordCount, step === "clearing" ? undefined : totalOf(summary.counts)),
      );
    } catch (error) {
      if (error instanceof TocsinError && error.code === "failed_precondition") throw error;
      const message = `the restore is unfinished, so run it again: ${(error as Error).message}`;
      throw new Error(message, { cause: error });
    } finally {
      await store.close();
    }
    return summary;
  } finally {
    await file.close();
  }
}

/** Puts the file's name before what is wrong with it. */
function reading<T>(path: string, work: Promise<T>): Promise<T> {
  const name = path === "-" ? "standard input" : path;
  return work.catch((error: NodeJS.ErrnoException) => {
    if (error instanceof TocsinError) throw invalid(`${name}: ${error.message}`);
    throw error.syscall ? invalid(`${name}: cannot be read (${causeOf(error)}); check the path`) : error;
  });
}

function readOnce(path: string): Readable {
  return path === "-" ? process.stdin : createReadStream(path);
}

/** Opens a file that `fromStart` can read several times. A pipe is first copied to a file that has no name. */
async function openRereadable(path: string): Promise<FileHandle> {
  if (path !== "-" && !(await stat(path)).isFIFO()) return open(path);
  const temporary = join(tmpdir(), `tocsin-restore-${randomUUID()}`);
  try {
    const copy = await open(temporary, "wx+", 0o600);
    await rm(temporary);
    await writeFile(copy, readOnce(path));
    return copy;
  } catch (error) {
    throw new Error(`cannot keep a copy of the backup in ${tmpdir()} (${causeOf(error)}); set TMPDIR, or give a file`);
  }
}

/** Unlike the handle's own stream, this leaves it open when destroyed. */
function fromStart(file: FileHandle): Readable {
  async function* chunks(): AsyncGenerator<Buffer> {
    for (let position = 0; ; ) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, position);
      if (bytesRead === 0) return;
      position += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  }
  return Readable.from(chunks(), { objectMode: false });
}
