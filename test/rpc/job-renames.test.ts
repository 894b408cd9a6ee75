import { Code } from "@connectrpc/connect";
import { describe, expect, test } from "vitest";
import { parseSchedule } from "../../core/schedule/index.js";
import { targetMark } from "../../server/engine/marks.js";
import { TopicLimit } from "../../server/engine/topic-limit.js";
import { HOUR, hourly, MINUTE, put } from "../support/jobs.js";
import { startServer, T } from "../support/server.js";

const job = (id, renamedFrom = "", more = {}) => hourly({ id, renamedFrom, jitter: "1800s", ...more });
const apply = (server, ...jobs) => server.call("ApplyJobs", { jobs, prune: true });
const firesOf = async (server, jobId, more = {}) => (await server.call("ListFires", { jobId, ...more })).fires;
const kindsOf = async (server, jobId) =>
  (await server.call("ListJobEvents", { jobId })).events.map(({ kind }) => kind.slice(15));
const refused = (call, code, text) =>
  expect(call).rejects.toMatchObject({ code, rawMessage: expect.stringContaining(text) });

/** The key and the jitter of each job's first occurrence, after these files have been applied to an empty store. */
async function firstRunsAfter(...files) {
  const server = await startServer();
  for (const jobs of files) await apply(server, ...jobs);
  const { fired } = await server.tick(T + 1.5 * HOUR);
  await server.stop();
  return Object.fromEntries(fired.map((fire) => [fire.job.id, [fire.idempotencyKey, fire.job.jitter]]));
}

