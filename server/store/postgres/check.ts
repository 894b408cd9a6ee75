import { invalid, quote } from "../../../core/errors.js";
import { silentLogger } from "../../../core/logger.js";
import { hangUp } from "../../../postgres/connector.js";
import { type Location, parseLocation, refusal } from "../../../postgres/location.js";
import { DatabaseFailure, type Session } from "../../../postgres/session.js";
import type { FireRecord, JobRecord } from "../../engine/records.js";
import { CheckReport, countsAsUnfinished } from "../check-report.js";
import { stepsAfter } from "../formats.js";
import { TopicTallies } from "../level/counters.js";
import type { Value } from "./arrays.js";
import { readCounts } from "./counts.js";
import { Database } from "./database.js";
import { readVersion } from "./migrate.js";
import { MIGRATIONS } from "./migrations.js";
import type { Pack } from "./packs.js";
import { BATCHES, DEADLINES, FINISHED_FIRES, JOBS, LIVE_FIRES, MARKS, type Table, tableOfFire } from "./tables.js";
import { decodeReadable } from "./unreadable.js";

// The check reads one snapshot in a read-only transaction, so replicas can keep running. Each row's columns are compared
// with those that the writing code derives from its record, and each index with the rows of its table.

const PATIENCE_MS = 10_000;
/** One statement reads a whole index. */
const STATEMENT_TIMEOUT_MS = 3_600_000;
/** Few enough to hold in memory when each has the largest payload and result. */
const ROWS_PER_FETCH = 200;
/** What PostgreSQL answers when it finds a damaged page or index itself. */
const CORRUPTION_STATES = new Set(["XX001", "XX002"]);

/** Format 1 has a row for each fire, and one column for the time of every finished fire, also a failed one. */
const FIRE_TABLES_IN_FORMAT_1 = [LIVE_FIRES, FINISHED_FIRES].map(
  (table): Table<Pack> => ({
    ...table,
    columns: table.columns
      .filter(([name]) => !["last_id", "fire_count", "failed_at_ms"].includes(name))
      .map(([name, type, read]) => [name, type, name === "finished_at_ms" ? ([fire]) => fire.finishedAtMs : read]),
  }),
);

/** Format 1 keeps a timer's topic only in its record. */
function withoutTopic<T>(table: Table<T>): Table<T> {
  return { ...table, columns: table.columns.filter(([name]) => name !== "topic") };
}

