import { Code } from "@connectrpc/connect";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { createClient } from "../../client/index.js";
import { restoreBackup } from "../../server/backup/restore.js";
import { writeBackup } from "../../server/backup/write-backup.js";
import { HOUR, hourly, hoursOf, MINUTE, put } from "../support/jobs.js";
import { expiring, startServer, T } from "../support/server.js";
import { freshStore } from "../support/stores.js";

const TOPIC = "target:pay";
const executor = (journalId, pact = {}, name = "pay") => ({
  topics: [`target:${name}`],
  concurrency: 5,
  targets: [{ name, kind: "TARGET_KIND_PACT", pact: { journalId, ...pact } }],
});
const HTTP = { topics: [TOPIC], targets: [{ name: "pay", kind: "TARGET_KIND_HTTP" }] };
const refused = (pattern) => ({ code: Code.FailedPrecondition, rawMessage: expect.stringMatching(pattern) });
const listed = async (server) => (await server.call("ListTargets")).targets;
const jobOf = async (server) => (await server.call("GetJob", { id: "report" })).job;

describe("a Pact target", () => {
  test("is listed as declared, through a renewal and a restart", async () => {
    const pact = { code: '(f "é: x")', maxLatenessSeconds: "60", explorerUrl: "https://x.example/{requestKey}" };
    const before = await startServer();
    await before.subscribe(executor("one", { ...pact, replacesJournalId: "none" }));
    await before.tick(T + 2 * MINUTE);
    await before.engine.targets.renew();
    expect(await before.engine.targets.read(["target:other", TOPIC, TOPIC])).toMatchObject([{ journalId: "one" }]);
    expect(await listed(await before.restart(T + HOUR))).toMatchObject([
      { seenAt: "2030-01-01T00:02:00Z", pact: { ...pact, journalId: "one", replacesJournalId: "" } },
    ]);
  });

  test("is in a backup, with its journal's id", async () => {
    const before = await startServer();
    await before.subscribe(executor("one", { code: "(f)" }));
    const place = await freshStore();
    const store = await place.open();
    await restoreBackup(writeBackup(before.engine.transactor.store, T).bytes, store);
    await store.close();
    const server = await startServer({ place });
    expect(await listed(server)).toMatchObject([{ pact: { code: "(f)" } }]);
    await expect(server.subscribe(executor("two"))).rejects.toMatchObject(refused(/--replace-journal one$/));
  });

  test("is listed in pages that a stock client takes", async () => {
    const server = await startServer();
    const all = Array.from({ length: 70 }, (_, n) => executor("one", { code: "x".repeat(65_000) }, `t${n}`));
    await server.subscribe({ topics: all.flatMap((one) => one.topics), targets: all.flatMap((one) => one.targets) });
    const names = new Set();
    for (let pageToken: string | undefined; pageToken !== ""; ) {
      const page = await server.call("ListTargets", { pageSize: 1000, pageToken: pageToken ?? "" });
      expect(page.targets.length).toBeLessThanOrEqual(16);
      for (const { name } of page.targets) names.add(name);
      pageToken = page.nextPageToken;
    }
    expect(names.size).toBe(70);
  });

  test.each([
    ["pact.journalId", executor("")],
    ["pact.journalId", executor("two words")],
    ["pact.explorerUrl", executor("one", { explorerUrl: "javascript:alert(1)" })],
    ["pact: has", executor("one", { code: "x".repeat(70_000) })],
    ["pact: is missing", { ...HTTP, targets: [{ name: "pay", kind: "TARGET_KIND_PACT" }] }],
    ["pact: is set", { ...HTTP, targets: [{ ...HTTP.targets[0], pact: {} }] }],
  ])("is refused for its %s", async (field, request) => {
    const server = await startServer();
    await expect(server.subscribe(request)).rejects.toThrow(`[invalid_argument] targets[0].${field}`);
    expect(await listed(server)).toEqual([]);
  });

  test("refuses another journal, also after a spell as another kind", async () => {
    const server = await startServer();
    (await server.subscribe(executor("one"))).close();
    await server.subscribe(HTTP);
    expect((await listed(server))[0].pact).toBeUndefined();
    for (const replacesJournalId of ["", "three"]) {
      await expect(server.subscribe(executor("two", { replacesJournalId }))).rejects.toMatchObject(
        refused(/"pay".* one,.* two,.*PostgreSQL.*--replace-journal one$/),
      );
    }
  });

  test("lets a worker of a replaced journal finish what it holds, and gives it nothing more", async () => {
    const server = await startServer();
    await server.arm([expiring("a", T), expiring("b", T + 1), expiring("c", T + 1)], { topic: TOPIC });
    const old = await server.subscribe(executor("one"));
    await server.tick(T);
    const held = await old.take();
    const next = await server.subscribe(executor("two", { replacesJournalId: "one" }));
    await server.tick(T + 1);
    expect(await next.take(2)).toHaveLength(2);
    await server.ack(held);
    await expect(old.take()).rejects.toMatchObject(refused(/--replace-journal two$/));
  });

  test.runIf(inject("postgresUrl"))("gives no fire to a replaced journal's worker on another replica", async () => {
    const first = await startServer();
    const old = await first.subscribe(executor("one"));
    const second = await startServer({ place: first.place });
    await second.subscribe(executor("two", { replacesJournalId: "one" }));
    await second.stop();
    await first.arm([expiring("a", T)], { topic: TOPIC });
    await first.engine.tickAndAssign(10);
    await expect(old.take()).rejects.toMatchObject(refused(/--replace-journal two$/));
    expect((await first.call("ListFires")).fires).toMatchObject([{ attempt: 0, handBacks: 0 }]);
  });

  test("turns away subscribers that are no executors, whether they came before it or after", async () => {
    const server = await startServer();
    const earlier = [await server.subscribe({ topics: [TOPIC] }), await server.subscribe(HTTP)];
    await server.subscribe(executor("one"));
    const refusal = refused(/"pay" is a Pact target/);
    for (const stream of earlier) await expect(stream.take()).rejects.toMatchObject(refusal);
    await expect(server.subscribe({ topics: ["other", TOPIC] })).rejects.toMatchObject(refusal);
  });

  test("ends the client's subscription when it is refused, at the start or later", async () => {
    const client = createClient({ address: (await startServer()).url });
    onTestFinished(() => client.close());
    const subscribe = (pact) =>
      client.subscribe(() => {}, { targets: [{ name: "pay", kind: "pact", pact }], onError() {} });
    const first = subscribe({ journalId: "one" });
    await first.ready;
    await expect(subscribe({ journalId: "two" }).closed).rejects.toMatchObject(refused(/--replace-journal one$/));
    await subscribe({ journalId: "two", replacesJournalId: "one" }).ready;
    await expect(first.closed).rejects.toMatchObject(refused(/--replace-journal two$/));
  });
});

