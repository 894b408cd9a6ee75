import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createClient } from "../../client/client.js";
import { systemClock } from "../../server/engine/clock.js";
import { lookUpTransactions, orderTransaction } from "../../targets/pact/index.js";
import { startServer } from "../support/server.js";
import { scratch } from "../support/sidecar.js";
import { deliver, RENT, rig } from "./executor-rig.js";

const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 10 });
const STEPS = { code: undefined, resolver: "sweep" };
const resolvers = { sweep: () => ["a", "b"].map((name) => ({ name, code: "1" })) };

async function withSidecar(changes, options) {
  const it = await rig(changes, options);
  const server = await startServer({ clock: systemClock });
  const client = createClient({ address: server.url });
  onTestFinished(() => client.close());
  await client.putJob({
    id: "rent",
    schedule: { every: { interval: "30d" } },
    topic: "target:payroll",
    payload: RENT,
    mode: "live",
  });
  return {
    ...it,
    server,
    client,
    run: async () => (await client.jobs.runJob({ id: "rent" })).fire,
    ended: (fire, state) =>
      eventually(async () => {
        const now = await server.fire(fire);
        expect(now.state).toBe(`FIRE_STATE_${state}`);
        return now;
      }),
    closed: () => eventually(() => expect(readdirSync(join(it.journal, "open"))).toEqual([])),
  };
}

test("a subscription simulates, pays, and closes the entry", async () => {
  const { node, executor, client, server, run, ended, closed } = await withSidecar();
  await executor.subscribe(client).ready;
  expect((await server.call("SimulateJob", { id: "rent" })).fire.result.status).toBe("simulated");
  node.mineEvery(10);
  const fire = await ended(await run(), "DONE");
  expect(fire).toMatchObject({ attempt: 1, result: { requestKey: node.transactions()[0].command.requestKey } });
  await client.arm({ source: "s", claims: [{ id: "c", ttlSeconds: 1, payload: RENT }] }, { topic: "target:payroll" });
  await eventually(() => expect(node.balance("k:3c4d")).toBe("51.0"));
  await closed();
});

test("a command whose job and target are gone is sent again, and its outcome is put on the fire", async () => {
  const { node, executor, start, target, client, run, ended, closed } = await withSidecar();
  const fire = await run();
  node.fail("send", "drop");
  await deliver(executor, fire);
  await client.jobs.deleteJob({ id: "rent" });
  await ended(fire, "SKIPPED");
  node.mineEvery(10);
  (await start({ targets: { other: target() } })).subscribe(client);
  expect((await ended(fire, "DONE")).result.status).toBe("succeeded");
  await closed();
});

test("an entry stays open until every fire has its outcome, and the audit hook has heard of it", async () => {
  let isDown = true;
  const audit = vi.fn(({ type }) => type === "outcome" && isDown && Promise.reject(new Error("down")));
  const { node, executor, client, journal, run, ended, closed } = await withSidecar({}, { audit });
  const [first, second] = [await run(), await run()];
  for (const id of [first.id, second.id, "forgotten"]) await deliver(executor, { ...first, id });
  node.mine();
  const ack = vi.fn(client.fires.ack).mockRejectedValueOnce(new Error("down"));
  executor.follow({ ack, getFire: client.fires.getFire });
  const results = [(await ended(first, "DONE")).result, (await ended(second, "DONE")).result];
  expect(results).toEqual(Array(2).fill(await lookUpTransactions(journal, first.idempotencyKey)));
  audit.mockClear();
  await eventually(() => expect(audit.mock.calls.length).toBeGreaterThan(1));
  expect(readdirSync(join(journal, "open"))).toHaveLength(1);
  isDown = false;
  await closed();
});

