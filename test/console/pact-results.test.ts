import { expect, test } from "vitest";
import { button, see } from "./jobs-support.js";
import { startConsole } from "./support.js";

const [FIRST, SECOND] = ["a", "b"].map((letter) => letter.repeat(43));
const CHAIN = { network: "mainnet01", chain: "1" };
const MINED = { ...CHAIN, gas: 700, gasLimit: 840, fee: "0.000007", block: { height: 12, hash: "h" } };
const PAID = { ...MINED, status: "succeeded", step: "pay", requestKey: FIRST, events: [{ name: "TRANSFER" }] };
const BURNT = { ...MINED, status: "failed", step: "tip", requestKey: SECOND, reason: "<b>no funds</b>" };
const TRANSACTIONS = {
  live: [PAID, BURNT],
  test: [PAID, BURNT],
  moved: [{ ...BURNT, chain: "2" }],
  refused: [{ ...CHAIN, status: "refused", reason: "over budget" }],
  late: [{ ...CHAIN, status: "refused", reason: "too late", needsOrder: true }],
};

/** A failed fire for each job of `TRANSACTIONS`. */
async function startPact(role, settings) {
  const started = await startConsole({ role });
  const pact = { ...CHAIN, journalId: "one", explorerUrl: "https://explorer.example/tx/{requestKey}", ...settings };
  const answer = ({ job: { id } }) => {
    const transactions = TRANSACTIONS[id];
    const { status, requestKey = null, reason } = transactions.at(-1);
    const result = { status, requestKey, mode: id === "test" ? "test" : "live", transactions };
    return { error: `not paid: ${reason}`, permanent: true, result };
  };
  await started.subscribe(answer, {
    topics: ["target:pay"],
    targets: [{ name: "pay", kind: "TARGET_KIND_PACT", pact }],
  });
  for (const id of Object.keys(TRANSACTIONS)) {
    await started.call("PutJob", { job: { id, topic: "target:pay", schedule: { cron: { expression: "@yearly" } } } });
    await started.call("RunJob", { id });
  }
  return { ...started, list: started.page.getByRole("list", { name: "Transactions" }) };
}

test("shows each transaction, links live ones, and offers Retry only where it sends", async () => {
  const { page, list } = await startPact("write");
  await page.goto("/jobs/live");
  const link = list.getByRole("link", { name: `Explorer: ${SECOND}` });
  expect(await link.evaluate(({ href, rel }) => [href, rel])).toEqual([
    `https://explorer.example/tx/${SECOND}`,
    "noreferrer",
  ]);
  for (const text of ["Succeeded", "pay", FIRST, "<b>no funds</b>"]) await see(list, text);
  await see(list, "Gas 700 · Gas limit 840 · Fee 0.000007 · Block 12 · 1 event");
  await page.getByRole("table", { name: "History" }).getByRole("link").first().click();
  await list.getByRole("figure", { name: "1 event" }).getByText("TRANSFER").waitFor();
  await button(page, "How to reorder…").click();
  await see(page, `tocsin pact reorder ${page.url().split("/").at(-1)} --journal LOCATION`);

  for (const id of ["test", "moved", "late", "refused"]) {
    await page.goto(`/jobs/${id}`);
    // The page has read the targets by the time that it names the default of their kind.
    await page.getByText("Target's default: Wait").waitFor();
    await button(page, id === "refused" ? "Retry" : "How to reorder…").waitFor();
    expect([await list.getByRole("link").count(), await button(page, "Retry").count()]).toEqual([
      0,
      +(id === "refused"),
    ]);
  }
});

test.each([false, true])("shows the public outcomes, with publicRequestKeys %s", async (publicRequestKeys) => {
  const { page, list } = await startPact("public", { publicRequestKeys });
  await page.goto("/jobs?job=live");
  await see(list, "Failed on chain");
  const keys = publicRequestKeys ? [FIRST, SECOND] : ["", ""];
  expect(await list.getByRole("listitem").allTextContents()).toEqual([
    `Succeeded${keys[0]}`,
    `Failed on chain${keys[1]}`,
  ]);
});
