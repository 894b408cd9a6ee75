import { randomBytes } from "node:crypto";
import { Code, createClient } from "@connectrpc/connect";
import { describe, expect, it, vi } from "vitest";
import { AdminService } from "../../gen/tocsin/v1/admin_service_pb.js";
import { totalOf } from "../../server/backup/format.js";
import { checkBackup, restoreBackup } from "../../server/backup/restore.js";
import { systemClock } from "../../server/engine/clock.js";
import { isUnfinished } from "../../server/engine/records.js";
import { openLevelStore } from "../../server/store/level/index.js";
import { opened, streamOf } from "../backup/rig.js";
import { everything, fireId, insert, jobFire, times } from "../store/records.js";
import { expiring, startServer, T } from "../support/server.js";
import { scratch } from "../support/sidecar.js";
import { freshStore } from "../support/stores.js";

const startBackup = (server, options) => createClient(AdminService, server.transport).backup({}, options);

async function download(server) {
  const messages = [];
  for await (const message of startBackup(server)) messages.push(message);
  return { messages, backup: Buffer.concat(messages.map(({ data }) => data)) };
}

/** With about 14 MiB that does not compress: more than the buffers on the way can hold. */
async function startLargeServer() {
  const server = await startServer();
  const payload = () => ({ payloadJson: JSON.stringify(randomBytes(48_000).toString("base64")) });
  await insert(server.engine.transactor.store, {
    fires: times(300, (n) => jobFire(fireId(n), { topic: "large" }, payload())),
  });
  return server;
}

describe("Backup", () => {
  it("is consistent under load, and restores into LevelDB and the store under test", async () => {
    const server = await startServer({ clock: systemClock });
    const jobIds = ["one", "two", "three"];
    for (const id of jobIds) await server.call("PutJob", { job: { id, schedule: { every: { interval: "0.1s" } } } });
    const subscriber = await server.subscribe({ maxInFlight: 50 });
    const accepted = [];
    const acked = [];
    let loaded = true;
    const arm = async (source) => {
      const claims = times(100, (n) => expiring(`${n}`, Date.now() + (n % 2 ? n : 3_600_000)));
      await server.arm(claims, { source });
      accepted.push(...claims.map(({ id }) => `${source}/${id}`));
    };
    const work = async (count) => {
      const fires = await subscriber.take(count);
      await server.ack(fires);
      acked.push(...fires.map(({ id }) => id));
    };
    for (let n = 0; n < 25; n++) await arm(`before-${n}`);
    await work(20);
    const load = [(n) => arm(`during-${n}`), () => work(10), (n) => server.call("RunJob", { id: jobIds[n % 3] })].map(
      async (step) => {
        for (let n = 0; loaded; n++) await step(n);
      },
    );
    const rounds = [];
    for (let round = 0; round < 2; round++) {
      rounds.push({ accepted: [...accepted], acked: [...acked], ...(await download(server)) });
    }
    loaded = false;
    await Promise.all(load);
    expect(accepted.length).toBeGreaterThan(rounds[0].accepted.length);
    await server.stop();

    const stores = [await opened(openLevelStore(scratch())), await opened((await freshStore()).open())];
    for (const [n, { accepted, acked, backup, messages }] of rounds.entries()) {
      const { counts } = await checkBackup(streamOf(backup));
      expect(Number(messages.at(-1).recordCount)).toBe(totalOf(counts));
      await restoreBackup(streamOf(backup), stores[n]);
      const { deadlines, fires, jobs } = await everything(stores[n]);
      expect({ deadlines: deadlines.length, fires: fires.length, jobs: jobs.length }).toEqual({
        deadlines: counts.deadlines,
        fires: counts.fires,
        jobs: 3,
      });
      const claims = [...deadlines, ...fires.flatMap((fire) => fire.deadline ?? [])];
      const keys = new Set(claims.map(({ source, claimId }) => `${source}/${claimId}`));
      expect(keys.size).toBe(claims.length);
      // An Arm is there whole or not at all.
      expect(keys.size % 100).toBe(0);
      expect(accepted.filter((key) => !keys.has(key))).toEqual([]);
      const states = new Map(fires.map(({ id, state }) => [id, state]));
      expect(acked.filter((id) => states.get(id) !== "done")).toEqual([]);
      expect([...states.values()]).not.toContain("delivered");
      for (const job of jobs) {
        const own = fires.filter((fire) => fire.job?.id === job.id);
        expect(job.unfinishedFires).toBe(own.filter(isUnfinished).length);
        expect(job.runCount).toBe(own.filter((fire) => fire.job.cause === "schedule").length);
        expect(job.lastFire?.id).toBe(own.at(-1)?.id);
      }
    }
  }, 60_000);

  it("keeps its messages under 1 MiB", async () => {
    const { messages, backup } = await download(await startLargeServer());
    expect(Math.max(...messages.map(({ data }) => data.length))).toBeLessThanOrEqual(512 * 1024);
    expect((await checkBackup(streamOf(backup))).counts.fires).toBe(300);
  }, 60_000);

  it("delivers while callers stall, refuses a third, and lets go of those that leave", async () => {
    const server = await startLargeServer();
    const { store } = server.engine.transactor;
    const snapshot = store.snapshot.bind(store);
    let held = 0;
    store.snapshot = async function* () {
      held++;
      try {
        yield* snapshot();
      } finally {
        held--;
      }
    };
    const callers = new AbortController();
    for (let n = 0; n < 2; n++) await startBackup(server, { signal: callers.signal })[Symbol.asyncIterator]().next();
    await expect(download(server)).rejects.toMatchObject({ code: Code.ResourceExhausted });

    const subscriber = await server.subscribe({ topics: ["deadlines"] });
    await server.arm([expiring("claim", T + 1)]);
    await server.tick(T + 1);
    expect(await subscriber.take()).toMatchObject([{ deadline: { claimId: "claim" } }]);

    expect(held).toBe(2);
    callers.abort();
    await vi.waitFor(() => expect(held).toBe(0), 20_000);
    expect((await checkBackup(streamOf((await download(server)).backup))).counts.fires).toBe(301);
  }, 60_000);

  it("ends with an error when the store fails", async () => {
    const server = await startServer();
    await server.engine.transactor.store.close();
    await expect(download(server)).rejects.toMatchObject({ code: Code.Unavailable });
  });
});
