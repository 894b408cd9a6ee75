import { spawn } from "node:child_process";
import { once } from "node:events";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { FORMAT_VERSION } from "../../../server/store/formats.js";
import { until } from "../../faults/rig.js";
import { COMMAND } from "../../support/sidecar.js";
import { expectWhole, releasedSchema } from "../releases/rig.js";
import { open } from "./rig.js";

test("a migration that is killed changes nothing, and replicas that then start together do it once", async () => {
  const { location, schema, sql, backup } = await releasedSchema("a535dcf");
  const rows = () => sql("SELECT * FROM finished_fires ORDER BY id");
  const before = await rows();

  // The lock stops the migration after its work, where it records the new version.
  const blocker = new pg.Client(location);
  await blocker.connect();
  onTestFinished(() => blocker.end());
  await blocker.query(`BEGIN; LOCK ${schema}.tocsin_migrations IN SHARE MODE`);
  const server = spawn(process.execPath, [COMMAND, "serve", "--listen", "127.0.0.1:0", "--store", location]);
  onTestFinished(() => server.kill("SIGKILL"));
  const waiting = `SELECT FROM pg_locks WHERE NOT granted AND relation = '${schema}.tocsin_migrations'::regclass`;
  await until(async () => (await sql(waiting)).length > 0);
  server.kill("SIGKILL");
  await once(server, "exit");
  await blocker.query("ROLLBACK");

  expect(await rows()).toEqual(before);
  expect(await sql("SELECT version FROM tocsin_migrations")).toEqual([{ version: 1 }]);
  const [store] = await Promise.all([open(location), open(location)]);
  await expectWhole(store, backup);
  expect(await sql("SELECT version FROM tocsin_migrations")).toHaveLength(FORMAT_VERSION);
});
