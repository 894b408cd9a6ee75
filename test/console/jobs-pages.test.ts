import { expect, test } from "vitest";
import { PermanentError } from "../../client/index.js";
import { BatchState } from "../../gen/tocsin/v1/job_pb.js";
import { button, jobsConsole, see, yearly } from "./jobs-support.js";

const rowsOf = (page, name) => page.getByRole("table", { name }).locator("tbody tr");
const count = (locator) => expect.poll(() => locator.count());

test("the list pages, searches, pauses, resumes, runs and deletes", async () => {
  const { page, client, open, allowErrors } = await jobsConsole();
  allowErrors(/404.*GetJob/);
  await Promise.all(Array.from({ length: 60 }, (_, index) => client.putJob(yearly(`job-${100 + index}`))));
  client.subscribe({ byTopic: { jobs: () => "ok" } });
  await open("/jobs");
  const rows = rowsOf(page, "Jobs");
  await count(rows).toBe(50);
  await button(page, "Next").click();
  await count(rows).toBe(10);
  await page.getByRole("searchbox").fill("B-107");
  await count(rows).toBe(1);
  await page.reload();
  await see(rows, "job-107");

  await button(rows, "Pause").click();
  await see(rows, "Paused");
  await button(rows, "Resume").click();
  await button(rows, "Pause").waitFor();
  await button(rows, "Run now").dblclick();
  await see(rows, "Done");
  expect((await client.fires.listFires({})).fires).toHaveLength(1);

  await button(rows, "Delete…").click();
  await page.keyboard.press("Escape");
  expect((await client.jobs.getJob({ id: "job-107" })).job.paused).toBe(false);
  await button(rows, "Delete…").click();
  await button(page.getByRole("dialog"), "Delete").click();
  await page.locator("h1").click();
  await see(page, "No job matches");
  await open("/jobs/job-107");
  await see(page, "There is no job with this id");
  await count(rowsOf(page, "History")).toBe(1);

  // The page holds still while it asks again.
  await new Promise((resolve) => page.route("**/GetJob", resolve));
  expect(await page.getByText("There is no job with this id").count()).toBe(1);
  expect(await rowsOf(page, "History").count()).toBe(1);
});

test("any id has a page and a builder of its own, and stays text", async () => {
  const { page, client, open } = await jobsConsole();
  const ids = ["new", "-", "-/new", ".", "..", "dot", "a/edit", "a.js", "100%", "%2F", "a?b#c", "<img src=x> é"];
  await Promise.all(ids.map((id) => client.putJob(yearly(id, { description: `about ${id}` }))));
  await open("/jobs");
  for (const id of ids) {
    await page.getByRole("table").getByRole("link", { name: id, exact: true }).click();
    await page.reload();
    await see(page.locator(".tocsin-page-header"), `about ${id}`);
    await page.getByRole("link", { name: "Edit", exact: true }).click();
    expect(await page.getByLabel("Id", { exact: true }).inputValue()).toBe(id);
    await page.getByRole("navigation").getByRole("link", { name: "Jobs" }).click();
  }
});

test("a fire fails, shows its error and is recovered", async () => {
  const { page, client, open } = await jobsConsole();
  await client.putJob(yearly("report"));
  let isBroken = true;
  const report = () => {
    if (isBroken) throw new PermanentError("<b>disk</b> is full");
    return { rows: 3 };
  };
  client.subscribe({ byId: { report } });
  await open("/jobs/report");
  await see(page, "No fires yet");
  await button(page, "Run now").click();
  const rows = rowsOf(page, "History");
  await see(rows, /<b>disk<\/b> is full/);
  isBroken = false;
  await button(rows, "Retry").click();
  await see(rows, '{"rows":3}');
  await see(rows, "Done");
});

test("history has 50 to a page, and marks fires of an older definition", async () => {
  const { page, client, open } = await jobsConsole();
  const run = (times) => Promise.all(Array.from({ length: times }, () => client.jobs.runJob({ id: "report" })));
  await client.putJob(yearly("report"));
  await client.putJob(yearly("report", { description: "at revision 2, like its successor" }));
  await run(2);
  await client.jobs.deleteJob({ id: "report" });
  await client.putJob(yearly("report"));
  await run(3);
  await client.putJob(yearly("report", { description: "changed" }));
  await run(49);
  await open("/jobs/report");
  const rows = rowsOf(page, "History");
  await count(rows).toBe(50);
  await count(rows.getByText("Older definition")).toBe(1);
  await button(page, "Next").click();
  await count(rows).toBe(4);
  await count(rows.getByText("Older definition")).toBe(4);
  await page.getByLabel("State").selectOption("skipped");
  await count(rows).toBe(2);
  await count(rows.getByText("Its job was deleted")).toBe(2);
});

