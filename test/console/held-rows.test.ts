import { expect, test } from "vitest";
import { button, see } from "./jobs-support.js";
import { startConsole, T } from "./support.js";

const putJob = (call, id) => call("PutJob", { job: { id, schedule: { cron: { expression: "@yearly" } } } });
const rowsOf = (page, name) => page.getByRole("table", { name }).locator("tbody tr");

async function start(options) {
  const started = await startConsole(options);
  const { call } = started;
  await putJob(call, "report");
  const run = async () => (await call("RunJob", { id: "report" })).fire.id;
  const fail = async (fireId, error = "disk full") => {
    await call("Ack", { acks: [{ fireId, error, permanent: true }] });
    return fireId;
  };
  return { ...started, run, fail };
}

/** Rests the pointer on the target, and returns a check that the target has not moved since. */
async function aimAt(target) {
  await target.hover();
  const { y } = await target.boundingBox();
  return async () => expect(Math.abs((await target.boundingBox()).y - y)).toBeLessThan(2);
}

test.each(["/", "/fires", "/jobs/report"])("on %s, a click hits the fire that it was aimed at", async (path) => {
  const { page, call, run, fail } = await start();
  const aimed = await fail(await run(), "aimed at");
  const above = await run();
  await page.goto(path);
  const expectStill = await aimAt(button(page.getByRole("row", { name: "aimed at" }), "Retry"));

  // A row above grows, a notice or a batch comes or goes further up the page, and new failures come.
  await fail(above, "a long error ".repeat(30));
  if (path === "/jobs/report") await call("StartBatch", { jobId: "report", count: 2 });
  const newer = await fail(await run());
  await button(page, /^Show \d new rows?$/).waitFor();
  await page.getByText(/has no subscriber|No batches/).waitFor({ state: "detached" });
  await expectStill();

  await page.mouse.down();
  await page.mouse.up();
  await see(page, /^Retried report \(due 1 Jan 2030/);
  const stateOf = async (fireId) => (await call("GetFire", { fireId })).fire.state;
  expect([await stateOf(aimed), await stateOf(newer)]).toEqual(["FIRE_STATE_WAITING", "FIRE_STATE_FAILED"]);
  await page.mouse.move(0, 0);
  await button(page, /^Show \d new rows?$/).waitFor({ state: "detached" });
  await see(page, "disk full");
});

test("a deadline that fires keeps its place, without its action, and a search is not held back", async () => {
  const { page, call, tick } = await start();
  const arm = (source, id, ttlSeconds) => call("Arm", { bundles: [{ source, claims: [{ id, ttlSeconds }] }] });
  await Promise.all([arm("s", "first", 1), arm("s", "second", 60)]);
  await page.goto("/deadlines");
  const expectStill = await aimAt(button(page, "Cancel second"));
  await arm("vault", "key", 30);
  await tick(T + 1000);
  await see(page.getByRole("row", { name: "first" }), "No longer listed");
  expect(await button(page, "Cancel first").count()).toBe(0);
  await expectStill();
  await page.getByLabel("Search by source").fill("vault");
  await expect.poll(() => rowsOf(page, "Deadlines").allInnerTexts()).toEqual([expect.stringMatching(/^key/)]);
});

test.each([
  ["the keyboard's focus", {}, (page) => button(page, "Run now").focus()],
  ["a touch screen", { hasTouch: true, isMobile: true }, (page) => button(page, "Pause").tap()],
])("under %s, a new job waits until it is asked for", async (_, options, use) => {
  const { page, call, run } = await start(options);
  await page.goto("/jobs");
  await use(page);
  await putJob(call, "audit");
  await run();
  await button(page, "Show 1 new row").waitFor();
  expect(await rowsOf(page, "Jobs").count()).toBe(1);
  await button(page, "Show 1 new row").press("Enter");
  await see(rowsOf(page, "Jobs").first(), "audit");
});
