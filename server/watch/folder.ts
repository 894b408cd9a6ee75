import { hash } from "node:crypto";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { type Bundle, DocumentError } from "../../core/bundle/index.js";
import { MAX_CLAIMS_PER_ARM } from "../../core/limits.js";
import type { Logger } from "../../core/logger.js";
import type { Engine } from "../engine/engine.js";
import { WatchedSources } from "../engine/watched-sources.js";
import { causeOf, isMissing } from "../file-errors.js";
import type { ChangeEvents } from "./events.js";
import { findFile, type Location, locate, readBundle, UnrelatedFileError, type WatchedFile } from "./files.js";

/** A folder that holds this is a Flow project, whose other subfolders are not runs. */
export const PROJECT_MARKER = ".kontourai";
/** A project has no `.kontourai` before its first run. */
export const PROJECT_SIGNS = [PROJECT_MARKER, "package.json", "node_modules"];
/** Hidden files are editors' and copiers' scratch. */
const BUNDLE_NAME = /^[^.].*\.json$/is;
/** The dirty name that asks for a check of every name. */
const WHOLE_FOLDER = ".";

const FILES_PER_BATCH = 250;
const BYTES_PER_BATCH = 8 * 1024 * 1024;
/** Bounds the open files, and leaves room in the thread pool's queue for the store, which shares it. */
const FILES_AT_ONCE = 16;

interface FolderOptions {
  /** The directory that the user named. */
  readonly directory: string;
  /** That directory, or the runs folder in it. */
  readonly path: string;
  readonly topic: string | undefined;
  readonly engine: Engine;
  readonly events: ChangeEvents;
  readonly logger: Logger;
  readonly signal: AbortSignal;
  readonly onDirty: () => void;
}

/** What is remembered of a name, so that nothing is read, armed or logged twice. */
interface CacheEntry {
  /** Of the file that was last read. Absent if it has to be read again. */
  readonly version?: string | undefined;
  /** Of the content that is armed. */
  readonly digest?: string | undefined;
  /** As last logged. */
  readonly problem?: string;
}

/** What the steps of one scan share. */
interface Scan {
  readonly dirty: ReadonlySet<string>;
  readonly sources: WatchedSources;
  readonly device: string;
}

type ChangedFile = WatchedFile & { readonly bundle: Bundle; readonly digest: string };

/**
 * Keeps the store in line with one folder, in which each name is a run, a bundle file or neither. Events mark names as
 * dirty, and a scan checks only those; a rescan checks every name that is listed or remembered. Checking a name costs
 * one `stat`. Its file is read only if the size or times differ, and armed only if the content or modification time
 * does. A name whose file has gone is removed, unless the folder looks like an empty mount point.
 */
export class Folder {
  readonly #options: FolderOptions;
  /** Has every name with a file or a watcher. */
  readonly #cache = new Map<string, CacheEntry>();
  /** The names that events have reported since the last scan began. */
  #dirty = new Set<string>();
  #sources: WatchedSources | undefined;
  #hasExisted = false;
  /** Which of `PROJECT_SIGNS` the last listing had. */
  #projectSigns: string[] = [];
  /** The location of the last scan, if that left nothing in doubt. Otherwise the next scan checks every name. */
  #scannedId: string | undefined;
  /** As last logged. */
  #problem: string | undefined;

  constructor(options: FolderOptions) {
    this.#options = options;
  }

  get isDirty(): boolean {
    return this.#dirty.size > 0;
  }

