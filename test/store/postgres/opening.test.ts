import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { silentLogger } from "../../../core/logger.js";
import { FORMAT_VERSION } from "../../../server/store/formats.js";
import { openStore } from "../../../server/store/open.js";
import { freePort } from "../../support/server-process.mjs";
import { startSidecar } from "../../support/sidecar.js";
import { freshSchema, runSql } from "../../support/stores.js";
import { insert, job, times } from "../records.js";
import { open, ownServer } from "./rig.js";

test("replicas that start together migrate once", async () => {
  const { url, sql } = freshSchema();
  const stores = await Promise.all(times(6, () => open(url)));
  await Promise.all(stores.map((store, index) => insert(store, { jobs: [job({ id: `j${index}` })] })));
  expect((await stores[0].readCounts()).jobs).toBe(6);
  expect(await sql("SELECT version FROM tocsin_migrations")).toHaveLength(FORMAT_VERSION);
});

test("a newer format is refused at the start, and stops the writes of a replica that runs", async () => {
  const { url, sql } = freshSchema();
  const store = await open(url);
  await sql(`INSERT INTO tocsin_migrations VALUES (${FORMAT_VERSION + 1})`);
  await expect(open(url)).rejects.toThrow(/has format version \d+, .* Upgrade Tocsin/);
  await expect(insert(store, { jobs: [job()] })).rejects.toThrow(/Upgrade Tocsin/);
  expect(store.writable).toBe(false);
});

test("a schema with other tables is refused and left alone", async () => {
  const { url, schema, sql } = freshSchema();
  await sql(`CREATE SCHEMA ${schema}; CREATE TABLE invoices (id integer)`);
  await expect(open(url)).rejects.toThrow(/tables of another program/);
  expect(await sql(`SELECT tablename FROM pg_tables WHERE schemaname = '${schema}'`)).toHaveLength(1);
});

test.each([
  ["postgres://user:hunter2@127.0.0.1:PORT/db", /127\.0\.0\.1:\d+\/db \(schema tocsin\) cannot be opened/],
  ["postgresql://user@127.0.0.1:PORT/db?password=hunter2", /cannot be opened \(connect ECONNREFUSED/],
  ["postgres://user:hunter2@127.0.0.1:port/db", /--store: is not a PostgreSQL URL/],
  ["postgres://127.0.0.1:PORT/hunter2@127.0.0.1/db", /percent-encode/],
  ["postgres://user:a#hunter2@127.0.0.1:PORT/db", /percent-encode/],
  ["postgres://user:hunter2@127.0.0.1:PORT/db?schema=a;b", /the schema "a;b" must be/],
  ["postgres://user:hunter2@127.0.0.1:PORT/db?sslrootcert=absent.pem", /cannot read "absent.pem"/],
])("%s is refused without its password", async (url, message) => {
  const error = await openStore(url.replace("PORT", await freePort()), "--store", silentLogger).catch((error) => error);
  expect(error.message).toMatch(message);
  expect(inspect(error, { depth: null })).not.toContain("hunter2");
});

test("the encoding is checked, a schema and a password suffice, and commits are synced", async () => {
  const server = await ownServer({ settings: { synchronous_commit: "off" } });
  await runSql(server.url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
  await expect(open(server.url.replace(/postgres$/, "latin"))).rejects.toThrow(/encoding LATIN1/);

  // A role that owns nothing but its schema, with the password in the environment.
  await runSql(server.url, "CREATE ROLE app LOGIN PASSWORD 'hunter2'; CREATE SCHEMA tocsin AUTHORIZATION app");
  const rules = "host all app 127.0.0.1/32 scram-sha-256\nhost all postgres 127.0.0.1/32 trust\n";
  writeFileSync(join(server.folder, "pg_hba.conf"), rules);
  await server.restart();
  const url = server.url.replace("postgres@", "app@");
  await expect(open(url.replace("app@", "app:wrong@"))).rejects.toThrow(/password authentication failed/);
  const sidecar = await startSidecar({ store: url, env: { PGPASSWORD: "hunter2" } });
  expect(await sidecar.stop("SIGTERM")).toBe(0);
  expect(JSON.stringify(sidecar.log)).not.toContain("hunter2");

  // Commits are synced although the server's default says otherwise.
  const store = await open(server.url);
  await runSql(server.url, "ALTER TABLE tocsin.jobs ADD synced text DEFAULT current_setting('synchronous_commit')");
  await insert(store, { jobs: [job()] });
  expect(await runSql(server.url, "SELECT synced FROM tocsin.jobs")).toEqual([{ synced: "on" }]);
});
