import { FIRED_SCOPE, firedMarkKey } from "../../engine/marks.js";
import {
  type BatchRecord,
  type ClaimKey,
  type DeadlineKey,
  type DeadlineRecord,
  type FireRecord,
  isUnfinished,
  type JobRecord,
  type Mark,
  type MarkKey,
  type Timer,
} from "../../engine/records.js";
import type {
  DeadlineSelection,
  FireSelection,
  Share,
  Taken,
  TakenAt,
  Transaction,
  UntouchedFires,
} from "../../engine/store.js";
import { ReadBudget, timerBytes } from "../read-budget.js";
import { Counter, readCounter, readTopicCounts, topicCountsKey } from "./counters.js";
import { takeDueAt } from "./due-index.js";
import {
  batchKey,
  deadlineKey,
  escapeText,
  firedKey,
  jobKey,
  markKey,
  pageIdIn,
  prefixOf,
  Space,
  successor,
} from "./keys.js";
import type { QueueHeads } from "./queue-heads.js";
import { RECORDS_PER_READ, type Reader } from "./reader.js";
import { batches, deadlines, jobs, marks, type Table } from "./tables.js";
import { takeFiresThrough, takeOfferable, takeTimed } from "./takes.js";
import { readUntouchedFires } from "./untouched.js";
import { keysUnder, scan, under } from "./view.js";

/** Runs a read against the state that earlier transactions left. */
export type Read = <T>(read: (reader: Reader) => T | Promise<T>) => Promise<T>;

/** Only one transaction runs at a time, so to lock is only to read. */
export class LevelTransaction implements Transaction {
  readonly #read: Read;
  readonly #heads: QueueHeads;

  constructor(read: Read, heads: QueueHeads) {
    this.#read = read;
    this.#heads = heads;
  }

  lockDeadlines(selections: readonly DeadlineSelection[]): Promise<DeadlineRecord[]> {
    const { keys, prefixes } = keysOf(selections);
    return this.#read(async (reader) => reader.records(deadlines, keys.concat(await keysUnder(reader.view, prefixes))));
  }

