import { readFile, stat } from "node:fs/promises";
import type { Bundle } from "../../core/bundle/index.js";
import { invalid } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import { type DeadlineKey, type EphemerisState, type PendingDeadline, parseEphemerisStore } from "./store-text.js";

const MAX_FILE_BYTES = 256 * 1024 * 1024;

/** What the import needs of the engine, whose `deadlines` has these operations. */
export interface ImportTarget {
  hasImported(): Promise<boolean>;
  /** Returns the pending deadlines that could not be armed. */
  import(request: {
    path: string;
    fired: readonly DeadlineKey[];
    pending: readonly Bundle[];
  }): Promise<readonly { source: string; claimId: string; message: string }[]>;
}

/** Copies an Ephemeris store into Tocsin's, unless that has been done. Call it before anything can fire. */
export async function importEphemerisStore(target: ImportTarget, path: string, logger: Logger): Promise<void> {
  if (await target.hasImported()) return;
  const { pending, fired, tornLine } = await readEphemerisStore(path);
  if (tornLine) logger.warn({ path, line: tornLine }, "the last line of the Ephemeris log is cut short, and left out");
  if (pending.length + fired.length === 0) {
    // Not recorded, so that a file which was emptied by accident is imported once it is restored.
    logger.warn({ path }, "the Ephemeris store holds nothing to import");
    return;
  }

  const skipped = await target.import({ path, fired, pending: pending.map(bundleOf) });
  for (const { source, claimId, message } of skipped) {
    logger.warn({ path, source, claimId, cause: message }, "an Ephemeris deadline was not imported");
  }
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
