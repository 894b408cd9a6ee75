import { SubscriberCounts } from "../delivery/replica-subscribers.js";
import { type Counts, MAX_TOPICS_READ, type Queue, type Store, type TopicCounts } from "../store.js";

export interface TopicReport extends TopicCounts {
  readonly subscribers: number;
  readonly paused: boolean;
}

const LATEST_FAILURES = 100;

/**
 * The counts of all topics, unless there are too many. Then it reads the first by name, and those that someone is likely
 * to look for: the paused ones, those that are subscribed to by name, and those of the latest failed fires.
 */
export async function readNotableCounts(
  store: Store,
  subscriptions: readonly { queue: Queue }[],
  pausedTopics: readonly string[],
): Promise<Counts> {
  const first = await store.readCounts({ limit: MAX_TOPICS_READ });
  if (first.topics.length < MAX_TOPICS_READ) return first;
  const failed = await store.listFires({ state: "failed" }, { limit: LATEST_FAILURES });
  const names = new Set([
    ...[...first.topics, ...failed.records].map(({ topic }) => topic),
    ...subscriptions.flatMap(({ queue }) => queue.topics),
    ...pausedTopics,
  ]);
  return store.readCounts([...names]);
}

/** Each topic that has fires, is paused or is subscribed to by name. Those that need attention come first. */
export function reportTopics(
  counts: readonly TopicCounts[],
  subscriptions: readonly { queue: Queue; subscribers: number }[],
  pausedTopics: readonly string[],
): TopicReport[] {
  const subscribers = new SubscriberCounts(subscriptions);
  const paused = new Set(pausedTopics);
  const idle = [...subscribers.named, ...paused].map((topic) => ({ topic, waiting: 0, delivered: 0, failed: 0 }));
  const topics = new Map([...idle, ...counts].map((entry) => [entry.topic, entry]));
  return Array.from(topics.values(), (entry) => ({
    ...entry,
    subscribers: subscribers.of(entry.topic),
    paused: paused.has(entry.topic),
  })).sort((a, b) => Number(needsAttention(b)) - Number(needsAttention(a)) || (a.topic < b.topic ? -1 : 1));
}

function needsAttention({ waiting, failed, subscribers, paused }: TopicReport): boolean {
  return paused || failed > 0 || (waiting > 0 && subscribers === 0);
}
