import type { Clock } from "./clock.js";
import type {
  BatchRecord,
  ClaimKey,
  DeadlineKey,
  DeadlineRecord,
  FireRecord,
  FireState,
  JobRecord,
  Mark,
  MarkKey,
  Timer,
} from "./records.js";

/**
 * Where records live. A store knows no scheduling rule: it reads under mutual exclusion and commits
 * atomically. While it cannot work it rejects with a `TocsinError` whose code is `unavailable`. A
 * record that it cannot decode is set aside, logged, counted and left out of every answer.
 */
export interface Store {
  /**
   * Runs `work`, commits the changes that it returns and resolves once they, and everything that `work`
   * read, are synced. If `work` throws, nothing changes. It may be run again, so it has no other effects.
   */
  transact(work: (transaction: Transaction) => Promise<Changes>): Promise<void>;

  // These see only what is synced, and wait for no transaction.

  /** By `fireAtMs`, then in an order of the store's choice. */
  listDeadlines(filter: DeadlineFilter, page: PageRequest): Promise<Page<DeadlineRecord>>;
  /** By id, descending. */
  listFires(filter: FireFilter, page: PageRequest): Promise<Page<FireRecord>>;
  /** By id, ascending. */
  listJobs(filter: JobFilter, page: PageRequest): Promise<Page<JobRecord>>;
  /** By id, descending. */
  listBatches(jobId: string, page: PageRequest): Promise<Page<BatchRecord>>;
  /** By name, ascending. */
  listMarks(scope: string, page: PageRequest): Promise<Page<Mark>>;
  /** The topics that have a waiting, delivered or failed fire, in the order of code points. */
  listTopics(page: PageRequest): Promise<Page<string>>;
  /** One for each name, in their order. It takes no longer with more fires. */
  readTopics(topics: readonly string[]): Promise<TopicBacklog[]>;
  /** The lanes of a queue that have a fire for which `isOfferable` holds. It takes no longer with more fires in each. */
  listLanes(queue: Queue, after?: string): Promise<LanePage>;
  /** Those that exist, in any order; so for the other reads by id. */
  readFires(ids: readonly string[]): Promise<FireRecord[]>;
  readJobs(ids: readonly string[]): Promise<JobRecord[]>;
  readBatches(ids: readonly string[]): Promise<BatchRecord[]>;
  readMarks(keys: readonly MarkKey[]): Promise<Mark[]>;
  /** Given the ids of fires by their supposed `holder`, those of each that it does hold. It reads no payload. */
  readHeld(supposed: ReadonlyMap<string, readonly string[]>): Promise<Map<string, string[]>>;
  /** The totals, and the counts of the selected topics, by default of all. Only the selection makes it take longer. */
  readCounts(topics?: TopicSelection): Promise<Counts>;
  /**
   * The `firedAtMs` of the delivered or waiting fire with the least id, but for those that wait on the given topics. It
   * may name a later fire if that one is neither on the first `MAX_TOPICS_READ` topics nor among the oldest thousands.
   */
  readOldestUnfinished(exceptWaitingOn?: readonly string[]): Promise<number | undefined>;
  /** Each topic's offerable fire with the least id, if any, dry runs aside. A long payload, result or error may be left out. */
  readFirstOfferable(topics: readonly string[]): Promise<FireRecord[]>;
  /** The deadlines and jobs that are due first, by `dueAtMsOf`. */
  readUpcoming(limit: number): Promise<(DeadlineRecord | JobRecord)[]>;
  /** Counts the first `limit` deadlines and jobs by `dueAtMsOf`. The first bucket also takes all earlier ones. */
  countDue(buckets: Buckets, limit: number): Promise<DueCounts>;
  /** Reads the due index in the order of its keys. It reads no records, but for those that format 1 wrote. */
  scanDue(scan: DueScan): Promise<DueEntries>;
  /** Names the place of a timer that has a `dueAtMsOf`. The keys of earlier times sort first. */
  dueKeyOf(timer: Timer): string;
  /**
   * Every record once, in any order, as they all stood at one moment between the first call of `next` and its
   * answer. No part is empty. It holds up no transaction, nor `close`, after which it fails. The view is
   * released when the reader finishes or stops early.
   */
  snapshot(): AsyncIterable<Records>;

