import { Code } from "@connectrpc/connect";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createTimedClient } from "../../client/client.js";
import { DEFAULT_TIMING } from "../../client/transport/timing.js";
import { HOUR, hourly } from "../support/jobs.js";
import { claimIds, expiring, iso, startServer, T } from "../support/server.js";

const names = (count, prefix = "c") => Array.from({ length: count }, (_, index) => `${prefix}${index}`);

/** Makes a fire for each claim at `atMs`, and fails it. Gives them oldest first. */
async function fail(server, claims, { atMs = T, error = () => "down", ...bundle } = {}) {
  await server.arm(
    claims.map((id) => expiring(id, atMs)),
    bundle,
  );
  const fires = [];
  for (let more = true; more; ) {
    const tick = await server.engine.tick({ nowMs: atMs, maxBatch: 10_000 });
    const { records } = await server.engine.fires.list({ state: "waiting" }, { limit: 10_000 });
    const acks = records.map(({ id, deadline }) => ({ fireId: id, error: error(deadline.claimId), permanent: true }));
    await server.engine.fires.ack(acks);
    fires.push(...records.reverse());
    more = tick.more;
  }
  return fires;
}

const recover = async (server, request) => (await server.call("RecoverFires", request)).count;
const find = async (server, filter) => claimIds((await server.call("ListFires", filter)).fires);
const attemptsOf = ({ failedAttempts }) =>
  failedAttempts.map(({ attempt, endedAt, error }) => [attempt, Date.parse(endedAt) - T, error]);

/** A failed fire for each filter to tell apart. */
async function startMixed() {
  const server = await startServer();
  await fail(server, ["a"], { topic: "mail", source: "Shop/EU", error: () => "HTTP 500 for order 1" });
  await fail(server, ["b"], { topic: "mail", source: "shop/us", atMs: T + HOUR, error: () => "HTTP 404 for order 2" });
  await fail(server, ["c"], { topic: "sms", source: "crm", atMs: T + 2 * HOUR, error: () => "HTTP 500 for order 33" });
  return server;
}

test("ListFires, GroupFailures and RecoverFires choose the same fires", async () => {
  const server = await startMixed();
  const { groups } = await server.call("GroupFailures");
  expect(groups).toMatchObject([
    { count: 2, error: "HTTP 500 for order 33", topics: ["sms", "mail"] },
    { count: 1, error: "HTTP 404 for order 2", topics: ["mail"] },
  ]);
  expect([groups[0].firstFailedAt, groups[0].lastFailedAt].map(Date.parse)).toEqual([T, T + 2 * HOUR]);
  for (const [filter, expected] of [
    [{ topic: "mail" }, "ba"],
    [{ source: "crm" }, "c"],
    [{ jobId: "none" }, ""],
    [{ startAt: iso(T + HOUR) }, "cb"],
    [{ startAt: iso(T + HOUR + 1) }, "c"],
    [{ endAt: iso(T + HOUR) }, "ba"],
    [{ endAt: iso(T + HOUR - 1) }, "a"],
    [{ claimId: "b" }, "b"],
    [{ sourceContains: "SHOP/" }, "ba"],
    [{ errorContains: "http 404" }, "b"],
    [{ errorGroup: groups[0].errorGroup }, "ca"],
    [{ errorGroup: groups[0].errorGroup, topic: "mail" }, "a"],
  ]) {
    expect((await find(server, filter)).join(""), JSON.stringify(filter)).toBe(expected);
    expect((await server.call("GroupFailures", filter)).count).toBe(expected.length);
    expect(await recover(server, { ...filter, dryRun: true })).toBe(expected.length);
  }
  expect(await recover(server, { errorGroup: groups[0].errorGroup })).toBe(2);
  expect(await find(server, { state: "FIRE_STATE_FAILED" })).toEqual(["b"]);
});

test("a request that is unclear changes nothing", async () => {
  const server = await startMixed();
  for (const [request, field] of [
    [{}, "all"],
    [{ all: true, spread: "-1s" }, "spread"],
    [{ all: true, spread: "60s", discard: true }, "spread"],
    [{ startAt: iso(T + 1), endAt: iso(T) }, "endAt"],
    [{ errorGroup: "HTTP 500" }, "errorGroup"],
    [{ errorContains: "x".repeat(2000) }, "errorContains"],
  ]) {
    await expect(recover(server, request)).rejects.toThrow(`[invalid_argument] ${field}: `);
  }
  expect(await find(server, { state: "FIRE_STATE_FAILED" })).toHaveLength(3);
});

