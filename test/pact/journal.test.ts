// The contract of a journal: on a folder or, under `npm run test:postgres`, in a schema.

import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { openStore } from "../../server/store/open.js";
import { takeBudget } from "../../targets/pact/journal/budget.js";
import { Journal, Overtaken, openRecords } from "../../targets/pact/journal/journal.js";
import { scratch } from "../support/sidecar.js";
import { freshSchema } from "../support/stores.js";

const isPostgres = Boolean(inject("postgresUrl"));
const KEY = "ab".repeat(16);
const FIRE = { type: "fire", fireId: "f" };

function freshPlace() {
  if (!isPostgres) {
    const location = join(scratch(), "new", "journal");
    return { location, wipe: () => rmSync(location, { recursive: true }) };
  }
  const { url, schema, sql } = freshSchema();
  const wipe = () => sql(`DROP SCHEMA IF EXISTS ${schema}_pact CASCADE`);
  onTestFinished(wipe);
  return { location: url, wipe, schema, sql };
}

async function open(location, access = "create") {
  const journal = await Journal.open(location, access);
  onTestFinished(() => journal.close());
  return journal;
}

const several = (location) => Promise.all([1, 2, 3, 4].map(() => open(location)));

function spending(amount, maxPerDay, sum = "") {
  const settings = { name: "pay/../roll", maxPerDay, params: [{ name: "amount", type: "decimal", maxPerDay: sum }] };
  return { settings, mode: "live", texts: { amount }, nowMs: 0 };
}

test("those who open it at once share one id, and another journal has another", async () => {
  const ids = new Set((await several(freshPlace().location)).map(({ id }) => id));
  expect(ids.size).toBe(1);
  expect(ids).not.toContain((await open(freshPlace().location)).id);
});

test("of those who write a name at once, all get the same text, which never changes", async () => {
  const journals = await several(freshPlace().location);
  const stored = await Promise.all(journals.map((journal, index) => journal.put("a/b", "c", `é${index}`)));
  expect(stored).toEqual(Array(4).fill(expect.stringMatching(/^é\d$/)));
  expect(new Set([...stored, await journals[0].put("a/b", "c", "later")]).size).toBe(1);
  expect([...(await journals[1].records.list("a/b"))]).toEqual([["c", stored[0]]]);
  expect([...(await journals[1].records.list("a"))]).toEqual([]);
});

test("an event is added only to an entry as it stands, and no marker is lost to a race", async () => {
  const journal = await open(freshPlace().location);
  await journal.append(await journal.read(KEY), FIRE);
  const [markers, stale] = [await journal.markers(), await journal.read(KEY)];
  await journal.append(await journal.read(KEY), { ...FIRE, fireId: "g" });
  await expect(journal.closeEntry(stale, markers.get(KEY))).rejects.toThrow(Overtaken);
  await journal.closeEntry(await journal.read(KEY), []);
  const closed = await journal.read(KEY);
  await journal.append(await journal.read(KEY), FIRE);
  await journal.closeEntry(closed, markers.get(KEY));
  expect([...(await journal.markers())]).toEqual([[KEY, [3]]]);
});

test("a marker that a kill has left is cleared, in a way that its writer would notice", async () => {
  const journal = await open(freshPlace().location);
  const writers = await journal.read(KEY);
  await journal.records.putIfAbsent("open", `${KEY}.0`, "");
  await journal.closeEntry(await journal.read(KEY), [0]);
  expect((await journal.markers()).size).toBe(0);
  await expect(journal.append(writers, FIRE)).rejects.toThrow(Overtaken);
});

test("a budget gives exactly what it has to executors that race, and the same to a retry", async () => {
  const journals = await several(freshPlace().location);
  const take = (index) => takeBudget(journals[index % 4], spending("0.1", 100, "0.5"), `command ${index}`);
  const round = () => Promise.all(Array.from({ length: 8 }, async (_, index) => (await take(index)) === undefined));
  const granted = await round();
  expect(granted.filter(Boolean)).toHaveLength(5);
  expect(await round()).toEqual(granted);
  const other = `command ${granted.indexOf(true)}`;
  expect(await takeBudget(journals[0], spending("0.2", 100, "0.5"), other)).toContain("would come to 0.7");
});

