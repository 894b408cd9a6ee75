import { readFile } from "node:fs/promises";
import { invalid } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { ScheduleError } from "../core/schedule/schedule-error.js";
import { bundledZoneDataVersion, setZoneData, zoneDataVersion } from "../core/schedule/zone-data.js";

/** Takes the process's zone rules from a file. `field` is the flag or option that named it. */
export async function loadZoneDataFile(path: string, field: string): Promise<void> {
  const text = await readFile(path, "utf8").catch((error: NodeJS.ErrnoException) => {
    throw invalid(`${field}: ${path} cannot be read (${error.code}); name a readable file`);
  });
  try {
    setZoneData(text);
  } catch (error) {
    if (!(error instanceof ScheduleError)) throw error;
    throw invalid(`${field}: ${path}${error.message.slice(error.field.length + 1)}`);
  }
}

/** A file that was newer than Tocsin's own data is easily forgotten when Tocsin is upgraded. */
export function warnOfOldZoneData(logger: Pick<Logger, "warn">): void {
  const [zoneData, bundled] = [zoneDataVersion(), bundledZoneDataVersion()];
  if (zoneData >= bundled) return;
  logger.warn({ zoneData, bundled }, "the supplied zone data is older than Tocsin's own; update or remove it");
}
