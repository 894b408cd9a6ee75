import { expect, onTestFinished, test } from "vitest";
import { FireState } from "../../../client/index.js";
import { createScheduler, ManualClock } from "../../../host/index.js";
import { createFlowRunner } from "../../../integrations/flow/index.js";
import { evidence, flowProject } from "../../support/flow-project.js";
import { scratch } from "../../support/sidecar.js";
import { evaluateRun } from "../../support/stand-in-flow.mjs";

const T = Date.parse("2030-01-01T00:00:00Z");
const DUE = T + 60_000;
const claimsOf = (count) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`c${index}`, DUE]));

/** A watched project, a scheduler and a runner, all on one manual clock. */
async function start(
  project,
  { clock = new ManualClock(T), store = scratch(), wrap = (runner) => runner, ...more } = {},
) {
  const runner = await createFlowRunner({
    cwd: project.cwd,
    clock,
    evaluateRun: (runId, { cwd }) => evaluateRun(runId, { cwd, nowMs: clock.nowMs() }),
  });
  const options = { store, clock, watch: [project.cwd], trigger: wrap(runner), onError() {} };
  const scheduler = await createScheduler({ ...options, ...runner.subscribeOptions, ...more });
  onTestFinished(() => scheduler.close());
  const fires = async () => (await scheduler.fires.listFires({})).fires;
  return { clock, store, scheduler, fires };
}

test("a claim's expiry causes one evaluation, after the deadline, and a restart none", async () => {
  const project = flowProject();
  project.putRun("r1", [evidence("ev1", { scan: DUE })]);
  const { clock, store, scheduler } = await start(project);
  await clock.advance(DUE - T);
  expect(project.evaluations()).toEqual([]);
  await clock.advance("1h");
  await scheduler.close();
  await start(project, { clock, store });
  await clock.advance("30d");
  expect(project.evaluations()).toEqual([{ runId: "r1", atMs: DUE + 1, stale: ["scan"] }]);
});

test.each([20, 1500])("%i claims of a run that expire together cause one evaluation", async (count) => {
  const project = flowProject();
  project.putRun("r1", [evidence("ev1", claimsOf(count))]);
  await (await start(project)).clock.advance("1h");
  expect(project.evaluations().map(({ stale }) => stale.length)).toEqual([count]);
});

test("twenty deadlines with no manifest cause one, also when handled three at a time", async () => {
  const project = flowProject();
  project.putRun("r1");
  const { clock, scheduler, fires } = await start(project, { concurrency: 3 });
  const claims = Object.keys(claimsOf(20)).map((id) => ({ id, expiresAt: DUE }));
  await scheduler.arm({ source: "flow-run:other:r1", claims });
  await clock.advance("1h");
  expect(project.evaluations()).toHaveLength(1);
  expect((await fires()).map(({ state }) => state)).toEqual(Array(20).fill(FireState.DONE));

  await scheduler.arm({ source: "flow-run:other:r1", claims: [{ id: "armed-late", expiresAt: DUE }] });
  await clock.advance("1s");
  expect(project.evaluations()).toHaveLength(2);
});

test("more deadlines than one tick takes, all passed during downtime, cause one evaluation", async () => {
  const project = flowProject();
  project.putRun("r1");
  const { clock, scheduler } = await start(project);
  const claims = Object.keys(claimsOf(2500)).map((id) => ({ id, expiresAt: DUE }));
  await scheduler.arm({ source: "flow-run:other:r1", claims });
  clock.set(DUE + 60_000);
  await clock.advance(0);
  expect(project.evaluations()).toHaveLength(1);
});

test("a fire whose ack was lost causes no evaluation when a new runner gets it", async () => {
  const project = flowProject();
  project.putRun("r1", [evidence("ev1", { scan: DUE })]);
  const wrap = (runner) => (fire, context) => runner(fire, context).then(() => Promise.reject(new Error("no ack")));
  const { clock, store, scheduler } = await start(project, { wrap });
  await clock.advance(DUE - T + 1);
  await scheduler.close();
  const { fires } = await start(project, { clock, store });
  await clock.advance("1h");
  expect(await fires()).toMatchObject([{ state: FireState.DONE, attempt: 2 }]);
  expect(project.evaluations()).toHaveLength(1);
});

test("evidence that is superseded before the watch notices causes no evaluation", async () => {
  const project = flowProject();
  project.putRun("r1", [evidence("ev1", { scan: DUE })]);
  const { clock, fires } = await start(project, { watchPoll: "1d" });
  project.putRun("r1", [evidence("ev1", { scan: DUE }, { superseded_by: "ev2" }), evidence("ev2", { scan: DUE * 2 })]);
  await clock.advance("1h");
  expect(await fires()).toMatchObject([{ state: FireState.DONE }]);
  expect(project.evaluations()).toEqual([]);
});

test("a run that is paused for a week is evaluated once it resumes", async () => {
  const project = flowProject();
  project.putRun("r1", [evidence("ev1", { scan: DUE, licence: DUE + 3_600_000 })], "paused");
  const { clock, fires } = await start(project, { store: "memory" });
  await clock.advance("7d");
  expect(project.evaluations()).toEqual([]);
  project.setStatus("r1", "active");
  await clock.advance("5m");
  expect(project.evaluations()).toMatchObject([{ stale: ["scan", "licence"] }]);
  expect(await fires()).toMatchObject(Array(2).fill({ state: FireState.DONE, attempt: 1 }));
});

test("a failing Flow loses no fire, also when it outlasts the attempts", async () => {
  const project = flowProject();
  for (const runId of ["brief", "long"]) project.putRun(runId, [evidence("ev1", { scan: DUE })], "locked");
  const { clock, scheduler } = await start(project);
  await clock.advance("10m");
  project.setStatus("brief", "active");
  await clock.advance("1d");
  const { fires } = await scheduler.fires.listFires({ state: FireState.FAILED });
  expect(fires).toMatchObject([{ attempt: 20, error: expect.stringMatching(/lock.timeout/) }]);
  project.setStatus("long", "active");
  await scheduler.fires.recoverFire({ fireId: fires[0].id });
  await clock.advance("1s");
  expect(project.evaluations().map(({ runId }) => runId)).toEqual(["brief", "long"]);
});
