import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { scheduleOf, toScheduleMessage } from "../../core/messages.js";
import { NeverMatchesError } from "../../core/schedule/cron.js";
import { missedCount, nextFires, parseSchedule, type ScheduleInput, summarize } from "../../core/schedule/index.js";
import { put } from "../support/jobs.js";
import { startServer } from "../support/server.js";

const cron = (dialect: string, expression: string) =>
  parseSchedule({ cron: { expression, dialect: dialect || undefined } });

const vectors: { id: string; schedule: ScheduleInput & object; after: string; next: string[] }[] = readFileSync(
  new URL("../vectors/schedule-forms.jsonl", import.meta.url),
  "utf8",
)
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

test.each(vectors.filter(({ schedule }) => schedule.cron && !schedule.calendar))("vector $id", (vector) => {
  // Through its message, as a server gets it.
  const schedule = scheduleOf(toScheduleMessage(parseSchedule(vector.schedule).json), "schedule");
  expect(nextFires(schedule, vector.after, 5)).toEqual(vector.next.map((time) => new Date(time)));
  expect(missedCount(schedule, { lastRunAt: vector.after, now: vector.next.at(-1) as string })).toBe(
    vector.next.length,
  );
});

test.each([
  ["", "0 17 LW * *", "At 17:00, on the last weekday of the month"],
  ["", "0 17 L-3,1 * *", "At 17:00, on day 1 and the 4th-to-last day of the month"],
  ["", "0 9 31w * *", "At 09:00, on the weekday nearest day 31 of the month"],
  ["", "0 9 * * 7L,fri#2", "At 09:00, on the last Sunday and the second Friday of the month"],
  ["", "0 9 L * MON", "At 09:00, on the last day of the month and also on every Monday"],
  ["quartz", "0 0 12 ? * 6L", "At 12:00, on the last Friday of the month"],
  ["quartz", "0 0 12 ? * L", "At 12:00, on Saturday"],
  ["quartz", "0 0 12 ? * */2", "At 12:00, on Tuesday, Thursday, Saturday and Sunday"],
  [
    "quartz",
    "0 0 22-4/3 ? NOV-JAN SAT-MON",
    "At 01:00, 04:00 and 22:00, on Monday, Saturday and Sunday, only in January, November and December",
  ],
  ["quartz", "/5 * * * * ? *", "Every 5 seconds"],
  [
    "quartz",
    "30 */5 9-17 * * ? 2030/2",
    "At second 30 of every 5th minute, from 09:00 to 17:59, in every 2nd year from 2030 through 2198",
  ],
  ["spring", "0 0 12 ? * 6L", "At 12:00, on the last Saturday of the month"],
  ["spring", "0 0 12 * * */2", "At 12:00, on Sunday, Monday, Wednesday and Friday"],
  ["spring", "0 0 12 * * SUN-TUE", "At 12:00, Sunday through Tuesday"],
  ["spring", "0 0 12 13 * FRI", "At 12:00, on day 13 of the month, but only on Friday"],
  [
    "spring",
    "0 0 12 L * 1,5#5",
    "At 12:00, on the last day of the month, but only on Monday or on the fifth Friday of the month",
  ],
  ["spring", "*/20 0 9 * * *", "At 09:00:00, 09:00:20 and 09:00:40, every day"],
  ["spring", "* 30 2 * * *", "Every second of the minute 02:30, every day"],
  ["spring", "15,45 5-7 * * * *", "At seconds 15 and 45 of minutes 5 through 7 of the hour"],
  ["spring", "@weekly", "At 00:00, on Sunday"],
  ["aws", "0 12 ? * 2 2030-2032", "At 12:00, on Monday, in 2030 through 2032"],
])("%s %j is %j, and is stored as itself", (dialect, expression, summary) => {
  const { json } = cron(dialect, expression);
  expect(summarize(json)).toBe(`${summary} (UTC)`);
  expect(parseSchedule(json).json).toEqual(json);
});

