import { readFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { nextFire, tickOnce } from "../../core/schedule/index.js";

const T = Date.parse("2030-01-01T00:00:00Z");
const MINUTE = 60_000;
const row = (id, more = {}) => ({ id, schedule: { every: { interval: "10m" } }, nextFireAt: T, ...more });
const failOn = (id) => (failing) => {
  if (failing.id === id) throw new Error(`no ${id}`);
};
const hooksFor = (rows, more = {}) => ({
  loadDue: vi.fn(() => rows),
  enqueueFire: vi.fn(),
  persistNextFire: vi.fn(),
  logError: vi.fn(),
  ...more,
});

test("awaits each hook, and enqueues a row before it persists it", async () => {
  const events = [];
  const slow = (name) => async (given) => {
    events.push(`${name} ${given.id}`);
    await nextTurn();
    events.push("done");
  };
  const hooks = {
    loadDue: async () => [row("a"), row(2)],
    enqueueFire: slow("enqueue"),
    persistNextFire: slow("persist"),
  };
  expect(await tickOnce(new Date(T), hooks)).toEqual({ firedIds: ["a", 2], skippedIds: [] });
  expect(events.join()).toBe("enqueue a,done,persist a,done,enqueue 2,done,persist 2,done");
});

test.each([
  ["an interval keeps its phase", { every: { interval: "10m" } }, 3, new Date(T + 40 * MINUTE)],
  ["JSON text", '{"every": {"interval": "35m"}}', 1, new Date(T + 70 * MINUTE)],
  ["a cron expression", "0 * * * *", 0, new Date(T + 60 * MINUTE)],
  ["a one-off ends", { at: { time: T } }, 0, null],
])("a late row fires once: %s", async (_, schedule, missedCount, next) => {
  const late = row("a", { schedule, owner: "ops" });
  const hooks = hooksFor([late]);
  await tickOnce(T + 35 * MINUTE, hooks);
  expect(hooks.enqueueFire.mock.calls).toEqual([[late, { scheduledAt: new Date(T), missedCount }]]);
  expect(hooks.persistNextFire.mock.calls).toEqual([[late, next]]);
});

test("a failure affects only its row, even if the log fails too", async () => {
  const rows = [
    row("time", { nextFireAt: "soon" }),
    row("text", { schedule: "{" }),
    row("enqueue"),
    row("persist"),
    row("ok"),
  ];
  const hooks = hooksFor(rows, {
    enqueueFire: vi.fn(failOn("enqueue")),
    persistNextFire: vi.fn(async (given) => failOn("persist")(given)),
    logError: vi.fn().mockRejectedValue(new Error("no log")),
  });
  expect(await tickOnce(T, hooks)).toEqual({ firedIds: ["ok"], skippedIds: ["time", "text", "enqueue", "persist"] });
  expect(hooks.enqueueFire.mock.calls.map(([{ id }]) => id)).toEqual(["enqueue", "persist", "ok"]);
  expect(hooks.persistNextFire.mock.calls.map(([{ id }]) => id)).toEqual(["persist", "ok"]);
  expect(hooks.logError.mock.calls.map(([error, { id }]) => [id, error.field ?? error.message])).toEqual([
    ["time", "nextFireAt"],
    ["text", "schedule"],
    ["enqueue", "no enqueue"],
    ["persist", "no persist"],
  ]);
});

test("of whatever the loader returns, it takes the oldest 100 due rows, once each", async () => {
  const due = Array.from({ length: 150 }, (_, id) => row(id, { nextFireAt: T - id }));
  const hooks = hooksFor([row("early", { nextFireAt: T + 1 }), row("ended", { nextFireAt: null }), ...due, ...due]);
  const oldestFirst = due.map(({ id }) => id).reverse();
  expect(await tickOnce(T, hooks)).toEqual({ firedIds: oldestFirst.slice(0, 100), skippedIds: [] });
  expect(hooks.loadDue.mock.calls).toEqual([[new Date(T), 100]]);
  expect(await tickOnce(T, { ...hooks, maxBatch: 500 })).toEqual({ firedIds: oldestFirst, skippedIds: [] });
});

test.each([0, -1, 1.5, Number.NaN, Number.POSITIVE_INFINITY, "5", null])(
  "maxBatch %s runs no hook",
  async (maxBatch) => {
    const hooks = hooksFor([row("a")], { maxBatch });
    await expect(tickOnce(T, hooks)).rejects.toMatchObject({ name: "ScheduleError", field: "maxBatch" });
    expect(hooks.loadDue).not.toHaveBeenCalled();
  },
);

test("a missing hook, a failing loader and one that returns no rows reject", async () => {
  await expect(tickOnce(T, hooksFor([], { persistNextFire: undefined }))).rejects.toThrow(/^persistNextFire: /);
  await expect(tickOnce(T, hooksFor([], { loadDue: () => Promise.reject(new Error("down")) }))).rejects.toThrow("down");
  await expect(tickOnce(T, hooksFor({ rows: [] }))).rejects.toThrow("return an array of rows");
});

test("each schedule on the migration page has a next fire", () => {
  const page = readFileSync(new URL("../../docs/migrating-schedules.md", import.meta.url), "utf8");
  const schedules = Array.from(page.matchAll(/\| `(\{.*\})` \|/g), ([, text]) => text);
  expect(schedules.filter((text) => nextFire(text, T))).toHaveLength(10);
});