describe("RecoverFires", () => {
  test("goes oldest first in slices, and spares what fails again meanwhile", async () => {
    const server = await startServer();
    const fires = await fail(server, names(1300));
    const slices = [];
    const refailed = [];
    server.engine.transactor.onCommit(({ fires: changes }) => {
      const ids = changes.filter(({ before }) => before.state === "failed").map(({ after }) => after.id);
      if (ids.length === 0) return;
      slices.push(ids);
      refailed.push(server.engine.fires.ack(ids.map((fireId) => ({ fireId, error: "again", permanent: true }))));
    });
    expect(await recover(server, { all: true })).toBe(1300);
    await Promise.all(refailed);
    expect(slices.length).toBeGreaterThan(2);
    expect(slices.flat()).toEqual(fires.map(({ id }) => id));
    expect((await server.call("GroupFailures")).groups).toMatchObject([{ error: "again", count: 1300 }]);
  });

  test("with a dry run's failedBy, reaches only what was counted", async () => {
    const server = await startServer();
    await fail(server, ["counted"]);
    const { count, failedBy } = await server.call("RecoverFires", { all: true, dryRun: true });
    await fail(server, ["later"], { atMs: T + 1 });
    expect([count, await recover(server, { all: true, failedBy })]).toEqual([1, 1]);
    expect(await find(server, { state: "FIRE_STATE_FAILED" })).toEqual(["later"]);
  });

  test("a call that is given up stops, and a repeat does the rest", async () => {
    const server = await startServer();
    await fail(server, names(1100));
    const abort = new AbortController();
    server.engine.transactor.onCommit(({ fires }) => fires.length > 0 && abort.abort());
    await expect(server.engine.fires.recoverMany({ query: {}, all: true }, undefined, abort.signal)).rejects.toThrow();
    expect(await recover(server, { all: true })).toBe(1024);
  });

  test("a spread is even, and survives a restart", async () => {
    const first = await startServer();
    const fires = await fail(first, names(600));
    expect(await recover(first, { all: true, spread: "600s" })).toBe(600);
    const server = await first.restart(T);
    const { fires: waiting } = await server.call("ListFires", { pageSize: 1000 });
    const delays = waiting.reverse().map(({ retryAt = iso(T) }) => Date.parse(retryAt) - T);
    expect(delays).toEqual(fires.map((_, index) => index * 1000));
    const stream = await server.subscribe();
    await server.tick(T + 2999);
    expect((await stream.take(3)).map(({ id }) => id)).toEqual(fires.slice(0, 3).map(({ id }) => id));
    expect((await server.fire(fires[3])).state).toBe("FIRE_STATE_WAITING");
  });

  test("a discarded deadline never fires again, even when its fire is gone", async () => {
    const server = await startServer({ retentionMs: HOUR });
    const [fire] = await fail(server, ["a"]);
    await server.tick(T + 5 * HOUR);
    expect(await recover(server, { source: "s", discard: true })).toBe(1);
    await server.ack([fire], { error: "down", permanent: true, conclusive: true });
    for (const hours of [5, 6]) {
      await server.tick(T + hours * HOUR);
      await server.arm([expiring("a", T)]);
      expect(await server.pending()).toEqual([]);
      const kept = hours === 5 ? [{ skipReason: "SKIP_REASON_DISCARDED", error: "down" }] : [];
      expect((await server.call("ListFires")).fires).toMatchObject(kept);
    }
  });

  test("a job's counts follow, and a discarded run counts once", async () => {
    const server = await startServer();
    await server.call("PutJob", { job: hourly({ id: "j" }) });
    const job = async () => (await server.call("GetJob", { id: "j" })).job;
    const fires = [];
    for (const hours of [1, 2]) fires.push(...(await server.tick(T + hours * HOUR)).fired);
    await server.ack(fires, { error: "down", permanent: true });
    expect(await recover(server, { jobId: "j" })).toBe(2);
    expect(await job()).toMatchObject({ unfinishedFires: 2, lastFire: { state: "FIRE_STATE_WAITING" } });
    await server.ack(fires, { error: "down", permanent: true });
    expect(await recover(server, { jobId: "j", discard: true })).toBe(2);
    expect(await job()).toMatchObject({ unfinishedFires: 0, lastFire: { state: "FIRE_STATE_SKIPPED" } });
    await server.ack(fires, { conclusive: true });
    expect(Number((await job()).runCount)).toBe(2);
  });

  /** The job "j", whose failed fires are returned oldest first. */
  async function failRuns(server, overlap, count) {
    await server.call("PutJob", { job: hourly({ id: "j", overlap }) });
    const fires = [];
    for (let hours = 1; hours <= count; hours++) {
      const { fired } = await server.tick(T + hours * HOUR);
      await server.ack(fired, { error: "down", permanent: true });
      fires.push(...fired);
    }
    return fires;
  }

  async function deliveredIds(server) {
    await server.engine.dispatcher.settled();
    return (await server.call("ListFires", { state: "FIRE_STATE_DELIVERED" })).fires.map(({ id }) => id).reverse();
  }

  test.each(["OVERLAP_WAIT", "OVERLAP_SKIP"])("under %s, a job's fires run in turn", async (overlap) => {
    const first = await startServer();
    const fires = await failRuns(first, overlap, 4);
    let nowMs = T + 5 * HOUR;
    const { fired: scheduled } = await first.tick(nowMs);
    expect(await recover(first, { jobId: "j" })).toBe(4);
    const server = await first.restart(nowMs);
    const stream = await server.subscribe({ maxInFlight: 10 });
    for (const [index, { id }] of [...scheduled, ...fires].entries()) {
      const running = await stream.take();
      await server.arm([expiring(`other${index}`, nowMs + 4000)]);
      nowMs += 4000;
      await server.tick(nowMs);
      const others = await stream.take();
      expect(claimIds(others)).toEqual([`other${index}`]);
      await server.ack(others);
      expect(await deliveredIds(server)).toEqual([id]);
      await server.ack(running);
      nowMs += 4000;
      await server.tick(nowMs);
    }
    expect((await server.call("ListFires", { jobId: "j", state: "FIRE_STATE_DONE" })).fires).toHaveLength(5);
  });

  test("a fire that was made on a clock that was ahead waits for the job's other fires too", async () => {
    const ahead = await startServer();
    await ahead.call("PutJob", { job: hourly({ id: "j", overlap: "OVERLAP_WAIT" }) });
    const { fired: early } = await ahead.tick(T + 5 * HOUR);
    await ahead.ack(early, { error: "down", permanent: true });
    const server = await ahead.restart(T);
    const { fired: scheduled } = await server.tick(T + HOUR);
    expect(await recover(server, { jobId: "j" })).toBe(1);
    await server.tick(T + 5 * HOUR);
    const stream = await server.subscribe({ maxInFlight: 10 });
    expect(await deliveredIds(server)).toEqual([scheduled[0].id]);
    await server.ack(await stream.take());
    await server.tick(T + 5 * HOUR + 4000);
    expect(await deliveredIds(server)).toEqual([early[0].id]);
  });

  test("a job that allows overlap gets its fires at once", async () => {
    const server = await startServer();
    const fires = await failRuns(server, "OVERLAP_ALLOW", 3);
    await server.subscribe({ maxInFlight: 10 });
    await recover(server, { jobId: "j" });
    expect(await deliveredIds(server)).toEqual(fires.map(({ id }) => id));
  });

  test("the client's default timeout does not cut it off", async () => {
    const server = await startServer();
    const client = createTimedClient({ address: server.url }, { ...DEFAULT_TIMING, callTimeoutMs: 20 });
    onTestFinished(() => client.close());
    const { fires } = server.engine;
    const recoverMany = fires.recoverMany.bind(fires);
    vi.spyOn(fires, "groupFailures").mockReturnValue(new Promise(() => {}));
    // The recovery lasts until a call that began after it has timed out.
    vi.spyOn(fires, "recoverMany").mockImplementation(async (...parameters) => {
      await expect(client.fires.groupFailures({})).rejects.toMatchObject({ code: Code.DeadlineExceeded });
      return recoverMany(...parameters);
    });
    expect(await client.fires.recoverFires({ all: true })).toMatchObject({ count: 0 });
  });
});

