import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http2";
import { join } from "node:path";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { expect, onTestFinished, test, vi } from "vitest";
import { Code, createClient, FireState, PermanentError, RetryLater } from "../../client/index.js";
import { connectOptions, createScheduler, ManualClock } from "../../host/index.js";
import { iso, T } from "../support/server.js";
import { scratch } from "../support/sidecar.js";

const claim = (id, afterMs) => ({ source: "s", claims: [{ id, expiresAt: T + afterMs }] });
const claimIdOf = (fire) => fire.timer.value.claimId;

function gate() {
  const gate = {};
  gate.opened = new Promise((resolve) => {
    gate.open = resolve;
  });
  return gate;
}

async function embed(options = {}) {
  const clock = new ManualClock(T);
  const errors = [];
  const onError = (error, fire) => errors.push([error.message, fire && claimIdOf(fire)]);
  const tocsin = await createScheduler({ store: "memory", clock, onError, ...options });
  onTestFinished(() => tocsin.close());
  return { tocsin, clock, errors };
}

test("advance stops at each deadline, returns once it is handled, and sets no real timer", async () => {
  const timers = [vi.spyOn(globalThis, "setTimeout"), vi.spyOn(globalThis, "setInterval")];
  onTestFinished(() => vi.restoreAllMocks());
  const handled = [];
  const { tocsin, clock } = await embed({
    async trigger(fire) {
      if (claimIdOf(fire) === "a") await tocsin.arm(claim("follow-up", 1500));
      handled.push([claimIdOf(fire), clock.nowMs() - T]);
    },
  });
  for (const [id, afterMs] of Object.entries({ a: 1000, b: 2000, cancelled: 2000, later: 3001 })) {
    await tocsin.arm(claim(id, afterMs));
  }
  await tocsin.cancel("s", ["cancelled"]);
  await clock.advance("3s");
  expect(handled).toEqual([
    ["a", 1000],
    ["follow-up", 1500],
    ["b", 2000],
  ]);
  expect(await tocsin.scheduler.getStatus({})).toMatchObject({ pendingDeadlines: 1, unfinishedFires: 0 });
  expect(timers.map((spy) => spy.mock.calls.length)).toEqual([0, 0]);
});

test("a trigger's throws are retried and reported, and its result is kept", async () => {
  const steps = [new Error("busy"), new RetryLater("1h"), undefined];
  const [calls, finished] = [[], []];
  const { tocsin, clock, errors } = await embed({
    trigger(fire) {
      if (claimIdOf(fire) === "doomed") throw new PermanentError("gone");
      calls.push([clock.nowMs() - T, fire.attempt]);
      const error = steps.shift();
      if (error) throw error;
      return "fine";
    },
    onFinished: (fire) => finished.push([claimIdOf(fire), fire.state, fire.result?.kind.value]),
  });
  await tocsin.arm(claim("a", 0));
  await tocsin.arm(claim("doomed", 1));
  await clock.advance("1d");
  expect(calls).toEqual([
    [0, 1],
    [1000, 2],
    [3_601_000, 2],
  ]);
  expect(errors).toEqual([
    ["busy", "a"],
    ["gone", "doomed"],
  ]);
  expect(finished).toEqual([
    ["doomed", FireState.FAILED, undefined],
    ["a", FireState.DONE, "fine"],
  ]);
});

test("a coalesced fire reaches its hook and not the trigger, and a failing hook fails nothing", async () => {
  const trigger = vi.fn();
  const onCoalesced = async (fire) => Promise.reject(new Error(`hook saw ${claimIdOf(fire)}`));
  const { tocsin, clock, errors } = await embed({ trigger, onCoalesced, minFireInterval: "1m" });
  for (const afterMs of [1000, 2000]) {
    await tocsin.arm(claim("a", afterMs));
    await clock.advance(1000);
  }
  expect([trigger.mock.calls.length, errors]).toEqual([1, [["hook saw a", undefined]]]);
});

test("it bounds concurrency, and a result that cannot be kept is still a success", async () => {
  let [running, peak] = [0, 0];
  const { tocsin, clock, errors } = await embed({
    concurrency: 2,
    async trigger() {
      peak = Math.max(peak, ++running);
      await tocsin.scheduler.getStatus({});
      running--;
      return () => {};
    },
  });
  for (const id of "abcde") await tocsin.arm(claim(id, 0));
  await clock.advance(0);
  const { fires } = await tocsin.fires.listFires({ state: FireState.DONE });
  expect([peak, fires.length, errors.length]).toEqual([2, 5, 5]);
});

test("close waits for a running trigger; past its timeout it aborts, and the fire comes back", async () => {
  const store = scratch();
  const [started, aborted] = [gate(), gate()];
  const stuck = await createScheduler({
    store,
    trigger(_, { signal }) {
      signal.addEventListener("abort", aborted.open);
      started.open();
      return new Promise(() => {});
    },
  });
  await stuck.arm({ source: "s", claims: [{ id: "a", ttlSeconds: 0 }] });
  await started.opened;
  await stuck.close({ timeout: 1 });
  await aborted.opened;

  const [restarted, finish, onFinished] = [gate(), gate(), vi.fn()];
  const next = await createScheduler({ store, onFinished, trigger: () => restarted.open() ?? finish.opened });
  await restarted.opened;
  const closed = next.close();
  finish.open();
  await closed;
  expect(onFinished.mock.calls).toMatchObject([[{ state: FireState.DONE, attempt: 2 }]]);
});

