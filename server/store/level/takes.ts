import { FIRES_PER_PAGE } from "../../engine/fire-ids.js";
import { type FireRecord, isDryRun, isOfferable } from "../../engine/records.js";
import type { Share, Taken } from "../../engine/store.js";
import { fireBytes, ReadBudget } from "../read-budget.js";
import { readTopicCounts, topicCountsKey } from "./counters.js";
import { earliest, INDEXED_TIMES, type Slot, type TimeIndex } from "./fire-page.js";
import { offerablePrefix, pageIdIn, timeIn } from "./keys.js";
import type { QueueHead, QueueHeads } from "./queue-heads.js";
import { RECORDS_PER_READ, type Reader } from "./reader.js";

// A take that meets damage is run again after the repair, so its first answer need not be complete.

/** Takes from the due or the expiry index. */
export async function takeTimed<T>(
  reader: Reader,
  head: QueueHead,
  nowMs: number,
  limit: number,
  bytesOf: (record: T) => number,
): Promise<Taken<T>> {
  // Look before reading ahead: an idle tick should not load a batch's worth of keys.
  let entries = await head.first(reader.view, 1);
  if (entries[0] !== undefined && timeIn(entries[0]) <= nowMs) entries = await firstThrough(reader, head, nowMs, limit);
  const dueCount = Math.min(limit, entries.findLastIndex((entry) => timeIn(entry) <= nowMs) + 1);
  const budget = new ReadBudget<T>(limit);
  let at = 0;
  while (at < dueCount && !budget.spent) {
    const part = entries.slice(at, Math.min(at + RECORDS_PER_READ, dueCount));
    const recordAt = await reader.timedMany<T>(part);
    for (let position = 0; position < part.length && !budget.spent; position++, at++) {
      const record = recordAt(position);
      if (record) budget.add(record, bytesOf(record));
    }
  }
  const next = entries[at];
  // The next entry is reported as a time or as more work, so it must be a true one.
  if (next !== undefined) reader.timed(next);
  const nextAtMs = next === undefined ? undefined : timeIn(next);
  const more = nextAtMs !== undefined && nextAtMs <= nowMs;
  return { records: budget.records, more, nextAtMs: more ? undefined : nextAtMs };
}

/** At least the entries up to `nowMs`, as far as `limit`, and the one after them. */
async function firstThrough(reader: Reader, head: QueueHead, nowMs: number, limit: number): Promise<string[]> {
  for (let count = Math.min(8, limit + 1); ; count = Math.min(count * 16, limit + 1)) {
    const entries = await head.first(reader.view, count);
    if (entries.length < count || count > limit || timeIn(entries.at(-1) as string) > nowMs) return entries;
  }
}

/** Takes from an index that holds each page's earliest time of some kind. */
export async function takeFiresThrough(
  reader: Reader,
  head: QueueHead,
  index: TimeIndex,
  throughMs: number,
  limit: number,
): Promise<Taken<FireRecord>> {
  const budget = new ReadBudget<FireRecord>(limit);
  const timeOf = INDEXED_TIMES[index];
  let nextAtMs = Number.POSITIVE_INFINITY;
  for (let at = 0, count = 2; ; count *= 8) {
    const entries = await head.first(reader.view, count);
    for (; at < entries.length; at++) {
      const entry = entries[at] as string;
      const page = reader.page(pageIdIn(entry));
      if (earliest(page, timeOf) !== timeIn(entry)) {
        reader.damaged.add(entry);
        continue;
      }
      if (timeIn(entry) > throughMs) {
        return { records: budget.records, more: false, nextAtMs: Math.min(nextAtMs, timeIn(entry)) };
      }
      for (const slot of page) {
        const atMs = timeOf(slot.fire);
        if (atMs === undefined) continue;
        if (atMs > throughMs) nextAtMs = Math.min(nextAtMs, atMs);
        else if (!admitFire(reader, budget, slot)) return { records: budget.records, more: true };
      }
    }
    if (entries.length < count) {
      return { records: budget.records, more: false, nextAtMs: Number.isFinite(nextAtMs) ? nextAtMs : undefined };
    }
  }
}

