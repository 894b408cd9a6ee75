import { describe, expect, test } from "vitest";
import { TocsinError } from "../../core/errors.js";
import { parseSchedule } from "../../core/schedule/index.js";
import { Auditor } from "../../server/engine/jobs/audit.js";
import { JOB_APPLY_SCOPE } from "../../server/engine/marks.js";
import { noChanges } from "../../server/engine/store.js";
import { TopicLimit } from "../../server/engine/topic-limit.js";
import { job, times } from "../store/records.js";
import { startServer, T } from "../support/server.js";

const schedule = parseSchedule({
  cron: { expression: "0 9 * * *" },
  calendar: { closedDates: ["2030-01-01"], roll: "next" },
});
const jobs = (prefix, count, more = {}) => times(count, (index) => ({ id: prefix + index, schedule, ...more }));
const idsIn = async ({ engine }) => (await engine.jobs.list({}, { limit: 1000 })).records.map(({ id }) => id);
const partsIn = async ({ engine }) => (await engine.transactor.store.listMarks(JOB_APPLY_SCOPE, { limit: 99 })).records;
const sortedIds = (drafts) => drafts.map(({ id }) => id).sort();

/** Fails every commit from the first for which `isFatal` holds. Returns the cure. */
function failFrom({ engine: { transactor } }, isFatal) {
  let isBroken = false;
  transactor.lastStep = async (_, changes) => {
    isBroken ||= isFatal(changes);
    if (isBroken) throw new TocsinError("unavailable", "the disk is full");
  };
  return () => {
    transactor.lastStep = undefined;
  };
}

test("a large apply is written in parts, with the outcomes of its dry run, and a repeat writes nothing", async () => {
  const server = await startServer();
  const { engine } = server;
  await engine.jobs.apply([...jobs("same", 5), ...jobs("changed", 5), ...jobs("old", 1), ...jobs("gone", 40)]);
  const sizes = [];
  engine.transactor.onCommit((changes) => changes.jobs.length > 0 && sizes.push(changes.jobs.length));
  const wanted = [
    ...jobs("new", 300, { payloadJson: "1" }),
    ...jobs("same", 5),
    ...jobs("changed", 5, { maxRuns: 3 }),
    ...jobs("renamed", 1, { renamedFrom: "old0" }),
  ];
  const brief = (outcomes) =>
    outcomes.map(({ action, before, after }) => [action, (after ?? before).id, after?.definition]);
  const tried = await engine.jobs.apply(wanted, { prunePrefix: "", validateOnly: true });
  expect(sizes).toEqual([]);
  const outcomes = await engine.jobs.apply(wanted, { prunePrefix: "" });
  expect(brief(outcomes)).toEqual(brief(tried));
  const counts = { created: 300, unchanged: 5, updated: 5, renamed: 1, deleted: 40 };
  expect(outcomes.map(({ action }) => action)).toEqual(
    Object.entries(counts).flatMap(([action, count]) => times(count, () => action)),
  );
  expect(sizes.splice(0)).toEqual([128, 128, 51, 32, 8]);
  expect(await idsIn(server)).toEqual(sortedIds(wanted));
  expect(await partsIn(server)).toEqual([]);
  const repeat = await engine.jobs.apply(wanted, { prunePrefix: "" });
  expect(repeat.filter(({ action }) => action !== "unchanged")).toEqual([]);
  expect(sizes).toEqual([]);
});

test("a refusal in any part changes nothing, also one that depends on another part", async () => {
  const server = await startServer();
  await server.engine.jobs.apply(jobs("theirs", 1, { topic: "theirs" }));
  const taking = server.engine.jobs.apply([...jobs("new", 300), ...jobs("theirs", 1)], {
    limit: new TopicLimit(["jobs"]),
  });
  await expect(taking).rejects.toThrow("jobs[300].id");
  const renaming = [...jobs("theirs", 1), ...jobs("new", 300), ...jobs("next", 1, { renamedFrom: "theirs0" })];
  await expect(server.engine.jobs.apply(renaming)).rejects.toThrow("is still listed");
  expect(await idsIn(server)).toEqual(["theirs0"]);
});