describe("renamedFrom", () => {
  test("carries the job's state, fires, batches, request ids and events", async () => {
    const audit = [];
    const server = await startServer({ onAudit: (record) => audit.push(record) });
    const wait = { overlap: "OVERLAP_WAIT" };
    await put(server, job("a", "", wait));
    const { fire: manual } = await server.call("RunJob", { id: "a", requestId: "r" });
    await server.ack([manual]);
    const [waiting] = (await server.tick(T + 1.5 * HOUR)).fired;
    const { batch } = await server.call("StartBatch", { jobId: "a", count: 2, requestId: "r" });
    const { job: before } = await server.call("PauseJob", { id: "a" });
    const history = await firesOf(server, "a");
    audit.length = 0;

    const answer = await apply(server, job("b", "a", wait));
    expect(answer).toMatchObject({ updatedCount: 1, deletedCount: 0, changes: [{ action: "JOB_ACTION_RENAMED" }] });
    expect(audit).toMatchObject([{ event: "job.renamed", jobId: "b", renamedFrom: "a" }]);
    for (const again of ["a", ""]) expect((await apply(server, job("b", again, wait))).unchangedCount).toBe(1);
    expect((await server.call("ListJobs")).jobs).toEqual([{ ...before, id: "b" }]);
    expect(await firesOf(server, "b")).toEqual(history.map((fire) => ({ ...fire, job: { ...fire.job, id: "b" } })));
    expect(await firesOf(server, "a")).toEqual([]);
    expect([await kindsOf(server, "a"), await kindsOf(server, "b")]).toEqual([
      ["RENAMED"],
      ["RENAMED", "PAUSED", "CREATED"],
    ]);
    expect((await server.call("ExplainJob", { id: "a" })).obstacles[0].message).toContain('to "b"');
    expect((await server.call("RunJob", { id: "b", requestId: "r" })).fire.id).toBe(manual.id);
    expect((await server.call("StartBatch", { jobId: "b", count: 2, requestId: "r" })).batch).toEqual({
      ...batch,
      jobId: "b",
    });

    await server.call("ResumeJob", { id: "b" });
    for (const atMs of [T + 2.5 * HOUR, T + 2.5 * HOUR + MINUTE]) {
      const { fired } = await server.tick(atMs);
      expect(fired).toMatchObject([{ job: { id: "b", batchId: batch.id } }]);
      await server.ack(fired);
    }
    await server.ack([waiting]);
    expect((await server.call("Tick")).fired).toMatchObject([{ scheduledAt: "2030-01-01T02:00:00Z" }]);
  });

  test("keeps an occurrence's key and jitter, and gives a new job with the old id other keys", async () => {
    const { a: original } = await firstRunsAfter([job("a")]);
    const chain = [[job("a")], [job("b", "a")], [job("c", "b")]];
    expect(await firstRunsAfter(...chain)).toEqual({ c: original });
    expect(await firstRunsAfter(...chain, [], [job("c")])).toEqual({ c: original });
    expect(await firstRunsAfter(...chain, [job("a", "c")])).toEqual({ a: original });
    const both = [job("b", "a"), job("a")];
    const reused = await firstRunsAfter([job("a")], [job("b", "a")], both, both);
    expect(reused.b).toEqual(original);
    expect(reused.a[0]).not.toBe(original[0]);
    // As after a restore from before either job was put.
    expect(await firstRunsAfter(both)).toEqual(reused);
    const third = await firstRunsAfter(both, [job("b"), job("d", "a")], [job("b"), job("d"), job("a")]);
    expect([third.d, new Set(Object.values(third).map(([key]) => key)).size]).toEqual([reused.a, 3]);
  });

  test("does not run a one-off again, and takes its waiting fire to its renamed target", async () => {
    const server = await startServer();
    const once = (id, from = "") => job(id, from, { topic: `target:${id}`, maxRuns: 1, deleteAfterRun: true });
    await apply(server, once("a"));
    const [fire] = (await server.tick(T + 1.5 * HOUR)).fired;
    const actions = [];
    for (const from of ["a", "a", ""])
      actions.push((await server.call("PutJob", { job: once("b", from) })).action.slice(11));
    expect(actions).toEqual(["RENAMED", "ALREADY_RAN", "ALREADY_RAN"]);
    const stream = await server.subscribe({ topics: ["target:b"] });
    expect(await stream.take()).toMatchObject([{ id: fire.id, idempotencyKey: fire.idempotencyKey, job: { id: "b" } }]);
  });

  test("takes along the kind and the pause of a target that is named after the job", async () => {
    const server = await startServer();
    const worker = await server.subscribe({
      topics: ["target:a"],
      targets: [{ name: "a", kind: "TARGET_KIND_COMMAND" }],
    });
    await put(server, job("a", "", { topic: "target:a" }));
    await server.tick(T + 1.5 * HOUR);
    const held = await worker.take();
    await server.call("PauseTopic", { topic: "target:a" });
    await put(server, job("b", "a", { topic: "target:b" }));
    await server.ack(held, { retryAfter: "0s" });
    await server.tick(T + 2.5 * HOUR);
    expect(await firesOf(server, "b", { topic: "target:b" })).toMatchObject([
      { skipReason: "SKIP_REASON_OVERLAP" },
      { id: held[0].id },
    ]);
    expect((await server.call("ListTopics")).topics).toMatchObject([
      { topic: "target:a", waiting: 0, delivered: 0 },
      { topic: "target:b", waiting: 1, paused: true },
    ]);
  });

  test("keeps the pause and each limit that the new topic lacks", async () => {
    const server = await startServer();
    await put(server, job("a", "", { topic: "target:a" }));
    await server.tick(T + 1.5 * HOUR);
    await server.call("PauseTopic", { topic: "target:a" });
    await server.call("LimitTopic", { topic: "target:a", maxInFlight: 1, rate: { count: 3 } });
    await server.call("LimitTopic", { topic: "target:b", maxInFlight: 2 });
    await put(server, job("b", "a", { topic: "target:b" }));
    expect(await server.engine.topics.describe("target:b")).toMatchObject({
      waiting: 1,
      paused: true,
      maxInFlight: 2,
      rate: { count: 3 },
    });
  });

  test("does not lift the pause of a Pact target, whose fires stay", async () => {
    const server = await startServer();
    const pact = { name: "a", kind: "pact", seenAtMs: T, journalId: "j", replacements: [] };
    await server.engine.transactor.commit(async (_, { marks }) => marks.push({ after: targetMark(pact) }));
    await put(server, job("a", "", { topic: "target:a" }));
    await server.tick(T + 1.5 * HOUR);
    await server.call("PauseTopic", { topic: "target:a" });
    await put(server, job("b", "a", { topic: "target:b" }));
    expect((await server.call("ListTopics")).topics).toMatchObject([
      { topic: "target:a", waiting: 1, paused: true },
      { topic: "target:b", waiting: 0, paused: true },
    ]);
  });

  test("frees the place that its delivered fire took under the old topic's limit", async () => {
    const server = await startServer();
    await server.call("LimitTopic", { topic: "target:a", maxInFlight: 1 });
    const worker = await server.subscribe({ topics: ["target:a"] });
    for (const id of ["a", "other"]) await put(server, job(id, "", { topic: "target:a" }));
    await server.call("RunJob", { id: "a" });
    await worker.take();
    const { fire } = await server.call("RunJob", { id: "other" });
    expect((await server.fire(fire)).state).toBe("FIRE_STATE_WAITING");
    await put(server, job("b", "a", { topic: "target:b" }));
    expect((await server.fire(fire)).state).toBe("FIRE_STATE_DELIVERED");
  });

  test("locks the topics' controls before all else, as deliveries do, and only for a rename that carries some", async () => {
    const server = await startServer();
    await put(server, job("a", "", { topic: "target:a" }));
    await server.call("LimitTopic", { topic: "target:a", maxInFlight: 1 });
    const { store } = server.engine.transactor;
    const transact = store.transact.bind(store);
    const locks = [];
    const watched = (transaction) =>
      new Proxy(transaction, {
        get: (_, method: string) => {
          if (method.startsWith("lock")) locks.push(method);
          return transaction[method].bind(transaction);
        },
      });
    store.transact = (work) => transact((transaction) => work(watched(transaction)));
    await apply(server, job("b", "a", { topic: "target:b" }));
    expect(locks.splice(0).indexOf("lockTopicControls")).toBe(0);
    await apply(server, job("b", "a", { topic: "target:b" }));
    expect(locks).not.toContain("lockTopicControls");
  });

  test("moves a long history in slices, through a restart and another rename, and shows it whole meanwhile", async () => {
    let largest = 0;
    let server = await startServer({ onCommit: ({ fires }) => (largest = Math.max(largest, fires.length)) });
    const quick = { schedule: { every: { interval: "1s" } }, jitter: "0s", catchUp: "CATCH_UP_ALL", maxRuns: 3300 };
    await put(server, job("a", "", quick));
    const ids = [];
    while (ids.length < 3300) {
      const { fires } = await server.engine.tick({ nowMs: T + HOUR, maxBatch: 1000 });
      await server.engine.fires.ack(fires.map(({ id }) => ({ fireId: id, error: "down", permanent: true })));
      ids.push(...fires.map(({ id }) => id));
    }
    const listed = async (jobId) => {
      const found = [];
      for (let page = { more: true, records: [] }; page.more; found.push(...page.records)) {
        page = await server.engine.fires.list(
          { jobId },
          { limit: 700, after: page.resumeAfter ?? page.records.at(-1)?.id },
        );
      }
      return found
        .filter((fire) => fire.job.id === jobId)
        .map(({ id }) => id)
        .reverse();
    };
    await put(server, job("b", "a", quick));
    expect(await listed("b")).toEqual(ids);
    await apply(server, job("c", "b", quick), job("a"));
    const { fire: newcomers } = await server.call("RunJob", { id: "a" });
    server = await server.restart(T + HOUR);
    expect(await listed("c")).toEqual(ids);
    expect((await server.fire({ id: ids[0] })).job.id).toBe("a");
    await server.call("RecoverFire", { fireId: ids[0] });
    expect((await server.call("ListJobs")).jobs).toMatchObject([
      { unfinishedFires: 1 },
      { id: "c", unfinishedFires: 1 },
    ]);
    await server.call("Tick");
    expect([await listed("a"), await listed("b"), await listed("c")]).toEqual([[newcomers.id], [], ids]);
    expect((await server.engine.transactor.store.listMarks("job-move", { limit: 1 })).records).toEqual([]);
    expect(largest).toBeLessThanOrEqual(1024);
  });

  test("is refused where it could mean two things", async () => {
    const server = await startServer();
    await apply(server, job("a"), job("b"));
    await refused(apply(server, job("b", "a")), Code.FailedPrecondition, 'both "a" and "b" exist; delete "b"');
    await refused(
      apply(server, job("c", "a"), job("d", "a")),
      Code.InvalidArgument,
      'jobs[1].renamedFrom: job "c" names "a" too',
    );
    await refused(apply(server, job("c", "a"), job("a")), Code.FailedPrecondition, "is still listed");
    await refused(put(server, job("a", "a")), Code.InvalidArgument, "own id");
    await refused(put(server, job("c", "a"), { expectedRevision: 0 }), Code.Aborted, "revision 1");
    await server.call("ApplyJobs", { jobs: [job("c", "a")], validateOnly: true });
    expect((await server.call("ListJobs")).jobs).toMatchObject([{ id: "a" }, { id: "b" }]);
    await put(server, job("c", "a"));
    await refused(put(server, job("d", "a")), Code.FailedPrecondition, 'has been renamed to "c"');
  });

  test("gives a limited caller its own jobs, and no others", async () => {
    const server = await startServer();
    await apply(server, job("theirs"), job("gone"), job("left"), job("mine", "", { topic: "mine" }));
    await server.call("DeleteJob", { id: "gone" });
    await put(server, job("secret", "left"));
    const schedule = parseSchedule({ every: { interval: "1h" } });
    const rename = (renamedFrom) =>
      server.engine.jobs.put({ id: "new", topic: "mine", schedule, renamedFrom }, { limit: new TopicLimit(["mine"]) });
    for (const id of ["theirs", "gone", "left"]) await expect(rename(id)).rejects.toThrow(`"${id}" is taken outside`);
    expect((await rename("mine")).action).toBe("renamed");
  });
});
