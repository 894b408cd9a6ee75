import type { Connections } from "../../../postgres/connections.js";
import { type Location, refusal } from "../../../postgres/location.js";
import type { Session } from "../../../postgres/session.js";
import { FORMAT_VERSION, newerFormat, stepsAfter } from "../formats.js";
import type { AdvisoryLocks } from "./advisory-locks.js";
import { MIGRATIONS } from "./migrations.js";

const OLDEST_SERVER = 13;
const MIGRATION_TIMEOUT_MS = 3_600_000;

/** Brings the schema to this format, in one transaction. Of replicas that start together, one does the work. */
export function migrate(
  connections: Connections,
  location: Location,
  locks: AdvisoryLocks,
  patienceMs: number,
): Promise<void> {
  return connections.lend(async (session) => {
    await session.rows(`
      BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL search_path = "${location.schema}";
      SET LOCAL idle_in_transaction_session_timeout = ${patienceMs}`);
    await checkServer(session, location);
    // Asking first lets a replica join without stopping those that run.
    if ((await readVersion(session, location)) !== FORMAT_VERSION) {
      const slowly = (text: string) => session.rows(text, [], MIGRATION_TIMEOUT_MS);
      await slowly(`SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(${locks.gate})`);
      const stored = (await readVersion(session, location)) ?? (await createSchema(session, location));
      for (const { step, version } of stepsAfter(stored)) {
        await slowly(`${MIGRATIONS[step]}; INSERT INTO tocsin_migrations VALUES (${version})`);
      }
    }
    await session.rows("COMMIT");
  });
}

async function checkServer(session: Session, location: Location): Promise<void> {
  const [[major, encoding] = [0, ""]] = await session.rows<[number, string]>(
    "SELECT current_setting('server_version_num')::integer / 10000, current_setting('server_encoding')",
  );
  if (major < OLDEST_SERVER) throw refusal(location, `runs version ${major}. Use ${OLDEST_SERVER} or later.`);
  if (encoding !== "UTF8") throw refusal(location, `has the encoding ${encoding}. Use a database in UTF8.`);
}

/** Absent while the schema is missing or empty. */
export async function readVersion(session: Session, location: Location): Promise<number | undefined> {
  const tables = await session.rows<[string]>("SELECT tablename FROM pg_tables WHERE schemaname = $1", [
    location.schema,
  ]);
  if (tables.length === 0) return undefined;
  if (!tables.some(([name]) => name === "tocsin_migrations")) {
    throw refusal(location, "holds the tables of another program. Name a new or empty schema with ?schema=NAME.");
  }
  const [[version] = [0]] = await session.rows<[number]>(
    `SELECT coalesce(max(version), 0) FROM "${location.schema}".tocsin_migrations`,
  );
  if (version > FORMAT_VERSION) throw refusal(location, newerFormat(version));
  return version;
}

async function createSchema(session: Session, { schema }: Location): Promise<number> {
  // IF NOT EXISTS would need the right to create schemas even where an administrator has made this one.
  const found = await session.rows("SELECT FROM pg_namespace WHERE nspname = $1", [schema]);
  if (found.length === 0) await session.rows(`CREATE SCHEMA "${schema}"`);
  await session.rows(`
    CREATE TABLE "${schema}".tocsin_migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`);
  return 0;
}
