import type { Session } from "../../../postgres/session.js";
import type { Change, Changes, Counts, TopicSelection } from "../../engine/store.js";
import { idArray } from "./arrays.js";
import { type Column, Parameters } from "./parameters.js";

// A count is the sum of its rows. Each server process adds to rows of its own, so no writer waits for another.
// The rows with an empty topic hold the totals: of deadlines, of jobs, and of all topics' fires in each state.

const COUNTED = new Set(["deadlines", "jobs", "waiting", "delivered", "failed"]);

export interface Addend {
  /** `deadlines`, `jobs`, or the state of fires. */
  readonly name: string;
  readonly topic: string;
  readonly amount: number;
}

export class Addends {
  readonly #byName = new Map<string, Map<string, number>>();

  add(name: string, topic: string, amount: number): void {
    if (!COUNTED.has(name)) return;
    const byTopic = this.#byName.get(name) ?? new Map<string, number>();
    this.#byName.set(name, byTopic.set(topic, (byTopic.get(topic) ?? 0) + amount));
    if (topic !== "") byTopic.set("", (byTopic.get("") ?? 0) + amount);
  }

  list(): Addend[] {
    return [...this.#byName]
      .flatMap(([name, byTopic]) => Array.from(byTopic, ([topic, amount]) => ({ name, topic, amount })))
      .filter(({ amount }) => amount !== 0);
  }
}

export function addendsOf({ deadlines, jobs, fires }: Changes): Addend[] {
  const addends = new Addends();
  addends.add("deadlines", "", growthOf(deadlines));
  addends.add("jobs", "", growthOf(jobs));
  for (const { before, after } of fires) {
    if (before) addends.add(before.state, before.topic, -1);
    if (after) addends.add(after.state, after.topic, 1);
  }
  return addends.list();
}

function growthOf(changes: readonly Change<object>[]): number {
  return changes.reduce((growth, { before, after }) => growth + (after ? 1 : 0) - (before ? 1 : 0), 0);
}

const ADDEND_COLUMNS: readonly Column<Addend>[] = [
  ["name", "text", ({ name }) => name],
  ["topic", "bytea", ({ topic }) => topic],
  ["amount", "bigint", ({ amount }) => amount],
];

/** For one addend at least. */
export function countsStatement(addends: readonly Addend[], parameters: Parameters): string {
  return `INSERT INTO counts SELECT pg_backend_pid(), ${parameters.rowsOf(ADDEND_COLUMNS, addends)}
    ON CONFLICT (backend, name, topic) DO UPDATE SET amount = counts.amount + excluded.amount`;
}

export async function addToCounts(session: Session, addends: readonly Addend[]): Promise<void> {
  const parameters = new Parameters();
  if (addends.length > 0) await session.rows(countsStatement(addends, parameters), parameters.values);
}

/** A writer waits for a row of its own that is being folded, so one transaction folds only so many. */
const ROWS_PER_FOLD = 1000;

/**
 * Sums some rows up under backend 0, or they would pile up with every connection and topic. One caller at a time.
 * Says whether more may be left.
 */
export async function foldCounts(session: Session): Promise<boolean> {
  const [row] = await session.rows<[number]>(`
    WITH folded AS (
      DELETE FROM counts
      WHERE ctid = ANY (ARRAY(SELECT ctid FROM counts WHERE backend <> 0 LIMIT ${ROWS_PER_FOLD} FOR UPDATE SKIP LOCKED))
      RETURNING name, topic, amount
    ), summed AS (
      INSERT INTO counts SELECT 0, name, topic, sum(amount) FROM folded GROUP BY name, topic
      ON CONFLICT (backend, name, topic) DO UPDATE SET amount = counts.amount + excluded.amount
    )
    SELECT count(*)::integer FROM folded`);
  return row?.[0] === ROWS_PER_FOLD;
}

/** No writer touches these rows. */
export const FORGET_EMPTY_COUNTS = "DELETE FROM counts WHERE backend = 0 AND amount = 0";

export async function readCounts(session: Session, selection?: TopicSelection): Promise<Counts> {
  const sums = (names: string[]) =>
    names.map((name) => `coalesce(sum(amount) FILTER (WHERE name = '${name}'), 0)::float8`);
  const states = sums(["waiting", "delivered", "failed"]);
  const [from, values] =
    selection && !("limit" in selection)
      ? [
          "unnest($1::bytea[]) AS wanted, LATERAL (SELECT * FROM counts WHERE topic = wanted OFFSET 0) AS own",
          [idArray(selection), null],
        ]
      : ["counts WHERE topic > $1", [Buffer.from(selection?.after ?? ""), selection?.limit ?? null]];
  type Row = [topic: Buffer, waiting: number, delivered: number, failed: number, ...totals: number[]];
  const [total, ...rows] = await session.rows<Row>(
    `SELECT ''::bytea, ${states}, ${sums(["deadlines", "jobs"])}, (SELECT count(*)::float8 FROM unreadable_records)
    FROM counts WHERE topic = ''
    UNION ALL
    (SELECT topic, ${states}, 0, 0, 0 FROM ${from} GROUP BY topic HAVING (${states}) <> (0, 0, 0) ORDER BY topic LIMIT $2)
    ORDER BY 1`,
    values,
  );
  const firesOf = ([, waiting, delivered, failed]: Row) => ({ waiting, delivered, failed });
  const [, , , , deadlines = 0, jobs = 0, unreadableRecords = 0] = total as Row;
  const topics = rows.map((row) => ({ topic: row[0].toString(), ...firesOf(row) }));
  return { deadlines, jobs, unreadableRecords, fires: firesOf(total as Row), topics };
}
