import { expect, test } from "vitest";
import { button, jobsConsole, see, yearly } from "./jobs-support.js";

const field = (page, label) => page.getByLabel(label, { exact: true });
const noteOf = (control) =>
  control.evaluate((input) => document.getElementById(input.getAttribute("aria-describedby"))?.textContent);

test("a job is built, simulated, created and fires", async () => {
  const { page, client, open } = await jobsConsole();
  await open("/jobs");
  await see(page, "No jobs yet");
  await page.getByRole("link", { name: "New job" }).click();
  const runs = [];
  const handler = ({ dryRun, payload }) => {
    runs.push(dryRun);
    return dryRun ? `would mail ${payload.to}` : `mailed ${payload.to}`;
  };
  client.subscribe({ byTopic: { mail: { dryRuns: true, handler } } });

  await field(page, "Id").fill("mail/digest");
  await field(page, "Interval").check();
  await field(page, "Every").fill("300ms");
  await field(page, "Run limit").fill("2");
  await field(page, "Topic").fill("mail");
  await field(page, "Payload").fill('{"to": "ops"}');
  await see(page, "Every 300 milliseconds");
  await see(page, "The run limit is reached.");
  await button(page, "Simulate").click();
  await see(page.getByRole("region", { name: "Simulation" }), '"would mail ops"');
  expect((await client.jobs.listJobs({})).jobs).toEqual([]);

  await field(page, "Payload").fill('{"to": "sales"}');
  await see(page, "The form has changed since this simulation.");
  await field(page, "Topic").press("Enter");
  await page.waitForURL("**/jobs/mail%2Fdigest");
  await expect.poll(() => page.getByText('"mailed sales"').count()).toBe(2);
  await see(page, "Ended");
  expect(runs).toEqual([true, false, false]);
});

test("each kind of schedule and each policy is saved as chosen, and opens unchanged", async () => {
  const { page, client, open } = await jobsConsole();
  const kinds = {
    Daily: [{ Times: "17:30, 9:00" }, "At 09:00 and 17:30, every day (Asia/Tokyo)"],
    Weekly: [{ Mon: false, Fri: true, Sun: true }, "At 09:00, on Friday and Sunday (Asia/Tokyo)"],
    Monthly: [{ 31: true }, "At 09:00, on days 1 and 31 of the month (Asia/Tokyo)"],
    Interval: [{ Every: "2h", Anchor: "2090-01-01 06:00" }, "Every 2 hours, from 2090-01-01 at 06:00 (Asia/Tokyo)"],
    Once: [{ "Date and time": "2090-05-01 08:00" }, "Once, on 2090-05-01 at 08:00 (Asia/Tokyo)"],
    Cron: [{ "Cron expression": "0 6 * * sat" }, "At 06:00, on Saturday (Asia/Tokyo)"],
  };
  for (const [kind, [fields, summary]] of Object.entries(kinds)) {
    await open("/jobs/-/new");
    await field(page, kind).check();
    for (const [label, value] of Object.entries({ Id: kind, "Time zone": "Asia/Tokyo", ...fields })) {
      await (typeof value === "string" ? field(page, label).fill(value) : field(page, label).setChecked(value));
    }
    await see(page, summary);
    await button(page, "Create job").click();
    await page.waitForURL(`**/jobs/${kind}`);
    expect((await client.jobs.getJob({ id: kind })).job.summary).toBe(summary);
  }

  await page.getByRole("link", { name: "Edit" }).click();
  await field(page, "Day rule").selectOption("A full range means any day too");
  await field(page, "Catch-up").selectOption("Fire all");
  await field(page, "Overlap").selectOption("Wait");
  await field(page, "Mode").selectOption("Test");
  await field(page, "Jitter").fill("5m");
  await field(page, "Attempts").fill("1");
  await field(page, "Start").fill("2090-01-01 09:00");
  await field(page, "End").fill("2091-01-01 09:00");
  await field(page, "Delete the job after its last fire").check();
  await button(page, "Save changes").click();
  await page.waitForURL("**/jobs/Cron");
  const expected = {
    id: "Cron",
    schedule: { timezone: "Asia/Tokyo", cron: { expression: "0 6 * * sat", dayRule: "full-range" } },
    catchUp: "all",
    overlap: "wait",
    mode: "test",
    jitter: "5m",
    maxAttempts: 1,
    startAt: "2090-01-01T00:00:00Z",
    endAt: "2091-01-01T00:00:00Z",
    deleteAfterRun: true,
  };
  expect((await client.putJob(expected)).job.revision).toBe(2);

  await page.getByRole("link", { name: "Edit" }).click();
  await button(page, "Save changes").click();
  await see(page, "Nothing had changed in Cron.");
});

test("the preview shows both zones and a time that a gap moves", async () => {
  const { page, open } = await jobsConsole();
  await open("/jobs/-/new");
  await field(page, "Time zone").fill("America/New_York");
  await field(page, "Times").fill("02:30");
  await field(page, "Start").fill("2090-03-11 00:00");
  const moved = page.getByRole("row", { name: "Moved from 02:30" });
  await see(moved, /Mar 12, 2090 03:00 UTC-04:00/);
  await see(moved, /Mar 12, 2090 08:00 UTC\+01:00/);
  await see(page, /The clock skips 02:30, so it fires at 03:00 instead/);
});

