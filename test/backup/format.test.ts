import { readFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { checkBackup, restoreBackup } from "../../server/backup/restore.js";
import { cutTo, everything } from "../store/records.js";
import { freshStore } from "../support/stores.js";
import { backupOf, edited, opened, resealed, sampleRecords, streamOf } from "./rig.js";

// Never made again: every later release must read it.
const FORMAT_1 = readFileSync(new URL("format-1.backup.gz", import.meta.url));
const check = (bytes) => checkBackup(streamOf(bytes));
const refusal = (cause) => ({ code: "invalid_argument", message: expect.stringMatching(cause) });

describe("a backup's format", () => {
  it("stays readable in version 1", async () => {
    expect(await check(FORMAT_1)).toMatchObject({
      version: 1,
      takenAt: "1970-01-01T00:00:00.000Z",
      counts: { deadlines: 2, fires: 5, jobs: 1, batches: 1, marks: 2 },
    });
    const store = await opened((await freshStore()).open());
    await restoreBackup(streamOf(FORMAT_1), store);
    expect(await everything(store)).toEqual(sampleRecords());
  });

  it("only appends fields to the records of version 1, under a later version", async () => {
    const linesOf = (bytes) => gunzipSync(bytes).toString().split("\n");
    const recordsOf = (bytes) =>
      linesOf(bytes)
        .slice(1, -2)
        .sort()
        .map((line) => JSON.parse(line.slice(line.indexOf(" "))));
    const backup = await backupOf(sampleRecords());
    expect(cutTo(recordsOf(FORMAT_1), recordsOf(backup))).toEqual(recordsOf(FORMAT_1));
    expect(JSON.parse(linesOf(backup)[0]).version).toBeGreaterThan(1);
  });

  it("is refused when cut at any byte", async () => {
    for (let length = 0; length < FORMAT_1.length; length++) {
      await expect(check(FORMAT_1.subarray(0, length)), `${length}`).rejects.toMatchObject(refusal(/cut short/));
    }
  });

  it("is refused when its text was cut at any byte and gzipped again", async () => {
    const text = gunzipSync(FORMAT_1);
    for (let length = 0; length < text.length - 1; length++) {
      await expect(check(gzipSync(text.subarray(0, length))), `${length}`).rejects.toMatchObject(refusal(/backup/));
    }
  });

  it("is refused, or reads the same, with a bit flipped in any byte", async () => {
    const summary = await check(FORMAT_1);
    for (let at = 0; at < FORMAT_1.length; at++) {
      const bytes = Buffer.from(FORMAT_1);
      bytes[at] ^= 1 << (at % 8);
      const outcome = await check(bytes).catch((error) => error);
      expect(outcome, `${at}`).toMatchObject(outcome instanceof Error ? refusal(/backup/) : summary);
    }
  });

  const edit = (from, to) => edited(FORMAT_1, (text) => text.replace(from, to));
  it.each([
    ["a changed value", edit('"two', '"ten'), /damaged \(its checksum does not match\)/],
    ["a lost line", edit(/^mark .*\n/m, ""), /damaged \(marks: it holds 1, and its last line says 2\)/],
    ["a lost trailer", edit(/^end .*\n/m, ""), /cut short/],
    ["an unknown line", edit(/^job /m, "constructor "), /damaged \(line 2 is no record\)/],
    ["a bad record", resealed(FORMAT_1, (text) => text.replace('"once"', '"twice"')), /line 2: field 5 is not/],
    ["a second backup after it", Buffer.concat([FORMAT_1, FORMAT_1]), /line 14 comes after its end/],
    ["a newer version", edit('"version":1', '"version":99'), /format version 99, .* reads up to \d; upgrade/],
    ["a version before the first", edit('"version":1', '"version":0'), /header cannot be read/],
    ["a version that is text", edit('"version":1', '"version":"1"'), /header cannot be read/],
    ["no gzip", gunzipSync(FORMAT_1), /not a Tocsin backup \(it is not gzipped\)/],
    ["another program's text", gzipSync("-- a database dump\n"), /not a Tocsin backup \(its first line/],
    ["no line ends", gzipSync(Buffer.alloc(33 * 1024 * 1024, "x")), /not a Tocsin backup \(a line is longer/],
  ])("names the cause for %s", async (_, bytes, cause) => {
    await expect(check(bytes)).rejects.toMatchObject(refusal(cause));
  });

  it.each([
    ["CRLF", (text) => text.replaceAll("\n", "\r\n")],
    ["a BOM", (text) => `\ufeff${text}`],
    ["empty lines", (text) => text.replaceAll("\n", "\n\n")],
    ["no last line end", (text) => text.trimEnd()],
  ])("reads the same when saved again with %s", async (_, save) => {
    expect(await check(edited(FORMAT_1, save))).toEqual(await check(FORMAT_1));
  });
});
