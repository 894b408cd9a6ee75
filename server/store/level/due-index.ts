import { type DeadlineRecord, dueTopicOf, type JobRecord, type Timer } from "../../engine/records.js";
import type { Buckets, DueCounts, DueEntries, DueScan, TakenAt } from "../../engine/store.js";
import { ReadBudget, timerBytes } from "../read-budget.js";
import { afterTime, END, FILLER, Space, timeIn, timeKey } from "./keys.js";
import { RECORDS_PER_READ, type Reader } from "./reader.js";
import { type SyncedView, scan, type View } from "./view.js";

const COUNTED_PART_KEYS = 4096;
const UPCOMING_PART_KEYS = 64;

/** Reads keys alone, which hold both the time and the kind. */
export async function countDue(view: View, dueFloor: string, buckets: Buckets, limit: number): Promise<DueCounts> {
  const { startMs, widthMs, count } = buckets;
  const counts = { deadlines: new Array<number>(count).fill(0), jobs: new Array<number>(count).fill(0) };
  const bySpace: Record<string, number[]> = { [Space.deadline]: counts.deadlines, [Space.job]: counts.jobs };
  let counted = 0;
  for await (const entries of scan(view, { gte: dueFloor, lt: Space.due + END }, COUNTED_PART_KEYS)) {
    for (const entry of entries) {
      const atMs = timeIn(entry);
      const bucket = Math.max(Math.floor((atMs - startMs) / widthMs), 0);
      if (bucket >= count) return counts;
      const tallies = bySpace[afterTime(entry).charAt(0)];
      if (!tallies) continue;
      if (counted++ === limit) return { ...counts, stoppedAtMs: atMs };
      tallies[bucket] = (tallies[bucket] as number) + 1;
    }
  }
  return counts;
}

export async function readUpcoming(
  reader: Reader,
  dueFloor: string,
  limit: number,
): Promise<(DeadlineRecord | JobRecord)[]> {
  const timers: (DeadlineRecord | JobRecord)[] = [];
  for await (const entries of scan(reader.view, { gte: dueFloor, lt: Space.due + END }, UPCOMING_PART_KEYS)) {
    for (const entry of entries) {
      const timer = afterTime(entry).startsWith(Space.batch)
        ? undefined
        : reader.timed<DeadlineRecord | JobRecord>(entry);
      if (timer && timers.push(timer) === limit) return timers;
    }
  }
  return timers;
}

export async function scanDue(
  reader: Reader,
  view: SyncedView,
  dueFloor: string,
  { from, throughMs, limit, except }: DueScan,
): Promise<DueEntries> {
  const lt = timeKey(Space.due, throughMs + 1, "");
  const found = await view.entries({ gte: from > dueFloor ? from : dueFloor, lt }, limit + 1);
  const next = found.length > limit ? found.pop() : undefined;
  const entries: [string, string][] = [];
  for (const [key, value] of found) {
    // The entries of batches, and those that format 1 wrote, name no topic.
    const timer = value === FILLER ? reader.timed<Timer>(key) : undefined;
    const topic = value === FILLER ? timer && dueTopicOf(timer) : value;
    if (topic !== undefined && topic !== except) entries.push([key, topic]);
  }
  return { entries, resumeAt: next?.[0] ?? lt, more: next !== undefined };
}

export async function takeDueAt(reader: Reader, keys: readonly string[]): Promise<TakenAt> {
  const budget = new ReadBudget<Timer>(keys.length);
  const gone: string[] = [];
  for (let start = 0; start < keys.length && !budget.spent; start += RECORDS_PER_READ) {
    const part = keys.slice(start, start + RECORDS_PER_READ);
    const timerAt = await reader.timedMany<Timer>(part);
    for (const [at, key] of part.entries()) {
      if (budget.spent) break;
      const timer = timerAt(at);
      if (timer) {
        budget.add(timer, timerBytes(timer));
      } else {
        gone.push(key);
        // The key did not come from the index, so it is no damage unless the index has it.
        if (reader.view.get(key) === undefined) reader.damaged.delete(key);
      }
    }
  }
  return { records: budget.records, gone };
}
