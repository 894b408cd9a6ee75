import { expect, test } from "vitest";
import { see } from "./jobs-support.js";
import { startConsole, T } from "./support.js";

const isWatch = (request) => request.url().endsWith("/Watch");

/** A console that learns of changes from Watch alone. `fire` makes a fire for each id. */
async function withoutPoll() {
  const started = await startConsole();
  await started.page.addInitScript(() => {
    const { setInterval } = window;
    window.setInterval = (action, ms) => (ms > 1000 ? 0 : setInterval(action, ms));
  });
  const fire = async (ids) => {
    await started.call("Arm", { bundles: [{ source: "s", claims: ids.map((id) => ({ id, ttlSeconds: 0 })) }] });
    await started.tick(T);
  };
  return { ...started, fire };
}

test("a hidden tab closes its Watch, and catches up when it is shown", async () => {
  const { page, fire } = await withoutPoll();
  const setHidden = (value) =>
    page.evaluate((hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await page.goto("/fires");
  await see(page, "Live");
  await Promise.all([page.waitForEvent("requestfailed", isWatch), setHidden(true)]);
  await fire(["meanwhile"]);
  await Promise.all([page.waitForRequest(isWatch), setHidden(false)]);
  await see(page, "meanwhile");
});

test("a flood of fires pauses the Watch, and what comes in the pause is shown", async () => {
  const { page, fire } = await withoutPoll();
  await page.goto("/fires");
  await see(page, "Live");
  const flood = Array.from({ length: 2000 }, (_, index) => `c${index}`);
  await Promise.all([page.waitForEvent("requestfailed", isWatch), fire(flood)]);
  for (const id of ["in the pause", "after it"]) {
    await fire([id]);
    await see(page, id);
  }
});

test("a sidecar that hangs is reported, and followed again once it answers", async () => {
  const { page, sidecar } = await startConsole();
  await page.clock.install();
  await page.goto("/fires");
  await see(page, "Live");
  process.kill(sidecar.pid, "SIGSTOP");
  await expect.poll(() => page.clock.fastForward("01:00").then(() => page.getByText("Offline").count())).toBe(1);
  await see(page, /Disconnected\. The sidecar does not answer\./);
  process.kill(sidecar.pid, "SIGCONT");
  await see(page, "Live");
  await expect.poll(() => page.getByRole("alert").count()).toBe(0);
});

test("data that cannot be read again is marked as old", async () => {
  const { page, call, allowErrors } = await startConsole();
  allowErrors(/503.*ListDeadlines$/);
  await call("Arm", { bundles: [{ source: "s", claims: [{ id: "licence", ttlSeconds: 60 }] }] });
  await page.goto("/deadlines");
  await see(page, "licence");
  const json = { code: "unavailable", message: "the store is down" };
  await page.route("**/ListDeadlines", (route) => route.fulfill({ status: 503, json }));
  await see(page, "This may be out of date: the store is down");
  expect(await page.getByText("licence").count()).toBe(1);
  await page.unroute("**/ListDeadlines");
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test.each(["/fires?state=failed&source=s", "/jobs/report?state=failed"])("%s is left to the poll", async (path) => {
  const { page, call, fire } = await withoutPoll();
  await call("PutJob", { job: { id: "report", schedule: { cron: { expression: "@yearly" } } } });
  let lists = 0;
  page.on("request", (request) => request.url().endsWith("/ListFires") && lists++);
  await page.goto(path);
  await see(page, /No fire matches|No such fires/);
  for (const id of ["a", "b"]) await Promise.all([page.waitForResponse("**/GetSession"), fire([id])]);
  expect(lists).toBe(1);
});
