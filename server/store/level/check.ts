import { copyFile, readdir, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Level } from "level";
import { invalid, TocsinError } from "../../../core/errors.js";
import { silentLogger } from "../../../core/logger.js";
import type { FireRecord, JobRecord } from "../../engine/records.js";
import { noChanges } from "../../engine/store.js";
import { CheckReport, countsAsUnfinished } from "../check-report.js";
import { Counter, readCounter, readCounts, TopicTallies } from "./counters.js";
import { draftChanges } from "./draft.js";
import { DAMAGE_REMEDY, inspectFolder, isDatabaseFile } from "./files/inspect.js";
import { isLockedError, withFolderLock, withScratchFolder } from "./files/lock.js";
import { openDatabase } from "./format.js";
import { END, FILLER, pageIdIn, prefixOf, Space } from "./keys.js";
import { FORMAT_KEY } from "./migrate.js";
import { decodePage } from "./page-text.js";
import { Reader } from "./reader.js";
import { decodeAt, type Table, tableOf } from "./tables.js";
import { reasonOf, SyncedView, scan, under, type View } from "./view.js";

// Opening a LevelDB folder changes it, so the check opens a stand-in: a copy of the logs and the manifest, with links to
// the tables. An older format is migrated there, as a start would do it.
//
// For each record, the code that writes records drafts what it would add to an empty store, and each of those entries
// is looked up. The entries that were found are counted, so a key space that has more holds some that belong to no
// record. To name those, a second pass deletes the rightful ones from the stand-in.

const RECORD_KINDS = {
  [Space.deadline]: "deadlines",
  [Space.job]: "jobs",
  [Space.batch]: "batches",
  [Space.mark]: "marks",
  [Space.page]: "fires",
} as const;
const NOT_ENTRIES = new Set<string>([...Object.keys(RECORD_KINDS), Space.meta, Space.topicCounts, Space.setAside]);
const ENTRY_SPACES = Object.values(Space).filter((space) => !NOT_ENTRIES.has(space));
/** The counters past whose time nobody looks whether a deadline has fired. */
const BOUNDS = new Set<string>([Counter.firedThroughMs, Counter.markedThroughMs]);
const EMPTY: View = { get: () => undefined, getMany: async (keys) => keys.map(() => undefined), keys: async () => [] };

/** Compares the files with their checksums, and then the records, indexes and counts. It changes nothing. */
export async function checkLevelStore(directory: string, field: string): Promise<CheckReport> {
  const location = resolve(directory);
  const names = await readdir(location).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return [];
    throw error;
  });
  if (!names.some((name) => isDatabaseFile(name) || name === "LOCK")) {
    throw invalid(`${field}: there is no store at ${JSON.stringify(location)}; check the path`);
  }
  try {
    return await withFolderLock(location, tmpdir(), async () => {
      const report = new CheckReport();
      for (const problem of (await inspectFolder(location)).damage) report.add(problem, DAMAGE_REMEDY);
      // LevelDB trusts its tables, and damaged ones can crash it.
      if (report.problemCount === 0) await withScratchFolder(tmpdir(), (path) => checkStandIn(location, path, report));
      return report;
    });
  } catch (error) {
    if (!isLockedError(error)) throw error;
    const remedy = "Stop that one, or check a snapshot of its volume.";
    throw new TocsinError(
      "failed_precondition",
      `the store at ${JSON.stringify(location)} is held by another process. ${remedy}`,
    );
  }
}

export async function countUnfinishedFires(view: View, job: JobRecord): Promise<number> {
  const reader = new Reader(view);
  let count = 0;
  for await (const entries of scan(view, under(prefixOf(Space.unfinishedByJob, job.id)))) {
    for (const entry of entries)
      count += reader.page(pageIdIn(entry)).filter(({ fire }) => countsAsUnfinished(fire, job)).length;
  }
  return count;
}

async function checkStandIn(location: string, path: string, report: CheckReport): Promise<void> {
  for (const name of (await readdir(location)).filter(isDatabaseFile)) {
    await (name.endsWith(".ldb") ? symlink : copyFile)(join(location, name), join(path, name));
  }
  const db = new Level(path);
  try {
    await db.open();
    report.formatVersion = Number(db.getSync(FORMAT_KEY)) || undefined;
    await openDatabase(db, location, false, silentLogger);
    const view = new SyncedView(db);
    const foundBySpace = await checkRecords(view, report);
    await checkStrays(db, view, foundBySpace, report);
  } finally {
    await db.close();
  }
}

/** What is stored under one record key, and the index entries and large values that go with it. */
interface Stored {
  readonly key: string;
  readonly kind: keyof CheckReport["records"];
  readonly records: readonly unknown[];
  readonly entries: readonly (readonly [key: string, value: string])[];
  /** The least that each of `BOUNDS` must be. */
  readonly bounds: readonly (readonly [key: string, value: string])[];
}