test("an advance that is under way when the scheduler closes still resolves", async () => {
  const started = gate();
  const { tocsin, clock, errors } = await embed({ trigger: () => new Promise(() => started.open()) });
  await tocsin.arm(claim("a", 1000));
  await tocsin.arm(claim("b", 2000));
  const advancing = clock.advance("1h");
  await started.opened;
  await Promise.all([tocsin.close({ timeout: 0 }), advancing]);
  expect([clock.nowMs(), errors]).toEqual([T + 3_600_000, []]);
});

test("its routes serve a remote subscriber from the host's own server", async () => {
  const { tocsin, clock } = await embed();
  const server = createServer(connectNodeAdapter({ ...connectOptions, routes: tocsin.routes })).listen(0, "127.0.0.1");
  await once(server, "listening");
  const client = createClient({ address: `127.0.0.1:${server.address().port}` });
  onTestFinished(() => client.close().then(() => server.close()));
  const received = gate();
  await client.subscribe((fire) => received.open(claimIdOf(fire))).ready;
  await client.arm(claim("remote", 1000));
  await clock.advance("1s");
  expect(await received.opened).toBe("remote");
});

test("it arms what is in a watched folder", async () => {
  const folder = scratch();
  writeFileSync(join(folder, "b.json"), JSON.stringify({ source: "s", claims: [{ id: "a", expiresAt: iso(T + 5) }] }));
  const trigger = vi.fn();
  const { clock } = await embed({ watch: [`files=${folder}`], trigger });
  await clock.advance(5);
  expect(trigger.mock.calls).toMatchObject([[{ topic: "files" }, {}]]);
});

test("bad options are refused by name, and leave the store free", async () => {
  const store = scratch();
  await expect(createScheduler({})).rejects.toThrow(/^store: /);
  await expect(createScheduler({ store, retention: "soon" })).rejects.toThrow(/^retention: /);
  await expect(createScheduler({ store, trigger() {}, concurrency: 0 })).rejects.toThrow(/^concurrency: /);
  const misshapen = { store: {}, clock: { now: Date.now }, trigger: { fire() {} }, watch: "bundles", topics: "jobs" };
  for (const [name, value] of Object.entries(misshapen)) {
    await expect(createScheduler({ store, [name]: value })).rejects.toThrow(new RegExp(`^${name}: `));
  }
  await (await createScheduler({ store })).close();
});

test("a trigger is aborted when its fire is taken back, and the others run on", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  const [runs, started, finish] = [{}, gate(), gate()];
  const tocsin = await createScheduler({
    store: "memory",
    trigger(fire, { signal }) {
      runs[claimIdOf(fire)] = { fireId: fire.id, signal };
      if (runs.lost && runs.kept) started.open();
      return finish.opened;
    },
  });
  await tocsin.arm({ source: "s", claims: ["lost", "kept"].map((id) => ({ id, ttlSeconds: 0 })) });
  await started.opened;
  await tocsin.fires.ack({ acks: [{ fireId: runs.lost.fireId }] });
  vi.advanceTimersByTime(10_000);
  await once(runs.lost.signal, "abort");
  expect([runs.lost.signal.reason.code, runs.kept.signal.aborted]).toEqual([Code.Aborted, false]);
  finish.open();
  await tocsin.close();
});

test("advance works while the host's tests fake every timer", async () => {
  const trigger = vi.fn();
  const { tocsin, clock } = await embed({ trigger, concurrency: 2 });
  for (const id of "abcde") await tocsin.arm(claim(id, 1000));
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  await clock.advance("1s");
  expect(trigger).toHaveBeenCalledTimes(5);
});

test("a delay that is out of range fails the attempt, and does not hold up the clock", async () => {
  const { tocsin, clock, errors } = await embed({ trigger: () => Promise.reject(new RetryLater("400d")) });
  await tocsin.arm(claim("a", 0));
  await clock.advance(0);
  const refusal = expect.stringMatching(/^acks\[0\]\.retryAfter/);
  expect((await tocsin.fires.listFires({})).fires).toMatchObject([{ attempt: 1, error: refusal }]);
  expect(errors).toEqual([[refusal, undefined]]);
});

test("a trigger declares its Pact target, and is refused with another journal or with none", async () => {
  const store = scratch();
  const executor = (journalId) => ({
    store,
    trigger: () => 1,
    targets: [{ name: "pay", kind: "pact", pact: { journalId } }],
  });
  const { tocsin, clock } = await embed(executor("one"));
  await tocsin.arm(claim("a", 1), { topic: "target:pay" });
  await clock.advance(1);
  expect((await tocsin.fires.listFires({})).fires).toMatchObject([{ state: FireState.DONE }]);
  await tocsin.close();
  await expect(embed(executor("two"))).rejects.toThrow("--replace-journal one");
  await expect(embed({ store, trigger: () => 1, topics: ["target:pay"] })).rejects.toThrow("is a Pact target");
});

test("batches keep to the operator's bounds and spacing", async () => {
  const { tocsin, clock } = await embed({ batchMin: 3, batchMax: 150, batchInterval: "1s", trigger: () => {} });
  await tocsin.putJob({ id: "j", schedule: "@yearly" });
  for (const count of [2, 151]) {
    await expect(tocsin.jobs.startBatch({ jobId: "j", count })).rejects.toThrow("from 3 to 150");
  }
  const { batch } = await tocsin.jobs.startBatch({ jobId: "j", count: 150 });
  await clock.advance(120_000);
  expect((await tocsin.jobs.getBatch({ id: batch.id })).batch.doneCount).toBe(121);
  await expect(embed({ batchMin: 61 })).rejects.toThrow("batchMin: 61 is above batchMax, which is 60");
  await expect(embed({ batchMax: 1001 })).rejects.toThrow("batchMax: 1001 is out of range");
});
