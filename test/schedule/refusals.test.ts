import { expect, test } from "vitest";
import { missedCount, nextFire, nextFires, parseSchedule, ScheduleError } from "../../core/schedule/index.js";

function expectRefusal(call, field, cause) {
  expect(call).toThrow(ScheduleError);
  expect(call).toThrow(expect.objectContaining({ field, message: expect.stringContaining(`${field}: `) }));
  expect(call).toThrow(cause);
}

test.each([
  ["", "is empty"],
  ["* * * *", "has 4 fields"],
  ["@reboot", "a start-up is not a time"],
  ["@fortnightly", "not a known macro"],
  ["0 22-2 * * *", "reversed; put the smaller value first, or wrap around as in 22-23,0-2"],
  ["*/0 * * * *", "a step of 0"],
  ["0 0 30 2 *", "never matches"],
  ["0 24 * * *", '"24" as its hour, which is out of range; use 0 to 23'],
  ["0 0 * MON *", "unknown name; use 1 to 12 or JAN to DEC"],
  ["? * * * *", "only in a day field"],
  ["1,,2 * * * *", "a list item is empty"],
  ["1.5 * * * *", "cannot be read"],
  ["é".repeat(513), "1,024 bytes"],
])("cron %j: %s", (expression, cause) => {
  expectRefusal(() => parseSchedule(expression), "cron.expression", cause);
});

test("an expression may have 1,024 bytes and no more", () => {
  expect(parseSchedule("* * * * *".padEnd(1024)).json.cron.expression).toBe("* * * * *");
  expectRefusal(() => parseSchedule("* * * * *".padEnd(1025)), "cron.expression", "1,024 bytes");
});

test.each(["local", "system", "UTC+3", "+02:00", "-0500", "Z", "IST", "PST", "SystemV/AST4", "Europe/Atlantis", 2])(
  "zone %j",
  (timezone) => {
    expectRefusal(() => parseSchedule({ timezone, at: { time: 0 } }), "timezone", "is not an IANA time zone");
  },
);

test.each([
  [null, "schedule", "give an object"],
  ['{"cron": ', "schedule", "not valid JSON"],
  [{ timezone: "UTC" }, "schedule", "has no kind"],
  [{ at: { time: 0 }, every: { interval: 1 } }, "schedule", "more than one kind (at, every)"],
  [{ timeZone: "UTC" }, "timeZone", "unknown key"],
  [{ "\u001b[2J": 1 }, "schedule", '"\\u001b[2J" is an unknown key'],
  [{ cron: "* * * * *" }, "cron", "give an object with expression"],
  [{ cron: { expression: 5 } }, "cron.expression", "is not text"],
  [{ cron: { expression: "@daily", dayRule: "both" } }, "cron.dayRule", "not a day rule"],
  [{ cron: { dayRule: 1, day_rule: 2 } }, "cron", "two spellings"],
  [{ at: {} }, "at.time", "is missing"],
  [{ at: { time: "2030-01-01T09:00:00" } }, "at.time", "has no zone"],
  [{ every: {} }, "every.interval", "is missing"],
  [{ every: { interval: "0s" } }, "every.interval", "is zero"],
  [{ every: { interval: "0.0005s" } }, "every.interval", "finer than a millisecond"],
  [{ every: { interval: "1s", anchor: -1 } }, "every.anchor", "1970 to 9999"],
  [{ daily: {} }, "daily.times", "is empty"],
  [{ daily: { times: "09:00" } }, "daily.times", "is not a list"],
  [{ daily: { times: [{}, { hour: 24 }] } }, "daily.times[1].hour", "from 0 to 23"],
  [{ daily: { times: ["09:60"] } }, "daily.times[0].minute", "from 0 to 59"],
  [{ daily: { times: ["9pm"] } }, "daily.times[0]", "not a time of day"],
  [{ daily: { times: [{ second: 1 }] } }, "daily.times[0].second", "unknown key"],
  [{ weekly: { times: [{}] } }, "weekly.daysOfWeek", "is empty"],
  [{ weekly: { daysOfWeek: [8], times: [{}] } }, "weekly.daysOfWeek[0]", "from 0 to 7"],
  [{ weekly: { daysOfWeek: ["S"], times: [{}] } }, "weekly.daysOfWeek[0]", "not a day of the week"],
  [{ monthly: { daysOfMonth: [1, 0], times: [{}] } }, "monthly.daysOfMonth[1]", "from 1 to 31"],
])("%j: %s", (input, field, cause) => {
  expectRefusal(() => parseSchedule(input), field, cause);
});

test("arguments", () => {
  const missed = (history) => () => missedCount("@daily", history);
  expectRefusal(() => nextFire("@daily", "soon"), "after", "not a date and time");
  for (const count of [0, 1001, 1.5]) expectRefusal(() => nextFires("@daily", 0, count), "count", "from 1 to 1000");
  expectRefusal(missed({ lastRunAt: 0 }), "now", "is missing");
  expectRefusal(missed({ now: 0 }), "lastRunAt", "and so is createdAt");
  expectRefusal(missed({ createdAt: 0, now: 0, enabled: "no" }), "enabled", "true or false");
  expectRefusal(missed({ createdAt: 0, lastRun: 0, now: 0 }), "history.lastRun", "unknown key");
  expectRefusal(missed({ createdAt: 0, now: "2070-01-01T00:00:00.001Z" }), "createdAt", "100 years");
});
