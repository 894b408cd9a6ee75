import { Code, createClient } from "@connectrpc/connect";
import { describe, expect, test } from "vitest";
import { SchedulerService } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { claimIds, expiring, iso, startServer, T } from "../support/server.js";

describe("Arm", () => {
  test("takes expiresAt, else a ttl from ttlFrom or from now", async () => {
    const server = await startServer();
    const answer = await server.arm([
      { ...expiring("both", T + 9000), ttlSeconds: 1 },
      { id: "zero", ttlSeconds: 0 },
      { id: "anchored", ttlSeconds: 60, ttlFrom: iso(T - 10_000) },
      { id: "fine", expiresAt: "2030-01-01T00:00:01.0000001Z" },
    ]);
    expect(answer.armedCount).toBe(4);
    expect(await server.pending()).toEqual([
      ["zero", 0],
      ["fine", 1001],
      ["both", 9000],
      ["anchored", 50_000],
    ]);
  });

  test("renews a bare ttl", async () => {
    const server = await startServer();
    await server.arm([{ id: "a", ttlSeconds: 10 }]);
    await server.tick(T + 4000);
    await server.arm([{ id: "a", ttlSeconds: 10 }]);
    expect(await server.pending()).toEqual([["a", 14_000]]);
  });

  test.each([
    [{ source: "flow-run:release:r1" }, "r1"],
    [{ source: "ci:scanner" }, "ci:scanner"],
    [{ source: "flow-run:d:a:b", runId: "a:b" }, "a:b"],
  ])("gives %o the run id %s", async (bundle, runId) => {
    const { armed } = await (await startServer()).arm([expiring("a", T)], bundle);
    expect(armed[0]).toMatchObject({ runId, topic: "deadlines" });
  });

  test("leaves an invalid claim its deadline, and removes that of a timeless one", async () => {
    const server = await startServer();
    await server.arm([expiring("bad", T + 1), expiring("timeless", T + 2)]);
    const { skipped } = await server.arm([{ id: "bad", ttlSeconds: -1 }, { id: "timeless" }, expiring("", T)], {
      replace: true,
    });
    expect(skipped.map(({ claimId, reason }) => [claimId, reason])).toEqual([
      ["bad", "CLAIM_SKIP_REASON_INVALID"],
      ["timeless", "CLAIM_SKIP_REASON_NO_DEADLINE"],
      ["", "CLAIM_SKIP_REASON_INVALID"],
    ]);
    expect(await server.pending()).toEqual([["bad", 1]]);
  });

  test("moves a pending deadline to the new topic and run, and says so", async () => {
    const server = await startServer();
    await server.arm([expiring("a", T)]);
    expect(await server.arm([expiring("a", T)], { topic: "new", runId: "r" })).toMatchObject({
      armedCount: 0,
      unchangedCount: 0,
      movedCount: 1,
    });
    expect((await server.tick(T)).fired).toMatchObject([{ topic: "new", deadline: { runId: "r" } }]);
  });

  test("lets a deadline that has fired supersede a pending one", async () => {
    const server = await startServer();
    await server.arm([expiring("a", T)]);
    await server.tick(T);
    await server.arm([expiring("a", T + 5000)]);
    expect((await server.arm([expiring("a", T)])).unchangedCount).toBe(1);
    expect(await server.pending()).toEqual([]);
  });

  test("applies the bundles of one request in order, and reports each claim's outcome", async () => {
    const server = await startServer();
    const bundles = [
      { source: "s", claims: [expiring("a", T + 1), expiring("b", T + 2)] },
      { source: "s", claims: [expiring("a", T + 1), { id: "c" }], replace: true },
    ];
    const answer = await server.call("Arm", { bundles, omitArmed: true, reportOutcomes: true });
    expect(answer.outcomes).toEqual(["ARMED", "ARMED", "UNCHANGED", "SKIPPED"].map((name) => `CLAIM_OUTCOME_${name}`));
    expect(answer.armed).toEqual([]);
    expect(await server.pending()).toEqual([["a", 1]]);
  });

  test("keeps ids apart whatever they hold", async () => {
    const server = await startServer();
    const pairs = [
      ["a\0b", "c"],
      ["a", "b\0c"],
      ["a", "\u{10ffff}"],
      ["a\0", "b"],
      ["__proto__", "constructor"],
    ];
    await server.call("Arm", { bundles: pairs.map(([source, id]) => ({ source, claims: [expiring(id, T)] })) });
    expect((await server.call("Cancel", { source: "a" })).cancelledCount).toBe(2);
    const { fired } = await server.tick(T);
    expect(fired.map(({ deadline }) => deadline.source).sort()).toEqual(["__proto__", "a\0", "a\0b"]);
  });

  test("reads a Flow manifest, and says so in its deadlines", async () => {
    const server = await startServer();
    const events = [{ claimId: "scan", status: "verified", createdAt: iso(T) }];
    const bundle = { source: "ci", claims: [{ id: "scan", ttlSeconds: 5 }], events };
    const manifest = { run_id: "r:1", definition_id: "d", evidence: [{ id: "ev", bundle }] };
    await server.call("Arm", { documents: [JSON.stringify(manifest)] });
    expect((await server.tick(T + 5000)).fired).toMatchObject([
      { deadline: { source: "flow-run:d:r:1", runId: "r:1", claimId: "ev/scan", fromManifest: true } },
    ]);
  });

  const good = { source: "s", claims: [expiring("a", T)] };
  test.each([
    [{ bundles: [good, { source: "" }] }, /bundles\[1\]\.source: is empty/],
    [{ bundles: [good, { source: "é".repeat(513) }] }, /bundles\[1\]\.source: .* 1026 bytes; the limit is 1,024/],
    [{ bundles: [good, { source: "t", claims: [{ id: "x".repeat(1025) }] }] }, /claims\[0\]\.id: .*1,024/],
    [{ bundles: [good], topic: "x".repeat(1025) }, /topic: .*1,024/],
    [{ bundles: [good, { source: "t", claims: [expiring("a", -1)] }] }, /expiresAt: 1969.*1970 to 9999/],
    [{ bundles: [{ source: "s".repeat(1024), claims: Array(33_000).fill({ id: "a" }) }] }, /32 MiB/],
    [{ bundles: [good], documents: ["{"] }, /documents\[0\]: /],
    [{ bundles: [good], documents: ['{"source":"\\ud800","claims":[]}'] }, /documents\[0\]\.source: .*Unicode/],
    [{ bundles: [good, { source: "t", claims: Array(100_000).fill({ id: "a" }) }] }, /100001; the limit is 100,000/],
  ])("refuses a bad request whole: %#", async (request, message) => {
    const server = await startServer();
    await expect(server.call("Arm", request)).rejects.toMatchObject({
      code: Code.InvalidArgument,
      rawMessage: expect.stringMatching(message),
    });
    expect(await server.pending()).toEqual([]);
  });

  test("refuses a binary timestamp that no date can hold", async () => {
    const client = createClient(SchedulerService, (await startServer()).transport);
    const arm = (expiresAt) => client.arm({ bundles: [{ source: "s", claims: [{ id: "a", expiresAt }] }] });
    await expect(arm({ seconds: 2n ** 62n })).rejects.toThrow(/4611686018427387904 seconds is out of range/);
    await expect(arm({ seconds: 1n, nanos: -1 })).rejects.toThrow(/nanos is -1/);
  });
});

