import type { Session } from "../../../postgres/session.js";
import {
  type BatchRecord,
  type DeadlineRecord,
  type FireRecord,
  isUnfinished,
  type JobRecord,
  type Mark,
  type MarkKey,
} from "../../engine/records.js";
import {
  type DeadlineFilter,
  deadlineKeyAt,
  type FireFilter,
  type JobFilter,
  type Page,
  type PageRequest,
} from "../../engine/store.js";
import { idArray } from "./arrays.js";
import type { Database } from "./database.js";
import { firesIn, firstPacks, idsFrom, reaches, selectPacks } from "./packs.js";
import { Parameters } from "./parameters.js";
import { RECORD_WITHIN_BUDGET, withinBudget } from "./read-limit.js";
import { BATCHES, DEADLINES, FINISHED_FIRES, FIRES, JOBS, LIVE_FIRES, MARKS, type Relation } from "./tables.js";
import { OLDEST_UNFINISHED_OUTSIDE } from "./topics.js";
import { decodeRows } from "./unreadable.js";

/** No UTF-8 text holds this byte, so it sorts after every continuation of a prefix. */
const PAST_ANY_TEXT = Buffer.of(0xff);

/** The deadlines of a larger source are picked out of the due index, which holds their source, rather than sorted. */
export const MAX_SORTED_DEADLINES = 10_000;

/** A condition with a `?` for each value. It is left out if one of them is absent. */
type Condition = readonly [text: string, ...values: (Buffer | string | number | undefined)[]];

export interface Listing<T> {
  readonly from: Relation<T>;
  /** Its rows are found by their source and then sorted, which spares every write an index. */
  readonly source?: string | undefined;
  /** The source has too many rows to sort, so they are picked out of the index that gives the order. */
  readonly isLarge?: boolean;
  readonly where: readonly Condition[];
  readonly orderBy: string;
}

export async function listDeadlines(
  database: Database,
  { source }: DeadlineFilter,
  page: PageRequest,
): Promise<Page<DeadlineRecord>> {
  const isLarge = source !== undefined && (await database.read((session) => isLargeSource(session, source)));
  const listing = { ...deadlineListing({ source }, page.after), isLarge };
  return database.read((session) => list(session, listing, page));
}

async function isLargeSource(session: Session, source: string, from: Relation<unknown> = DEADLINES): Promise<boolean> {
  const text = `SELECT FROM ${from.name} WHERE source = $1 OFFSET ${MAX_SORTED_DEADLINES} LIMIT 1`;
  return (await session.rows(text, [bytes(source)])).length > 0;
}

export function deadlineListing({ source }: DeadlineFilter, cursor: string | undefined): Listing<DeadlineRecord> {
  const after = cursor === undefined ? undefined : deadlineKeyAt(cursor);
  const where: Condition[] = [
    ["due_at_ms >= 0"],
    ["(due_at_ms, source, claim_id) > (?, ?, ?)", after?.fireAtMs, bytes(after?.source), bytes(after?.claimId)],
  ];
  return { from: DEADLINES, source, where, orderBy: "due_at_ms, source, claim_id" };
}

export async function listFires(database: Database, filter: FireFilter, page: PageRequest): Promise<Page<FireRecord>> {
  const { topic, source, jobId, state, fromId } = filter;
  const from = state === undefined ? FIRES : isUnfinished({ state }) ? LIVE_FIRES : FINISHED_FIRES;
  const where: Condition[] = [
    ["topic = ?", bytes(topic)],
    ["job_id = ?", bytes(jobId)],
    ["state = ?", state],
    ["id < ?", bytes(page.after)],
    [reaches(">=", "?::bytea"), bytes(fromId), bytes(fromId)],
  ];
  // A recovery reads every page of the failed fires, and must not sort a large source for each.
  const isLarge =
    state === "failed" &&
    source !== undefined &&
    (await database.read((session) => isLargeSource(session, source, from)));
  const listing = { from, source, isLarge, where, orderBy: "id DESC" };
  const [text, values] = selectFrom(listing, "record, last_id, fire_count", page.limit + 1);
  const isWhole = `coalesce(last_id < $${values.length + 1}, true)`;
  const packs = firstPacks(text, `$${values.length}`, isWhole);
  return database.read(async (session) => {
    const rows = await session.rows<[string | null]>(`SELECT ${RECORD_WITHIN_BUDGET} FROM ${packs} AS page`, [
      ...values,
      bytes(page.after),
    ]);
    const kept = withinBudget(rows);
    const fires = decodeRows(from, kept)
      .flatMap((pack) => pack.toReversed())
      .filter(({ id }) => (page.after === undefined || id < page.after) && id >= (fromId ?? ""));
    return { records: fires.slice(0, page.limit), more: fires.length > page.limit || kept.length < rows.length };
  });
}

export function listJobs(session: Session, filter: JobFilter, page: PageRequest): Promise<Page<JobRecord>> {
  return list(session, jobListing(filter, page.after), page);
}

