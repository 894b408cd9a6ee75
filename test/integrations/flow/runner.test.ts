import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { describe, expect, test, vi } from "vitest";
import { Code, PermanentError, RetryLater } from "../../../client/index.js";
import { FireSchema } from "../../../gen/tocsin/v1/fire_pb.js";
import { createFlowRunner } from "../../../integrations/flow/index.js";
import { evidence, flowProject, write } from "../../support/flow-project.js";
import { scratch } from "../../support/sidecar.js";

const DUE = Date.parse("2020-01-01T00:00:00Z");
const SLOW = { timeout: 30_000 };

function handle(
  runner,
  {
    runId = "r1",
    source = `flow-run:release:${runId}`,
    fromManifest = false,
    id = runId,
    fireAtMs = DUE,
    signal = undefined,
  } = {},
) {
  const value = { source, runId, claimId: "ev1/scan", fromManifest, fireAt: timestampFromMs(fireAtMs) };
  const fire = create(FireSchema, { id, topic: "shop", firedAt: value.fireAt, timer: { case: "deadline", value } });
  return runner(fire, { signal: signal ?? new AbortController().signal });
}

const failureOf = (handling) => handling.then(expect.unreachable, (error) => error);

/** A runner whose calls to Flow end when the test says so. */
async function heldRunner(options = {}) {
  const calls = [];
  const evaluateRun = (runId) => new Promise((finish) => calls.push({ runId, finish }));
  const runner = await createFlowRunner({ evaluateRun, ...options });
  const called = (...runIds) => vi.waitFor(() => expect(calls.map(({ runId }) => runId)).toEqual(runIds), SLOW);
  return { runner, calls, called };
}

describe.each(["programmatic", "cli"])("in %s mode", (mode) => {
  test.each(["r1", "a b; touch $(x) 'é'", "-r:1"])("the run %j is evaluated", async (runId) => {
    const project = flowProject();
    project.putRun(runId, [evidence("ev1", { scan: DUE })]);
    const runner = await createFlowRunner({ cwd: project.cwd, mode });
    expect(await handle(runner, { runId, fromManifest: true })).toEqual({ runId, evaluated: true, fireCount: 1 });
    expect(project.evaluations()).toMatchObject([{ runId, stale: ["scan"] }]);
  });

  test.each([
    ["paused", RetryLater, /paused/],
    ["gateless", PermanentError, /^no gate for current step/],
    ["absent", PermanentError, /^flow.run_location.not_found/],
    ["locked", Error, /^flow.run_mutation.lock.timeout/],
  ])("a run that is %s", async (status, kind, message) => {
    const project = flowProject();
    if (status !== "absent") project.putRun("r1", [], status);
    const error = await failureOf(handle(await createFlowRunner({ cwd: project.cwd, mode })));
    expect([error.constructor, error.message]).toEqual([kind, expect.stringMatching(message)]);
  });

  test.each(["completed", "canceled", "failed"])(
    "a %s run is left alone, whatever armed the deadline",
    async (status) => {
      const project = flowProject();
      project.putRun("r1", [evidence("ev1", { scan: DUE })], status);
      const runner = await createFlowRunner({
        cwd: project.cwd,
        mode,
        wakeCompleted: status !== "completed" ? true : undefined,
      });
      for (const fromManifest of [true, false]) {
        expect(await handle(runner, { fromManifest })).toEqual({
          runId: "r1",
          evaluated: false,
          reason: `run-${status}`,
        });
      }
      expect([project.statusOf("r1"), project.evaluations()]).toEqual([status, []]);
    },
  );

  test("wakeCompleted reopens a completed run, and is no failure if nothing in it is stale", async () => {
    const project = flowProject();
    project.putRun("r1", [evidence("ev1", { scan: DUE })], "completed");
    project.putRun("r2", [], "completed");
    const runner = await createFlowRunner({ cwd: project.cwd, mode, wakeCompleted: true });
    expect(await handle(runner, { fromManifest: true })).toMatchObject({ evaluated: true });
    expect(await handle(runner, { runId: "r2" })).toMatchObject({ evaluated: false, reason: "run-completed" });
    expect([project.statusOf("r1"), project.statusOf("r2")]).toEqual(["blocked", "completed"]);
  });

  test("a bundle that names no run wakes the run that is called as its source, or nothing", async () => {
    const project = flowProject();
    project.putRun("r1");
    const runner = await createFlowRunner({ cwd: project.cwd, mode });
    expect(await handle(runner, { source: "r1" })).toMatchObject({ evaluated: true });
    for (const [source, runId] of [
      ["ci:scanner", "ci:scanner"],
      ["shop/ci:scanner", "ci:scanner"],
      ["https://ci.example/scan", "https://ci.example/scan"],
    ]) {
      expect(await handle(runner, { source, runId })).toEqual({ runId, evaluated: false, reason: "no-run" });
    }
  });
});

