import { execFile } from "node:child_process";
import { createPrivateKey, randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { inspect, promisify } from "node:util";
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { findPostgres, startPostgres } from "../../support/postgres.mjs";
import { pem, pemPath } from "../../support/secrets.js";
import { freePort } from "../../support/server-process.mjs";
import { scratch } from "../../support/sidecar.js";
import { runSql } from "../../support/stores.js";
import { open, ownServer } from "./rig.js";

// Each URL is given to psql and to the store. The server says who came, and how.

const ROLES = {
  anyone: "host trust",
  tls_only: "hostssl trust",
  plain_only: "hostnossl trust",
  scram: "host scram-sha-256",
  clear: "host password",
  certified: "hostssl trust clientcert=verify-ca",
};
const PASSWORD = "hunter2+a:b";
const VISIT = `SELECT usename || CASE WHEN ssl THEN ' TLS' WHEN client_addr IS NULL THEN ' socket' ELSE ' plain' END AS visit
  FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE application_name = `;
const tlsFiles = (name) => ({ "server.crt": pem(`${name}.crt`), "server.key": pem(`${name}.key`) });

let server: Awaited<ReturnType<typeof startPostgres>>;
let home: string;

beforeAll(async () => {
  const rules = Object.entries({ ...ROLES, postgres: "host trust" }).map(([role, rule]) =>
    rule.replace(" ", ` all ${role} 127.0.0.0/8 `),
  );
  server = await startPostgres({
    // The certificate does not name the second address.
    settings: { ssl: "on", ssl_ca_file: "ca.crt", listen_addresses: "127.0.0.1,127.0.0.2" },
    files: { ...tlsFiles("server"), "ca.crt": pem("ca.crt"), "pg_hba.conf": `${rules.join("\n")}\n` },
  });
  for (const role of Object.keys(ROLES)) {
    await runSql(server.url, `CREATE ROLE ${role} LOGIN SUPERUSER PASSWORD '${PASSWORD}'`);
  }
});
afterAll(() => server.close());

beforeEach(() => {
  home = scratch();
  clearVariables();
  vi.stubEnv("HOME", home);
  const key = createPrivateKey(pem("client.key"));
  writeAtHome("client.key", pem("client.key"));
  writeAtHome("locked.key", key.export({ type: "pkcs8", format: "pem", cipher: "aes-128-cbc", passphrase: "open" }));
  writeAtHome("empty.crt", "");
});
afterEach(() => vi.unstubAllEnvs());

function writeAtHome(name, content, mode = 0o600) {
  mkdirSync(dirname(join(home, name)), { recursive: true });
  writeFileSync(join(home, name), content, { mode });
}

function expand(text) {
  return text
    .replaceAll("DB", "127.0.0.1:PORT/postgres")
    .replaceAll("PORT", server.port)
    .replace(/<(.*?)>/g, (_, name) => pemPath(name))
    .replaceAll("~", home);
}

async function psqlVisit(url) {
  const args = ["-XAtw", "-d", url, "-c", `${VISIT} current_setting('application_name') AND pid = pg_backend_pid()`];
  return promisify(execFile)(join(findPostgres(), "psql"), args).then(
    ({ stdout }) => stdout.trim(),
    (error) => (error.code === 2 ? "refused" : Promise.reject(error)),
  );
}

/** Gives the error's message if the store is refused. */
async function storeVisit(url, adminUrl = server.url) {
  const name = randomUUID();
  try {
    await open(`${url}${url.includes("?") ? "&" : "?"}application_name=${name}`);
  } catch (error) {
    expect(inspect(error, { depth: null })).not.toContain("hunter2");
    return error.message;
  }
  // The driver would read these too.
  clearVariables();
  // The connection for hints may still be logging in.
  const rows = await runSql(adminUrl, `${VISIT} '${name}' AND state IS NOT NULL`);
  return [...new Set(rows.map(({ visit }) => visit))].join();
}

/** `expected` is the visit of both, or what the store says where both are refused. */
async function expectAsPsql(url, expected, adminUrl = server.url) {
  const isRefused = expected instanceof RegExp;
  expect(await psqlVisit(url)).toBe(isRefused ? "refused" : expected);
  expect(await storeVisit(url, adminUrl)).toEqual(isRefused ? expect.stringMatching(expected) : expected);
}

function clearVariables() {
  for (const name of Object.keys(process.env)) if (name.startsWith("PG")) vi.stubEnv(name, undefined);
}

function setVariables(variables = {}) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, expand(value));
}

