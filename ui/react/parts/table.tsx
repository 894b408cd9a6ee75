import type { ReactNode } from "react";

export interface Column<Row> {
  header: string;
  cell: (row: Row) => ReactNode;
  /** `fit` is as narrow as its content; `number` is too, aligned right; `actions` also hides its header. */
  kind?: "fit" | "number" | "actions";
}

export interface TableProps<Row> {
  label: string;
  /** A column that is `false` is left out. */
  columns: (Column<Row> | false)[];
  rows: readonly Row[];
  rowKey: (row: Row) => string;
  rowClass?: (row: Row) => string | undefined;
  /** Shown when there are no rows. */
  empty?: ReactNode;
}

/** A table whose rows become cards on a phone. */
export function Table<Row>({ label, columns, rows, rowKey, rowClass, empty }: TableProps<Row>): ReactNode {
  if (rows.length === 0 && empty) return empty;
  const shown = columns.filter((column) => column !== false);
  return (
    <div className="tocsin-table">
      <table aria-label={label}>
        <thead>
          <tr>
            {shown.map(({ header, kind }) => (
              <th key={header} scope="col" className={kind && `tocsin-${kind}`}>
                {kind === "actions" ? <span className="tocsin-visually-hidden">{header}</span> : header}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={rowKey(row)} className={rowClass?.(row)}>
              {shown.map(({ header, kind, cell }) => (
                <td key={header} className={kind && `tocsin-${kind}`} data-label={header}>
                  <div>{cell(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