test("a run that is cancelled just before the call is no failure, on whichever line the command says so", async () => {
  const cwd = scratch();
  const stderr = [
    "(node:1) ExperimentalWarning: something",
    "ERROR flow.other.check $.step: something else",
    "ERROR flow.lifecycle.run_canceled $.status: canceled runs cannot evaluate",
  ];
  write(join(cwd, "flow"), `#!/bin/sh\necho '${stderr.join("\n")}' >&2\nexit 1\n`, { mode: 0o755 });
  const runner = await createFlowRunner({ cwd, command: "./flow" });
  expect(await handle(runner)).toEqual({ runId: "r1", evaluated: false, reason: "run-canceled" });
});

test.each(["", '{"status": "comp', "null"])("a run whose state.json reads %j is a retry", async (text) => {
  const project = flowProject();
  write(join(project.runs, "r1/state.json"), text);
  const { runner, calls } = await heldRunner({ cwd: project.cwd });
  const error = await failureOf(handle(runner));
  expect(error).toMatchObject({ name: "Error", message: expect.stringMatching(/state.json cannot be read/) });
  expect(calls).toEqual([]);
});

test.each([
  [{ mode: "programmatic" }, Code.FailedPrecondition, /@kontourai\/flow is not installed in/],
  [{ command: "no-such-flow" }, Code.FailedPrecondition, /"no-such-flow" is neither in .*\.bin nor on PATH/],
  [{ command: "./flow" }, Code.FailedPrecondition, /not an executable file/],
  [{ cwd: "no/such/folder" }, Code.InvalidArgument, /cwd is .*no such folder/],
  [{ mode: "shell" }, Code.InvalidArgument, /mode is "shell"/],
  [{ wakeCompleted: "no" }, Code.InvalidArgument, /wakeCompleted is "no"/],
  [{ timeout: 0 }, Code.InvalidArgument, /timeout is 0/],
])("it does not start with %j", async (options, code, message) => {
  const error = await failureOf(createFlowRunner({ cwd: scratch(), ...options }));
  expect(error).toMatchObject({ code, message: expect.stringMatching(message) });
});

test("what can never be evaluated fails for good, without a call to Flow", async () => {
  const { runner, calls } = await heldRunner();
  for (const runId of ["", ".", "..", "../r1", "a\\b", "a\0b"]) {
    expect(await failureOf(handle(runner, { runId }))).toBeInstanceOf(PermanentError);
  }
  const job = await failureOf(runner(create(FireSchema, { topic: "deadlines" }), new AbortController()));
  expect(job).toMatchObject({ name: "PermanentError", message: expect.stringMatching(/job.*topic/) });
  expect(calls).toEqual([]);
  const byCommand = await createFlowRunner({ cwd: flowProject().cwd, mode: "cli" });
  const flagLike = await failureOf(handle(byCommand, { runId: "--help" }));
  expect(flagLike).toMatchObject({ name: "PermanentError", message: expect.stringMatching(/as a flag/) });
});

test.each([
  ["claim-gone", [evidence("ev1", { other: DUE })]],
  ["superseded", [evidence("ev1", { scan: DUE }, { superseded_by: "ev2" }), evidence("ev2", { scan: DUE })]],
  ["already-stale", [evidence("ev1", { scan: DUE }, { stale: true })]],
  ["deadline-moved", [evidence("ev1", { scan: DUE + 1 })]],
])("the manifest spares a run whose claim is %s, but only for its own deadlines", async (reason, entries) => {
  const project = flowProject();
  project.putRun("r1", entries);
  const runner = await createFlowRunner({ cwd: project.cwd });
  expect(await handle(runner, { fromManifest: true })).toEqual({ runId: "r1", evaluated: false, reason });
  expect(project.evaluations()).toEqual([]);
  expect(await handle(runner)).toMatchObject({ evaluated: true });
});

test("a manifest that cannot tell is a retry, and a run that is not there a failure", async () => {
  const project = flowProject();
  const { runner, calls } = await heldRunner({ cwd: project.cwd });
  const attempt = () => failureOf(handle(runner, { fromManifest: true }));
  expect(await attempt()).toBeInstanceOf(PermanentError);
  for (const damage of [
    () => project.putRun("r1", [{ id: "ev1", kind: "trust.bundle", bundle: 7 }]),
    () => write(project.manifestPath("r1"), '{"run_id": "r1", "evid'),
    () => rmSync(project.manifestPath("r1")),
  ]) {
    damage();
    expect(await attempt()).toMatchObject({ name: "Error", message: expect.stringMatching(/manifest.json.*be read/) });
  }
  expect(calls).toEqual([]);
});

