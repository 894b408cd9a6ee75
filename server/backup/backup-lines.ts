import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { invalid, type TocsinError } from "../../core/errors.js";

/** Twice the largest request, and so more than any record. It bounds the memory that another kind of file takes. */
const MAX_LINE_CHARACTERS = 32 * 1024 * 1024;
const CHUNK_BYTES = 256 * 1024;

export function cutShort(): TocsinError {
  return invalid("the backup is cut short; copy it again, or use another");
}

export function damaged(cause: string): TocsinError {
  return invalid(`the backup is damaged (${cause}); copy it again, or use another`);
}

export function foreign(cause: string): TocsinError {
  return invalid(`this is not a Tocsin backup (${cause}); give a file as "tocsin backup" wrote it`);
}

/** The lines of a gzipped text, some at a time. */
export async function* backupLines(bytes: Readable): AsyncGenerator<string[]> {
  const utf8 = new TextDecoder();
  let rest = "";
  let hasLines = false;
  try {
    // A failure of either stream ends the loop.
    for await (const chunk of pipeline(bytes, createGunzip({ chunkSize: CHUNK_BYTES }), () => {})) {
      const lines = utf8.decode(chunk, { stream: true }).split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() as string;
      hasLines ||= lines.length > 0;
      if (rest.length > MAX_LINE_CHARACTERS) throw (hasLines ? damaged : foreign)("a line is longer than 32 MiB");
      yield lines;
    }
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === "Z_BUF_ERROR") throw cutShort();
    if (code !== "Z_DATA_ERROR") throw error;
    throw !hasLines && message === "incorrect header check" ? foreign("it is not gzipped") : damaged(message);
  }
  yield [rest];
}
