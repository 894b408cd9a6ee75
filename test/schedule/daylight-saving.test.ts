import { expect, test } from "vitest";
import { nextFire, nextFires, parseSchedule } from "../../core/schedule/index.js";

const NEW_YORK = "America/New_York";

// biome-ignore format: a table, with instants in UTC
const CASES = [
  ["a fixed time in a gap fires as it ends", NEW_YORK, "30 2 * * *", "2025-03-09T00:00", ["2025-03-09T07:00", "2025-03-10T06:30"]],
  ["fixed times in a gap and at its end make one fire", NEW_YORK, "0,30 2,3 * * *", "2025-03-09T00:00", ["2025-03-09T07:00", "2025-03-09T07:30"]],
  ["asked a millisecond before a gap", NEW_YORK, "30 2 * * *", "2025-03-09T06:59:59.999", ["2025-03-09T07:00"]],
  ["asked as a gap ends", NEW_YORK, "30 2 * * *", "2025-03-09T07:00", ["2025-03-10T06:30"]],
  ["a wildcard passes over a gap", NEW_YORK, "*/30 2 * * *", "2025-03-09T00:00", ["2025-03-10T06:00"]],
  ["a yearly wildcard that is all in a gap waits a year", NEW_YORK, "* 2 9 3 *", "2025-01-01T00:00", ["2026-03-09T06:00"]],
  ["a fixed time fires on the first pass", NEW_YORK, "30 1 * * *", "2025-11-02T00:00", ["2025-11-02T05:30", "2025-11-03T06:30"]],
  ["asked in the second pass", NEW_YORK, "30 1 * * *", "2025-11-02T06:00", ["2025-11-03T06:30"]],
  ["a yearly wildcard fires on both passes", NEW_YORK, "*/59 1 2 11 *", "2025-11-02T05:30", ["2025-11-02T05:59", "2025-11-02T06:00", "2025-11-02T06:59", "2026-11-02T06:00"]],
  ["a half-hour gap", "Australia/Lord_Howe", "15 2 * * *", "2025-10-04T00:00", ["2025-10-04T15:30", "2025-10-05T15:15"]],
  ["a missing midnight", "America/Havana", "0 0 * * *", "2025-03-08T12:00", ["2025-03-09T05:00", "2025-03-10T04:00"]],
  ["a repeated midnight", "America/Havana", "0 0 * * *", "2025-11-01T12:00", ["2025-11-02T04:00", "2025-11-03T05:00"]],
  ["a skipped day", "Pacific/Apia", "0 9 * * FRI", "2011-12-29T00:00", ["2011-12-30T10:00", "2012-01-05T19:00"]],
  ["an offset with seconds", "Africa/Monrovia", "0 0 * * *", "1972-01-05T12:00", ["1972-01-06T00:44:30", "1972-01-07T00:44:30", "1972-01-08T00:00"]],
  ["a repeated hour before Ramadan", "Africa/Casablanca", "30 2 * * *", "2025-02-23T00:00", ["2025-02-23T01:30", "2025-02-24T02:30"]],
  ["a summer of one week", "America/Recife", "0 12 7,10,16 10 *", "2000-10-01T00:00", ["2000-10-07T15:00", "2000-10-10T14:00", "2000-10-16T15:00"]],
  ["a local day in 1969", NEW_YORK, "0 20 31 12 *", "1970-01-01T00:00", ["1970-01-01T01:00"]],
  ["a local day in 10000", "Asia/Tokyo", "@yearly", "9999-06-01T00:00", ["9999-12-31T15:00"]],
];

test.each(CASES)("%s", (_name, timezone, expression, after, fires) => {
  const schedule = parseSchedule({ timezone, cron: { expression } });
  const expected = fires.map((fire) => new Date(`${fire}Z`));
  const lastMs = expected.at(-1).getTime();
  expect(nextFires(schedule, `${after}Z`, fires.length)).toEqual(expected);
  expect(schedule.between(Date.parse(`${after}Z`), lastMs)).toEqual({ count: fires.length, lastMs });
});

test.each([
  { daily: { times: ["02:30"] } },
  { weekly: { daysOfWeek: ["sun"], times: ["02:30"] } },
  { monthly: { daysOfMonth: [9], times: ["02:30"] } },
])("%j is a fixed time", (kind) => {
  expect(nextFire({ timezone: NEW_YORK, ...kind }, "2025-03-09T00:00Z")).toEqual(new Date("2025-03-09T07:00Z"));
});

test("an interval is real time", () => {
  const schedule = { timezone: NEW_YORK, every: { interval: "1d" } };
  expect(nextFire(schedule, "2025-03-08T12:00-05:00")).toEqual(new Date("2025-03-09T13:00-04:00"));
});

// Chisinau changes its clocks at midnight UTC, which in some years is the edge of a cached period.
test.each(["Europe/Berlin", "Europe/Chisinau"])("02:30 in %s comes once a day for a century", (timezone) => {
  const schedule = parseSchedule({ timezone, daily: { times: ["02:30"] } });
  expect(schedule.between(Date.UTC(2000, 0), Date.UTC(2100, 0)).count).toBe(36_525);
});
