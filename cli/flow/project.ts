import { existsSync, realpathSync } from "node:fs";
import { join, resolve, sep } from "node:path";
import { RUNS_FOLDER } from "../../integrations/flow/run-manifest.js";
import { PROJECT_SIGNS } from "../../server/watch/folder.js";

/** The Flow project that a watched folder is, or holds the runs of. A folder of bundles names none. */
export function projectOf(directory: string): string | undefined {
  const path = resolve(directory);
  const runs = [path, existsSync(path) ? realpathSync(path) : path].find((name) => name.endsWith(sep + RUNS_FOLDER));
  if (runs) return resolve(runs, "../../..");
  return PROJECT_SIGNS.some((name) => existsSync(join(path, name))) ? path : undefined;
}
