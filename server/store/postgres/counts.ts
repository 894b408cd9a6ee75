import type { Session } from "../../../postgres/session.js";
import type { Change, Changes, Counts } from "../../engine/store.js";
import { type Column, Parameters } from "./parameters.js";

// A count is the sum of its rows. Each server process adds to rows of its own, so no writer waits for another.

const COUNTED = new Set(["deadlines", "jobs", "waiting", "delivered", "failed"]);

export interface Addend {
  /** `deadlines` or `jobs`, with an empty topic, or the state of fires. */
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

/** Sums the rows up under backend 0, or they would pile up with every connection and topic. One caller at a time. */
export const FOLD_COUNTS = `
  WITH folded AS (
    DELETE FROM counts WHERE ctid = ANY (ARRAY(SELECT ctid FROM counts WHERE backend <> 0 FOR UPDATE SKIP LOCKED))
    RETURNING name, topic, amount
  )
  INSERT INTO counts SELECT 0, name, topic, sum(amount) FROM folded GROUP BY name, topic
  ON CONFLICT (backend, name, topic) DO UPDATE SET amount = counts.amount + excluded.amount;
  DELETE FROM counts WHERE backend = 0 AND amount = 0`;

export async function readCounts(session: Session): Promise<Counts> {
  const rows = await session.rows<[string, Buffer, number]>(`
    SELECT name, topic, sum(amount)::float8 FROM counts GROUP BY name, topic HAVING sum(amount) <> 0
    UNION ALL
    SELECT 'unreadableRecords', '', count(*) FROM unreadable_records`);
  const totals = { deadlines: 0, jobs: 0, unreadableRecords: 0 };
  const topics = new Map<string, { topic: string; waiting: number; delivered: number; failed: number }>();
  for (const [name, bytes, amount] of rows) {
    const topic = bytes.toString();
    if (name in totals) Object.assign(totals, { [name]: amount });
    else topics.set(topic, { topic, waiting: 0, delivered: 0, failed: 0, ...topics.get(topic), [name]: amount });
  }
  return { ...totals, topics: [...topics.values()] };
}
