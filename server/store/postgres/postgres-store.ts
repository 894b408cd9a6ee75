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
import { dueKeyOf } from "../level/tables.js";
import { readCounts } from "./counts.js";
import type { Database } from "./database.js";
import { countDue, readUpcoming } from "./due.js";
import { scanDue } from "./due-keys.js";
import { rowChangesOf } from "./fire-writes.js";
import {
  listBatches,
  listDeadlines,
  listFires,
  listJobs,
  listMarks,
  readByIds,
  readFires,
  readHeld,
  readMarks,
  readOldestUnfinished,
} from "./listings.js";
import { LockedRows } from "./locked-rows.js";
import { searchDeadlines, searchJobs } from "./search.js";
import { PostgresSharing } from "./sharing.js";
import { snapshotOf } from "./snapshot.js";
import { BATCHES, JOBS } from "./tables.js";
import { listLanes, listTopics, readFirstOfferable, readTopics } from "./topics.js";
import { PostgresTransaction } from "./transaction.js";
import { keepUp } from "./upkeep.js";
import { sendChanges, sendManyJobs } from "./writes.js";

export class PostgresStore implements Store {
  readonly dueKeyOf = dueKeyOf;
  readonly sharing: PostgresSharing;
  readonly #database: Database;
  readonly #onSync: SyncListener | undefined;
  readonly #upkeep: NodeJS.Timeout;

  /** For a database that is open. */
  constructor(database: Database, onSync: SyncListener | undefined) {
    this.#onSync = onSync;
    this.#database = database;
    this.sharing = new PostgresSharing(database);
    // The database logs its own failures, and the next turn makes up for this one.
    this.#upkeep = setInterval(() => keepUp(database).catch(() => undefined), database.patienceMs).unref();
  }

  get writable(): boolean {
    return this.#database.writable;
  }

  transact(work: (transaction: Transaction) => Promise<Changes>): Promise<void> {
    return this.#database.write(async (session, isFollowed) => {
      const { locks, clock } = this.#database;
      const locked = new LockedRows();
      const changes = await work(new PostgresTransaction(session, locks, locked, clock.nowMs()));
      const rest = await sendManyJobs(session, locked, changes);
      const fireRows = rowChangesOf(changes.fires, locked);
      const sentAtMs = performance.now();
      // If the server refuses a write, it takes this COMMIT for a ROLLBACK.
      await Promise.all([
        sendChanges(session, locked, rest, fireRows),
        this.sharing.exchangeNews(session, changes.fires, isFollowed),
        session.rows("COMMIT"),
      ]);
      // Another replica's delivery may have passed over these fires while their pack was held.
      if (fireRows.leavesOfferable) this.sharing.announce("backlog");
      if (Object.values(changes).some(({ length }) => length > 0)) this.#onSync?.(performance.now() - sentAtMs);
    });
  }

  listDeadlines(filter: DeadlineFilter, page: PageRequest): Promise<Page<DeadlineRecord>> {
    if (filter.search) return searchDeadlines(this.#database, filter, filter.search, page);
    return listDeadlines(this.#database, filter, page);
  }

  listFires(filter: FireFilter, page: PageRequest): Promise<Page<FireRecord>> {
    return listFires(this.#database, filter, page);
  }

  listJobs(filter: JobFilter, page: PageRequest): Promise<Page<JobRecord>> {
    if (filter.search) return searchJobs(this.#database, filter, filter.search, page);
    return this.#database.read((session) => listJobs(session, filter, page));
  }

  listBatches(jobId: string, page: PageRequest): Promise<Page<BatchRecord>> {
    return this.#database.read((session) => listBatches(session, jobId, page));
  }

  listMarks(scope: string, page: PageRequest): Promise<Page<Mark>> {
    return this.#database.read((session) => listMarks(session, scope, page));
  }

  listTopics(page: PageRequest): Promise<Page<string>> {
    return this.#database.read((session) => listTopics(session, page));
  }

  readTopics(topics: readonly string[]): Promise<TopicBacklog[]> {
    return this.#database.read((session) => readTopics(session, topics));
  }

  listLanes(queue: Queue, after?: string): Promise<LanePage> {
    return this.#database.read((session) => listLanes(session, queue, after));
  }

  readFires(ids: readonly string[]): Promise<FireRecord[]> {
    return this.#database.read((session) => readFires(session, ids));
  }

  readJobs(ids: readonly string[]): Promise<JobRecord[]> {
    return this.#database.read((session) => readByIds(session, JOBS, ids));
  }

  readBatches(ids: readonly string[]): Promise<BatchRecord[]> {
    return this.#database.read((session) => readByIds(session, BATCHES, ids));
  }

  readMarks(keys: readonly MarkKey[]): Promise<Mark[]> {
    return this.#database.read((session) => readMarks(session, keys));
  }

  readHeld(supposed: ReadonlyMap<string, readonly string[]>): Promise<Map<string, string[]>> {
    return this.#database.read((session) => readHeld(session, supposed));
  }

  readCounts(topics?: TopicSelection): Promise<Counts> {
    return this.#database.read((session) => readCounts(session, topics));
  }

  readOldestUnfinished(exceptWaitingOn: readonly string[] = []): Promise<number | undefined> {
    return this.#database.read((session) => readOldestUnfinished(session, exceptWaitingOn));
  }

  readFirstOfferable(topics: readonly string[]): Promise<FireRecord[]> {
    return this.#database.read((session) => readFirstOfferable(session, topics));
  }

  readUpcoming(limit: number): Promise<(DeadlineRecord | JobRecord)[]> {
    return this.#database.read((session) => readUpcoming(session, limit));
  }

  countDue(buckets: Buckets, limit: number): Promise<DueCounts> {
    return this.#database.read((session) => countDue(session, buckets, limit));
  }

  scanDue(scan: DueScan): Promise<DueEntries> {
    return this.#database.read((session) => scanDue(session, scan));
  }

  snapshot(): AsyncIterable<Records> {
    return snapshotOf(this.#database);
  }

  async close(): Promise<void> {
    clearInterval(this.#upkeep);
    this.sharing.stop();
    await this.#database.close();
  }
}
