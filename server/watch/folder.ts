import { readdir } from "node:fs/promises";
import type { Logger } from "../../core/logger.js";
import type { Engine } from "../engine/engine.js";
import { WatchedSources } from "../engine/watched-sources.js";
import { causeOf, locate, type Place, watchIdOf } from "../file-errors.js";
import { Entries } from "./entries.js";
import { type EntryFile, findBundle, findManifest, isBundleName, type Problem } from "./entry-file.js";
import type { FolderEvents } from "./folder-events.js";
import { Holdings } from "./holdings.js";
import { mapConcurrently } from "./map-concurrently.js";

/** A folder that holds this is a project, whose other subfolders are none of our business. */
export const PROJECT_MARKER = ".kontourai";
/** A project has no `.kontourai` before its first run. */
export const PROJECT_SIGNS = [PROJECT_MARKER, "package.json", "node_modules"];

export interface FolderOptions {
  readonly path: string;
  /** Whether this is the directory that the user named, rather than the runs folder that it may hold. */
  readonly isNamed: boolean;
  readonly topic: string | undefined;
  readonly events: FolderEvents;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

/** Brings the store into line with one folder of runs and bundle files. */
export class Folder {
  readonly #engine: Engine;
  readonly #options: FolderOptions;
  readonly #entries: Entries;
  readonly #names = new Set<string>();
  /** Names that have no file, but may be on a volume that is not mounted. */
  #doubtful: string[] = [];
  #holdings: Holdings | undefined;
  #hasExisted = false;
  #isProject = false;
  #looksLikeProject = false;
  /** The place's stamp, if the last scan went through. */
  #scannedStamp: string | undefined;
  #trouble: string | undefined;

  constructor(engine: Engine, options: FolderOptions) {
    this.#engine = engine;
    this.#options = options;
    this.#entries = new Entries(engine, options.topic, options.logger, () => this.#looksLikeProject);
  }

  /** Looks at what events have named or, for a rescan, at everything. Rejects only if the store does. */
  async scan(isRescan: boolean): Promise<void> {
    const stirred = this.#options.events.take();
    if (!isRescan && !stirred.isUpheaval && stirred.names.size === 0) return;
    const survey = await this.#survey(
      isRescan || stirred.isUpheaval || PROJECT_SIGNS.some((name) => stirred.names.has(name)),
    );
    if (!survey) return;
    const { place, listed, isNewPlace } = survey;
    const holdings = await this.#holdingsAt(place);
    const names = new Set(
      listed ? [...listed, ...this.#names, ...holdings.names()] : [...stirred.names, ...this.#doubtful],
    );
    const isStirred = (name: string) => isNewPlace || stirred.isUpheaval || stirred.names.has(name);
    const gone = await this.#armChanges([...names], isStirred, holdings, place);

    // A volume that went during the scan has made files look removed. The next scan will know.
    if (gone.length > 0 && (await locate(this.#options.path).catch(() => undefined))?.device !== place.device) return;
    this.#doubtful = this.#lapse(gone, holdings, place);
    const heirs = await holdings.cancelLapsedRuns();
    for (const name of heirs) this.#entries.forget(name);
    await this.#armChanges(heirs, () => false, holdings, place);
    if (isRescan) await holdings.forgetOldLapses();
    this.#scannedStamp = place.stamp;

    if (this.#doubtful.length > 0)
      this.#report("it is on another file system than before, and empty: is a volume not mounted?");
    else if (!place.exists && this.#options.isNamed) this.#report("it does not exist");
    else if (listed) this.#report(undefined);
  }

  /** Finds the folder, and lists it if asked to or if it is not the one that was last scanned. */
  async #survey(mustList: boolean): Promise<{ place: Place; isNewPlace: boolean; listed?: string[] } | undefined> {
    const { path, events, isNamed } = this.#options;
    const scannedStamp = this.#scannedStamp;
    this.#scannedStamp = undefined;
    try {
      if (!mustList) {
        const place = await locate(path);
        if (place.stamp === scannedStamp) return { place, isNewPlace: false };
      }
      // Before looking, so that no change falls between the look and the watch.
      events.followFolder();
      const place = await locate(path);
      const listed = place.exists ? await readdir(path) : [];
      this.#isProject = isNamed && listed.includes(PROJECT_MARKER);
      this.#looksLikeProject = PROJECT_SIGNS.some((name) => listed.includes(name));
      return { place, isNewPlace: place.stamp !== scannedStamp, listed };
    } catch (error) {
      this.#report(`it cannot be read: ${causeOf(error)}`);
      return undefined;
    }
  }

  /** Until the folder has been seen, the path may yet turn out to be a link to elsewhere. */
  async #holdingsAt(place: Place): Promise<Holdings> {
    const watchId = watchIdOf(place, this.#options.topic);
    if (!this.#holdings || (!this.#hasExisted && watchId !== this.#holdings.watchId)) {
      this.#holdings = await Holdings.load(new WatchedSources(this.#engine.transactor, watchId));
    }
    this.#hasExisted ||= place.exists;
    return this.#holdings;
  }

  /** Returns the names that hold a source and have no file any more. */
  async #armChanges(
    names: readonly string[],
    isStirred: (name: string) => boolean,
    holdings: Holdings,
    place: Place,
  ): Promise<string[]> {
    const { events, signal } = this.#options;
    const changed: EntryFile[] = [];
    const gone: string[] = [];
    await mapConcurrently(names, async (name) => {
      if (signal.aborted) return;
      const found = await this.#find(name, isStirred(name), holdings);
      if (found || events.followsRun(name)) this.#names.add(name);
      else this.#names.delete(name);
      if (!found) {
        this.#entries.forget(name);
        if (holdings.of(name).length > 0) gone.push(name);
      } else if ("problem" in found) this.#entries.refuse(name, found);
      else if (!this.#entries.isCurrent(found)) changed.push(found);
    });
    signal.throwIfAborted();
    await this.#entries.arm(changed, holdings, place.device, signal);
    return gone;
  }

  async #find(name: string, isStirred: boolean, holdings: Holdings): Promise<EntryFile | Problem | undefined> {
    const { path, events, isNamed } = this.#options;
    const bundle = isNamed && isBundleName(name) ? await findBundle(path, name) : undefined;
    if (bundle || (this.#isProject && !holdings.of(name).some(({ isRun }) => isRun))) {
      events.unfollowRun(name);
      return bundle;
    }
    if (!isStirred) {
      const manifest = await findManifest(path, name);
      if (!events.isOn || (manifest && "stats" in manifest && this.#entries.isCurrent(manifest))) return manifest;
    }
    // Its folder may be a new one, so follow it again and only then look.
    events.followRun(name);
    return findManifest(path, name);
  }

  /** Returns the names that are kept, as their removal is in doubt. */
  #lapse(gone: readonly string[], holdings: Holdings, place: Place): string[] {
    // Device numbers also change from one mount to the next, so a folder that is in use is believed.
    const isInUse = gone.length > 0 && this.#entries.hasArmedAny();
    const doubtful: string[] = [];
    for (const name of gone) {
      if (isInUse || holdings.of(name).some(({ device }) => device === place.device)) holdings.lapse(name);
      else doubtful.push(name);
    }
    return doubtful;
  }

  #report(trouble: string | undefined): void {
    const { path, logger } = this.#options;
    if (trouble !== undefined && trouble !== this.#trouble) {
      logger.warn({ directory: path, cause: trouble }, "waiting for a watched folder");
    }
    this.#trouble = trouble;
  }
}