test("ticks run between the parts, while calls about jobs wait for the whole", async () => {
  const server = await startServer();
  const { engine } = server;
  await engine.deadlines.arm({ bundles: [{ source: "s", claims: [{ id: "a", expiresAtMs: T }] }] });
  const commits = [];
  let meanwhile: Promise<unknown[]> | undefined;
  engine.transactor.onCommit((changes) => {
    if (changes.fires.length > 0) commits.push("tick");
    if (changes.jobs.length === 0) return;
    commits.push(changes.jobs.length);
    meanwhile ??= Promise.all([idsIn(server), engine.jobs.pause("new599"), engine.tickAndAssign(10)]);
  });
  await engine.jobs.apply(jobs("new", 600));
  expect((await meanwhile)[0]).toHaveLength(600);
  expect(commits).toEqual([128, "tick", 128, 128, 128, 88, 1]);
});

test.each([
  ["run", ({ jobRuns }, id) => jobRuns.run(id)],
  ["run in a batch", ({ jobRuns }, jobId) => jobRuns.startBatch({ jobId, count: 2 })],
  ["backfilled", ({ jobRuns }, id) => jobRuns.backfill({ id, startAtMs: T - 1, endAtMs: T, dryRun: true })],
  ["simulated", ({ simulator }, id) => simulator.simulate(id)],
])("once an apply is committed, a job that it prunes cannot be %s", async (_, call) => {
  const { engine } = await startServer();
  await engine.jobs.apply(jobs("old", 1));
  let meanwhile: Promise<unknown> | undefined;
  engine.transactor.onCommit((changes) => {
    if (changes.jobs.length > 0) meanwhile ??= call(engine, "old0").catch(({ code }) => code);
  });
  await engine.jobs.apply(jobs("new", 300), { prunePrefix: "" });
  expect(await meanwhile).toBe("not_found");
});

test("a job of the last part can be explained as soon as the first is written", async () => {
  const { engine } = await startServer();
  let meanwhile: Promise<unknown> | undefined;
  engine.transactor.onCommit((changes) => {
    if (changes.jobs.length > 0) meanwhile ??= engine.jobHistories.explain("new299").catch(({ code }) => code);
  });
  await engine.jobs.apply(jobs("new", 300));
  expect(await meanwhile).toMatchObject({ nextFireAtMs: expect.any(Number) });
});

describe.each([
  ["is dropped", ({ marks }) => marks.some(({ after }) => after?.name === "committed"), false],
  ["is finished", (changes) => changes.jobs.some(({ after }) => after?.id === "new200"), true],
])("an apply that is cut short %s", (_, isFatal, isApplied) => {
  test.each(["a restart", "a listing", "a tick of a manual clock"])("after %s", async (event) => {
    let server = await startServer();
    const [old, wanted] = [jobs("old", 3), jobs("new", 300)];
    await server.engine.jobs.apply(old);
    const cure = failFrom(server, isFatal);
    await expect(server.engine.jobs.apply(wanted, { prunePrefix: "" })).rejects.toThrow("the disk is full");
    expect(await partsIn(server)).not.toEqual([]);
    cure();
    if (event === "a restart") server = await server.restart(T);
    else if (event === "a listing") await server.engine.jobs.list({}, { limit: 1 });
    else await server.engine.tick({});
    expect(await partsIn(server)).toEqual([]);
    expect(await idsIn(server)).toEqual(sortedIds(isApplied ? wanted : old));
  });
});

test.each(["by itself", "when flushed"])("the audit of a huge commit is put off, and ends in order %s", async (how) => {
  const created = (ids) => ({ ...noChanges(), jobs: ids.map((id) => ({ after: job({ id, incarnation: id }) })) });
  const ids = times(2000, String);
  const heard = [];
  const auditor = new Auditor(({ jobId }) => heard.push(jobId));
  auditor.report(created(["first"]), T);
  auditor.report(created(ids), T);
  auditor.report(created(["last"]), T);
  expect(heard).toEqual(["first"]);
  if (how === "when flushed") auditor.flush();
  else await expect.poll(() => heard.at(-1), { timeout: 30_000 }).toBe("last");
  expect(heard).toEqual(["first", ...ids, "last"]);
});
