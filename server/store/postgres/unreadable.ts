import type { Session } from "../../../postgres/session.js";
import { arrayOf } from "./arrays.js";
import { Addends, addToCounts } from "./counts.js";
import { FINISHED_FIRES, FIRES, LIVE_FIRES, type Relation } from "./tables.js";

/** Ends a transaction that met them. It is run again once they have been set aside. */
export class UnreadableRows extends Error {
  readonly relation: string;
  /** By line. */
  readonly reasons: ReadonlyMap<string, string>;

  constructor(relation: string, reasons: ReadonlyMap<string, string>) {
    super(`${reasons.size} rows of ${relation} cannot be read`);
    this.relation = relation;
    this.reasons = reasons;
  }
}

/** Rows that start with a record's line. */
type Rows = readonly (readonly [string, ...unknown[]])[];

export function decodeRows<T>(relation: Relation<T>, rows: Rows): T[] {
  const { records, unreadable } = decodeReadable(relation, rows);
  if (unreadable) throw unreadable;
  return records;
}

export function decodeReadable<T>(
  { name, decode }: Relation<T>,
  rows: Rows,
): { records: T[]; unreadable?: UnreadableRows } {
  const records: T[] = [];
  const reasons = new Map<string, string>();
  for (const [line] of rows) {
    try {
      records.push(decode(line));
    } catch (error) {
      reasons.set(line, (error as Error).message);
    }
  }
  return reasons.size > 0 ? { records, unreadable: new UnreadableRows(name, reasons) } : { records };
}

const FORGET_PACKED = `, forgotten AS (
  DELETE FROM packed_deadlines AS packed USING removed
  WHERE packed.source = removed.source AND packed.id BETWEEN removed.id AND coalesce(removed.last_id, removed.id)
)`;

/** Moves the rows to `unreadable_records`. It scans for them, which spares every other read their keys. */
export async function moveUnreadable(
  session: Session,
  { relation, reasons }: UnreadableRows,
): Promise<{ table: string; reason: string }[]> {
  const moved: { table: string; reason: string }[] = [];
  const addends = new Addends();
  for (const table of relation === FIRES.name ? [LIVE_FIRES.name, FINISHED_FIRES.name] : [relation]) {
    const isOfFires = table === LIVE_FIRES.name || table === FINISHED_FIRES.name;
    const rows = await session.rows<[string, string | null, Buffer | null, number]>(
      `WITH removed AS (DELETE FROM ${table} WHERE record = ANY ($1::text[]) RETURNING *)${isOfFires ? FORGET_PACKED : ""}
      INSERT INTO unreadable_records (from_table, reason, content)
      SELECT '${table}', ($2::text[])[array_position($1, record)], to_jsonb(removed) FROM removed
      RETURNING reason, content ->> 'state', (content ->> 'topic')::bytea, coalesce(content ->> 'fire_count', '1')::integer`,
      [arrayOf("text", [...reasons.keys()]), Array.from(reasons.values(), (reason) => reason.replaceAll("\0", ""))],
    );
    for (const [reason, state, topic, count] of rows) {
      moved.push({ table, reason });
      addends.add(state ?? table, (state && topic?.toString()) || "", -count);
    }
  }
  await addToCounts(session, addends.list());
  return moved;
}
