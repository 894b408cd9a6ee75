import type { Logger } from "../../../core/logger.js";
import { type FormatStep, stepsAfter } from "../formats.js";
import { Draft } from "./draft.js";
import { earliest, timeEntries } from "./fire-page.js";
import { pageIdIn, prefixOf, Space, successor, timeKey } from "./keys.js";
import { Reader } from "./reader.js";
import { type Database, SyncedView, under } from "./view.js";

// A migration walks the keys under one prefix, a slice at a time. Each slice is one synced write that also notes where
// the next begins, so memory stays flat and a process that is killed goes on from there. A step raises the format
// version in its first write, so an earlier release never opens a store that is half migrated.

export const FORMAT_KEY = `${Space.meta}tocsin-format`;
/** While the step that leads to the stored version is unfinished: the key at which it goes on. */
export const RESUME_KEY = `${Space.meta}migrate-from`;
export const KEYS_PER_SLICE = 256;

interface Migration {
  readonly prefix: string;
  /** Drafts what changes for one key under the prefix. It sees the writes of earlier slices, not those of its own. */
  rewrite(key: string, reader: Reader, draft: Draft): void;
}

const MIGRATIONS: Record<FormatStep, Migration | undefined> = {
  "first-release": undefined,
  "keep-failed-fires": {
    prefix: prefixOf(Space.byState, "failed"),
    rewrite(key, reader, draft) {
      const pageId = pageIdIn(key);
      const page = reader.page(pageId);
      // Format 1 has one entry for all of a page's finished fires.
      const finishedAtMs = earliest(page, (fire) => fire.finishedAtMs);
      const before = Number.isFinite(finishedAtMs) ? [timeKey(Space.finished, finishedAtMs, pageId)] : [];
      draft.moveEntries(new Set(before), new Set(timeEntries(pageId, page, [Space.finished, Space.failed])));
    },
  },
};

/** Brings a store from its stored version to this release's. */
export async function migrate(db: Database, storedVersion: number, logger: Logger): Promise<void> {
  let resumeKey = db.getSync(RESUME_KEY);
  for (const { step, version } of stepsAfter(resumeKey === undefined ? storedVersion : storedVersion - 1)) {
    logger.info({ format: version }, "Migrating the store");
    const migration = MIGRATIONS[step];
    do {
      const draft = new Draft();
      resumeKey = migration && (await draftSlice(db, migration, resumeKey ?? migration.prefix, draft));
      draft.set(FORMAT_KEY, String(version));
      draft.set(RESUME_KEY, resumeKey ?? null);
      await write(db, draft);
    } while (resumeKey !== undefined);
  }
}

/** Returns the key at which the next slice begins, unless this is the last. */
async function draftSlice(db: Database, migration: Migration, gte: string, draft: Draft): Promise<string | undefined> {
  // What it cannot read stays as it is, and is set aside when the open store meets it.
  const reader = new Reader(new SyncedView(db));
  const keys = await reader.view.keys({ ...under(migration.prefix), gte }, KEYS_PER_SLICE);
  for (const key of keys) migration.rewrite(key, reader, draft);
  return keys.length < KEYS_PER_SLICE ? undefined : successor(keys.at(-1) as string);
}

function write(db: Database, { keys, values }: Draft): Promise<void> {
  const batch = db.batch();
  for (const [at, key] of keys.entries()) {
    const value = values[at];
    if (typeof value === "string") batch.put(key, value);
    else batch.del(key);
  }
  return batch.write({ sync: true });
}
