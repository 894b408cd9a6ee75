import { readFileSync } from "node:fs";
import { Level } from "level";
import { describe, expect, it } from "vitest";
import { recordsOf } from "../../../server/store/level/files/log-file.js";
import { entriesOfTable, verifyTable } from "../../../server/store/level/files/table-file.js";
import { scratch } from "../../support/sidecar.js";
import { Model } from "../model.js";
import { times } from "../records.js";
import { fileIn, flipped, folderWith, withRawDatabase } from "./damaged-folder.js";

const BLOCK = 32 * 1024;

function readLog(file: Buffer) {
  const damage: string[] = [];
  return { records: [...recordsOf(file, (problem) => damage.push(problem))], damage };
}

async function logOf(valueSizes: number[]): Promise<Buffer> {
  const folder = scratch();
  await withRawDatabase(folder, async (db) => {
    for (const size of valueSizes) await db.put("key", "v".repeat(size));
  });
  return readFileSync(fileIn(folder, /\.log$/));
}

/** The bits whose flip is not reported. */
function unnoticed(log: Buffer, bits: number[]): number[] {
  return bits.filter((bit) => readLog(flipped(log, bit)).damage.length === 0);
}

describe("a log", () => {
  it("shows a flip of any bit, also in the length of its last record", async () => {
    const log = await logOf([10, 300, 40]);
    expect(readLog(log)).toMatchObject({ records: { length: 3 }, damage: [] });
    expect(
      unnoticed(
        log,
        times(8 * log.length, (bit) => bit),
      ),
    ).toEqual([]);
  });

  it("shows a flip of any bit of a manifest, whose records end in zeros", async () => {
    const folder = await folderWith([3]);
    await withRawDatabase(folder);
    const manifest = readFileSync(fileIn(folder, /^MANIFEST/));
    expect(
      unnoticed(
        manifest,
        times(8 * manifest.length, (bit) => bit),
      ),
    ).toEqual([]);
  });

  it("shows flips in records that span blocks, and loses only the record that is hit", async () => {
    const log = await logOf([100, 40_000, 50, 40_000]);
    const random = new Model(7);
    const headerBits = [0, BLOCK, 2 * BLOCK].flatMap((at) => times(56, (bit) => 8 * at + bit));
    for (const bit of [...headerBits, ...times(300, () => random.below(8 * log.length))]) {
      expect(readLog(flipped(log, bit)), `bit ${bit}`).toMatchObject({ records: { length: 3 }, damage: { length: 1 } });
    }
  });

  it("shows a flipped length that is followed by a torn write", async () => {
    const whole = await logOf([20, 20]);
    const log = whole.subarray(0, -10);
    expect(
      unnoticed(
        log,
        times(16, (bit) => 32 + bit),
      ),
    ).toEqual([]);
  });

  it("passes over the padding at the end of a block", async () => {
    for (let size = BLOCK - 36; size < BLOCK - 24; size++) {
      expect(readLog(await logOf([size, 5]))).toMatchObject({ records: { length: 2 }, damage: [] });
    }
  });

  it("is not damaged by being cut anywhere, or by a tail that was never written", async () => {
    const log = await logOf([100, 200, 70_000]);
    const random = new Model(8);
    const cuts = [
      ...times(400, (at) => at),
      ...times(20, (at) => BLOCK - 5 + at),
      ...times(40, () => random.below(log.length)),
    ];
    for (const cut of cuts) expect(readLog(log.subarray(0, cut)).damage, `cut at ${cut}`).toEqual([]);
    for (const from of [512, 4096, BLOCK, BLOCK + 512, 2 * BLOCK + 4096]) {
      expect(readLog(Buffer.from(log).fill(0, from))).toMatchObject({ records: { length: 2 }, damage: [] });
    }
    expect(readLog(Buffer.concat([log, Buffer.alloc(5000)]))).toMatchObject({ records: { length: 3 }, damage: [] });
  });

  it("is damaged by zeros that have a sound record behind them", async () => {
    const log = await logOf([2000, 10]);
    expect(readLog(Buffer.from(log).fill(0, 0, 512))).toMatchObject({ records: { length: 1 }, damage: { length: 1 } });
  });
});

describe("a table", () => {
  async function table(): Promise<{ file: Buffer; keys: string[] }> {
    const folder = await folderWith([300]);
    const db = new Level(folder);
    const keys = await db.keys().all();
    await db.close();
    return { file: readFileSync(fileIn(folder, /\.ldb$/)), keys };
  }
  const keysIn = (file: Buffer) => [...new Set(Array.from(entriesOfTable(file), ({ key }) => key.toString()))];

  it("shows a flip in any byte but the footer's padding", async () => {
    const { file } = await table();
    const random = new Model(9);
    const missed = times(file.length, (at) => at).filter((at) => {
      let isNoticed = false;
      verifyTable(flipped(file, 8 * at + random.below(8)), () => {
        isNoticed = true;
      });
      return !isNoticed;
    });
    const paddingAt = file.subarray(0, -8).findLastIndex((byte) => byte !== 0) + 1;
    expect(missed).toEqual(times(file.length - 8 - paddingAt, (at) => paddingAt + at));
  });

  it("gives the keys that LevelDB gives, also without its index", async () => {
    const { file, keys } = await table();
    expect(keysIn(file)).toEqual(keys);
    expect(keysIn(flipped(file, 8 * (file.length - 60)))).toEqual(keys);
    expect(keysIn(file.subarray(0, -20))).toEqual(keys);
  });
});