test.each([
  ["anyone@DB", "anyone TLS"],
  ["anyone@DB?sslmode=disable", "anyone plain"],
  ["anyone@DB?sslmode=allow", "anyone plain"],
  ["tls_only@DB?sslmode=allow", "tls_only TLS"],
  ["plain_only@DB", "plain_only plain"],
  ["plain_only@DB?sslmode=require", /no pg_hba.conf entry/],
  ["plain_only@DB?ssl=true", /no pg_hba.conf entry/],
  ["anyone@DB?sslmode=require", "anyone TLS"],
  ["anyone@DB?sslmode=require&sslrootcert=<other-ca.crt>", /certificate/],
  ["anyone@DB?sslmode=require", /certificate/, { PGSSLROOTCERT: "<other-ca.crt>" }],
  ["anyone@DB", "anyone TLS", { PGSSLMODE: "verify-full", PGSSLROOTCERT: "<ca.crt>" }],
  ["anyone@DB?sslmode=disable", "anyone plain", { PGSSLMODE: "require" }],
  ["anyone@DB?sslmode=verify-full", /sslmode: verify-full needs a root certificate/],
  ["anyone@DB?sslmode=verify-full&sslrootcert=system", /certificate/],
  ["anyone@DB?sslmode=verify-ca&sslrootcert=~/empty.crt", /sslrootcert: .* is not a PEM file/],
  ["anyone@127.0.0.2:PORT/postgres?sslmode=verify-ca&sslrootcert=<ca.crt>", "anyone TLS"],
  ["anyone@127.0.0.2:PORT/postgres?sslmode=verify-full&sslrootcert=<ca.crt>", /does not match/],
  ["anyone@DB?sslmode=no-verify", /sslmode: "no-verify" is not supported/],
  ["anyone@DB?sslmod=require", /the parameter "sslmod" is not supported/],
  ["anyone@DB?ssl_max_protocol_version=TLSv1.2", "anyone TLS"],
  ["certified@DB?sslmode=require", /client certificate/],
  ["certified@DB?sslcert=<client.crt>&sslkey=~/client.key", "certified TLS"],
  ["certified@DB?sslpassword=open", "certified TLS", { PGSSLCERT: "<client.crt>", PGSSLKEY: "~/locked.key" }],
  ["certified@DB?sslcert=<client.crt>&sslkey=~/locked.key&sslpassword=hunter2", /sslpassword/],
  ["scram:hunter2+a:b@DB?channel_binding=require", "scram TLS"],
  ["scram:hunter2+a:b@DB?channel_binding=require&sslmode=disable", /channel_binding is require/],
  ["clear:hunter2+a:b@DB?channel_binding=require", /channel_binding is require/],
  ["anyone@DB", /channel_binding is require/, { PGCHANNELBINDING: "require" }],
  ["scram@DB?password=hunter2+a%3Ab&sslmode=disable", "scram plain"],
  ["scram:hunter2@DB", /password authentication failed/],
  ["scram@DB", /asks for a password/],
  ["anyone@DB?password=a&hunter2=b", /a parameter after the password/],
  ["nobody@DB?user=anyone", "anyone TLS"],
  ["anyone@127.0.0.1:PORT/absent?dbname=postgres", "anyone TLS"],
  ["", "anyone TLS", { PGHOST: "127.0.0.1", PGPORT: "PORT", PGUSER: "anyone", PGDATABASE: "postgres" }],
  ["anyone@DB?port=PORT,PORT", /2 ports for 1 hosts/],
  ["anyone@DB", /PGSERVICE is not supported/, { PGSERVICE: "absent" }],
  ["anyone@DB", /PGGSSENCMODE: "require" is not supported/, { PGGSSENCMODE: "require" }],
  ["anyone@DB", /invalid value for parameter "work_mem"/, { PGOPTIONS: "-c work_mem=lots" }],
])("postgres://%s gives %s, as for psql", async (url, expected, variables = {}) => {
  setVariables(variables);
  await expectAsPsql(`postgres://${expand(url)}`, expected);
});

