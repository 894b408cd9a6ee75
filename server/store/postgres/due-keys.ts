import type { Session } from "../../../postgres/session.js";
import { dueTopicOf, type Timer } from "../../engine/records.js";
import type { DueEntries, DueScan, TakenAt } from "../../engine/store.js";
import { afterTime, escapeText, SEPARATOR, Space, timeIn, timeKey, unescapeText } from "../level/keys.js";
import { arrayOf, idArray } from "./arrays.js";
import type { LockedRows } from "./locked-rows.js";
import { Parameters } from "./parameters.js";
import { RECORD_WITHIN_BUDGET } from "./read-limit.js";
import { BATCHES, DEADLINES, JOBS, type Table } from "./tables.js";
import { decodeRows } from "./unreadable.js";

// The three tables of timers as one due index. A row's key is the one that it has on LevelDB: its time, a letter for
// its table, and its primary key. Keys sort as the rows do by those columns.

interface Kind {
  readonly table: Table<Timer>;
  readonly ids: readonly string[];
  /** Null in the rows that format 1 wrote. */
  readonly topic: string;
}

const KINDS = {
  [Space.batch]: { table: BATCHES, ids: ["id"], topic: "''::bytea" },
  [Space.deadline]: { table: DEADLINES, ids: ["source", "claim_id"], topic: "topic" },
  [Space.job]: { table: JOBS, ids: ["id"], topic: "topic" },
} as Record<string, Kind>;

interface Place {
  readonly atMs: number;
  readonly letter: string;
  readonly ids: readonly string[];
}

function placeOf(key: string): Place {
  const rest = afterTime(key);
  return { atMs: timeIn(key), letter: rest.charAt(0), ids: rest.slice(1).split(SEPARATOR).map(unescapeText) };
}

type Entry = [atMs: number, letter: string, first: Buffer, second: Buffer | null, topic: Buffer | null, line: string];

function keyOf([atMs, letter, first, second]: Entry): string {
  const ids = second ? [first, second] : [first];
  return timeKey(Space.due, atMs, letter + ids.map((id) => escapeText(id.toString())).join(SEPARATOR));
}

export async function scanDue(session: Session, { from, throughMs, limit, except }: DueScan): Promise<DueEntries> {
  const start = placeOf(from);
  const parameters = new Parameters();
  const [fromMs, toMs, most] = [start.atMs, throughMs, limit].map((value) => `${parameters.bind(value)}::bigint`);
  const heads = Object.entries(KINDS).map(([letter, { table, ids, topic }]) => {
    const isFromStart =
      letter === start.letter
        ? `(due_at_ms, ${ids}) >= (${fromMs}, ${start.ids.map((id) => parameters.bind(Buffer.from(id)))})`
        : `due_at_ms ${letter < start.letter ? ">" : ">="} ${fromMs}`;
    return `(SELECT due_at_ms, '${letter}'::"char" AS letter, ${ids[0]} AS first, ${ids[1] ?? "NULL::bytea"} AS second,
        ${topic} AS topic, CASE WHEN ${topic} IS NULL THEN record END AS record
      FROM ${table.name} WHERE ${isFromStart} AND due_at_ms <= ${toMs} ORDER BY due_at_ms, ${ids} LIMIT ${most} + 1)`;
  });
  const unwanted = parameters.bind(except === undefined ? null : Buffer.from(except));
  const rows = await session.rows<[...Entry, isNext: boolean]>(
    `SELECT due_at_ms::float8, letter::text, first, second, topic, record, place > ${most} FROM (
      SELECT *, row_number() OVER () AS place
      FROM (${heads.join(" UNION ALL ")} ORDER BY due_at_ms, letter, first, second LIMIT ${most} + 1) AS entries
    ) AS numbered WHERE place > ${most} OR (topic = ${unwanted}::bytea) IS NOT TRUE`,
    parameters.values,
  );
  const next = rows.at(-1)?.[6] ? rows.pop() : undefined;
  const entries = (rows as unknown[] as Entry[]).flatMap((entry): [string, string][] => {
    const [, letter, , , stored, line] = entry;
    const topic = stored?.toString() ?? dueTopicOf(decodeRows((KINDS[letter] as Kind).table, [[line]])[0] as Timer);
    return topic === except ? [] : [[keyOf(entry), topic]];
  });
  const resumeAt = next ? keyOf(next as unknown as Entry) : timeKey(Space.due, throughMs + 1, "");
  return { entries, resumeAt, more: next !== undefined };
}

/** One statement. It passes over the rows that others hold, which are not gone. */
export async function takeDueAt(session: Session, locked: LockedRows, keys: readonly string[]): Promise<TakenAt> {
  const places = keys.map(placeOf);
  const inEachTable = (columns: string, lock: string) =>
    Object.entries(KINDS)
      .map(
        ([letter, { table, ids }]) => `SELECT * FROM (
          SELECT ${columns} FROM ${table.name} WHERE letter = '${letter}' AND coalesce(due_at_ms, -1) = at_ms
            AND (${ids}) = (${["first", "second"].slice(0, ids.length)}) ${lock}
        ) AS one`,
      )
      .join(" UNION ALL ");
  // With a bare `due_at_ms`, the planner could walk all the timers of that instant.
  const rows = await session.rows<[line: string | null, ctid: string | null, isGone: boolean]>(
    `SELECT ${RECORD_WITHIN_BUDGET}, ctid,
      CASE WHEN ctid IS NULL THEN (SELECT count(*) = 0 FROM (${inEachTable("1", "")}) AS held) ELSE false END
    FROM unnest($1::bigint[], $2::text[], $3::bytea[], $4::bytea[]) AS wanted (at_ms, letter, first, second)
    LEFT JOIN LATERAL (${inEachTable("record, ctid", "FOR UPDATE SKIP LOCKED")}) AS locked ON true`,
    [
      arrayOf(
        "bigint",
        places.map(({ atMs }) => atMs),
      ),
      arrayOf(
        "text",
        places.map(({ letter }) => letter),
      ),
      idArray(places.map(({ ids }) => ids[0] as string)),
      idArray(places.map(({ ids }) => ids[1] ?? "")),
    ],
  );
  const records = rows.flatMap(([line, ctid], at) => {
    const { table } = KINDS[(places[at] as Place).letter] as Kind;
    return line === null ? [] : locked.decode(table, [[line, ctid as string]]);
  });
  return { records, gone: keys.filter((_, at) => rows[at]?.[2]) };
}
