import { expect, test } from "vitest";
import { noChanges } from "../../server/engine/store.js";
import { brief, DAY, HOUR, hoursOf, put } from "../support/jobs.js";
import { iso, startServer, T } from "../support/server.js";

// T is the start of Tuesday, 1 January 2030.
const WEEKEND = { closedDaysOfWeek: [6, 7] };

test("a stored calendar survives a restart, and its closed days are not counted as missed", async () => {
  const before = await startServer();
  const schedule = { every: { interval: "25200s" }, calendar: { ...WEEKEND, closedDates: ["2030-01-02"] } };
  const job = await put(before, { id: "poll", schedule });
  const server = await before.restart(T + HOUR);
  expect((await server.call("GetJob", { id: "poll" })).job.schedule).toEqual(job.schedule);
  // Hours 7, 14 and 21, then 49 to 91, and 147 on Monday.
  expect(brief((await server.tick(T + 150 * HOUR)).fired).map(([, missed]) => missed)).toEqual([10]);
  expect(hoursOf((await server.call("GetJob", { id: "poll" })).job.nextFireAt)).toBe(154);
});

test("closing the day of an interval's next fire, or changing its zone, moves that fire", async () => {
  const server = await startServer();
  const every = { interval: "604800s", anchor: iso(T + 20 * HOUR) };
  const nextHour = async (more) => hoursOf((await put(server, { id: "pay", schedule: { every, ...more } })).nextFireAt);
  const calendar = { closedDates: ["2030-01-01"], roll: "ROLL_NEXT" };
  expect(await nextHour({})).toBe(20);
  expect(await nextHour({ calendar })).toBe(44);
  expect(await nextHour({ calendar, timezone: "Asia/Tokyo" })).toBe(20);
});

test("a rolled interval that was planned under other zone rules fires once", async () => {
  const before = await startServer();
  const every = { interval: "604800s", anchor: iso(T + 4 * DAY + 9 * HOUR) };
  await put(before, { id: "pay", schedule: { every, calendar: { ...WEEKEND, roll: "ROLL_NEXT" } } });
  const mondayMs = T + 6 * DAY + 9 * HOUR;
  await before.engine.transactor.store.transact(async (transaction) => {
    const [job] = await transaction.lockJobs(["pay"]);
    const after = { ...job, nextFireAtMs: mondayMs - HOUR, dueAtMs: mondayMs - HOUR };
    return { ...noChanges(), jobs: [{ before: job, after }] };
  });
  const server = await before.restart(T + DAY);
  expect((await server.tick(mondayMs - HOUR)).fired ?? []).toEqual([]);
  expect(brief((await server.tick(mondayMs)).fired)).toEqual([[hoursOf(iso(mondayMs)), 0]]);
});
