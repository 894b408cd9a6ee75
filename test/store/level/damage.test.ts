import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { Level } from "level";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { createScheduler } from "../../../host/index.js";
import { FORMAT_VERSION } from "../../../server/store/formats.js";
import { checkLevelStore } from "../../../server/store/level/check.js";
import { openLevelStore } from "../../../server/store/level/index.js";
import { FORMAT_KEY } from "../../../server/store/level/migrate.js";
import { scratch } from "../../support/sidecar.js";
import { Model } from "../model.js";
import { deadline, everything, fire, fireId, insert, job, jobFire, times } from "../records.js";
import { contentsOf, copyOf, fileIn, flipIn, folderWith, withRawDatabase } from "./damaged-folder.js";
import { signal } from "./watched-store.js";

const REFUSAL = {
  code: "failed_precondition",
  message: expect.stringMatching(/is damaged.*tocsin restore.*--accept-data-loss/),
};

async function recordsIn(folder: string, options = {}) {
  const store = await openLevelStore(folder, options);
  return everything(store).finally(() => store.close());
}

async function problemsIn(folder: string): Promise<string[]> {
  return (await checkLevelStore(folder, "store")).problems;
}

/** 300 deadlines in a table, and 20 in the log. */
async function usedFolder(): Promise<string> {
  const folder = await folderWith([300]);
  const store = await openLevelStore(folder);
  for (let at = 0; at < 20; at++) await insert(store, { deadlines: [deadline({ claimId: `late-${at}` })] });
  await store.close();
  return folder;
}

const HARMS: [name: string, harm: (folder: string) => void, leastLeft: number][] = [
  ["a flip in the log", (folder) => flipIn(fileIn(folder, /\.log$/), 0.5), 319],
  ["a flip in the log's last byte", (folder) => flipIn(fileIn(folder, /\.log$/), -1), 319],
  ["a missing log", (folder) => rmSync(fileIn(folder, /\.log$/)), 300],
  ["a flip in the manifest", (folder) => flipIn(fileIn(folder, /^MANIFEST/), -3), 320],
  ["a manifest that lost its last edit", (folder) => truncateSync(fileIn(folder, /^MANIFEST/), 55), 320],
  ["a flip in CURRENT", (folder) => flipIn(join(folder, "CURRENT"), -2), 320],
  ["a missing CURRENT", (folder) => rmSync(join(folder, "CURRENT")), 320],
  ["a flip in a table's first block", (folder) => flipIn(fileIn(folder, /\.ldb$/), 0.01), 220],
  ["a flip in a table's index", (folder) => flipIn(fileIn(folder, /\.ldb$/), -60), 320],
  ["a missing table", (folder) => rmSync(fileIn(folder, /\.ldb$/)), 20],
];

describe.each(HARMS)("%s", (_, harm, leastLeft) => {
  it("is refused and reported with the files untouched, until the loss is accepted", async () => {
    const folder = await usedFolder();
    const { deadlines } = await recordsIn(copyOf(folder));
    harm(folder);
    const before = contentsOf(folder);
    await expect(openLevelStore(folder)).rejects.toMatchObject(REFUSAL);
    expect(await problemsIn(folder)).not.toEqual([]);
    expect(contentsOf(folder)).toEqual(before);

    const left = (await recordsIn(folder, { acceptDataLoss: true })).deadlines;
    expect(left.length).toBeGreaterThanOrEqual(leastLeft);
    expect(deadlines).toEqual(expect.arrayContaining(left));
    expect({ ...contentsOf(fileIn(folder, /^damaged-/)), LOCK: "" }).toEqual(before);
    expect(await problemsIn(folder)).toEqual([]);
    expect((await recordsIn(folder)).deadlines).toEqual(left);
  });
});

it("refuses a log that lacks a whole record", async () => {
  const folder = await folderWith([1, 1]);
  const path = fileIn(folder, /\.log$/);
  const log = readFileSync(path);
  writeFileSync(path, log.subarray(7 + log.readUInt16LE(4)));
  await expect(openLevelStore(folder)).rejects.toThrow("lacks the writes numbered 1 to");
});

