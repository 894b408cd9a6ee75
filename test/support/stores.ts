import { randomBytes } from "node:crypto";
import pg from "pg";
import { inject, onTestFinished } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { openStore } from "../../server/store/open.js";
import { scratch } from "./sidecar.js";

/**
 * A new, empty place for a store: a folder or, under `npm run test:postgres`, a schema. Each call of `open`
 * finds what the one before left there.
 */
export async function freshStore() {
  const location = inject("postgresUrl") ? freshSchema().url : scratch();
  return { location, open: () => openStore(location, "store", silentLogger) };
}

/** A schema that does not exist yet, and is dropped when the test ends. `sql` runs statements in it. */
export function freshSchema() {
  const serverUrl = inject("postgresUrl");
  const schema = `tocsin_test_${randomBytes(6).toString("hex")}`;
  const sql = (text) => runSql(serverUrl, `SET LOCAL search_path = ${schema}; ${text}`);
  onTestFinished(() => sql(`DROP SCHEMA IF EXISTS ${schema} CASCADE`));
  return { url: `${serverUrl}${serverUrl.includes("?") ? "&" : "?"}schema=${schema}`, schema, sql };
}

/** The rows of the last statement. */
export async function runSql(url, text) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return [await client.query(text)].flat().at(-1).rows;
  } finally {
    await client.end();
  }
}
