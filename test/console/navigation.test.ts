import { expect, test } from "vitest";
import { FULL_TOKEN } from "../support/secrets.js";
import { button, see } from "./jobs-support.js";
import { hold, startConsole, T } from "./support.js";

const REPORT = { job: { id: "report", schedule: { cron: { expression: "@yearly" } } } };

test("the way back keeps the filters, and old rows are dimmed under a new one", async () => {
  const { page, call } = await startConsole();
  await call("PutJob", REPORT);
  await call("RunJob", { id: "report" });
  const open = (table) => page.getByRole("table", { name: table }).getByRole("link").first().click();
  const back = (name) => page.locator(".tocsin-back", { hasText: name }).click();

  await page.goto("/jobs?search=rep");
  await open("Jobs");
  await page.getByLabel("State").selectOption("waiting");
  await open("History");
  await back("report");
  await page.waitForURL("/jobs/report?state=waiting");
  await back("Jobs");
  await page.waitForURL("/jobs?search=rep");

  await page.goto("/fires?state=waiting&job=report");
  await open("Fires");
  await back("Fires");
  await page.waitForURL("/fires?state=waiting&job=report");

  await see(page.getByRole("table"), "Waiting");
  const release = await hold(page, "ListFires");
  await page.getByLabel("State").selectOption("done");
  await see(page, "Loading…");
  await expect
    .poll(() => page.locator(".tocsin-live-table").evaluate((list) => getComputedStyle(list).opacity))
    .toBe("0.4");
  release();
  await see(page, "No fire matches");
  expect(await page.getByText("Loading…").count()).toBe(0);
});

test("signing in leads to the link that was opened", async () => {
  const { page, call, tick, allowErrors } = await startConsole({ role: "public" });
  allowErrors(/status of 404/);
  await call("PutJob", REPORT);
  await call("Arm", { bundles: [{ source: "s", claims: [{ id: "licence", ttlSeconds: 1 }] }] });
  await tick(T + 1000);
  const [fire] = (await call("ListFires")).fires;
  const signIn = async () => {
    await page.getByLabel("Token").fill(FULL_TOKEN);
    await button(page, "Sign in").click();
  };

  await page.goto(`/fires/${fire.id}`);
  await see(page, "This fire is not shown without a token.");
  await signIn();
  await see(page, "licence");
  await button(page, "Sign out").click();
  await page.getByLabel("Token").waitFor();

  await page.goto("/jobs/report?state=done");
  await page.getByRole("link", { name: "Sign in" }).click();
  await signIn();
  await button(page, "Run now").waitFor();
  await page.waitForURL("/jobs/report?state=done");
});
