import { cpSync, mkdirSync, mkdtempSync, renameSync, rmSync, statSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { T } from "../support/server.js";
import { scratch } from "../support/sidecar.js";
import { bundle, eventually, MODES, manifest, manifestPath, put, putRun, RUNS, startRig } from "./rig.js";

const remove = (path) => rmSync(path, { recursive: true });
const OTHER_DEVICE = "/dev/shm";
const hasOtherDevice = ![undefined, statSync(tmpdir()).dev].includes(
  statSync(OTHER_DEVICE, { throwIfNoEntry: false })?.dev,
);

describe.each(MODES)("by $mode", ({ pollMs }) => {
  test.each([
    ["a project", RUNS],
    ["a runs folder", "."],
  ])("%s that appears later is followed as its runs come, change and go", async (_, inner) => {
    const rig = await startRig(pollMs);
    const directory = join(scratch(), "not/yet");
    const runs = join(directory, inner);
    await rig.watch(directory);
    await rig.rescan();
    expect(rig.warnings).toMatchObject([{ directory, cause: "it does not exist" }]);

    putRun(runs, "r:1", { a: 1, b: 2 });
    await eventually(rig.pending).toEqual(["flow-run:d:r:1 e/a 1", "flow-run:d:r:1 e/b 2"]);
    expect((await rig.deadlines())[0]).toMatchObject({ runId: "r:1", topic: "deadlines", fromManifest: true });
    putRun(runs, "r:1", { a: 3 });
    await eventually(rig.pending).toEqual(["flow-run:d:r:1 e/a 3"]);
    remove(join(runs, "r:1"));
    await eventually(rig.pending).toEqual([]);
  });

  test("a run that is built step by step, with a half-written manifest, is armed once it is whole", async () => {
    const rig = await startRig(pollMs);
    const runs = scratch();
    await rig.watch(runs);
    for (const folder of ["r", "r/evidence"]) {
      mkdirSync(join(runs, folder));
      await rig.rescan();
    }
    put(manifestPath(runs, "r"), JSON.stringify(manifest("r")).slice(0, 40));
    await eventually(() => rig.warnings.at(-1)?.cause).toMatch(/not valid JSON/);
    put(manifestPath(runs, "r"), manifest("r"));
    await eventually(rig.sources).toEqual(["flow-run:d:r"]);
  });

  test.each([".", ".kontourai", RUNS, `${RUNS}/r`, `${RUNS}/r/evidence`])(
    "%s can be removed and made again, also at once",
    async (inner) => {
      const rig = await startRig(pollMs);
      const project = join(scratch(), "project");
      const runs = join(project, RUNS);
      putRun(runs, "r");
      await rig.watch(project);
      remove(join(project, inner));
      await eventually(rig.pending).toEqual([]);
      for (const ms of [1, 2, 3]) {
        if (ms === 2) remove(join(project, inner));
        putRun(runs, "r", { c: ms });
        await eventually(rig.pending).toEqual([`flow-run:d:r e/c ${ms}`]);
      }
    },
  );

  test.each([".", ".kontourai", RUNS, `${RUNS}/r`])("%s can be moved away and back", async (inner) => {
    const rig = await startRig(pollMs);
    const [project, away] = [join(scratch(), "project"), join(scratch(), "away")];
    putRun(join(project, RUNS), "r");
    await rig.watch(project);
    renameSync(join(project, inner), away);
    await eventually(rig.pending).toEqual([]);
    renameSync(away, join(project, inner));
    await eventually(rig.sources).toEqual(["flow-run:d:r"]);
    putRun(join(project, RUNS), "r", { c: 5 });
    await eventually(rig.pending).toEqual(["flow-run:d:r e/c 5"]);
  });

  test("removing a copy of a run leaves the run's own deadlines", async () => {
    const rig = await startRig(pollMs);
    const runs = scratch();
    putRun(runs, "r");
    await rig.watch(runs);
    put(manifestPath(runs, "r.bak"), manifest("r", { c: 7 }));
    await eventually(rig.pending).toEqual(["flow-run:d:r e/c 7"]);
    remove(join(runs, "r.bak"));
    await eventually(rig.pending).toEqual(["flow-run:d:r e/c 1000"]);
  });

  test.each(["before", "after"])(
    "a project's own files cost no warning %s its first run, but a broken bundle does",
    async (when) => {
      const rig = await startRig(pollMs);
      const project = scratch();
      if (when === "after") putRun(join(project, RUNS), "r");
      put(join(project, "package.json"), { name: "shop" });
      put(join(project, "tsconfig.json"), "{ // strict\n}");
      put(join(project, "cut.json"), '{"source": "s", "claims": [');
      await rig.watch(project);
      expect(rig.warnings).toMatchObject([{ file: join(project, "cut.json") }]);
    },
  );

  test("in a project only manifests under the runs folder are read, whatever the runs are named", async () => {
    const rig = await startRig(pollMs);
    const project = scratch();
    const runs = join(project, RUNS);
    const names = ["..data", ".kontourai", "evidence", "r.json"];
    for (const name of names) putRun(runs, name);
    putRun(project, "fixture");
    put(join(project, "src/bundle.json"), bundle("src"));
    put(join(runs, "r.json/evidence/attached.json"), bundle("attached"));
    put(join(runs, "r.json/state.json"), "{");
    await rig.watch(project);
    expect(await rig.sources()).toEqual(names.map((name) => `flow-run:d:${name}`));
    expect(rig.warnings).toEqual([]);
  });

  test("a start catches up on what changed while down, however the folder is spelled", async () => {
    const rig = await startRig(pollMs);
    const project = scratch();
    const runs = join(project, RUNS);
    const link = join(scratch(), "link");
    symlinkSync(project, link);
    const spellings = [`${relative(".", project)}/`, link, join(link, RUNS)];
    for (const name of ["0", "1", "2", "broken", "changed"]) putRun(runs, name);
    await (await rig.watch(project)).close();
    put(manifestPath(runs, "broken"), "{");
    putRun(runs, "changed", { d: 5 });
    putRun(runs, "new");
    for (const [index, spelling] of spellings.entries()) {
      expect(await rig.sources()).toContain(`flow-run:d:${index}`);
      remove(join(runs, String(index)));
      await (await rig.watch(spelling)).close();
      expect(await rig.sources()).not.toContain(`flow-run:d:${index}`);
    }
    const expected = ["flow-run:d:broken e/c 1000", "flow-run:d:changed e/d 5", "flow-run:d:new e/c 1000"];
    expect(await rig.pending()).toEqual(expected);
  });

  test("a watch cancels only what it armed", async () => {
    const rig = await startRig(pollMs);
    const [one, two, three] = [scratch(), scratch(), scratch()];
    putRun(one, "r");
    putRun(two, "r");
    putRun(three, "other");
    await rig.engine.deadlines.arm({ bundles: [{ source: "flow-run:d:r", claims: [{ id: "own", expiresAtMs: T }] }] });
    await rig.watch(one);
    await rig.watch(two, { topic: "two" });
    await rig.watch(three);
    remove(join(one, "r"));
    await eventually(rig.pending).toEqual([
      "flow-run:d:other e/c 1000",
      "flow-run:d:r own 0",
      "two/flow-run:d:r e/c 1000",
    ]);
    expect(await rig.deadlines()).toContainEqual(expect.objectContaining({ topic: "two", runId: "r" }));
  });

  test("a runs folder that cannot be read keeps its deadlines, also over a start", async () => {
    const rig = await startRig(pollMs);
    const [volume, runs] = [scratch(), join(scratch(), "runs")];
    const pointTo = (target) => {
      symlinkSync(target, `${runs}.new`);
      renameSync(`${runs}.new`, runs);
    };
    putRun(volume, "r");
    pointTo(volume);
    const watch = await rig.watch(runs);
    pointTo(runs);
    await rig.rescan(3);
    expect(rig.warnings.filter(({ directory }) => directory === runs)).toMatchObject([
      { cause: expect.stringMatching(/cannot be read/) },
    ]);
    await watch.close();
    await rig.watch(runs);
    expect(await rig.sources()).toEqual(["flow-run:d:r"]);
    remove(join(volume, "r"));
    pointTo(volume);
    await eventually(rig.sources).toEqual([]);
  });

  test.skipIf(!hasOtherDevice)("an empty mount point is not the removal of every run", async () => {
    const rig = await startRig(pollMs);
    const volume = mkdtempSync(join(OTHER_DEVICE, "tocsin-"));
    onTestFinished(() => remove(volume));
    const runs = join(scratch(), "runs");
    putRun(volume, "kept");
    putRun(volume, "removed");
    symlinkSync(volume, runs);
    await rig.watch(runs);
    rmSync(runs);
    mkdirSync(runs);
    await rig.rescan(3);
    expect(await rig.sources()).toEqual(["flow-run:d:kept", "flow-run:d:removed"]);
    expect(rig.warnings).toMatchObject([{ directory: runs, cause: expect.stringMatching(/not mounted/) }]);

    // As after a mount under a new device number.
    cpSync(join(volume, "kept"), join(runs, "kept"), { recursive: true });
    await eventually(rig.sources).toEqual(["flow-run:d:kept"]);
  });

  test("a run's fired deadlines outlast retention and starts, and the store forgets a run that is gone", async () => {
    const rig = await startRig(pollMs);
    const runs = scratch();
    putRun(runs, "r");
    const first = await rig.watch(runs);
    const [{ watchId }] = await rig.deadlines();
    expect(await rig.fireAndForget(1000)).toBe(1);
    await first.close();
    await rig.watch(runs);
    expect([await rig.pending(), await rig.pinCount("flow-run:d:r")]).toEqual([[], 1]);
    remove(join(runs, "r"));
    await rig.rescan(2);
    for (const scope of ["pin:flow-run:d:r", "watchers", `holding:${watchId}`]) {
      expect((await rig.store.listMarks(scope, { limit: 1 })).records).toEqual([]);
    }
  });
});