describe("Tick", () => {
  test("fires at the deadline, once, however many ticks overlap", async () => {
    const server = await startServer();
    await Promise.all(Array.from({ length: 5 }, () => server.arm([expiring("a", T + 1000)])));
    expect((await server.call("Tick", { now: "2030-01-01T00:00:00.9999Z" })).fired).toEqual([]);
    const ticks = await Promise.all(Array.from({ length: 5 }, () => server.tick(T + 1000)));
    expect(ticks.flatMap((tick) => tick.fired)).toMatchObject([
      { state: "FIRE_STATE_WAITING", attempt: 0, scheduledAt: "2030-01-01T00:00:01Z" },
    ]);
  });

  test("catches up after downtime, oldest first and in batches", async () => {
    const before = await startServer();
    await before.arm([3, 1, 2].map((n) => expiring(`c${n}`, T + n)));
    const server = await before.restart(T + 60_000);
    const [first, second] = [await server.call("Tick", { maxBatch: 2 }), await server.call("Tick", { maxBatch: 1 })];
    expect([claimIds(first.fired), first.more, claimIds(second.fired), second.more]).toEqual([
      ["c1", "c2"],
      true,
      ["c3"],
      false,
    ]);
  });

  test("refuses to go back or to take a bad batch, and then leaves the clock alone", async () => {
    const server = await startServer();
    await expect(server.tick(T - 1)).rejects.toMatchObject({ code: Code.InvalidArgument });
    await expect(server.tick(T + 1, { maxBatch: 0 })).rejects.toThrow(/maxBatch: 0/);
    await expect(server.tick(T + 1, { maxBatch: 10_001 })).rejects.toThrow(/1 to 10,000/);
    expect(await server.call("GetStatus")).toMatchObject({ now: "2030-01-01T00:00:00Z", manualClock: true });
  });

  test("records a claim that fires too often as skipped, counting from its last unskipped fire", async () => {
    let server = await startServer({ minFireIntervalMs: 30_000 });
    const outcomes = [];
    for (const at of [T, T + 29_999, T + 30_000]) {
      await server.arm([expiring("a", at)]);
      const { fired, skipped } = await server.tick(at);
      outcomes.push(...[...fired, ...skipped].map((fire) => fire.skipReason));
      expect((await server.arm([expiring("a", at)])).unchangedCount).toBe(1);
      server = await server.restart(at);
    }
    expect(outcomes).toEqual(["SKIP_REASON_UNSPECIFIED", "SKIP_REASON_RATE_LIMITED", "SKIP_REASON_UNSPECIFIED"]);
  });

  test("forgets a fire a retention after it finished, but not that its deadline fired", async () => {
    const server = await startServer({ retentionMs: 10_000 });
    await server.arm([expiring("a", T)]);
    const { fired } = await server.tick(T);
    await server.tick(T + 50_000);
    await server.ack(fired);
    await server.tick(T + 59_999);
    expect((await server.arm([expiring("a", T)])).unchangedCount).toBe(1);
    await server.tick(T + 60_000);
    await expect(server.fire(fired[0])).rejects.toMatchObject({ code: Code.NotFound });
    expect((await server.arm([expiring("a", T)])).unchangedCount).toBe(1);
    expect((await server.tick(T + 60_000)).fired).toEqual([]);
  });
});

