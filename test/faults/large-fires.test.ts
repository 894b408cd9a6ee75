import { expect, test } from "vitest";
import { FireState } from "../../client/index.js";
import { startCapped } from "./capped-server.js";
import { times } from "./rig.js";

const COUNT = 10_000;
const LARGE = "x".repeat(64 * 1024 - 2);
/** As many as fit in a request. */
const RESULTS_PER_ACK = 250;

// The payloads alone, and the results alone, are more than the heap may hold.
test("10,000 fires of 64 KiB pass through a tick, a stream, acks and pages", async () => {
  const server = await startCapped("2030-01-01T00:00:00Z");
  const { client } = server;
  const job = { schedule: { every: { interval: "1s" } }, payload: LARGE, catchUp: "all" };
  await Promise.all(times(10, (index) => client.putJob({ id: `j${index}`, ...job })));

  let fired = 0;
  while (fired < COUNT) {
    const { firedCount } = await server.send("Tick", { now: "2030-01-01T00:16:40Z", maxBatch: COUNT });
    expect(firedCount).toBeGreaterThan(0);
    fired += firedCount;
  }
  expect(fired).toBe(COUNT);
  await server.expectWithinCap("tick");

  const held = new Set();
  const stream = client.fires.subscribe({ maxInFlight: COUNT })[Symbol.asyncIterator]();
  while (held.size < COUNT) {
    for (const { id, timer } of (await stream.next()).value.fires) {
      expect(timer.value.payload.kind.value === LARGE).toBe(true);
      held.add(id);
    }
  }
  await server.expectWithinCap("in flight");

  const fires = Array.from(held, (fireId) => ({ fireId }));
  const patient = { timeoutMs: 300_000 };
  await client.fires.ack({ acks: fires.map((fire) => ({ ...fire, error: "no", permanent: true })) }, patient);
  expect(await server.status()).toMatchObject({ failedFires: COUNT });
  await server.expectWithinCap("one ack");

  const result = { kind: { case: "stringValue", value: LARGE } };
  for (let start = 0; start < COUNT; start += RESULTS_PER_ACK) {
    await client.fires.ack({ acks: fires.slice(start, start + RESULTS_PER_ACK).map((fire) => ({ ...fire, result })) });
  }
  await server.expectWithinCap("results");

  expect((await client.fires.ack({ acks: fires }, patient)).unknownFireIds).toEqual([]);
  await server.expectWithinCap("one ack of fires with results");

  const page = await client.fires.listFires({ state: FireState.DONE, pageSize: 1000 });
  expect(page.fires[0].result.kind.value === LARGE).toBe(true);
  expect(page.fires.length).toBeLessThanOrEqual(8);
  expect(page.nextPageToken).not.toBe("");
  expect(await server.status()).toMatchObject({ unfinishedFires: 0, failedFires: 0 });
  await server.expectWithinCap("page");
});
