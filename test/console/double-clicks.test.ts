import { expect, test } from "vitest";
import { button, see } from "./jobs-support.js";
import { hold, startConsole, T } from "./support.js";

const job = { id: "report", schedule: { cron: { expression: "@yearly" } } };
const claims = (count, ttlSeconds) => Array.from({ length: count }, (_, index) => ({ id: `c${index}`, ttlSeconds }));
/** The second click of a double click, once the page has answered the first. */
const secondClick = (target) => target.dispatchEvent("click", { detail: 2 });

/** Lists the page's calls of an RPC as it makes them. */
async function callsOf(page, name) {
  await page.addInitScript(() => {
    const { fetch } = window;
    window.fetched = [];
    window.fetch = (url, options) => {
      window.fetched.push(url);
      return fetch(url, options);
    };
  });
  return async () => (await page.evaluate(() => window.fetched)).filter((url) => url.endsWith(`/${name}`));
}

test("a double click on Pause does not resume", async () => {
  const { page, call } = await startConsole();
  const resumes = await callsOf(page, "ResumeJob");
  await call("PutJob", { job });
  await page.goto("/jobs");
  await button(page, "Pause").click();
  await secondClick(button(page, "Resume"));
  expect(await resumes()).toEqual([]);
});

test("a double click on Retry leaves alone the fire that takes its place", async () => {
  const { page, call, tick } = await startConsole();
  const recoveries = await callsOf(page, "RecoverFire");
  await call("Arm", { bundles: [{ source: "s", claims: claims(2, 0) }] });
  const { fired } = await tick(T);
  await call("Ack", { acks: fired.map(({ id }) => ({ fireId: id, error: "disk full", permanent: true })) });
  await page.goto("/");
  await button(page, "Retry").first().click();
  await page.mouse.move(0, 0);
  await expect.poll(() => page.getByText("disk full").count()).toBe(1);
  await secondClick(button(page, "Retry"));
  expect(await recoveries()).toHaveLength(1);
});

test("a double click on Save puts the job once", async () => {
  const { page, call } = await startConsole();
  const puts = await callsOf(page, "PutJob");
  await call("PutJob", { job });
  await page.goto("/jobs/report/edit");
  await page.getByLabel("Description").fill("mine");
  const release = await hold(page, "GetJob");
  await button(page, "Save changes").dblclick();
  release();
  await see(page, "Saved report.");
  expect(await puts()).toHaveLength(1);
});

test("a double click on Next is undone by one Previous", async () => {
  const { page, call } = await startConsole();
  await call("Arm", { bundles: [{ source: "s", claims: claims(51, 60) }] });
  await page.goto("/deadlines");
  await button(page, "Next").waitFor();
  const release = await hold(page, "ListDeadlines");
  await button(page, "Next").click();
  await button(page, "Next").click();
  release();
  await button(page, "Previous").click();
  expect(new URL(page.url()).search).toBe("");
});
