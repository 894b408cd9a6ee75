import { readFile, stat } from "node:fs/promises";
import type { Bundle } from "../../core/bundle/index.js";
import { invalid } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import type { Engine } from "../../server/engine/engine.js";
import { EPHEMERIS_IMPORT, MarkSet, pin } from "../../server/engine/marks.js";
import type { Mark } from "../../server/engine/records.js";
import { type EphemerisState, type PendingDeadline, parseEphemerisStore } from "./store-text.js";

const MAX_FILE_BYTES = 256 * 1024 * 1024;
const RECORDS_PER_WRITE = 10_000;

/**
 * Copies an Ephemeris store into the engine's, unless that has been done. Call it before anything can fire:
 * each step can then be repeated, and the last one records the import, so a crash only makes it start over.
 */
export async function importEphemerisStore(engine: Engine, path: string, logger: Logger): Promise<void> {
  const done = await engine.transactor.commit((transaction) => transaction.lockMarks([EPHEMERIS_IMPORT]));
  if (done.length > 0) return;
  const { pending, fired, tornLine } = await readEphemerisStore(path);
  if (tornLine) logger.warn({ path, line: tornLine }, "the last line of the Ephemeris log is cut short, and left out");
  if (pending.length + fired.length === 0) {
    // Not recorded, so that a file which was emptied by accident is imported once it is restored.
    logger.warn({ path }, "the Ephemeris store holds nothing to import");
    return;
  }

  for (const keys of slices(fired)) await addMarks(engine, new MarkSet(keys.map(pin)).values());
  for (const deadlines of slices(pending)) {
    const { skipped } = await engine.deadlines.arm({ bundles: deadlines.map(bundleOf) });
    for (const { source, claimId, message } of skipped) {
      logger.warn({ path, source, claimId, cause: message }, "an Ephemeris deadline was not imported");
    }
  }
  await addMarks(engine, [{ ...EPHEMERIS_IMPORT, value: path, expiresAtMs: undefined }]);
  logger.info({ path, pending: pending.length, fired: fired.length }, "imported the Ephemeris store");
}

async function readEphemerisStore(path: string): Promise<EphemerisState> {
  try {
    if ((await stat(path)).size > MAX_FILE_BYTES) throw invalid("is larger than the limit of 256 MiB");
    // As a stream, so that a log which was cut in the middle of a character still decodes.
    const text = new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path), { stream: true });
    return parseEphemerisStore(text);
  } catch (error) {
    const remedy = "Nothing was imported: repair the file, or give --store a new directory to start without it";
    throw invalid(`${path}: ${(error as Error).message}. ${remedy}`);
  }
}

function bundleOf({ source, runId, claimId, fireAtMs }: PendingDeadline): Bundle {
  // Tocsin's time starts in 1970. An earlier deadline is just as overdue from there.
  return { source, runId, claims: [{ id: claimId, expiresAtMs: Math.max(fireAtMs, 0) }] };
}

function addMarks(engine: Engine, marks: readonly Mark[]): Promise<void> {
  return engine.transactor.commit(async (transaction, changes) => {
    const existing = new MarkSet(await transaction.lockMarks(marks));
    for (const mark of marks) if (!existing.get(mark)) changes.marks.push({ after: mark });
  });
}

function* slices<T>(records: readonly T[]): Generator<T[]> {
  for (let start = 0; start < records.length; start += RECORDS_PER_WRITE) {
    yield records.slice(start, start + RECORDS_PER_WRITE);
  }
}
