import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { scratch } from "../../support/sidecar.js";
import { startTocsin, tempFile, tocsin, tocsinJson } from "../command.js";

test("job import prints a jobs file in the machine's zone, and warns on standard error", async () => {
  const input = "MAILTO=ops\n@daily ./report\n";
  const { code, stdout, stderr } = await tocsin(["job", "import", "-"], { input, env: { TZ: "Asia/Tokyo" } });
  expect(code).toBe(0);
  expect(Object.values(parse(stdout).jobs)).toMatchObject([{ command: "./report", timezone: "Asia/Tokyo" }]);
  expect(stderr).toMatch(/^warning: standard input:1: MAILTO/);
});

test("job import refuses empty input, which a failed export leaves", async () => {
  const { code, stdout, stderr } = await tocsin(["job", "import", "-"]);
  expect([code, stdout]).toEqual([2, ""]);
  expect(stderr).toContain("standard input: is empty");
});

test("serve --crontab follows the file through reloads and restarts, and leaves other jobs alone", async () => {
  const path = tempFile("crontab", "@yearly echo a\n@yearly echo b\n@reboot echo c\n");
  const folder = scratch();
  const address = `unix:${join(folder, "tocsin.sock")}`;
  const env = { TOCSIN_ADDRESS: address };
  const ids = async () => (await tocsinJson(["job", "list"], { env })).jobs.map(({ id }) => id);
  async function serve() {
    const flags = ["--listen", address, "--store", join(folder, "store"), "--allow-unauthenticated"];
    const server = startTocsin(["serve", ...flags, "--crontab", path]);
    await server.printed("stderr", /listening/);
    return server;
  }
  const first = await serve();
  await first.printed("stderr", /crontab:3: @reboot/);
  await tocsinJson(["job", "put", "other", "@yearly"], { env });
  const atStart = await ids();
  expect(atStart).toHaveLength(3);

  writeFileSync(path, "@yearly echo edited\n\n@yearly echo a\n");
  first.child.kill("SIGHUP");
  await first.printed("stderr", /reloaded/);
  const reloaded = await ids();
  const kept = reloaded.filter((id) => atStart.includes(id));
  expect([reloaded.length, kept.length]).toEqual([3, 2]);
  first.child.kill();
  await first.ended;

  writeFileSync(path, "@yearly echo a\n");
  await serve();
  expect(await ids()).toEqual(kept);
});
