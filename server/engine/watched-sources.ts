import { isDeepStrictEqual } from "node:util";
import type { Arming } from "./arming/arming.js";
import {
  firedMark,
  MarkSet,
  pinnedKey,
  pinScope,
  type SourceFile,
  sourceFileMark,
  sourceFileOf,
  sourceFileScope,
  watchersKey,
} from "./marks.js";
import type { DeadlineRecord, Mark } from "./records.js";
import type { Change, Changes, Transaction } from "./store.js";
import type { Transactor } from "./transactor.js";

const MARKS_PER_PAGE = 1000;
const SOURCES_PER_TRANSACTION = 250;

/** A file that has gone, or has come to name another source. */
interface Tombstone {
  readonly file: SourceFile;
  mustCancel: boolean;
  /** It has been through a rescan, so the next one purges it. */
  isOld: boolean;
}

/**
 * Records which file of a watched folder armed which source. The record is stored, so that a watch can tell what was
 * removed while it was down.
 *
 * A file that goes leaves a tombstone. If it was a run, its deadlines are cancelled at once, which arming it again
 * undoes. The source's pins, which keep its fired deadlines from firing again, stay until the second rescan, so a file
 * that is renamed, or deleted and written again, fires nothing twice. Memory changes only after the store has, so any
 * call can be repeated after a failure.
 */
export class WatchedSources {
  readonly watchId: string;
  readonly #transactor: Transactor;
  readonly #arming: Arming;
  /** By name. A name has several only after a start that found its tombstones still stored. */
  readonly #files = new Map<string, SourceFile[]>();
  readonly #tombstones = new Map<string, Tombstone>();

  constructor({ transactor, arming }: { transactor: Transactor; arming: Arming }, watchId: string) {
    this.#arming = arming;
    this.#transactor = transactor;
    this.watchId = watchId;
  }

  async load(): Promise<this> {
    for await (const marks of this.#pages(sourceFileScope(this.watchId))) {
      for (const file of marks.map(sourceFileOf)) this.#files.set(file.name, [...this.named(file.name), file]);
    }
    return this;
  }

  names(): Iterable<string> {
    return this.#files.keys();
  }

  named(name: string): readonly SourceFile[] {
    return this.#files.get(name) ?? [];
  }