describe("a job on a Pact target", () => {
  test("waits for its unfinished fire, although it was put and had fired before any worker came", async () => {
    const server = await startServer();
    await put(server, hourly({ topic: TOPIC, catchUp: "CATCH_UP_ALL" }));
    await server.tick(T + HOUR);
    const stream = await server.subscribe({ ...executor("one"), ackTimeout: "86400s" });
    for (const hour of [1, 2, 3]) {
      const fires = await stream.take();
      expect(hoursOf(fires[0].scheduledAt)).toBe(hour);
      expect(await server.tick(T + 5 * HOUR)).toMatchObject({ fired: [], skipped: [], more: false });
      await server.ack(fires);
      expect((await server.tick(T + 5 * HOUR)).fired).toHaveLength(1);
    }
  });

  test("delivers one by one the fires that piled up before any worker came", async () => {
    const server = await startServer();
    await put(server, hourly({ topic: TOPIC }));
    for (const hour of [1, 2, 3]) await server.tick(T + hour * HOUR);
    const stream = await server.subscribe({ ...executor("one"), ackTimeout: "86400s" });
    for (const hour of [1, 2, 3]) {
      const fires = await stream.take();
      await server.tick(T + 3 * HOUR + hour * MINUTE);
      const { fires: held } = await server.call("ListFires", { state: "FIRE_STATE_DELIVERED" });
      expect(held.map((fire) => hoursOf(fire.scheduledAt))).toEqual([hour]);
      await server.ack(fires);
      await server.tick(T + 3 * HOUR + (hour + 0.5) * MINUTE);
    }
  });

  test("overlaps if it says so", async () => {
    const server = await startServer();
    const stream = await server.subscribe({ ...executor("one"), ackTimeout: "86400s" });
    await put(server, hourly({ topic: TOPIC, overlap: "OVERLAP_ALLOW" }));
    for (const hour of [1, 2]) await server.tick(T + hour * HOUR);
    expect(await stream.take(2)).toHaveLength(2);
  });
});

