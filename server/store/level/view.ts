import type { MemoryLevel } from "memory-level";
import { TocsinError } from "../../../core/errors.js";
import { END, successor } from "./keys.js";

/** What the store needs of an abstract-level database with string keys and values. */
export interface Database extends Pick<MemoryLevel, "open" | "close" | "getSync" | "getMany" | "snapshot"> {
  batch(): Batch;
  iterator(options: object): { nextv(size: number): Promise<[string, string][]>; close(): Promise<void> };
  keys(options: object): { nextv(size: number): Promise<string[]>; all(): Promise<string[]>; close(): Promise<void> };
}

export interface Batch {
  put(key: string, value: string): Batch;
  del(key: string): Batch;
  write(options: object): Promise<void>;
}

type Snapshot = ReturnType<Database["snapshot"]>;

export interface Range {
  readonly gte: string;
  readonly lt: string;
}

/** One state of the database. It fails only with `unavailable`. */
export interface View {
  get(key: string): string | undefined;
  getMany(keys: string[]): Promise<(string | undefined)[]>;
  /** The first `limit` keys of the range: fewer only if it has no more. */
  keys(range: Range, limit: number): Promise<string[]>;
}

/** Up to here, reading on this thread costs less than a trip to another. */
const MAX_INLINE_READS = 256;
const ITERATOR_BUFFER_BYTES = 1024 * 1024;
const SCAN_KEYS = 1024;
const MIN_SWEEP_KEYS = 16;

/** What is synced: LevelDB shows a write only after its sync. With a snapshot, what was synced then. */
export class SyncedView implements View {
  readonly #db: Database;
  readonly #options: { snapshot: Snapshot } | undefined;

  constructor(db: Database, snapshot?: Snapshot) {
    this.#db = db;
    this.#options = snapshot && { snapshot };
  }

  get(key: string): string | undefined {
    try {
      return this.#options ? this.#db.getSync<string, string>(key, this.#options) : this.#db.getSync(key);
    } catch (error) {
      throw unavailable("read", error);
    }
  }

  async getMany(keys: string[]): Promise<(string | undefined)[]> {
    if (keys.length <= MAX_INLINE_READS) return keys.map((key) => this.get(key));
    try {
      return await this.#db.getMany<string, string>(keys, { ...this.#options });
    } catch (error) {
      throw unavailable("read", error);
    }
  }

  async keys(range: Range & { reverse?: boolean }, limit: number, keep?: (key: string) => boolean): Promise<string[]> {
    const options = { ...range, ...this.#options, highWaterMarkBytes: ITERATOR_BUFFER_BYTES };
    const found: string[] = [];
    try {
      const iterator = this.#db.keys(options);
      try {
        while (found.length < limit) {
          const keys = await iterator.nextv(keep ? Math.max(limit, MIN_SWEEP_KEYS) : limit - found.length);
          if (keys.length === 0) break;
          for (const key of keys) if (found.length < limit && (!keep || keep(key))) found.push(key);
        }
      } finally {
        await iterator.close();
      }
    } catch (error) {
      throw unavailable("read", error);
    }
    return found;
  }

  /** The first `limit` keys of the range, with their values. */
  async entries(range: Range, limit: number): Promise<[key: string, value: string][]> {
    let found: [string, string][] = [];
    try {
      const iterator = this.#db.iterator({ ...range, ...this.#options, highWaterMarkBytes: ITERATOR_BUFFER_BYTES });
      try {
        while (found.length < limit) {
          const entries = await iterator.nextv(limit - found.length);
          if (entries.length === 0) break;
          found = found.concat(entries);
        }
      } finally {
        await iterator.close();
      }
    } catch (error) {
      throw unavailable("read", error);
    }
    return found;
  }
}

export function under(prefix: string): Range {
  return { gte: prefix, lt: prefix + END };
}

/** Every key of the range, a part at a time. */
export async function* scan(view: View, range: Range, partSize = SCAN_KEYS): AsyncGenerator<string[]> {
  for (let gte = range.gte; ; ) {
    const keys = await view.keys({ gte, lt: range.lt }, partSize);
    yield keys;
    if (keys.length < partSize) return;
    gte = successor(keys.at(-1) as string);
  }
}

/**
 * The first `limit` keys under the prefixes, from `start` on. No prefix starts with another. They are swept in order, so that
 * neighbours share a scan and no deleted key is stepped over twice.
 */
export async function keysUnder(
  view: View,
  prefixes: readonly string[],
  limit = Number.POSITIVE_INFINITY,
  start = "",
): Promise<string[]> {
  const ranges = prefixes
    .toSorted()
    .map(under)
    .filter(({ lt }) => lt > start);
  const lt = ranges.at(-1)?.lt;
  const found: string[] = [];
  if (lt === undefined) return found;
  for (let at = 0, gte = start, partSize = MIN_SWEEP_KEYS; ; ) {
    const first = (ranges[at] as Range).gte;
    const isApart = gte < first;
    // Read far ahead only while nothing lies between the wanted keys, or in the last range.
    partSize = isApart ? MIN_SWEEP_KEYS : Math.min(partSize * 4, SCAN_KEYS);
    if (at === ranges.length - 1) partSize = SCAN_KEYS;
    const keys = await view.keys({ gte: isApart ? first : gte, lt }, partSize);
    for (const key of keys) {
      while (key >= (ranges[at] as Range).lt) at++;
      if (key >= (ranges[at] as Range).gte) found.push(key);
      if (found.length === limit) return found;
    }
    if (keys.length < partSize) return found;
    gte = successor(keys.at(-1) as string);
  }
}

export function unavailable(action: "read" | "write", cause: unknown): TocsinError {
  return new TocsinError("unavailable", `The store cannot ${action} (${reasonOf(cause)}). Check its disk and retry.`, {
    cause,
  });
}

/** abstract-level wraps what LevelDB said in an error of its own. */
export function reasonOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause instanceof Error ? reasonOf(error.cause) : error.message;
}
