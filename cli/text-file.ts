import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { invalid, TocsinError } from "../core/errors.js";
import { causeOf } from "./failure.js";

const STDIN = "-";
const MIB = 1024 * 1024;

/** What to call `path` in a message. */
export function nameOfFile(path: string): string {
  return path === STDIN ? "standard input" : path;
}

/** Reads a UTF-8 file, or standard input for `-`. Every error starts with the file's name. */
export async function readTextFile(path: string, maxBytes: number): Promise<string> {
  const refusal = (problem: string) => invalid(`${nameOfFile(path)}: ${problem}`);
  const tooLarge = () => refusal(`is larger than the limit of ${maxBytes / MIB} MiB; split it`);
  const chunks: Buffer[] = [];
  try {
    if (path !== STDIN && (await stat(path)).size > maxBytes) throw tooLarge();
    // A pipe has no size to check beforehand.
    let bytes = 0;
    for await (const chunk of path === STDIN ? process.stdin : createReadStream(path)) {
      bytes += chunk.length;
      if (bytes > maxBytes) throw tooLarge();
      chunks.push(chunk);
    }
  } catch (error) {
    if (error instanceof TocsinError) throw error;
    throw refusal(`cannot be read (${causeOf(error)}); name a readable file`);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw refusal("is not UTF-8 text; save it as UTF-8");
  }
}