test("a fire waits for the runner's own clock", async () => {
  const { runner, calls } = await heldRunner({ clock: { nowMs: () => DUE - 250 } });
  expect(await failureOf(handle(runner))).toMatchObject({ name: "RetryLater", delayMs: 251 });
  expect(calls).toEqual([]);
});

test("an evaluation answers only for the fires that came before it, also if the scheduler's clock stands still", async () => {
  const runner = await createFlowRunner({ evaluateRun() {} });
  expect(await handle(runner, { id: "first" })).toMatchObject({ evaluated: true });
  expect(await handle(runner, { id: "first" })).toMatchObject({ reason: "already-evaluated" });
  expect(await handle(runner, { id: "armed-later" })).toMatchObject({ evaluated: true });
});

test("an evaluation that began at a deadline does not answer for it", async () => {
  let nowMs = DUE;
  const runner = await createFlowRunner({ evaluateRun() {}, clock: { nowMs: () => nowMs } });
  expect(await failureOf(handle(runner))).toBeInstanceOf(RetryLater);
  expect(await handle(runner, { id: "earlier", fireAtMs: DUE - 1 })).toMatchObject({ evaluated: true });
  nowMs++;
  expect(await handle(runner)).toMatchObject({ evaluated: true });
});

test("runs are evaluated side by side up to the bound, and one run never twice at once", async () => {
  const { runner, calls, called } = await heldRunner({ concurrency: 2 });
  const handled = [handle(runner, { runId: "a" })];
  await called("a");
  handled.push(...["a", "a", "b", "c"].map((runId, index) => handle(runner, { runId, id: `f${index}` })));
  await called("a", "b");
  calls[1].finish();
  await called("a", "b", "c");
  calls[0].finish();
  await called("a", "b", "c", "a");
  for (const call of calls) call.finish();
  expect((await Promise.all(handled)).map(({ fireCount }) => fireCount)).toEqual([1, 2, 2, 1, 1]);
});

test("a call past its time limit keeps the run until it returns, and then counts", async () => {
  const { runner, calls, called } = await heldRunner({ timeout: 20, concurrency: 1 });
  expect((await failureOf(handle(runner))).message).toMatch(/time limit of 20ms/);
  expect(await failureOf(handle(runner))).toBeInstanceOf(RetryLater);
  await failureOf(handle(runner, { runId: "r2" }));
  await called("r1", "r2");
  calls[0].finish();
  expect(await handle(runner)).toEqual({ runId: "r1", evaluated: false, reason: "already-evaluated" });
});

test("a command that ignores SIGTERM is killed once its fire is given up", async () => {
  const project = flowProject();
  project.putRun("r1", [], "hanging");
  const abort = new AbortController();
  const failure = failureOf(handle(await createFlowRunner({ cwd: project.cwd, mode: "cli" }), abort));
  const pidFile = join(project.cwd, "hanging.pid");
  await vi.waitFor(() => expect(existsSync(pidFile) && readFileSync(pidFile, "utf8")).toBeTruthy(), SLOW);
  abort.abort(new Error("given up"));
  expect((await failure).message).toBe("given up");
  await vi.waitFor(() => expect(() => process.kill(Number(readFileSync(pidFile, "utf8")), 0)).toThrow(/ESRCH/), SLOW);
});

test("a command is ended at its time limit, which frees the run for another attempt", async () => {
  const cwd = scratch();
  write(join(cwd, "flow"), "#!/bin/sh\nsleep 120\n", { mode: 0o755 });
  const runner = await createFlowRunner({ cwd, command: "./flow", timeout: 100 });
  const timedOut = async () => expect((await failureOf(handle(runner))).message).toMatch(/time limit/);
  await timedOut();
  await vi.waitFor(timedOut, SLOW);
});

test("closing finishes what is under way and hands back the rest", async () => {
  const { runner, calls, called } = await heldRunner({ concurrency: 1 });
  const [running, waiting] = [handle(runner, { runId: "a" }), failureOf(handle(runner, { runId: "b" }))];
  await called("a");
  const closed = runner.close();
  expect(await waiting).toBeInstanceOf(RetryLater);
  expect(await failureOf(handle(runner, { runId: "c" }))).toBeInstanceOf(RetryLater);
  calls[0].finish();
  await closed;
  expect(await running).toMatchObject({ evaluated: true });
  await called("a");
});