it("opens after a torn write to the log and to the manifest", async () => {
  const folder = await usedFolder();
  const log = fileIn(folder, /\.log$/);
  truncateSync(log, statSync(log).size - 9);
  const manifest = fileIn(folder, /^MANIFEST/);
  appendFileSync(manifest, readFileSync(manifest).subarray(0, 12));
  expect(await problemsIn(folder)).toEqual([]);
  expect((await recordsIn(folder)).deadlines).toHaveLength(319);
});

it("refuses an embedded start, unless it accepts the loss", async () => {
  const store = await usedFolder();
  flipIn(fileIn(store, /\.log$/), 0.5);
  await expect(createScheduler({ store })).rejects.toThrow(/is damaged.*acceptDataLoss/);
  const logger = { info() {}, warn() {}, error: vi.fn() };
  await (await createScheduler({ store, acceptDataLoss: true, logger })).close();
  expect(logger.error.mock.calls[0][0]).toMatchObject({ copy: fileIn(store, /^damaged-/) });
});

it("does not reopen damaged files after a failed write, though its start accepted a loss", async () => {
  const folder = await usedFolder();
  const refused = signal();
  const warn = ({ reason }: { reason?: string }) => reason?.includes("is damaged") && refused.raise();
  const store = await openLevelStore(folder, { acceptDataLoss: true, logger: { info() {}, warn, error() {} } });
  onTestFinished(() => store.close());
  await insert(store, { deadlines: [deadline({ claimId: "accepted" })] });
  const path = fileIn(folder, /\.log$/);
  flipIn(path, -5);
  const log = readFileSync(path);
  const failing = { put: () => failing, del: () => failing, write: () => Promise.reject(new Error("disk full")) };
  vi.spyOn(Level.prototype, "batch").mockReturnValueOnce(failing);
  onTestFinished(() => vi.restoreAllMocks());
  await expect(insert(store, { deadlines: [deadline({ claimId: "refused" })] })).rejects.toThrow("disk full");
  await refused.raised;
  expect(store.writable).toBe(false);
  expect(readFileSync(path)).toEqual(log);
});

describe("a salvage", () => {
  it("brings back nothing that was changed or removed, even without a manifest", async () => {
    const folder = scratch();
    const model = new Model(3);
    for (let round = 0; round < 7; round++) {
      const store = await openLevelStore(folder);
      for (let change = 0; change < 15; change++) await model.change(store);
      await store.close();
    }
    const { fires, batches, marks } = await recordsIn(copyOf(folder));
    flipIn(fileIn(folder, /^MANIFEST/), 0.1);
    expect(await recordsIn(folder, { acceptDataLoss: true })).toMatchObject({ fires, batches, marks });
  });

  it("drops a deadline whose fire is left, and frees a job whose fire is lost", async () => {
    const folder = scratch();
    const store = await openLevelStore(folder);
    const made = fire(fireId(1));
    const { source, claimId } = made.deadline;
    const waiting = job({ unfinishedFires: 1, dueAtMs: undefined, nextFireAtMs: 5000 });
    await insert(store, {
      fires: [made],
      jobs: [waiting],
      deadlines: [deadline({ source, claimId, fireAtMs: made.scheduledAtMs })],
    });
    await insert(store, { fires: [jobFire(fireId(2), {}, { id: waiting.id, incarnation: waiting.incarnation })] });
    await store.close();
    flipIn(fileIn(folder, /\.log$/), -1);
    expect(await recordsIn(folder, { acceptDataLoss: true })).toMatchObject({
      deadlines: [],
      fires: [made],
      jobs: [{ unfinishedFires: 0, dueAtMs: expect.any(Number) }],
    });
  });

  it("starts over from its copy if it was stopped halfway", async () => {
    const folder = await usedFolder();
    flipIn(fileIn(folder, /\.log$/), 0.5);
    const open = Level.prototype.open;
    vi.spyOn(Level.prototype, "open").mockImplementation(function (this: Level, options) {
      return this.location === folder ? Promise.reject(new Error("stopped")) : open.call(this, options);
    });
    onTestFinished(() => vi.restoreAllMocks());
    await expect(openLevelStore(folder, { acceptDataLoss: true })).rejects.toThrow("stopped");
    vi.restoreAllMocks();
    await expect(openLevelStore(folder)).rejects.toThrow("unfinished salvage");
    expect((await recordsIn(folder, { acceptDataLoss: true })).deadlines).toHaveLength(319);
    expect(readdirSync(folder).filter((name) => /^(damaged|tocsin|SALV)/.test(name))).toEqual([
      basename(fileIn(folder, /^damaged-/)),
    ]);
  });

  it.each([
    [FORMAT_KEY, String(FORMAT_VERSION + 1), "Upgrade Tocsin"],
    ["their key", "their value", "another program"],
  ])("leaves alone a database with %s = %s", async (key, value, words) => {
    const folder = scratch();
    await withRawDatabase(folder, (db) => db.put(key, value).then(() => db.put("last", "write")));
    flipIn(fileIn(folder, /\.log$/), -1);
    const before = contentsOf(folder);
    await expect(openLevelStore(folder, { acceptDataLoss: true })).rejects.toThrow(words);
    expect(contentsOf(folder)).toEqual(before);
  });
});

