import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, test } from "vitest";
import { createClient, PermanentError } from "../../../client/index.js";
import { startSidecar } from "../../support/sidecar.js";
import { tempFile, tocsin, tocsinJson } from "../command.js";

const SLOW = { timeout: 90_000 };

async function start(flags = ["--manual-clock", "2030-01-01T00:00:00Z"]) {
  const { address, logged } = await startSidecar({ flags });
  const client = createClient({ address });
  onTestFinished(() => client.close());
  const env = { TOCSIN_ADDRESS: address };
  return {
    client,
    logged,
    run: (args, options = {}) => tocsin(args, { ...options, env: { ...env, ...options.env } }),
    json: (...args) => tocsinJson(["job", ...args], { env }),
    ids: async () => (await client.jobs.listJobs({})).jobs.map(({ id }) => id),
    tick: (now) => client.scheduler.tick({ now: { seconds: BigInt(Date.parse(now) / 1000) } }),
  };
}

test("a job from a file fires into a handler in another process, and history shows its result", SLOW, async () => {
  const { client, run, logged } = await start([]);
  client.subscribe(({ timer }) => ({ mailed: toJson(ValueSchema, timer.value.payload).to }), { topics: ["jobs"] });
  const text = "\uFEFFjobs:\r\n  report:\r\n    every: 100ms\r\n    maxRuns: 1\r\n    payload: {to: ops}\r\n";
  expect(await run(["job", "apply", tempFile("jobs.yaml", text)])).toMatchObject({ code: 0 });
  const { fireId } = await logged(({ event }) => event === "fire.done");
  expect((await run(["job", "history", "report"])).stdout).toMatch(/done +1 +schedule .*1 +\{"mailed":"ops"\}/);
  expect((await run(["fires", "--job", "report"])).stdout).toMatch(/job report.* \{"mailed":"ops"\}/);
  expect((await run(["fires", fireId])).stdout).toMatch(/payload +\{"to":"ops"\}/);
});

test("apply shows the difference, applies all or nothing, and prunes only when told to", SLOW, async () => {
  const { run, ids, client } = await start();
  const apply = (input, flags = [], env = {}) => run(["job", "apply", "-", ...flags], { input, env });
  await apply("jobs: {a/1: {every: 5m}, a/2: {every: 5m}, b: {every: 5m}}");
  const next = "jobs: {a/1: {every: 10m, jitter: 1s}, a/3: {weekly: Monday, time: 9:30}}";
  expect((await apply(next, ["--dry-run", "--prune-prefix", "a/"])).stdout.split("\n")).toEqual([
    "~ a/1",
    "    every: 5m -> 10m",
    "    jitter: (none) -> 1s",
    "+ a/3",
    "    weekly: mon",
    "    time: 09:30",
    "- a/2",
    "",
    "Dry run: 1 to create, 1 to update, 1 to delete, 0 unchanged",
    "",
  ]);
  expect(await apply("jobs:\n  c: {every: 5m}\n  d:\n    topic: t\n    every: 5ms\n", ["--prune"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^error: standard input:5: job "d": every: .*too short/),
  });
  expect((await apply("# to come\n", ["--prune"])).code).toBe(2);
  expect((await apply(next, ["--prune-prefix", ""])).code).toBe(2);
  expect(await ids()).toEqual(["a/1", "a/2", "b"]);
  expect((await client.jobs.getJob({ id: "a/1" })).job.revision).toBe(1);

  await apply(next, [], { TOCSIN_PRUNE: "1", TOCSIN_PRUNE_PREFIX: "a/", TOCSIN_DRY_RUN: "1" });
  expect(await ids()).toEqual(["a/1", "a/2", "a/3", "b"]);
  await apply(next, ["--prune-prefix", "a/"]);
  expect(await ids()).toEqual(["a/1", "a/3", "b"]);
  await apply("jobs: []", ["--prune"]);
  expect(await ids()).toEqual([]);
});

test("a job is put, paused, resumed and deleted, and its history marks older definitions", SLOW, async () => {
  const { run, json, tick } = await start();
  const env = { TOCSIN_TOPIC: "deadlines", TOCSIN_TIMEZONE: "Asia/Tokyo" };
  expect((await run(["job", "put", "a", "0 * * * *"], { env })).stdout).toContain("next at 2030-01-01T01:00:00Z");
  expect((await json("get", "a")).job).toMatchObject({ topic: "jobs", schedule: { timezone: "UTC" } });
  await tick("2030-01-01T03:00:00Z");
  expect((await json("pause", "a")).job.paused).toBe(true);
  expect((await run(["job", "list"])).stdout).toMatch(/^a +paused +1 +waiting/m);
  expect((await json("resume", "a")).job.nextFireAt).toBe("2030-01-01T04:00:00Z");
  expect((await run(["job", "put", "a", "--every", "1h", "--expected-revision", "7"])).code).toBe(1);
  await json("delete", "a");
  expect(await run(["job", "history", "a"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/skipped +0 +schedule +2 +1 +job deleted/),
    stderr: expect.stringContaining("has been deleted"),
  });
  await tick("2030-01-01T03:30:00Z");
  await json("put", "a", "--every", "1h");
  await json("run", "a");
  expect((await run(["job", "history", "a"])).stdout).toMatch(
    /manual +1\n.* created .*\n.* deleted .*\n.* resumed .*\n.* paused .*\n.*schedule +2 +1 \(older\)/,
  );
  expect((await run(["job", "history", "typo"])).code).toBe(1);
});