test("a plan stops between steps when its fire has failed, and goes on when that is recovered", async () => {
  const { node, executor, start, client, run, ended, closed, requestKeys } = await withSidecar(STEPS, { resolvers });
  const fire = await run();
  await deliver(executor, fire);
  node.mine();
  const getFire = vi.fn(client.fires.getFire);
  executor.follow({ ack: client.fires.ack, getFire });
  await eventually(() => expect(getFire.mock.calls.length).toBeGreaterThan(1));
  await ended(fire, "WAITING");
  await client.fires.ack({ acks: [{ fireId: fire.id, error: "out of attempts", permanent: true }] });
  await closed();
  expect(await ended(fire, "FAILED")).toMatchObject({
    error: "step b: not sent: its fire ended before this step began",
    result: { requestKey: requestKeys()[0], transactions: [{ status: "succeeded" }, { status: "refused" }] },
  });
  node.mineEvery(10);
  (await start()).subscribe(client);
  await client.fires.recoverFire({ fireId: fire.id });
  expect((await ended(fire, "DONE")).result.transactions).toHaveLength(2);
  expect(requestKeys()).toHaveLength(2);
});

test("a failed fire is paid by an order and a recovery", async () => {
  const { node, executor, client, journal, run, ended } = await withSidecar({ code: "(work)" });
  node.define("work", ({ mining }) => {
    if (mining && node.transactions().length === 0) throw new Error("closed");
  });
  node.mineEvery(10);
  executor.subscribe(client);
  const fire = await ended(await run(), "FAILED");
  await orderTransaction(journal, fire.idempotencyKey);
  await client.fires.recoverFire({ fireId: fire.id });
  expect((await ended(fire, "DONE")).result.transactions.map(({ status }) => status)).toEqual(["failed", "succeeded"]);
});

test("the sidecar refuses a second journal, unless that replaces the first, which then stops", async () => {
  const { executor, start, client } = await withSidecar();
  const options = { onError() {} };
  const first = executor.subscribe(client, options);
  await first.ready;
  const [journal, replaceJournal] = [scratch(), executor.declared[0].pact.journalId];
  await expect((await start({ journal })).subscribe(client, options).closed).rejects.toThrow(replaceJournal);
  await (await start({ journal, replaceJournal })).subscribe(client, options).ready;
  await expect(first.closed).rejects.toThrow("journal");
});

test("a journal that was found again keeps its place when its stopgap restarts with the same flags", async () => {
  const { executor, start, client } = await withSidecar();
  const options = { onError() {} };
  const idOf = ({ declared }) => declared[0].pact.journalId;
  await executor.subscribe(client, options).ready;
  const flags = { journal: scratch(), replaceJournal: idOf(executor) };
  const stopgap = await start(flags);
  await stopgap.subscribe(client, options).ready;
  await (await start(flags)).subscribe(client, options).ready;
  await (await start({ replaceJournal: idOf(stopgap) })).subscribe(client, options).ready;
  await expect((await start(flags)).subscribe(client, options).ready).rejects.toThrow("has gone back to journal");
  await (await start({ ...flags, journal: scratch() })).subscribe(client, options).ready;
});

test("a refused fire is paid by a recovery", async () => {
  const { node, executor, target, client, run, ended } = await withSidecar({ maxFee: "0.000001" });
  node.mineEvery(10);
  executor.subscribe(client);
  const fire = await ended(await run(), "FAILED");
  await executor.update({ payroll: target({ maxFee: "0.01" }) });
  await client.fires.recoverFire({ fireId: fire.id });
  expect((await ended(fire, "DONE")).result.status).toBe("succeeded");
});

test("a subscription declares its updates, takes no other fires when it has no targets, and ends with its journal", async () => {
  const { executor, target, client, server, journal } = await withSidecar();
  const subscribe = vi.spyOn(client, "subscribe");
  const subscription = executor.subscribe(client);
  await subscription.ready;
  await executor.update({});
  expect(subscribe).toHaveBeenCalledTimes(1);
  await executor.update({ payroll: target({ maxPerDay: 7 }) });
  await eventually(async () => expect((await server.call("ListTargets")).targets[0].pact.maxPerDay).toBe(7));
  rmSync(journal, { recursive: true });
  await expect(subscription.closed).rejects.toThrow("has vanished");
});
