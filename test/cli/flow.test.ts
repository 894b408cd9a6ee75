import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { deadline, jsonStore, key } from "../integrations/ephemeris/stores.js";
import { evidence, flowProject, write } from "../support/flow-project.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { startTocsin, tempFile, tocsin, tocsinJson } from "./command.js";

const PAST = Date.parse("2020-01-01T00:00:00Z");

async function runUntil(pattern, args, options = {}) {
  const { child, printed, ended } = startTocsin(args, options);
  await printed("stderr", pattern);
  child.kill("SIGTERM");
  expect((await ended).code).toBe(0);
}

test.each([
  ["a project", ({ cwd }) => [cwd]],
  ["a runs folder", ({ runs }) => [runs, "--flow-mode", "cli"]],
])("tocsin watch on %s evaluates a run once, after its deadline, across a restart", async (_, argsFor) => {
  const project = flowProject();
  const dueMs = Date.now() + 1500;
  project.putRun("r1", [evidence("ev1", { scan: dueMs, licence: dueMs })]);
  const args = ["watch", ...argsFor(project), "--store", scratch()];
  await runUntil(/"runId":"r1".*"evaluated"/, args);
  project.putRun("r2", [evidence("ev1", { scan: Date.now() })]);
  await runUntil(/"runId":"r2".*"evaluated"/, args);
  expect(project.evaluations()).toMatchObject([{ runId: "r1", stale: ["scan", "licence"] }, { runId: "r2" }]);
});

test("tocsin watch takes over from Ephemeris, with its flags and its default store", async () => {
  const project = flowProject();
  const { cwd } = project;
  for (const runId of ["r1", "r2"]) project.putRun(runId);
  const claims = [{ id: "done", expiresAt: new Date(PAST).toISOString() }];
  write(join(cwd, "bundles/r1.json"), { source: "flow-run:release:r1", claims });
  const pending = { ...deadline("missed", PAST + 1), bundleSource: "elsewhere", runId: "r2" };
  const store = jsonStore([pending], [key("done", PAST)]);
  write(join(cwd, ".ephemeris/wakeups.json"), store);

  const flags = "--store-mode json --compact-threshold 50 --min-fire-interval 500 --flow-mode cli --flow-cmd flow";
  await runUntil(/imported.*"runId":"r2".*"evaluated"/s, ["watch", "bundles", ...flags.split(" ")], { cwd });
  expect(project.evaluations()).toMatchObject([{ runId: "r2" }]);
  expect(readFileSync(join(cwd, ".ephemeris/wakeups.json"), "utf8")).toBe(store);
  const { address } = await startSidecar({ store: join(cwd, ".tocsin") });
  const { fires } = await tocsinJson(["fires", "--address", address]);
  expect(fires).toMatchObject([{ state: "FIRE_STATE_DONE", deadline: { claimId: "missed" } }]);
});

test("tocsin flow evaluates once for a sidecar's fires, and leaves other topics alone", async () => {
  const project = flowProject();
  const claims = Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`c${index}`, PAST]));
  project.putRun("r1", [evidence("ev1", claims)]);
  const { address } = await startSidecar({ flags: ["--watch", `shop=${project.cwd}`] });
  await tocsin(["arm", "-", "--address", address], { input: '{"source":"s","claims":[{"id":"c","ttlSeconds":0}]}' });
  await runUntil(/"evaluated"/, ["flow", "--address", address, "--topic", "shop", "--cwd", project.cwd]);
  expect(project.evaluations()).toHaveLength(1);
  const { fires } = await tocsinJson(["fires", "--address", address, "--topic", "shop", "--limit", "all"]);
  expect(fires.map(({ result }) => result)).toEqual(Array(200).fill({ runId: "r1", evaluated: true, fireCount: 200 }));
  const others = await tocsinJson(["fires", "--address", address, "--topic", "deadlines"]);
  expect(others.fires).toMatchObject([{ state: "FIRE_STATE_WAITING", attempt: 0 }]);
});

/** Resolves to the arguments of a runner for the project. */
const RUNNERS = {
  watch: async ({ cwd }, store) => ["watch", cwd, "--store", store],
  async flow({ cwd }, store) {
    const { address } = await startSidecar({ store, flags: ["--watch", `shop=${cwd}`] });
    return ["flow", "--address", address, "--topic", "shop", "--cwd", cwd];
  },
};

describe.each(Object.keys(RUNNERS))("tocsin %s", (command) => {
  test("leaves finished runs and stray evidence alone, waits for a paused run, and fails no fire", async () => {
    const project = flowProject();
    const statuses = ["completed", "canceled", "failed", "paused"];
    for (const status of statuses) project.putRun(status, [evidence("ev1", { scan: PAST })], status);
    write(join(project.cwd, "scan.json"), evidence("ev1", { scan: PAST }).bundle);
    const { child, printed, ended } = startTocsin([...(await RUNNERS[command](project, scratch())), "--flow-mode=cli"]);
    await printed("stderr", /(?:"fireId".*?){5}/s);
    child.kill("SIGTERM");
    const lines = (await ended).stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const outcomes = lines.filter(({ fireId }) => fireId).map(({ runId, reason, msg }) => [runId, reason ?? msg]);
    expect(Object.fromEntries(outcomes)).toEqual({
      completed: "run-completed",
      canceled: "run-canceled",
      failed: "run-failed",
      paused: "handed back",
      "ci:scanner": "no-run",
    });
    expect(statuses.map(project.statusOf)).toEqual(statuses);
  });

  test("--wake-completed reopens a completed run", async () => {
    const project = flowProject();
    project.putRun("r1", [evidence("ev1", { scan: PAST })], "completed");
    await runUntil(/"fireId"/, [...(await RUNNERS[command](project, "memory")), "--wake-completed"]);
    expect(project.statusOf("r1")).toBe("blocked");
  });
});

test("a call into Flow that never returns does not keep tocsin watch from stopping", async () => {
  const project = flowProject();
  project.putRun("r1", [evidence("ev1", { scan: PAST })], "hanging");
  await runUntil(/time limit/, ["watch", project.cwd, "--store", "memory", "--flow-timeout", "100ms"]);
  expect(existsSync(join(project.cwd, "hanging.pid"))).toBe(true);
});

test.each([
  [() => ["watch"], 2, /missing required argument/],
  [() => ["watch", ".", "--flow-mode", "shell"], 2, /--flow-mode: "shell"/],
  [() => ["watch", ".", "--min-fire-interval", "soon"], 2, /--min-fire-interval: "soon"/],
  [() => ["watch", flowProject().cwd, "--store", tempFile("w.log", '{"op":"x"}')], 2, /w.log: line 1: op is "x"/],
  [() => ["watch", ".", "--cwd", scratch()], 1, /^error: @kontourai\/flow is not installed in/],
  [() => ["flow", "--flow-cmd", "no-such-flow"], 1, /^error: the Flow command "no-such-flow"/],
])("it does not start, and says why (%#)", async (args, code, message) => {
  expect(await tocsin(args())).toEqual({ code, stdout: "", stderr: expect.stringMatching(message) });
});
