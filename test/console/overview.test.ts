import { expect, test } from "vitest";
import { iso, startConsole, T } from "./support.js";

const MARKUP = '<img src="x"><b>50%2F/é</b>';

test("follows fires from coming up to stuck, failed and recovered", async () => {
  const { page, call, tick, subscribe } = await startConsole();
  await page.goto("/");
  await page.getByText("Nothing is scheduled").waitFor();
  const claims = ["a", "b"].map((id) => ({ id, expiresAt: iso(T + 1000) }));
  await call("Arm", { bundles: [{ source: "s", claims }], topic: "audits" });
  await page.getByRole("figure", { name: "What comes due" }).getByText("Deadlines 2").first().waitFor();

  await tick(T + 1250);
  await page.getByText("2 fires waiting on audits, which has no subscriber.").waitFor();
  await page.getByText("Worst 250ms").waitFor();

  const failing = await subscribe(() => ({ error: "disk full", permanent: true }));
  const failed = page.getByRole("table", { name: "Failed fires" });
  await expect.poll(() => failed.getByText("disk full").count()).toBe(2);
  failing.close();
  await page.getByText("0 subscribers connected").waitFor();
  await subscribe(() => ({ result: "retried" }));

  await failed.getByRole("button", { name: "Settle…" }).first().click();
  await page.getByLabel("Result").fill("{oops");
  await page.getByRole("button", { name: "Settle", exact: true }).click();
  await page.getByText("The result is not JSON").waitFor();
  await page.getByLabel("Result").fill('{"id": 1234567890123456789}');
  await page.getByRole("button", { name: "Settle", exact: true }).click();
  await page.getByText("result.id: 1234567890123456789 is beyond 2^53").waitFor();
  await page.getByLabel("Result").fill('"settled"');
  await page.getByRole("button", { name: "Settle", exact: true }).click();
  await page.mouse.move(0, 0);
  await expect.poll(() => failed.getByText("disk full").count()).toBe(1);
  await failed.getByRole("button", { name: "Retry" }).click();
  await page.getByText("Needs attention").waitFor({ state: "detached" });
  await expect
    .poll(async () => (await call("ListFires")).fires.map(({ result }) => result).sort())
    .toEqual(["retried", "settled"]);
});

test("shows markup as text, within a phone's width", async () => {
  const { page, call, tick, subscribe } = await startConsole({ viewport: { width: 375, height: 700 } });
  const id = MARKUP + "x".repeat(500);
  await subscribe(() => ({ error: id, permanent: true }));
  await call("Arm", {
    bundles: [
      {
        source: id,
        claims: [
          { id, ttlSeconds: 0 },
          { id: `${id}2`, ttlSeconds: 60 },
        ],
      },
    ],
    topic: id,
  });
  await tick(T);
  await expect.poll(async () => (await call("GetStatus")).failedFires).toBe(1);
  const [fire] = (await call("ListFires")).fires;
  for (const path of ["/", "/deadlines", "/fires?state=failed", `/fires/${encodeURIComponent(fire.id)}`]) {
    await page.goto(path);
    await page.getByText(id, { exact: true }).first().waitFor();
    expect(await page.locator("main img, main b").count(), path).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), path).toBeLessThanOrEqual(375);
  }
});

test("links to the jobs . and .. from what is coming and from a fire", async () => {
  const { page, call } = await startConsole();
  for (const [id, path] of [
    [".", "/jobs/-/dot"],
    ["..", "/jobs/-/dot-dot"],
  ]) {
    await call("PutJob", { job: { id, schedule: { cron: { expression: "0 1 * * *" } } } });
    const { fire } = await call("RunJob", { id });
    for (const from of ["/", `/fires/${encodeURIComponent(fire.id)}`]) {
      await page.goto(from);
      expect(await page.getByRole("link", { name: id, exact: true }).first().getAttribute("href"), from).toBe(path);
    }
  }
});

test("settles a fire that newer failures have pushed off the list", async () => {
  const { page, call, tick, subscribe } = await startConsole();
  await subscribe(() => ({ error: "disk full", permanent: true }));
  const fail = async (...ids) => {
    await call("Arm", { bundles: [{ source: "s", claims: ids.map((id) => ({ id, ttlSeconds: 0 })) }] });
    return (await tick(T)).fired;
  };
  const [{ id: fireId }] = await fail("oldest");
  await page.goto("/");
  await page.getByRole("button", { name: "Settle…" }).click();
  await page.getByLabel("Result").fill('"by hand"');
  await fail("a", "b", "c", "d", "e");
  await page.getByText("Show 5 new rows").waitFor();
  expect(await page.getByRole("dialog").innerText()).toMatch(/oldest of s \(due 1 Jan 2030.*disk full/s);
  await page.getByRole("button", { name: "Settle", exact: true }).click();
  await page.getByText(/^Settled oldest of s \(due /).waitFor();
  expect((await call("GetFire", { fireId })).fire.result).toBe("by hand");
});

test("manual runs do not weigh in the mean lateness", async () => {
  const { page, call, tick } = await startConsole();
  await call("PutJob", { job: { id: "report", schedule: { cron: { expression: "@yearly" } } } });
  await call("RunJob", { id: "report" });
  const claims = [120, 600].map((ttlSeconds) => ({ id: `in ${ttlSeconds}`, ttlSeconds }));
  await call("Arm", { bundles: [{ source: "s", claims }] });
  await tick(T + 120_400);
  await call("RunJob", { id: "report" });
  await tick(T + 600_200);
  await page.goto("/");
  await page.getByText("Worst 400ms").waitFor();
  expect(await page.getByText("Mean 300ms").count()).toBe(1);
});

test("a failed fire's page has its idempotency key and its result", async () => {
  const { page, call, tick } = await startConsole();
  await call("Arm", { bundles: [{ source: "s", claims: [{ id: "licence", ttlSeconds: 0 }] }] });
  const [{ id, idempotencyKey }] = (await tick(T)).fired;
  await call("Ack", { acks: [{ fireId: id, error: "declined", permanent: true, result: { status: 402 } }] });
  await page.goto(`/fires/${encodeURIComponent(id)}`);
  await page.getByText(idempotencyKey).waitFor();
  expect(await page.getByRole("figure", { name: "Result" }).innerText()).toContain('"status": 402');
});
