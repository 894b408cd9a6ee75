import type { FireRecord } from "../../engine/records.js";
import {
  type Counts,
  type PageRequest,
  sumFireCounts,
  type TopicCounts,
  type TopicSelection,
} from "../../engine/store.js";
import { Row } from "../row.js";
import { END, escapeText, Space, successor } from "./keys.js";
import { type Range, scan, type View } from "./view.js";

/** The keys of single numbers, each written in the same batch as what it describes. */
export const Counter = {
  deadlines: `${Space.meta}deadlines`,
  jobs: `${Space.meta}jobs`,
  unreadable: `${Space.meta}unreadable`,
  /** No later deadline has a fire or a fired mark. */
  firedThroughMs: `${Space.meta}fired-through`,
  /** No later deadline has a fired mark. */
  markedThroughMs: `${Space.meta}marked-through`,
} as const;

export function readCounter(view: View, key: string): number {
  return Number(view.get(key)) || 0;
}

/** No topic has an empty name, so the counts under that one are the sums of all the others. */
export const ALL_TOPICS = "";

type Tally = { -readonly [K in keyof TopicCounts]: TopicCounts[K] };

/** Fires by topic and state, or changes to those numbers. */
export class TopicTallies {
  readonly byTopic = new Map<string, Tally>();

  add({ topic, state }: FireRecord, amount: number): void {
    if (state === "done" || state === "skipped") return;
    let tally = this.byTopic.get(topic);
    if (!tally) {
      tally = { topic, waiting: 0, delivered: 0, failed: 0 };
      this.byTopic.set(topic, tally);
    }
    tally[state] += amount;
  }

  withTotal(): Tally[] {
    return [...this.byTopic.values(), { topic: ALL_TOPICS, ...sumFireCounts(this.byTopic.values()) }];
  }
}

export function topicCountsKey(topic: string): string {
  return Space.topicCounts + escapeText(topic);
}

/** Null for a topic with nothing to count, whose key is deleted. */
export function encodeTopicCounts({ topic, waiting, delivered, failed }: TopicCounts): string | null {
  return waiting || delivered || failed ? JSON.stringify([topic, waiting, delivered, failed]) : null;
}

/** Adds the key to `damaged` if its value cannot be read. */
export function readTopicCounts(view: Pick<View, "get">, key: string, damaged: Set<string>): TopicCounts | undefined {
  const text = view.get(key);
  if (text === undefined) return undefined;
  try {
    const row = new Row(JSON.parse(text), 4);
    return { topic: row.text(), waiting: row.number(), delivered: row.number(), failed: row.number() };
  } catch {
    damaged.add(key);
    return undefined;
  }
}

export function topicCountsAfter(topic = ALL_TOPICS): Range {
  return { gte: successor(topicCountsKey(topic)), lt: Space.topicCounts + END };
}

export async function readCounts(view: View, damaged: Set<string>, selection?: TopicSelection): Promise<Counts> {
  const topics: TopicCounts[] = [];
  const keysOf = ({ after, limit }: PageRequest) => view.keys(topicCountsAfter(after), limit);
  const parts = selection
    ? ["limit" in selection ? await keysOf(selection) : selection.map(topicCountsKey)]
    : scan(view, topicCountsAfter());
  for await (const keys of parts) {
    for (const counts of keys.flatMap((key) => readTopicCounts(view, key, damaged) ?? [])) topics.push(counts);
  }
  const total = readTopicCounts(view, topicCountsKey(ALL_TOPICS), damaged);
  return {
    deadlines: readCounter(view, Counter.deadlines),
    jobs: readCounter(view, Counter.jobs),
    unreadableRecords: readCounter(view, Counter.unreadable),
    fires: sumFireCounts(total ? [total] : []),
    topics,
  };
}
