// What a scan asks of the file system: where a folder is, which file stands for a name in it, and what that file arms.

import { hash } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { lstat, open, realpath, stat } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { type Bundle, DocumentError, MAX_DOCUMENT_BYTES, readDocument, runIdOf } from "../../core/bundle/index.js";
import { bundleFault } from "../engine/deadlines.js";
import { isMissing } from "../file-errors.js";

/** The coarsest file times in use. A file that is younger can change again and keep its times. */
const FILE_TIME_STEP_MS = 2000;

/** Where a folder is or, while it is missing, where it would be. */
export interface Location {
  readonly exists: boolean;
  /** With every link resolved. */
  readonly realPath: string;
  /** The file system's number. It tells a folder that was emptied from a volume that was unmounted. */
  readonly device: string;
  /** Differs once another folder has taken the path. */
  readonly id: string;
}

/** The one file that is read for a name in a watched folder: the bundle itself, or a run's manifest. */
export interface WatchedFile {
  readonly name: string;
  readonly path: string;
  readonly isRun: boolean;
  readonly stats: Stats;
  /** Changes whenever the file does. Absent while the file is too young for its times to prove that. */
  readonly version: string | undefined;
}

/** Nothing in the file suggests that it was meant as a bundle or a manifest. */
export class UnrelatedFileError extends DocumentError {}

export async function locate(folder: string): Promise<Location> {
  for (let path = folder; ; path = dirname(path)) {
    try {
      const stats = await stat(path, { bigint: true });
      const realPath = join(await realpath(path), relative(path, folder));
      const exists = path === folder && stats.isDirectory();
      return { exists, realPath, device: String(stats.dev), id: `${stats.dev}:${stats.ino}:${exists}` };
    } catch (error) {
      if (!isMissing(error) || path === dirname(path)) throw error;
    }
  }
}

/** Finds nothing if the file is missing, and throws if it cannot be reached, as through a bundle's broken link. */
export async function findFile(name: string, path: string, isRun: boolean): Promise<WatchedFile | undefined> {
  try {
    const stats = await stat(path);
    const { dev, ino, size, mtimeMs, ctimeMs } = stats;
    const isYoung = Math.abs(Date.now() - ctimeMs) < FILE_TIME_STEP_MS;
    return { name, path, isRun, stats, version: isYoung ? undefined : `${dev}:${ino}:${size}:${mtimeMs}:${ctimeMs}` };
  } catch (error) {
    const isBrokenLink = !isRun && (await lstat(path).catch(() => undefined))?.isSymbolicLink();
    if (isMissing(error) && !isBrokenLink) return undefined;
    throw error;
  }
}

/** Throws a `DocumentError` if the file must change before it can be armed. Equal digests arm the same. */
export async function readBundle(file: WatchedFile, topic?: string): Promise<{ bundle: Bundle; digest: string }> {
  checkStats(file.stats);
  // Should a pipe have taken the file's place just now, a plain open would wait for its writer.
  const handle = await open(file.path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const modifiedAtMs = Math.ceil(checkStats(await handle.stat()).mtimeMs);
    const bytes = await handle.readFile();
    const document = parse(bytes, file.isRun);
    if (file.isRun && !document.fromManifest) throw refusal("it is a TrustBundle, not a Flow manifest");
    const bundle: Bundle = {
      ...document,
      source: topic ? `${topic}/${document.source}` : document.source,
      runId: runIdOf(document),
      // A ttl counts from the file's time. From the time of arming, each start would renew it.
      claims: document.claims.map((claim) => ({ ...claim, ttlFromMs: claim.ttlFromMs ?? modifiedAtMs })),
    };
    const fault = bundleFault(bundle);
    if (fault) throw refusal(fault);
    return { bundle, digest: `${modifiedAtMs}:${hash("sha256", bytes, "base64")}` };
  } finally {
    await handle.close();
  }
}

function parse(bytes: Buffer, isRun: boolean): Bundle {
  let text: string | undefined;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return readDocument(text);
  } catch (error) {
    if (text === undefined) throw refusal("it is not UTF-8 text: save it as UTF-8");
    // Judge by the keys, since a tsconfig.json with comments is no more valid JSON than a bundle that was cut short.
    const isUnrelated = error instanceof DocumentError && !isRun && !/"(?:claims|run_id)"\s*:/.test(text);
    throw isUnrelated ? new UnrelatedFileError(error.kind, error.message) : error;
  }
}

function checkStats(stats: Stats): Stats {
  if (!stats.isFile()) throw refusal("it is not a regular file");
  if (stats.size > MAX_DOCUMENT_BYTES) throw refusal("it is larger than the limit of 16 MiB: split it");
  return stats;
}

function refusal(message: string): DocumentError {
  return new DocumentError("malformed", message);
}