export function jobListing({ idPrefix }: JobFilter, after: string | undefined): Listing<JobRecord> {
  const prefix = bytes(idPrefix);
  const where: Condition[] = [
    ["id >= ? AND id < ?", prefix, prefix && Buffer.concat([prefix, PAST_ANY_TEXT])],
    ["id > ?", bytes(after)],
  ];
  return { from: JOBS, where, orderBy: "id" };
}

export function listBatches(session: Session, jobId: string, page: PageRequest): Promise<Page<BatchRecord>> {
  const where: Condition[] = [
    ["job_id = ?", bytes(jobId)],
    ["id < ?", bytes(page.after)],
  ];
  return list(session, { from: BATCHES, where, orderBy: "id DESC" }, page);
}

export function listMarks(session: Session, scope: string, page: PageRequest): Promise<Page<Mark>> {
  const where: Condition[] = [
    ["scope = ?", bytes(scope)],
    ["name > ?", bytes(page.after)],
  ];
  return list(session, { from: MARKS, where, orderBy: "name" }, page);
}

export async function readByIds<T>(session: Session, from: Relation<T>, ids: readonly string[]): Promise<T[]> {
  const text = `SELECT record FROM ${from.name} WHERE id = ANY ($1::bytea[])`;
  return decodeRows(from, await session.rows<[string]>(text, [idArray(ids)]));
}

export async function readFires(session: Session, ids: readonly string[]): Promise<FireRecord[]> {
  const wanted = new Set(ids);
  const rows = await session.rows<[string]>(...selectPacks(FIRES.name, "record", wanted));
  return firesIn(decodeRows(FIRES, rows)).filter(({ id }) => wanted.has(id));
}

export async function readMarks(session: Session, keys: readonly MarkKey[]): Promise<Mark[]> {
  // OFFSET 0 keeps this one lookup for each key, where a join might walk all marks.
  const text = `SELECT record FROM (SELECT DISTINCT * FROM unnest($1::bytea[], $2::bytea[])) AS wanted (scope, name),
    LATERAL (SELECT record FROM marks WHERE (scope, name) = (wanted.scope, wanted.name) OFFSET 0) AS found`;
  const values = [idArray(keys.map(({ scope }) => scope)), idArray(keys.map(({ name }) => name))];
  return decodeRows(MARKS, await session.rows<[string]>(text, values));
}

export async function readHeld(
  session: Session,
  supposed: ReadonlyMap<string, readonly string[]>,
): Promise<Map<string, string[]>> {
  // Asked four times a second of up to 10,000 fires each, so each holder's come as one row.
  const text = `SELECT (SELECT string_agg(encode(id, 'escape') || ':' || fire_count, ' ') FROM live_fires WHERE holder = wanted)
    FROM unnest($1::bytea[]) AS wanted`;
  const rows = await session.rows<[string | null]>(text, [idArray([...supposed.keys()])]);
  return new Map(
    Array.from(supposed, ([holder, ids], index) => {
      const packs = rows[index]?.[0]?.split(" ").map((pack) => pack.split(":")) ?? [];
      const held = new Set(packs.flatMap(([firstId = "", count]) => idsFrom(firstId, Number(count))));
      return [holder, ids.filter((id) => held.has(id))];
    }),
  );
}

export async function readOldestUnfinished(session: Session, except: readonly string[]): Promise<number | undefined> {
  const rows = await (except.length === 0
    ? session.rows<[string]>("SELECT record FROM live_fires ORDER BY id LIMIT 1")
    : session.rows<[string]>(OLDEST_UNFINISHED_OUTSIDE, [idArray(except)]));
  return decodeRows(LIVE_FIRES, rows)[0]?.[0].firedAtMs;
}

export async function list<T>(session: Session, listing: Listing<T>, { limit }: PageRequest): Promise<Page<T>> {
  const [text, values] = selectFrom(listing, "record", limit + 1);
  const rows = await session.rows<[string | null]>(`SELECT ${RECORD_WITHIN_BUDGET} FROM (${text}) AS page`, values);
  const records = decodeRows(listing.from, withinBudget(rows).slice(0, limit));
  return { records, more: records.length < rows.length };
}

export function selectFrom<T>(listing: Listing<T>, columns: string, limit: number): [text: string, values: unknown[]] {
  const { from, source, isLarge, where, orderBy } = listing;
  const parameters = new Parameters();
  const conditions = where
    .filter((condition) => !condition.includes(undefined))
    .map(([text, ...rest]) => text.replaceAll("?", () => parameters.bind(rest.shift())));
  // OFFSET 0 keeps the planner from merging the subquery into the ordered scan.
  const fence = isLarge ? "" : "OFFSET 0";
  const rowsOf =
    source === undefined
      ? from.name
      : `(SELECT * FROM ${from.name} WHERE source = ${parameters.bind(bytes(source))} ${fence}) AS of_source`;
  const matching = conditions.join(" AND ") || "true";
  const text = `SELECT ${columns} FROM ${rowsOf} WHERE ${matching} ORDER BY ${orderBy} LIMIT ${parameters.bind(limit)}`;
  return [text, parameters.values];
}

function bytes(text: string | undefined): Buffer | undefined {
  return text === undefined ? undefined : Buffer.from(text);
}