describe("a check", () => {
  async function variedFolder(): Promise<string> {
    const folder = scratch();
    const store = await openLevelStore(folder);
    const model = new Model(5);
    for (let change = 0; change < 12; change++) await model.change(store);
    await store.close();
    return folder;
  }
  // The model's jobs have counts of its own invention.
  const problemsButJobCounts = async (folder: string) =>
    (await problemsIn(folder)).filter((problem) => !problem.includes("unfinished fires of job"));

  it("notices the loss of a key of each kind", async () => {
    const folder = await variedFolder();
    expect(await problemsButJobCounts(folder)).toEqual([]);
    const byKind = new Map<string, string>();
    await withRawDatabase(folder, async (db) => {
      for (const [key, value] of await db.iterator().all()) {
        // Nothing else points to a mark that never expires.
        const isChecked = !key.endsWith("\x7f") && key !== FORMAT_KEY && key[0] !== "M" && value !== "0";
        if (isChecked) byKind.set(key[0] === "!" ? key : key[0], key);
      }
    });
    expect(byKind.size).toBeGreaterThan(15);
    for (const key of byKind.values()) {
      const copy = copyOf(folder);
      await withRawDatabase(copy, (db) => db.del(key));
      expect(await problemsButJobCounts(copy), JSON.stringify(key)).not.toEqual([]);
    }
  });

  it("names what is unreadable, stray or miscounted, and changes nothing", async () => {
    const folder = await folderWith([3]);
    const store = await openLevelStore(folder);
    await insert(store, { jobs: [job({ id: "report", unfinishedFires: 2 })] });
    await store.close();
    await withRawDatabase(folder, async (db) => {
      const [key] = await db.keys({ gte: "D", limit: 1 }).all();
      await db.put(key, "[1,");
      await db.put("Ewrong", "-");
    });
    const before = contentsOf(folder);
    expect(await problemsIn(folder)).toEqual([
      expect.stringMatching(/^the record "D.*claim-0-0" cannot be read/),
      'the count of unfinished fires of job "report" is 2, but the store holds 0',
      "the count of deadlines is 3, but the store holds 2",
      expect.stringMatching(/^the entry "d\d+D.*claim-0-0" belongs to no record/),
      'the key "Ewrong" is of no known kind',
    ]);
    expect(contentsOf(folder)).toEqual(before);
  });

  it("counts every problem, and lists a hundred", async () => {
    const folder = await folderWith([1]);
    await withRawDatabase(folder, (db) => db.batch(times(150, (at) => ({ type: "put", key: `d${at}`, value: "-" }))));
    expect(await checkLevelStore(folder, "store")).toMatchObject({ problemCount: 150, problems: { length: 100 } });
  });
});
