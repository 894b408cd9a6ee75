import { expect, onTestFinished, test, vi } from "vitest";
import { TocsinError } from "../../core/errors.js";
import { parseSchedule } from "../../core/schedule/index.js";
import { Engine } from "../../server/engine/engine.js";
import { FireIds } from "../../server/engine/fire-ids.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { wakeFires } from "../../server/engine/revise-fires.js";
import { withDefaults } from "../../server/engine/settings.js";
import { Ticker } from "../../server/engine/ticker.js";
import { Transactor } from "../../server/engine/transactor.js";
import { toFire } from "../../server/rpc/messages/fire.js";
import { streamFires } from "../../server/rpc/services/stream-fires.js";
import { SteppingClock } from "../simulation/sidecar.js";
import { T } from "../support/server.js";
import { freshStore } from "../support/stores.js";

const HOUR = 3_600_000;

async function startEngine({ clock = new ManualClock(T), ...options } = {}) {
  const store = await (await freshStore()).open();
  const errors = [];
  const engine = await Engine.start({ store, clock, onError: (error) => errors.push(error), ...options });
  onTestFinished(() => engine.close());
  const arm = (times, more = {}) => {
    const claims = Object.entries(times).map(([id, expiresAtMs]) => ({ id, expiresAtMs }));
    return engine.deadlines.arm({ bundles: [{ source: "s", claims }], ...more });
  };
  return { engine, store, errors, arm };
}

test("a step of the wall clock fires what it passed, and nothing beyond", async () => {
  let nowMs = T;
  const { engine, arm } = await startEngine({ clock: { nowMs: () => nowMs } });
  const stream = engine.dispatcher.subscribe({});
  await arm({ passed: T + HOUR, beyond: T + HOUR + 1 });
  nowMs += HOUR;
  expect((await stream.next()).map((fire) => fire.deadline.claimId)).toEqual(["passed"]);
  await expect(engine.tick({ nowMs: T + 2 * HOUR })).rejects.toMatchObject({ code: "failed_precondition" });
});

test("a tick that assigns delivers what there is room for in its one write, and the rest follows in order", async () => {
  const { engine, arm } = await startEngine();
  const [stream, elsewhere] = [
    engine.dispatcher.subscribe({ maxInFlight: 2 }),
    engine.dispatcher.subscribe({ topics: ["t"] }),
  ];
  const watcher = engine.watchers.watch([]);
  await arm({ a: T - 2, b: T - 1, c: T });
  await engine.dispatcher.settled();
  const ticker = new Ticker(engine.transactor, engine.arming.large, new FireIds(), withDefaults({}));
  const tick = () => engine.dispatcher.assignWithin((assign) => ticker.tick(10, assign));
  await tick();
  expect((await watcher.next()).map((fire) => fire.state)).toEqual(["delivered", "delivered", "waiting"]);
  const first = await stream.next();
  await arm({ d: T });
  await tick();
  await engine.fires.ack(first.map(({ id }) => ({ fireId: id })));
  const fires = [...first];
  while (fires.length < 4) fires.push(...(await stream.next()));
  expect([fires.map((fire) => fire.deadline.claimId + fire.attempt).join(), elsewhere.held.size]).toEqual([
    "a1,b1,c1,d1",
    0,
  ]);
});

test("a fire is held back while the clock stands before its time again", async () => {
  let nowMs = T;
  const { engine, arm } = await startEngine({ clock: { nowMs: () => nowMs } });
  const watcher = engine.watchers.watch([]);
  await arm({ a: T });
  const [{ id }] = await watcher.next();
  nowMs -= HOUR;
  const stream = engine.dispatcher.subscribe({});
  await engine.dispatcher.settled();
  expect(await engine.fires.get(id)).toMatchObject({ state: "waiting", attempt: 0 });
  nowMs = T;
  expect(await stream.next()).toMatchObject([{ id, attempt: 1 }]);
});

test("a reader that has stopped is given no more, and what never left costs no attempt", async () => {
  const { engine, arm } = await startEngine();
  const stream = engine.dispatcher.subscribe({});
  const attempts = async () => {
    await engine.dispatcher.settled();
    return (await engine.fires.list({}, { limit: 10 })).records.map((fire) => fire.attempt).reverse();
  };
  for (const id of ["a", "b"]) {
    await arm({ [id]: T });
    await engine.tick({});
    await engine.dispatcher.settled();
  }
  expect(await attempts()).toEqual([1, 0]);
  stream.close();
  expect(await attempts()).toEqual([0, 0]);
});

test("a commit that lands but is reported as failed does not leave a subscriber full for ever", async () => {
  const { engine, store, arm } = await startEngine();
  await arm({ a: T - 1, b: T });
  await engine.tick({});
  const stream = engine.dispatcher.subscribe({ maxInFlight: 1 });
  const [first] = await stream.next();
  const transact = store.transact.bind(store);
  vi.spyOn(store, "transact").mockImplementationOnce(async (work) => {
    await transact(work);
    throw new TocsinError("unavailable", "the answer was lost");
  });
  await expect(engine.fires.ack([{ fireId: first.id }])).rejects.toThrow("lost");
  await engine.tick({});
  expect(await stream.next()).toMatchObject([{ deadline: { claimId: "b" } }]);
});

