import type { Session } from "../../../postgres/session.js";
import type { FireRecord } from "../../engine/records.js";
import type { Change, Changes } from "../../engine/store.js";
import { addendsOf, countsStatement } from "./counts.js";
import type { LockedRows } from "./locked-rows.js";
import { Parameters } from "./parameters.js";
import { BATCHES, DEADLINES, FINISHED_FIRES, JOBS, LIVE_FIRES, MARKS, type Table, tableOfFire } from "./tables.js";

/** Sends every write as one statement. Its parts touch different rows, so their order does not matter. */
export function sendChanges(session: Session, locked: LockedRows, changes: Changes): Promise<unknown> {
  const parameters = new Parameters();
  const addends = addendsOf(changes);
  const [main, ...others] = [
    ...statementsFor(DEADLINES, changes.deadlines, locked, parameters),
    ...statementsFor(JOBS, changes.jobs, locked, parameters),
    ...statementsFor(BATCHES, changes.batches, locked, parameters),
    ...statementsFor(MARKS, changes.marks, locked, parameters),
    ...statementsFor(LIVE_FIRES, partIn(LIVE_FIRES, changes.fires), locked, parameters),
    ...statementsFor(FINISHED_FIRES, partIn(FINISHED_FIRES, changes.fires), locked, parameters),
    ...(addends.length > 0 ? [countsStatement(addends, parameters)] : []),
  ];
  if (main === undefined) return Promise.resolve();
  const parts = others.map((statement, index) => `part_${index} AS (${statement})`);
  return session.rows(parts.length > 0 ? `WITH ${parts} ${main}` : main, parameters.values);
}

/** A fire that finishes is removed from one table and new in the other. */
function partIn(table: Table<FireRecord>, changes: readonly Change<FireRecord>[]): Change<FireRecord>[] {
  const within = (fire: FireRecord | undefined) => (fire && tableOfFire(fire) === table ? fire : undefined);
  return changes.map(({ before, after }) => ({ before: within(before), after: within(after) }));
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