test("history shows the occurrences that were missed", async () => {
  const { page, client, open } = await jobsConsole();
  await client.putJob({ id: "poll", schedule: { every: { interval: "100ms" } }, overlap: "wait", maxRuns: 2 });
  await open("/jobs/poll");
  const rows = rowsOf(page, "History");
  await see(rows, "Waiting");
  // The held-back occurrence is a second old, so more have come due behind it.
  await see(page.getByRole("region", { name: "Definition" }), /\ds ago/);
  client.subscribe({ byId: { poll: () => {} } });
  await see(rows, /\d+ occurrences missed/);
});

test("a batch shows its progress, and can be cancelled", async () => {
  const { page, client, open } = await jobsConsole();
  await client.putJob(yearly("report"));
  client.subscribe({ byId: { report: () => {} } });
  await open("/jobs/report");
  const rows = rowsOf(page, "Batches");
  const start = async (fires, interval) => {
    await button(page, "Start a batch…").click();
    await page.getByLabel("Number of fires").fill("61");
    await see(page, /use a whole number from 2 to 60/);
    await page.getByLabel("Number of fires").fill(fires);
    await page.getByLabel("Time between them").fill(interval);
    await button(page, "Start").click();
    await page.locator("h1").click();
  };
  await start("3", "100ms");
  await see(rows, "3 of 3 fired, 3 done");
  await see(rows, "Completed");
  await start("5", "1h");
  await see(rows, "1 of 5 fired, 1 done");
  await button(rows, "Cancel…").click();
  await button(page, "Cancel the batch").click();
  await see(rows, "Cancelled");
  expect((await client.jobs.listBatches({ jobId: "report" })).batches[0].state).toBe(BatchState.CANCELLED);
});

test.each(["read", "public"])("the %s role sees outcomes and no actions", async (role) => {
  const { page, client, open } = await jobsConsole(role);
  await client.putJob(yearly("report", { payload: "private payload" }));
  client.subscribe({ byId: { report: () => Promise.reject(new PermanentError("private error")) } });
  await client.jobs.startBatch({ jobId: "report", count: 2 });
  const actions = page.getByRole("main").locator("button, .tocsin-button");
  const called = new Set();
  page.on("request", (request) => called.add(request.url().split("/").at(-1)));
  await open("/jobs");
  await see(rowsOf(page, "Jobs"), "Failed");
  expect(await actions.count()).toBe(0);
  await page.getByRole("link", { name: "report" }).click();
  await see(rowsOf(page, "History"), "Failed");
  await see(rowsOf(page, "Batches"), /1 failed/);
  expect(await actions.count()).toBe(0);
  // The payload, the fire's row, and the explanation that quotes its error.
  await expect.poll(() => page.getByText(/private (payload|error)/).count()).toBe(role === "read" ? 3 : 0);
  expect([called.has("ExplainJob"), called.has("ListJobEvents")]).toEqual([role === "read", role === "read"]);
  await open("/jobs/report/edit");
  await see(page, "Changing jobs needs the write token");
});

test("no screen scrolls sideways on a phone", async () => {
  const { page, client, open } = await jobsConsole();
  const id = "x".repeat(200);
  await client.putJob(yearly(id, { payload: id }));
  await client.jobs.startBatch({ jobId: id, count: 2 });
  await page.setViewportSize({ width: 375, height: 700 });
  for (const [path, text] of [
    ["", "Waiting"],
    [`/${id}`, "Batch"],
    [`/${id}/edit`, "Preview"],
  ]) {
    await open(`/jobs${path}`);
    await see(page, text);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(375);
  }
});

test("the public's history has Details only when there are some", async () => {
  const { page, client, open } = await jobsConsole("public");
  await client.putJob(yearly("report"));
  await client.jobs.runJob({ id: "report" });
  await open("/jobs/report");
  await see(rowsOf(page, "History"), "Waiting");
  expect(await page.getByRole("columnheader", { name: "Details" }).count()).toBe(0);
  await client.putJob(yearly("report", { description: "changed" }));
  await see(rowsOf(page, "History"), "Older definition");
});

test("the public's history does not deny a failure that is on a later page", async () => {
  const { page, client, open } = await jobsConsole("public");
  await client.putJob(yearly("report"));
  const { fire } = await client.jobs.runJob({ id: "report" });
  await client.fires.ack({ acks: [{ fireId: fire.id, error: "disk full", permanent: true }] });
  await Promise.all(Array.from({ length: 50 }, () => client.jobs.runJob({ id: "report" })));
  await open("/jobs/report?state=failed");
  await button(page, "Next").waitFor();
  expect(await page.getByText("No match so far").count()).toBe(1);
  await button(page, "Next").click();
  await see(rowsOf(page, "History"), "Failed");
});
