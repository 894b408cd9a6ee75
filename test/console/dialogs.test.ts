import { expect, test } from "vitest";
import { button, see } from "./jobs-support.js";
import { startConsole } from "./support.js";

/** Holds the calls of an RPC back. The returned function has them refused. */
async function refuseLater(page, name) {
  let refuse = () => {};
  const refused = new Promise<void>((resolve) => {
    refuse = resolve;
  });
  const json = { code: "permission_denied", message: "not today" };
  await page.route(`**/${name}`, (route) => refused.then(() => route.fulfill({ status: 403, json })));
  return refuse;
}

test("a cancel counts its source, stays open while under way, and always reports a failure", async () => {
  const { page, call, allowErrors } = await startConsole();
  allowErrors(/status of 403/);
  const claims = (...ids) => ids.map((id) => ({ id, ttlSeconds: 60 }));
  await call("Arm", {
    bundles: [
      { source: "s", claims: claims("a", "b", "c") },
      { source: "t", claims: claims("d") },
    ],
  });
  await page.clock.install();
  await page.goto("/deadlines");
  const dialog = page.getByRole("dialog");
  await button(page, "Cancel a").click();
  await page.getByLabel("Cancel every deadline").check();
  await see(dialog, "3 deadlines of s will be cancelled.");

  let refuse = await refuseLater(page, "Cancel");
  await button(page, "Cancel all").click();
  await button(page, "Keep").click({ force: true });
  for (let presses = 0; presses < 3; presses++) await page.keyboard.press("Escape");
  refuse();
  await see(dialog, "not today");

  refuse = await refuseLater(page, "Cancel");
  await button(page, "Cancel all").click();
  await page.clock.fastForward(10_000);
  await button(dialog, "Close").click();
  await page.locator("dialog").waitFor({ state: "detached" });
  refuse();
  await see(page, "Cancelling the deadlines of s failed: not today");
});

test("a batch's interval is checked beside its field, and a paused job tells that the batch goes on", async () => {
  const { page, call } = await startConsole();
  await call("PutJob", { job: { id: "report", schedule: { cron: { expression: "@yearly" } } } });
  await call("PauseJob", { id: "report" });
  await page.goto("/jobs/report");
  await button(page, "Start a batch…").click();
  const interval = page.getByLabel("Time between them");
  for (const [text, isBad] of [
    ["99ms", true],
    ["100ms", false],
    ["367d", true],
    ["366d", false],
  ]) {
    await interval.fill(text);
    expect(await interval.getAttribute("aria-invalid")).toBe(String(isBad));
    if (isBad) await see(page.locator(".tocsin-field", { has: interval }), "Use a time from 100ms to 366d.");
  }
  await button(page, "Start").click();
  await page.getByText("A running batch goes on firing while the job is paused.").waitFor();
  const countdowns = page.getByRole("table", { name: "Next fires" }).locator("td:last-child");
  expect(await countdowns.allTextContents()).toEqual(Array(4).fill("if resumed"));
});
