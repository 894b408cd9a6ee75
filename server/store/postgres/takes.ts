import type { Session } from "../../../postgres/session.js";
import type { FireRecord, Timer } from "../../engine/records.js";
import type { Queue, Taken } from "../../engine/store.js";
import { idArray } from "./arrays.js";
import type { LockedRows } from "./locked-rows.js";
import { OFFERABLE_TO_ALL } from "./migrations.js";
import { RECORD_WITHIN_BUDGET, withinBudget } from "./read-limit.js";
import { BATCHES, DEADLINES, JOBS, LIVE_FIRES, type Table } from "./tables.js";

// A take is two statements. The first locks rows, passing over those that others hold. The
// second locks nothing, and counts up to one more than the limit, to tell whether any were left.

/** When to look again at rows that another transaction holds, in case it leaves them as they are. */
const HELD_RETRY_MS = 25;
const TIMER_TABLES = [DEADLINES, JOBS, BATCHES] as Table<Timer>[];

type Outlook = [qualifying: number, nextAtMs?: number | null];

export async function takeDue(
  session: Session,
  locked: LockedRows,
  nowMs: number,
  limit: number,
): Promise<Taken<Timer>> {
  const dueIn = ({ name }: Table<Timer>, kind: number) => `
    SELECT *, ${kind} AS kind FROM (
      SELECT record, ctid, due_at_ms FROM ${name} WHERE due_at_ms <= $1
      ORDER BY due_at_ms LIMIT $2 FOR UPDATE SKIP LOCKED
    ) AS locked`;
  const [rows, outlook] = await Promise.all([
    session.rows<[string | null, string, number]>(
      `SELECT ${RECORD_WITHIN_BUDGET}, ctid, kind
      FROM (${TIMER_TABLES.map(dueIn).join(" UNION ALL ")} ORDER BY due_at_ms LIMIT $2) AS due`,
      [nowMs, limit],
    ),
    lookAhead(session, "timers", "due_at_ms", nowMs, limit),
  ]);
  const kept = withinBudget(rows);
  const byKind = TIMER_TABLES.map((table, index) =>
    locked
      .decode(
        table,
        kept.filter(([, , kind]) => kind === index),
      )
      .reverse(),
  );
  const timers = kept.map(([, , kind]) => byKind[kind]?.pop() as Timer);
  return takenOf(timers, rows.length, limit, outlook, nowMs);
}

/** The rows whose time in `column` has come, oldest first. */
export async function takeThrough<T>(
  session: Session,
  locked: LockedRows,
  table: Table<T>,
  column: string,
  throughMs: number,
  limit: number,
): Promise<Taken<T>> {
  const [rows, outlook] = await Promise.all([
    session.rows<[string | null, string]>(
      `SELECT ${RECORD_WITHIN_BUDGET}, ctid FROM (
        SELECT record, ctid FROM ${table.name} WHERE ${column} <= $1 ORDER BY ${column} LIMIT $2 FOR UPDATE SKIP LOCKED
      ) AS locked`,
      [throughMs, limit],
    ),
    lookAhead(session, table.name, column, throughMs, limit),
  ]);
  return takenOf(locked.decode(table, withinBudget(rows)), rows.length, limit, outlook, throughMs);
}

export async function takeOfferable(
  session: Session,
  locked: LockedRows,
  queue: Queue,
  limit: number,
): Promise<Taken<FireRecord>> {
  const { topics, dryRuns } = queue;
  const offerable = (count: string, locking: string) =>
    topics.length === 0
      ? `SELECT record, ctid FROM live_fires WHERE ${OFFERABLE_TO_ALL} AND ($2 OR NOT dry_run) ORDER BY id LIMIT ${count} ${locking}`
      : // With `topic =`, the planner could walk the index of all topics, through another topic's backlog.
        `SELECT record, ctid FROM unnest($3::bytea[]) AS wanted, LATERAL (
          SELECT id, record, ctid FROM live_fires
          WHERE offerable AND ($2 OR NOT dry_run) AND topic BETWEEN wanted AND wanted
          ORDER BY topic, id LIMIT ${count} ${locking}
        ) AS heads ORDER BY id LIMIT ${count}`;
  const values = topics.length === 0 ? [limit, dryRuns] : [limit, dryRuns, idArray(topics)];
  const rows = await session.rows<[string | null, string]>(
    `SELECT ${RECORD_WITHIN_BUDGET}, ctid FROM (${offerable("$1", "FOR UPDATE SKIP LOCKED")}) AS locked`,
    values,
  );
  const counting = `SELECT count(*)::integer FROM (${offerable("$1 + 1", "")}) AS qualifying`;
  const outlook = rows.length < limit ? [] : await session.rows<Outlook>(counting, values);
  const { records, more } = takenOf(locked.decode(LIVE_FIRES, withinBudget(rows)), rows.length, limit, outlook, 0);
  return { records, more };
}

function lookAhead(session: Session, from: string, column: string, nowMs: number, limit: number): Promise<Outlook[]> {
  return session.rows<Outlook>(
    `SELECT
      (SELECT count(*)::integer FROM (SELECT FROM ${from} WHERE ${column} <= $1 LIMIT $2 + 1) AS qualifying),
      (SELECT ${column} FROM ${from} WHERE ${column} > $1 ORDER BY ${column} LIMIT 1)::float8`,
    [nowMs, limit],
  );
}

/** `more` needs a full take, so that rows which others hold never make the caller spin. */
function takenOf<T>(records: T[], lockedCount: number, limit: number, [outlook]: Outlook[], nowMs: number): Taken<T> {
  const [qualifying = 0, laterMs] = outlook ?? [];
  if (records.length < lockedCount || (lockedCount === limit && qualifying > limit)) return { records, more: true };
  if (qualifying <= lockedCount) return { records, more: false, nextAtMs: laterMs ?? undefined };
  return { records, more: false, nextAtMs: Math.min(nowMs + HELD_RETRY_MS, laterMs ?? Number.POSITIVE_INFINITY) };
}
