// Records as the rows of one table. Its schema is that of the URL with `_pact` added, so the sidecar's own URL serves,
// and dropping the sidecar's schema for a restore leaves the journal alone.

import { crc32 } from "node:zlib";
import { invalid } from "../../../core/errors.js";
import { Connections } from "../../../postgres/connections.js";
import { parseLocation, showAddress } from "../../../postgres/location.js";
import { DatabaseFailure, type Session } from "../../../postgres/session.js";
import { type Access, journalError, type Records } from "./records.js";

const PATIENCE_MS = 10_000;
const MAX_NAME_LENGTH = 63;
const UNDEFINED_TABLE = "42P01";
/** Whatever the server, the role or the URL says, a commit is on disk before it is confirmed. */
const BEGIN = `
  BEGIN ISOLATION LEVEL READ COMMITTED;
  SET LOCAL lock_timeout = ${PATIENCE_MS};
  SET LOCAL idle_in_transaction_session_timeout = ${PATIENCE_MS};
  SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') <> 'remote_apply'`;

export async function openPostgresRecords(url: string, field: string, access: Access): Promise<Records> {
  const location = parseLocation(url, field);
  const schema = `${location.schema}_pact`;
  if (schema.length > MAX_NAME_LENGTH) throw invalid(`${field}: the schema leaves no room for _pact; shorten it`);
  const label = `${location.addresses.map(showAddress).join(",")}/${location.database} (schema ${schema})`;
  const records = new PostgresRecords(new Connections(location, PATIENCE_MS), schema, label);
  try {
    if (access === "create") await records.createTable();
    return records;
  } catch (error) {
    records.close();
    throw error;
  }
}

class PostgresRecords implements Records {
  readonly label: string;
  readonly #connections: Connections;
  readonly #schema: string;
  readonly #table: string;

  constructor(connections: Connections, schema: string, label: string) {
    this.label = label;
    this.#connections = connections;
    this.#schema = schema;
    this.#table = `"${schema}".journal`;
  }

  /** It asks first, since IF NOT EXISTS needs the right to create even where an administrator has done so. */
  createTable(): Promise<void> {
    return this.#lend(async (session) => {
      const schema = this.#schema;
      await session.rows(`${BEGIN}; SELECT pg_advisory_xact_lock(${crc32(`tocsin:${schema}`) >>> 1}, 0)`);
      if ((await session.rows("SELECT FROM pg_namespace WHERE nspname = $1", [schema])).length === 0) {
        await session.rows(`CREATE SCHEMA "${schema}"`);
      }
      const tables = await session.rows("SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'journal'", [
        schema,
      ]);
      if (tables.length === 0) {
        await session.rows(`
          CREATE TABLE ${this.#table} (
            folder text COLLATE "C", name text COLLATE "C", record text NOT NULL, PRIMARY KEY (folder, name))`);
      }
      await session.rows("COMMIT");
    });
  }

  putIfAbsent(folder: string, name: string, text: string): Promise<string> {
    return this.#lend(async (session) => {
      const [, , [stored]] = await Promise.all([
        session.rows(BEGIN),
        session.rows(`INSERT INTO ${this.#table} VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, [folder, name, text]),
        session.rows<[string]>(`SELECT record FROM ${this.#table} WHERE folder = $1 AND name = $2`, [folder, name]),
        session.rows("COMMIT"),
      ]);
      // Only a marker can be gone again by now.
      return stored?.[0] ?? "";
    });
  }

  async get(folder: string, name: string): Promise<string | undefined> {
    const query = `SELECT record FROM ${this.#table} WHERE folder = $1 AND name = $2`;
    return (await this.#read<[string]>(query, [folder, name]))[0]?.[0];
  }

  async list(folder: string): Promise<Map<string, string>> {
    const query = `SELECT name, record FROM ${this.#table} WHERE folder = $1`;
    return new Map(await this.#read<[string, string]>(query, [folder]));
  }

  async remove(folder: string, name: string): Promise<void> {
    const statement = `DELETE FROM ${this.#table} WHERE folder = $1 AND name = $2`;
    await this.#lend((session) => session.rows(statement, [folder, name]));
  }

  close(): void {
    this.#connections.close();
  }

  /** A missing table has no rows. The journal then misses its identity, and says so. */
  #read<Row extends unknown[]>(query: string, values: string[]): Promise<Row[]> {
    return this.#lend((session) =>
      session.rows<Row>(query, values).catch((error: DatabaseFailure) => {
        if (error.sqlState !== UNDEFINED_TABLE) throw error;
        return [];
      }),
    );
  }

  async #lend<T>(use: (session: Session) => Promise<T>): Promise<T> {
    try {
      return await this.#connections.lend(use);
    } catch (error) {
      throw error instanceof DatabaseFailure ? journalError(this.label, `is unavailable (${error.message})`) : error;
    }
  }
}
