import type { FireRecord } from "../../engine/records.js";
import type { Change, Changes } from "../../engine/store.js";
import { arrayOf } from "./arrays.js";
import { addendsOf, addToCounts } from "./counts.js";
import type { Session } from "./session.js";
import {
  BATCHES,
  type Column,
  DEADLINES,
  FINISHED_FIRES,
  JOBS,
  LIVE_FIRES,
  MARKS,
  type Table,
  tableOfFire,
} from "./tables.js";

// No statement here joins a table, since a join that is planned for an empty queue crawls on a full one.

/** Sends every write at once: a statement for each table and verb. */
export function sendChanges(session: Session, changes: Changes): Promise<unknown> {
  return Promise.all([
    sendTo(session, DEADLINES, changes.deadlines),
    sendTo(session, JOBS, changes.jobs),
    sendTo(session, BATCHES, changes.batches),
    sendTo(session, MARKS, changes.marks),
    sendTo(session, LIVE_FIRES, partIn(LIVE_FIRES, changes.fires)),
    sendTo(session, FINISHED_FIRES, partIn(FINISHED_FIRES, changes.fires)),
    addToCounts(session, addendsOf(changes)),
  ]);
}

/** A fire that finishes is removed from one table and new in the other. */
function partIn(table: Table<FireRecord>, changes: readonly Change<FireRecord>[]): Change<FireRecord>[] {
  const within = (fire: FireRecord | undefined) => (fire && tableOfFire(fire) === table ? fire : undefined);
  return changes.map(({ before, after }) => ({ before: within(before), after: within(after) }));
}

function sendTo<T>(session: Session, table: Table<T>, changes: readonly Change<T>[]): Promise<unknown> {
  const [removed, added, replaced]: [T[], T[], T[]] = [[], [], []];
  for (const { before, after } of changes) {
    if (after) (before ? replaced : added).push(after);
    else if (before) removed.push(before);
  }
  const columns = [...table.key, ...table.rest];
  const send = (statement: (table: Table<T>) => string, sent: readonly Column<T>[], records: T[]) =>
    records.length > 0 &&
    session.rows(
      statement(table),
      sent.map(([, type, value]) => arrayOf(type, records.map(value))),
    );
  return Promise.all([send(remove, table.key, removed), send(add, columns, added), send(replace, columns, replaced)]);
}

function remove<T>({ name, key }: Table<T>): string {
  return `
    DELETE FROM ${name} WHERE ctid = ANY (ARRAY(
      SELECT (SELECT ctid FROM ${name} WHERE (${namesOf(key)}) = (${namesOf(key, "removed.")}))
      FROM ${unnest(key)} AS removed (${namesOf(key)})
    ))`;
}

function add<T>({ name, key, rest }: Table<T>): string {
  return `INSERT INTO ${name} (${namesOf([...key, ...rest])}) SELECT * FROM ${unnest([...key, ...rest])}`;
}

/** An update in place, so that a transaction that waits for the row gets its new version. */
function replace<T>(table: Table<T>): string {
  const { key, rest } = table;
  return `${add(table)} ON CONFLICT (${namesOf(key)}) DO UPDATE SET (${namesOf(rest)}) = (${namesOf(rest, "excluded.")})`;
}

function namesOf<T>(columns: readonly Column<T>[], prefix = ""): string {
  return columns.map(([name]) => prefix + name).join(", ");
}

function unnest<T>(columns: readonly Column<T>[]): string {
  return `unnest(${columns.map(([, type], index) => `$${index + 1}::${type}[]`).join(", ")})`;
}
