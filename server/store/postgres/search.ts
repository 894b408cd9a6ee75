import type { DeadlineKey, DeadlineRecord, JobRecord } from "../../engine/records.js";
import {
  type DeadlineFilter,
  deadlineCursor,
  type JobFilter,
  type Page,
  type PageRequest,
  type Search,
} from "../../engine/store.js";
import { arrayOf, idArray } from "./arrays.js";
import type { Database } from "./database.js";
import { deadlineListing, jobListing, type Listing, list, selectFrom } from "./listings.js";

const KEYS_PER_READ = 2500;

/** How a search walks one table. Names are matched here, since SQL knows no letter case in a bytea. */
interface Walk<T, Row extends unknown[], Key> {
  listing(after: string | undefined): Listing<T>;
  readonly keyColumns: string;
  keyOf(row: Row): Key;
  nameOf(key: Key): string;
  cursorOf(key: Key): string;
  /** The condition that a row has one of these keys. */
  among(keys: Key[]): Listing<T>["where"][number];
}

export function searchDeadlines(
  database: Database,
  filter: DeadlineFilter,
  search: Search,
  page: PageRequest,
): Promise<Page<DeadlineRecord>> {
  return walkKeys<DeadlineRecord, [string, Buffer, Buffer], DeadlineKey>(database, search, page, {
    listing: (after) => deadlineListing(filter, after),
    keyColumns: "due_at_ms, source, claim_id",
    keyOf: ([atMs, source, claimId]) => ({ fireAtMs: Number(atMs), source: `${source}`, claimId: `${claimId}` }),
    nameOf: (key) => key.source,
    cursorOf: deadlineCursor,
    among: (keys) => [
      "(due_at_ms, source, claim_id) IN (SELECT * FROM unnest(?::bigint[], ?::bytea[], ?::bytea[]))",
      arrayOf(
        "bigint",
        keys.map((key) => key.fireAtMs),
      ),
      idArray(keys.map((key) => key.source)),
      idArray(keys.map((key) => key.claimId)),
    ],
  });
}

export function searchJobs(
  database: Database,
  filter: JobFilter,
  search: Search,
  page: PageRequest,
): Promise<Page<JobRecord>> {
  return walkKeys<JobRecord, [Buffer], string>(database, search, page, {
    listing: (after) => jobListing(filter, after),
    keyColumns: "id",
    keyOf: ([id]) => id.toString(),
    nameOf: (id) => id,
    cursorOf: (id) => id,
    among: (ids) => ["id = ANY (?::bytea[])", idArray(ids)],
  });
}

async function walkKeys<T, Row extends unknown[], Key>(
  database: Database,
  search: Search,
  { limit, after }: PageRequest,
  walk: Walk<T, Row, Key>,
): Promise<Page<T>> {
  const found: Key[] = [];
  let [cursor, left, more] = [after, search.maxExamined, true];
  while (more && left > 0 && found.length <= limit) {
    const [listing, wanted] = [walk.listing(cursor), Math.min(left, KEYS_PER_READ)];
    const rows = await database.read((session) =>
      session.rows<Row>(...selectFrom(listing, walk.keyColumns, wanted + 1)),
    );
    const keys = rows.slice(0, wanted).map(walk.keyOf);
    let examined = 0;
    for (; examined < keys.length && found.length <= limit; examined++) {
      const key = keys[examined] as Key;
      if (search.accepts(walk.nameOf(key))) found.push(key);
    }
    if (examined > 0) cursor = walk.cursorOf(keys[examined - 1] as Key);
    [left, more] = [left - examined, examined < rows.length];
  }
  const ofFound = { ...walk.listing(undefined), where: [walk.among(found)] };
  const page = await database.read((session) => list(session, ofFound, { limit }));
  return more && !page.more ? { ...page, more, resumeAfter: cursor } : page;
}
