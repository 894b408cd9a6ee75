import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Needless } from "./result.js";
import { RUNS_FOLDER } from "./run-manifest.js";

const ENDS = new Map<unknown, Needless>([
  ["completed", "run-completed"],
  ["canceled", "run-canceled"],
  ["failed", "run-failed"],
]);
const ABSENT = new Set<unknown>(["ENOENT", "ENOTDIR", "ENAMETOOLONG"]);

/**
 * How a run has ended, by its state.json. Flow does not check this itself: it sends a completed run whose evidence has
 * expired back to "blocked". Nothing for a run that goes on, or that has no state, which is for Flow to report.
 * Throws if the file cannot tell, as while it is half-written.
 */
export async function readRunEnd(project: string, runId: string): Promise<Needless | undefined> {
  const path = join(project, RUNS_FOLDER, runId, "state.json");
  try {
    const status: unknown = JSON.parse(new TextDecoder().decode(await readFile(path)))?.status;
    if (typeof status !== "string") throw new Error("it has no status");
    return ENDS.get(status);
  } catch (cause) {
    if (ABSENT.has((cause as NodeJS.ErrnoException).code)) return undefined;
    throw new Error(`${path} cannot be read: ${(cause as Error).message}`, { cause });
  }
}