describe("a search", () => {
  test("reads a bounded number of fires in a call, and by time only those near it", async () => {
    const server = await startServer();
    await fail(server, ["old"], { source: "few" });
    await fail(server, names(10_100), { atMs: T + HOUR });
    await fail(server, ["new"], { atMs: T + 2 * HOUR });
    const { fires, nextPageToken: pageToken } = await server.call("ListFires", { claimId: "old" });
    expect(fires).toEqual([]);
    expect(await find(server, { claimId: "old", pageToken })).toEqual(["old"]);
    for (const filter of [{ endAt: iso(T) }, { startAt: iso(T + 2 * HOUR) }]) {
      expect(await server.call("ListFires", filter)).toMatchObject({ fires: [{}], nextPageToken: "" });
    }
    expect(await recover(server, { source: "s", dryRun: true })).toBe(10_101);
  });

  test("pages give each match once", async () => {
    const server = await startServer();
    await fail(server, names(700), { error: (id) => (id.endsWith("7") ? "rare" : "down") });
    const found = [];
    let pageToken = "";
    do {
      const page = await server.call("ListFires", { errorContains: "rare", pageSize: 9, pageToken });
      found.push(...claimIds(page.fires));
      pageToken = page.nextPageToken;
    } while (pageToken !== "");
    expect(found.sort()).toEqual(
      names(700)
        .filter((id) => id.endsWith("7"))
        .sort(),
    );
  });

  test("and a recovery miss nothing after the clock was set back", async () => {
    const ahead = await startServer();
    await fail(ahead, ["ahead"], { atMs: T + 100 * HOUR });
    const server = await ahead.restart(T);
    await fail(server, ["after"]);
    expect(await find(server, { endAt: iso(T + HOUR) })).toEqual(["after"]);
    expect(await recover(server, { all: true })).toBe(2);
  });
});

