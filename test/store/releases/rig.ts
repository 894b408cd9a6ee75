import { cpSync, readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { expect } from "vitest";
import { KINDS, LINE_FORMATS } from "../../../server/backup/format.js";
import { dueAtMsOf, dueTopicOf } from "../../../server/engine/records.js";
import { sumFireCounts } from "../../../server/engine/store.js";
import { scratch } from "../../support/sidecar.js";
import { freshSchema } from "../../support/stores.js";
import { cutTo, everything, look } from "../records.js";

// Each folder here holds what make.mjs had one release write. None is ever made again.

const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));

export const RELEASES = readdirSync(pathOf("."), { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => name);

/** A copy of the release's LevelDB folder, with the backup that the release took of it. */
export function releasedFolder(release) {
  const location = scratch();
  cpSync(pathOf(`${release}/level`), location, { recursive: true });
  return { location, backup: readFileSync(pathOf(`${release}/level.backup.gz`)) };
}

/** The same for its database. */
export async function releasedSchema(release) {
  const { url, schema, sql } = freshSchema();
  const dump = gunzipSync(readFileSync(pathOf(`${release}/postgres.sql.gz`))).toString();
  await sql(dump.replaceAll("released_schema", schema));
  return { location: url, schema, sql, backup: readFileSync(pathOf(`${release}/postgres.backup.gz`)) };
}

/** Checks that the store has every field of every record in the backup and no other record, and finds failed fires. */
export async function expectWhole(store, backup) {
  const lines = gunzipSync(backup).toString().split("\n");
  const records = await everything(store);
  const rowsOf = (texts) => texts.toSorted().map((text) => JSON.parse(text));
  for (const kind of KINDS) {
    const { tag, encode } = LINE_FORMATS[kind];
    const written = rowsOf(lines.filter((line) => line.startsWith(`${tag} `)).map((line) => line.slice(tag.length)));
    expect(records[kind]).toHaveLength(written.length);
    expect(cutTo(written, rowsOf(records[kind].map(encode)))).toEqual(written);
  }

  const idsOf = (fires) => fires.map(({ id }) => id).sort();
  const taken = async (take) => idsOf((await look(store, (t) => t[take](Number.MAX_SAFE_INTEGER, 1000))).records);
  const finished = records.fires.filter((fire) => fire.finishedAtMs !== undefined);
  const kept = finished.filter((fire) => fire.state === "failed" && fire.job?.cause !== "simulation");
  expect(await taken("takeFailed")).toEqual(idsOf(kept));
  expect(await taken("takeFinished")).toEqual(idsOf(finished.filter((fire) => !kept.includes(fire))));
  const counts = await store.readCounts();
  expect(counts).toMatchObject({ unreadableRecords: 0, fires: sumFireCounts(counts.topics) });
  const timers = [...records.deadlines, ...records.jobs, ...records.batches];
  const due = timers.filter((timer) => dueAtMsOf(timer) !== undefined);
  const { entries } = await store.scanDue({ from: "", throughMs: Number.MAX_SAFE_INTEGER - 1, limit: 1000 });
  expect(new Map(entries)).toEqual(new Map(due.map((timer) => [store.dueKeyOf(timer), dueTopicOf(timer)])));
}
