import { SubscriberCounts } from "../delivery/replica-subscribers.js";
import type { Queue, TopicCounts } from "../store.js";

export interface TopicReport extends TopicCounts {
  readonly subscribers: number;
  readonly paused: boolean;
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