test("Cancel removes pending deadlines and leaves fires", async () => {
  const server = await startServer();
  await server.arm([expiring("fired", T), expiring("a", T + 1), expiring("b", T + 2)]);
  await server.tick(T);
  const cancel = async (claimIds) => (await server.call("Cancel", { source: "s", claimIds })).cancelledCount;
  expect([await cancel(["a", "a", "fired", "none"]), await cancel([]), await cancel([])]).toEqual([1, 1, 0]);
  expect(await server.call("GetStatus")).toMatchObject({ pendingDeadlines: 0, unfinishedFires: 1 });
  await expect(server.call("Cancel", {})).rejects.toThrow(/source: is empty/);
});

test("long lists are cut at 1 MiB, while counts stay exact and pages lose nothing", async () => {
  const server = await startServer();
  const ids = Array.from({ length: 2500 }, (_, n) => String(n).padStart(1000, "0"));
  const isCut = (answer) => JSON.stringify(answer).length <= 2 ** 20;
  const armed = await server.arm(ids.map((id, n) => expiring(id, T - 2500 + n)));
  expect([armed.armedCount, isCut(armed)]).toEqual([2500, true]);

  const listed = [];
  let pageToken = "";
  do {
    const page = await server.call("ListDeadlines", { pageSize: 1000, pageToken });
    expect(page.deadlines.length).toBeLessThan(1000);
    listed.push(...page.deadlines.map((deadline) => deadline.claimId));
    pageToken = page.nextPageToken;
  } while (pageToken);
  expect(listed).toEqual(ids);

  const tick = await server.tick(T, { maxBatch: 10_000 });
  expect([tick.firedCount, isCut(tick)]).toEqual([2500, true]);
});