export async function checkPostgresStore(url: string, field: string): Promise<CheckReport> {
  const location = parseLocation(url, field);
  // It is never opened, since that would migrate it.
  const database = new Database(location, silentLogger, PATIENCE_MS);
  const report = new CheckReport();
  try {
    const client = await database.connections.dedicated();
    try {
      const session = database.connections.sessionOn(client, STATEMENT_TIMEOUT_MS);
      await session.rows(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
        SET LOCAL search_path = "${location.schema}"; SET LOCAL statement_timeout = ${STATEMENT_TIMEOUT_MS}`);
      await checkSchema(session, location, field, report);
      await session.rows("COMMIT");
    } finally {
      hangUp(client);
    }
  } catch (error) {
    if (!(error instanceof DatabaseFailure)) throw error;
    if (!CORRUPTION_STATES.has(error.sqlState ?? "")) throw refusal(location, `cannot be checked (${error.message}).`);
    report.add(
      `PostgreSQL found damage, which ended the check: ${error.message}`,
      "Restore a backup into a new store.",
    );
  } finally {
    await database.close();
  }
  return report;
}

async function checkSchema(session: Session, location: Location, field: string, report: CheckReport): Promise<void> {
  const version = await readVersion(session, location);
  if (!version) throw invalid(`${field}: there is no store at ${location.label}; check the database and the schema`);
  report.formatVersion = version;
  await planWith(session, "tables");
  await checkTable(session, version === 1 ? withoutTopic(DEADLINES) : DEADLINES, "deadlines", report);
  await checkTable(session, version === 1 ? withoutTopic(JOBS) : JOBS, "jobs", report);
  await checkTable(session, BATCHES, "batches", report);
  await checkTable(session, MARKS, "marks", report);
  const tallies = new TopicTallies();
  for (const table of version === 1 ? FIRE_TABLES_IN_FORMAT_1 : [LIVE_FIRES, FINISHED_FIRES]) {
    await checkTable(session, table, "fires", report, (pack) => {
      const [first] = pack;
      report.records.fires += pack.length - 1;
      for (const fire of pack) tallies.add(fire, 1);
      if (tableOfFire(first).name !== table.name)
        report.add(`fire ${first.id} is ${first.state}, but is in ${table.name}`);
    });
  }
  if (version > 1) await checkPackedDeadlines(session, report);
  const counts = await readCounts(session);
  report.compareCounts(counts, tallies.byTopic);
  if (version > 1) report.compareTotals(counts.fires, tallies.byTopic);
  await checkJobCounts(session, report);
  await checkIndexes(session, location, version, report);
}

/** Leaves the planner one way to the rows. */
async function planWith(session: Session, way: "tables" | "indexes"): Promise<void> {
  const [tables, indexes] = way === "tables" ? ["on", "off"] : ["off", "on"];
  await session.rows(`SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;
    SET LOCAL enable_seqscan = ${tables}; SET LOCAL enable_sort = ${tables}; SET LOCAL enable_incremental_sort = off;
    SET LOCAL enable_indexscan = ${indexes}; SET LOCAL enable_indexonlyscan = ${indexes}`);
}

async function* rowsOf<Row extends unknown[]>(session: Session, query: string): AsyncGenerator<Row> {
  await session.rows(`DECLARE checked NO SCROLL CURSOR FOR ${query}`);
  for (let more = true; more; ) {
    const rows = await session.rows<Row>(`FETCH ${ROWS_PER_FETCH} FROM checked`);
    more = rows.length === ROWS_PER_FETCH;
    yield* rows;
  }
  await session.rows("CLOSE checked");
}

async function checkTable<T>(
  session: Session,
  table: Table<T>,
  kind: keyof CheckReport["records"],
  report: CheckReport,
  onRecord?: (record: T) => void,
): Promise<void> {
  const columns = table.columns.filter(([name]) => name !== "record");
  const query = `SELECT record, ctid::text, ${columns.map(([name]) => name).join(", ")} FROM ${table.name}`;
  for await (const [line, place, ...values] of rowsOf<[string, string, ...(Buffer | Value | null)[]]>(session, query)) {
    const row = (): string => `the row of ${table.name} at ctid ${place} (${quote(String(values[0]))})`;
    const { records, unreadable } = decodeReadable(table, [[line]]);
    if (unreadable) report.add(`${row()} cannot be read (${unreadable.reasons.get(line)})`);
    for (const record of records) {
      report.records[kind]++;
      onRecord?.(record);
      for (const [at, [name, , read]] of columns.entries()) {
        // The timers that format 1 wrote are not rewritten.
        if (name === "topic" && values[at] === null) continue;
        const [stored, expected] = [shown(values[at]), shown(read(record))];
        if (stored !== expected) report.add(`${row()} has ${name} ${stored}, but its record says ${expected}`);
      }
    }
  }
}

function shown(value: Buffer | Value | null): string {
  return value === null || value === undefined ? "NULL" : JSON.stringify(String(value));
}

/** Reads each row of fires followed by the rows of `packed_deadlines` that name its ids. */
async function checkPackedDeadlines(session: Session, report: CheckReport): Promise<void> {
  const query = `SELECT * FROM (
    SELECT record, id, source, claim_id, scheduled_at_ms FROM fires WHERE source IS NOT NULL
    UNION ALL
    SELECT NULL, id, source, claim_id, scheduled_at_ms FROM packed_deadlines
  ) AS records ORDER BY id, record IS NULL`;
  let unnamed = new Map<string, FireRecord>();
  let firstId: string | undefined;
  const reportUnnamed = () => {
    for (const id of unnamed.keys()) if (id !== firstId) report.add(`fire ${id} is missing from packed_deadlines`);
  };
  for await (const [line, id, ...key] of rowsOf<[string | null, Buffer, Buffer, Buffer, string]>(session, query)) {
    if (line === null) {
      const fire = unnamed.get(`${id}`);
      const expected = [fire?.deadline?.source, fire?.deadline?.claimId, fire?.scheduledAtMs];
      if (`${key.map(shown)}` === `${expected.map(shown)}`) unnamed.delete(`${id}`);
      else report.add(`packed_deadlines names a deadline that fire ${id} was not made from`);
    } else {
      reportUnnamed();
      const [pack] = decodeReadable(LIVE_FIRES, [[line]]).records;
      [firstId, unnamed] = [pack?.[0].id, new Map(pack?.map((fire) => [fire.id, fire]))];
    }
  }
  reportUnnamed();
}

/** Reads each job followed by its live fires, so that only one job is held at a time. */
async function checkJobCounts(session: Session, report: CheckReport): Promise<void> {
  const query = `SELECT record, is_fire FROM (
    SELECT id, false AS is_fire, record FROM jobs UNION ALL SELECT job_id, true, record FROM live_fires WHERE job_id IS NOT NULL
  ) AS records ORDER BY id, is_fire`;
  let job: JobRecord | undefined;
  let found = 0;
  for await (const [line, isFire] of rowsOf<[string, boolean]>(session, query)) {
    if (isFire) {
      const fire: FireRecord | undefined = decodeReadable(LIVE_FIRES, [[line]]).records[0]?.[0];
      if (job && fire && countsAsUnfinished(fire, job)) found++;
    } else {
      if (job) report.compareUnfinished(job, found);
      [job] = decodeReadable(JOBS, [[line]]).records;
      found = 0;
    }
  }
  if (job) report.compareUnfinished(job, found);
}

async function checkIndexes(
  session: Session,
  { schema }: Location,
  version: number,
  report: CheckReport,
): Promise<void> {
  const indexes = await session.rows<[name: string, table: string, columns: string, where: string, isValid: boolean]>(
    `SELECT indexrelid::regclass::text, indrelid::regclass::text,
      (SELECT string_agg(pg_get_indexdef(indexrelid, n, true), ', ' ORDER BY n) FROM generate_series(1, indnkeyatts) n),
      coalesce(pg_get_expr(indpred, indrelid), 'true'), indisvalid
    FROM pg_index JOIN pg_class ON pg_class.oid = indrelid WHERE relnamespace = $1::regnamespace`,
    [`"${schema}"`],
  );
  const expected = indexNamesOf(version);
  for (const name of expected) {
    if (!indexes.some(([found]) => found === name)) report.add(`the index ${name} is missing`);
  }
  const remedy = `Rebuild the indexes, with REINDEX SCHEMA CONCURRENTLY "${schema}".`;
  for (const [name, table, columns, where, isValid] of indexes) {
    if (!expected.has(name) && !name.endsWith("_pkey")) continue;
    if (!isValid) {
      report.add(`the index ${name} is not valid`, `Rebuild it, with REINDEX INDEX CONCURRENTLY "${schema}".${name}.`);
      continue;
    }
    const summarize = async (way: "tables" | "indexes"): Promise<[count: string, sum: string] | undefined> => {
      await planWith(session, way);
      const order = way === "indexes" ? `ORDER BY ${columns}` : "";
      const rows = await session.rows<[string, string]>(`SELECT count(*), sum(hashtext(keys::text))
        FROM (SELECT ${columns} FROM ${table} WHERE ${where} ${order} OFFSET 0) AS keys`);
      return rows[0];
    };
    const [inTable, inIndex] = [await summarize("tables"), await summarize("indexes")];
    if (String(inTable) !== String(inIndex)) {
      report.add(`the index ${name} does not match ${table}: it finds ${inIndex?.[0]} of ${inTable?.[0]} rows`, remedy);
    }
  }
}

/** The indexes that the migrations up to a format leave behind, but for primary keys. */
function indexNamesOf(version: number): Set<string> {
  const names = new Set<string>();
  const statements = stepsAfter(0)
    .slice(0, version)
    .map(({ step }) => MIGRATIONS[step])
    .join(";");
  for (const [, verb, name = ""] of statements.matchAll(/(CREATE|DROP) (?:UNIQUE )?INDEX (\w+)/g)) {
    if (verb === "CREATE") names.add(name);
    else names.delete(name);
  }
  return names;
}
