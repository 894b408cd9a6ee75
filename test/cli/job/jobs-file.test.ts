import { toJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { parseJobsFile } from "../../../cli/jobs-file/jobs-file.js";
import { JobSchema } from "../../../gen/tocsin/v1/job_pb.js";

const read = (text) => parseJobsFile(text, "jobs.yaml").jobs.map((job) => toJson(JobSchema, job));
const job = (...lines) => `jobs:\n  a:\n${lines.map((line) => `    ${line}\n`).join("")}`;
const BERLIN = "timezone: Europe/Berlin";
const NINE_THIRTY = { hour: 9, minute: 30 };

test.each([
  [["every: 5m"], { every: { interval: "300s" } }],
  [["daily: 09:30"], { daily: { times: [NINE_THIRTY] } }],
  [["daily: 9:30, 17:00"], { daily: { times: [NINE_THIRTY, { hour: 17 }] } }],
  [["cron: 0 9 * * MON-FRI"], { cron: { expression: "0 9 * * MON-FRI" } }],
  [["weekly: [Mon, thursday]", "time: 09:30"], { weekly: { daysOfWeek: [1, 4], times: [NINE_THIRTY] } }],
  [["monthly: 1, 15", "time: [09:30]"], { monthly: { daysOfMonth: [1, 15], times: [NINE_THIRTY] } }],
  [["at: 2030-01-31T09:00:00+02:00"], { at: { time: "2030-01-31T07:00:00Z" } }],
  [["at: 2030-07-31 09:00", BERLIN], { at: { time: "2030-07-31T07:00:00Z" } }],
])("the schedule %j", (lines, schedule) => {
  expect(read(job(...lines))[0].schedule).toMatchObject(schedule);
});

test("keys and values are read in any spelling, and dates cover whole days of the job's zone", () => {
  const lines = ["Every: 1H", BERLIN, "catch_up: ALL", "max-attempts: 1", "deleteAfterRun: Yes", "mode: Test"];
  expect(read(job(...lines, "startAt: 2030-01-01", "endAt: 2030-01-31"))).toEqual([
    {
      id: "a",
      schedule: { timezone: "Europe/Berlin", every: { interval: "3600s" } },
      catchUp: "CATCH_UP_ALL",
      maxAttempts: 1,
      deleteAfterRun: true,
      mode: "JOB_MODE_TEST",
      startAt: "2029-12-31T23:00:00Z",
      endAt: "2030-01-31T22:59:59.999Z",
    },
  ]);
});

test("a list, JSON, CRLF and a YAML 1.1 header give the same jobs as a map", () => {
  const clean = job("daily: 09:30", "payload: {country: no, at: 10:30, n: 9007199254740992}");
  const payload = { country: "no", at: "10:30", n: 2 ** 53 };
  expect(read(clean)[0].payload).toEqual(payload);
  const json = JSON.stringify({ jobs: [{ id: "a", daily: "09:30", payload }] }, null, "\t");
  for (const text of [json, clean.replaceAll("\n", "\r\n"), `%YAML 1.1\n---\n${clean}`]) {
    expect(read(text)).toEqual(read(clean));
  }
});

test("ids stay as they are written", () => {
  const text = `jobs:\n${["007", "1.10", "no", "1e3"].map((id) => `  ${id}: {every: 1m}\n`).join("")}`;
  expect(read(text).map(({ id }) => id)).toEqual(["007", "1.10", "no", "1e3"]);
});

test("merged fields give way to the job's own, and an empty field takes one back", () => {
  const shared = "x-shared: &shared {topic: mail, jitter: 1m, every: 1h}\n";
  expect(read(shared + job("every: 5m", "<<: *shared", "jitter:"))).toEqual([
    { id: "a", topic: "mail", schedule: { timezone: "UTC", every: { interval: "300s" } } },
  ]);
});

const bomb = Array.from({ length: 12 }, (_, n) => `x-${n}: &n${n} [${Array(10).fill(n ? `*n${n - 1}` : "lol")}]`);

test.each([
  ["", /:1: has no jobs/],
  ["# nothing yet\n", /has no jobs/],
  ["jobs:\n", /:1: has no jobs/],
  ["job:\n  a: {every: 1m}", /:1: "job" is unknown/],
  [job("cron: */5 * * * *"), /:3: cron: .*in quotes: "\*\/5 \* \* \* \*"/],
  [job("cron: * * * * *"), /:3: cron: .*in quotes/],
  [job("cron: @daily"), /:3: cron: .*in quotes: "@daily"/],
  [job("cron: 0 25 * * *"), /:3: job "a": cron: .*25/],
  [job("every: 5"), /:3: job "a": every: "5" has no unit/],
  [job("every: 5m", "evry: 1m"), /:4: job "a": "evry" is not a field/],
  [job("every: 5m", "every: 1m"), /:4: "every" is given on line 3 too/],
  [job("every: 5m", "catchUp: all", "catch_up: all"), /:5: job "a": catchUp: is spelled another way/],
  [job("every: 5m", "daily: 09:30"), /:4: job "a": daily: is a second schedule/],
  [job("every: 5m", "time: 09:30"), /:4: job "a": time: goes with weekly or monthly/],
  [job("every: 5m", "payload: {to:\u00a0ops}"), /:4: .*no-break space/],
  [job("topic: t"), /:2: job "a": has no schedule/],
  [job("weekly: mon"), /:3: job "a": weekly: needs a time/],
  [job("weekly: mon", "time: 25:00"), /:4: job "a": time: 25 is not allowed/],
  [job("daily: 09:30", "timezone: Berlin"), /:4: job "a": timezone: "Berlin"/],
  [job("at: 2030-01-31 09:00"), /:3: job "a": at: .*has no zone/],
  [job("at: 2030-03-31 02:30", BERLIN), /:3: .*clocks of Europe\/Berlin skip/],
  [job("at: 2030-10-27 02:30", BERLIN), /:3: .*happens twice/],
  [job("every: 5m", "payload:", "  id: 9007199254740993"), /:5: job "a": payload\.id: .*beyond 2\^53/],
  [job("every: 5m", "payload: [.inf]"), /:4: job "a": payload\[0]: .inf is not a number/],
  [job("every: 5m", "payload: .nan"), /:4: job "a": payload: .nan is not a number/],
  [job("every: 5m", "payload: {zip: 01234}"), /:4: .*leading zero/],
  [job("every: 5m", "payload: !!binary aGk="), /:4: .*tag/],
  [job("every: 5m", "payload: &p [*p]"), /:4: .*names no anchor/],
  [job("every: 5m", `payload: ${"[".repeat(5000)}${"]".repeat(5000)}`), /:4: /],
  [`${job("every: 5m")}---\njobs: []`, /:4: a second document/],
  ["jobs:\n- {id: a, every: 1m}\n- {id: a, every: 2m}", /:3: id: "a" is used on line 2 too/],
  ["jobs:\n- every: 1m", /:2: id: is missing/],
  [bomb.join("\n"), /aliases expand to over 16 MiB/],
])("mistake %# is refused with its line", (text, message) => {
  expect(() => read(text)).toThrow(message);
});
