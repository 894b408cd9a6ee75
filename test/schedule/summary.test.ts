import { expect, test } from "vitest";
import { summarize } from "../../core/schedule/index.js";

test.each([
  ["* * * * *", "Every minute"],
  ["@hourly", "Every hour"],
  ["@daily", "At 00:00, every day"],
  ["0 9 * * MON-FRI", "At 09:00, Monday through Friday"],
  ["0 9,17 * * 5-7", "At 09:00 and 17:00, Friday through Sunday"],
  ["*/15 9-17 * * *", "Every 15 minutes, from 09:00 to 17:59"],
  ["*/15 9,12 * * *", "Every 15 minutes, from 09:00 to 09:59 and from 12:00 to 12:59"],
  ["*/5 */6 * * *", "Every 5 minutes, during the hours 0, 6, 12 and 18"],
  ["15 */2 * * *", "At 15 minutes past the hour, every 2 hours"],
  ["5/15 * * * *", "At 5, 20, 35, and 50 minutes past the hour"],
  ["*/25 * * * *", "At 0, 25, and 50 minutes past the hour"],
  ["0 1/3 * * *", "At 01:00, 04:00, 07:00, 10:00, 13:00, 16:00, 19:00 and 22:00"],
  ["0 0 * * 1/2", "At 00:00, on Monday, Wednesday and Friday"],
  ["0 0 20/5 SEP/2 *", "At 00:00, on days 20, 25 and 30 of the month, only in September and November"],
  ["0 0 13 * FRI", "At 00:00, on day 13 of the month and also on every Friday"],
  ["0 0 1-31 * MON", "At 00:00, every day"],
  [{ cron: { expression: "0 0 1-31 * MON", dayRule: "full-range" } }, "At 00:00, on Monday"],
  [{ weekly: { daysOfWeek: [0, 6], times: ["10:00"] } }, "At 10:00, on Saturday and Sunday"],
  [{ monthly: { daysOfMonth: [1, 15], times: ["10:00"] } }, "At 10:00, on days 1 and 15 of the month"],
])("%j", (schedule, summary) => {
  expect(summarize(schedule)).toBe(`${summary} (UTC)`);
});

test.each([
  [{ daily: { times: ["18:05", "6:30"] } }, "At 06:30 and 18:05, every day (Asia/Kolkata)"],
  [{ at: { time: "2030-01-01T00:00Z" } }, "Once, on 2030-01-01 at 05:30 (Asia/Kolkata)"],
  [{ every: { interval: "60m" } }, "Every hour"],
  [
    { every: { interval: "90s", anchor: 1000 } },
    "Every 1 minute 30 seconds, from 1970-01-01 at 05:30:01 (Asia/Kolkata)",
  ],
])("%j in a zone", (kind, summary) => {
  expect(summarize({ timezone: "asia/kolkata", ...kind })).toBe(summary);
});
