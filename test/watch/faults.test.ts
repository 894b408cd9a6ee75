import { rmSync, watch } from "node:fs";
import { open, stat } from "node:fs/promises";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { TocsinError } from "../../core/errors.js";
import { scratch } from "../support/sidecar.js";
import { bundle, eventually, MODES, manifest, manifestPath, put, putRun, startRig } from "./rig.js";

vi.mock("node:fs", async (original) => {
  const fs = await original();
  return { ...fs, watch: vi.fn(fs.watch) };
});
vi.mock("node:fs/promises", async (original) => {
  const fs = await original();
  return { ...fs, open: vi.fn(fs.open), stat: vi.fn(fs.stat) };
});
afterEach(() => vi.resetAllMocks());

const realWatch = watch.getMockImplementation();
const realOpen = open.getMockImplementation();
const systemError = (code) => Object.assign(new Error(code), { code });
const failWrites = (store) =>
  vi.spyOn(store, "transact").mockRejectedValue(new TocsinError("unavailable", "disk full"));

describe.each(MODES)("by $mode", ({ pollMs }) => {
  test("changes during an outage of the store are armed after it, with one log line", async () => {
    const rig = await startRig(pollMs);
    const runs = scratch();
    putRun(runs, "old");
    await rig.watch(runs);
    const outage = failWrites(rig.store);
    rmSync(join(runs, "old"), { recursive: true });
    putRun(runs, "new");
    await eventually(() => outage.mock.calls.length).toBeGreaterThan(1);
    outage.mockRestore();
    await eventually(rig.sources).toEqual(["flow-run:d:new"]);
    expect(rig.warnings).toMatchObject([{ directory: runs, cause: "disk full" }]);
  });

  test("the first scan waits for the store, unless it is given up", async () => {
    const rig = await startRig(pollMs);
    const runs = scratch();
    putRun(runs, "r");
    const outage = failWrites(rig.store);
    const stop = new AbortController();
    const [givenUp, patient] = [rig.watch(runs, { signal: stop.signal }), rig.watch(runs)];
    await eventually(() => rig.warnings).toHaveLength(2);
    stop.abort(new Error("stopping"));
    await expect(givenUp).rejects.toThrow("stopping");
    outage.mockRestore();
    await patient;
    expect(await rig.sources()).toEqual(["flow-run:d:r"]);
  });

  test("a file that could not be opened is tried again without having changed", async () => {
    const rig = await startRig(pollMs);
    const folder = scratch();
    put(join(folder, "a.json"), bundle("a"));
    vi.spyOn(Date, "now").mockReturnValue(Date.now() + 60_000);
    open.mockRejectedValue(systemError("EMFILE"));
    await rig.watch(folder);
    await rig.rescan(2);
    expect(rig.warnings).toMatchObject([{ cause: "it cannot be read: EMFILE" }]);
    open.mockImplementation(realOpen);
    await rig.rescan();
    expect(await rig.sources()).toEqual(["a"]);
  });

  test("many runs take few open files, few writes and a watch each at most, and a rescan reads none", async () => {
    const rig = await startRig(pollMs);
    const runs = scratch();
    for (let run = 0; run < 600; run++) put(manifestPath(runs, `r${run}`), manifest(`r${run}`));
    vi.spyOn(Date, "now").mockReturnValue(Date.now() + 60_000);
    let [openFiles, mostOpenFiles] = [0, 0];
    open.mockImplementation(async (...args) => {
      mostOpenFiles = Math.max(mostOpenFiles, ++openFiles);
      return (await realOpen(...args)).on("close", () => openFiles--);
    });
    const writes = vi.spyOn(rig.store, "transact");
    await rig.watch(runs);
    expect(await rig.deadlines()).toHaveLength(600);
    await rig.rescan();
    expect(open).toHaveBeenCalledTimes(600);
    expect(mostOpenFiles).toBeLessThanOrEqual(16);
    expect(writes).toHaveBeenCalledTimes(6);
    const watchesOnRuns = watch.mock.calls.filter(([path]) => path.startsWith(join(runs, "r")));
    expect(watchesOnRuns).toHaveLength(pollMs ? 0 : 600);
  });
});

test("an event checks only its own run", async () => {
  const rig = await startRig(undefined);
  const runs = scratch();
  for (const name of ["a", "b", "c"]) putRun(runs, name);
  await rig.watch(runs);
  stat.mockClear();
  putRun(runs, "a", { c: 5 });
  rmSync(join(runs, "b"), { recursive: true });
  await eventually(rig.pending).toEqual(["flow-run:d:a e/c 5", "flow-run:d:c e/c 1000"]);
  const checked = stat.mock.calls.map(([path]) => path).filter((path) => path.endsWith("manifest.json"));
  expect(new Set(checked)).toEqual(new Set([manifestPath(runs, "a"), manifestPath(runs, "b")]));
});

test("running out of watches falls back to polling, with one log line", async () => {
  const rig = await startRig(undefined);
  const runs = scratch();
  for (const name of ["a", "b", "c"]) putRun(runs, name);
  const closes = [];
  watch.mockImplementation((...args) => {
    if (closes.length === 3) throw systemError("ENOSPC");
    const watcher = realWatch(...args);
    closes.push(vi.spyOn(watcher, "close"));
    return watcher;
  });
  await rig.watch(runs);
  for (const close of closes) expect(close).toHaveBeenCalled();
  rmSync(join(runs, "a"), { recursive: true });
  await eventually(rig.sources).toEqual(["flow-run:d:b", "flow-run:d:c"]);
  expect(rig.warnings).toMatchObject([{ cause: expect.stringMatching(/max_user_watches/) }]);
});

test("the safety rescan finds changes whose events were lost", async () => {
  const rig = await startRig(undefined);
  const runs = scratch();
  putRun(runs, "old");
  watch.mockImplementation((path) => realWatch(path, () => {}));
  await rig.watch(runs);
  rmSync(join(runs, "old"), { recursive: true });
  putRun(runs, "new");
  await rig.rescan();
  expect(await rig.sources()).toEqual(["flow-run:d:new"]);
});
