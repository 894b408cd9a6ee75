import { execFileSync } from "node:child_process";
import { mkdirSync, renameSync, rmSync, symlinkSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { T } from "../support/server.js";
import { scratch } from "../support/sidecar.js";
import { bundle, eventually, MODES, manifestPath, put, startRig } from "./rig.js";

const BAD_FILES = [
  ["half-written", (path) => put(path, '{"source": "s", "cla'), /not valid JSON/],
  ["empty", (path) => put(path, ""), /is empty/],
  ["of another kind", (path) => put(path, { name: "a package" }), /not a TrustBundle/],
  ["not UTF-8", (path) => put(path, Buffer.from(JSON.stringify(bundle("é")), "latin1")), /not UTF-8/],
  ["over a limit", (path) => put(path, bundle("s".repeat(1025))), /limit is 1,024/],
  [
    "too large",
    (path) => {
      put(path, "");
      truncateSync(path, 2 ** 24 + 1);
    },
    /16 MiB/,
  ],
  ["a pipe", (path) => execFileSync("mkfifo", [path]), /not a regular file/],
  ["a broken link", (path) => symlinkSync("nowhere", path), /cannot be read: no such file/],
];

const touch = (path, atMs) => utimesSync(path, new Date(atMs), new Date(atMs));

describe.each(MODES)("by $mode", ({ pollMs }) => {
  test("bundle files are armed as they come and change, and never cancelled", async () => {
    const rig = await startRig(pollMs);
    const folder = scratch();
    put(join(folder, ".hidden.json"), bundle("hidden"));
    put(join(folder, "notes.txt"), bundle("notes"));
    put(join(folder, "folder.json/inner.json"), bundle("inner"));
    await rig.watch(folder, { topic: "t" });
    put(join(folder, "A.JSON"), `\uFEFF${JSON.stringify(bundle("flow-run:d:r"), null, 2).replaceAll("\n", "\r\n")}`);
    await eventually(rig.deadlines).toMatchObject([{ source: "t/flow-run:d:r", runId: "r", topic: "t" }]);
    put(join(folder, "A.JSON"), bundle("flow-run:d:r", { c: 5 }));
    await eventually(rig.pending).toEqual(["t/flow-run:d:r c 5"]);
    rmSync(join(folder, "A.JSON"));
    await rig.rescan(2);
    expect(await rig.pending()).toEqual(["t/flow-run:d:r c 5"]);
    expect([await rig.fireAndForget(5), await rig.pinCount("t/flow-run:d:r")]).toEqual([1, 0]);
  });

  test.each(BAD_FILES)("a file that turns %s costs one line and keeps its deadlines", async (_, spoil, cause) => {
    const rig = await startRig(pollMs);
    const [folder, spoilt] = [scratch(), join(scratch(), "spoilt")];
    const file = join(folder, "a.json");
    put(file, bundle("a"));
    put(join(folder, "b.json"), bundle("b"));
    const watch = await rig.watch(folder);
    spoil(spoilt);
    renameSync(spoilt, file);
    await eventually(() => rig.warnings).toMatchObject([{ file, cause: expect.stringMatching(cause) }]);
    await rig.rescan(2);
    expect([rig.warnings.length, await rig.sources()]).toEqual([1, ["a", "b"]]);

    await watch.close();
    put(join(folder, "c.json"), bundle("c"));
    await rig.watch(folder);
    expect(await rig.sources()).toEqual(["a", "b", "c"]);
    rmSync(file);
    put(file, bundle("a", { c: 1 }));
    await eventually(rig.pending).toContain("a c 1");
  });

  test("a manifest that is a folder or a plain bundle is passed over", async () => {
    const rig = await startRig(pollMs);
    const runs = scratch();
    mkdirSync(manifestPath(runs, "folder"), { recursive: true });
    put(manifestPath(runs, "plain"), bundle("s"));
    await rig.watch(runs);
    expect(rig.warnings.map(({ cause }) => cause).sort()).toEqual([
      "it is a TrustBundle, not a Flow manifest",
      "it is not a regular file",
    ]);
    expect(await rig.pending()).toEqual([]);
  });

  test("invalid claims cost one line for their file, and the others are armed", async () => {
    const rig = await startRig(pollMs);
    const folder = scratch();
    const claims = [{ id: "timeless" }, { id: "x", expiresAt: "2030-02-30T00:00:00Z" }, { id: "y", ttlSeconds: -1 }];
    put(join(folder, "a.json"), { source: "a", claims: [{ id: "timeless" }] });
    put(join(folder, "b.json"), { source: "b", claims: [...claims, ...bundle("b").claims] });
    await rig.watch(folder);
    await rig.rescan(2);
    expect(rig.warnings).toMatchObject([{ file: join(folder, "b.json"), count: 2, claimId: "x" }]);
    expect(await rig.pending()).toEqual(["b c 1000"]);
  });

  test("a bare ttl counts from the file's time, so a touch renews it and a start does not", async () => {
    const rig = await startRig(pollMs);
    const folder = scratch();
    const file = join(folder, "a.json");
    put(file, { source: "s", claims: [{ id: "c", ttlSeconds: 60 }] });
    touch(file, T - 10_000);
    await (await rig.watch(folder)).close();
    await rig.engine.tick({ nowMs: T + 5000 });
    await rig.watch(folder);
    expect(await rig.pending()).toEqual(["s c 50000"]);
    touch(file, T + 1000);
    await eventually(rig.pending).toEqual(["s c 61000"]);
  });

  test("of two files that speak of one claim, the newer wins", async () => {
    const rig = await startRig(pollMs);
    const folder = scratch();
    for (const [name, ms] of Object.entries({ a: 1000, b: 3000, c: 2000 })) {
      put(join(folder, `${name}.json`), bundle("s", { c: ms }));
      touch(join(folder, `${name}.json`), ms);
    }
    await rig.watch(folder);
    await rig.rescan();
    expect(await rig.pending()).toEqual(["s c 3000"]);
  });

  test("Kubernetes' swap of ..data is followed", async () => {
    const rig = await startRig(pollMs);
    const folder = scratch();
    const publish = (version) => {
      put(join(folder, `..${version}/a.json`), bundle("s", { c: version }));
      symlinkSync(`..${version}`, join(folder, "..data_tmp"));
      renameSync(join(folder, "..data_tmp"), join(folder, "..data"));
    };
    publish(1);
    symlinkSync("..data/a.json", join(folder, "a.json"));
    await rig.watch(folder);
    for (const version of [2, 3]) {
      publish(version);
      rmSync(join(folder, `..${version - 1}`), { recursive: true });
      await eventually(rig.pending).toEqual([`s c ${version}`]);
    }
  });

  test("a fired deadline stays fired until the last file of any watch that names its source is gone", async () => {
    const rig = await startRig(pollMs);
    const [one, two] = [scratch(), scratch()];
    put(join(one, "a.json"), bundle("s"));
    const first = await rig.watch(one);
    expect(await rig.fireAndForget(1000)).toBe(1);
    renameSync(join(one, "a.json"), join(one, "renamed.json"));
    await rig.rescan(3);
    expect([await rig.pending(), await rig.pinCount("s")]).toEqual([[], 1]);

    put(join(two, "a.json"), bundle("s"));
    await (await rig.watch(two)).close();
    rmSync(join(one, "renamed.json"));
    await rig.rescan(3);
    expect([await rig.pending(), await rig.pinCount("s")]).toEqual([[], 1]);

    await first.close();
    put(join(two, "a.json"), bundle("another"));
    await rig.watch(two);
    await rig.rescan(2);
    expect(await rig.pinCount("s")).toBe(0);
  });
});