describe("a conclusive ack", () => {
  const failure = (result) => ({ conclusive: true, error: "out of gas", permanent: true, result });
  const failedCount = async (server) => (await server.engine.transactor.store.readCounts()).topics[0]?.failed ?? 0;

  async function skippedByDeletion() {
    const server = await startServer({ retentionMs: HOUR });
    const stream = await server.subscribe();
    await put(server, hourly());
    await server.tick(T + HOUR);
    const [fire] = await stream.take();
    await server.ack([fire], { retryAfter: "30s" });
    await server.call("DeleteJob", { id: "report" });
    expect((await server.fire(fire)).skipReason).toBe("SKIP_REASON_JOB_DELETED");
    return { server, fire };
  }

  test("makes a deleted job's fire done, for good, and starts its retention anew", async () => {
    const { server, fire } = await skippedByDeletion();
    await server.ack([fire]);
    expect((await server.fire(fire)).state).toBe("FIRE_STATE_SKIPPED");
    await server.tick(T + 1.5 * HOUR);
    await server.ack([fire], { conclusive: true, result: 1 });
    await server.ack([fire], failure(2));
    await server.tick(T + 2.2 * HOUR);
    expect((await server.call("ListFires", { state: "FIRE_STATE_DONE" })).fires).toMatchObject([
      { id: fire.id, result: 1, error: "", skipReason: "SKIP_REASON_UNSPECIFIED" },
    ]);
    await server.tick(T + 2.5 * HOUR);
    expect((await server.call("ListFires")).fires).toEqual([]);
  });

  test("makes it failed, which outlasts the retention; a new result replaces the old, and a repeat is no change", async () => {
    const { server, fire } = await skippedByDeletion();
    await server.ack([fire], { ...failure(1), attempt: 7 });
    const failed = await server.fire(fire);
    expect(failed).toMatchObject({ state: "FIRE_STATE_FAILED", result: 1, skipReason: "SKIP_REASON_UNSPECIFIED" });
    await server.tick(T + 5 * HOUR);
    await server.ack([fire], failure(1));
    expect((await server.call("ListFires", { state: "FIRE_STATE_FAILED" })).fires).toEqual([failed]);
    const watch = await server.watch();
    await server.ack([fire], failure(2));
    expect(await watch.take()).toMatchObject([{ state: "FIRE_STATE_FAILED", result: 2 }]);
    expect(await failedCount(server)).toBe(1);
    await server.ack([fire], { conclusive: true });
    expect(await failedCount(server)).toBe(0);
  });

  test("ends a fire that was handed back, and frees its job", async () => {
    const server = await startServer();
    const stream = await server.subscribe();
    await put(server, hourly());
    await server.tick(T + HOUR);
    const fires = await stream.take();
    await server.ack(fires, { retryAfter: "30s" });
    await server.ack(fires, failure(1));
    expect(await jobOf(server)).toMatchObject({ unfinishedFires: 0, lastFire: { state: "FIRE_STATE_FAILED" } });
  });

  test("counts a fire that was skipped as late towards its job's limit of runs", async () => {
    const server = await startServer();
    await put(server, hourly({ lateAfter: "60s", maxRuns: 1 }));
    const { skipped } = await server.tick(T + 1.5 * HOUR);
    for (const outcome of [failure(1), { conclusive: true }]) await server.ack(skipped, outcome);
    const job = await jobOf(server);
    expect(job).toMatchObject({ runCount: "1", unfinishedFires: 0, lastFire: { state: "FIRE_STATE_DONE" } });
    expect(job.nextFireAt).toBeUndefined();
  });

  test.each([{ error: "busy" }, { retryAfter: "1s" }])("is refused with %j", async (outcome) => {
    const server = await startServer();
    const acked = server.ack([{ id: "x", attempt: 1 }], { ...outcome, conclusive: true });
    await expect(acked).rejects.toThrow("acks[0].conclusive");
  });
});