test("a fire that is assigned again while the engine makes up for a failed commit is sent", async () => {
  const { engine, store, arm } = await startEngine();
  await engine.jobs.put({ id: "j", schedule: parseSchedule("@yearly") });
  await arm({ a: T });
  await engine.tick({});
  const stream = engine.dispatcher.subscribe({ maxInFlight: 3 });
  const [{ id }] = await stream.next();
  await engine.dispatcher.settled();
  const transact = store.transact.bind(store);
  vi.spyOn(store, "transact").mockImplementationOnce(async (work) => {
    await transact(work);
    throw new TocsinError("unavailable", "the answer was lost");
  });
  await expect(engine.fires.ack([{ fireId: id, retryAfterMs: 0 }])).rejects.toThrow("lost");
  // A round is heard of between the recount's read and its answer.
  const readHeld = store.readHeld.bind(store);
  vi.spyOn(store, "readHeld").mockImplementationOnce(async (supposed) => {
    const fires = await readHeld(supposed);
    await engine.jobRuns.run("j");
    await engine.dispatcher.settled();
    return fires;
  });
  await engine.dispatcher.poll();
  expect(await stream.next()).toMatchObject([{ id, attempt: 1 }, { job: { id: "j" } }]);
});

test("a job that had ended does not repeat a skipped occurrence after the clock steps back", async () => {
  const clock = new SteppingClock(T);
  const { engine } = await startEngine({ clock });
  const job = { id: "j", schedule: parseSchedule({ every: { interval: HOUR, anchor: T } }), catchUp: "skip" };
  await engine.jobs.put({ ...job, endAtMs: T + HOUR });
  clock.atMs = T + 1.5 * HOUR;
  expect((await engine.tick({})).fires).toMatchObject([{ scheduledAtMs: T + HOUR, skipReason: "late" }]);
  clock.atMs = T;
  expect((await engine.jobs.put(job)).after.nextFireAtMs).toBe(T + 2 * HOUR);
});

test("a watcher that falls behind is cut off, and one that keeps up is not", async () => {
  const { engine } = await startEngine();
  const [slow, quick] = [engine.watchers.watch([]), engine.watchers.watch([])];
  const claims = Array.from({ length: 8000 }, (_, n) => ({ id: `c${n}`, expiresAtMs: T }));
  await engine.deadlines.arm({ bundles: [{ source: "s".repeat(1024), claims }] });
  for (let round = 0; round < 8; round++) {
    await engine.tick({ maxBatch: 1000 });
    expect(await quick.next()).toHaveLength(1000);
  }
  await expect(slow.next()).rejects.toMatchObject({ code: "resource_exhausted" });
});

test("a quiet stream carries an empty message every 15 seconds", async () => {
  const { engine } = await startEngine();
  const messages = streamFires(
    engine.watchers.watch([]),
    (fires) => ({ fires: fires.map(toFire) }),
    new AbortController().signal,
  );
  await messages.next();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const heard = vi.fn();
  messages.next().then(heard);
  await vi.advanceTimersByTimeAsync(14_999);
  expect(heard).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1);
  expect(heard).toHaveBeenCalledWith({ done: false, value: { fires: [] } });
});

test("a watched deadline never fires again, also past retention", async () => {
  const { engine, arm } = await startEngine({ retentionMs: 1000 });
  await arm({ watched: T }, { watchId: "w" });
  await arm({ adopted: T });
  const { fires } = await engine.tick({});
  await arm({ adopted: T }, { watchId: "w" });
  await engine.fires.ack(fires.map(({ id }) => ({ fireId: id })));
  await engine.tick({ nowMs: T + HOUR });
  expect((await engine.fires.list({}, { limit: 1 })).records).toEqual([]);
  expect((await arm({ watched: T, adopted: T }, { watchId: "w" })).unchangedCount).toBe(2);
});

test("fire ids ascend when the clock steps back, and across a restart", () => {
  const ids = new FireIds();
  const made = [...Array.from({ length: 200 }, ids.sequence(T)), ids.sequence(T - HOUR)()];
  made.push(new FireIds(made.at(-1)).sequence(0)());
  expect([...new Set(made)].sort()).toEqual(made);
});

test("a subscriber is passed over after a timeout that another replica ended", async () => {
  const { engine, store, arm } = await startEngine();
  const frozen = engine.dispatcher.subscribe({ ackTimeoutMs: 1000 });
  await arm({ a: T });
  await engine.tick({});
  await frozen.next();
  const busy = engine.dispatcher.subscribe({ maxInFlight: 1 });
  await arm({ b: T });
  await engine.tick({});
  await busy.next();
  await engine.dispatcher.settled();
  await wakeFires(new Transactor(store, new ManualClock(T + 1000)));
  await engine.dispatcher.poll();
  await engine.dispatcher.settled();
  expect(frozen.held.size).toBe(0);
});

test("among many idle queues, a poll looks only into the one where another replica has put a fire", async () => {
  const { engine, store, arm } = await startEngine();
  const streams = Array.from({ length: 50 }, (_, n) => engine.dispatcher.subscribe({ topics: [`t${n}`] }));
  await arm({ a: T }, { topic: "t7" });
  await engine.dispatcher.settled();
  await new Ticker(
    new Transactor(store, new ManualClock(T)),
    engine.arming.large,
    new FireIds(),
    withDefaults({}),
  ).tick(10);
  // Only a shared store can have fires that its engine has not heard of.
  Object.assign(store, { sharing: {} });
  const transact = vi.spyOn(store, "transact");
  await engine.dispatcher.poll();
  await engine.dispatcher.settled();
  expect([streams[7].held.size, transact.mock.calls.length]).toEqual([1, 1]);
});
