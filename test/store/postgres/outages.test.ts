import { once } from "node:events";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { AdvisoryLocks } from "../../../server/store/postgres/advisory-locks.js";
import { until } from "../../faults/rig.js";
import { freshSchema, runSql } from "../../support/stores.js";
import { deadline, fire, fireId, insert, job, look, times } from "../records.js";
import { hold, open, ownServer, relayTo } from "./rig.js";

const UNAVAILABLE = { code: "unavailable" };
const FAILED_AND_HEALED = [{ msg: expect.stringMatching(/failed/) }, { msg: "The store is writable again" }];

test.each([false, true])("a server that stops (crash: %s) is refused, logged once and waited for", async (crash) => {
  const server = await ownServer();
  const store = await open(server.url);
  await insert(store, { jobs: [job({ id: "before" })] });
  let gap: unknown;
  await store.sharing.followFires(
    () => {},
    (error) => {
      gap = error;
    },
  );
  const interrupted = await hold(store, (t) => t.lockJobs(["during"]));
  await server.stop({ crash });
  await expect(interrupted.commit({ jobs: [{ after: job({ id: "during" }) }] })).rejects.toMatchObject(UNAVAILABLE);
  await expect(insert(store, { jobs: [job()] })).rejects.toMatchObject(UNAVAILABLE);
  await expect(store.readCounts()).rejects.toMatchObject(UNAVAILABLE);
  await until(() => gap);
  expect(store.writable).toBe(false);

  await server.start();
  await until(() => store.writable);
  await insert(store, { jobs: [job({ id: "later" })] });
  expect((await store.listJobs({}, { limit: 9 })).records.map(({ id }) => id)).toEqual(["before", "later"]);
  expect(store.log).toMatchObject(FAILED_AND_HEALED);
});

test("a server that turns read-only still answers reads, and heals", async () => {
  const server = await ownServer();
  const store = await open(server.url);
  await runSql(server.url, "ALTER SYSTEM SET default_transaction_read_only = on");
  await server.restart();
  await expect(insert(store, { jobs: [job()] })).rejects.toMatchObject(UNAVAILABLE);
  expect((await store.readCounts()).jobs).toBe(0);
  expect(store.writable).toBe(false);
  await runSql(server.url, "ALTER SYSTEM RESET default_transaction_read_only");
  await runSql(server.url, "SELECT pg_reload_conf()");
  await until(() => store.writable);
  await insert(store, { jobs: [job()] });
});

test("a frozen replica gives up, loses its locks, heals, and can close", async () => {
  const { url } = freshSchema();
  const healthy = await open(url);
  const relay = await relayTo(url);
  const store = await open(relay.url, { patienceMs: 2000 });
  const frozen = await hold(store, (t) => t.lockJobs(["job"]));
  relay.freeze();
  const refused = expect(frozen.commit({ jobs: [{ after: job() }] })).rejects.toMatchObject(UNAVAILABLE);
  await expect(store.readCounts()).rejects.toMatchObject(UNAVAILABLE);
  await refused;
  expect(store.writable).toBe(false);
  expect(await look(healthy, (t) => t.lockJobs(["job"]))).toEqual([]);

  relay.thaw();
  await until(() => store.writable);
  expect(store.log).toMatchObject(FAILED_AND_HEALED);
  relay.freeze();
  await store.close();
});

test("a stalled transaction that no timeout ends is ended by another replica", async () => {
  const { url, schema } = freshSchema();
  await open(url, { patienceMs: 2000 });
  const stalled = new pg.Client(url).on("error", () => {});
  await stalled.connect();
  onTestFinished(() => stalled.end());
  await stalled.query(`BEGIN; SELECT pg_advisory_xact_lock_shared(${new AdvisoryLocks(schema).gate})`);
  expect(await once(stalled, "error")).toMatchObject([{ code: "57P01" }]);
});

test("rows that cannot be decoded are set aside, and stop no others", async () => {
  const { url, sql } = freshSchema();
  const store = await open(url);
  const deadlines = times(3, (index) => deadline({ claimId: `c${index}`, fireAtMs: index }));
  const fires = [fire(fireId(1)), fire(fireId(2))];
  await insert(store, { deadlines, fires, jobs: [job({ dueAtMs: undefined })] });
  await sql(`
    UPDATE deadlines SET record = '[1]' WHERE claim_id = 'c0';
    UPDATE live_fires SET record = 'nonsense' WHERE id = '${fireId(2)}';
    UPDATE jobs SET record = ''`);
  expect((await look(store, (t) => t.takeDue(9, 2))).records).toEqual(deadlines.slice(1));
  expect((await store.listFires({}, { limit: 1 })).records).toEqual([fires[0]]);
  for await (const part of store.snapshot()) expect(part.jobs).toEqual([]);
  expect(await store.readCounts()).toEqual({
    deadlines: 2,
    jobs: 0,
    unreadableRecords: 3,
    fires: { waiting: 1, delivered: 0, failed: 0 },
    topics: [{ topic: fires[0].topic, waiting: 1, delivered: 0, failed: 0 }],
  });
  expect(store.log.map(({ table }) => table)).toEqual(["deadlines", "live_fires", "jobs"]);
  const kept = await sql("SELECT content ->> 'record' AS line FROM unreadable_records ORDER BY set_aside_at");
  expect(kept.map(({ line }) => line)).toEqual(["[1]", "nonsense", ""]);
});
