import { fromJson, toJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { type Job, JobSchema } from "../../gen/tocsin/v1/job_pb.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { blankForm, formOf } from "../../ui/react/jobs/job-form.js";
import { previewOf } from "../../ui/react/jobs/preview.js";
import { readForm } from "../../ui/react/jobs/read-form.js";
import { iso, startServer, T } from "../support/server.js";

const form = (fields) => ({ ...blankForm("America/New_York"), id: "report", ...fields });
const preview = (fields, now = iso(T), stored?) => previewOf(readForm(form(fields)).timing, Date.parse(now), 8, stored);
const fires = ({ fires }) => fires.map(({ atMs, note }) => [iso(atMs).slice(5, 16), note].filter(Boolean).join(" "));
const effects = ({ clockChanges }) => clockChanges.map(({ movement, effect }) => `${movement}. ${effect}`);

test("points out a fixed time that a gap moves or an hour repeats", () => {
  const spring = preview({ times: "01:30 02:30" }, "2030-03-09T12:00:00Z");
  expect(spring.summary).toBe("At 01:30 and 02:30, every day (America/New_York)");
  expect(fires(spring).slice(0, 3)).toEqual([
    "03-10T06:30",
    "03-10T07:00 Moved from 02:30, which the clock skips",
    "03-11T05:30",
  ]);
  expect(effects(spring).slice(0, 2)).toEqual([
    "Clocks go forward from 02:00 to 03:00. The clock skips 02:30, so it fires at 03:00 instead.",
    "Clocks go back from 02:00 to 01:00. It fires at 01:30 on the first pass only.",
  ]);
  expect(fires(preview({ times: "01:30" }, "2030-11-02T12:00:00Z")).slice(0, 2)).toEqual([
    "11-03T05:30 First pass of a repeated hour",
    "11-04T06:30 First fire after the clocks go back",
  ]);
});

test("shows a wildcard following the real clock", () => {
  const autumn = preview({ kind: "cron", expression: "30 * * * *" }, "2030-11-03T05:00:00Z");
  expect(fires(autumn).slice(0, 3)).toEqual([
    "11-03T05:30 First pass of a repeated hour",
    "11-03T06:30 Second pass of a repeated hour",
    "11-03T07:30",
  ]);
  expect(effects(autumn).slice(0, 2)).toEqual([
    "Clocks go back from 02:00 to 01:00. It fires at 01:30 on both passes.",
    "Clocks go forward from 02:00 to 03:00. The clock skips 02:30, so nothing fires then.",
  ]);
});

test("warns only of changes that hit the schedule while the job lives", () => {
  const hits = (fields) => preview(fields).clockChanges.map((change) => change.hitsSchedule);
  expect(hits({ times: "02:30" })).toEqual([true, false]);
  expect(hits({ times: "02:30", kind: "weekly", daysOfWeek: [1] })).toEqual([false, false]);
  expect(hits({ times: "02:30", endAt: "2030-06-01 00:00" })).toEqual([true]);
  expect(hits({ times: "02:30", maxRuns: "68" })).toEqual([]);
  expect(hits({ times: "02:30", maxRuns: "69" })).toEqual([true]);
  expect(hits({ times: "02:30", timezone: "Asia/Tokyo" })).toEqual([]);
});

test.each([
  [{ maxRuns: "2" }, ["01-01T14:00", "01-02T14:00"], "The run limit is reached."],
  [{ startAt: "2030-02-01 09:00", endAt: "2030-02-02 09:00" }, ["02-01T14:00", "02-02T14:00"], "The end is reached."],
  [{ endAt: "2029-01-01 00:00" }, [], "The end is reached."],
  [{ kind: "at", time: "2029-06-01 08:00" }, ["06-01T12:00 Past, so it fires at once"], "It fires only once."],
])("respects the limits of %j", (fields, expected, ending) => {
  expect(fires(preview(fields))).toEqual(expected);
  expect(preview(fields).ending).toBe(ending);
});

test("its first fire is the server's, through a series of edits", async () => {
  const clock = new ManualClock(T);
  const server = await startServer({ clock });
  const edits = [
    { kind: "every", interval: "7h" },
    { description: "keeps its phase" },
    { timezone: "Asia/Tokyo" },
    { startAt: "2029-12-01 10:07" },
    { startAt: "2030-02-01 10:00" },
    { startAt: "2030-01-20 10:00" },
    { anchor: "2030-01-01 00:01" },
    { kind: "monthly", daysOfMonth: [31] },
    { endAt: "2030-01-21 00:00" },
    { endAt: "", startAt: "" },
    { kind: "at", time: "2031-01-01 00:00" },
    { startAt: "2032-01-01 00:00" },
  ];
  let stored: Job | undefined;
  for (const edit of edits) {
    await clock.advance(60_000);
    const { job, timing } = readForm({ ...(stored ? formOf(stored) : form({})), ...edit }, stored);
    const [first] = previewOf(timing, clock.nowMs(), 1, stored).fires;
    const saved = (await server.call("PutJob", { job: toJson(JobSchema, job) })).job;
    expect(first?.atMs, JSON.stringify(edit)).toBe(saved.nextFireAt && Date.parse(saved.nextFireAt));
    stored = fromJson(JobSchema, saved);
  }
  const ranTwice = fromJson(JobSchema, { schedule: { cron: { expression: "@daily" } }, runCount: "2" });
  expect(preview({ maxRuns: "3" }, iso(T), ranTwice).fires).toHaveLength(1);
});

test("a job that is behind lists its backlog once, and then keeps its phase", () => {
  const stored = fromJson(JobSchema, {
    schedule: { every: { interval: "3600s" } },
    nextFireAt: "2029-12-31T20:10:00Z",
  });
  const behind = preview({ kind: "every", interval: "1h" }, iso(T), stored);
  expect(fires(behind).slice(0, 3)).toEqual(["12-31T20:10 Already due", "01-01T00:10", "01-01T01:10"]);
});

test("an interval counts from a start that has passed", () => {
  const started = preview({ kind: "every", interval: "1h", timezone: "UTC", startAt: "2029-12-31 20:10" });
  expect(fires(started).slice(0, 2)).toEqual(["01-01T00:10", "01-01T01:10"]);
});

test("an edit keeps an occurrence that is due, if the new schedule has it too", () => {
  const stored = fromJson(JobSchema, {
    schedule: { daily: { times: [{ hour: 23 }] } },
    nextFireAt: "2029-12-31T23:00:00Z",
  });
  const edited = (times) => fires(preview({ timezone: "UTC", times }, iso(T), stored)).slice(0, 2);
  expect(edited("23:00 23:30")).toEqual(["12-31T23:00 Already due", "01-01T23:00"]);
  expect(edited("23:30")).toEqual(["01-01T23:30", "01-02T23:30"]);
});

test("says that a one-off lies before the start", () => {
  const early = preview({ kind: "at", time: "2030-06-01 08:00", startAt: "2030-07-01 00:00" });
  expect(early).toMatchObject({ fires: [], ending: "Its time is before the start." });
});