  lockDeadlineSlice(
    selections: readonly DeadlineSelection[],
    limit: number,
    after?: ClaimKey,
  ): Promise<Taken<DeadlineRecord>> {
    const { keys, prefixes } = keysOf(selections);
    return this.#read(async (reader) => {
      const named = await reader.records(deadlines, keys);
      if (prefixes.length === 0) return { records: named, more: false };
      const start = after && successor(deadlineKey(after.source, after.claimId));
      const found = await keysUnder(reader.view, prefixes, limit + 1, start);
      const budget = new ReadBudget<DeadlineRecord>(limit);
      for (let at = 0; at < found.length; at += RECORDS_PER_READ) {
        for (const deadline of await reader.records(deadlines, found.slice(at, at + RECORDS_PER_READ))) {
          if (budget.spent) return { records: named.concat(budget.records), more: true };
          budget.add(deadline, timerBytes(deadline));
        }
      }
      return { records: named.concat(budget.records), more: false };
    });
  }

  haveFired(keys: readonly DeadlineKey[]): Promise<boolean[]> {
    return this.#read(async (reader) => {
      const firedThroughMs = readCounter(reader.view, Counter.firedThroughMs);
      const doubtful = keys.filter((key) => key.fireAtMs <= firedThroughMs);
      if (doubtful.length === 0) return keys.map(() => false);
      const entries = doubtful.map((key) => firedKey(key.fireAtMs, key.source, key.claimId));
      const fireIds = await reader.view.getMany(entries);
      const fired = new Set(
        doubtful.filter(
          (_, at) => fireIds[at] !== undefined && reader.confirmFired(entries[at] as string, fireIds[at]),
        ),
      );
      const markedThroughMs = readCounter(reader.view, Counter.markedThroughMs);
      const old = doubtful.filter((key) => key.fireAtMs <= markedThroughMs && !fired.has(key));
      const found = await reader.view.getMany(old.map((key) => markKey(FIRED_SCOPE, firedMarkKey(key).name)));
      for (const [at, key] of old.entries()) if (found[at] !== undefined) fired.add(key);
      return keys.map((key) => fired.has(key));
    });
  }

  lockFires(ids: readonly string[]): Promise<FireRecord[]> {
    return this.#read((reader) => reader.fires(ids));
  }

  lockUntouchedFires(selections: readonly FireSelection[], limit: number): Promise<UntouchedFires> {
    return this.#read((reader) => readUntouchedFires(reader, selections, limit));
  }

  lockUnfinishedFires(jobId: string): Promise<FireRecord[]> {
    return this.#read(async (reader) => {
      const fires: FireRecord[] = [];
      for await (const entries of scan(reader.view, under(prefixOf(Space.unfinishedByJob, jobId)))) {
        for (const entry of entries) {
          const slots = reader.page(pageIdIn(entry)).filter(({ fire }) => fire.job?.id === jobId && isUnfinished(fire));
          if (slots.length === 0) reader.damaged.add(entry);
          fires.push(...slots.flatMap((slot) => reader.fire(slot) ?? []));
        }
      }
      return fires;
    });
  }

  lockJobs(ids: readonly string[]): Promise<JobRecord[]> {
    return this.#lock(jobs, ids.map(jobKey));
  }

  lockBatches(ids: readonly string[]): Promise<BatchRecord[]> {
    return this.#lock(batches, ids.map(batchKey));
  }

  lockBatchesOf(jobId: string): Promise<BatchRecord[]> {
    const prefix = prefixOf(Space.batchesOfJob, jobId);
    return this.#read(async (reader) => {
      const keys = (await keysUnder(reader.view, [prefix])).map((entry) => entry.slice(prefix.length));
      return (await reader.records(batches, keys)).filter((batch) => batch.jobId === jobId);
    });
  }

  lockMarks(keys: readonly MarkKey[]): Promise<Mark[]> {
    const markKeys = keys.map(({ scope, name }) => markKey(scope, name));
    return this.#lock(marks, markKeys);
  }

  async lockTopicControls(): Promise<void> {}

  /** To find out would take a scan, which costs more than reading the marks of a few topics. */
  async shareTopicControls(): Promise<boolean> {
    return true;
  }

  readMarks(keys: readonly MarkKey[]): Promise<Mark[]> {
    return this.lockMarks(keys);
  }

  countDelivered(topics: readonly string[]): Promise<Map<string, number>> {
    return this.#read(({ view, damaged }) => {
      const countOf = (topic: string) => readTopicCounts(view, topicCountsKey(topic), damaged)?.delivered ?? 0;
      return new Map(topics.map((topic) => [topic, countOf(topic)]));
    });
  }

  takeDue(nowMs: number, limit: number): Promise<Taken<Timer>> {
    return this.#read((reader) => takeTimed(reader, this.#heads.due, nowMs, limit, timerBytes));
  }

  takeDueAt(keys: readonly string[]): Promise<TakenAt> {
    return this.#read((reader) => takeDueAt(reader, keys));
  }

  takeOfferable(shares: readonly Share[]): Promise<Taken<FireRecord>[]> {
    return this.#read((reader) => takeOfferable(reader, this.#heads, shares));
  }

  takeWoken(nowMs: number, limit: number): Promise<Taken<FireRecord>> {
    return this.#read((reader) => takeFiresThrough(reader, this.#heads.wake, Space.wake, nowMs, limit));
  }

  takeFinished(throughMs: number, limit: number): Promise<Taken<FireRecord>> {
    return this.#read((reader) => takeFiresThrough(reader, this.#heads.finished, Space.finished, throughMs, limit));
  }

  takeFailed(throughMs: number, limit: number): Promise<Taken<FireRecord>> {
    return this.#read((reader) => takeFiresThrough(reader, this.#heads.failed, Space.failed, throughMs, limit));
  }

  takeExpiredMarks(nowMs: number, limit: number): Promise<Taken<Mark>> {
    return this.#read((reader) =>
      takeTimed<Mark>(reader, this.#heads.markExpiry, nowMs, limit, ({ value }) => value.length),
    );
  }

  #lock<T>(table: Table<T>, keys: string[]): Promise<T[]> {
    return this.#read((reader) => reader.records(table, [...new Set(keys)]));
  }
}

/** The keys of the claims that are named, and the prefixes of the sources that are selected whole. */
function keysOf(selections: readonly DeadlineSelection[]): { keys: string[]; prefixes: string[] } {
  const [keys, prefixes]: [string[], string[]] = [[], []];
  for (const { source, claimIds } of selections) {
    const prefix = prefixOf(Space.deadline, source);
    if (claimIds) for (const claimId of claimIds) keys.push(prefix + escapeText(claimId));
    else prefixes.push(prefix);
  }
  return { keys, prefixes };
}
