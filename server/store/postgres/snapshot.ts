import { hangUp } from "../../../postgres/connector.js";
import { DatabaseFailure, type Session } from "../../../postgres/session.js";
import { MAX_SNAPSHOT_PART, noRecords, type Records } from "../../engine/store.js";
import { ReadBudget } from "../read-budget.js";
import type { Database } from "./database.js";
import { BATCHES, DEADLINES, FIRES, JOBS, MARKS, type Relation } from "./tables.js";
import { decodeReadable } from "./unreadable.js";

/** Few enough to hold in memory when each has the largest payload and result. */
const ROWS_PER_FETCH = 200;
/** An open snapshot keeps the server from vacuuming, so a reader that has stalled loses it. */
const READER_PATIENCE = "10min";

/** Reads in one REPEATABLE READ transaction, on a connection of its own. */
export async function* snapshotOf(database: Database): AsyncGenerator<Records> {
  database.checkOpen();
  try {
    const client = await database.connections.dedicated();
    try {
      const session = database.connections.sessionOn(client);
      await database.beginReading(session, "REPEATABLE READ");
      await session.rows(`SET LOCAL idle_in_transaction_session_timeout = '${READER_PATIENCE}'`);
      for await (const deadlines of partsOf(database, session, DEADLINES)) yield { ...noRecords(), deadlines };
      for await (const jobs of partsOf(database, session, JOBS)) yield { ...noRecords(), jobs };
      for await (const batches of partsOf(database, session, BATCHES)) yield { ...noRecords(), batches };
      for await (const marks of partsOf(database, session, MARKS)) yield { ...noRecords(), marks };
      for await (const fires of partsOf(database, session, FIRES, (pack) => pack)) yield { ...noRecords(), fires };
      await session.rows("COMMIT");
    } finally {
      hangUp(client);
    }
  } catch (error) {
    throw error instanceof DatabaseFailure ? error.toUnavailable() : error;
  }
}

async function* partsOf<Stored, T = Stored>(
  database: Database,
  session: Session,
  relation: Relation<Stored>,
  recordsIn = (stored: Stored): readonly T[] => [stored as unknown as T],
): AsyncGenerator<T[]> {
  await session.rows(`DECLARE all_${relation.name} NO SCROLL CURSOR FOR SELECT record FROM ${relation.name}`);
  let part = new ReadBudget<T>(MAX_SNAPSHOT_PART);
  for (let more = true; more; ) {
    database.checkOpen();
    const rows = await session.rows<[string]>(`FETCH ${ROWS_PER_FETCH} FROM all_${relation.name}`);
    more = rows.length === ROWS_PER_FETCH;
    for (const row of rows) {
      const { records, unreadable } = decodeReadable(relation, [row]);
      if (unreadable) await database.setAside(unreadable);
      const [inRow, rowBytes] = [records.flatMap(recordsIn), Buffer.byteLength(row[0])];
      for (const record of inRow) {
        part.add(record, rowBytes / inRow.length);
        if (!part.spent) continue;
        yield part.records;
        part = new ReadBudget<T>(MAX_SNAPSHOT_PART);
      }
    }
  }
  if (part.records.length > 0) yield part.records;
}
