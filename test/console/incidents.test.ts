import { expect, test } from "vitest";
import { button, see } from "./jobs-support.js";
import { iso, startConsole, T } from "./support.js";

const UNSURE = /may or may not have worked/;
const MINUTE_MS = 60_000;
const rowsOf = (page, name) => page.getByRole("table", { name, exact: true }).locator("tbody tr");
const expectRows = (page, name, count) => expect.poll(() => rowsOf(page, name).count()).toBe(count);

test("finds failures, and retries or discards exactly those that were counted", async () => {
  const { page, call, tick, cut, allowErrors } = await startConsole({ proxied: true, timezoneId: "Europe/Berlin" });
  allowErrors(/net::ERR_/);
  const fail = async (source, ids, errorOf, atMs) => {
    await call("Arm", { bundles: [{ source, claims: ids.map((id) => ({ id, expiresAt: iso(atMs) })) }] });
    const { fired } = await tick(atMs);
    await call("Ack", { acks: fired.map(({ id }, index) => ({ fireId: id, error: errorOf(index), permanent: true })) });
  };
  const inState = async (state) => (await call("ListFires", { state: `FIRE_STATE_${state}` })).fires;
  const timeout = (index) => `order ${48_210 + index} timed out`;
  await fail("shop-north", ["a", "b", "c"], timeout, T + MINUTE_MS);
  await fail("shop-south", ["d", "e"], () => "disk full", T + 10 * MINUTE_MS);

  await page.goto("/fires");
  await button(page, "Failures by error").click();
  await expectRows(page, "Failures by error", 2);
  for (const [label, text, count] of [
    ["Error contains", "DISK", 2],
    ["Source contains", "north", 3],
    ["Claim", "e", 1],
    ["Fired from", "2030-01-01T01:05", 2],
    ["Fired until", "2030-01-01T01:05", 3],
  ]) {
    await page.getByLabel(label).fill(text);
    await expectRows(page, "Fires", count);
    await page.getByLabel(label).fill("");
    await expectRows(page, "Fires", 5);
  }

  await button(page, "Show 3 fires").click();
  await expectRows(page, "Fires", 3);
  await button(page, "Retry all…").click();
  await see(page.getByRole("dialog"), "3 failed fires");
  await page.getByLabel("Spread over").fill("30m");
  await fail("shop-north", ["late"], timeout, T + 11 * MINUTE_MS);
  cut.add("RecoverFires");
  await button(page, "Retry 3 fires").click();
  await see(page, UNSURE);
  cut.clear();
  await button(page, "Retry 3 fires").click();
  await see(page, "Retried 0 fires, spread over 30m. 3 had been dealt with since the count.");
  const retried = await inState("WAITING");
  expect(retried.map(({ deadline }) => deadline.claimId).sort()).toEqual(["a", "b", "c"]);
  expect(new Set(retried.map(({ retryAt }) => retryAt)).size).toBe(3);

  await button(page, "Show every error").click();
  await button(page, "Discard all…").click();
  await see(page, "Discard every failed fire?");
  await button(page, "Discard 3 fires").click();
  await see(page, "Discarded 3 fires.");
  expect([(await inState("FAILED")).length, (await inState("SKIPPED")).length]).toEqual([0, 3]);

  await page.goto(`/fires/${retried[0].id}`);
  await see(rowsOf(page, "Failed attempts"), /^order \d+ timed out$/);
  await see(rowsOf(page, "Failed attempts"), /1 Jan 2030, 01:01:00/);

  // Without the time, the buttons would reach more than the link asked for.
  await page.goto("/fires?state=failed&from=yesterday");
  await see(page.getByRole("alert"), /yesterday/);
  expect(await button(page, "Discard all…").count()).toBe(0);
});

test("pauses and limits a topic, explains its job, and backfills that once", async () => {
  const { page, call, cut, allowErrors } = await startConsole({ proxied: true });
  allowErrors(/net::ERR_/);
  const schedule = { cron: { expression: "0 9 * * *" }, timezone: "Asia/Tokyo" };
  await call("PutJob", { job: { id: "report", topic: "mail", schedule, overlap: "OVERLAP_WAIT" } });
  const mail = async () => (await call("ListTopics")).topics[0];

  await page.goto("/");
  await page.getByRole("link", { name: "All topics" }).click();
  await button(page, "Pause a topic…").click();
  await page.getByRole("dialog").getByLabel("Topic").fill("mail");
  await button(page.getByRole("dialog"), "Pause").click();
  await button(page, "Limits…").click();
  await page.getByLabel("Deliveries").fill("30");
  await page.getByLabel("Per").fill("1m");
  await call("LimitTopic", { topic: "mail", maxInFlight: 4 });
  await button(page, "Save").click();
  await see(rowsOf(page, "Topics"), "4 in flight, 30 per 1m");
  await page.goto("/");
  await see(rowsOf(page, "Topics"), "Paused");

  await page.goto("/jobs/report");
  await button(page, "Pause").click();
  await see(rowsOf(page, "Changes"), "Paused");
  const outlook = page.getByRole("region", { name: "Will it run?" });
  await see(outlook, /^It has been paused since 1 Jan 2030, 00:00:00 UTC/);
  await see(outlook, /^Its topic "mail" has been paused/);

  const preview = async (until) => {
    await page.getByLabel("From").fill("2029-12-01 09:00");
    await page.getByLabel("Until").fill(until);
    await button(page, "Preview").click();
  };
  const start = button(page, "Start the backfill");
  await button(page, "Backfill…").click();
  await preview("2030-01-01 09:01");
  await see(page, "This is in the future. It is 2030-01-01 09:00 in Asia/Tokyo.");
  expect(await start.isDisabled()).toBe(true);
  await preview("2029-12-20 09:00");
  await see(page, "20 occurrences");
  const shown = await page.getByRole("list", { name: "Occurrences" }).getByRole("listitem").allInnerTexts();
  expect([shown[0], ...shown.slice(-2)]).toEqual(["2029-12-01 09:00", "9 more, and then", "2029-12-20 09:00"]);
  cut.add("BackfillJob");
  await start.click();
  await see(page, UNSURE);
  cut.clear();
  await page.reload();
  await button(page, "Backfill…").click();
  await preview("2029-12-20 09:00");
  await start.click();
  await see(page, "Started a backfill of 20 occurrences of report.");
  const { batches } = await call("ListBatches", { jobId: "report" });
  expect(batches).toMatchObject([{ count: 20, backfill: { startAt: "2029-12-01T00:00:00Z" } }]);
  await call("Tick", { now: iso(T) });
  await see(rowsOf(page, "Batches"), /1 of 20 fired/);
  await button(page, "Cancel…").click();
  await button(page, "Cancel the backfill").click();
  await see(rowsOf(page, "Batches"), "Cancelled");

  await outlook.getByRole("link", { name: "See the topics" }).first().click();
  await button(rowsOf(page, "Topics"), "Resume").click();
  await see(page, "Resumed mail.");
  expect(await mail()).toMatchObject({ paused: false, maxInFlight: 4, rate: { count: 30, per: "60s" } });
});
