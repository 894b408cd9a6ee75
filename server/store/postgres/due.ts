import type { Session } from "../../../postgres/session.js";
import type { DeadlineRecord, JobRecord } from "../../engine/records.js";
import type { Buckets, DueCounts } from "../../engine/store.js";
import { DEADLINES, JOBS } from "./tables.js";
import { decodeRows } from "./unreadable.js";

/** The first `$1` deadlines and jobs, from the heads of their two indexes. */
function firstDue(columns: string, condition: string): string {
  const head = (table: string) =>
    `(SELECT ${columns}, ${table === JOBS.name} AS is_job FROM ${table} WHERE ${condition} ORDER BY due_at_ms LIMIT $1)`;
  return `${head(DEADLINES.name)} UNION ALL ${head(JOBS.name)} ORDER BY due_at_ms LIMIT $1`;
}

export async function readUpcoming(session: Session, limit: number): Promise<(DeadlineRecord | JobRecord)[]> {
  const rows = await session.rows<[string, string, boolean]>(firstDue("record, due_at_ms", "due_at_ms >= 0"), [limit]);
  return rows.flatMap(([line, , isJob]) => decodeRows<DeadlineRecord | JobRecord>(isJob ? JOBS : DEADLINES, [[line]]));
}

export async function countDue(session: Session, buckets: Buckets, limit: number): Promise<DueCounts> {
  const { startMs, widthMs, count } = buckets;
  // One more than the limit is counted, and taken out again here, to learn whether the limit cut the count.
  const rows = await session.rows<[bucket: number, isJob: boolean, timers: number, lastAtMs: number]>(
    `SELECT greatest((due_at_ms - $2) / $3, 0)::integer, is_job, count(*)::integer, max(due_at_ms)::float8
    FROM (${firstDue("due_at_ms", "due_at_ms < $4")}) AS due GROUP BY 1, 2 ORDER BY 4`,
    [limit + 1, startMs, widthMs, startMs + count * widthMs],
  );
  const last = rows.reduce((total, [, , timers]) => total + timers, 0) > limit ? rows.at(-1) : undefined;
  if (last) last[2]--;
  const counts = { deadlines: new Array<number>(count).fill(0), jobs: new Array<number>(count).fill(0) };
  for (const [bucket, isJob, timers] of rows) (isJob ? counts.jobs : counts.deadlines)[bucket] = timers;
  return { ...counts, stoppedAtMs: last?.[3] };
}
