import type { Table } from "./tables.js";
import { decodeRows } from "./unreadable.js";

export type LockedRow = [line: string, ctid: string, ...rest: unknown[]];

/** Ends a transaction that cannot get its rows without the risk of a deadlock. It is run again at once. */
export class RowsMoved extends Error {}

/** Where the rows that one transaction has locked lie. A locked row cannot move, so a write needs no index to find it. */
export class LockedRows {
  readonly #byTable = new Map<string, Map<string, { record: unknown; ctid: string }>>();

  decode<T>(table: Table<T>, rows: readonly LockedRow[]): T[] {
    const records = decodeRows(table, rows);
    const byKey = this.#byTable.get(table.name) ?? new Map();
    this.#byTable.set(table.name, byKey);
    for (let at = 0; at < rows.length; at++) {
      const record = records[at] as T;
      byKey.set(table.keyOf(record), { record, ctid: (rows[at] as LockedRow)[1] });
    }
    return records;
  }

  recordsOf<T>(table: Table<T>): T[] {
    return Array.from(this.#byTable.get(table.name)?.values() ?? [], ({ record }) => record as T);
  }

  /** A `tid[]` parameter. */
  ctidsOf<T>(table: Table<T>, records: readonly T[]): string {
    const byKey = this.#byTable.get(table.name);
    const found = records.map((record) => byKey?.get(table.keyOf(record))?.ctid);
    if (found.includes(undefined)) throw new Error(`a row of ${table.name} was changed without being locked`);
    return `{"${found.join('","')}"}`;
  }
}
