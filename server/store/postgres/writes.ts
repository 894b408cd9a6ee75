import type { Session } from "../../../postgres/session.js";
import { type Change, type Changes, noChanges } from "../../engine/store.js";
import { addendsOf, countsStatement } from "./counts.js";
import { packedDeadlineStatements, type RowChanges, rowChangesOf } from "./fire-writes.js";
import type { LockedRows } from "./locked-rows.js";
import { Parameters } from "./parameters.js";
import { BATCHES, DEADLINES, FINISHED_FIRES, JOBS, LIVE_FIRES, MARKS, type Table } from "./tables.js";

/** A tick or a delivery changes fewer. Encoding so many holds the event loop for a few milliseconds. */
const JOBS_PER_STATEMENT = 512;

/** If many jobs change, as in a large ApplyJobs, sends them and the marks in slices. Gives the changes that are left. */
export async function sendManyJobs(session: Session, locked: LockedRows, changes: Changes): Promise<Changes> {
  const { jobs, marks } = changes;
  if (jobs.length <= JOBS_PER_STATEMENT) return changes;
  for (let start = 0; start < Math.max(jobs.length, marks.length); start += JOBS_PER_STATEMENT) {
    const end = start + JOBS_PER_STATEMENT;
    const slice = { ...noChanges(), jobs: jobs.slice(start, end), marks: marks.slice(start, end) };
    await sendChanges(session, locked, slice, rowChangesOf([], locked));
  }
  return { ...changes, jobs: [], marks: [] };
}

/** Sends every write as one statement. Its parts touch different rows, so their order does not matter. */
export function sendChanges(
  session: Session,
  locked: LockedRows,
  changes: Changes,
  fireRows: RowChanges,
): Promise<unknown> {
  const parameters = new Parameters();
  const addends = addendsOf(changes);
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
