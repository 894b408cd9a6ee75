import { lowerBound } from "../../../core/lower-bound.js";
import type { Batch, Database, Range } from "./view.js";

const MAX_KEYS = 20_000;
const MAX_CHARACTERS = 4 * 1024 * 1024;

/** The writes of several transactions, which share one sync and can be read before it. */
export class WriteGroup {
  readonly synced: Promise<void>;
  resolve!: () => void;
  reject!: (error: Error) => void;
  readonly #batch: Batch;
  /** By the first character of their keys. */
  readonly #spaces = new Map<number, SpaceWrites>();
  #size = 0;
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

  /** How many puts and deletes it holds. */
  get size(): number {
    return this.#size;
  }

  get full(): boolean {
    return this.#size >= MAX_KEYS || this.#characters >= MAX_CHARACTERS;
  }

  set(key: string, value: string | null): void {
    if (value === null) this.#batch.del(key);
    else this.#batch.put(key, value);
    this.#size++;
    this.#characters += key.length + (value?.length ?? 0);
    let space = this.#spaces.get(key.charCodeAt(0));
    if (!space) {
      space = new SpaceWrites();
      this.#spaces.set(key.charCodeAt(0), space);
    }
    space.add(key, value);
  }

  /** Null if it deletes the key, and undefined if it leaves it alone. */
  get(key: string): string | null | undefined {
    return this.#spaces.get(key.charCodeAt(0))?.get(key);
  }

  /** The keys that it puts or deletes in a range of one space, in order. */
  *keysIn({ gte, lt }: Range): Generator<string> {
    const keys = this.#spaces.get(gte.charCodeAt(0))?.sortedKeys() ?? [];
    for (let at = lowerBound(keys, gte), end = lowerBound(keys, lt); at < end; at++) yield keys[at] as string;
  }

  async write(): Promise<void> {
    await this.#batch.write({ sync: true });
  }
}

/** Hashed and sorted only when somebody asks, since most are synced before that. */
class SpaceWrites {
  readonly #newKeys: string[] = [];
  readonly #newValues: (string | null)[] = [];
  readonly #values = new Map<string, string | null>();
  readonly #keys: string[] = [];
  #isSorted = true;

  add(key: string, value: string | null): void {
    this.#newKeys.push(key);
    this.#newValues.push(value);
  }

  get(key: string): string | null | undefined {
    if (this.#newKeys.length > 0) this.#index();
    return this.#values.get(key);
  }

  sortedKeys(): readonly string[] {
    this.#index();
    if (!this.#isSorted) this.#keys.sort();
    this.#isSorted = true;
    return this.#keys;
  }

  #index(): void {
    for (let at = 0; at < this.#newKeys.length; at++) {
      const key = this.#newKeys[at] as string;
      this.#values.set(key, this.#newValues[at] as string | null);
      if (this.#values.size === this.#keys.length) continue;
      this.#keys.push(key);
      this.#isSorted = false;
    }
    this.#newKeys.length = 0;
    this.#newValues.length = 0;
  }
}
