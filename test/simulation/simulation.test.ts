import { expect, test } from "vitest";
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
  ]) {
    expect(stored.includes(`: ${outcome} attempt`), outcome).toBe(true);
  }
  expect(steps.some(({ events }) => events.some(({ answered }) => answered === false))).toBe(true);
  const ticks = steps.flatMap(({ events }) => events).filter(({ kind }) => kind === "tick");
  expect(ticks.some(({ fires }) => fires.some(({ holder }) => holder))).toBe(true);
});

test("a seed replays the same run, alone or beside others", async () => {
  const beside = [];
  await runSeeds(101, 3, (simulation) => beside.push(traceOf(simulation)));
  const alone = new Simulation(102);
  await alone.run();
  expect(new Set(beside).size).toBe(3);
  expect(beside).toContain(traceOf(alone));
});

test("a subscriber may leave after an ack and a deal of one fire that both landed unanswered", async () => {
  const simulation = new Simulation(57639619);
  await simulation.run();
  expect(traceOf(simulation)).toContain("deal (on disk, not answered) 00371b5f91dec0…02");
});

test("a fire that returns to its holder by an unanswered deal still takes up its room", async () => {
  const simulation = new Simulation(66285232);
  await simulation.run();
  expect(traceOf(simulation)).toContain("deal (on disk, not answered)");
});
