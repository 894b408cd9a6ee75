import { expect, test } from "vitest";
import { button, see } from "./jobs-support.js";
import { startConsole, T } from "./support.js";

const field = (page, label) => page.getByLabel(label, { exact: true });
const chosen = (page, label) => field(page, label).locator("option:checked").textContent();
const schedule = { cron: { expression: "@yearly" } };
const worker = (name, kind) => ({ topics: [`target:${name}`], targets: [{ name, kind: `TARGET_KIND_${kind}` }] });

test("a command's output and a response show as text, in the history and on the fire's page", async () => {
  const { page, call, subscribe } = await startConsole();
  const output = `${"copying\n".repeat(60)}<b>disk</b> "full"\n`;
  await subscribe(
    () => ({ error: "the command failed", result: { exitCode: 3, output } }),
    worker("backup", "COMMAND"),
  );
  await subscribe(() => ({ result: { status: 202, body: '{"queued": 1}', took: 5 } }), worker("mail", "HTTP"));
  await subscribe(() => ({ result: { status: 202, body: "mine" } }));
  for (const [id, topic] of Object.entries({ backup: "target:backup", mail: "target:mail", plain: "jobs" })) {
    await call("PutJob", { job: { id, topic, schedule } });
    await call("RunJob", { id });
  }
  const history = page.getByRole("table", { name: "History" });

  await page.goto("/jobs/backup");
  for (const text of ["Failed", "exit code 3", '<b>disk</b> "full"']) await see(history, text);
  await history.getByRole("link").click();
  const block = page.getByRole("figure", { name: "Output (exit code 3)" }).locator("pre");
  expect(await block.textContent()).toBe(output);
  expect(await block.evaluate((pre) => pre.scrollTop)).toBeGreaterThan(0);

  await page.goto("/jobs/mail");
  await see(history, "HTTP 202");
  await history.getByRole("link").click();
  await see(page.getByRole("figure", { name: "Response body (HTTP 202)" }), '{"queued": 1}');
  await page.getByRole("figure", { name: "Rest of the result" }).getByText('"took": 5').waitFor();

  await page.goto("/jobs/plain");
  await history.getByText('"status":202').waitFor();
});

test("the builder offers targets with a worker, and leaves overlap and attempts to the target", async () => {
  const { page, call, subscribe } = await startConsole();
  (await subscribe(undefined, worker("gone", "HTTP"))).close();
  await subscribe(undefined, worker("backup", "COMMAND"));
  await expect.poll(async () => (await call("ListTargets")).targets.map((t) => t.hasWorker)).toEqual([true, false]);
  const save = async (name, id) => {
    await button(page, name).click();
    await page.waitForURL(`**/jobs/${id}`);
    const { topic, overlap, maxAttempts } = (await call("GetJob", { id })).job;
    return { topic, overlap, maxAttempts: maxAttempts || undefined };
  };
  const unset = { topic: "target:backup", overlap: "OVERLAP_UNSPECIFIED", maxAttempts: undefined };

  await page.goto("/jobs/-/new");
  await field(page, "Id").fill("new");
  await field(page, "Target").selectOption("backup (runs a command)");
  expect(await field(page, "Target").locator("option").count()).toBe(2);
  expect(await chosen(page, "Overlap")).toBe("Target's default: Skip");
  await field(page, "Create the job paused").check();
  await see(page, "The job starts paused, and its schedule does not fire until it is resumed.");
  expect(await save("Create job", "new")).toEqual(unset);
  for (const text of ["Target's default: Skip", "Target's default: 1", "Paused"]) await see(page, text);

  await page.getByRole("link", { name: "Edit" }).click();
  await field(page, "Timeout").fill("10m");
  expect(await save("Save changes", "new")).toEqual(unset);
  await page.getByRole("link", { name: "Edit" }).click();
  await field(page, "Overlap").selectOption("Allow");
  await field(page, "Attempts").fill("20");
  expect(await save("Save changes", "new")).toEqual({ ...unset, overlap: "OVERLAP_ALLOW", maxAttempts: 20 });

  await call("PutJob", { job: { id: "moved", schedule } });
  await page.goto("/jobs/moved");
  for (const text of ["Allow", "Up to 20"]) await see(page, text);
  await page.getByRole("link", { name: "Edit" }).click();
  await field(page, "Topic").fill("target:typo");
  await page.getByText("No worker has ever run target:typo").waitFor();
  await field(page, "Topic").fill("target:gone");
  expect(await save("Save changes", "moved")).toEqual({ ...unset, topic: "target:gone" });
  await page.getByText("No worker runs target:gone at the moment.").waitFor();
});

test("the public, who is not told the topic, still sees that the target decides", async () => {
  const { page, call } = await startConsole({ role: "public" });
  await call("PutJob", { job: { id: "backup", topic: "target:backup", schedule } });
  await page.goto("/jobs/backup");
  await see(page, "Target's default");
});

test("the overview does not count a subscriber of all topics for a target", async () => {
  const { page, call, subscribe, tick } = await startConsole();
  await subscribe();
  await call("PutJob", { job: { id: "backup", topic: "target:backup", schedule: { every: { interval: "60s" } } } });
  await tick(T + 60_000);
  await page.goto("/");
  await page
    .getByText(/no subscriber/i)
    .first()
    .waitFor();
});
