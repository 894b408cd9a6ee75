import type { FireRecord } from "../../engine/records.js";
import type { Change, Changes } from "../../engine/store.js";
import { arrayOf } from "./arrays.js";
import { addendsOf, addToCounts } from "./counts.js";
import type { LockedRows } from "./locked-rows.js";
import type { Session } from "./session.js";
import { BATCHES, DEADLINES, FINISHED_FIRES, JOBS, LIVE_FIRES, MARKS, type Table, tableOfFire } from "./tables.js";

/** Sends every write at once: a statement for each table and verb. */
export function sendChanges(session: Session, locked: LockedRows, changes: Changes): Promise<unknown> {
  const statements = [
    ...statementsFor(DEADLINES, changes.deadlines, locked),
    ...statementsFor(JOBS, changes.jobs, locked),
    ...statementsFor(BATCHES, changes.batches, locked),
    ...statementsFor(MARKS, changes.marks, locked),
    ...statementsFor(LIVE_FIRES, partIn(LIVE_FIRES, changes.fires), locked),
    ...statementsFor(FINISHED_FIRES, partIn(FINISHED_FIRES, changes.fires), locked),
  ];
  return Promise.all([
    ...statements.map(([text, values]) => session.rows(text, values)),
    addToCounts(session, addendsOf(changes)),
  ]);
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
): Generator<[text: string, values: unknown[]]> {
  if (changes.length === 0) return;
  const [removed, added, replaced]: [T[], T[], T[]] = [[], [], []];
  for (const { before, after } of changes) {
    if (after) (before ? replaced : added).push(after);
    else if (before) removed.push(before);
  }
  const { name, columns } = table;
  const names = columns.map(([column]) => column);
  const arrays = columns.map(([, type], index) => `$${index + 1}::${type}[]`);
  const valuesOf = (records: T[]) => columns.map(([, type, value]) => arrayOf(type, records.map(value)));
  if (removed.length > 0) {
    yield [`DELETE FROM ${name} WHERE ctid = ANY ($1::tid[])`, [locked.ctidsOf(table, removed)]];
  }
  if (added.length > 0) {
    yield [`INSERT INTO ${name} (${names}) SELECT ${arrays.map((array) => `unnest(${array})`)}`, valuesOf(added)];
  }
  if (replaced.length > 0) {
    // In place, so that a transaction that waits for the row gets its new version.
    yield [
      `UPDATE ${name} SET (${names}) = (${names.map((column) => `changed.${column}`)})
      FROM unnest(${arrays}, $${columns.length + 1}::tid[]) AS changed (${names}, place) WHERE ctid = place`,
      [...valuesOf(replaced), locked.ctidsOf(table, replaced)],
    ];
  }
}