test.each([
  ["anyone@DB?sslrootcert=<other-ca.crt>", /certificate/],
  ["anyone@DB?sslmode=require&sslrootcert=~/absent.crt", /sslrootcert: cannot read/],
  ["anyone@DB?hostaddr=127.0.0.2", /the parameter "hostaddr" is not supported/],
  ["anyone@DB?connect_timeout=0", /connect_timeout: must be a whole number/],
  ["anyone@DB?target_session_attrs=prefer-standby", /target_session_attrs: "prefer-standby" is not supported/],
  ["anyone@DB", /PGCLIENTENCODING: "LATIN1" is not supported/, { PGCLIENTENCODING: "LATIN1" }],
])("postgres://%s, which psql takes, is refused with %s", async (url, message, variables = {}) => {
  setVariables(variables);
  expect(await psqlVisit(`postgres://${expand(url)}`)).toMatch(/^anyone/);
  expect(await storeVisit(`postgres://${expand(url)}`)).toMatch(message);
});

test("certificates are found in the home folder", async () => {
  writeAtHome(".postgresql/root.crt", pem("ca.crt"));
  writeAtHome(".postgresql/postgresql.crt", pem("client.crt"));
  writeAtHome(".postgresql/postgresql.key", pem("client.key"));
  await expectAsPsql(expand("postgres://certified@DB?sslmode=verify-full"), "certified TLS");
});

test("the first line that fits in a private password file gives the password", async () => {
  const lines = expand("# a:b:c:d:e\r\n*:*:*:clear:no\r\n127.0.0.1:PORT:*:scram:hunter2+a\\:b\r\n*:*:*:*:no\r\n");
  writeAtHome("shared", lines, 0o644);
  await expectAsPsql(expand("postgres://scram@DB?passfile=~/shared"), /passfile: others have access/);
  writeAtHome(".pgpass", lines);
  await expectAsPsql(expand("postgres://scram@DB"), "scram TLS");
});

test("a host that is down is passed over, and one that turns the client away is not", async () => {
  const down = `127.0.0.1:${await freePort()}`;
  await expectAsPsql(expand(`postgres://anyone@${down},DB`), "anyone TLS");
  await expectAsPsql(expand(`postgres://anyone@${down},${down}/postgres`), /ECONNREFUSED.*; 127.*ECONNREFUSED/);
  const checked = "sslmode=verify-full&sslrootcert=<ca.crt>";
  await expectAsPsql(expand(`postgres://anyone@127.0.0.2:PORT,DB?${checked}`), /does not match/);
});

test("a server without TLS is refused where TLS is required, but not on its socket", async () => {
  const { url, port, folder } = await ownServer({ settings: { unix_socket_directories: "." } });
  await expectAsPsql(`${url}?sslmode=require`, /does not support SSL/);
  await expectAsPsql(url, "postgres plain", url);
  const socketUrl = `postgres://postgres@${encodeURIComponent(folder)}:${port}/postgres?sslmode=require`;
  await expectAsPsql(socketUrl, "postgres socket", url);
});

test("a revoked certificate is refused", async () => {
  const own = await ownServer({ settings: { ssl: "on" }, files: tlsFiles("revoked") });
  const url = expand(`${own.url}?sslmode=verify-full&sslrootcert=<revoked.crt>`);
  await expectAsPsql(expand(`${url}&sslcrl=<revoked.crl>`), /certificate revoked/);
  await expectAsPsql(url, "postgres TLS", own.url);
});
