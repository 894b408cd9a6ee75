import { describe, expect, onTestFinished, test } from "vitest";
import { createClient } from "../../client/index.js";
import { readDocument } from "../../core/bundle/index.js";
import { TopicLimit } from "../../server/engine/topic-limit.js";
import { expiring, iso, startServer, T } from "../support/server.js";

async function outcomes(server) {
  const { fires } = await server.call("ListFires", { pageSize: 1000 });
  const outcomeOf = ({ state, skipReason }) => (state.endsWith("SKIPPED") ? skipReason : state).split("_").at(-1);
  return Object.fromEntries(fires.map((fire) => [fire.deadline.claimId, outcomeOf(fire)]));
}

async function withFires(ids) {
  const server = await startServer();
  await server.arm(ids.map((id) => expiring(id, T)));
  await server.tick(T);
  return server;
}

function clientOf(server) {
  const client = createClient({ address: server.url });
  onTestFinished(() => client.close());
  return client;
}

describe("a deadline's payload", () => {
  test("is listed, replaced by arming again, and handed to its fire after a restart", async () => {
    const first = await startServer();
    const payloads = {
      long: { text: "é".repeat(5000) },
      nothing: null,
      list: [1.5, { a: true, b: [null, {}] }],
      gone: undefined,
    };
    const claims = Object.entries(payloads).map(([id, payload]) => ({ id, expiresAt: T + 1, payload }));
    await first.arm(claims.map(({ id }) => ({ ...expiring(id, T + 1), payload: "old" })));
    await clientOf(first).arm({ source: "s", claims });
    const byClaim = (deadlines) => Object.fromEntries(deadlines.map(({ claimId, payload }) => [claimId, payload]));
    expect(byClaim((await first.call("ListDeadlines")).deadlines)).toEqual(payloads);
    await first.tick(T + 1);
    const fires = await (await (await first.restart(T + 1)).subscribe()).take(4);
    expect(byClaim(fires.map(({ deadline }) => deadline))).toEqual(payloads);
  });

  test("is refused by its claim if it cannot be kept", async () => {
    const server = await startServer();
    const arm = (payload) => server.arm([expiring("a", T), { ...expiring("b", T), payload }]);
    await expect(arm("x".repeat(65_535))).rejects.toThrow(/bundles\[0\]\.claims\[1\]\.payload: has 65537 bytes/);
    await expect(arm(JSON.parse("[".repeat(25) + "]".repeat(25)))).rejects.toThrow(/payload: is nested too deep/);
    for (const [fields, message] of [
      [{ payloadJson: "" }, /payloadJson: is not JSON/],
      [{ payloadJson: '{"id": 9007199254740993}' }, /payloadJson\.id: 9007199254740993 is beyond/],
      [{ payloadJson: "1", payload: 1 }, /give one of the two/],
    ]) {
      await expect(server.arm([{ ...expiring("a", T), ...fields }])).rejects.toThrow(message);
    }
    const claims = [{ id: "a", ttlSeconds: 1, payload: { id: 2n ** 60n } }];
    await expect(clientOf(server).arm({ source: "s", claims })).rejects.toThrow(/claims\[0\]\.payload.*beyond 2\^53/);
    expect(await server.pending()).toEqual([]);
  });

  test("in a document is kept, or its claim is skipped", () => {
    const claim = (id, payload) => `{"id": "${id}", "ttlSeconds": 1, "payload": ${payload}}`;
    const text = `{"source": "s", "withdraw": true, "claims": [${claim("a", "[1]")}, ${claim("b", '{"n": 9007199254740993}')}]}`;
    expect(readDocument(text)).toMatchObject({
      withdraw: true,
      claims: [
        { payloadJson: "[1]" },
        { skip: { reason: "invalid", message: expect.stringMatching(/^payload\.n: 9/) } },
      ],
    });
  });

  test("never makes an answer too large for a stock client", async () => {
    const server = await startServer();
    const payload = "x".repeat(60_000);
    const claims = Array.from({ length: 80 }, (_, index) => ({ ...expiring(`c${index}`, T + 1), payload }));
    expect((await server.arm(claims)).armedCount).toBe(80);
    expect((await server.call("ListDeadlines", { pageSize: 1000 })).nextPageToken).not.toBe("");
    while ((await server.tick(T + 1)).more);
    expect(await (await server.subscribe({ maxInFlight: 100 })).take(80)).toHaveLength(80);
  });
});

