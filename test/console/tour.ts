// A walk through every screen and dialog, with something in each, for the checks that hold for all of them.
import { join } from "node:path";
import axe from "axe-core";
import { expect, onTestFinished } from "vitest";
import { createClient } from "../../client/index.js";
import { PermanentError } from "../../client/worker/handler.js";
import { createPactExecutor } from "../../targets/pact/index.js";
import { fundedNode, keyFileOf, RENT } from "../pact/executor-rig.js";
import { GAS, payroll, SEED, TRANSFER } from "../pact/target-options.js";
import { FULL_TOKEN } from "../support/secrets.js";
import { scratch } from "../support/sidecar.js";
import { button, see } from "./jobs-support.js";

/** Gives a secured sidecar jobs, a batch, deadlines, and fires that are done, failed and waiting. */
export async function furnish({ address }) {
  const node = await fundedNode({ mineEveryMs: 50 });
  const client = createClient({ address, token: FULL_TOKEN });
  const signers = [{ keyFile: keyFileOf(SEED), capabilities: [GAS, TRANSFER] }];
  const explorerUrl = "https://explorer.example/tx/{requestKey}";
  const target = payroll({ node: node.url, signers, explorerUrl, confirmations: 0, pollInterval: 50 });
  const executor = await createPactExecutor({ targets: { payroll: target }, journal: join(scratch(), "journal") });
  onTestFinished(async () => {
    await executor.close();
    await client.close();
  });
  await executor.subscribe(client).ready;
  const report = ({ cause, attempt }) => {
    if (cause === "manual" && attempt === 1) throw new PermanentError("The mail server refused the report.");
    return { sent: 12 };
  };
  client.subscribe({ byTopic: { mail: report } });

  const weekdays = { cron: { expression: "0 9 * * MON-FRI" }, timezone: "Europe/Berlin" };
  await client.putJob({ id: "report", description: "Sales, by mail", schedule: weekdays, topic: "mail" });
  await client.putJob({ id: "rent", schedule: "0 6 1 * *", topic: "target:payroll", payload: RENT });
  await client.putJob({ id: "stocktake", schedule: "@weekly", startPaused: true });
  await client.putJob({ id: "sync", schedule: "*/30 * * * *", topic: "mail", payload: { full: false } });
  const claims = [0, 2400, 30_000].map((ttlSeconds, index) => ({ id: `licence-${index + 1}`, ttlSeconds }));
  await client.arm({ source: "scanner", claims });
  const runToEnd = async (id) => {
    const fireId = (await client.jobs.runJob({ id })).fire.id;
    await expect.poll(async () => (await client.fires.getFire({ fireId })).fire.finishedAt).toBeDefined();
    return fireId;
  };
  const [failed, paid] = await Promise.all([runToEnd("report"), runToEnd("rent")]);
  await client.jobs.startBatch({ jobId: "report", count: 5, interval: { seconds: 3600n } });
  await client.fires.pauseTopic({ topic: "deadlines" });
  await client.fires.limitTopic({ topic: "mail", maxInFlight: 8, rate: { count: 20 } });
  return { client, failed, paid };
}

/** Calls `visit(name)` at each stop, as a writer. `href` gives the address of a place. */
export async function tour(page, { client, failed, paid }, href, visit) {
  const open = async (place, text) => {
    await page.goto(href(place));
    await see(page, text);
    await expect.poll(() => page.locator(".tocsin-loading").count()).toBe(0);
  };
  const dialog = async (opener, name, prepare) => {
    await page.getByRole("button", { name: opener }).first().click();
    await page.getByRole("dialog").waitFor();
    await prepare?.();
    await visit(name);
    await page.keyboard.press("Escape");
  };

  await open({ screen: "overview" }, "licence-2");
  await visit("overview");
  await open({ screen: "jobs" }, "stocktake");
  await visit("jobs");
  await dialog("Delete…", "delete-dialog");
  await open({ screen: "job", id: "report" }, /refused the report/);
  await visit("job");
  await dialog(/^Cancel/, "cancel-batch-dialog");
  await dialog("Backfill…", "backfill-dialog", async () => {
    await page.getByLabel("From").fill("2020-03-02 00:00");
    await page.getByLabel("Until").fill("2020-03-31 00:00");
    await button(page, "Preview").click();
    await see(page, "21 occurrences");
  });
  await open({ screen: "fires" }, "licence-1");
  await visit("fires");
  await button(page, "Failures by error").click();
  await button(page, "Show 1 fire").click();
  await expect.poll(() => page.locator(".tocsin-loading").count()).toBe(0);
  await visit("failures");
  await dialog("Retry all…", "retry-all-dialog", () => see(page, "1 failed fire"));
  await open({ screen: "topics" }, "8 in flight, 20 per 1s");
  await visit("topics");
  await dialog("Limits…", "limits-dialog");
  await dialog("Pause a topic…", "pause-topic-dialog");
  await open({ screen: "fire", id: failed }, /refused the report/);
  await visit("fire");
  await dialog("Settle…", "settle-dialog");
  await open({ screen: "deadlines" }, "licence-2");
  await visit("deadlines");
  await dialog("Cancel licence-2", "cancel-deadline-dialog");

  await open({ screen: "newJob" }, "Preview");
  await page.getByRole("radio", { name: "Weekly" }).check();
  await button(page, "Create job").click();
  await page.locator("[aria-invalid=true]").first().waitFor();
  await visit("builder");
  await page.getByRole("link", { name: "Cancel" }).click();
  await page.getByRole("dialog").waitFor();
  await visit("leave-dialog");
  await button(page, "Discard").click();

  await open({ screen: "editJob", id: "sync" }, "Preview");
  await page.getByLabel("Description").fill("Mine");
  await client.putJob({ id: "sync", description: "Theirs", schedule: "@hourly", topic: "mail" });
  await button(page, "Save changes").click();
  await page.getByRole("table", { name: "What changed" }).waitFor();
  await visit("conflict");

  await open({ screen: "job", id: "rent" }, "Done");
  await page.locator("summary").click();
  await visit("pact-job");
  await dialog("Start a batch…", "batch-dialog");
  await button(page, "Pause").click();
  await see(page, "Paused rent.");
  await visit("toast");
  await open({ screen: "fire", id: paid }, /\(coin\.TRANSFER "k:1a2b" "k:3c4d" 25\.5\)/);
  await visit("pact-fire");
  await open({ screen: "editJob", id: "rent" }, "Preview");
  await page.getByRole("tab").first().waitFor();
  for (const [index, tab] of (await page.getByRole("tab").all()).entries()) {
    await tab.click();
    await visit(`pact-tab-${index + 1}`);
  }
  await button(page, "Simulate").click();
  await see(page.locator(".tocsin-builder-simulation"), /fee/i);
  await visit("pact-simulation");
}

/** What axe-core finds on the page as it stands, by WCAG 2.2 AA and its own best practices, or by the rules in `runOnly`. */
export async function violations(page, runOnly) {
  if (await page.evaluate(() => !window.axe)) await page.evaluate(axe.source);
  const options = {
    runOnly,
    resultTypes: ["violations"],
    preload: false,
    rules: { "target-size": { enabled: !runOnly } },
  };
  const found = await page.evaluate(async (given) => (await window.axe.run(given)).violations, options);
  return found.flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
}
