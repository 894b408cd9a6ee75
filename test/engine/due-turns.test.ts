import { expect, onTestFinished, test, vi } from "vitest";
import { parseSchedule } from "../../core/schedule/index.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { times } from "../store/records.js";
import { T } from "../support/server.js";
import { freshStore } from "../support/stores.js";

/** With ticks of this size, a line holds 32 keys and a scan reads 64 entries. */
const TICK = 8;

async function start(place) {
  const store = await (place ?? (await freshStore())).open();
  const clock = new ManualClock(T);
  const engine = await Engine.start({ store, clock, onError: (error) => expect.unreachable(String(error)) });
  onTestFinished(() => engine.close());
  let armed = 0;
  const bundleOf = (topic, atMs) => ({
    source: topic,
    topic,
    claims: atMs.map((expiresAtMs) => ({ id: `${place ? expiresAtMs : ""}-${armed++}`, expiresAtMs })),
  });
  const arm = (byTopic) => engine.deadlines.arm({ bundles: Object.entries(byTopic).map((one) => bundleOf(...one)) });
  const tick = async () => (await engine.tickAndAssign(TICK)).fires;
  const tickTopics = async () => (await tick()).map(({ topic }) => topic);
  /** The fires of each tick, until nothing is due. */
  const drain = async () => {
    const ticks = [];
    for (let fires = await tick(); fires.length > 0; fires = await tick()) ticks.push(fires);
    return ticks;
  };
  return { engine, store, clock, arm, tick, tickTopics, drain };
}

const past = (count, fromMs = T - 10_000, stepMs = 1) => times(count, (index) => fromMs + index * stepMs);
const timesOf = (ticks, topic) => ticks.flat().flatMap((fire) => (fire.topic === topic ? fire.scheduledAtMs : []));

test("a timer fires with the next tick, whether it comes due during a backlog or is armed in the past", async () => {
  const { clock, arm, tickTopics } = await start();
  await arm({ backlog: past(300), later: [T + 5] });
  await tickTopics();
  expect(await tickTopics()).toEqual(times(TICK, () => "backlog"));
  clock.set(T + 4);
  expect(await tickTopics()).not.toContain("later");
  clock.set(T + 5);
  expect(await tickTopics()).toEqual([...times(TICK - 1, () => "backlog"), "later"]);
  await arm({ past: [T - 5000] });
  expect(await tickTopics()).toContain("past");
});

test("a job on the same instant as another topic's many jobs fires with the second tick", async () => {
  const { engine, clock, tickTopics } = await start();
  const put = (id, topic) => engine.jobs.put({ id, topic, schedule: parseSchedule({ at: { time: T + 1 } }) });
  await Promise.all([...times(150, (index) => put(`j${index}`, "many")), put("z", "one")]);
  clock.set(T + 1);
  expect([...(await tickTopics()), ...(await tickTopics())]).toContain("one");
});

test("a crowd on one instant is sorted out ahead, so that another topic's timer there fires with the first tick", async () => {
  const { store, clock, arm, tick, tickTopics } = await start();
  const scanDue = vi.spyOn(store, "scanDue");
  await tick();
  await arm({ crowd: past(300, T + 60_000, 0), sooner: [T + 59_500] });
  await tick();
  expect(scanDue).not.toHaveBeenCalled();
  clock.set(T + 59_000);
  expect(await tick()).toEqual([]);
  await vi.waitFor(() => expect(scanDue.mock.settledResults.at(-1)?.value).toMatchObject({ more: false }), 60_000);
  await arm({ other: [T + 60_000] });
  clock.set(T + 59_999);
  expect(await tickTopics()).toEqual(["sooner"]);
  clock.set(T + 60_000);
  expect(await tickTopics()).toContain("other");
});

test("the first tick of a crowd waits for the scan that looked ahead, if that is still under way", async () => {
  const { store, clock, arm, tick, tickTopics } = await start();
  await tick();
  await arm({ crowd: past(300, T + 60_000, 0) });
  await arm({ other: [T + 60_000] });
  const scanDue = store.scanDue.bind(store);
  let release = () => {};
  const held = new Promise((resolve) => (release = resolve));
  vi.spyOn(store, "scanDue").mockImplementationOnce((query) => held.then(() => scanDue(query)));
  clock.set(T + 59_000);
  await tick();
  clock.set(T + 60_000);
  const topics = tickTopics();
  release();
  expect(await topics).toContain("other");
});

