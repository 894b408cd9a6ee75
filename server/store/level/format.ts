import { quote, TocsinError } from "../../engine/errors.js";
import { END, FILLER, Space } from "./keys.js";
import { type Database, reasonOf } from "./view.js";

export const FORMAT_VERSION = 1;
export const FORMAT_KEY = `${Space.meta}tocsin-format`;

/** Opens the database, checks that it is ours and proves that it can be written. Leaves it closed otherwise. */
export async function openDatabase(db: Database, location: string, createIfMissing: boolean): Promise<void> {
  try {
    await db.open({ createIfMissing });
    await checkFormat(db, location);
    const batch = db.batch().put(FORMAT_KEY, String(FORMAT_VERSION));
    // A scan ends only at a live key. These keep it from walking the deleted keys of the next space.
    for (const space of Object.values(Space)) batch.put(space + END, FILLER);
    await batch.write({ sync: true });
  } catch (error) {
    await db.close();
    throw error instanceof TocsinError ? error : cannotOpen(location, error);
  }
}

async function checkFormat(db: Database, location: string): Promise<void> {
  const version = db.getSync(FORMAT_KEY);
  if (version === String(FORMAT_VERSION)) return;
  if (Number(version) > FORMAT_VERSION) {
    throw refusal(
      location,
      `has format version ${Number(version)}, and this Tocsin reads up to ${FORMAT_VERSION}. Upgrade Tocsin.`,
    );
  }
  if (version !== undefined) throw refusal(location, `has the unknown format ${quote(version)}. Restore a backup.`);
  if ((await db.keys({ limit: 1 }).all()).length > 0) {
    throw refusal(location, "is a LevelDB database of another program. Choose a new or empty directory.");
  }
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