test("mistakes stand beside their fields, and a taken id is not overwritten", async () => {
  const { page, client, open, allowErrors } = await jobsConsole();
  allowErrors(/(400|409).*PutJob/);
  await client.putJob(yearly("report"));
  await open("/jobs/-/new");
  await field(page, "Times").fill("25:00");
  expect(await noteOf(field(page, "Times"))).toMatch("25 is not allowed");
  await button(page, "Create job").click();
  expect(await noteOf(page.locator(":focus"))).toMatch("Give the job an id");

  await field(page, "Times").fill("05:00");
  await field(page, "Id").fill("report");
  await field(page, "Description").fill("x".repeat(5000));
  await button(page, "Create job").click();
  await expect.poll(() => noteOf(field(page, "Description"))).toMatch("has 5000 bytes");

  await field(page, "Description").fill("");
  await button(page, "Create job").click();
  await expect.poll(() => noteOf(field(page, "Id"))).toMatch("exists already");
  expect((await client.jobs.getJob({ id: "report" })).job.revision).toBe(1);
});

test("a concurrent edit is reported, and neither side is lost", async () => {
  const { page, client, open, allowErrors } = await jobsConsole();
  allowErrors(/409.*PutJob/);
  const stored = async () => (await client.jobs.getJob({ id: "report" })).job;
  await client.putJob(yearly("report"));
  await open("/jobs/report/edit");
  await field(page, "Description").fill("mine");

  // Their edit lands at the last moment, once the save is on its way.
  const theirEdit = (route) => client.putJob(yearly("report", { topic: "theirs" })).then(() => route.continue());
  await page.route("**/PutJob", theirEdit, { times: 1 });
  await button(page, "Save changes").click();
  await see(page.getByRole("table", { name: "What changed" }), "theirs");
  expect(await field(page, "Description").inputValue()).toBe("mine");
  expect(await stored()).toMatchObject({ revision: 2, description: "" });
  await button(page, "Put my changes on top").click();
  await button(page, "Save changes").click();
  await page.waitForURL("**/jobs/report");
  expect(await stored()).toMatchObject({ revision: 3, description: "mine", topic: "theirs" });

  await page.getByRole("link", { name: "Edit" }).click();
  await field(page, "Description").fill("half typed");
  await client.putJob(yearly("report", { description: "newer" }));
  await client.jobs.runJob({ id: "report" });
  await see(page, /it is now at revision 4/);
  expect(await field(page, "Description").inputValue()).toBe("half typed");
  await button(page, "Discard mine and load theirs").click();
  expect(await field(page, "Description").inputValue()).toBe("newer");
});

test("a job that is replaced or deleted under the builder is not overwritten", async () => {
  const { page, client, open, allowErrors } = await jobsConsole();
  allowErrors(/404.*GetJob/);
  await client.putJob(yearly("report"));
  await open("/jobs/report/edit");
  await field(page, "Description").fill("mine");
  await client.jobs.deleteJob({ id: "report" });
  await client.putJob(yearly("report", { description: "another job" }));
  await button(page, "Save changes").click();
  await see(page.getByRole("table", { name: "What changed" }), "another job");

  await client.jobs.deleteJob({ id: "report" });
  await button(page, "Save changes").click();
  await button(page, "Continue as a new job").click();
  await button(page, "Create job").click();
  await page.waitForURL("**/jobs/report");
  expect((await client.jobs.getJob({ id: "report" })).job.description).toBe("mine");
});

test.each([
  ["times", (page) => field(page, "Times").fill("07:00"), "At 07:00, every day"],
  ["kind", (page) => field(page, "Weekly").check(), "At 06:00, on Monday"],
  ["description", (page) => field(page, "Description").fill("mine"), "At 12:00, on Saturday"],
])("a change of %s goes on top of another kind of schedule", async (_, edit, summary) => {
  const { page, client, open } = await jobsConsole();
  await client.putJob(yearly("report", { schedule: { daily: { times: ["06:00"] } } }));
  await open("/jobs/report/edit");
  await edit(page);
  await client.putJob(yearly("report", { schedule: "0 12 * * SAT" }));
  await button(page, "Save changes").click();
  const changes = await page.getByRole("table", { name: "What changed" }).innerText();
  await button(page, "Put my changes on top").click();
  await button(page, "Save changes").click();
  await page.waitForURL("**/jobs/report");
  expect((await client.jobs.getJob({ id: "report" })).job.summary).toMatch(summary);
  // Neither side wrote the form's defaults.
  expect(changes).not.toMatch(/09:00|MON-FRI/);
});

test("a rule with a calendar is previewed, saved, and kept through an edit", async () => {
  const { page, client, open } = await jobsConsole();
  await open("/jobs/-/new");
  await field(page, "Id").fill("payroll");
  await field(page, "Rule").check();
  await field(page, "Recurrence rule").fill("DTSTART:20900131T170030\nRRULE:FREQ=MONTHLY;BYMONTHDAY=-1");
  await field(page, "Closed on Sat").check();
  await field(page, "Closed on Sun").check();
  await field(page, "Closed dates").fill("2090-02-28 Carnival\n2090-12-25, 2090-12-26");
  await see(page, "Skips Tue 2090-02-28");
  await field(page, "On a closed day").selectOption("Roll to the previous open day");
  await see(page, "Rolled from Sun 2090-04-30");
  await see(page, "17:00:30 UTC+01:00");
  await page.getByText("last closed date is 2090-12-26").waitFor();
  await button(page, "Create job").click();
  await page.waitForURL("**/jobs/payroll");
  await see(page, "2090-02-28, 2090-12-25, 2090-12-26");
  const { schedule } = (await client.jobs.getJob({ id: "payroll" })).job;

  await page.getByRole("link", { name: "Edit" }).click();
  await field(page, "Description").fill("Pays everyone");
  await button(page, "Save changes").click();
  await page.waitForURL("**/jobs/payroll");
  expect((await client.jobs.getJob({ id: "payroll" })).job).toMatchObject({ revision: 2, schedule });
});
