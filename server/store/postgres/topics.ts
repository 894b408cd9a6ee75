import type { Session } from "../../../postgres/session.js";
import type { FireRecord } from "../../engine/records.js";
import type { Page, PageRequest, TopicBacklog } from "../../engine/store.js";
import { idArray } from "./arrays.js";
import { DRY_RUNS, LIVE, POSTPONED } from "./migrations.js";
import { LIVE_FIRES } from "./tables.js";
import { decodeRows } from "./unreadable.js";

export async function listTopics(session: Session, { limit, after = "" }: PageRequest): Promise<Page<string>> {
  // No count is below zero, so a topic whose rows add up to zero has no fires.
  const rows = await session.rows<[Buffer]>(
    "SELECT topic FROM counts WHERE topic > $1 GROUP BY topic HAVING sum(amount) <> 0 ORDER BY topic LIMIT $2",
    [Buffer.from(after), limit + 1],
  );
  return { records: rows.slice(0, limit).map(([topic]) => topic.toString()), more: rows.length > limit };
}

export async function readTopics(session: Session, topics: readonly string[]): Promise<TopicBacklog[]> {
  const rows = await session.rows<[number, number, number, string | null]>(
    `SELECT ${["waiting", "delivered", "failed"].map(countOf)}, (SELECT record FROM live_fires WHERE id = ${OLDEST_WAITING})
    FROM unnest($1::bytea[]) AS wanted`,
    [idArray(topics)],
  );
  return rows.map(([waiting, delivered, failed, line], index) => {
    const [oldest] = line === null ? [] : decodeRows(LIVE_FIRES, [[line]]);
    return { topic: topics[index] as string, waiting, delivered, failed, oldestWaitingAtMs: oldest?.firedAtMs };
  });
}

export async function readFirstOfferable(session: Session, topics: readonly string[]): Promise<FireRecord[]> {
  const text = `SELECT record FROM unnest($1::bytea[]) AS wanted,
    LATERAL (SELECT record FROM ${ofTopic(LIVE)} ORDER BY topic, id LIMIT 1) AS first_in_queue`;
  return decodeRows(LIVE_FIRES, await session.rows<[string]>(text, [idArray(topics)]));
}

/** How many fires of the topic `wanted` are in a state. */
function countOf(state: string): string {
  return `(SELECT coalesce(sum(amount), 0)::float8 FROM counts WHERE topic = wanted AND name = '${state}')`;
}

/** The rows of the topic `wanted` in one of the indexes by topic. With `topic =`, the planner could walk the primary key. */
export function ofTopic(index: string): string {
  return `live_fires WHERE ${index} AND topic BETWEEN wanted AND wanted`;
}

/** The id of the oldest waiting fire of the topic `wanted`. */
const OLDEST_WAITING = `least(${[LIVE, DRY_RUNS, POSTPONED].map((index) => `(SELECT id FROM ${ofTopic(index)} ORDER BY topic, id LIMIT 1)`)})`;
