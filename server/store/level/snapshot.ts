import type { FireRecord } from "../../engine/records.js";
import { MAX_SNAPSHOT_PART, noRecords, type Records } from "../../engine/store.js";
import { fireBytes, ReadBudget } from "../read-budget.js";
import { Space } from "./keys.js";
import type { Reader } from "./reader.js";
import { batches, deadlines, jobs, marks, type Table } from "./tables.js";
import { scan, under } from "./view.js";

/** Every record in the reader's view. It goes by the records' own keys, so it depends on no index. */
export async function* readEverything(reader: Reader): AsyncGenerator<Records> {
  for await (const part of readTable(reader, Space.job, jobs)) yield { ...noRecords(), jobs: part };
  for await (const part of readTable(reader, Space.batch, batches)) yield { ...noRecords(), batches: part };
  for await (const part of readTable(reader, Space.deadline, deadlines)) yield { ...noRecords(), deadlines: part };
  for await (const part of readTable(reader, Space.mark, marks)) yield { ...noRecords(), marks: part };
  const firesAt = function* (key: string): Generator<FireRecord | undefined> {
    for (const slot of reader.page(key.slice(1))) yield reader.fire(slot);
  };
  for await (const part of readSpace(reader, Space.page, firesAt, fireBytes)) yield { ...noRecords(), fires: part };
}

function readTable<T>(reader: Reader, space: string, table: Table<T>): AsyncGenerator<T[]> {
  return readSpace(reader, space, (key) => [reader.record(table, key)], table.bytes ?? (() => 0));
}

async function* readSpace<T>(
  reader: Reader,
  space: string,
  recordsAt: (key: string) => Iterable<T | undefined>,
  weigh: (record: T) => number,
): AsyncGenerator<T[]> {
  let budget = new ReadBudget<T>(MAX_SNAPSHOT_PART);
  for await (const keys of scan(reader.view, under(space))) {
    for (const key of keys) {
      for (const record of recordsAt(key)) {
        if (record) budget.add(record, weigh(record));
        if (!budget.spent) continue;
        yield budget.records;
        budget = new ReadBudget<T>(MAX_SNAPSHOT_PART);
      }
    }
  }
  if (budget.records.length > 0) yield budget.records;
}
