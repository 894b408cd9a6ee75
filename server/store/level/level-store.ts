import { setTimeout as sleep } from "node:timers/promises";
import { TocsinError } from "../../../core/errors.js";
import type { Logger } from "../../../core/logger.js";
import type { BatchRecord, DeadlineRecord, FireRecord, JobRecord, Mark, MarkKey } from "../../engine/records.js";
import type {
  Buckets,
  Changes,
  Counts,
  DeadlineFilter,
  DueCounts,
  DueEntries,
  DueScan,
  FireFilter,
  JobFilter,
  LanePage,
  Page,
  PageRequest,
  Queue,
  Records,
  Store,
  SyncListener,
  TopicBacklog,
  TopicSelection,
  Transaction,
} from "../../engine/store.js";
import { readCounts } from "./counters.js";
import { countDue, readUpcoming, scanDue } from "./due-index.js";
import { openDatabase } from "./format.js";
import { batchKey, jobKey, markKey } from "./keys.js";
import { listBatches, listDeadlines, listFires, listJobs, listMarks, readOldestUnfinished } from "./listings.js";
import { Reader } from "./reader.js";
import { readEverything } from "./snapshot.js";
import { batches, dueKeyOf, jobs, marks } from "./tables.js";
import { listLanes, listTopics, readFirstOfferable, readTopics } from "./topics.js";
import { type Database, reasonOf, SyncedView } from "./view.js";
import { Writer } from "./writer.js";

const FIRST_REOPEN_DELAY_MS = 25;
const MAX_REOPEN_DELAY_MS = 1000;

/** A store on any abstract-level database. It owns the database, and reopens it after a failed write. */
export class LevelStore implements Store {
  readonly dueKeyOf = dueKeyOf;
  readonly #db: Database;
  readonly #location: string;
  readonly #logger: Logger;
  readonly #onSync: SyncListener | undefined;
  readonly #beforeReopen: (() => Promise<void>) | undefined;
  readonly #closing = new AbortController();
  /** What `close` waits for. */
  readonly #busy = new Set<Promise<unknown>>();
  /** The writer, or why there is none. */
  #state: Writer | TocsinError;
  #closed: Promise<void> | undefined;

  /** `beforeReopen` runs while the database is closed, and throws if its files must be left alone. */
  static async open(
    db: Database,
    location: string,
    logger: Logger,
    onSync?: SyncListener,
    beforeReopen?: () => Promise<void>,
  ): Promise<LevelStore> {
    await openDatabase(db, location, true, logger);
    return new LevelStore(db, location, logger, onSync, beforeReopen);
  }

  private constructor(
    db: Database,
    location: string,
    logger: Logger,
    onSync: SyncListener | undefined,
    beforeReopen: (() => Promise<void>) | undefined,
  ) {
    this.#beforeReopen = beforeReopen;
    this.#db = db;
    this.#location = location;
    this.#logger = logger;
    this.#onSync = onSync;
    this.#state = this.#newWriter();
  }

  get writable(): boolean {
    return this.#state instanceof Writer && !this.#closed;
  }

  transact(work: (transaction: Transaction) => Promise<Changes>): Promise<void> {
    return this.#use((writer) => writer.transact(work));
  }

  listDeadlines(filter: DeadlineFilter, page: PageRequest): Promise<Page<DeadlineRecord>> {
    return this.#read((reader, _, writer) => listDeadlines(reader, writer.dueFloor, filter, page));
  }

  listFires(filter: FireFilter, page: PageRequest): Promise<Page<FireRecord>> {
    return this.#read((reader, view) => listFires(reader, view, filter, page));
  }

  listJobs(filter: JobFilter, page: PageRequest): Promise<Page<JobRecord>> {
    return this.#read((reader) => listJobs(reader, filter, page));
  }

  listBatches(jobId: string, page: PageRequest): Promise<Page<BatchRecord>> {
    return this.#read((reader, view) => listBatches(reader, view, jobId, page));
  }

  listMarks(scope: string, page: PageRequest): Promise<Page<Mark>> {
    return this.#read((reader) => listMarks(reader, scope, page));
  }

  listTopics(page: PageRequest): Promise<Page<string>> {
    return this.#read((reader) => listTopics(reader, page));
  }

  readTopics(topics: readonly string[]): Promise<TopicBacklog[]> {
    return this.#read((reader) => readTopics(reader, topics));
  }

  listLanes(queue: Queue, after?: string): Promise<LanePage> {
    return this.#read((reader) => listLanes(reader, queue, after));
  }

  readFires(ids: readonly string[]): Promise<FireRecord[]> {
    return this.#read(async (reader) => reader.fires(ids));
  }

  readJobs(ids: readonly string[]): Promise<JobRecord[]> {
    return this.#read((reader) => reader.records(jobs, [...new Set(ids)].map(jobKey)));
  }

  readBatches(ids: readonly string[]): Promise<BatchRecord[]> {
    return this.#read((reader) => reader.records(batches, [...new Set(ids)].map(batchKey)));
  }

