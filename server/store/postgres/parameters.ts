import { arrayOf, type ColumnType, type Value } from "./arrays.js";

export type Column<T> = readonly [name: string, type: ColumnType, value: (record: T) => Value];

/** Below this, a shared value saves little, and each mix of shared columns would be one more statement to prepare. */
const MIN_ROWS_TO_SHARE = 16;

/** The values of a statement that is put together from parts. */
export class Parameters {
  readonly values: unknown[] = [];

  bind(value: unknown): string {
    return `$${this.values.push(value)}`;
  }

  /**
   * A select list that gives a row for each record, provided that no two are equal. What all records share is
   * sent once, which holds for most columns of a batch.
   */
  rowsOf<T>(columns: readonly Column<T>[], records: readonly T[]): string {
    const isFew = records.length > 1 && records.length < MIN_ROWS_TO_SHARE;
    const list = columns.map(([, type, read]) => {
      const values = records.map(read);
      const [first] = values;
      if (isFew || values.some((value) => value !== first))
        return `unnest(${this.bind(arrayOf(type, values))}::${type}[])`;
      return `${this.bind(type === "bytea" && first !== undefined ? Buffer.from(first as string) : first)}::${type}`;
    });
    return list.join(", ");
  }
}
