import type { Session } from "../../../postgres/session.js";
import type { Change, Changes } from "../../engine/store.js";
import { addendsOf, countsStatement } from "./counts.js";
import { packedDeadlineStatements, rowChangesOf } from "./fire-writes.js";
import type { LockedRows } from "./locked-rows.js";
import { Parameters } from "./parameters.js";
import { BATCHES, DEADLINES, FINISHED_FIRES, JOBS, LIVE_FIRES, MARKS, type Table } from "./tables.js";

/** Sends every write as one statement. Its parts touch different rows, so their order does not matter. */
export function sendChanges(session: Session, locked: LockedRows, changes: Changes): Promise<unknown> {
  const parameters = new Parameters();
  const addends = addendsOf(changes);
  const fireRows = rowChangesOf(changes.fires, locked);
  const [main, ...others] = [
    ...statementsFor(DEADLINES, changes.deadlines, locked, parameters),
    ...statementsFor(JOBS, changes.jobs, locked, parameters),
    ...statementsFor(BATCHES, changes.batches, locked, parameters),
    ...statementsFor(MARKS, changes.marks, locked, parameters),
    ...statementsFor(LIVE_FIRES, fireRows.live, locked, parameters),
    ...statementsFor(FINISHED_FIRES, fireRows.finished, locked, parameters),
    ...packedDeadlineStatements(fireRows, parameters),
    ...(addends.length > 0 ? [countsStatement(addends, parameters)] : []),
  ];
  if (main === undefined) return Promise.resolve();
  const parts = others.map((statement, index) => `part_${index} AS (${statement})`);
  return session.rows(parts.length > 0 ? `WITH ${parts} ${main}` : main, parameters.values);
}

function* statementsFor<T>(
  table: Table<T>,
  changes: readonly Change<T>[],
  locked: LockedRows,
  parameters: Parameters,
): Generator<string> {
  if (changes.length === 0) return;
  const [removed, added, replaced]: [T[], T[], T[]] = [[], [], []];
  for (const { before, after } of changes) {
    if (after) (before ? replaced : added).push(after);
    else if (before) removed.push(before);
  }
  const { name, columns } = table;
  const names = columns.map(([column]) => column);
  const ctidsOf = (records: T[]) => `${parameters.bind(locked.ctidsOf(table, records))}::tid[]`;
  if (removed.length > 0) yield `DELETE FROM ${name} WHERE ctid = ANY (${ctidsOf(removed)})`;
  if (added.length > 0) yield `INSERT INTO ${name} (${names}) SELECT ${parameters.rowsOf(columns, added)}`;
  if (replaced.length === 0) return;
  // In place, so that a transaction that waits for the row gets its new version.
  yield `UPDATE ${name} SET (${names}) = (${names.map((column) => `changed.${column}`)})
    FROM (SELECT unnest(${ctidsOf(replaced)}), ${parameters.rowsOf(columns, replaced)}) AS changed (place, ${names})
    WHERE ctid = place`;
}