test.each([
  ["ListDeadlines", { pageToken: "nonsense" }, /pageToken/],
  ["ListDeadlines", { pageToken: Buffer.from("[1,2,3]").toString("base64url") }, /pageToken/],
  ["ListFires", { pageToken: "bm8" }, /pageToken/],
  ["ListDeadlines", { pageSize: 1001 }, /pageSize: 1001/],
  ["ListFires", { state: 99 }, /state: 99/],
  ["NextFire", {}, /schedule: is missing/],
  ["NextFire", { schedule: { timezone: "UTC" } }, /^schedule: /],
  ["NextFire", { schedule: { cron: { expression: "0 0 30 2 *" } } }, /^schedule\.cron\.expression: /],
  ["NextFire", { schedule: { daily: { times: [{ hour: 24 }] } } }, /^schedule\.daily\.times\[0\]\.hour: /],
  ["NextFire", { schedule: { every: { interval: "1s" } }, count: 1001 }, /count: 1001/],
  ["MissedCount", { schedule: { every: { interval: "1s" } } }, /lastRunAt|createdAt/],
])("%s refuses %j", async (method, request, message) => {
  const refusal = { code: Code.InvalidArgument, rawMessage: expect.stringMatching(message) };
  await expect((await startServer()).call(method, request)).rejects.toMatchObject(refusal);
});

test("NextFire and MissedCount default to the server's time", async () => {
  const server = await startServer();
  const schedule = { timezone: "europe/berlin", weekly: { daysOfWeek: [1], times: [{ hour: 9 }] } };
  expect((await server.call("NextFire", { schedule })).times).toEqual(["2030-01-07T08:00:00Z"]);
  expect(await server.call("MissedCount", { schedule, createdAt: "2029-12-20T00:00:00Z" })).toEqual({
    count: "2",
    overdue: true,
    lastMissedAt: "2029-12-31T08:00:00Z",
    nextFireAt: "2030-01-07T08:00:00Z",
  });
});

test.each([
  [
    "Arm",
    { bundles: [{ source: "s", claims: [{ id: "a", expires_at: "2030-02-30T00:00:00Z" }] }] },
    /^bundles\[0\]\.claims\[0\]\.expiresAt: "2030-02-30/,
  ],
  ["Tick", { now: "2030-02-01" }, /^now: "2030-02-01" .*with a zone/],
  ["NextFire", { schedule: { every: { interval: "5m" } } }, /^schedule\.every\.interval: "5m" .*"90s"/],
  [
    "NextFire",
    { schedule: { cron: { expression: "@daily", dayRule: "full" } } },
    /dayRule: "full" .*DAY_RULE_FULL_RANGE/,
  ],
])("%s in JSON names what is misspelled: %j", async (method, request, message) => {
  const response = await fetch(`${(await startServer()).url}/tocsin.v1.SchedulerService/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(request),
  });
  expect(await response.json()).toEqual({ code: "invalid_argument", message: expect.stringMatching(message) });
});

test("countTotal gives what a Cancel of the source would remove, up to a bound", async () => {
  const server = await startServer();
  const claims = (count) => Array.from({ length: count }, (_, index) => expiring(`c${index}`, T + 1000));
  const count = (source) => server.call("ListDeadlines", { source, pageSize: 1, countTotal: true });
  await server.arm(claims(1001));
  await server.arm(claims(10_001), { source: "large" });
  expect(await count("s")).toMatchObject({ deadlines: [{}], totalCount: 1001, totalIncomplete: false });
  expect(await server.call("Cancel", { source: "s" })).toMatchObject({ cancelledCount: 1001 });
  expect(await count("s")).toMatchObject({ totalCount: 0, totalIncomplete: false });
  expect(await count("large")).toMatchObject({ totalCount: 10_000, totalIncomplete: true });
  await expect(count("")).rejects.toThrow("source: is empty");
});
