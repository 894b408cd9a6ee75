import { expect, onTestFinished, test } from "vitest";
import { until } from "../../faults/rig.js";
import { startPgBouncer } from "../../support/postgres.mjs";
import { runSql } from "../../support/stores.js";
import { insert, job, times } from "../records.js";
import { open, ownServer } from "./rig.js";

test("behind PgBouncer a replica writes and sends hints, and leaves nothing on the pooled connection", async () => {
  const server = await ownServer();
  // With a pool of one, the test is lent the very connection that the replica used.
  const pooler = await startPgBouncer(server, 1);
  onTestFinished(() => pooler.close());
  const leftovers = `SELECT ARRAY(SELECT pg_listening_channels()) AS channels,
    ARRAY(SELECT name FROM pg_prepared_statements) AS prepared,
    ARRAY(SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name') AS settings`;
  const before = await runSql(pooler.url, leftovers);

  const [pooled, direct] = [await open(pooler.url), await open(server.url)];
  await Promise.all(times(20, (index) => insert(pooled, { jobs: [job({ id: `j${index}` })] })));
  expect((await pooled.readCounts()).jobs).toBe(20);
  let heard = 0;
  direct.sharing.onHint(() => heard++);
  // The second hint leaves after all that the replica does on connecting.
  await until(() => {
    pooled.sharing.announce("room");
    return heard > 1;
  });

  expect(await runSql(pooler.url, leftovers)).toEqual(before);
  expect(pooled.log).toEqual([]);
});
