import type { Logger } from "../../../core/logger.js";
import { isOfferable } from "../../engine/records.js";
import { sumFireCounts } from "../../engine/store.js";
import { type FormatStep, stepsAfter } from "../formats.js";
import { ALL_TOPICS, encodeTopicCounts, readTopicCounts, topicCountsKey } from "./counters.js";
import { Draft } from "./draft.js";
import { earliest, timeEntries, untouchedEntries } from "./fire-page.js";
import { END, FILLER, pageIdIn, postponedPrefix, prefixOf, Space, successor, timeKey } from "./keys.js";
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
  /** The permanent key that ended a key space which is given up. It lies just past the prefix. */
  readonly endKey?: string;
}

const SUM_TOPIC_COUNTS: Migration = {
  prefix: Space.topicCounts,
  rewrite(key, { view, damaged }, draft) {
    const totalKey = topicCountsKey(ALL_TOPICS);
    // Every write of this migration is the total, so the slice's last one holds the sum so far.
    const total = { get: () => draft.values.at(-1) ?? view.get(totalKey) };
    const parts = [readTopicCounts(total, totalKey, damaged), readTopicCounts(view, key, damaged)];
    draft.set(
      totalKey,
      encodeTopicCounts({ topic: ALL_TOPICS, ...sumFireCounts(parts.flatMap((part) => part ?? [])) }),
    );
  },
};

const INDEX_FAILED_FIRES: Migration = {
  prefix: prefixOf(Space.byState, "failed"),
  rewrite(key, reader, draft) {
    const pageId = pageIdIn(key);
    const page = reader.page(pageId);
    // Format 1 has one entry for all of a page's finished fires.
    const finishedAtMs = earliest(page, (fire) => fire.finishedAtMs);
    const before = Number.isFinite(finishedAtMs) ? [timeKey(Space.finished, finishedAtMs, pageId)] : [];
    draft.moveEntries(new Set(before), new Set(timeEntries(pageId, page, [Space.finished, Space.failed])));
  },
};

const INDEX_WAITING_FIRES: Migration = {
  prefix: prefixOf(Space.byState, "waiting"),
  rewrite(key, reader, draft) {
    const pageId = pageIdIn(key);
    const page = reader.page(pageId);
    for (const entry of untouchedEntries(pageId, page)) draft.set(entry, FILLER);
    const postponed = page.filter(({ fire }) => fire.state === "waiting" && !isOfferable(fire));
    for (const { fire } of postponed) draft.set(postponedPrefix(fire.topic) + pageId, FILLER);
  },
};

/** Format 1 also has one queue of the fires of all topics. */
const DROP_COMMON_QUEUE: Migration = {
  prefix: "o",
  rewrite: (key, _, draft) => draft.set(key, null),
  endKey: `o${END}`,
};

/** Those of a step are in the order of their prefixes, so that one key says how far the step has got. */
const MIGRATIONS: Record<FormatStep, readonly Migration[]> = {
  "first-release": [],
  "keep-failed-fires": [SUM_TOPIC_COUNTS, INDEX_FAILED_FIRES, INDEX_WAITING_FIRES, DROP_COMMON_QUEUE],
};

/** Brings a store from its stored version to this release's. */
export async function migrate(db: Database, storedVersion: number, logger: Logger): Promise<void> {
  let resumeKey = db.getSync(RESUME_KEY);
  for (const { step, version } of stepsAfter(resumeKey === undefined ? storedVersion : storedVersion - 1)) {
    logger.info({ format: version }, "Migrating the store");
    do {
      const draft = new Draft();
      resumeKey = await draftSlice(db, MIGRATIONS[step], resumeKey ?? "", draft);
      draft.set(FORMAT_KEY, String(version));
      draft.set(RESUME_KEY, resumeKey ?? null);
      await write(db, draft);
    } while (resumeKey !== undefined);
  }
}

/** Returns the key at which the next slice begins, unless this is the last. */
async function draftSlice(
  db: Database,
  migrations: readonly Migration[],
  from: string,
  draft: Draft,
): Promise<string | undefined> {
  const [migration, next] = migrations.filter(({ prefix }) => from < under(prefix).lt);
  if (!migration) return undefined;
  const gte = from > migration.prefix ? from : migration.prefix;
  // What it cannot read stays as it is, and is set aside when the open store meets it.
  const reader = new Reader(new SyncedView(db));
  const keys = await reader.view.keys({ ...under(migration.prefix), gte }, KEYS_PER_SLICE);
  for (const key of keys) migration.rewrite(key, reader, draft);
  if (migration.endKey) draft.set(migration.endKey, null);
  return keys.length < KEYS_PER_SLICE ? next?.prefix : successor(keys.at(-1) as string);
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
