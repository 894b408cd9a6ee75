import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { type FileHandle, open, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { causeOf } from "../../server/file-errors.js";

const CHUNK_BYTES = 256 * 1024;

export function readOnce(path: string): Readable {
  return path === "-" ? process.stdin : createReadStream(path);
}

/** Opens a file that `fromStart` can read several times. A pipe is first copied to a file that has no name. */
export async function openRereadable(path: string): Promise<FileHandle> {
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
export function fromStart(file: FileHandle): Readable {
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
