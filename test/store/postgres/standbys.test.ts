import { expect, test } from "vitest";
import { until } from "../../faults/rig.js";
import { runSql } from "../../support/stores.js";
import { insert, job, times } from "../records.js";
import { open, ownServer } from "./rig.js";

const WAITING = /commits are waiting for a synchronous standby/;
const QUICK = { patienceMs: 1000 };

async function pair() {
  const primary = await ownServer();
  return { primary, standby: await ownServer({ standbyOf: primary }) };
}

async function makeSynchronous({ url }) {
  await runSql(url, "ALTER SYSTEM SET synchronous_standby_names = '*'");
  await runSql(url, "SELECT pg_reload_conf()");
  await until(async () => (await runSql(url, "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'")).length > 0);
}

async function backendsOf({ url }) {
  const rows = await runSql(url, "SELECT pid, wait_event FROM pg_stat_activity WHERE application_name = 'tocsin'");
  const waiting = rows.filter((row) => row.wait_event === "SyncRep").map(({ pid }) => pid);
  return { count: rows.length, waiting: waiting.sort() };
}

test("while the synchronous standby is down, a replica keeps to its connections and says why", async () => {
  const { primary, standby } = await pair();
  await makeSynchronous(primary);
  const store = await open(primary.url, QUICK);
  await standby.stop();

  const writes = await Promise.allSettled(times(30, (index) => insert(store, { jobs: [job({ id: `j${index}` })] })));
  expect(writes.filter(({ reason }) => reason?.code !== "unavailable")).toEqual([]);
  await expect(insert(store, { jobs: [job()] })).rejects.toThrow(WAITING);
  expect(store.log.filter(({ reason }) => WAITING.test(reason))).toHaveLength(1);
  const { waiting } = await backendsOf(primary);
  expect(waiting.length).toBeGreaterThan(0);

  // Reads go on, and show no write that the standby lacks.
  for (const { jobs } of await Promise.all(times(30, () => store.readCounts()))) expect(jobs).toBe(0);
  expect((await backendsOf(primary)).count).toBeLessThanOrEqual(11);
  // Neither a replica that starts nor this one's probes add a commit, or end one.
  await expect(open(primary.url, QUICK)).rejects.toThrow(WAITING);
  expect((await backendsOf(primary)).waiting).toEqual(waiting);

  await standby.start();
  await until(() => store.writable);
  await Promise.all(times(30, (index) => insert(store, { jobs: [job({ id: `later${index}` })] })));
  expect((await store.listJobs({}, { limit: 99 })).records.length).toBeGreaterThan(30);
});

test("replicas that keep starting while the synchronous standby is down leave one commit waiting", async () => {
  const primary = await ownServer({ settings: { synchronous_standby_names: "absent" } });
  for (let starts = 0; starts < 3; starts++) await expect(open(primary.url, QUICK)).rejects.toThrow(WAITING);
  expect((await backendsOf(primary)).waiting).toHaveLength(1);
});

test("a standby is refused by name, passed over in a list, and used once it is promoted", async () => {
  const { primary, standby } = await pair();
  await expect(open(standby.url)).rejects.toThrow(/cannot be opened: the server is a standby/);
  await makeSynchronous(primary);
  const store = await open(`postgres://postgres@127.0.0.1:${standby.port},127.0.0.1:${primary.port}/postgres`);
  await insert(store, { jobs: [job({ id: "before" })] });

  await primary.stop({ crash: true });
  await expect(insert(store, { jobs: [job()] })).rejects.toMatchObject({ code: "unavailable" });
  await until(() => store.log.some(({ reason }) => /is a standby/.test(reason)));
  await runSql(standby.url, "SELECT pg_promote()");
  await until(() => store.writable);
  await insert(store, { jobs: [job({ id: "later" })] });
  expect((await store.listJobs({}, { limit: 9 })).records.map(({ id }) => id)).toEqual(["before", "later"]);
});

test("target_session_attrs=read-write passes over a primary that is read-only", async () => {
  const [frozen, writable] = [
    await ownServer({ settings: { default_transaction_read_only: "on" } }),
    await ownServer(),
  ];
  const url = `postgres://postgres@127.0.0.1:${frozen.port},127.0.0.1:${writable.port}/postgres`;
  await expect(open(url)).rejects.toThrow(/read-only transaction/);
  await insert(await open(`${url}?target_session_attrs=read-write`), { jobs: [job()] });
  expect(await runSql(writable.url, "SELECT FROM tocsin.jobs")).toHaveLength(1);
});