export async function takeOfferable(
  reader: Reader,
  heads: QueueHeads,
  shares: readonly Share[],
): Promise<Taken<FireRecord>[]> {
  const headOf = ({ dryRuns, topic }: Share) => heads.offerable(offerablePrefix(dryRuns, topic));
  const queues = shares.length > 1 ? await findQueues(reader, shares, headOf) : undefined;
  const budget = new ReadBudget<FireRecord>(Number.POSITIVE_INFINITY);
  const takes: Taken<FireRecord>[] = [];
  for (const share of shares) {
    const start = budget.records.length;
    const more = await takeShare(reader, queues?.get(share) ?? headOf(share), share, budget);
    takes.push({ records: budget.records.slice(start), more });
  }
  return takes;
}

/** How many more lanes `findQueues` may look into than that spares a scan. */
const FRUITLESS_LOOKS = 4;

type LaneQueue = Pick<QueueHead, "first">;

/**
 * A scan of its own costs a lane several times what its fire does. But lanes that are served together mostly share
 * pages. So the first page of one lane is read, and a topic whose count says that all its waiting fires are in that page
 * needs no scan. Once that stops helping, the remaining lanes are scanned side by side.
 */
async function findQueues(
  reader: Reader,
  shares: readonly Share[],
  headOf: (share: Share) => QueueHead,
): Promise<Map<Share, LaneQueue>> {
  const queues = new Map<Share, LaneQueue>();
  const open = new Map(shares.flatMap((share) => (share.dryRuns ? [] : [[share.topic, share] as const])));
  let credit = FRUITLESS_LOOKS;
  for (const [topic, share] of open) {
    if (credit-- === 0) break;
    open.delete(topic);
    const [entry] = await headOf(share).first(reader.view, 1);
    const pageId = entry === undefined ? undefined : pageIdIn(entry);
    const waiting = new Map<string, number>();
    for (const { fire } of pageId ? reader.page(pageId) : []) {
      if (isOfferable(fire) && !isDryRun(fire)) waiting.set(fire.topic, (waiting.get(fire.topic) ?? 0) + 1);
    }
    for (const [other, count] of waiting) {
      const found = open.get(other);
      if (!found || readTopicCounts(reader.view, topicCountsKey(other), reader.damaged)?.waiting !== count) continue;
      queues.set(found, { first: async () => [offerablePrefix(false, other) + pageId] });
      open.delete(other);
      credit++;
    }
  }
  await Promise.all(Array.from(open.values(), (share) => headOf(share).first(reader.view, 1)));
  return queues;
}

/** Adds a share's fires to the budget, and says whether its lane has more. */
async function takeShare(
  reader: Reader,
  head: LaneQueue,
  { topic, dryRuns, limit, after = "" }: Share,
  budget: ReadBudget<FireRecord>,
): Promise<boolean> {
  const end = budget.records.length + limit;
  const isInLane = ({ fire }: Slot) => fire.topic === topic && isOfferable(fire) && isDryRun(fire) === dryRuns;
  for (let at = 0, count = Math.ceil(limit / FIRES_PER_PAGE) + 2; ; count *= 4) {
    const entries = await head.first(reader.view, count);
    for (; at < entries.length; at++) {
      const entry = entries[at] as string;
      const slots = reader.page(pageIdIn(entry)).filter(isInLane);
      if (slots.length === 0) reader.damaged.add(entry);
      for (const slot of slots) {
        if (slot.fire.id <= after) continue;
        if (budget.records.length === end || !admitFire(reader, budget, slot)) return true;
      }
    }
    if (entries.length < count) return false;
  }
}

/** False if there is no room for it. */
export function admitFire(reader: Reader, budget: ReadBudget<FireRecord>, slot: Slot): boolean {
  if (budget.spent) return false;
  const fire = reader.fire(slot);
  if (fire) budget.add(fire, fireBytes(fire));
  return true;
}
