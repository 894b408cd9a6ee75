import type { DeadlineRecord, JobRecord } from "../../engine/records.js";
import type { Buckets, DueCounts } from "../../engine/store.js";
import { afterTime, END, Space, timeIn } from "./keys.js";
import type { Reader } from "./reader.js";
import { scan, type View } from "./view.js";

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