  readMarks(keys: readonly MarkKey[]): Promise<Mark[]> {
    const markKeys = new Set(keys.map(({ scope, name }) => markKey(scope, name)));
    return this.#read((reader) => reader.records(marks, [...markKeys]));
  }

  readHeld(supposed: ReadonlyMap<string, readonly string[]>): Promise<Map<string, string[]>> {
    return this.#read(async (reader) => reader.held(supposed));
  }

  readCounts(topics?: TopicSelection): Promise<Counts> {
    return this.#read((reader) => readCounts(reader.view, reader.damaged, topics));
  }

  readOldestUnfinished(exceptWaitingOn: readonly string[] = []): Promise<number | undefined> {
    return this.#read((reader) => readOldestUnfinished(reader, exceptWaitingOn));
  }

  readFirstOfferable(topics: readonly string[]): Promise<FireRecord[]> {
    return this.#read((reader) => readFirstOfferable(reader, topics));
  }

  readUpcoming(limit: number): Promise<(DeadlineRecord | JobRecord)[]> {
    return this.#read((reader, _, writer) => readUpcoming(reader, writer.dueFloor, limit));
  }

  countDue(buckets: Buckets, limit: number): Promise<DueCounts> {
    return this.#read((_, view, writer) => countDue(view, writer.dueFloor, buckets, limit));
  }

  scanDue(scan: DueScan): Promise<DueEntries> {
    return this.#read((reader, view, writer) => scanDue(reader, view, writer.dueFloor, scan));
  }

  async *snapshot(): AsyncGenerator<Records> {
    const snapshot = await this.#use(async () => this.#db.snapshot());
    const reader = new Reader(new SyncedView(this.#db, snapshot));
    const parts = readEverything(reader);
    try {
      for (;;) {
        // Only a step counts as a use, so that a slow reader cannot keep the store from closing.
        const part = await this.#use(async (writer) => {
          const step = await parts.next();
          if (reader.damaged.size > 0) this.#track(writer.repair(new Set(reader.damaged)));
          reader.damaged.clear();
          return step;
        });
        if (part.done) return;
        yield part.value;
      }
    } finally {
      await snapshot.close();
    }
  }

  close(): Promise<void> {
    this.#closed ??= (async () => {
      this.#closing.abort();
      while (this.#busy.size > 0) await Promise.allSettled(this.#busy);
      await this.#db.close();
    })();
    return this.#closed;
  }

  #use<T>(action: (writer: Writer) => Promise<T>): Promise<T> {
    if (this.#closed) return Promise.reject(new TocsinError("unavailable", "The store is closed."));
    return this.#state instanceof Writer ? this.#track(action(this.#state)) : Promise.reject(this.#state);
  }

  #track<T>(promise: Promise<T>): Promise<T> {
    const forget = (): boolean => this.#busy.delete(promise);
    this.#busy.add(promise);
    promise.then(forget, forget);
    return promise;
  }

  /** Reads from a snapshot, so that indexes and records agree. */
  #read<T>(read: (reader: Reader, view: SyncedView, writer: Writer) => Promise<T>): Promise<T> {
    return this.#use(async (writer) => {
      const snapshot = this.#db.snapshot();
      const view = new SyncedView(this.#db, snapshot);
      const reader = new Reader(view);
      try {
        return await read(reader, view, writer);
      } finally {
        await snapshot.close();
        // The answer does not wait. If the repair fails, the next reader finds the damage again.
        if (reader.damaged.size > 0) this.#track(writer.repair(reader.damaged));
      }
    });
  }

  #newWriter(): Writer {
    const onFailure = (failure: TocsinError): void => {
      this.#state = failure;
      this.#logger.error({ reason: reasonOf(failure) }, "A write failed; refusing requests until the store reopens");
      this.#track(this.#heal());
    };
    return new Writer(this.#db, this.#logger, onFailure, this.#onSync);
  }

  async #heal(): Promise<void> {
    const { signal } = this.#closing;
    let lastReason = "";
    for (let delayMs = FIRST_REOPEN_DELAY_MS; !signal.aborted; delayMs = Math.min(2 * delayMs, MAX_REOPEN_DELAY_MS)) {
      try {
        await sleep(delayMs, undefined, { signal });
        await this.#db.close();
        await this.#beforeReopen?.();
        // If the volume has gone, an empty store in its place would pass for a healthy one.
        await openDatabase(this.#db, this.#location, false, this.#logger);
        this.#state = this.#newWriter();
        this.#logger.info({}, "The store is writable again");
        return;
      } catch (error) {
        // LevelDB names a new file in each attempt's error, which is no news.
        const reason = reasonOf(error).replace(/\d+/g, "");
        if (!signal.aborted && reason !== lastReason) {
          this.#logger.warn({ reason: reasonOf(error) }, "Cannot reopen the store yet; still trying");
        }
        lastReason = reason;
      }
    }
  }
}
