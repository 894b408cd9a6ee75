import { expect, test } from "vitest";
import { iso, startConsole, T } from "./support.js";

const HOUR = 3_600_000;
const claims = (count) =>
  Array.from({ length: count }, (_, i) => ({ id: `c${i}`, expiresAt: iso(T + HOUR + i * 1000) }));
const shown = (page) => page.locator("table[aria-label=Deadlines] td:first-child").allInnerTexts();
const button = (page, name) => page.getByRole("button", { name, exact: true });

test("counts down by the server's clock, pages and searches, all in the URL", async () => {
  const { page, call, tick } = await startConsole();
  await call("Arm", {
    bundles: [
      { source: "scanner", claims: claims(52) },
      { source: "Vault 100%", claims: [{ id: "key", ttlSeconds: 9000 }] },
    ],
  });
  await page.goto("/deadlines");
  await page.getByText("in 1h", { exact: true }).first().waitFor();
  await tick(T + HOUR);
  await page.getByText("in 1s", { exact: true }).waitFor();
  await expect.poll(async () => (await shown(page))[0]).toBe("c1");

  await button(page, "Next").click();
  await expect.poll(() => shown(page)).toEqual(["c51", "key"]);
  await page.reload();
  await expect.poll(() => shown(page)).toEqual(["c51", "key"]);
  await button(page, "Previous").click();
  await expect.poll(() => shown(page)).toHaveLength(50);

  await page.getByLabel("Search by source").fill("vault 100%");
  await expect.poll(() => shown(page)).toEqual(["key"]);
  expect(new URL(page.url()).search).toBe("?q=vault+100%25");
});

test("cancels only after confirmation", async () => {
  const { page, call } = await startConsole();
  await call("Arm", { bundles: [{ source: "s", claims: claims(3) }] });
  await page.goto("/deadlines");
  await button(page, "Cancel c0").press("Enter");
  await page.getByRole("dialog").press("Escape");
  await button(page, "Cancel c1").click();
  await button(page, "Cancel deadline").click();
  await page.getByText("Cancelled c1 of s.").waitFor();
  await page.locator("h1").click();
  await expect.poll(() => shown(page)).toEqual(["c0", "c2"]);

  await button(page, "Cancel c0").click();
  await page.getByLabel("Cancel every deadline of this source").check();
  await button(page, "Cancel all").click();
  await page.locator("h1").click();
  await page.getByText("No pending deadlines").waitFor();
  expect((await call("GetStatus")).pendingDeadlines).toBe(0);
});

test("arms a dropped file, and says why each claim was skipped", async () => {
  const { page, call } = await startConsole();
  await page.goto("/deadlines");
  await page.getByLabel("Topic").fill("audits");
  const bundle = {
    source: "s",
    claims: [{ id: "ok", ttlSeconds: 60 }, { id: "timeless" }, { id: "typo", expiresAt: "soon" }],
  };
  const dataTransfer = await page.evaluateHandle(
    (text) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([text], "bundle.json"));
      return transfer;
    },
    `\uFEFF${JSON.stringify(bundle, null, 2).replaceAll("\n", "\r\n")}`,
  );
  await page.dispatchEvent("h1", "drop", { dataTransfer });
  await page.getByText("bundle.json: 1 armed, 0 unchanged, 2 skipped").waitFor();
  expect(await page.locator("table[aria-label='Skipped claims'] tbody tr").allInnerTexts()).toEqual([
    expect.stringMatching(/timeless.*No deadline/s),
    expect.stringMatching(/typo.*Invalid.*soon/s),
  ]);
  await expect.poll(() => shown(page)).toEqual(["ok"]);
  expect((await call("ListDeadlines")).deadlines[0].topic).toBe("audits");
});

test("arming with no topic keeps a deadline's own, and says what it moved or removed", async () => {
  const { page, call } = await startConsole();
  await call("Arm", { bundles: [{ source: "s", claims: claims(2) }], topic: "audits" });
  await page.goto("/deadlines");
  const choose = (list) => {
    const buffer = Buffer.from(JSON.stringify({ source: "s", claims: list }));
    return page.locator("input[type=file]").setInputFiles({ name: "b.json", mimeType: "application/json", buffer });
  };
  await choose(claims(2));
  await page.getByText("b.json: 0 armed, 2 unchanged, 0 skipped", { exact: true }).waitFor();
  expect((await call("ListDeadlines")).deadlines.map(({ topic }) => topic)).toEqual(["audits", "audits"]);
  await page.getByLabel("Topic").fill("mail");
  await choose([...claims(1), { id: "c1" }]);
  await page.getByText("1 moved to another topic, 1 removed").waitFor();
});

test("names a chosen file that it refuses, and arms none of the others", async () => {
  const { page, call, allowErrors } = await startConsole();
  allowErrors(/400.*\/Arm$/);
  await page.goto("/deadlines");
  const good = JSON.stringify({ source: "s", claims: claims(1) });
  const file = (name, buffer) => ({ name, mimeType: "application/json", buffer });
  for (const [buffer, message] of [
    [Buffer.from("{"), /^bad\.json: .*JSON/],
    [Buffer.from(`\uFEFF${good}`, "utf16le"), /^bad\.json: .*UTF-8/],
    [Buffer.alloc(16 * 1024 * 1024, " "), /^bad\.json: .*16 MiB/],
  ]) {
    await page
      .locator("input[type=file]")
      .setInputFiles([file("good.json", Buffer.from(good)), file("bad.json", buffer)]);
    await page.getByRole("alert").getByText(message).waitFor();
  }
  expect((await call("GetStatus")).pendingDeadlines).toBe(0);
});

test("shows a deadline's payload, and withdraws a fire that has not been delivered", async () => {
  const { page, call, tick } = await startConsole();
  const trial = (atMs) => ({
    source: "user/7",
    claims: [{ id: "trial", expiresAt: iso(atMs), payload: { plan: "<pro>" } }],
  });
  await call("Arm", { bundles: [trial(T + 1000)] });
  await tick(T + 1000);
  await call("Arm", { bundles: [trial(T + 60_000)] });
  await page.goto("/deadlines");
  await page.getByRole("cell", { name: '{"plan":"<pro>"}' }).waitFor();
  await page.getByRole("button", { name: "Cancel trial" }).click();
  await page.getByLabel("Also withdraw").check();
  await page.getByRole("button", { name: "Cancel deadline" }).click();
  await page.getByText("Cancelled trial of user/7. Withdrew 1 fire.").waitFor();

  await page.goto(`/fires/${(await call("ListFires")).fires[0].id}`);
  await page.getByText("Its deadline was withdrawn").waitFor();
  await page.getByRole("figure", { name: "Payload" }).getByText('"plan": "<pro>"').waitFor();
});
