import { describe, expect, test } from "vitest";
import { runSeeds, traceOf } from "./seeds.js";
import { Simulation } from "./simulation.js";

test("the engine keeps its promises through random work and faults", async () => {
  const steps = [];
  await runSeeds(1, 24, ({ trace }) => steps.push(...trace));

  // A run in which nothing happens would pass too.
  const stored = [...new Set(steps.flatMap((step) => step.stored))].join("\n");
  for (const outcome of [
    "delivered",
    "done",
    "failed",
    "rate-limited",
    "late",
    "overlap",
    "job-deleted",
    "paused",
    "rescheduled",
    "replaced",
  ]) {
    expect(stored.includes(`: ${outcome} attempt`), outcome).toBe(true);
  }
  expect(steps.some(({ events }) => events.some(({ answered }) => answered === false))).toBe(true);
  expect(steps.some(({ events }) => events.some(({ kind, replica }) => kind === "round" && replica > 0))).toBe(true);
  const ticks = steps.flatMap(({ events }) => events).filter(({ kind }) => kind === "tick");
  expect(ticks.some(({ fires }) => fires.some(({ holder }) => holder))).toBe(true);
});

test("backfills keep their promises too", async () => {
  const stored = new Set();
  for (const seed of [1003, 1007, 1008]) {
    await runSeeds(seed, 1, ({ trace }) => {
      for (const line of trace.flatMap((step) => step.stored)) stored.add(line);
    });
  }
  for (const state of ["running", "completed", "cancelled"])
    expect([...stored].join("\n")).toMatch(new RegExp(`^backfill \\w+ ${state}: [1-9]`, "m"));
});

test("recoveries in bulk keep their promises", async () => {
  const steps = [];
  for (const seed of [1002, 1006, 1010]) await runSeeds(seed, 1, ({ trace }) => steps.push(...trace));
  const recovered = steps.flatMap(({ events }) =>
    events.flatMap(({ kind, fires }) => (kind === "recoverSlice" ? fires : [])),
  );
  expect(recovered.some(({ skipReason }) => skipReason === "discarded")).toBe(true);
  expect(recovered.some(({ wakeAtMs }) => wakeAtMs !== undefined)).toBe(true);
});

test("recoveries in bulk, backfills and topics' controls hold together on several replicas", async () => {
  const steps = [];
  for (const seed of [1011, 1029]) await runSeeds(seed, 1, ({ trace }) => steps.push(...trace));
  const events = steps.flatMap((step) => step.events);
  expect(events.some(({ kind, replica }) => kind === "recoverSlice" && replica > 0)).toBe(true);
  expect(events.map(({ call }) => call?.name)).toEqual(expect.arrayContaining(["backfill", "pauseTopic"]));
});

test("large Arms stay whole through faults, ticks and replicas", async () => {
  const steps = [];
  for (const seed of [1013, 1015, 1018, 1020]) await runSeeds(seed, 1, ({ trace }) => steps.push(...trace));
  const events = steps.flatMap((step) => step.events);
  expect(events.some(({ isSwitch, call }) => isSwitch && !("answer" in call))).toBe(true);
  expect(events.some(({ kind, isAmidArm }) => kind === "tick" && isAmidArm)).toBe(true);
});

test("pauses and limits of topics hold too", async () => {
  const actions = [];
  for (const seed of [1000, 1001, 1005]) {
    await runSeeds(seed, 1, ({ trace }) => actions.push(...trace.flatMap((step) => step.actions ?? [])));
  }
  expect(actions.some(({ name }) => name === "pauseTopic")).toBe(true);
  expect(actions.some(({ maxInFlight }) => maxInFlight > 0)).toBe(true);
  expect(actions.some(({ rate }) => rate?.count > 0)).toBe(true);
});

test("a seed replays the same run, alone or beside others", async () => {
  const beside = [];
  await runSeeds(101, 3, (simulation) => beside.push(traceOf(simulation)));
  const alone = new Simulation(102);
  await alone.run();
  expect(new Set(beside).size).toBe(3);
  expect(beside).toContain(traceOf(alone));
});

describe("after a hand-back and a new delivery of one fire that both landed unanswered", () => {
  const arm = (id, ttlSeconds) => ({
    name: "arm",
    part: "deadlines",
    bundles: [{ source: "s", claims: [{ id, ttlSeconds }] }],
  });
  const step =
    (...actions) =>
    () => ({ actions });
  const tick = step({ name: "tick", maxBatch: 100 });

  async function run(...lastSteps) {
    const simulation = new Simulation(0);
    await simulation.run([
      step(
        { name: "subscribe", stream: "x", options: { topics: [], maxInFlight: 2, ackTimeoutMs: 60_000 } },
        arm("a", 0),
      ),
      tick,
      // While the first write is on its way, the other two form the group that fails.
      ({ deliveries }) => ({
        actions: [
          arm("later", 500),
          { name: "ack", part: "fires", acks: [{ ...deliveries[0], retryAfterMs: 0 }], delay: 200 },
          { name: "poll", delay: 400 },
        ],
        latency: 2000,
        fault: { kind: "failure", afterWrites: 1, lands: true },
      }),
      ...lastSteps,
    ]);
    expect(traceOf(simulation)).toMatch(/ack \(on disk, not answered\).*\n.*round \(on disk, not answered\)/);
    return simulation.trace[2 + lastSteps.length].stored.join("\n");
  }

  test("its subscriber may leave", async () => {
    expect(await run(step({ name: "leave", stream: "x" }))).toMatch(/of s\/a .*: waiting attempt 1/);
  });

  test("it still takes up its holder's room", async () => {
    expect(await run(step(arm("b", 0), arm("c", 0)), tick)).toContain("counts of deadlines: 1 waiting, 2 delivered");
  });
});
