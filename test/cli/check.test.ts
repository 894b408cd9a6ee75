import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, it } from "vitest";
import { createScheduler } from "../../host/index.js";
import { fileIn, flipIn, folderWith } from "../store/level/damaged-folder.js";
import { insert, job } from "../store/records.js";
import { RELEASES, releasedFolder, releasedSchema } from "../store/releases/rig.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { freshStore } from "../support/stores.js";
import { tocsin, tocsinJson } from "./command.js";

const TIMEOUT = { timeout: 60_000 };

it("finds a store sound that a server has used", TIMEOUT, async () => {
  const { location: store } = await freshStore();
  const scheduler = await createScheduler({ store });
  await scheduler.arm({ source: "s", claims: [{ id: "later", expiresAt: "2099-01-01T00:00:00Z" }] });
  await scheduler.putJob({ id: "report", schedule: { cron: { expression: "0 0 1 1 *" } } });
  await scheduler.jobs.runJob({ id: "report" });
  await scheduler.close();
  expect(await tocsinJson(["check", "--store", store])).toMatchObject({
    problemCount: 0,
    records: { deadlines: 1, jobs: 1, fires: 1 },
  });
});

it.each(RELEASES)("finds sound what release %s wrote, and does not upgrade it", TIMEOUT, async (release) => {
  const { location } = inject("postgresUrl") ? await releasedSchema(release) : releasedFolder(release);
  const report = await tocsinJson(["check", "--store", location]);
  expect(report.problems).toEqual([]);
  expect(report.records.fires).toBeGreaterThan(0);
  expect(await tocsinJson(["check", "--store", location])).toEqual(report);
});

it("exits with 4 for a damaged store, and names the problem and the remedy", TIMEOUT, async () => {
  const { location, open } = await freshStore();
  const store = await open();
  await insert(store, { jobs: [job({ id: "report", unfinishedFires: 2 })] });
  await store.close();
  expect(await tocsin(["check", "--store", location])).toMatchObject({
    code: 4,
    stdout: expect.stringContaining('unfinished fires of job "report" is 2'),
    stderr: expect.stringMatching(/damaged \(1 problem\).*tocsin backup/),
  });
});

it("exits with 2 where there is no store, and makes none", TIMEOUT, async () => {
  const missing = join(scratch(), "typo");
  for (const location of [(await freshStore()).location, missing]) {
    expect(await tocsin(["check", "--store", location])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no store at"),
    });
  }
  expect(existsSync(missing)).toBe(false);
});

it.skipIf(inject("postgresUrl"))(
  "serves a damaged folder only with the flag, and never while it is held",
  TIMEOUT,
  async () => {
    const store = await folderWith([1, 1, 1]);
    flipIn(fileIn(store, /\.log$/), -1);
    const serve = ["serve", "--listen", "127.0.0.1:0", "--store", store];
    expect(await tocsin(serve, { env: { TOCSIN_ACCEPT_DATA_LOSS: "1" } })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/is damaged.*--accept-data-loss/),
    });
    const sidecar = await startSidecar({ store, flags: ["--accept-data-loss"] });
    await sidecar.logged(({ copy }) => copy === fileIn(store, /^damaged-/));

    flipIn(fileIn(store, /\.log$/), 0.1);
    for (const args of [["check", "--store", store], serve, [...serve, "--accept-data-loss"]]) {
      expect(await tocsin(args)).toMatchObject({ code: 1, stderr: expect.stringContaining("held by another process") });
    }
  },
);
