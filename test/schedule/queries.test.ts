import { expect, test } from "vitest";
import * as library from "../../core/schedule/index.js";
import { missedRuns } from "../../core/schedule/missed.js";

const { isOverdue, missedCount, nextFire, nextFires, parseSchedule } = library;
const AFTER = "2026-01-31T12:00Z";

test("the export holds only what is documented", () => {
  expect(Object.keys(library).sort().join(" ")).toBe(
    "ScheduleError isOverdue missedCount nextFire nextFires parseSchedule setZoneData summarize tickOnce zoneDataVersion",
  );
});

test.each([
  [{ at: { time: "2026-02-01T00:00Z" } }, ["2026-02-01T00:00Z"]],
  [{ at: { time: AFTER } }, []],
  [{ every: { interval: "90s" } }, ["2026-01-31T12:01:30Z", "2026-01-31T12:03Z"]],
  [{ every: { interval: "7m", anchor: "2026-01-31T11:50Z" } }, ["2026-01-31T12:04Z", "2026-01-31T12:11Z"]],
  [{ every: { interval: "1m", anchor: "2027-01-01T00:00Z" } }, ["2027-01-01T00:00Z", "2027-01-01T00:01Z"]],
  [{ daily: { times: ["18:05", "06:30"] } }, ["2026-01-31T18:05Z", "2026-02-01T06:30Z"]],
  [{ weekly: { daysOfWeek: [6, 7], times: ["12:00"] } }, ["2026-02-01T12:00Z", "2026-02-07T12:00Z"]],
  [{ monthly: { daysOfMonth: [31], times: ["12:00"] } }, ["2026-03-31T12:00Z", "2026-05-31T12:00Z"]],
  ["0 0 * * SAT-SUN", ["2026-02-01T00:00Z", "2026-02-07T00:00Z"]],
  ["0 0 * * SUN-SUN", ["2026-02-01T00:00Z", "2026-02-08T00:00Z"]],
  ["0 0 * * 7/3", ["2026-02-01T00:00Z", "2026-02-04T00:00Z"]],
  ["0 0 * JUL WED", ["2026-07-01T00:00Z", "2026-07-08T00:00Z"]],
])("next fires of %j", (schedule, expected) => {
  expect(nextFires(schedule, AFTER, 2)).toEqual(expected.map((time) => new Date(time)));
});

test("2100 is not a leap year", () => {
  expect(nextFire("0 0 29 2 *", "2096-03-01T00:00Z")).toEqual(new Date("2104-02-29T00:00Z"));
});

test("a finer `after` rounds down, so the fire just ahead is not lost", () => {
  expect(nextFire("@hourly", "2026-01-31T11:59:59.9999Z")).toEqual(new Date(AFTER));
});

test.each([
  "* * * * *",
  { every: { interval: "1m" } },
  { timezone: "Pacific/Auckland", cron: { expression: "* * * * *" } },
])("%j ends with the year 9999", (schedule) => {
  const afterMs = Date.parse("9999-12-31T23:58Z");
  expect(nextFires(schedule, afterMs, 1000)).toEqual([new Date("9999-12-31T23:59Z")]);
  expect(parseSchedule(schedule).between(afterMs, Infinity)).toEqual({ count: 1, lastMs: afterMs + 60_000 });
});

const every = { every: { interval: 10 } };
const once = { at: { time: 50 } };

test.each([
  ["an interval keeps its phase", every, { createdAtMs: 3, nowMs: 35 }, [3, 33, 43]],
  ["the last run comes before the creation", every, { createdAtMs: 3, lastRunAtMs: 28, nowMs: 35 }, [0, undefined, 38]],
  ["an origin in the future", every, { lastRunAtMs: 90, nowMs: 35 }, [0, undefined, 100]],
  ["an anchor sets the phase", { every: { interval: 10, anchor: 20 } }, { createdAtMs: 3, nowMs: 30 }, [2, 30, 40]],
  ["disabled", every, { createdAtMs: 3, nowMs: 35, enabled: false }, [0, undefined, undefined]],
  ["a one-shot to come", once, { nowMs: 49 }, [0, undefined, 50]],
  ["a one-shot that is due", once, { nowMs: 50 }, [1, 50, undefined]],
  ["a one-shot created late", once, { createdAtMs: 60, nowMs: 70 }, [1, 50, undefined]],
  ["a one-shot that ran", once, { lastRunAtMs: 40, nowMs: 70 }, [0, undefined, undefined]],
])("missed runs: %s", (_name, input, history, [count, lastMissedAtMs, nextFireAtMs]) => {
  expect(missedRuns(parseSchedule(input), history)).toEqual({ count, lastMissedAtMs, nextFireAtMs });
});

test("a count has no cap", () => {
  const century = { createdAt: "2000-01-01T00:00Z", now: "2100-01-01T00:00Z" };
  expect(missedCount({ every: { interval: 1 } }, century)).toBe(36_525 * 86_400_000);
  expect(missedCount("* * * * *", century)).toBe(36_525 * 1440);
  expect(isOverdue("* * * * *", { ...century, enabled: false })).toBe(false);
});