test.each([
  ["0 0 9 * * ?", "quartz", "0 0 9 * * ?"],
  ["0 0 9 ? * mon-fri", "quartz", "0 0 9 ? * MON-FRI"],
  ["0 0 9 ? * 2 2030", "quartz", "0 0 9 ? * 2 2030"],
  ["0 0 9 * * 1", "spring", "0 0 9 * * 1"],
  ["0 0 9 * MAR-6 *", "spring", "0 0 9 * MAR-6 *"],
  ["0 9 ? * 2 *", "aws", "0 9 ? * 2 *"],
  ["cron(0/30 20-2 ? * MON-FRI *)", "aws", "0/30 20-2 ? * MON-FRI *"],
])("%j has one reading, and is stored with the dialect %s", (written, dialect, expression) => {
  expect(parseSchedule(written).json).toEqual(cron(dialect, expression).json);
});

test.each([
  ["", "0 0 12 ? * 6", 'set the dialect. As quartz: "At 12:00, on Friday". As spring: "At 12:00, on Saturday"'],
  ["", "0 0 12 ? * MON-FRI/2", "means different things"],
  ["", "0 9 * * * 2030", "As aws: it needs ? in exactly one"],
  ["", "* * * * * * * *", "has 8 fields"],
  ["", "0 5 * * * /usr/bin/backup --all", 'line of a crontab, as "/usr/bin/backup --all" follows'],
  ["", "0 5 * * * root backup", "line of a crontab"],
  ["vixie", "0 5 * * * backup", "line of a crontab"],
  ["", "@daily backup", "line of a crontab"],
  ["", "0 5 * * * Europe/Amsterdm", '"Europe/Amsterdm" as its zone'],
  ["", "0 5 * * * PST", '"PST" as its zone'],
  ["", "TZ=Asia/Tokyo 0 5 * * * Europe/Berlin", "two zones"],
  ["", "0 0 * * L", "L needs a weekday"],
  ["", "0 0 L-31 * *", "use L-1 to L-30"],
  ["", "0 0 32W * *", "out of range"],
  ["", "0 0 * * FRI#6", "use #1 to #5"],
  ["", "@every", "has no interval"],
  ["", "@every 0s", "interval of zero"],
  ["", "@every 90", "has no unit"],
  ["", "rate(5 seconds)", "minutes, hours or days"],
  ["", "cron(0 16 * * 1-5)", "has 5 fields; use AWS's six"],
  ["", "cron(0 16 * * ? *", "closing bracket"],
  ["vixie", "0 0 L * *", "has no L, W or #"],
  ["vixie", "@every 5m", "leave the dialect out"],
  ["quartz", "0 9 * * *", "has 5 fields"],
  ["quartz", "0 0 9 * * *", "needs ? in exactly one"],
  ["quartz", "0 0 9 ? * ?", "needs ? in exactly one"],
  ["quartz", "0 0 9 ? * 0", "use 1 to 7"],
  ["quartz", "0 0/60 * * * ?", "no step above 59"],
  ["quartz", "0 0 9 1 JAN/3 ?", "a name beside a number or a step"],
  ["quartz", "0 0 9 ? * 2#1,6#3", "in a list of weekdays"],
  ["quartz", "0 0 9 1,15W * ?", "in a list of dates"],
  ["quartz", "0 0 9 31W * ?", "erratic in a month of 28 days"],
  ["quartz", "0 0 9 L-30 4 ?", "erratic in a month of 30 days"],
  ["quartz", "0 0 9 * * ? 2031-2030", "reversed"],
  ["quartz", "@daily", "has none"],
  ["quartz", "cron(0 9 * * ? *)", "as for AWS"],
  ["spring", "0 0 22-2 * * *", "reversed"],
  ["spring", "0 0 9 ?/2 * *", "the whole field"],
  ["spring", "0 0 9 L-2W * *", "W after L-N"],
  ["spring", "0 0 9 31W 1 *", "erratic in a month of 31 days"],
  ["aws", "0 9 ? * 2/2 *", "a step in its day of week"],
  ["aws", "0 9 * * ? 2200", "use 1970 to 2199"],
])("%s %j is refused: %s", (dialect, expression, cause) => {
  expect(() => cron(dialect, expression)).toThrow(cause);
  expect(() => cron(dialect, expression)).toThrow(expect.objectContaining({ field: "cron.expression" }));
});

