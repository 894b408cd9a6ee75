import { pageIdOf } from "../../engine/fire-ids.js";
import {
  type BatchRecord,
  type DeadlineRecord,
  type FireRecord,
  type FireState,
  isUnfinished,
  type JobRecord,
  type Mark,
} from "../../engine/records.js";
import {
  type DeadlineFilter,
  deadlineKeyAt,
  type FireFilter,
  type JobFilter,
  type Page,
  type PageRequest,
} from "../../engine/store.js";
import { ReadBudget, timerBytes } from "../read-budget.js";
import { allEntries } from "./fire-page.js";
import {
  afterTime,
  batchKey,
  deadlineKey,
  END,
  escapeText,
  jobKey,
  markKey,
  prefixOf,
  Space,
  successor,
  timeKey,
} from "./keys.js";
import type { Reader } from "./reader.js";
import { DUE_DEADLINE_KEYS, JOB_KEYS, searchKeys } from "./search.js";
import { batches, deadlines, jobs, marks, type Table } from "./tables.js";
import { admitFire } from "./takes.js";
import { oldestOf, oldestWaitingOutside } from "./topics.js";
import { type Range, type SyncedView, scan, under } from "./view.js";

/** A source with more deadlines than this is picked out of the due index, not sorted in memory. */
const MAX_SORTED_DEADLINES = 2000;
const MIN_PART_KEYS = 16;
const SIFTED_PART_KEYS = 2048;

export async function listDeadlines(
  reader: Reader,
  dueFloor: string,
  { source, search }: DeadlineFilter,
  { limit, after }: PageRequest,
): Promise<Page<DeadlineRecord>> {
  if (source !== undefined && search && !search.accepts(source)) return { records: [], more: false };
  let gte = dueFloor;
  if (after !== undefined) {
    const last = deadlineKeyAt(after);
    gte = greater(gte, successor(timeKey(Space.due, last.fireAtMs, deadlineKey(last.source, last.claimId))));
  }
  const prefix = source === undefined ? Space.deadline : prefixOf(Space.deadline, source);
  if (source !== undefined) {
    const keys = await reader.view.keys(under(prefix), MAX_SORTED_DEADLINES);
    const all = keys.length < MAX_SORTED_DEADLINES ? withinOneRead(reader, keys) : undefined;
    if (all) {
      const sorted = all
        .map((record) => ({ record, entry: timeKey(Space.due, record.fireAtMs, deadlines.key(record)) }))
        .filter(({ entry }) => entry >= gte)
        .sort((a, b) => (a.entry < b.entry ? -1 : 1));
      return { records: sorted.slice(0, limit).map(({ record }) => record), more: sorted.length > limit };
    }
  }
  const partSize = source === undefined && !search ? partSizeFor(limit) : SIFTED_PART_KEYS;
  const parts = scan(reader.view, { gte, lt: Space.due + END }, partSize);
  const fill = (entries: AsyncIterable<string[]>) =>
    fillPage(entries, deadlines, limit, (entry) =>
      afterTime(entry).startsWith(prefix) ? reader.timed<DeadlineRecord>(entry) : undefined,
    );
  return search ? searchKeys(parts, DUE_DEADLINE_KEYS, search, fill) : fill(parts);
}

/** Nothing if their payloads are more than one page may hold. */
function withinOneRead(reader: Reader, keys: readonly string[]): DeadlineRecord[] | undefined {
  const budget = new ReadBudget<DeadlineRecord>(keys.length);
  for (const key of keys) {
    if (budget.spent) return undefined;
    const record = reader.record(deadlines, key);
    if (record) budget.add(record, timerBytes(record));
  }
  return budget.records;
}

export function listJobs(reader: Reader, filter: JobFilter, { limit, after }: PageRequest): Promise<Page<JobRecord>> {
  const { idPrefix = "", search } = filter;
  const afterKey = after === undefined ? undefined : jobKey(after);
  if (!search) return listTable(reader, jobs, jobKey(idPrefix), afterKey, limit);
  const parts = scan(reader.view, rangeAfter(jobKey(idPrefix), afterKey), SIFTED_PART_KEYS);
  return searchKeys(parts, JOB_KEYS, search, (keys) => fillPage(keys, jobs, limit, (key) => reader.record(jobs, key)));
}

export function listMarks(reader: Reader, scope: string, page: PageRequest): Promise<Page<Mark>> {
  const afterKey = page.after === undefined ? undefined : markKey(scope, page.after);
  return listTable(reader, marks, prefixOf(Space.mark, scope), afterKey, page.limit);
}

export function listBatches(
  reader: Reader,
  view: SyncedView,
  jobId: string,
  { limit, after }: PageRequest,
): Promise<Page<BatchRecord>> {
  const prefix = prefixOf(Space.batchesOfJob, jobId);
  const range = { gte: prefix, lt: prefix + (after === undefined ? END : batchKey(after)) };
  return fillPage(scanBack(view, range, partSizeFor(limit)), batches, limit, (entry) => {
    const batch = reader.record(batches, entry.slice(prefix.length));
    if (batch?.jobId === jobId) return batch;
    reader.damaged.add(entry);
    return undefined;
  });
}

