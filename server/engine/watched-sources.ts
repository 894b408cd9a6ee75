import {
  firedMark,
  type Holding,
  holdingMark,
  holdingOf,
  holdingScope,
  MarkSet,
  pinnedKey,
  pinScope,
  watchersKey,
} from "./marks.js";
import type { DeadlineRecord, Mark } from "./records.js";
import type { Changes, Transaction } from "./store.js";
import type { Transactor } from "./transactor.js";

const MARKS_PER_PAGE = 1000;
const SOURCES_PER_TRANSACTION = 250;

/** What the store remembers for one directory watch, so that the watch can tell what went while it was down. */
export class WatchedSources {
  readonly watchId: string;
  readonly #transactor: Transactor;

  constructor(transactor: Transactor, watchId: string) {
    this.#transactor = transactor;
    this.watchId = watchId;
  }

  async list(): Promise<Holding[]> {
    const holdings: Holding[] = [];
    for await (const marks of this.#pages(holdingScope(this.watchId))) holdings.push(...marks.map(holdingOf));
    return holdings;
  }

  /** Call it before arming: a crash in between then leaves no deadline that the watch does not know of. */
  async remember(holdings: readonly Holding[]): Promise<void> {
    for (const group of groupsOf(holdings)) {
      await this.#transactor.commit(async (transaction, changes) => {
        await this.#reviseWatchers(transaction, changes, sourcesOf(group), (ids) => ids.add(this.watchId));
        const marks = group.map((holding) => holdingMark(this.watchId, holding));
        const stored = new MarkSet(await transaction.lockMarks(marks));
        for (const after of marks) {
          const before = stored.get(after);
          if (before?.value !== after.value) changes.marks.push({ before, after });
        }
      });
    }
  }

  /** Cancels what this watch armed from these sources' manifests, and nothing that others armed. */
  async cancelRuns(sources: readonly string[]): Promise<void> {
    for (const group of groupsOf(sources)) {
      await this.#transactor.commit(async (transaction, changes) => {
        for (const before of await this.#lockOwn(transaction, group)) {
          if (before.fromManifest) changes.deadlines.push({ before });
        }
      });
    }
  }

  /** Lets go of sources that no file of this watch names any more. Their pins go with their last watch. */
  async release(sources: readonly string[]): Promise<void> {
    for (const group of groupsOf(sources)) {
      const unwatched = await this.#transactor.commit(async (transaction, changes) => {
        // What is still pending becomes an ordinary deadline, or firing would leave a pin that nobody drops.
        for (const before of await this.#lockOwn(transaction, group)) {
          changes.deadlines.push({ before, after: { ...before, watchId: undefined } });
        }
        return this.#reviseWatchers(transaction, changes, group, (ids) => ids.delete(this.watchId));
      });
      await this.#dropPins(unwatched);
    }
  }

  /** Call it after `release`, which a crash in between then repeats. */
  async forget(holdings: readonly Holding[]): Promise<void> {
    for (const group of groupsOf(holdings)) {
      await this.#transactor.commit(async (transaction, changes) => {
        const marks = group.map((holding) => holdingMark(this.watchId, holding));
        for (const before of await transaction.lockMarks(marks)) changes.marks.push({ before });
      });
    }
  }

  async #lockOwn(transaction: Transaction, sources: readonly string[]): Promise<DeadlineRecord[]> {
    const pending = await transaction.lockDeadlines(sources.map((source) => ({ source })));
    return pending.filter((deadline) => deadline.watchId === this.watchId);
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

function* groupsOf<T>(items: readonly T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += SOURCES_PER_TRANSACTION) {
    yield items.slice(start, start + SOURCES_PER_TRANSACTION);
  }
}