test.each([
  ["", "0 0 L-29 2 *"],
  ["", "0 0 30W 2 *"],
  ["", "0 0 0 30 2 ?"],
  ["quartz", "0 0 0 29 2 ? 2029-2031"],
  ["quartz", "0 0 0 ? 2 MON#5 2017-2043"],
  ["spring", "0 0 0 LW * SAT"],
  ["spring", "0 0 0 8-31 * MON#1"],
])("%s %j never matches", (dialect, expression) => {
  expect(() => cron(dialect, expression)).toThrow(NeverMatchesError);
});

test.each([
  "CRON_TZ=Asia/Tokyo 0 9 * * *",
  'TZ="asia/tokyo"\n0 9 * * *',
  "0 9 * * * Asia/Tokyo",
  "0 9 * * * TZ=Asia/Tokyo",
])("the zone of %j becomes the schedule's", (expression) => {
  const { json } = parseSchedule({ timezone: "Asia/Tokyo", cron: { expression: "0 9 * * *" } });
  for (const timezone of [undefined, "", "Asia/Tokyo"]) {
    expect(parseSchedule({ timezone, cron: { expression } }).json).toEqual(json);
  }
  expect(parseSchedule({ timezone: "Japan", cron: { expression } }).json.timezone).toBe("Japan");
  expect(() => parseSchedule({ timezone: "UTC", cron: { expression } })).toThrow(
    'timezone: "UTC" differs from Asia/Tokyo',
  );
});

test.each([
  ["@every 1m30s", "90s"],
  ["rate(5 minutes)", "300s"],
  ["rate(1 day)", "86400s"],
])("%j is an every schedule", (expression, interval) => {
  expect(parseSchedule(expression).json).toEqual({ timezone: "UTC", every: { interval } });
});

test("a day rule does not go with a dialect that the fields imply", () => {
  expect(() => parseSchedule({ cron: { expression: "0 0 9 * * ?", dayRule: "full-range" } })).toThrow("cron.dayRule");
});

test("a star for the year has no end, and a century of seconds is counted", () => {
  expect(cron("aws", "0 0 1 1 ? *").nextAfter(Date.UTC(2500, 5))).toBe(Date.UTC(2501, 0));
  const [afterMs, lastMs] = [Date.UTC(2000, 0), Date.UTC(2100, 0)];
  const everySecond = parseSchedule("* * * * * * America/New_York");
  expect(everySecond.between(afterMs, lastMs)).toEqual({ count: (lastMs - afterMs) / 1000, lastMs });
});

test("a job with seconds and a year catches up once, and ends with its year", async () => {
  const server = await startServer();
  const job = await put(server, { id: "countdown", schedule: { cron: { expression: "*/10 59 23 31 12 ? 2190" } } });
  expect(Date.parse(job.nextFireAt)).toBe(Date.parse("2190-12-31T23:59:00Z"));
  const { fired } = await server.tick(Date.parse("2191-01-02T00:00:00Z"));
  expect(fired).toMatchObject([{ job: { missedCount: "5" } }]);
  await server.ack(fired);
  expect((await server.call("GetJob", { id: "countdown" })).job.nextFireAt).toBeUndefined();
});

test.each([
  ["quartz", "0 0 0/1 * * ?", 25],
  ["spring", "0 0 0/1 * * *", 25],
  ["aws", "0 0/1 * * ? *", 25],
  ["quartz", "0 0/30 1 * * ?", 2],
  ["", "0 0/1 * * *", 24],
])("on a day of 25 hours, %s %s fires %i times", (dialect, expression, count) => {
  const schedule = { ...cron(dialect, expression).json, timezone: "America/New_York" };
  expect(missedCount(schedule, { lastRunAt: "2030-11-03T03:59:00Z", now: "2030-11-04T04:59:00Z" })).toBe(count);
});

test("the at() of AWS is pointed to an at schedule", () => {
  expect(() => parseSchedule("at(2030-11-20T13:00:00)")).toThrow("use an at schedule");
});
