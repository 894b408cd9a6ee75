import { constants, existsSync } from "node:fs";
import { copyFile, mkdtemp, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Level } from "level";
import { type Logger, silentLogger } from "../../../core/logger.js";
import { lineOf } from "../../engine/rules/retry-line.js";
import { place } from "../../engine/rules/tally-job.js";
import { type Changes, noChanges, type Records, type Transaction } from "../../engine/store.js";
import { FORMAT_VERSION } from "../formats.js";
import { countUnfinishedFires } from "./check.js";
import type { Entry } from "./files/bytes.js";
import { inspectFolder, isDatabaseFile, readIfPossible, SALVAGE_MARKER } from "./files/inspect.js";
import { SCRATCH_PREFIX, withScratchFolder } from "./files/lock.js";
import { entriesOfRecord, recordsOf } from "./files/log-file.js";
import { entriesOfTable } from "./files/table-file.js";
import { openDatabase } from "./format.js";
import { END, Space } from "./keys.js";
import { LevelStore } from "./level-store.js";
import { FORMAT_KEY } from "./migrate.js";
import { Reader } from "./reader.js";
import { readEverything } from "./snapshot.js";
import { type Database, SyncedView } from "./view.js";

// A salvage gathers the newest readable value of each key in a scratch database. Its indexes and counts cannot be
// trusted, so only its records are written to a new store, which makes them afresh. The old files are removed only when
// their copy is on disk, and a marker names that copy until the end: a salvage that is killed starts over from there.

const BATCH_BYTES = 1024 * 1024;
const BINARY = { keyEncoding: "buffer", valueEncoding: "buffer" } as const;

function ignore(): void {}

/** Replaces a damaged store with what can be read of it, and gives the path of its copy. Hold the folder's lock. */
export async function salvage(folder: string, logger: Logger): Promise<string> {
  // What a killed salvage left can be as large as the store.
  for (const name of await readdir(folder)) {
    if (existsSync(join(folder, name, "sequences")) && name.startsWith(SCRATCH_PREFIX))
      await rm(join(folder, name), { recursive: true });
  }
  return withScratchFolder(folder, async (scratch) => {
    const marker = join(folder, SALVAGE_MARKER);
    const earlierCopy = existsSync(marker) ? join(folder, await readFile(marker, "utf8")) : undefined;
    const found = new Level(join(scratch, "found"));
    try {
      await gather(earlierCopy ?? folder, found, join(scratch, "sequences"));
      await adopt(found, folder);
      const copy = earlierCopy ?? (await keepCopy(folder, scratch));
      for (const name of (await readdir(folder)).filter(isDatabaseFile)) await rm(join(folder, name));
      await rebuild(folder, found, logger);
      return copy;
    } finally {
      await found.close();
    }
  });
}

async function* entriesIn(folder: string): AsyncGenerator<Iterable<Entry>> {
  const { tables, logs } = await inspectFolder(folder);
  for (const name of [...tables, ...logs]) {
    const file = await readIfPossible(join(folder, name), ignore);
    if (!file) continue;
    if (tables.includes(name)) yield entriesOfTable(file);
    else for (const record of recordsOf(file, ignore)) yield entriesOfRecord(record);
  }
}

/** Goes by sequence numbers alone, since without the manifest nothing says which table is the newer. */
async function gather(folder: string, found: Level, sequencesPath: string): Promise<void> {
  const sequences = new Level<Buffer, string>(sequencesPath, { keyEncoding: "buffer" });
  const newest = new Map<string, Entry>();
  let bytes = 0;
  const write = async (): Promise<void> => {
    const [values, numbers] = [found.batch(), sequences.batch()];
    for (const { key, sequence, value } of newest.values()) {
      if (Number(sequences.getSync(key) ?? -1) >= sequence) continue;
      numbers.put(key, String(sequence));
      if (value) values.put(key, value, BINARY);
      else values.del(key, BINARY);
    }
    await Promise.all([values.write(), numbers.write()]);
    newest.clear();
    bytes = 0;
  };
  try {
    await Promise.all([found.open(), sequences.open()]);
    for await (const entries of entriesIn(folder)) {
      for (const entry of entries) {
        const name = entry.key.toString("latin1");
        if (entry.sequence > (newest.get(name)?.sequence ?? -1)) newest.set(name, entry);
        bytes += entry.key.length + (entry.value?.length ?? 0);
        if (bytes >= BATCH_BYTES) await write();
      }
    }
    await write();
  } finally {
    await sequences.close();
  }
}

