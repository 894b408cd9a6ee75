import type { TocsinError } from "../../../core/errors.js";
import type { Logger } from "../../../core/logger.js";
import { RecentCache } from "../../../core/recent-cache.js";
import { isUnfinished } from "../../engine/records.js";
import type { Changes, SyncListener, Transaction } from "../../engine/store.js";
import { type Draft, draftChanges } from "./draft.js";
import { type FirePage, weighPage } from "./fire-page.js";
import { Journal } from "./journal.js";
import { Space } from "./keys.js";
import { QueueHeads } from "./queue-heads.js";
import { Reader } from "./reader.js";
import { draftRepair } from "./repair.js";
import { LevelTransaction, type Read } from "./transaction.js";
import type { Database } from "./view.js";

/** Holds the fires that a subscriber with the largest `maxInFlight` has yet to acknowledge. */
const CACHED_PAGE_BYTES = 8 * 1024 * 1024;

function ignore(): void {}

/**
 * Runs transactions one after another, each without waiting for the sync of those before it. It holds all
 * that is remembered about the database, and is thrown away after a failed write.
 */
export class Writer {
  readonly #journal: Journal;
  readonly #logger: Logger;
  readonly #heads = new QueueHeads();
  readonly #pages = new RecentCache<FirePage>(CACHED_PAGE_BYTES, weighPage);
  #waitingTurns = 0;
  #deferred = false;
  #lastTurn: Promise<unknown> = Promise.resolve();
  #lastRead: Promise<unknown> = Promise.resolve();

  constructor(db: Database, logger: Logger, onFailure: (error: TocsinError) => void, onSync?: SyncListener) {
    this.#journal = new Journal(db, onFailure, onSync);
    this.#logger = logger;
  }

  transact(work: (transaction: Transaction) => Promise<Changes>): Promise<void> {
    return this.#inTurn(async () => {
      const changes = await work(new LevelTransaction(this.#read, this.#heads));
      this.#commit(await this.#read((reader) => draftChanges(reader, changes)));
    });
  }

  repair(keys: Iterable<string>): Promise<void> {
    return this.#inTurn(async () => this.#commit(await draftRepair(this.#journal, keys, this.#logger)));
  }

  /** No synced entry of the due index is less than this. */
  get dueFloor(): string {
    return this.#journal.firstUnsynced({ gte: Space.due, lt: this.#heads.due.floor });
  }

  /** Even a refusal waits for the sync, because it may rest on something that is then not written. */
  #inTurn(step: () => Promise<void>): Promise<void> {
    this.#waitingTurns++;
    return new Promise((resolve, reject) => {
      this.#lastTurn = this.#lastTurn.then(async () => {
        let settle: () => void = resolve;
        try {
          await this.#journal.backlog();
          await step();
        } catch (error) {
          settle = () => reject(error);
          await this.#lastRead;
        }
        this.#waitingTurns--;
        this.#flush();
        this.#journal.synced().then(settle, reject);
      });
    });
  }

  /** A small write waits for one more transaction that is ready to run, which saves that one a sync. */
  #flush(): void {
    this.#deferred = !this.#deferred && this.#waitingTurns > 0 && this.#journal.couldWait;
    if (!this.#deferred) this.#journal.flush();
  }

  /** Reads also take turns, so that a repair never writes under a scan. */
  readonly #read: Read = (read) => {
    const result = this.#lastRead.then(async () => {
      for (;;) {
        const reader = new Reader(this.#journal, this.#pages);
        const answer = await read(reader);
        if (reader.damaged.size === 0) return answer;
        const draft = await draftRepair(this.#journal, reader.damaged, this.#logger);
        if (draft.keys.length === 0) throw new Error(`Cannot repair the keys ${JSON.stringify([...reader.damaged])}`);
        this.#commit(draft);
      }
    });
    this.#lastRead = result.then(ignore, ignore);
    return result;
  };

  #commit({ keys, values, pages }: Draft): void {
    this.#journal.append(keys, values);
    for (let at = 0; at < keys.length; at++) {
      const key = keys[at] as string;
      const head = this.#heads.holding(key);
      if (values[at] === null) head?.remove(key);
      else head?.add(key);
    }
    for (const [pageId, page] of pages) {
      // A finished page is rarely read again, and keeping it would only make work for the garbage collector.
      if (page.some(({ fire }) => isUnfinished(fire))) this.#pages.set(pageId, page);
      else this.#pages.delete(pageId);
    }
  }
}