  /** Rejects only if the store does, or the watch is closed. */
  async scan(isRescan: boolean): Promise<void> {
    if (!isRescan && !this.isDirty) return;
    const { path, directory } = this.#options;
    const dirty = this.#dirty;
    this.#dirty = new Set();
    const mustList = isRescan || [WHOLE_FOLDER, ...PROJECT_SIGNS].some((name) => dirty.has(name));
    const folder = await this.#list(mustList).catch((error) => this.#report(`it cannot be read: ${causeOf(error)}`));
    if (!folder) return;
    const { device, listed } = folder;
    const sources = await this.#sourcesAt(folder);
    const scan = { dirty, sources, device };
    const names = listed ? new Set([...listed, ...this.#cache.keys(), ...sources.names()]) : dirty;
    const gone = await this.#armChanges([...names], scan);

    // A volume that was unmounted during the scan has made its files look removed. The next scan will know.
    if (gone.length > 0 && (await locate(path).catch(() => undefined))?.device !== device) return;
    const removedCount = await this.#remove(gone, scan);
    if (isRescan) await sources.purgeTombstones();
    if (removedCount < gone.length) {
      return this.#report("it is on another file system than before, and empty: is a volume not mounted?");
    }
    this.#scannedId = folder.id;
    this.#report(folder.exists || path !== directory ? undefined : "it does not exist");
  }

  /** Locates the folder, and lists it if asked to or if it is not the one that was last scanned. */
  async #list(mustList: boolean): Promise<Location & { listed?: string[] }> {
    const { path, directory, events } = this.#options;
    const scannedId = this.#scannedId;
    this.#scannedId = undefined;
    const known = mustList ? undefined : await locate(path);
    if (known && known.id === scannedId) return known;
    // Watch before looking, so that no change falls between the two.
    events.watchFolder(path, directory, (name = WHOLE_FOLDER) => this.#markDirty(name));
    const location = await locate(path);
    const listed = location.exists ? await readdir(path) : [];
    this.#projectSigns = listed.filter((name) => PROJECT_SIGNS.includes(name));
    return { ...location, listed };
  }

  /** Leaves out the names that may be on a volume that is not mounted. Returns how many it removed. */
  async #remove(gone: string[], scan: Scan): Promise<number> {
    const { sources, device } = scan;
    // A device number can change from one mount to the next, so a folder with any good file counts as mounted.
    const isMounted = gone.length > 0 && [...this.#cache.values()].some(({ digest }) => digest !== undefined);
    const removed = gone.filter((name) => isMounted || sources.named(name).some((file) => file.device === device));
    for (const name of removed) sources.remove(name);
    // A run that was copied under another name shares its source, and must be armed again after the cancel.
    const copies = await sources.cancelRemovedRuns();
    for (const name of copies) this.#cache.set(name, {});
    await this.#armChanges(copies, scan);
    return removed.length;
  }

  #markDirty(name: string): void {
    this.#dirty.add(name);
    this.#options.onDirty();
  }

  async #sourcesAt({ realPath, exists }: Location): Promise<WatchedSources> {
    const { engine, topic = "" } = this.#options;
    // The id is stored, so this recipe must not change.
    const watchId = hash("sha256", `${realPath}\0${topic}`, "base64url").slice(0, 16);
    // Until the folder has existed, its path may yet turn out to be a link to elsewhere.
    if (!this.#sources || (!this.#hasExisted && watchId !== this.#sources.watchId)) {
      this.#sources = await new WatchedSources(engine, watchId).load();
    }
    this.#hasExisted ||= exists;
    return this.#sources;
  }

  /** Arms the files that have changed. Returns the names that were armed before and have no file any more. */
  async #armChanges(names: string[], scan: Scan): Promise<string[]> {
    const { signal } = this.#options;
    const gone: string[] = [];
    const files = await collect(names, async (name) => {
      if (signal.aborted) return;
      try {
        const file = await this.#find(name, scan);
        if (!file && scan.sources.named(name).length > 0) gone.push(name);
        return this.#isUnchanged(file) ? undefined : file;
      } catch (error) {
        this.#passOver({ name, path: (error as { path: string }).path }, error);
      }
    });
    signal.throwIfAborted();
    // Oldest first, so that of two files with the same claim the newer wins, at each start as when they came.
    files.sort((a, b) => a.stats.mtimeMs - b.stats.mtimeMs || (a.name < b.name ? -1 : 1));
    for (const batch of batchesOf(files, ({ stats }) => stats.size, BYTES_PER_BATCH)) {
      signal.throwIfAborted();
      const changed = await collect(batch, (file) => this.#readIfChanged(file, scan));
      for (const group of batchesOf(changed, ({ bundle }) => bundle.claims.length, MAX_CLAIMS_PER_ARM)) {
        await this.#arm(group, scan);
      }
    }
    return gone;
  }

