import { MAX_READ_BYTES } from "../../engine/store.js";

/** The `record` of ordered rows, or null once those before it are large enough. So the rest is never sent. */
function recordWithin(maxBytes: number): string {
  return `CASE WHEN coalesce(sum(octet_length(record)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) <= ${maxBytes}
  THEN record END`;
}

export const RECORD_WITHIN_BUDGET = recordWithin(MAX_READ_BYTES);

export function withinBudget<Rest extends unknown[]>(rows: [string | null, ...Rest][]): [string, ...Rest][] {
  return rows.filter((row): row is [string, ...Rest] => row[0] !== null);
}