  /** Present if other processes, the replicas, may use the store at the same time. */
  readonly sharing?: Sharing | undefined;
  /** False from a failed write until the store has healed. */
  readonly writable: boolean;
  /** Waits for transactions that have begun. */
  close(): Promise<void>;
}

/** A store calls this after each commit that wrote something, with how long the disk or database took. */
export type SyncListener = (durationMs: number) => void;

/**
 * `backlog`: fires have entered a queue. `room`: another replica's subscriber holds fewer fires than it thinks.
 * `drain`: a Drain waits for the replica that has its stream.
 */
export const HINTS = ["backlog", "room", "drain"] as const;
export type Hint = (typeof HINTS)[number];

/** How replicas learn of each other's work. */
export interface Sharing {
  /** The store's time, which all replicas go by. It is never ahead of it, and is fresh inside a transaction. */
  readonly clock: Clock;
  /** Tells the other replicas soon, or not at all: they also poll. Costs little, however often it is called. */
  announce(hint: Hint): void;
  onHint(listener: (hint: Hint) => void): void;
  /**
   * From when it resolves, reports each change by another replica for which `isNews` holds, in order for each
   * fire and without relying on hints. After `onGap`, changes were missed and no more follow. Gives its stop.
   */
  followFires(onFires: (fires: FireRecord[]) => void, onGap: (error: unknown) => void): Promise<() => void>;
}

/**
 * What is read here stays as it is until the commit. A `lock` waits for other transactions; a `take`
 * passes over what they hold. A transaction does not see its own changes.
 */
export interface Transaction {
  /** Locks each source as a whole, and returns the selected deadlines that are pending. */
  lockDeadlines(selections: readonly DeadlineSelection[]): Promise<DeadlineRecord[]>;
  /**
   * The same, but of the sources that are selected whole it takes at most `limit` deadlines in all, and stops short as a
   * take does. Those come last, by source and then claim id in the order of code points, and start behind `after`. A read
   * that is asked for before this one has been answered comes after its locks all the same.
   */
  lockDeadlineSlice(
    selections: readonly DeadlineSelection[],
    limit: number,
    after?: ClaimKey,
  ): Promise<Taken<DeadlineRecord>>;
  /**
   * For each key, whether a stored fire was made from it or its `firedMark` is stored, even while another transaction
   * swaps the one for the other. A key later than every such mark costs no look at them. Call it after `lockDeadlines`.
   */
  haveFired(keys: readonly DeadlineKey[]): Promise<boolean[]>;
  lockFires(ids: readonly string[]): Promise<FireRecord[]>;
  /**
   * One slice, of at most `limit`, of the selected fires for which `isUntouched` holds. It reads neither finished fires
   * nor other sources' backlog. After `lockDeadlines`, it sees the fires of a tick that held those deadlines.
   */
  lockUntouchedFires(selections: readonly FireSelection[], limit: number): Promise<UntouchedFires>;
  /** The waiting and delivered fires of a job. */
  lockUnfinishedFires(jobId: string): Promise<FireRecord[]>;
  /** Locks the ids also where no job has them yet. */
  lockJobs(ids: readonly string[]): Promise<JobRecord[]>;
  lockBatches(ids: readonly string[]): Promise<BatchRecord[]>;
  /** All the batches with this job id. After `lockJobs`, no other can start. */
  lockBatchesOf(jobId: string): Promise<BatchRecord[]>;
  /** A mark that does not exist yet is guarded by the lock on its source or job. */
  lockMarks(keys: readonly MarkKey[]): Promise<Mark[]>;
  /** Lets this transaction alone change the controls of topics. It comes before any other lock. */
  lockTopicControls(): Promise<void>;
  /** Keeps others from `lockTopicControls`. It comes before any other lock. False only if no topic has controls. */
  shareTopicControls(): Promise<boolean>;
  /** Without a lock, so they may change before the commit. */
  readMarks(keys: readonly MarkKey[]): Promise<Mark[]>;
  /** Each topic's delivered fires, with all commits so far. It takes no lock. */
  countDelivered(topics: readonly string[]): Promise<Map<string, number>>;

