import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { toJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { parseJobsFile } from "../../../cli/jobs-file/jobs-file.js";
import { JobSchema } from "../../../gen/tocsin/v1/job_pb.js";
import { startSidecar } from "../../support/sidecar.js";
import { tempFile, tocsin } from "../command.js";

const read = (text, folder) => parseJobsFile(text, "jobs.yaml", folder).jobs.map((job) => toJson(JobSchema, job));
const job = (...lines) => `jobs:\n  a:\n${lines.map((line) => `    ${line}\n`).join("")}`;
const DAILY = "daily: 09:00";
const NBSP = "\u00a0";
const OFFICE = `calendars:
  office: {file: days.txt, closedDaysOfWeek: [sat, sun], roll: next}
jobs:
  a: {daily: "09:00", calendar: office}
  b: {cron: 0 17 L * *, calendar: office, roll: previous}
  c: {daily: "09:00", calendar: office, endAt: "2030-12-31T00:00:00Z"}
`;

test("jobs share a named calendar, and may set their own roll", () => {
  const calendars = read(OFFICE, dirname(tempFile("days.txt", "25 Dec 2030"))).map(({ schedule }) => schedule.calendar);
  const days = { closedDates: ["2030-12-25"], closedDaysOfWeek: [0, 6] };
  expect(calendars).toEqual(["ROLL_NEXT", "ROLL_PREVIOUS", "ROLL_NEXT"].map((roll) => ({ ...days, roll })));
});

test.each([
  "Dec 30, 2035, Dec 31, 2035",
  "[Dec 30, 2035, Dec 31, 2035]",
  "[20351230, 2035/12/31]",
  "2035-12-30, 31.12.2035,",
  "30 Dec 2035 to 31 Dec 2035",
])("closedDates: %s", (dates) => {
  const [{ schedule }] = read(job(DAILY, "calendar:", `  closedDates: ${dates}`));
  expect(schedule.calendar.closedDates).toEqual(["2035-12-30", "2035-12-31"]);
});

test.each(["2035/12/31", "31 Dec 2035", "Dec 31, 2035", "31.12.2035", "12/31/2035", `31${NBSP}December 2035`])(
  "%s is read wherever a date is taken",
  (date) => {
    const [span] = read(job("every: 1h", "timezone: Europe/Berlin", `anchor: ${date} 9:30`, `endAt: ${date}`));
    expect(span).toMatchObject({
      endAt: "2035-12-31T22:59:59.999Z",
      schedule: { every: { anchor: "2035-12-31T08:30:00Z" } },
    });
    expect(read(job(`at: ${date} 09:00 +02:00`))[0].schedule.at.time).toBe("2035-12-31T07:00:00Z");
  },
);

test("a rule is a line, a list or a block, and its zone is the job's", () => {
  const [start, rule] = ["DTSTART;TZID=Asia/Tokyo:20300101T090000", "RRULE:FREQ=WEEKLY;BYDAY=TU,TH"];
  const [line, ...others] = [
    [`rrule: ${start} ${rule}`],
    ["rrule:", `  - ${start}`, `  - ${rule}`],
    ["rrule: |", `  ${start}`, `  ${rule}`],
  ].map((lines) => read(job(...lines, "startAt: 2 Jan 2030"))[0]);
  expect(line).toMatchObject({ startAt: "2030-01-01T15:00:00Z", schedule: { timezone: "Asia/Tokyo" } });
  expect(others).toEqual([line, line]);
});

test.each([
  [job(DAILY, "timezone: UTC", "endAt: 01/02/2035"), /:5: job "a": endAt: .*1 February 2035.* or 2 January 2035/],
  [job(DAILY, "calendar:", "  closedDates:", "    - 2035-01-01", "    - 01.02.2035"), /:7: .*can mean/],
  [job(DAILY, "calendar: {closedDates: Dec 25}"), /:4: .*"Dec 25" is not a date/],
  [job(DAILY, "calendar:", "  closedDaysOfWeek: sat, son"), /:5: job "a": calendar: closedDaysOfWeek: "son"/],
  [job(DAILY, "calendar: {weekend: sat}"), /:4: .*use closedDaysOfWeek/],
  [job(DAILY, "calendar: {roll: next}"), /:4: .*closes no day/],
  [job(DAILY, "calendar: uk.ics"), /:4: .*calendar: \{file: "uk.ics"\}/],
  [job(DAILY, "calendar: {file: absent.ics}"), /:4: .*absent.ics: cannot be read/],
  [`\`\`\`yaml\n${job(DAILY)}`, /:1: .*Markdown/],
  [job(DAILY, "roll: next"), /:4: job "a": roll: goes with calendar/],
  [job(DAILY, "calendar: {closedDaysOfWeek: sun}", "roll: back"), /:5: job "a": roll: "back"/],
  [job("at: 2030-01-01T00:00:00Z", "calendar: {closedDaysOfWeek: sun}"), /:4: job "a": calendar: does not go with at/],
  [`${job(DAILY, "calendar: ofice")}calendars: {office: {closedDaysOfWeek: sun}}`, /:4: .*did you mean "office"/],
  [job("timezone: UTC", "rrule: RRULE:FREQ=NEVER"), /:4: job "a": rrule: /],
])("refusal %#", (text, message) => expect(() => read(text)).toThrow(message));

test("a no-break space in place of any one space changes nothing, or is named with its line", () => {
  const text = `# Jobs\n${job("every: 5m # often", "topic: 'mail'", "command: ", "calendar: ", "  closedDates:", "    - 2035-01-01", "    - 2035-01-02", "payload: {to: ops}")}  b:\n    daily: [09:00, 10:00]\n`;
  const clean = read(text);
  for (const { index } of text.matchAll(/ /g)) {
    const line = text.slice(0, index).split("\n").length;
    let outcome: unknown;
    try {
      outcome = read(text.slice(0, index) + NBSP + text.slice(index + 1));
    } catch (error) {
      expect.soft(error.message).toMatch(new RegExp(`^jobs.yaml:${line}: .*no-break space`));
      continue;
    }
    expect.soft(outcome, `line ${line}`).toEqual(clean);
  }
  expect(() => read(job(`every${NBSP}: 5m`))).toThrow(/:3: .*no-break space/);
  expect(() => read(text.replaceAll(" ", NBSP))).toThrow(/no-break space/);
  expect(read(job(DAILY, `description: 10${NBSP}km`))[0].description).toBe(`10${NBSP}km`);
});

test("serve and apply read the holidays again, and warn of jobs that outlive them", { timeout: 60_000 }, async () => {
  const path = tempFile("jobs.yaml", OFFICE);
  const days = join(dirname(path), "days.txt");
  writeFileSync(days, "2030-12-20 to 2030-12-27");
  const sidecar = await startSidecar({
    store: "memory",
    flags: ["--jobs", path, "--manual-clock", "2030-01-01T00:00:00Z"],
  });
  const run = (...args) => tocsin(["job", ...args, "--address", sidecar.address]);
  const outlives = /jobs.yaml:4: job "a" and 1 more: .*2030-12-27/;
  expect((await sidecar.logged(({ problem }) => problem)).problem).toMatch(outlives);

  writeFileSync(days, "2030-12-20 to 2030-12-23\n2030-12-25 to 2030-12-27\n2030-01-01");
  const { stdout, stderr } = await run("apply", path, "--dry-run");
  expect(stdout).toContain("~ a\n    closedDates: adds 2030-01-01; removes 2030-12-24\n~ b");
  expect(stderr).toMatch(outlives);

  process.kill(sidecar.pid, "SIGHUP");
  await sidecar.logged(({ msg }) => msg === "reloaded");
  expect((await run("get", "a")).stdout).toMatch(
    /closedDates +8 dates from 2030-01-01 to 2030-12-27\n.*sun, sat\nroll +next/,
  );
  expect((await run("put", "d", "--daily", "09:00", "--calendar", days)).stderr).toMatch(/^warning: .*2030-12-27/);
});

test("next marks what a calendar did", async () => {
  const calendar = ["--calendar", tempFile("days.csv", "2030-05-31,Closed"), "--closed-days-of-week", "sat,sun"];
  const flags = [...calendar, "--roll", "previous", "--after", "2030-04-01T00:00:00Z", "--count", "2"];
  const { stdout } = await tocsin(["next", "30 0 17 L * ?", "--dialect", "quartz", ...flags]);
  expect(stdout.split("\n").slice(1)).toEqual([
    "2030-04-30T17:00:30Z  Tue 2030-04-30 17:00:30 +00:00",
    "2030-05-30T17:00:30Z  Thu 2030-05-30 17:00:30 +00:00  Rolled from Fri 2030-05-31",
    "",
  ]);
});
