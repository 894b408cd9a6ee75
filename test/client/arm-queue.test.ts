import { timestampDate } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { ClaimSkipReason, Code } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import { FUTURE, interceptedClient, numbered, quickClient, TRANSPORTS } from "./rig.js";

const one = (source, id, expiresAt = FUTURE) => ({ source, claims: [{ id, expiresAt }] });
const pending = async (client) => (await client.scheduler.listDeadlines({ pageSize: 1000 })).deadlines;

async function recordingClient() {
  const requests = [];
  const client = interceptedClient((await startSidecar()).address, (next) => (request) => {
    if (request.method.name === "Arm") requests.push(request.message);
    return next(request);
  });
  return { client, requests };
}

test("concurrent calls share one request, and each has its own outcome", async () => {
  const { client, requests } = await recordingClient();
  const results = await Promise.all([
    client.arm({ source: "s", claims: [{ id: "a", expiresAt: FUTURE }, { id: "bare" }] }),
    client.arm(one("s", "a")),
    client.arm({ source: "t", claims: [] }),
    client.arm({ source: "t", claims: [{ id: "negative", ttlSeconds: -1 }] }),
  ]);
  expect(requests).toHaveLength(1);
  expect(results).toMatchObject([
    { armedCount: 1, unchangedCount: 0, skippedCount: 1, skipped: [{ claimId: "bare" }] },
    { armedCount: 0, unchangedCount: 1, skippedCount: 0, skipped: [] },
    { armedCount: 0, unchangedCount: 0, skippedCount: 0, skipped: [] },
    { armedCount: 0, skippedCount: 1, skipped: [{ claimId: "negative", reason: ClaimSkipReason.INVALID }] },
  ]);
});

test("calls merge across topics, and a burst is split into bounded requests", async () => {
  const { client, requests } = await recordingClient();
  const ids = numbered(1000).map((id) => id.padEnd(900, "x"));
  const results = await Promise.all(ids.map((id, i) => client.arm(one(`s${i}`, id), { topic: `t${i}` })));
  expect(results.map((result) => result.armedCount)).toEqual(ids.map(() => 1));
  expect(requests.length).toBeLessThan(12);
  expect(Math.max(...requests.map(({ bundles }) => bundles.length))).toBeLessThan(300);
  const topics = (await pending(client)).map(({ source, topic }) => [source.slice(1), topic.slice(1)]);
  expect(topics.filter(([source, topic]) => source === topic)).toHaveLength(1000);
});

test("large calls are spread over requests that overlap", async () => {
  const { client, requests } = await recordingClient();
  const claims = numbered(400).map((id) => ({ id, expiresAt: FUTURE }));
  await Promise.all(numbered(6).map((source) => client.arm({ source, claims })));
  expect(requests.map(({ bundles }) => bundles.length)).toEqual([2, 2, 2]);
});

test("a call without a topic keeps its deadline's, also beside calls that name one", async () => {
  const { client, requests } = await recordingClient();
  await client.arm(one("s", "a"), { topic: "kept" });
  await Promise.all([
    client.arm(one("t", "b"), { topic: "named" }),
    client.arm(one("s", "a")),
    client.arm(one("u", "c")),
  ]);
  expect(requests).toHaveLength(2);
  expect((await pending(client)).map(({ topic }) => topic)).toEqual(["kept", "named", "deadlines"]);
});

test("topics are not mixed for a server that would ignore a bundle's", async () => {
  const requests = [];
  const client = interceptedClient((await startSidecar()).address, (next) => async (request) => {
    requests.push(request.message);
    const response = await next(request);
    return { ...response, message: { ...response.message, movedCounts: [] } };
  });
  await Promise.all(numbered(6).map((id, i) => client.arm(one(id, id), { topic: `t${i % 3}` })));
  expect(requests.map(({ topic }) => topic)).toEqual(["t0", "t1", "t2"]);
});

test("topics stop being mixed when the server is swapped for one that would ignore a bundle's", async () => {
  const requests = [];
  const client = interceptedClient((await startSidecar()).address, (next) => async (request) => {
    const response = await next(request);
    return requests.push(request.message) > 1
      ? { ...response, message: { ...response.message, movedCounts: [] } }
      : response;
  });
  await client.arm(one("s", "a"));
  await Promise.all(["b", "c"].map((id) => client.arm(one("s", id))));
  await Promise.all(["x", "y"].map((topic) => client.arm(one(topic, "a"), { topic })));
  expect(requests.slice(2).map(({ topic }) => topic)).toEqual(["x", "y"]);
});

test.each(TRANSPORTS)("over %s, only the guilty call of a merged request fails", async (transport) => {
  const client = quickClient({ address: (await startSidecar()).address, transport });
  const results = await Promise.allSettled(["a", "b", "", "c", "d"].map((source) => client.arm(one(source, "x"))));
  expect(results.map((result) => result.value?.armedCount)).toEqual([1, 1, undefined, 1, 1]);
  expect(results[2].reason.code).toBe(Code.InvalidArgument);
});

test("a source's writes apply in call order, across topics, documents and cancels", async () => {
  const client = quickClient({ address: (await startSidecar()).address });
  const results = await Promise.all([
    client.arm(one("s", "a", "2900-01-01T00:00:00Z"), { topic: "x" }),
    client.arm(one("s", "a", "2901-01-01T00:00:00Z"), { topic: "y" }),
    client.arm(one("s", "a", "2902-01-01T00:00:00Z"), { topic: "x" }),
    client.armDocument({ source: "s", claims: [{ id: "b", expiresAt: FUTURE }] }),
    client.cancel("s", ["b"]),
    client.armDocument(JSON.stringify(one("t", "c"))),
    client.cancel("t"),
    client.cancel("s", []),
  ]);
  expect(results.map((result) => result.armedCount ?? result.cancelledCount)).toEqual([1, 1, 1, 1, 1, 1, 1, 0]);
  const left = (await pending(client)).map(({ topic, fireAt }) => [topic, timestampDate(fireAt).getUTCFullYear()]);
  expect(left).toEqual([["x", 2902]]);
});

test("an instant is a Date, text or milliseconds", async () => {
  const client = quickClient({ address: (await startSidecar()).address });
  const date = new Date(FUTURE);
  const claims = [
    { id: "date", expiresAt: date },
    { id: "text", expiresAt: "2999-01-01T02:00:00+02:00" },
    { id: "number", expiresAt: date.getTime() },
    { id: "ttl", ttlSeconds: 60, ttlFrom: date.getTime() - 60_000 },
  ];
  await client.arm({ source: "s", claims });
  expect((await pending(client)).map(({ fireAt }) => timestampDate(fireAt))).toEqual([date, date, date, date]);
});

test.each([
  [one("s", "a", "2999-01-01T00:00:00"), "claims[0].expiresAt"],
  [one("s", "a", new Date(Number.NaN)), "claims[0].expiresAt"],
  [{ source: "s", claims: [{ id: "a", ttlSeconds: 1.5 }] }, "claims[0].ttlSeconds is 1.5"],
  [{ source: "s", claims: [{ id: 7 }] }, "claims[0].id is 7"],
  [{ source: "s" }, "claims is undefined"],
  [{ claims: [] }, "source is undefined"],
])("%j is refused before it is sent", async (bundle, message) => {
  const client = quickClient({ transport: { unary: () => expect.unreachable() } });
  await expect(client.arm(bundle)).rejects.toMatchObject({
    code: Code.InvalidArgument,
    rawMessage: expect.stringContaining(message),
  });
});
