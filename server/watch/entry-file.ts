import { createHash } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { lstat, open, stat } from "node:fs/promises";
import { join } from "node:path";
import { type Bundle, DocumentError, MAX_DOCUMENT_BYTES, readDocument, runIdOf } from "../../core/bundle/index.js";
import { bundleFault } from "../engine/deadlines.js";
import { causeOf, isMissing } from "../file-errors.js";

export const EVIDENCE = "evidence";
export const MANIFEST = "manifest.json";

const DOCUMENT_KEY = /"(?:claims|run_id)"\s*:/;

/** The coarsest file times in use. A file that is younger can change again and keep its times. */
const FILE_TIME_STEP_MS = 2000;

/** The one file that counts for a name in a watched folder: the bundle itself, or a run's manifest. */
export interface EntryFile {
  readonly name: string;
  readonly path: string;
  readonly isRun: boolean;
  readonly stats: Stats;
}

export interface Problem {
  readonly path: string;
  readonly problem: string;
  /** Whether it can pass without the file being changed. */
  readonly mayPass: boolean;
  /** Nothing suggests that the file was meant as a bundle or a manifest. */
  readonly isOtherKind?: boolean;
}

export interface Reading {
  readonly bundle: Bundle;
  /** Equal for readings that arm the same. */
  readonly digest: string;
}

/** Hidden files are editors' and copiers' scratch. */
export function isBundleName(name: string): boolean {
  return /^[^.].*\.json$/is.test(name);
}

export async function findManifest(folder: string, name: string): Promise<EntryFile | Problem | undefined> {
  const path = join(folder, name, EVIDENCE, MANIFEST);
  try {
    return { name, path, isRun: true, stats: await stat(path) };
  } catch (error) {
    return isMissing(error) ? undefined : unreadable(path, error);
  }
}

/** Finds nothing for a folder, which may be a run whatever its name. */
export async function findBundle(folder: string, name: string): Promise<EntryFile | Problem | undefined> {
  const path = join(folder, name);
  try {
    const stats = await stat(path);
    return stats.isDirectory() ? undefined : { name, path, isRun: false, stats };
  } catch (error) {
    const isBrokenLink = (await lstat(path).catch(() => undefined))?.isSymbolicLink();
    return isMissing(error) && !isBrokenLink ? undefined : unreadable(path, error);
  }
}

/** Changes whenever the file does. */
export function stampOf({ dev, ino, size, mtimeMs, ctimeMs }: Stats): string {
  return `${dev}:${ino}:${size}:${mtimeMs}:${ctimeMs}`;
}

export function isTooYoungToStamp({ ctimeMs }: Stats): boolean {
  return Math.abs(Date.now() - ctimeMs) < FILE_TIME_STEP_MS;
}

/** Reads the file as the bundle to arm. Finds nothing if it has gone meanwhile. */
export async function readEntry(file: EntryFile, topic: string | undefined): Promise<Reading | Problem | undefined> {
  const { path } = file;
  const refusal = (problem: string): Problem => ({ path, problem, mayPass: false });
  let text: string | undefined;
  try {
    checkStats(file.stats);
    const { bytes, modifiedAtMs } = await readBytes(path);
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    const read = readDocument(text);
    if (file.isRun && !read.fromManifest) return refusal("it is a TrustBundle, not a Flow manifest");
    const bundle: Bundle = {
      ...read,
      source: topic ? `${topic}/${read.source}` : read.source,
      runId: runIdOf(read),
      // Not from the time of arming, or each start would renew it.
      claims: read.claims.map((claim) => ({ ...claim, ttlFromMs: claim.ttlFromMs ?? modifiedAtMs })),
    };
    const fault = bundleFault(bundle);
    if (fault) return refusal(fault);
    return { bundle, digest: createHash("sha256").update(`${modifiedAtMs}:`).update(bytes).digest("base64") };
  } catch (error) {
    if (error instanceof DocumentError) {
      // A tsconfig.json with comments is no more valid JSON than a bundle that was cut short.
      const isOtherKind = !file.isRun && text !== undefined && !DOCUMENT_KEY.test(text);
      return { ...refusal(error.message), isOtherKind };
    }
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") return refusal("it is not UTF-8 text: save it as UTF-8");
    return isMissing(error) ? undefined : unreadable(path, error);
  }
}

async function readBytes(path: string): Promise<{ bytes: Buffer; modifiedAtMs: number }> {
  // Should a pipe have taken the file's place just now, a plain open would wait for its writer.
  const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const stats = await handle.stat();
    checkStats(stats);
    return { bytes: await handle.readFile(), modifiedAtMs: Math.ceil(stats.mtimeMs) };
  } finally {
    await handle.close();
  }
}

function checkStats(stats: Stats): void {
  if (!stats.isFile()) throw new DocumentError("not-a-bundle", "it is not a regular file");
  if (stats.size > MAX_DOCUMENT_BYTES) {
    throw new DocumentError("too-large", "it is larger than the limit of 16 MiB: split it");
  }
}

function unreadable(path: string, error: unknown): Problem {
  return { path, problem: `it cannot be read: ${causeOf(error)}`, mayPass: true };
}
