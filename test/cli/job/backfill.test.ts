import { expect, test } from "vitest";
import { HOUR, put } from "../../support/jobs.js";
import { startServer, T } from "../../support/server.js";
import { startTocsin, tocsin } from "../command.js";

const SLOW = { timeout: 90_000 };

/** At 13:00 on 1 January in Auckland, where the job runs at midnight and at noon. */
async function start() {
  const server = await startServer();
  await put(server, { id: "report", schedule: { timezone: "Pacific/Auckland", cron: { expression: "0 0,12 * * *" } } });
  const options = { env: { TOCSIN_ADDRESS: new URL(server.url).host } };
  const args = (text) => ["job", ...text.split(" ")];
  return { server, run: (text) => tocsin(args(text), options), begin: (text) => startTocsin(args(text), options) };
}

test("dates are whole days in the job's zone, and nothing starts unasked", SLOW, async () => {
  const { server, run } = await start();
  expect((await run("backfill report --from 2029-12-30 --to 2029-12-30 --dry-run")).stdout.split("\n")).toEqual([
    "Job report has 2 occurrences from 2029-12-29T11:00:00Z to 2029-12-30T10:59:59.999Z.",
    "  2029-12-29T11:00:00Z  Sun 2029-12-30 00:00:00 +13:00",
    "  2029-12-29T23:00:00Z  Sun 2029-12-30 12:00:00 +13:00",
    "",
  ]);
  expect(await run("backfill report --from 2029-12-30 --to 2030-01-01")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/6 occurrences .* to 2030-01-01T00:00:00Z.*--yes/s),
  });
  expect(await run("backfill report --from 2029-12-30 --to 2030-01-02 -y")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/--to: .* is in the future/),
  });
  expect(await run("backfill report --from 2029-12-30 --to today")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("like 2030-01-31 or"),
  });
  expect((await server.call("ListBatches", { jobId: "report" })).batches).toEqual([]);
});

test("--wait lasts until the last fire has ended, and fails if any did", SLOW, async () => {
  const { server, run, begin } = await start();
  const { ended, printed } = begin("backfill report --from 2029-12-30 --to 2029-12-30 --yes --wait --json");
  await printed("stderr", /0 of 2 fired/);
  const { fired } = await server.tick(T + HOUR);
  await server.ack(fired.slice(0, 1));
  await printed("stderr", /2 of 2 fired, 1 done/);
  await server.ack(fired.slice(1), { error: "no", permanent: true });
  const { code, stdout } = await ended;
  expect([code, JSON.parse(stdout).batch]).toMatchObject([1, { doneCount: 1, failedCount: 1 }]);
  expect((await run("batch list report")).stdout).toMatch(
    /completed +2\/2 +1 +1 +backfill of 2029-12-29T11:00:00Z to /,
  );
});