  /** Finds the name's bundle file, or else its manifest, which it also watches. */
  async #find(name: string, { dirty, sources }: Scan): Promise<WatchedFile | undefined> {
    const { path, directory, events } = this.#options;
    const manifest = join(path, name, "evidence", "manifest.json");
    const isTop = path === directory;
    let file = isTop && BUNDLE_NAME.test(name) ? await findFile(name, join(path, name), false) : undefined;
    if (file?.stats.isDirectory()) file = undefined;
    // A project's other subfolders are ignored, except runs that were armed before it became a project.
    const isProject = isTop && this.#projectSigns.includes(PROJECT_MARKER);
    if (file || (isProject && !sources.named(name).some(({ isRun }) => isRun))) {
      events.unwatch(manifest);
      if (!file) this.#cache.delete(name);
      return file;
    }
    if (!dirty.has(name) && this.#cache.get(name)?.version !== undefined) {
      file = await findFile(name, manifest, true);
      if (this.#isUnchanged(file)) return file;
    }
    // The run's folders may be new ones, so watch them again, and only then look.
    const isWatched = events.watchFile(manifest, join(path, name), () => this.#markDirty(name));
    file = await findFile(name, manifest, true);
    if (!file) this.#cache.delete(name);
    if (isWatched && !this.#cache.has(name)) this.#cache.set(name, {});
    return file;
  }

  #isUnchanged(file: WatchedFile | undefined): boolean {
    return file?.version !== undefined && file.version === this.#cache.get(file.name)?.version;
  }

  async #readIfChanged(file: WatchedFile, { device }: Scan): Promise<ChangedFile | undefined> {
    try {
      const read = await readBundle(file, this.#options.topic);
      // The store records each file's device, so a move to another counts as a change.
      const digest = `${device}:${read.digest}`;
      if (digest !== this.#cache.get(file.name)?.digest) return { ...file, bundle: read.bundle, digest };
      this.#cache.set(file.name, { version: file.version, digest });
    } catch (error) {
      if (!isMissing(error)) this.#passOver(file, error);
    }
    return undefined;
  }

  async #arm(files: ChangedFile[], { sources, device }: Scan): Promise<void> {
    const { engine, topic, logger } = this.#options;
    // If the store fails part way, what is armed from these is unknown.
    for (const { name } of files) this.#cache.set(name, {});
    await sources.add(files.map(({ name, isRun, bundle }) => ({ name, source: bundle.source, isRun, device })));
    const bundles = files.map(({ bundle }) => bundle);
    const report = await engine.deadlines.arm({ bundles, topic, watchId: sources.watchId });
    // The report lists the claims of all the files, in order.
    const [outcomes, skipped] = [[...report.outcomes], [...report.skipped]];
    for (const { name, path, version, digest, bundle } of files) {
      this.#cache.set(name, { version, digest });
      const skipCount = outcomes.splice(0, bundle.claims.length).filter((outcome) => outcome === "skipped").length;
      const invalid = skipped.splice(0, skipCount).filter(({ reason }) => reason === "invalid");
      if (!invalid[0]) continue;
      const fields = { file: path, count: invalid.length, claimId: invalid[0].claimId, cause: invalid[0].message };
      logger.warn(fields, "passed over invalid claims");
    }
  }

  /** Logs a bad file once. What was armed from it stays. */
  #passOver({ name, path, version }: Pick<WatchedFile, "name" | "path"> & CacheEntry, error: unknown): void {
    const { digest, problem: logged } = this.#cache.get(name) ?? {};
    const isBadContent = error instanceof DocumentError;
    const problem = isBadContent ? error.message : `it cannot be read: ${causeOf(error)}`;
    const isExpected = error instanceof UnrelatedFileError && digest === undefined && this.#projectSigns.length > 0;
    const level = isExpected ? "info" : "warn";
    if (problem !== logged) this.#options.logger[level]({ file: path, cause: problem }, "passed over a file");
    // A file can become readable without changing, so an unreadable one gets no version.
    this.#cache.set(name, { version: isBadContent ? version : undefined, digest, problem });
  }

  #report(problem: string | undefined): void {
    const { path, logger } = this.#options;
    if (problem && problem !== this.#problem) {
      logger.warn({ directory: path, cause: problem }, "waiting for a watched folder");
    }
    this.#problem = problem;
  }
}

/** Maps a few items at a time, and returns the results that are defined, in order. */
async function collect<T, R>(items: readonly T[], map: (item: T) => Promise<R | undefined>): Promise<R[]> {
  const results = new Array<R | undefined>(items.length);
  const queue = items.entries();
  const work = async () => {
    for (const [index, item] of queue) results[index] = await map(item);
  };
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, work));
  return results.filter((result) => result !== undefined);
}

/** An item that alone outweighs the limit is a batch of its own. */
function* batchesOf<T>(items: readonly T[], weigh: (item: T) => number, maxWeight: number): Generator<T[]> {
  let batch: T[] = [];
  let weight = 0;
  for (const item of items) {
    if (batch.length === FILES_PER_BATCH || (batch.length > 0 && weight + weigh(item) > maxWeight)) {
      yield batch;
      batch = [];
      weight = 0;
    }
    batch.push(item);
    weight += weigh(item);
  }
  if (batch.length > 0) yield batch;
}
