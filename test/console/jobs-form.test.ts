import { fromJson, toJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { JobSchema } from "../../gen/tocsin/v1/job_pb.js";
import { errorsOf } from "../../ui/react/jobs/field-errors.js";
import { blankForm, formOf } from "../../ui/react/jobs/job-form.js";
import { readForm } from "../../ui/react/jobs/read-form.js";
import { startServer } from "../support/server.js";

const typed = (fields) => readForm({ ...blankForm("America/New_York"), id: "report", ...fields });
const times = [{ hour: 6, minute: 5 }, { hour: 23 }];
const timezone = "America/New_York";

test("saving a job as it was opened changes nothing", async () => {
  const server = await startServer();
  const schedules = [
    { cron: { expression: "@daily" } },
    { timezone, cron: { expression: "0 0 */2 * mon", dialect: "CRON_DIALECT_VIXIE" } },
    { timezone, cron: { expression: "0 0 1-31 * mon", dayRule: "DAY_RULE_FULL_RANGE" } },
    { timezone, at: { time: "2030-11-03T05:30:00Z" } },
    { timezone, at: { time: "2030-11-03T06:30:00.250Z" } },
    { timezone: "Pacific/Kiritimati", at: { time: "9999-12-31T23:59:59.999Z" } },
    { every: { interval: "90061.001s" } },
    { timezone, every: { interval: "0.1s", anchor: "1970-01-01T00:00:00Z" } },
    { timezone: "Asia/Calcutta", daily: { times } },
    { timezone, weekly: { daysOfWeek: [7, 3], times } },
    { timezone, monthly: { daysOfMonth: [31, 1], times } },
    { timezone, cron: { expression: "15 0 9 ? * 6L 2030-2040", dialect: "CRON_DIALECT_QUARTZ" } },
    { cron: { expression: "*/20 * * * * 1", dialect: "CRON_DIALECT_SPRING" }, calendar: { closedDaysOfWeek: [7] } },
    { cron: { expression: "0 9 ? * 2 *", dialect: "CRON_DIALECT_AWS" } },
    { every: { interval: "900s" }, calendar: { closedDates: ["2030-12-26", "2030-12-25"] } },
    {
      rrule: {
        text: "DTSTART;TZID=Asia/Tokyo:20300101T090000\r\nRRULE:FREQ=WEEKLY;INTERVAL=2\r\nEXDATE:20300115T000000Z",
      },
      calendar: { closedDates: ["2030-01-29"], closedDaysOfWeek: [6, 7], roll: "ROLL_PREVIOUS" },
    },
  ];
  const everyField = {
    description: " two\r\nlines ",
    topic: " mail ",
    payload: { to: ["<b>"], weight: 0.1, none: null },
    catchUp: "CATCH_UP_SKIP",
    overlap: "OVERLAP_WAIT",
    jitter: "90.5s",
    startAt: "2030-03-10T07:00:00.001Z",
    endAt: "2030-11-03T06:00:00Z",
    maxRuns: 7,
    maxAttempts: 1,
    mode: "JOB_MODE_TEST",
    deleteAfterRun: true,
    timeout: "90.5s",
    firstRetryDelay: "0.25s",
    longestRetryDelay: "3600s",
    lateAfter: "300s",
    startPaused: true,
  };
  const jobs = [
    ...schedules.flatMap((schedule) => [{ schedule }, { schedule, ...everyField }]),
    ...[{}, { overlap: "OVERLAP_ALLOW", maxAttempts: 20 }, { overlap: "OVERLAP_REPLACE" }].flatMap((fields) =>
      ["jobs", "target:backup"].map((topic) => ({ schedule: schedules[0], topic, ...fields })),
    ),
    ...[null, "", 0, false, { mass: [1e20, -(2 ** 60)] }].map((payload) => ({ schedule: schedules[0], payload })),
  ];
  for (const [index, definition] of jobs.entries()) {
    const stored = (await server.call("PutJob", { job: { id: ` ${index} `, ...definition } })).job;
    const opened = fromJson(JobSchema, stored);
    const { job, errors } = readForm(formOf(opened), opened);
    expect(errors).toEqual({});
    const { action } = await server.call("PutJob", { job: toJson(JobSchema, job), expectedRevision: 1 });
    expect(action, JSON.stringify(definition)).toBe("JOB_ACTION_UNCHANGED");
  }
});

test.each([
  ["2030-07-01 09:00", "2030-07-01T13:00:00Z"],
  [" 2030-01-01t09:00:30 ", "2030-01-01T14:00:30Z"],
  ["2030-07-01T09:00:00Z", "2030-07-01T09:00:00Z"],
  ["2030-11-03 01:30 -05:00", "2030-11-03T06:30:00Z"],
])("reads the time %j in the job's zone unless it has an offset", (time, instant) => {
  expect(toJson(JobSchema, typed({ kind: "at", time }).job).schedule.at.time).toBe(instant);
});

test("a field that is left alone is sent unset, and one that is set to its default is sent", () => {
  expect(Object.keys(toJson(JobSchema, typed({}).job))).toEqual(["id", "schedule"]);
  const { job } = typed({ overlap: "allow", maxAttempts: "20" });
  expect(toJson(JobSchema, job)).toMatchObject({ overlap: "OVERLAP_ALLOW", maxAttempts: 20 });
});

test("reads times and names as people type them", () => {
  const { job } = typed({ id: " a ", topic: "mail ", timezone: "europe/berlin", times: " 17:30;9:00,, 09:00 " });
  expect(toJson(JobSchema, job)).toMatchObject({
    id: "a",
    topic: "mail",
    schedule: { timezone: "Europe/Berlin", daily: { times: [{ hour: 9 }, { hour: 17, minute: 30 }] } },
  });
});

test.each([
  [{ id: " " }, "id", "Give the job an id"],
  [{ timezone: "PST" }, "timezone", "not an IANA time zone"],
  [{ kind: "cron", expression: "61 * * * *" }, "expression", "61"],
  [{ kind: "at", time: "" }, "time", "This is empty"],
  [{ kind: "at", time: "01/02/2030" }, "time", "write it like 2030-01-31 09:00"],
  [{ kind: "at", time: "2030-02-30 09:00" }, "time", '"2030-02-30 09:00" does not exist'],
  [{ kind: "at", time: "2030-03-10 02:30" }, "time", "clocks skip it"],
  [{ kind: "at", time: "2030-11-03 01:30" }, "time", "add -04:00 for the first time or -05:00 for the second"],
  [{ kind: "every", interval: "5" }, "interval", "has no unit"],
  [{ kind: "every", interval: "99ms" }, "interval", "at least 100ms"],
  [{ kind: "every", anchor: "soon" }, "anchor", "not a date and time"],
  [{ times: "09:00, 25:00" }, "times", "25 is not allowed"],
  [{ kind: "weekly", daysOfWeek: [] }, "daysOfWeek", "at least one day"],
  [{ kind: "monthly", daysOfMonth: [] }, "daysOfMonth", "at least one day"],
  [{ payload: "{to: 1}" }, "payload", "not JSON"],
  [{ payload: '{"id": 1234567890123456789}' }, "payload", "At payload.id: 1234567890123456789 is beyond 2^53"],
  [{ payload: "9007199254740993" }, "payload", "put it in quotes"],
  [{ jitter: "-1s" }, "jitter", "negative"],
  [{ firstRetryDelay: "1m", longestRetryDelay: "5s" }, "longestRetryDelay", "shorter than the first retry delay"],
  [{ maxRuns: "0" }, "maxRuns", "from 1"],
  [{ maxAttempts: "1.5" }, "maxAttempts", "whole number"],
  [{ startAt: "2030-02-01 00:00", endAt: "2030-01-01 00:00" }, "endAt", "before the start"],
])("%j is an error of %s", (fields, field, text) => {
  const { job, errors } = typed(fields);
  expect(errors).toEqual({ [field]: expect.stringContaining(text) });
  expect(job).toBeUndefined();
});

test("reports all mistakes at once, and keeps the timing when they lie elsewhere", () => {
  const { errors, timing } = typed({ id: "", payload: "{", jitter: "x" });
  expect(Object.keys(errors)).toEqual(["id", "payload", "jitter"]);
  expect(timing.schedule.json.daily.times).toEqual([{ hour: 9, minute: 0 }]);
});

test("puts the server's refusals beside their fields", async () => {
  const server = await startServer();
  const refusals = {
    id: { id: "x".repeat(1025) },
    description: { description: "x".repeat(4097) },
    topic: { topic: "x".repeat(1025) },
    payload: { payload: "x".repeat(70_000) },
    jitter: { jitter: "99999999s" },
    interval: { schedule: { every: { interval: "0.01s" } } },
    times: { schedule: { daily: { times: [{ hour: 24 }] } } },
  };
  for (const [field, fields] of Object.entries(refusals)) {
    const job = { id: "a", schedule: { cron: { expression: "@daily" } }, ...fields };
    const { rawMessage } = await server.call("PutJob", { job }).catch((error) => error);
    expect(Object.keys(errorsOf(rawMessage))).toEqual([field]);
  }
  expect(errorsOf("expectedRevision: is 1, but job.id: has moved on")).toBeUndefined();
});

test("closed dates are read as they are pasted", () => {
  const closedDates =
    '\ufeff# 2030\r\n2030-12-25\tChristmas Day\r\n\r\n"2030-01-01", "2030-04-19";\u00a02030-12-25 # 2031-01-01';
  expect(typed({ closedDates }).job.schedule.calendar.closedDates).toEqual(["2030-01-01", "2030-04-19", "2030-12-25"]);
  expect(typed({ closedDates: "soon", kind: "at", time: "2030-01-01 09:00" }).job.schedule.calendar).toBeUndefined();
});

test.each([
  [{ closedDates: "2030-12-24 to 2030-12-26" }, "closedDates", "Line 1"],
  [{ closedDates: "2030-12-24\n25/12/2030" }, "closedDates", "Line 2"],
  [{ closedDates: "2030-02-30" }, "closedDates", "does not exist"],
  [{ kind: "weekly", closedDaysOfWeek: [1] }, "roll", "This closes every day"],
  [{ kind: "every", interval: "2d", closedDaysOfWeek: [1] }, "anchor", "This is missing"],
  [{ kind: "cron", expression: "@every 48h", closedDaysOfWeek: [1] }, "expression", "whose anchor is missing"],
  [{ kind: "rrule", rule: "RRULE:FREQ=OFTEN" }, "rule", ""],
])("the mistake in %j shows beside a field that is in view", (fields, name, text) => {
  expect(typed(fields).errors).toEqual({ [name]: expect.stringContaining(text) });
});