test("a backlog is sorted out after a restart", async () => {
  const place = await freshStore();
  const first = await start(place);
  await first.arm({ backlog: past(300), other: [T - 9800, T] });
  await first.engine.close();
  const { tick } = await start(place);
  expect(timesOf([await tick(), await tick()], "other")).toEqual([T - 9800, T]);
});

test("two backlogs share the ticks, each oldest first", async () => {
  const { arm, drain } = await start();
  const armed = { old: past(200), young: past(200, T - 5000) };
  await arm(armed);
  const ticks = await drain();
  expect(ticks.slice(1, 45).map((fires) => timesOf([fires], "young").length)).toEqual(times(44, () => TICK / 2));
  expect({ old: timesOf(ticks, "old"), young: timesOf(ticks, "young") }).toEqual(armed);
});

test("a cancelled or moved deadline loses its turn", async () => {
  const { engine, arm, tick, drain } = await start();
  const rearm = (expiresAtMs) =>
    engine.deadlines.arm({ bundles: [{ source: "m", claims: [{ id: "c", expiresAtMs }] }] });
  await arm({ backlog: past(40) });
  await tick();
  await tick();
  await Promise.all([arm({ cancelled: [T - 1] }), rearm(T - 1)]);
  await Promise.all([engine.deadlines.cancel({ source: "cancelled", claimIds: [] }), rearm(T + 1)]);
  expect((await drain()).flat().map(({ topic }) => topic)).toEqual(times(40 - 2 * TICK, () => "backlog"));
});

test("a timer that has just come due goes ahead of many topics that are late already", async () => {
  const { clock, arm, tickTopics } = await start();
  await arm({ ...Object.fromEntries(times(200, (index) => [`t${index}`, [T - 5000]])), fresh: [T + 1] });
  await tickTopics();
  await tickTopics();
  clock.set(T + 1);
  expect(await tickTopics()).toContain("fresh");
});

test("with more topics than memory holds, each timer fires once, and oldest first within its topic", async () => {
  const { engine, arm } = await start();
  const armed = Object.fromEntries(
    times(260, (index) => [`${index}`.padEnd(120, "."), past(2, T - 9000 + index, 300)]),
  );
  await arm(armed);
  const ticks = [];
  while (ticks.at(-1)?.length !== 0) ticks.push((await engine.tickAndAssign(2)).fires);
  expect(Object.fromEntries(Object.keys(armed).map((topic) => [topic, timesOf(ticks, topic)]))).toEqual(armed);
});

test("only a backlog is scanned, each entry once, and Tick keeps to the oldest", async () => {
  const { engine, store, arm, tick } = await start();
  const scanDue = vi.spyOn(store, "scanDue");
  await arm({ few: past(TICK) });
  await tick();
  await tick();
  expect(scanDue).not.toHaveBeenCalled();
  await arm({ backlog: past(300), other: [T] });
  await tick();
  expect((await engine.tick({ maxBatch: TICK })).fires.map(({ topic }) => topic)).not.toContain("other");
  for (let count = 0; count < 5; count++) await tick();
  const keys = scanDue.mock.settledResults.flatMap(({ value }) => value.entries.map(([key]) => key));
  expect([keys.length > 0, new Set(keys).size]).toEqual([true, keys.length]);
});

test("a tick does not wait for the round of a subscriber that is behind", async () => {
  const { engine, store, arm, tick, drain } = await start();
  await arm({ backlog: past(3) });
  await drain();
  const stream = engine.dispatcher.subscribe({ topics: ["backlog"], maxInFlight: 1 });
  const [first] = await stream.next();
  await arm({ other: [T] });
  await engine.dispatcher.settled();
  // The ack goes through, and the round that it starts is held up.
  const transact = store.transact.bind(store);
  let release = () => {};
  const held = new Promise((resolve) => (release = resolve));
  vi.spyOn(store, "transact")
    .mockImplementationOnce(transact)
    .mockImplementationOnce((work) => held.then(() => transact(work)));
  await engine.fires.ack([{ fireId: first.id }]);
  expect(await tick()).toMatchObject([{ topic: "other" }]);
  release();
});