test("a pause shows in why, in the history and before a prune, and outlasts a rename", SLOW, async () => {
  const { run, json, tick } = await start();
  const apply = (input, ...flags) => run(["job", "apply", "-", "--prune", ...flags], { input });
  await apply("jobs: {a: {every: 1h}}");
  await json("pause", "a");
  await tick("2030-01-09T00:00:00Z");
  expect((await run(["job", "why", "a"])).stdout).toMatch(
    /^- .*paused since 2030-01-01T00:00:00Z.*\n- No subscriber.*\n.*until it is resumed/,
  );
  expect((await run(["job", "history", "a"])).stdout).toMatch(/2030-01-01T00:00:00Z +paused +1\n.* created /);
  expect((await apply("jobs: {b: {every: 1h}}", "--dry-run")).stderr).toMatch(
    /pruning "a" would drop a pause; .*renamedFrom/,
  );
  expect(await apply("jobs: {b: {every: 1h, renamed_from: a}}")).toMatchObject({
    stdout: "~ b\n    id: a -> b\n\n0 created, 1 updated, 0 deleted, 0 unchanged\n",
    stderr: "",
  });
  expect(await apply("jobs:\n  c:\n    every: 1h\n    renamedFrom: a\n")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('standard input:4: job "c": renamedFrom: "a" has been renamed to "b"'),
  });
  expect((await run(["job", "put", "c", "--every", "1h", "--renamed-from", "b"])).stdout).toMatch(
    /"c" renamed.*\nIt is paused/,
  );
});

test("put names the flag at fault", SLOW, async () => {
  const { run } = await start();
  for (const [flags, message] of [
    [["--every", "5ms"], /^error: --every: .*too short/],
    [["--every", "5m", "--payload", "[9007199254740993]"], /^error: --payload\[0]: .*2\^53/],
  ]) {
    expect(await run(["job", "put", "a", ...flags])).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  }
});

test("run, simulate and batch report what the handler did", SLOW, async () => {
  const { client, run, json } = await start([]);
  client.subscribe(
    ({ timer }) => {
      if (timer.value.id === "bad") throw new PermanentError("no mail server");
      return timer.value.dryRun ? "would mail" : "mailed";
    },
    { topics: ["jobs"], dryRuns: true },
  );
  await run(["job", "apply", "-"], { input: "jobs: {good: {every: 1d}, bad: {every: 1d}}" });
  const { fire } = await json("run", "good", "--wait", "--request-id", "r");
  expect(fire.result).toBe("mailed");
  expect((await json("run", "good", "--request-id", "r")).fire.id).toBe(fire.id);
  const failed = { code: 1, stderr: expect.stringContaining("no mail server") };
  expect(await run(["job", "run", "bad", "--wait"])).toMatchObject(failed);
  expect(await run(["job", "simulate", "bad"])).toMatchObject(failed);
  expect((await json("simulate", "draft", "--daily", "09:30")).fire.result).toBe("would mail");

  const quick = ["--count", "2", "--interval", "100ms", "--wait"];
  expect((await json("batch", "start", "good", ...quick)).batch.doneCount).toBe(2);
  expect((await run(["job", "batch", "start", "bad", ...quick])).code).toBe(1);
  const { batch } = await json("batch", "start", "good", "--count", "5", "--interval", "1h");
  expect((await json("batch", "cancel", batch.id)).batch.state).toBe("BATCH_STATE_CANCELLED");
  expect((await run(["job", "batch", "list", "good"])).stdout).toMatch(/cancelled +1\/5.*\n.*completed +2\/2/);
});

test("serve --jobs applies a file at start, and a bad one stops the start", SLOW, async () => {
  const { ids } = await start(["--jobs", tempFile("jobs.json", '{"jobs": [{"id": "a", "every": "5m"}]}')]);
  expect(await ids()).toEqual(["a"]);
  for (const every of ["soon", "5ms"]) {
    const path = tempFile("jobs.yaml", `jobs:\n  a:\n    every: ${every}\n`);
    expect(await tocsin(["serve", "--store", "memory", "--listen", "127.0.0.1:0", "--jobs", path])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`${path}:3: job "a": every: `),
    });
  }
});
