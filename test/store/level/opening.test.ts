import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Level } from "level";
import { expect, it, onTestFinished, vi } from "vitest";
import { FORMAT_VERSION } from "../../../server/store/formats.js";
import { openLevelStore, openMemoryStore } from "../../../server/store/level/index.js";
import { FORMAT_KEY } from "../../../server/store/level/migrate.js";
import { Model } from "../model.js";
import { temporaryDirectory } from "./watched-store.js";

function refusal(words) {
  return { name: "TocsinError", code: "failed_precondition", message: expect.stringContaining(words) };
}

async function databaseWith(key, value) {
  const db = new Level(await temporaryDirectory());
  await db.put(key, value);
  await db.close();
  return db;
}

it("makes its directory, and has everything again after each reopening", async () => {
  const directory = join(await temporaryDirectory(), "project", ".tocsin/");
  const model = new Model(7);
  for (let round = 0; round < 8; round++) {
    const store = await openLevelStore(directory);
    await model.compareSynced(store);
    await model.compareTransaction(store);
    const pending = Array.from({ length: 10 }, () => model.change(store));
    await Promise.all([store.close(), ...pending]);
  }
});

it("refuses a store that another process holds, and opens it once that has gone", async () => {
  const directory = await temporaryDirectory();
  const script = `new (require("level").Level)(process.argv[1]).open().then(() => console.log("open")); process.stdin.resume()`;
  const holder = spawn(process.execPath, ["-e", script, directory]);
  onTestFinished(() => holder.kill());
  await once(holder.stdout, "data");
  await expect(openLevelStore(directory)).rejects.toMatchObject(refusal("held by another process"));
  holder.kill("SIGKILL");
  await once(holder, "exit");
  await (await openLevelStore(directory)).close();
});

it.each([
  ["a newer format", FORMAT_KEY, String(FORMAT_VERSION + 1), "Upgrade Tocsin"],
  ["an unknown format", FORMAT_KEY, "one", "unknown format"],
  ["another program's database", "their key", "their value", "another program"],
])("refuses %s and leaves it as it was", async (_, key, value, words) => {
  const db = await databaseWith(key, value);
  await expect(openLevelStore(db.location)).rejects.toMatchObject(refusal(words));
  await db.open();
  expect(await db.iterator().all()).toEqual([[key, value]]);
  await db.close();
});

it("refuses a path that is a file, or lies under one", async () => {
  const file = join(await temporaryDirectory(), "file");
  await writeFile(file, "text");
  await expect(openLevelStore(file)).rejects.toMatchObject(refusal("not a directory"));
  await expect(openLevelStore(join(file, "store"))).rejects.toMatchObject(refusal("not a directory"));
});

it("refuses a directory in which it cannot write its files", async () => {
  // Unlike permissions, this also stops root.
  const directory = await temporaryDirectory();
  await mkdir(join(directory, "MANIFEST-000001"));
  await expect(openLevelStore(directory)).rejects.toMatchObject(refusal("cannot be opened for writing"));
});

it("needs no timer in memory", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const store = await openMemoryStore();
  const model = new Model(1);
  await model.change(store);
  await model.compareTransaction(store);
  await model.compareSynced(store);
  await store.close();
  expect(vi.getTimerCount()).toBe(0);
});
