import { setImmediate as nextTurn } from "node:timers/promises";
import type { Session } from "../../../postgres/session.js";
import type {
  BatchRecord,
  ClaimKey,
  DeadlineKey,
  DeadlineRecord,
  FireRecord,
  JobRecord,
  Mark,
  MarkKey,
  Timer,
} from "../../engine/records.js";
import type {
  DeadlineSelection,
  FireSelection,
  Share,
  Taken,
  TakenAt,
  Transaction,
  UntouchedFires,
} from "../../engine/store.js";
import type { AdvisoryLocks } from "./advisory-locks.js";
import { idArray } from "./arrays.js";
import { takeDueAt } from "./due-keys.js";
import { FiredDeadlines } from "./fired.js";
import { readMarks } from "./listings.js";
import { lockFires } from "./lock-fires.js";
import type { LockedRow, LockedRows } from "./locked-rows.js";
import { firesIn } from "./packs.js";
import { RECORD_WITHIN_BUDGET, withinBudget } from "./read-limit.js";
import { BATCHES, DEADLINES, FINISHED_FIRES, JOBS, LIVE_FIRES, MARKS, type Table } from "./tables.js";
import { takeDue, takeFiresThrough, takeOfferable, takeThrough } from "./takes.js";
import { countDelivered, haveControls } from "./topics.js";
import { lockUntouchedFires } from "./untouched.js";

/** A large ApplyJobs locks ten times as many, and must not hold the event loop while it decodes them. */
const ROWS_PER_TURN = 1024;

/** The reads of a READ COMMITTED transaction: a statement sees all that was committed while the one before waited. */
export class PostgresTransaction implements Transaction {
  readonly #session: Session;
  readonly #locks: AdvisoryLocks;
  readonly #locked: LockedRows;
  readonly #fired: FiredDeadlines;

  constructor(session: Session, locks: AdvisoryLocks, locked: LockedRows, nowMs: number) {
    this.#session = session;
    this.#locks = locks;
    this.#locked = locked;
    this.#fired = new FiredDeadlines(session, nowMs);
  }