  /** Timers with `dueAtMsOf(timer) <= nowMs`, oldest first. A read that is asked for next comes after its locks. */
  takeDue(nowMs: number, limit: number): Promise<Taken<Timer>>;
  /** The timers that have these distinct `dueKeyOf`, in their order. It stops short as any take does. */
  takeDueAt(keys: readonly string[]): Promise<TakenAt>;
  /**
   * For each share, the lane's fires for which `isOfferable` holds, by id. They stop short together, as one take does.
   * A share that is filled may report `more` although its lane has none.
   */
  takeOfferable(shares: readonly Share[]): Promise<Taken<FireRecord>[]>;
  /** Fires with `wakeAtMs <= nowMs`. */
  takeWoken(nowMs: number, limit: number): Promise<Taken<FireRecord>>;
  /** Fires with `retainedFromMsOf(fire) <= throughMs`. It takes no longer for the failed fires that it leaves. */
  takeFinished(throughMs: number, limit: number): Promise<Taken<FireRecord>>;
  /** Fires with `failedAtMsOf(fire) <= throughMs`. */
  takeFailed(throughMs: number, limit: number): Promise<Taken<FireRecord>>;
  /** Marks with `expiresAtMs <= nowMs`. */
  takeExpiredMarks(nowMs: number, limit: number): Promise<Taken<Mark>>;
}

/** A take or a page stops short, after one record at least, once its payloads and results pass this. */
export const MAX_READ_BYTES = 4 * 1024 * 1024;

/** A part of a snapshot has at most so many records, and stops short as a page does. */
export const MAX_SNAPSHOT_PART = 1000;

export interface Records {
  readonly deadlines: DeadlineRecord[];
  readonly fires: FireRecord[];
  readonly jobs: JobRecord[];
  readonly batches: BatchRecord[];
  readonly marks: Mark[];
}

export function noRecords(): Records {
  return { deadlines: [], fires: [], jobs: [], batches: [], marks: [] };
}

export interface Taken<T> {
  readonly records: T[];
  /** More records qualify. */
  readonly more: boolean;
  /** From `takeDue` and `takeWoken` without `more`: no other record qualifies before this time. */
  readonly nextAtMs?: number | undefined;
}

export interface TakenAt {
  readonly records: Timer[];
  /** Keys that it found no timer to have. */
  readonly gone: string[];
}

export interface DueScan {
  /** The least key to read: empty, a timer's, or a `resumeAt`. */
  readonly from: string;
  readonly throughMs: number;
  readonly limit: number;
  /** A topic to leave out of the answer. Its entries count towards the limit. */
  readonly except?: string | undefined;
}

export interface DueEntries {
  /** The `dueKeyOf` and `dueTopicOf` of each timer. */
  readonly entries: (readonly [key: string, topic: string])[];
  /** Greater than every key that was read, and no greater than any that was not. */
  readonly resumeAt: string;
  /** The limit was reached, so more may be due. */
  readonly more: boolean;
}

/** `before` is the record as this transaction read it. Without `before` it is new; without `after`, removed. */
export interface Change<T> {
  readonly before?: T | undefined;
  readonly after?: T | undefined;
}

/** At most one change for each record. A fire's times of origin and deadline never change. */
export interface Changes {
  readonly deadlines: Change<DeadlineRecord>[];
  readonly fires: Change<FireRecord>[];
  readonly jobs: Change<JobRecord>[];
  readonly batches: Change<BatchRecord>[];
  readonly marks: Change<Mark>[];
}

export function noChanges(): Changes {
  return { deadlines: [], fires: [], jobs: [], batches: [], marks: [] };
}

/** A source appears in at most one selection of a call. */
export interface DeadlineSelection {
  readonly source: string;
  /** Distinct ids. Absent: every claim of the source. */
  readonly claimIds?: readonly string[] | undefined;
}

/** The fires of a source's deadlines. A source appears in at most one selection of a call. */
export interface FireSelection {
  readonly source: string;
  /** Absent: every claim of the source. */
  readonly claimIds?: readonly string[] | undefined;
  /** The store's own note of where an earlier slice ended. */
  readonly after?: string | undefined;
}

export interface UntouchedFires {
  readonly records: FireRecord[];
  /** What to select for the next slice, which is needed unless this is empty. */
  readonly rest: readonly FireSelection[];
}

export interface Queue {
  /** None: all topics but those of targets. */
  readonly topics: readonly string[];
  /** Include dry runs. */
  readonly dryRuns: boolean;
}

