import type { Table } from "./tables.js";
import { decodeRows } from "./unreadable.js";

export type LockedRow = [line: string, ctid: string, ...rest: unknown[]];

/** Where the rows that one transaction has locked lie. A locked row cannot move, so a write needs no index to find it. */
export class LockedRows {
  readonly #ctids = new Map<string, Map<string, string>>();

  decode<T>(table: Table<T>, rows: readonly LockedRow[]): T[] {
    const records = decodeRows(table, rows);
    const ctids = this.#ctids.get(table.name) ?? new Map<string, string>();
    this.#ctids.set(table.name, ctids);
    for (let at = 0; at < rows.length; at++) ctids.set(table.keyOf(records[at] as T), (rows[at] as LockedRow)[1]);
    return records;
  }

  /** A `tid[]` parameter. */
  ctidsOf<T>(table: Table<T>, records: readonly T[]): string {
    const ctids = this.#ctids.get(table.name);
    const found = records.map((record) => ctids?.get(table.keyOf(record)));
    if (found.includes(undefined)) throw new Error(`a row of ${table.name} was changed without being locked`);
    return `{"${found.join('","')}"}`;
  }
}