async function* everythingIn(view: View, onUnreadable: (key: string, reason: string) => void): AsyncGenerator<Stored> {
  for (const [space, kind] of Object.entries(RECORD_KINDS)) {
    for await (const keys of scan(view, under(space))) {
      for (const key of keys) {
        const records = recordsAt(view, key, (reason) => onUnreadable(key, reason));
        const changes = { ...noChanges(), [kind]: records.map((after) => ({ after })) };
        const draft = draftChanges(new Reader(EMPTY), changes);
        const puts = draft.keys.flatMap((entry, at) => {
          const value = draft.values[at];
          return typeof value === "string" ? [[entry, value] as const] : [];
        });
        const entries = puts.filter(([entry]) => !NOT_ENTRIES.has(entry.charAt(0)));
        yield { key, kind, records, entries, bounds: puts.filter(([entry]) => BOUNDS.has(entry)) };
      }
    }
  }
}

function recordsAt(view: View, key: string, onUnreadable: (reason: string) => void): unknown[] {
  const text = view.get(key) ?? "";
  if (key.startsWith(Space.page)) {
    const { page, unreadable } = decodePage(key.slice(1), text);
    for (const { reason } of unreadable) onUnreadable(reason);
    return page.flatMap((slot) => {
      const fire = new Reader(view).fire(slot);
      if (!fire) onUnreadable(`the payload, result or error of fire ${slot.fire.id} is missing or cut short`);
      return fire ?? [];
    });
  }
  try {
    return [decodeAt(tableOf(key) as Table<unknown>, key, text)];
  } catch (error) {
    onUnreadable(reasonOf(error));
    return [];
  }
}

/** Gives the number of entries that it found in each key space. */
async function checkRecords(view: View, report: CheckReport): Promise<Map<string, number>> {
  const foundBySpace = new Map<string, number>();
  const tallies = new TopicTallies();

  const onUnreadable = (key: string, reason: string): void =>
    report.add(`the record ${shown(key)} cannot be read (${reason})`);
  for await (const { key, kind, records, entries, bounds } of everythingIn(view, onUnreadable)) {
    report.records[kind] += records.length;
    for (const [entry, value] of entries) {
      const stored = view.get(entry);
      // In the due index, format 1 wrote no topics.
      if (stored === value || (stored === FILLER && entry.startsWith(Space.due)))
        foundBySpace.set(entry.charAt(0), (foundBySpace.get(entry.charAt(0)) ?? 0) + 1);
      else
        report.add(
          `the record ${shown(key)} ${stored === undefined ? "lacks its" : "has a wrong"} index entry ${shown(entry)}`,
        );
    }
    for (const [bound, least] of bounds) {
      if (readCounter(view, bound) < Number(least))
        report.add(`the record ${shown(key)} is later than ${shown(bound)} allows`);
    }
    if (kind === "jobs") {
      for (const job of records as JobRecord[]) report.compareUnfinished(job, await countUnfinishedFires(view, job));
    } else if (kind === "fires") {
      for (const fire of records as FireRecord[]) tallies.add(fire, 1);
    }
  }
  const unreadableCounts = new Set<string>();
  const counts = await readCounts(view, unreadableCounts);
  report.compareCounts(counts, tallies.byTopic);
  report.compareTotals(counts.fires, tallies.byTopic);
  for (const key of unreadableCounts) report.add(`the count ${shown(key)} cannot be read`);
  return foundBySpace;
}

async function checkStrays(
  db: Level,
  view: View,
  foundBySpace: Map<string, number>,
  report: CheckReport,
): Promise<void> {
  const crowded: string[] = [];
  for (const space of ENTRY_SPACES) {
    let count = 0;
    for await (const keys of scan(view, under(space))) count += keys.length;
    if (count !== (foundBySpace.get(space) ?? 0)) crowded.push(space);
  }
  if (crowded.length > 0) {
    for await (const { entries } of everythingIn(view, () => {})) {
      const rightful = entries.filter(([key]) => crowded.includes(key.charAt(0)));
      if (rightful.length > 0) await db.batch(rightful.map(([key]) => ({ type: "del", key })));
    }
  }
  for (const space of crowded) {
    for await (const keys of scan(view, under(space))) {
      for (const key of keys) report.add(`the entry ${shown(key)} belongs to no record that can be read`);
    }
  }
  await checkBetweenSpaces(db, report);
}

/** A key whose first byte is wrong lies outside every space, where no scan meets it. */
async function checkBetweenSpaces(db: Level, report: CheckReport): Promise<void> {
  let gt = "";
  for (const space of [...Object.values(Space).sort(), undefined]) {
    for await (const key of db.keys(space ? { gt, lt: space } : { gt }))
      report.add(`the key ${shown(key)} is of no known kind`);
    gt = space + END;
  }
}

/** As docs/storage.md writes keys. */
function shown(key: string): string {
  return JSON.stringify(key.replaceAll("\0", "·"));
}