  /** Call it before arming the files: a crash in between then leaves no deadline that the watch does not know of. */
  async add(files: readonly SourceFile[]): Promise<void> {
    const unknown = files.filter((file) => !this.named(file.name).some((known) => isDeepStrictEqual(known, file)));
    await this.#commitInGroups(unknown, async (group, transaction, changes) => {
      await this.#reviseWatchers(transaction, changes, sourcesOf(group), (ids) => ids.add(this.watchId));
      const marks = group.map((file) => sourceFileMark(this.watchId, file));
      const stored = new MarkSet(await transaction.lockMarks(marks));
      for (const after of marks) {
        const before = stored.get(after);
        if (before?.value !== after.value) changes.marks.push({ before, after });
      }
    });
    for (const file of files) {
      this.remove(file.name);
      this.#tombstones.delete(keyOf(file));
      this.#files.set(file.name, [file]);
    }
  }

  remove(name: string): void {
    for (const file of this.named(name)) {
      this.#tombstones.set(keyOf(file), { file, mustCancel: file.isRun, isOld: false });
    }
    this.#files.delete(name);
  }

  /**
   * Cancels what this watch armed from the manifests of removed runs, unless another run has the same source, as a
   * copy does. Returns the names of the remaining files with such a source, which the caller must arm again.
   */
  async cancelRemovedRuns(): Promise<string[]> {
    const removed = [...this.#tombstones.values()].filter(({ mustCancel }) => mustCancel);
    if (removed.length === 0) return [];
    const sources = new Set(removed.map(({ file }) => file.source));
    const copies = [...this.#files.values()].flat().filter(({ source }) => sources.has(source));
    for (const { source, isRun } of copies) if (isRun) sources.delete(source);
    await this.#reviseOwn([...sources], (before) => (before.fromManifest ? { before } : undefined));
    for (const tombstone of removed) tombstone.mustCancel = false;
    return copies.map(({ name }) => name);
  }

  /** Call it after each rescan. Forgets the files that were already gone at the one before. */
  async purgeTombstones(): Promise<void> {
    const tombstones = [...this.#tombstones.values()];
    const old = tombstones.filter(({ isOld }) => isOld).map(({ file }) => file);
    if (old.length > 0) {
      const sources = new Set(sourcesOf(old));
      for (const { source } of [...this.#files.values()].flat()) sources.delete(source);
      for (const { file, isOld } of tombstones) if (!isOld) sources.delete(file.source);
      // The files' marks go last, so that the release is repeated after a crash.
      await this.release([...sources]);
      await this.#commitInGroups(old, async (group, transaction, changes) => {
        const marks = group.map((file) => sourceFileMark(this.watchId, file));
        for (const before of await transaction.lockMarks(marks)) changes.marks.push({ before });
      });
      for (const file of old) this.#tombstones.delete(keyOf(file));
    }
    for (const tombstone of tombstones) tombstone.isOld = true;
  }

  /** Lets go of sources that no file of this watch names any more. Their pins go with their last watch. */
  async release(sources: readonly string[]): Promise<void> {
    // What is still pending becomes an ordinary deadline, or firing would leave a pin that nobody drops.
    await this.#reviseOwn(sources, (before) => ({ before, after: { ...before, watchId: undefined } }));
    const unwatched = await this.#commitInGroups(sources, (group, transaction, changes) =>
      this.#reviseWatchers(transaction, changes, group, (ids) => ids.delete(this.watchId)),
    );
    await this.#dropPins(unwatched.flat());
  }

  /** Keeps each transaction short, so that a large folder makes no fire late. */
  async #commitInGroups<T, R>(
    items: readonly T[],
    work: (group: T[], transaction: Transaction, changes: Changes) => Promise<R>,
  ): Promise<R[]> {
    const results: R[] = [];
    for (let start = 0; start < items.length; start += SOURCES_PER_TRANSACTION) {
      const group = items.slice(start, start + SOURCES_PER_TRANSACTION);
      results.push(await this.#transactor.commit((transaction, changes) => work(group, transaction, changes)));
    }
    return results;
  }

  async #reviseOwn(
    sources: readonly string[],
    revise: (before: DeadlineRecord) => Change<DeadlineRecord> | undefined,
  ): Promise<void> {
    for (let start = 0; start < sources.length; start += SOURCES_PER_TRANSACTION) {
      await this.#arming.revise(sources.slice(start, start + SOURCES_PER_TRANSACTION), (before) =>
        before.watchId === this.watchId ? revise(before) : undefined,
      );
    }
  }

  /** Returns the sources that are left without a watch. */
  async #reviseWatchers(
    transaction: Transaction,
    changes: Changes,
    sources: readonly string[],
    revise: (watchIds: Set<string>) => void,
  ): Promise<string[]> {
    const stored = await lockWatchers(transaction, sources);
    const unwatched: string[] = [];
    for (const source of sources) {
      const key = watchersKey(source);
      const before = stored.get(key);
      const watchIds = new Set(before?.value.split(" "));
      revise(watchIds);
      const after = watchIds.size > 0 ? { ...key, value: [...watchIds].join(" "), expiresAtMs: undefined } : undefined;
      if (before?.value !== after?.value) changes.marks.push({ before, after });
      if (!after) unwatched.push(source);
    }
    return unwatched;
  }

  async #dropPins(sources: readonly string[]): Promise<void> {
    let pins: { source: string; mark: Mark }[] = [];
    const drop = async () => {
      await this.#transactor.commit(async (transaction, changes) => {
        // Another watch may have taken a source up since.
        const watchers = await lockWatchers(transaction, sourcesOf(pins));
        const marks = pins.filter(({ source }) => !watchers.get(watchersKey(source))).map(({ mark }) => mark);
        const dropped = await transaction.lockMarks(marks);
        for (const before of dropped) changes.marks.push({ before });
        // A pin from an import or from format 1 can be the only proof that its deadline fired.
        const keys = dropped.map(pinnedKey).filter(({ fireAtMs }) => fireAtMs >= 0);
        const haveFired = await transaction.haveFired(keys);
        for (const [index, key] of keys.entries()) {
          if (!haveFired[index]) changes.marks.push({ after: firedMark(key, key.fireAtMs) });
        }
      });
      pins = [];
    };
    for (const source of sources) {
      for await (const marks of this.#pages(pinScope(source))) {
        for (const mark of marks) pins.push({ source, mark });
        if (pins.length >= MARKS_PER_PAGE) await drop();
      }
    }
    if (pins.length > 0) await drop();
  }

  async *#pages(scope: string): AsyncGenerator<Mark[]> {
    for (let after: string | undefined; ; ) {
      const { records, more } = await this.#transactor.store.listMarks(scope, { limit: MARKS_PER_PAGE, after });
      yield records;
      after = records.at(-1)?.name;
      if (!more || after === undefined) return;
    }
  }
}

async function lockWatchers(transaction: Transaction, sources: readonly string[]): Promise<MarkSet> {
  await transaction.lockDeadlines(sources.map((source) => ({ source, claimIds: [] })));
  return new MarkSet(await transaction.lockMarks(sources.map(watchersKey)));
}

function sourcesOf(items: readonly { source: string }[]): string[] {
  return [...new Set(items.map(({ source }) => source))];
}

function keyOf({ name, source }: SourceFile): string {
  return `${name}/${source}`;
}
