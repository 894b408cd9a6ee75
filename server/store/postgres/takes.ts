import type { Session } from "../../../postgres/session.js";
import type { FireRecord, Timer } from "../../engine/records.js";
import type { Share, Taken } from "../../engine/store.js";
import { arrayOf, idArray } from "./arrays.js";
import type { LockedRows } from "./locked-rows.js";
import { DRY_RUNS, LIVE } from "./migrations.js";
import { firesIn, firstPacks, type Pack, reaches } from "./packs.js";
import { RECORD_WITHIN_BUDGET, withinBudget } from "./read-limit.js";
import { BATCHES, DEADLINES, JOBS, LIVE_FIRES, type Table } from "./tables.js";
import { ofTopic } from "./topics.js";

// A take by time is two statements. The first locks rows, passing over those that others hold. The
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

/** The same for fires. The last pack may hold more of them than are wanted. */
export async function takeFiresThrough(
  session: Session,
  locked: LockedRows,
  table: Table<Pack>,
  column: string,
  throughMs: number,
  limit: number,
): Promise<Taken<FireRecord>> {
  const oldest = `SELECT record, ctid, fire_count FROM ${table.name} WHERE ${column} <= $1
    ORDER BY ${column} LIMIT $2 FOR UPDATE SKIP LOCKED`;
  const [rows, outlook] = await Promise.all([
    session.rows<[string | null, string]>(
      `SELECT ${RECORD_WITHIN_BUDGET}, ctid FROM ${firstPacks(oldest, "$2")} AS locked`,
      [throughMs, limit],
    ),
    lookAhead(session, table.name, column, throughMs, limit),
  ]);
  const packs = locked.decode(table, withinBudget(rows));
  const fires = firesIn(packs);
  if (fires.length > limit) return { records: fires.slice(0, limit), more: true };
  const taken = takenOf(packs, rows.length, fires.length === limit ? packs.length : limit, outlook, throughMs);
  return { ...taken, records: fires };
}

/** One statement. A share that is filled reports `more`, which spares counting. */
export async function takeOfferable(
  session: Session,
  locked: LockedRows,
  shares: readonly Share[],
): Promise<Taken<FireRecord>[]> {
  const head = (index: string, isWanted: string) =>
    firstPacks(
      `SELECT record, ctid, id, fire_count FROM ${ofTopic(index)} AND ${reaches(">", "after_id")} AND ${isWanted}
      ORDER BY topic, id LIMIT at_most FOR UPDATE SKIP LOCKED`,
      "at_most",
      "id > after_id",
    );
  const rows = await session.rows<[string | null, string, number]>(
    `SELECT ${RECORD_WITHIN_BUDGET}, ctid, position::integer - 1
    FROM unnest($1::bytea[], $2::boolean[], $3::bigint[], $4::bytea[])
      WITH ORDINALITY AS shares (wanted, is_dry, at_most, after_id, position),
    LATERAL (${head(LIVE, "NOT is_dry")} UNION ALL ${head(DRY_RUNS, "is_dry")}) AS locked`,
    [
      idArray(shares.map(({ topic }) => topic)),
      arrayOf(
        "boolean",
        shares.map(({ dryRuns }) => dryRuns),
      ),
      arrayOf(
        "bigint",
        shares.map(({ limit }) => limit),
      ),
      idArray(shares.map(({ after = "" }) => after)),
    ],
  );
  const packs = locked.decode(LIVE_FIRES, withinBudget(rows));
  const takes = shares.map(() => ({ records: [] as FireRecord[], more: false }));
  for (const [at, [, , position]] of rows.entries()) {
    const [take, pack] = [takes[position] as (typeof takes)[number], packs[at]];
    const { limit, after = "" } = shares[position] as Share;
    for (const fire of pack ?? []) if (fire.id > after && take.records.length < limit) take.records.push(fire);
    take.more = !pack || take.records.length === limit;
  }
  return takes;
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