describe("withdraw", () => {
  test("on Cancel skips what was never delivered, which then counts as fired", async () => {
    const server = await withFires(["had", "other", "paid"]);
    const stream = await server.subscribe({ maxInFlight: 1 });
    const [had] = await stream.take();
    await server.call("Cancel", { source: "s", claimIds: ["paid"] });
    await server.arm([expiring("paid", T + 9)]);
    const cancel = () => clientOf(server).cancel("s", ["had", "paid"], { withdraw: true });
    expect(await cancel()).toEqual({ cancelledCount: 1, withdrawnCount: 1 });
    await server.ack([had], { retryAfter: "60s" });
    await stream.take();
    expect(await cancel()).toEqual({ cancelledCount: 0, withdrawnCount: 0 });
    expect(await outcomes(server)).toEqual({ had: "WAITING", paid: "WITHDRAWN", other: "DELIVERED" });
    expect((await server.arm([expiring("paid", T)])).armedCount).toBe(0);
  });

  test("on a bundle skips the fires that it outdates, and each merged call gets its own count", async () => {
    const server = await withFires(["same", "later", "timeless", "invalid", "unlisted"]);
    const client = clientOf(server);
    const claims = [
      { id: "same", expiresAt: iso(T) },
      { id: "later", ttlSeconds: 60 },
      { id: "timeless" },
      { id: "invalid", ttlSeconds: -1 },
    ];
    const calls = [{}, { withdraw: true }, { withdraw: true, replace: true }];
    const results = await Promise.all(calls.map((flags) => client.arm({ source: "s", claims, ...flags })));
    expect(results.map(({ withdrawnCount }) => withdrawnCount)).toEqual([0, 2, 1]);
    expect(await outcomes(server)).toMatchObject({ same: "WAITING", invalid: "WAITING", unlisted: "WITHDRAWN" });
  });

  test("stays within a token's topics", async () => {
    const server = await withFires(["a"]);
    const limit = new TopicLimit(["mine"]);
    await server.engine.deadlines.cancel({ source: "s", withdraw: true, limit });
    await server.engine.deadlines.arm({ bundles: [{ source: "s", claims: [], replace: true, withdraw: true }], limit });
    expect(await outcomes(server)).toEqual({ a: "WAITING" });
  });

  test("goes through a large backlog in several writes", async () => {
    const server = await startServer();
    const claims = Array.from({ length: 2500 }, (_, index) => ({ id: `c${index}`, expiresAtMs: T }));
    const { deadlines, transactor } = server.engine;
    await deadlines.arm({ bundles: [{ source: "s", claims }] });
    while ((await server.engine.tick({ nowMs: T })).more);
    const sizes = [];
    transactor.onCommit(({ fires }) => sizes.push(fires.length));
    const bundles = [{ source: "s", claims: claims.slice(1250), replace: true, withdraw: true }];
    expect((await deadlines.arm({ bundles })).withdrawnCounts).toEqual([1250]);
    expect((await deadlines.cancel({ source: "s", withdraw: true })).withdrawnCount).toBe(1250);
    expect(Math.max(...sizes)).toBeLessThan(1250);
  });

  test("misses no deadline that a tick is taking", async () => {
    const { engine } = await startServer();
    for (let round = 0; round < 20; round++) {
      const claims = [{ id: `c${round}`, expiresAtMs: T + round + 1 }];
      await engine.deadlines.arm({ bundles: [{ source: "s", claims }] });
      const claimIds = round % 2 ? [`c${round}`] : [];
      const [, { cancelledCount, withdrawnCount }] = await Promise.all([
        engine.tick({ nowMs: T + round + 1 }),
        engine.deadlines.cancel({ source: "s", claimIds, withdraw: true }),
      ]);
      expect(cancelledCount + withdrawnCount).toBe(1);
    }
  });
});
