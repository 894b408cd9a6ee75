import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { ByteReader, type OnDamage } from "./bytes.js";
import { recordsOf, sequencesOf } from "./log-file.js";
import { verifyTable } from "./table-file.js";

// As its Node binding runs it, LevelDB drops what it cannot read of a log and then deletes that log. It never compares
// a table with its checksums, and a compaction writes the wrong bytes out again under new ones. So the files are read
// here first, the way LevelDB would find them: CURRENT names the manifest, which lists the tables and the oldest log.

/** Present while a salvage replaces the files. It holds the name of the folder with their copy. */
export const SALVAGE_MARKER = "SALVAGING";

export const DAMAGE_REMEDY =
  'Restore a backup into a new directory, with "tocsin restore FILE --store DIR". Or accept the loss: start once with ' +
  "--accept-data-loss (acceptDataLoss when embedded), which keeps a copy of the files and goes on with what can be read.";

const LOG = /^\d+\.log$/;
const TABLE = /^\d+\.ldb$/;
const Field = { comparator: 1, log: 2, sequence: 4, pointer: 5, removed: 6, added: 7 } as const;

export interface Inspection {
  /** What is wrong, each starting with a file's name. */
  readonly damage: string[];
  /** The files that hold records. If the manifest is damaged, all that might. */
  readonly logs: string[];
  readonly tables: string[];
}

interface Manifest {
  oldestLog: number;
  lastSequence: number;
  /** Their sizes by their names. */
  readonly tables: Map<string, number>;
}

/** Whether the file is a part of the database. LevelDB's lock and its diary are not. */
export function isDatabaseFile(name: string): boolean {
  return LOG.test(name) || TABLE.test(name) || /^(CURRENT|MANIFEST-\d+)$/.test(name);
}

/**
 * Reads a LevelDB folder, one file at a time, and changes nothing. While a process has it open, files come and go, which
 * can look like damage. It skips the tables in `soundTables`, and adds to them.
 */
export async function inspectFolder(folder: string, soundTables = new Set<string>()): Promise<Inspection> {
  const names = (await readdir(folder)).sort((a, b) => numberOf(a) - numberOf(b));
  const damage: string[] = [];
  const read: Read = async (name, inspect) => {
    const onDamage: OnDamage = (problem) => damage.push(`${name} ${problem}`);
    const file = await readIfPossible(join(folder, name), onDamage);
    const before = damage.length;
    const result = file && inspect(file, onDamage);
    return damage.length === before ? result : undefined;
  };
  let logs = names.filter((name) => LOG.test(name));
  let tables = names.filter((name) => TABLE.test(name));
  if (names.includes(SALVAGE_MARKER))
    return { damage: [`${SALVAGE_MARKER} shows an unfinished salvage`], logs, tables };
  // LevelDB writes CURRENT before the first log, so this is a new store.
  if (!names.includes("CURRENT") && logs.length + tables.length === 0) return { damage, logs, tables };

  const manifestName = await read("CURRENT", readCurrent);
  const manifest = manifestName ? await read(manifestName, readManifest) : undefined;
  const oldestLog = manifest?.oldestLog ? fileName(manifest.oldestLog, "log") : undefined;
  if (oldestLog && !logs.includes(oldestLog)) {
    // Either that, or the manifest has lost its end. So its list of tables is not to be trusted.
    damage.push(`${oldestLog} is missing, or ${manifestName} is cut short`);
  } else if (manifest) {
    logs = logs.filter((name) => numberOf(name) >= manifest.oldestLog);
    tables = [...manifest.tables.keys()];
  }

  await inspectLogs(read, logs, manifest?.lastSequence);
  for (const name of tables) {
    if (soundTables.has(name) && names.includes(name)) continue;
    const isSound = await read(name, (file, onDamage) => {
      const size = manifest?.tables.get(name) ?? file.length;
      if (file.length === size) verifyTable(file, onDamage);
      else onDamage(`has ${file.length} bytes in place of ${size}`);
      return true;
    });
    if (isSound) soundTables.add(name);
  }
  return { damage, logs, tables };
}

/** Absent if the file is gone, or the disk cannot give its bytes. */
export async function readIfPossible(path: string, onDamage: OnDamage): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "ENOENT" && code !== "EIO") throw error;
    onDamage(code === "ENOENT" ? "is missing" : "cannot be read from the disk");
    return undefined;
  }
}

/** Gives what `inspect` makes of a file, unless that is damaged. */
type Read = <T>(name: string, inspect: (file: Buffer, onDamage: OnDamage) => T) => Promise<T | undefined>;

/** Writes are numbered without gaps, which shows the loss of whole records, blocks and files. */
async function inspectLogs(read: Read, logs: string[], lastSequence: number | undefined): Promise<void> {
  const unknown = Number.POSITIVE_INFINITY;
  let next = (lastSequence ?? unknown) + 1;
  for (const name of logs) {
    const isSound = await read(name, (file, onDamage) => {
      const records = recordsOf(file, (problem) => {
        next = unknown;
        onDamage(problem);
      });
      for (const record of records) {
        const { first, count } = sequencesOf(record);
        if (first > next) onDamage(`lacks the writes numbered ${next} to ${first - 1}`);
        // The manifest's number can be ahead of a log that is not yet in a table.
        next = next === unknown ? first + count : Math.max(next, first + count);
      }
      return true;
    });
    if (!isSound) next = unknown;
  }
}

function readCurrent(file: Buffer, onDamage: OnDamage): string | undefined {
  const name = /^(MANIFEST-\d+)\n$/.exec(file.toString("latin1"))?.[1];
  if (!name) onDamage("names no manifest");
  return name;
}

/** A manifest is a log of edits, each a list of numbered fields. */
function readManifest(file: Buffer, onDamage: OnDamage): Manifest {
  const manifest: Manifest = { oldestLog: -1, lastSequence: 0, tables: new Map() };
  let isDamaged = false;
  const records = recordsOf(file, (problem) => {
    isDamaged = true;
    onDamage(problem);
  });
  for (const record of records) {
    for (const edit = new ByteReader(record); !edit.done; ) applyField(manifest, edit);
  }
  if (manifest.oldestLog < 0 && !isDamaged) onDamage("is cut short");
  return manifest;
}

function applyField(manifest: Manifest, edit: ByteReader): void {
  const field = edit.varint();
  // Every other field starts with a number, which for tables and pointers is their level.
  const number = field === Field.comparator ? edit.bytes().length : edit.varint();
  if (field === Field.log) manifest.oldestLog = number;
  else if (field === Field.sequence) manifest.lastSequence = number;
  else if (field === Field.pointer) edit.bytes();
  else if (field === Field.removed) manifest.tables.delete(fileName(edit.varint(), "ldb"));
  else if (field === Field.added) {
    manifest.tables.set(fileName(edit.varint(), "ldb"), edit.varint());
    // Its first and its last key.
    edit.bytes();
    edit.bytes();
  }
}

function fileName(number: number, extension: string): string {
  return `${String(number).padStart(6, "0")}.${extension}`;
}

function numberOf(name: string): number {
  return Number.parseInt(name, 10) || 0;
}
