import { isTargetTopic } from "../../../core/targets.js";
import type { Session } from "../../../postgres/session.js";
import { TOPIC_SCOPE } from "../../engine/marks.js";
import type { FireRecord } from "../../engine/records.js";
import {
  type LanePage,
  MAX_TOPICS_READ,
  type Page,
  type PageRequest,
  type Queue,
  type TopicBacklog,
} from "../../engine/store.js";
import { idArray } from "./arrays.js";
import { DRY_RUNS, LIVE, POSTPONED } from "./migrations.js";
import { LIVE_FIRES } from "./tables.js";
import { decodeRows } from "./unreadable.js";

const LANES_PER_PAGE = 1000;
/** How far the oldest unfinished fires are walked for one that is not on a paused topic. */
const MAX_FIRES_WALKED = 4096;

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
    return { topic: topics[index] as string, waiting, delivered, failed, oldestWaitingAtMs: oldest?.[0].firedAtMs };
  });
}

export async function readFirstOfferable(session: Session, topics: readonly string[]): Promise<FireRecord[]> {
  const text = `SELECT record FROM unnest($1::bytea[]) AS wanted,
    LATERAL (SELECT record FROM ${ofTopic(LIVE)} ORDER BY topic, id LIMIT 1) AS first_in_queue`;
  return decodeRows(LIVE_FIRES, await session.rows<[string]>(text, [idArray(topics)])).map(([first]) => first);
}

/** By topic. Dry runs are few, and their lanes all come with the first page. */
export async function listLanes(session: Session, { topics, dryRuns }: Queue, after?: string): Promise<LanePage> {
  const topicsIn = async (index: string, limit: number | null) => {
    const first = (condition: string) =>
      `SELECT topic FROM live_fires WHERE ${index} AND ${condition} ORDER BY topic LIMIT 1`;
    const rows = await (topics.length > 0
      ? session.rows<[Buffer]>(
          `SELECT wanted FROM unnest($1::bytea[]) AS wanted, LATERAL (${first("topic BETWEEN wanted AND wanted")}) AS head`,
          [idArray(topics)],
        )
      : // Each step seeks past the backlog of the topic before.
        session.rows<[Buffer]>(
          `WITH RECURSIVE lanes (wanted) AS (
            (${first("topic > $1")}) UNION ALL SELECT topic FROM lanes, LATERAL (${first("topic > wanted")}) AS head
          ) SELECT wanted FROM lanes LIMIT $2`,
          [Buffer.from(after ?? ""), limit],
        ));
    return rows.map(([topic]) => topic.toString());
  };
  const [live, dry] = await Promise.all([
    topicsIn(LIVE, LANES_PER_PAGE),
    dryRuns && after === undefined ? topicsIn(DRY_RUNS, null) : [],
  ]);
  const lanes = [dry, live].flatMap((names) => names.map((topic) => ({ topic, dryRuns: names === dry })));
  return {
    lanes: topics.length === 0 ? lanes.filter(({ topic }) => !isTargetTopic(topic)) : lanes,
    resumeAfter: live[LANES_PER_PAGE - 1],
  };
}

export async function countDelivered(session: Session, topics: readonly string[]): Promise<Map<string, number>> {
  const text = `SELECT wanted, ${countOf("delivered")} FROM unnest($1::bytea[]) AS wanted`;
  const rows = await session.rows<[Buffer, number]>(text, [idArray(topics)]);
  return new Map(rows.map(([topic, count]) => [topic.toString(), count]));
}

/** Whether any topic is paused or limited. */
export async function haveControls(session: Session): Promise<boolean> {
  return (await session.rows("SELECT FROM marks WHERE scope = $1 LIMIT 1", [Buffer.from(TOPIC_SCOPE)])).length > 0;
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

/** The record of the delivered or waiting fire with the least id, but for those that wait on the topics `$1`. */
export const OLDEST_UNFINISHED_OUTSIDE = `SELECT record FROM live_fires WHERE id = (
  SELECT id FROM (
    (SELECT id FROM live_fires WHERE holder IS NOT NULL OFFSET 0)
    UNION ALL
    SELECT ${OLDEST_WAITING} FROM (
      SELECT DISTINCT topic FROM counts WHERE topic > '' AND name = 'waiting' AND topic <> ALL ($1::bytea[])
      ORDER BY topic LIMIT ${MAX_TOPICS_READ}
    ) AS topics (wanted)
    UNION ALL
    (SELECT id FROM (SELECT id, topic FROM live_fires ORDER BY id LIMIT ${MAX_FIRES_WALKED}) AS oldest
      WHERE topic <> ALL ($1::bytea[]) LIMIT 1)
  ) AS heads ORDER BY id LIMIT 1
)`;
