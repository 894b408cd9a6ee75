import { quote, TocsinError } from "../../../core/errors.js";
import type { Logger } from "../../../core/logger.js";
import { FORMAT_VERSION, isKnownFormat, newerFormat } from "../formats.js";
import { END, FILLER, Space } from "./keys.js";
import { FORMAT_KEY, migrate } from "./migrate.js";
import { type Database, reasonOf } from "./view.js";

/** Opens the database, checks that it is ours, migrates it and proves that it can be written. Leaves it closed otherwise. */
export async function openDatabase(
  db: Database,
  location: string,
  createIfMissing: boolean,
  logger: Logger,
): Promise<void> {
  try {
    await db.open({ createIfMissing });
    await migrate(db, await readVersion(db, location), logger);
    const batch = db.batch().put(FORMAT_KEY, String(FORMAT_VERSION));
    // A scan ends only at a live key. These keep it from walking the deleted keys of the next space.
    for (const space of Object.values(Space)) batch.put(space + END, FILLER);
    await batch.write({ sync: true });
  } catch (error) {
    await db.close();
    throw error instanceof TocsinError ? error : cannotOpen(location, error);
  }
}

/** An empty database has nothing to migrate, and so is of this release's version. */
async function readVersion(db: Database, location: string): Promise<number> {
  const version = db.getSync(FORMAT_KEY);
  if (isKnownFormat(Number(version))) return Number(version);
  if (Number(version) > FORMAT_VERSION) throw refusal(location, newerFormat(Number(version)));
  if (version !== undefined) throw refusal(location, `has the unknown format ${quote(version)}. Restore a backup.`);
  if ((await db.keys({ limit: 1 }).all()).length > 0) {
    throw refusal(location, "is a LevelDB database of another program. Choose a new or empty directory.");
  }
  return FORMAT_VERSION;
}

export function cannotOpen(location: string, cause: unknown): TocsinError {
  const error = cause as { code?: string; cause?: { code?: string } };
  switch (error.cause?.code ?? error.code) {
    case "LEVEL_LOCKED":
      return refusal(location, "is held by another process. Stop that one, or choose another directory.", cause);
    case "EEXIST":
    case "ENOTDIR":
      return refusal(location, "is not a directory: a file is in its place. Choose a directory.", cause);
    case "LEVEL_CORRUPTION":
      return refusal(location, `is damaged (${reasonOf(cause)}). Restore a backup.`, cause);
    default:
      return refusal(
        location,
        `cannot be opened for writing (${reasonOf(cause)}). Check its permissions and free space.`,
        cause,
      );
  }
}

function refusal(location: string, problem: string, cause?: unknown): TocsinError {
  return new TocsinError("failed_precondition", `the store at ${JSON.stringify(location)} ${problem}`, { cause });
}