  async lockDeadlines(selections: readonly DeadlineSelection[]): Promise<DeadlineRecord[]> {
    return (await this.#lockSelected(selections, undefined, undefined)).records;
  }

  lockDeadlineSlice(
    selections: readonly DeadlineSelection[],
    limit: number,
    after?: ClaimKey,
  ): Promise<Taken<DeadlineRecord>> {
    return this.#lockSelected(selections, limit, after);
  }

  haveFired(keys: readonly DeadlineKey[]): Promise<boolean[]> {
    return this.#fired.have(keys);
  }

  lockFires(ids: readonly string[]): Promise<FireRecord[]> {
    return lockFires(this.#session, this.#locked, ids);
  }

  lockUntouchedFires(selections: readonly FireSelection[], limit: number): Promise<UntouchedFires> {
    return lockUntouchedFires(this.#session, this.#locked, selections, limit);
  }

  async lockUnfinishedFires(jobId: string): Promise<FireRecord[]> {
    // With `job_id =`, the planner could walk the primary key, through another job's backlog.
    const text = "SELECT record, ctid FROM live_fires WHERE job_id BETWEEN $1 AND $1 ORDER BY job_id, id FOR UPDATE";
    return firesIn(await this.#select(LIVE_FIRES, text, [Buffer.from(jobId)]));
  }

  /** A job's row is its lock. Only an id without one needs an advisory lock, and then a second look. */
  async lockJobs(ids: readonly string[]): Promise<JobRecord[]> {
    const jobs = await this.#lockByIds(JOBS, ids);
    const missing = without(ids, jobs);
    if (missing.length === 0) return jobs;
    const [, madeSince] = await Promise.all([
      this.#locks.lock(this.#session, "job", missing),
      this.#lockByIds(JOBS, missing),
    ]);
    return jobs.concat(madeSince);
  }

  lockBatches(ids: readonly string[]): Promise<BatchRecord[]> {
    return this.#lockByIds(BATCHES, ids);
  }

  lockBatchesOf(jobId: string): Promise<BatchRecord[]> {
    const text = "SELECT record, ctid FROM batches WHERE job_id BETWEEN $1 AND $1 ORDER BY job_id, id FOR UPDATE";
    return this.#select(BATCHES, text, [Buffer.from(jobId)]);
  }

  async lockMarks(keys: readonly MarkKey[]): Promise<Mark[]> {
    if (keys.length === 0) return [];
    return this.#select(
      MARKS,
      `SELECT record, ctid FROM (SELECT DISTINCT * FROM unnest($1::bytea[], $2::bytea[]) ORDER BY 1, 2) AS wanted (scope, name),
      LATERAL (SELECT record, ctid FROM marks WHERE (scope, name) = (wanted.scope, wanted.name) FOR UPDATE) AS locked`,
      [idArray(keys.map(({ scope }) => scope)), idArray(keys.map(({ name }) => name))],
    );
  }

  async lockTopicControls(): Promise<void> {
    await this.#session.rows(`SELECT pg_advisory_xact_lock(${this.#locks.topicControls})`);
  }

  async shareTopicControls(): Promise<boolean> {
    // Two statements, since the second must see what was committed while the first waited.
    const sharing = this.#session.rows(`SELECT pg_advisory_xact_lock_shared(${this.#locks.topicControls})`);
    return (await Promise.all([sharing, haveControls(this.#session)]))[1];
  }

  readMarks(keys: readonly MarkKey[]): Promise<Mark[]> {
    return readMarks(this.#session, keys);
  }

  countDelivered(topics: readonly string[]): Promise<Map<string, number>> {
    return countDelivered(this.#session, topics);
  }

  takeDue(nowMs: number, limit: number): Promise<Taken<Timer>> {
    return takeDue(this.#session, this.#locked, nowMs, limit);
  }

  takeDueAt(keys: readonly string[]): Promise<TakenAt> {
    return takeDueAt(this.#session, this.#locked, keys);
  }

  takeOfferable(shares: readonly Share[]): Promise<Taken<FireRecord>[]> {
    return takeOfferable(this.#session, this.#locked, shares);
  }

  takeWoken(nowMs: number, limit: number): Promise<Taken<FireRecord>> {
    return takeFiresThrough(this.#session, this.#locked, LIVE_FIRES, "wake_at_ms", nowMs, limit);
  }

  takeFinished(throughMs: number, limit: number): Promise<Taken<FireRecord>> {
    return takeFiresThrough(this.#session, this.#locked, FINISHED_FIRES, "finished_at_ms", throughMs, limit);
  }

  takeFailed(throughMs: number, limit: number): Promise<Taken<FireRecord>> {
    return takeFiresThrough(this.#session, this.#locked, FINISHED_FIRES, "failed_at_ms", throughMs, limit);
  }

  takeExpiredMarks(nowMs: number, limit: number): Promise<Taken<Mark>> {
    return takeThrough(this.#session, this.#locked, MARKS, "expires_at_ms", nowMs, limit);
  }

  /** A tick locks no source, only rows. Waiting for those here lets `haveFired` see the fires that it made. */
  async #lockSelected(
    selections: readonly DeadlineSelection[],
    limit: number | undefined,
    after: ClaimKey | undefined,
  ): Promise<Taken<DeadlineRecord>> {
    if (selections.length === 0) return { records: [], more: false };
    const sources = selections.map(({ source }) => source);
    const wholeSources = selections.filter(({ claimIds }) => !claimIds).map(({ source }) => source);
    const [, { records, more }, ofClaims] = await Promise.all([
      this.#locks.lock(this.#session, "source", sources),
      this.#lockWholeSources(wholeSources, limit, after),
      this.#lockClaims(selections),
      this.#fired.survey(sources),
    ]);
    return { records: ofClaims.concat(records), more };
  }

  async #lockWholeSources(
    sources: readonly string[],
    limit: number | undefined,
    after: ClaimKey = { source: "", claimId: "" },
  ): Promise<Taken<DeadlineRecord>> {
    if (sources.length === 0) return { records: [], more: false };
    const ordered =
      sources.length > 1
        ? sources
            .map((source) => Buffer.from(source))
            .sort(Buffer.compare)
            .map(String)
        : sources;
    // The join is a nested loop, which keeps the order of the sources and locks no rows beyond the limit.
    const rows = await this.#session.rows<[string | null, string]>(
      `SELECT ${limit === undefined ? "record" : RECORD_WITHIN_BUDGET}, ctid FROM (
        SELECT record, ctid FROM unnest($1::bytea[]) AS wanted (source), LATERAL (
          SELECT record, ctid FROM deadlines
          WHERE source = wanted.source AND claim_id > CASE WHEN wanted.source = $3 THEN $4::bytea ELSE '' END
          ORDER BY claim_id LIMIT $2 FOR UPDATE
        ) AS locked WHERE wanted.source >= $3::bytea LIMIT $2
      ) AS slice`,
      [idArray(ordered), limit === undefined ? null : limit + 1, Buffer.from(after.source), Buffer.from(after.claimId)],
    );
    const kept = withinBudget(rows).slice(0, limit);
    return { records: this.#locked.decode(DEADLINES, kept), more: kept.length < rows.length };
  }

  async #lockClaims(selections: readonly DeadlineSelection[]): Promise<DeadlineRecord[]> {
    const [sources, claims]: [string[], string[]] = [[], []];
    for (const { source, claimIds = [] } of selections) {
      for (const claimId of claimIds) {
        sources.push(source);
        claims.push(claimId);
      }
    }
    if (claims.length === 0) return [];
    // One look at a new source spares one for each claim. IS TRUE keeps that a filter, where a join might come last.
    return this.#select(
      DEADLINES,
      `SELECT record, ctid FROM unnest($1::bytea[], $2::bytea[]) AS wanted (source, claim_id),
      LATERAL (
        SELECT record, ctid FROM deadlines WHERE (source, claim_id) = (wanted.source, wanted.claim_id) FOR UPDATE
      ) AS locked
      WHERE (wanted.source IN (
        SELECT named FROM unnest($3::bytea[]) AS named, LATERAL (SELECT FROM deadlines WHERE source = named LIMIT 1) AS one
      )) IS TRUE`,
      [idArray(sources), idArray(claims), idArray(selections.map(({ source }) => source))],
    );
  }

  async #lockByIds<T>(table: Table<T>, ids: readonly string[]): Promise<T[]> {
    if (ids.length === 0) return [];
    const text = `SELECT record, ctid FROM ${table.name} WHERE id = ANY ($1::bytea[]) ORDER BY id FOR UPDATE`;
    return this.#select(table, text, [idArray(ids)]);
  }

  async #select<T>(table: Table<T>, text: string, values: unknown[]): Promise<T[]> {
    const rows = await this.#session.rows<LockedRow>(text, values);
    const records: T[] = [];
    for (let start = 0; start < rows.length; start += ROWS_PER_TURN) {
      if (start > 0) await nextTurn();
      records.push(...this.#locked.decode(table, rows.slice(start, start + ROWS_PER_TURN)));
    }
    return records;
  }
}

function without(ids: readonly string[], records: readonly { id: string }[]): string[] {
  const found = new Set(records.map(({ id }) => id));
  return ids.filter((id) => !found.has(id));
}
