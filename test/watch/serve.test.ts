import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { iso, T } from "../support/server.js";
import { COMMAND, scratch, startSidecar } from "../support/sidecar.js";
import { bundle, eventually, put, putRun, RUNS } from "./rig.js";

const tocsin = (...args) => spawnSync(process.execPath, [COMMAND, ...args], { encoding: "utf8", timeout: 30_000 });

test.each([[[]], [["--watch-poll", "50ms"]]])("a run removed while down never fires, with %j", async (more) => {
  const [project, bundles, store] = [scratch(), scratch(), scratch()];
  const longAgoMs = Date.parse("2001-01-01T00:00:00Z") - T;
  putRun(join(project, RUNS), "kept", { c: longAgoMs + 1 });
  putRun(join(project, RUNS), "removed", { c: longAgoMs });
  put(join(bundles, "a.json"), bundle("a", { c: longAgoMs + 1 }));
  const flags = ["--watch", `first=${bundles}`, "--watch", project, ...more];
  const first = await startSidecar({ store, flags: [...flags, "--manual-clock", iso(0)] });
  expect(await first.stop("SIGTERM")).toBe(0);
  rmSync(join(project, RUNS, "removed"), { recursive: true });

  const { address } = await startSidecar({ store, flags });
  const fires = () => JSON.parse(tocsin("fires", "--json", "--address", address).stdout).fires;
  await eventually(() =>
    fires()
      .map(({ deadline }) => deadline.source)
      .sort(),
  ).toEqual(["first/a", "flow-run:d:kept"]);
});

test.each([
  [["--watch", COMMAND], /is not a directory/],
  [["--watch", "topic="], /--watch: "topic=" has an empty directory/],
  [["--watch-poll", "0s"], /--watch-poll: "0s" is out of range/],
])("%j is refused in one line", (flags, message) => {
  const { status, stderr } = tocsin("serve", "--store", "memory", "--listen", "127.0.0.1:0", ...flags);
  expect([status, stderr.trim().split("\n")]).toEqual([2, [expect.stringMatching(message)]]);
});
