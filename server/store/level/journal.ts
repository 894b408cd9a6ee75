import type { TocsinError } from "../../../core/errors.js";
import type { SyncListener } from "../../engine/store.js";
import { type Database, type Range, SyncedView, unavailable, type View } from "./view.js";
import { WriteGroup } from "./write-group.js";

const SMALL_GROUP_KEYS = 256;

/**
 * Writes in groups: while one syncs, the next forms. As a view it shows the database as it will be once
 * both are synced. After one failed write it refuses everything, because LevelDB would accept further
 * writes and lose them at the next open.
 */
export class Journal implements View {
  readonly #db: Database;
  readonly #disk: SyncedView;
  readonly #onFailure: (error: TocsinError) => void;
  readonly #onSync: SyncListener | undefined;
  #syncing: WriteGroup | undefined;
  #forming: WriteGroup | undefined;
  #failure: TocsinError | undefined;

  constructor(db: Database, onFailure: (error: TocsinError) => void, onSync?: SyncListener) {
    this.#db = db;
    this.#disk = new SyncedView(db);
    this.#onFailure = onFailure;
    this.#onSync = onSync;
  }

  get(key: string): string | undefined {
    this.#check();
    let value = this.#forming?.get(key);
    if (value === undefined) value = this.#syncing?.get(key);
    return value === undefined ? this.#disk.get(key) : (value ?? undefined);
  }

  async getMany(keys: string[]): Promise<(string | undefined)[]> {
    this.#check();
    const groups = this.#groups();
    const values = await this.#disk.getMany(keys);
    for (const group of groups) {
      for (let at = 0; at < keys.length; at++) {
        const value = group.get(keys[at] as string);
        if (value !== undefined) values[at] = value ?? undefined;
      }
    }
    return values;
  }

  async keys(range: Range, limit: number): Promise<string[]> {
    this.#check();
    // Taken before the scan starts: a group that is synced meanwhile may be missing from it.
    const groups = this.#groups();
    if (groups.length === 0) return this.#disk.keys(range, limit);
    const keys = await this.#disk.keys(range, limit, (key) => !groups.some((group) => group.get(key) !== undefined));
    for (const [position, group] of groups.entries()) {
      const newer = groups[position + 1];
      const most = keys.length + limit;
      for (const key of group.keysIn(range)) {
        if (keys.length === most) break;
        if (group.get(key) !== null && newer?.get(key) === undefined) keys.push(key);
      }
    }
    return keys.sort().slice(0, limit);
  }

  /** The least key of the range with an unsynced write, or else the range's end. */
  firstUnsynced(range: Range): string {
    let lt = range.lt;
    for (const group of this.#groups()) lt = group.keysIn({ gte: range.gte, lt }).next().value ?? lt;
    return lt;
  }

  /** Adds the writes to one group. A null value deletes. */
  append(keys: readonly string[], values: readonly (string | null)[]): void {
    this.#check();
    if (keys.length === 0) return;
    try {
      this.#forming ??= new WriteGroup(this.#db);
      for (let at = 0; at < keys.length; at++) this.#forming.set(keys[at] as string, values[at] as string | null);
    } catch (error) {
      throw this.#fail(error);
    }
  }

  /** Whether a small group is forming while none syncs, so that waiting a moment could save a sync. */
  get couldWait(): boolean {
    return !this.#syncing && this.#forming !== undefined && this.#forming.size < SMALL_GROUP_KEYS;
  }

  /** Has what was appended written, now or as soon as the write under way ends. */
  flush(): void {
    if (!this.#syncing) void this.#flush();
  }

  /** Settles with everything that has been appended. */
  synced(): Promise<void> {
    if (this.#failure) return Promise.reject(this.#failure);
    return (this.#forming ?? this.#syncing)?.synced ?? Promise.resolve();
  }

  /** While the forming group is full, a promise for when it has left. */
  backlog(): Promise<void> | undefined {
    return this.#forming?.full ? this.#syncing?.synced : undefined;
  }

  async #flush(): Promise<void> {
    while (this.#forming) {
      const group = this.#forming;
      this.#syncing = group;
      this.#forming = undefined;
      const startMs = performance.now();
      try {
        await group.write();
      } catch (error) {
        this.#fail(error);
        return;
      }
      this.#syncing = undefined;
      group.resolve();
      this.#onSync?.(performance.now() - startMs);
    }
  }

  #fail(cause: unknown): TocsinError {
    if (this.#failure) return this.#failure;
    const failure = unavailable("write", cause);
    this.#failure = failure;
    for (const group of this.#groups()) group.reject(failure);
    this.#syncing = undefined;
    this.#forming = undefined;
    this.#onFailure(failure);
    return failure;
  }

  /** Oldest first. */
  #groups(): WriteGroup[] {
    return [this.#syncing, this.#forming].filter((group) => group !== undefined);
  }

  #check(): void {
    if (this.#failure) throw this.#failure;
  }
}
