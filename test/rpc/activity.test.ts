import { expect, inject, test, vi } from "vitest";
import { TocsinError } from "../../core/errors.js";
import { DAY, HOUR, MINUTE } from "../support/jobs.js";
import { expiring, startServer, T } from "../support/server.js";

const WINDOWS = ["60s", "1800s", "3600s", "108000s", "604800s"];

/** Fires a deadline a second late, and acknowledges it. */
async function fireAt(server, atMs, outcome = {}) {
  await server.arm([expiring(`c${atMs}`, atMs - 1000)]);
  await server.ack((await server.tick(atMs)).fired, outcome);
}

async function totals(server, window) {
  const { buckets } = (await server.call("GetOverview", { window })).activity;
  return ["fired", "done", "failed"].map((name) => buckets.reduce((sum, bucket) => sum + bucket[name], 0));
}

const storedMarks = async ({ engine }) =>
  (await engine.transactor.store.listMarks("activity", { limit: 1000 })).records;

test("every window is the same after a restart, and goes on counting", async () => {
  const first = await startServer();
  await fireAt(first, T + 5000);
  await fireAt(first, T + 30_000, { error: "no", permanent: true });
  const charts = (server) =>
    Promise.all(WINDOWS.map(async (window) => (await server.call("GetOverview", { window })).activity));
  const before = await charts(first);
  const second = await first.restart(T + 30_000);
  expect(await charts(second)).toEqual(before);
  await fireAt(second, T + 31_000);
  for (const window of WINDOWS) expect(await totals(second, window)).toEqual([3, 2, 1]);
});

test("many fires share one write, and an idle server makes none", async () => {
  const server = await startServer();
  let writes = 0;
  server.engine.transactor.onCommit(({ marks }) => {
    if (marks.some(({ after }) => after?.scope === "activity")) writes++;
  });
  for (let second = 1; second <= 10; second++) await fireAt(server, T + second * 1000);
  expect(writes).toBe(0);
  for (const atMs of [T + 11_000, T + MINUTE, T + HOUR]) await server.tick(atMs);
  await server.stop();
  expect(writes).toBe(1);
});

test.each([true, false])("a write that fails counts once (it reached the disk: %s)", async (lands) => {
  const server = await startServer();
  await fireAt(server, T + 1000);
  const { store } = server.engine.transactor;
  const transact = store.transact.bind(store);
  vi.spyOn(store, "transact").mockImplementationOnce(async (work) => {
    if (lands) await transact(work);
    throw new TocsinError("unavailable", "no answer");
  });
  await expect(server.engine.activity.write()).rejects.toThrow("no answer");
  await fireAt(server, T + 2000);
  expect(await totals(server, "60s")).toEqual([2, 2, 0]);
  expect(await totals(await server.restart(T + 2000), "60s")).toEqual([2, 2, 0]);
});

test("a week is whole in its chart, and its marks go in the end", async () => {
  const server = await startServer();
  for (let hours = 0; hours < 10 * 24; hours += 6) await fireAt(server, T + hours * HOUR + 1000);
  await server.tick(T + 10 * DAY);
  expect(await totals(server, "604800s")).toEqual([28, 28, 0]);
  expect(await totals(server, "108000s")).toEqual([5, 5, 0]);
  expect((await storedMarks(server)).length).toBeLessThan(20);
  await server.tick(T + 18 * DAY);
  expect(await storedMarks(server)).toEqual([]);
});

test.runIf(inject("postgresUrl"))("replicas add to the same charts", async () => {
  const one = await startServer();
  const other = await startServer({ place: one.place });
  await fireAt(one, T + 1000);
  await fireAt(other, T + 2000, { error: "no", permanent: true });
  await Promise.all([one.tick(T + 20_000), other.tick(T + 20_000)]);
  for (const server of [one, other]) {
    for (const window of WINDOWS) expect(await totals(server, window)).toEqual([2, 1, 1]);
  }
});