test("a slot takes few reads, however many there are", async () => {
  const journal = await open(freshPlace().location);
  for (let index = 0; index < 40; index++) await takeBudget(journal, spending("1", 40), `${index}`);
  const get = vi.spyOn(journal, "get");
  expect(await takeBudget(journal, spending("1", 40), "next")).toContain("transaction 41");
  expect(get.mock.calls.length).toBeLessThan(15);
});

test("one that vanishes fails every use, also when a new one takes its place", async () => {
  const { location, wipe } = freshPlace();
  const [reader, writer] = [await open(location), await open(location)];
  await wipe();
  await expect(reader.read(KEY)).rejects.toThrow("has vanished");
  await expect(open(location, "read")).rejects.toThrow("does not exist");
  const next = await open(location);
  await expect(writer.put("a", "b", "c")).rejects.toThrow("has vanished");
  await expect(writer.lost).rejects.toThrow("has vanished");
  expect(await next.get("a", "b")).toBeUndefined();
});

test.each([
  ["0", "{", "is no record"],
  ["1", JSON.stringify(FIRE), "0 is missing"],
  ["0", '{"type":"outcome"}', "is out of place"],
])("an entry with %s as %s is not taken for an empty one", async (name, text, problem) => {
  const journal = await open(freshPlace().location);
  await journal.put(`entries/ab/${KEY}`, name, text);
  await expect(journal.read(KEY)).rejects.toThrow(problem);
});

test("a newer format, a key that is a path, and a place that does not last are refused", async () => {
  const { location } = freshPlace();
  const records = await openRecords(location, "create");
  await records.putIfAbsent("", "journal.json", '{"format":2}');
  records.close();
  await expect(open(location)).rejects.toThrow("has format 2, and this version reads 1");
  await expect((await open(freshPlace().location)).read("../x")).rejects.toThrow("not 32 hexadecimal digits");
  await expect(open("memory")).rejects.toThrow("must outlast the process");
  await expect(open("postgres:user:secret@host")).rejects.toThrow("does not start with postgres://");
});

describe.runIf(!isPostgres)("a folder", () => {
  test("is for its owner alone", async () => {
    const location = join(scratch(), "journal");
    mkdirSync(location, 0o755);
    const journal = await open(location);
    await journal.append(await journal.read(KEY), FIRE);
    const paths = ["", ...readdirSync(location, { recursive: true })].map((name) => join(location, name));
    expect(paths.filter((path) => statSync(path).mode & 0o077)).toEqual([]);
  });

  test("gets no new id if it holds anything, such as the entries of a journal that has lost its own", async () => {
    const { location } = freshPlace();
    const journal = await open(location);
    await journal.append(await journal.read(KEY), FIRE);
    writeFileSync(join(location, "entries", "ab", KEY, ".DS_Store"), "x");
    expect((await journal.read(KEY)).length).toBe(1);
    rmSync(join(location, "journal.json"));
    await expect(open(location)).rejects.toThrow("has no journal.json, but holds other files");
  });
});

describe.runIf(isPostgres)("a database", () => {
  test("takes the sidecar's own URL, and keeps the journal when the sidecar's schema is dropped", async () => {
    const { location, schema, sql } = freshPlace();
    const { id } = await open(location);
    await (await openStore(location, "store", silentLogger)).close();
    await sql(`DROP SCHEMA ${schema} CASCADE`);
    expect((await open(location, "read")).id).toBe(id);
  });

  test("commits synchronously, whatever the URL says", async () => {
    const { location, schema, sql } = freshPlace();
    const journal = await open(`${location}&options=-c%20synchronous_commit%3Doff`);
    await sql(`ALTER TABLE ${schema}_pact.journal ADD setting text DEFAULT current_setting('synchronous_commit')`);
    await journal.put("a", "b", "c");
    expect(await sql(`SELECT setting FROM ${schema}_pact.journal WHERE name = 'b'`)).toEqual([{ setting: "on" }]);
  });
});
