import { expect, test } from "vitest";
import { button, see } from "./jobs-support.js";
import { startConsole, T } from "./support.js";

const job = { id: "report", schedule: { cron: { expression: "@yearly" } } };
const UNSURE = /may or may not have worked/;

async function start(path) {
  const started = await startConsole({ proxied: true });
  started.allowErrors(/net::ERR_|status of 40[049]/);
  await started.call("PutJob", { job });
  await started.page.goto(path);
  return started;
}

/** Each call of the RPC reaches the server twice and the page sees the second answer, as when a browser resends. */
const resend = (page, name) => page.route(`**/${name}`, (route) => route.fetch().then(() => route.continue()));

async function holdEnter(page, target, afterFirstPress) {
  await target.focus();
  await page.keyboard.down("Enter");
  await afterFirstPress();
  for (let repeat = 0; repeat < 4; repeat++) await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
}

test("Run now makes one run through lost answers and a reload, and another when asked anew", async () => {
  const { page, call, cut } = await start("/jobs/report");
  const runs = async () => (await call("ListFires")).fires.length;
  cut.add("RunJob");
  await button(page, "Run now").click();
  await see(page, UNSURE);
  expect(await runs()).toBe(1);
  cut.clear();
  await page.reload();
  await button(page, "Run now").click();
  await see(page, /^Fired report once, at /);
  expect(await runs()).toBe(1);
  await button(page, "Run now").click();
  await see(page, "Fired report.");
  expect(await runs()).toBe(2);
});

test("Start makes one batch through lost answers", async () => {
  const { page, call, cut } = await start("/jobs/report");
  cut.add("StartBatch");
  await button(page, "Start a batch…").click();
  await button(page, "Start").click();
  await see(page, UNSURE);
  cut.clear();
  await button(page, "Start").click();
  await see(page, /^Started the batch of 5 fires of report/);
  expect((await call("ListBatches", { jobId: "report" })).batches).toHaveLength(1);
});

test("a held Enter key runs once, and does not confirm the dialog that it opens", async () => {
  const { page, call } = await start("/jobs/report");
  await holdEnter(page, button(page, "Run now"), () => see(page, "Fired report."));
  await holdEnter(page, button(page, "Start a batch…"), () => page.getByRole("dialog").waitFor());
  await button(page, "Cancel").click();
  expect((await call("ListFires")).fires).toHaveLength(1);
  expect((await call("ListBatches", { jobId: "report" })).batches).toEqual([]);
});

test("the builder knows a save that the browser sent twice, and so does Delete", async () => {
  const { page, call } = await start("/jobs/-/new");
  await resend(page, "PutJob");
  await resend(page, "DeleteJob");
  await page.getByLabel("Id", { exact: true }).fill("digest");
  await page.getByLabel("Payload").fill('{"b": 1, "a": 2}');
  await button(page, "Create job").click();
  await page.getByRole("link", { name: "Edit" }).click();
  await page.getByLabel("Description").fill("mine");
  await button(page, "Save changes").click();
  await page.waitForURL("**/jobs/digest");
  expect((await call("GetJob", { id: "digest" })).job).toMatchObject({ revision: 2, description: "mine" });
  await button(page, "Delete…").click();
  await button(page, "Delete").click();
  await see(page, "Deleted digest.");
});

test("the builder goes on from its own unanswered save, but not from someone else's", async () => {
  const { page, call, cut } = await start("/jobs/report/edit");
  const saveUnanswered = async (description) => {
    await page.getByLabel("Description").fill(description);
    cut.add("PutJob").add("ApplyJobs");
    await button(page, "Save changes").click();
    await see(page, UNSURE);
    cut.clear();
  };
  await saveUnanswered("first");
  await page.getByLabel("Description").fill("second");
  await button(page, "Save changes").click();
  await see(page, "Saved report.");
  expect((await call("GetJob", { id: "report" })).job).toMatchObject({ revision: 3, description: "second" });

  await page.getByRole("link", { name: "Edit" }).click();
  await saveUnanswered("third");
  await call("PutJob", { job: { ...job, description: "theirs" } });
  await button(page, "Save changes").click();
  await see(page.getByRole("table", { name: "What changed" }), "theirs");
});

test("Retry and Settle report success when sent twice, and a refusal when someone else came first", async () => {
  const { page, call, tick } = await start("/fires");
  const claims = ["retried", "settled", "taken"].map((id) => ({ id, ttlSeconds: 0 }));
  await call("Arm", { bundles: [{ source: "s", claims }] });
  const { fired } = await tick(T);
  await call("Ack", { acks: fired.map(({ id }) => ({ fireId: id, error: "disk full", permanent: true })) });
  const row = (name) => page.getByRole("row", { name: new RegExp(`^${name}`) });
  await resend(page, "RecoverFire");
  await button(row("retried"), "Retry").click();
  await see(page, /^Retried retried of s /);
  await button(row("settled"), "Settle…").click();
  await button(page, "Settle").click();
  await see(page, /^Settled settled of s /);

  await button(row("taken"), "Settle…").click();
  await call("RecoverFire", { fireId: fired.find(({ deadline }) => deadline.claimId === "taken").id, result: 1 });
  await button(page, "Settle").click();
  await see(page.getByRole("dialog"), /is done; only a failed fire/);
});
