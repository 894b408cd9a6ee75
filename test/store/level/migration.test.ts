import { spawnSync } from "node:child_process";
import { Level } from "level";
import { expect, test } from "vitest";
import { pageIdOf } from "../../../server/engine/fire-ids.js";
import { noChanges } from "../../../server/engine/store.js";
import { FORMAT_VERSION } from "../../../server/store/formats.js";
import { openLevelStore } from "../../../server/store/level/index.js";
import { postponedPrefix, untouchedPrefix } from "../../../server/store/level/keys.js";
import { FORMAT_KEY, RESUME_KEY } from "../../../server/store/level/migrate.js";
import { opened } from "../../backup/rig.js";
import { fire, fireId, insert } from "../records.js";
import { expectWhole, releasedFolder } from "../releases/rig.js";

const BUILT_STORE = new URL("../../../dist/server/store/level/index.js", import.meta.url).href;

/** Opens the store in a process that is killed after its first write. */
function openAndDie(location) {
  const script = `
    import { Level } from "level";
    import { openLevelStore } from ${JSON.stringify(BUILT_STORE)};
    const { batch } = Level.prototype;
    Level.prototype.batch = function () {
      const made = batch.call(this);
      const write = made.write.bind(made);
      made.write = (options) => write(options).then(() => process.kill(process.pid, "SIGKILL"));
      return made;
    };
    await openLevelStore(process.argv[1]);`;
  const { signal, stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", script, location]);
  expect(signal, String(stderr)).toBe("SIGKILL");
}

async function entriesOf(location) {
  const db = new Level(location);
  const entries = new Map(await db.iterator().all());
  await db.close();
  return entries;
}

test("a migration that is killed after each slice goes on, and ends as one that was left alone", async () => {
  const [killed, whole] = [releasedFolder("a535dcf"), releasedFolder("a535dcf")];
  openAndDie(killed.location);
  const halfway = await entriesOf(killed.location);
  expect(halfway.has(RESUME_KEY)).toBe(true);
  // This is what keeps the earlier release out.
  expect(halfway.get(FORMAT_KEY)).toBe("2");
  openAndDie(killed.location);
  expect((await entriesOf(killed.location)).get(RESUME_KEY)).not.toBe(halfway.get(RESUME_KEY));

  for (const { location } of [killed, whole]) await (await openLevelStore(location)).close();
  const migrated = await entriesOf(killed.location);
  expect(migrated).toEqual(await entriesOf(whole.location));
  expect([migrated.get(FORMAT_KEY), migrated.has(RESUME_KEY)]).toEqual([String(FORMAT_VERSION), false]);

  const store = await opened(openLevelStore(killed.location));
  await expectWhole(store, killed.backup);
  await store.close();
  // Reading would have removed any index entry that the migration had left behind.
  expect(await entriesOf(killed.location)).toEqual(migrated);
});

test("a fire that cannot be read does not stop a migration, and is set aside later", async () => {
  const { location } = releasedFolder("a535dcf");
  const [key, page] = [...(await entriesOf(location))].find(([key, text]) => key[0] === "P" && /exitCode/.test(text));
  const db = new Level(location);
  await db.put(key, page.replace(/^.*exitCode.*$/m, "garbage"));
  await db.close();
  const store = await opened(openLevelStore(location));
  await store.transact(async (transaction) => {
    expect((await transaction.takeFailed(Number.MAX_SAFE_INTEGER, 1000)).records).toHaveLength(301);
    return noChanges();
  });
  expect((await store.readCounts()).unreadableRecords).toBe(1);
});

test("a waiting fire of format 1 leaves the queue of all topics, is found while it backs off, and can be withdrawn", async () => {
  const { location } = releasedFolder("a535dcf");
  const store = await openLevelStore(location);
  await insert(store, { fires: [fire(fireId(1), { topic: "target:mail" }), fire(fireId(1, 1), { wakeAtMs: 5 })] });
  await store.close();
  const expected = await entriesOf(location);
  const pageId = pageIdOf(fireId(1));
  const db = new Level(location);
  await db.put(`o0${pageId}`, "-");
  await db.del(postponedPrefix("deadlines") + pageId);
  await db.del(untouchedPrefix("source") + pageId);
  await db.put(FORMAT_KEY, "1");
  await db.close();
  expect(await entriesOf(location)).not.toEqual(expected);
  await (await openLevelStore(location)).close();
  const ofPage = (entries) => [...entries.keys()].filter((key) => key.endsWith(pageId));
  expect(ofPage(await entriesOf(location))).toEqual(ofPage(expected));
});
