import { type DeadlineRecord, dueAtMsOf, type JobRecord } from "../records.js";
import {
  type Counts,
  deadlineCursor,
  type Page,
  type PageRequest,
  type Queue,
  type Store,
  sumFireCounts,
  type TopicCounts,
} from "../store.js";
import { reaches, type TopicLimit } from "../topic-limit.js";

// What a caller that is limited to topics is told of the whole. The store counts fires by topic, but deadlines and
// jobs only in total, so those are counted here by reading them, up to a bound.

const MAX_PAGES = 10;
const PAGE_SIZE = 1000;

export interface Census extends Counts {
  /** The deadlines and jobs that have a time, soonest first. */
  readonly upcoming: (DeadlineRecord | JobRecord)[];
  /** If the bound left any timer unread: none of those is due before this. */
  readonly stoppedAtMs: number | undefined;
  /** A bound left timers or topics unread. */
  readonly isIncomplete: boolean;
}

export async function takeCensus(store: Store, limit: TopicLimit): Promise<Census> {
  const [counts, deadlines, jobs] = await Promise.all([
    readOwnTopics(store, limit),
    readOwn(
      (page) => store.listDeadlines({}, page),
      deadlineCursor,
      (deadline) => limit.allows(deadline.topic),
    ),
    readOwn(
      (page) => store.listJobs({}, page),
      (job) => job.id,
      (job) => limit.allows(job.definition.topic),
    ),
  ]);
  return {
    deadlines: deadlines.own.length,
    jobs: jobs.own.length,
    unreadableRecords: 0,
    fires: sumFireCounts(counts.topics),
    topics: counts.topics,
    upcoming: [...deadlines.own, ...jobs.own.filter((job) => job.dueAtMs !== undefined)].sort(
      (a, b) => (dueAtMsOf(a) as number) - (dueAtMsOf(b) as number),
    ),
    // Jobs are listed by id, so one that was not read may be due at any time.
    stoppedAtMs: jobs.stoppedAt ? 0 : deadlines.stoppedAt?.fireAtMs,
    isIncomplete: counts.isIncomplete || (jobs.stoppedAt ?? deadlines.stoppedAt) !== undefined,
  };
}

/** Topics are listed by name, so those under a prefix stand together, right after the prefix itself. */
async function readOwnTopics(
  store: Store,
  limit: TopicLimit,
): Promise<{ topics: TopicCounts[]; isIncomplete: boolean }> {
  const named = new Set([...limit.exact, ...limit.prefixes.filter((prefix) => prefix !== "")]);
  const own = new Map((await store.readCounts([...named])).topics.map((counts) => [counts.topic, counts]));
  let isIncomplete = false;
  for (const prefix of limit.prefixes) {
    let after: string | undefined = prefix;
    for (let pages = 0; after !== undefined && pages < MAX_PAGES; pages++) {
      const { topics }: Counts = await store.readCounts({ limit: PAGE_SIZE, after });
      const under = topics.filter(({ topic }) => topic.startsWith(prefix));
      for (const counts of under) own.set(counts.topic, counts);
      after = under[PAGE_SIZE - 1]?.topic;
    }
    isIncomplete ||= after !== undefined;
  }
  return { topics: [...own.values()], isIncomplete };
}

/** How many of a source's deadlines the caller reaches, within the bound of a census. */
export async function countSource(
  store: Store,
  source: string,
  limit: TopicLimit | undefined,
): Promise<{ count: number; isIncomplete: boolean }> {
  const { own, stoppedAt } = await readOwn(
    (page) => store.listDeadlines({ source }, page),
    deadlineCursor,
    ({ topic }) => reaches(limit, topic),
  );
  return { count: own.length, isIncomplete: stoppedAt !== undefined };
}

async function readOwn<T>(
  list: (page: PageRequest) => Promise<Page<T>>,
  cursorOf: (record: T) => string,
  isOwn: (record: T) => boolean,
): Promise<{ own: T[]; stoppedAt?: T }> {
  const own: T[] = [];
  let last: T | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const { records, more } = await list({ limit: PAGE_SIZE, after: last && cursorOf(last) });
    own.push(...records.filter(isOwn));
    if (!more) return { own };
    last = records.at(-1) ?? last;
  }
  return { own, stoppedAt: last };
}

type Subscriptions = { queue: Queue; subscribers: number }[];

/** The subscriptions that can take the caller's fires, without the other topics that they name. */
export function subscriptionsWithin(limit: TopicLimit | undefined, all: Subscriptions): Subscriptions {
  if (!limit) return all;
  return all.flatMap(({ queue, subscribers }) => {
    const topics = queue.topics.filter((topic) => limit.allows(topic));
    return topics.length > 0 || queue.topics.length === 0 ? { queue: { ...queue, topics }, subscribers } : [];
  });
}