/** A topic's dry runs, or its other fires. */
export interface Lane {
  readonly topic: string;
  readonly dryRuns: boolean;
}

export interface LanePage {
  /** In the order in which the store serves them best. */
  readonly lanes: Lane[];
  /** The next page's `after`, unless this is the last. */
  readonly resumeAfter?: string | undefined;
}

/** What to take from a lane. A lane appears in at most one share of a call. */
export interface Share extends Lane {
  readonly limit: number;
  /** The id of a fire. Only later ones are taken. */
  readonly after?: string | undefined;
}

/** A filter that no index serves. A store asks it about names alone, and reads only the records that it accepts. */
export interface Search {
  accepts(name: string): boolean;
  /** A page ends, with `resumeAfter`, rather than ask about more records than this. */
  readonly maxExamined: number;
}

export interface DeadlineFilter {
  readonly source?: string | undefined;
  /** Of sources. */
  readonly search?: Search | undefined;
}

export interface FireFilter {
  readonly topic?: string | undefined;
  readonly source?: string | undefined;
  readonly jobId?: string | undefined;
  readonly state?: FireState | undefined;
  /** Only this id and greater ones. */
  readonly fromId?: string | undefined;
}

export interface JobFilter {
  readonly idPrefix?: string | undefined;
  /** Of ids. */
  readonly search?: Search | undefined;
}

export interface PageRequest {
  readonly limit: number;
  /**
   * Resumes after a record, which need not exist any more: for a deadline `deadlineCursor(record)`, for
   * a mark its name, else its id.
   */
  readonly after?: string | undefined;
}

export interface Page<T> {
  readonly records: T[];
  readonly more: boolean;
  /** From a search that reached its `maxExamined`: the next page's `after`. This page may be empty. */
  readonly resumeAfter?: string | undefined;
}

/** Walks all pages of a listing by id. */
export async function* everyRecord<T extends { readonly id: string }>(
  list: (page: PageRequest) => Promise<Page<T>>,
): AsyncGenerator<T> {
  for (let after: string | undefined, more = true; more; ) {
    const page = await list({ limit: 1000, after });
    yield* page.records;
    [after, more] = [page.records.at(-1)?.id, page.more];
  }
}

export function deadlineCursor({ fireAtMs, source, claimId }: DeadlineKey): string {
  return JSON.stringify([fireAtMs, source, claimId]);
}

/** For a cursor that `deadlineCursor` made. */
export function deadlineKeyAt(cursor: string): DeadlineKey {
  const [fireAtMs, source, claimId] = JSON.parse(cursor) as [number, string, string];
  return { fireAtMs, source, claimId };
}

export interface Counts {
  readonly deadlines: number;
  readonly jobs: number;
  readonly unreadableRecords: number;
  /** Of all topics together. */
  readonly fires: FireCounts;
  /** Each selected topic that has a waiting, delivered or failed fire. Those of a page are in its order. */
  readonly topics: readonly TopicCounts[];
}

/** Distinct names, or a page of `listTopics`. */
export type TopicSelection = readonly string[] | PageRequest;

/** How many topics a report reads at most, so that its cost does not grow with their number. */
export const MAX_TOPICS_READ = 1000;

/** Spans of time that follow one another. */
export interface Buckets {
  readonly startMs: number;
  readonly widthMs: number;
  readonly count: number;
}

/** A number for each bucket. */
export interface DueCounts {
  readonly deadlines: readonly number[];
  readonly jobs: readonly number[];
  /** If the limit left any out of the buckets: when the first of those is due. */
  readonly stoppedAtMs?: number | undefined;
}

export interface FireCounts {
  readonly waiting: number;
  readonly delivered: number;
  readonly failed: number;
}

export interface TopicCounts extends FireCounts {
  readonly topic: string;
}

export function sumFireCounts(counts: Iterable<FireCounts>): FireCounts {
  const sum = { waiting: 0, delivered: 0, failed: 0 };
  for (const { waiting, delivered, failed } of counts) {
    sum.waiting += waiting;
    sum.delivered += delivered;
    sum.failed += failed;
  }
  return sum;
}

export interface TopicBacklog extends TopicCounts {
  /** The `firedAtMs` of its waiting fire with the least id, even if that is backing off. */
  readonly oldestWaitingAtMs: number | undefined;
}
