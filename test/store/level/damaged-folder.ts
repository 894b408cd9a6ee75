import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Level } from "level";
import { openLevelStore } from "../../../server/store/level/index.js";
import { scratch } from "../../support/sidecar.js";
import { deadline, insert, times } from "../records.js";

/** A closed store whose log holds one write of deadlines for each of the sizes. */
export async function folderWith(sizes: number[]): Promise<string> {
  const folder = scratch();
  const store = await openLevelStore(folder);
  for (const [write, size] of sizes.entries()) {
    await insert(store, { deadlines: times(size, (at) => deadline({ claimId: `claim-${write}-${at}` })) });
  }
  await store.close();
  return folder;
}

/** Changes keys behind the store's back. Opening also moves the log into a table. */
export async function withRawDatabase(folder: string, change = async (_: Level): Promise<unknown> => undefined) {
  const db = new Level(folder);
  await db.open();
  await change(db);
  await db.close();
}

export function copyOf(folder: string): string {
  const copy = scratch();
  cpSync(folder, copy, { recursive: true });
  return copy;
}

export function fileIn(folder: string, pattern: RegExp): string {
  const name = readdirSync(folder).findLast((name) => pattern.test(name));
  if (!name) throw new Error(`no file matches ${pattern}`);
  return join(folder, name);
}

export function flipped(file: Buffer, bit: number): Buffer {
  const copy = Buffer.from(file);
  copy[bit >> 3] ^= 1 << (bit & 7);
  return copy;
}

/** Flips a bit at a share of the file's length, or counted in bytes from its end if `where` is negative. */
export function flipIn(path: string, where: number): void {
  const file = readFileSync(path);
  writeFileSync(path, flipped(file, 8 * Math.floor(where < 0 ? file.length + where : file.length * where)));
}

export function contentsOf(folder: string): Record<string, string> {
  return Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "base64")]));
}