/** Refuses, as any start does, a newer format and another program's database. */
async function adopt(found: Level, folder: string): Promise<void> {
  // The format's key may be among what was lost. The key that ends a space then shows whose database this is.
  const isOurs = Object.values(Space).some((space) => found.getSync(space + END) !== undefined);
  if (isOurs && found.getSync(FORMAT_KEY) === undefined) await found.put(FORMAT_KEY, String(FORMAT_VERSION));
  await openDatabase(found, folder, false, silentLogger);
}

async function keepCopy(folder: string, scratch: string): Promise<string> {
  const copy = await mkdtemp(join(scratch, `damaged-${new Date().toISOString().slice(0, 10)}-`));
  for (const name of await readdir(folder)) {
    if (!isDatabaseFile(name) && !name.startsWith("LOG")) continue;
    await copyFile(join(folder, name), join(copy, name), constants.COPYFILE_FICLONE);
    await sync(join(copy, name));
  }
  await sync(copy);
  await writeFile(join(scratch, SALVAGE_MARKER), basename(copy));
  await sync(join(scratch, SALVAGE_MARKER));
  for (const name of [basename(copy), SALVAGE_MARKER]) {
    await rename(join(scratch, name), join(folder, name));
    await sync(folder);
  }
  return join(folder, basename(copy));
}

async function rebuild(folder: string, found: Database, logger: Logger): Promise<void> {
  const reader = new Reader(new SyncedView(found));
  const db = new Level(folder);
  const store = await LevelStore.open(db, folder, logger);
  try {
    // Fires and marks go first, since they say what a job's count is, and which deadlines have fired.
    for await (const { fires, marks } of readEverything(reader)) {
      await store.transact(async () => ({ ...noChanges(), fires: added(fires), marks: added(marks) }));
    }
    for await (const part of readEverything(reader)) {
      await store.transact((transaction) => timersOf(part, transaction, db));
    }
    // Closing the store gives up the folder's lock, so this comes first.
    await rm(join(folder, SALVAGE_MARKER));
    await sync(folder);
  } finally {
    await store.close();
  }
}

async function timersOf(part: Records, transaction: Transaction, db: Database): Promise<Changes> {
  // If the write that swapped a deadline for its fire was lost, a later write may have kept the fire.
  const hasFired = await transaction.haveFired(part.deadlines);
  const pending = part.deadlines.filter((_, at) => !hasFired[at]);
  const jobs: Changes["jobs"] = [];
  for (const found of part.jobs) {
    const unfinishedFires = await countUnfinishedFires(new SyncedView(db), found);
    const fires = unfinishedFires > 0 ? await transaction.lockUnfinishedFires(found.id) : [];
    const job = { ...found, retryLine: lineOf(fires.filter((fire) => fire.job?.incarnation === found.incarnation)) };
    // A job that waited for a lost fire has no place in the due index, and no fire is left to give it one.
    const isRight = unfinishedFires === job.unfinishedFires;
    jobs.push({ after: isRight ? job : place({ ...job, unfinishedFires }, job, 0) });
  }
  return { ...noChanges(), deadlines: added(pending), jobs, batches: added(part.batches) };
}

function added<T>(records: readonly T[]): { after: T }[] {
  return records.map((after) => ({ after }));
}

async function sync(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}
