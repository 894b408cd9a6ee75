import { lowerBound } from "./keys.js";
import type { Batch, Database, Range } from "./view.js";

const MAX_KEYS = 20_000;
const MAX_CHARACTERS = 4 * 1024 * 1024;

/** The writes of several transactions, which share one sync and can be read before it. */
export class WriteGroup {
  /** Null: deleted. */
  readonly values = new Map<string, string | null>();
  readonly synced: Promise<void>;
  resolve!: () => void;
  reject!: (error: Error) => void;
  readonly #batch: Batch;
  /** Sorted only when a scan asks, which most groups never see. */
  readonly #spaces = new Map<number, { keys: string[]; sorted: boolean }>();
  #characters = 0;

  constructor(db: Database) {
    this.#batch = db.batch();
    this.synced = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    // A group may fail before the transaction that opened it has come to wait for it.
    this.synced.catch(() => {});
  }

  get full(): boolean {
    return this.values.size >= MAX_KEYS || this.#characters >= MAX_CHARACTERS;
  }

  set(key: string, value: string | null): void {
    const sizeBefore = this.values.size;
    this.values.set(key, value);
    if (value === null) this.#batch.del(key);
    else this.#batch.put(key, value);
    this.#characters += key.length + (value?.length ?? 0);
    if (this.values.size === sizeBefore) return;
    const space = this.#spaces.get(key.charCodeAt(0));
    if (space) {
      space.keys.push(key);
      space.sorted = false;
    } else {
      this.#spaces.set(key.charCodeAt(0), { keys: [key], sorted: true });
    }
  }

  /** The keys that it puts or deletes in a range of one space, in order. */
  *keysIn({ gte, lt }: Range): Generator<string> {
    const space = this.#spaces.get(gte.charCodeAt(0));
    if (!space) return;
    if (!space.sorted) space.keys.sort();
    space.sorted = true;
    for (let at = lowerBound(space.keys, gte), end = lowerBound(space.keys, lt); at < end; at++) {
      yield space.keys[at] as string;
    }
  }

  async write(): Promise<void> {
    await this.#batch.write({ sync: true });
  }
}