export async function listFires(
  reader: Reader,
  view: SyncedView,
  filter: FireFilter,
  { limit, after }: PageRequest,
): Promise<Page<FireRecord>> {
  const indexes = indexesFor(filter);
  const partSize = partSizeFor(limit);
  const budget = new ReadBudget<FireRecord>(limit);
  let end = after === undefined ? END : successor(escapeText(pageIdOf(after)));
  const start = escapeText(pageIdOf(filter.fromId ?? ""));
  // Each index holds every match. They take turns to go on from one place, so the sparsest sets the pace.
  for (let turn = 0; ; turn++) {
    const prefix = indexes[turn % indexes.length] as string;
    const entries = await view.keys({ gte: prefix + start, lt: prefix + end, reverse: true }, partSize);
    for (const entry of entries) {
      const pageId = entry.slice(prefix.length);
      const page = reader.page(pageId);
      const slots = page.filter(({ fire }) => matches(fire, filter));
      if (slots.length === 0 && prefix !== Space.page && !allEntries(pageId, page).has(entry))
        reader.damaged.add(entry);
      for (const slot of slots.reverse()) {
        if (after !== undefined && slot.fire.id >= after) continue;
        if (!admitFire(reader, budget, slot)) return { records: budget.records, more: true };
      }
      end = pageId;
    }
    if (entries.length < partSize) return { records: budget.records, more: false };
  }
}

export async function readOldestUnfinished(reader: Reader, except: readonly string[]): Promise<number | undefined> {
  const waiting = await (except.length > 0 ? oldestWaitingOutside(reader, except) : firstFireIn(reader, "waiting"));
  return oldestOf([waiting, await firstFireIn(reader, "delivered")])?.firedAtMs;
}

async function firstFireIn(reader: Reader, state: FireState): Promise<FireRecord | undefined> {
  const prefix = prefixOf(Space.byState, state);
  for await (const entries of scan(reader.view, under(prefix), 1)) {
    for (const entry of entries) {
      const slot = reader.page(entry.slice(prefix.length)).find(({ fire }) => fire.state === state);
      if (slot) return slot.fire;
      reader.damaged.add(entry);
    }
  }
  return undefined;
}

function indexesFor({ topic, source, jobId, state }: FireFilter): string[] {
  const ofJob = isUnfinished({ state }) ? Space.unfinishedByJob : Space.byJob;
  const filters = [
    [Space.bySource, source],
    [ofJob, jobId],
    [Space.byState, state],
    [Space.byTopic, topic],
  ] as const;
  const prefixes = filters.flatMap(([space, text]) => (text === undefined ? [] : prefixOf(space, text)));
  return prefixes.length > 0 ? prefixes : [Space.page];
}

function matches(fire: FireRecord, { topic, source, jobId, state, fromId = "" }: FireFilter): boolean {
  return (
    fire.id >= fromId &&
    (topic === undefined || fire.topic === topic) &&
    (source === undefined || fire.deadline?.source === source) &&
    (jobId === undefined || fire.job?.id === jobId) &&
    (state === undefined || fire.state === state)
  );
}

function listTable<T>(
  reader: Reader,
  table: Table<T>,
  prefix: string,
  afterKey: string | undefined,
  limit: number,
): Promise<Page<T>> {
  const parts = scan(reader.view, rangeAfter(prefix, afterKey), partSizeFor(limit));
  return fillPage(parts, table, limit, (key) => reader.record(table, key));
}

function rangeAfter(prefix: string, afterKey: string | undefined): Range {
  return { gte: afterKey === undefined ? prefix : greater(prefix, successor(afterKey)), lt: prefix + END };
}

async function fillPage<T>(
  parts: AsyncIterable<string[]>,
  table: Table<T>,
  limit: number,
  recordAt: (key: string) => T | undefined,
): Promise<Page<T>> {
  const budget = new ReadBudget<T>(limit);
  for await (const keys of parts) {
    for (const key of keys) {
      const record = recordAt(key);
      if (!record) continue;
      if (budget.spent) return { records: budget.records, more: true };
      budget.add(record, table.bytes?.(record) ?? 0);
    }
  }
  return { records: budget.records, more: false };
}

async function* scanBack(view: SyncedView, range: Range, partSize: number): AsyncGenerator<string[]> {
  for (let lt = range.lt; ; ) {
    const keys = await view.keys({ gte: range.gte, lt, reverse: true }, partSize);
    yield keys;
    if (keys.length < partSize) return;
    lt = keys.at(-1) as string;
  }
}

function partSizeFor(limit: number): number {
  return Math.min(Math.max(limit + 1, MIN_PART_KEYS), SIFTED_PART_KEYS);
}

function greater(a: string, b: string): string {
  return a > b ? a : b;
}