describe("a fire's failed attempts", () => {
  test("hold errors and lost attempts, through recovery, success and a restart", async () => {
    const server = await startServer();
    await server.arm([expiring("a", T)]);
    const stream = await server.subscribe({ ackTimeout: "10s" });
    await server.tick(T);
    const [fire] = await stream.take();
    for (const _repeat of [1, 2]) await server.ack([fire], { error: "busy" });
    await server.tick(T + 1000);
    await stream.take();
    await server.tick(T + 11_000);
    await server.ack(await stream.take(), { error: "hopeless", permanent: true });
    await recover(server, { all: true });
    const [again] = await stream.take();
    expect(again.failedAttempts).toEqual([]);
    await server.ack([again]);
    expect(attemptsOf(await (await server.restart(T + 11_000)).fire(fire))).toEqual([
      [1, 0, "busy"],
      [2, 11_000, "the ack timeout passed before it was acknowledged"],
      [3, 11_000, "hopeless"],
    ]);
  });

  test("take a late answer in the place of its timeout", async () => {
    const server = await startServer();
    await server.call("PutJob", { job: hourly({ id: "j", maxAttempts: 1 }) });
    const stream = await server.subscribe({ ackTimeout: "10s" });
    await server.call("RunJob", { id: "j" });
    const [fire] = await stream.take();
    await server.tick(T + 10_000);
    await server.ack([fire], { error: "slow" });
    expect(attemptsOf(await server.fire(fire))).toEqual([[1, 10_000, "slow"]]);
  });

  test("are the last ten, each cut between characters, and a fire's own", async () => {
    const first = await startServer();
    await first.arm([expiring("a", T), expiring("b", T)]);
    const stream = await first.subscribe();
    for (let attempt = 1; attempt <= 12; attempt++) {
      await first.tick(T + attempt * HOUR);
      const [a, b] = await stream.take(2);
      await first.ack([a], { error: `x${"🔥".repeat(1000)}` });
      await first.ack([b], { error: "short" });
    }
    const server = await first.restart(T + 12 * HOUR);
    const [b, a] = (await server.call("ListFires")).fires;
    const lastTen = (error) => Array.from({ length: 10 }, (_, index) => [index + 3, (index + 3) * HOUR, error]);
    expect([attemptsOf(a), attemptsOf(b)]).toEqual([lastTen(`x${"🔥".repeat(63)}`), lastTen("short")]);
  });
});
