// The counts behind the console's charts. A process tallies its commits in memory, by the second, and some seconds
// later adds those tallies to marks that all replicas share. The marks hold each tally three times over, by the second,
// the minute and the hour, so that any window is a read of a few dozen marks at most.
//
// The tallies of one write form a batch with a random id, and the write lists that id in the mark `ACTIVITY_LOG`. So a
// write whose outcome is in doubt can be repeated, and a reader knows which of its own batches the marks already hold.

import { randomBytes } from "node:crypto";
import { checkSpan } from "../../../core/limits.js";
import { ACTIVITY_LOG, activityKey, MarkSet } from "../marks.js";
import { type FireRecord, isDryRun, latenessMsOf, type Mark, type MarkKey } from "../records.js";
import type { Change } from "../store.js";
import type { Transactor } from "../transactor.js";
import { bucketStartMs, bucketStartsMs, bucketWidthMs, DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "./buckets.js";

const MAX_WINDOW_MS = 7 * DAY_MS;
/** How long a tally stays in memory alone: what a kill can lose, and how far other replicas lag. */
const WRITE_AFTER_MS = 10 * SECOND_MS;
const LOGGED_BATCHES = 100;

/**
 * A mark holds the tallies of one `markMs`, each of one `stepMs`. It is kept for longer than the longest window that it
 * serves, and then until a multiple of `sweepMs`, so that an idle store removes many in one write.
 */
const BY_SECOND = { stepMs: SECOND_MS, markMs: MINUTE_MS, keptMs: 31 * MINUTE_MS, sweepMs: HOUR_MS };
const BY_MINUTE = { stepMs: MINUTE_MS, markMs: HOUR_MS, keptMs: 31 * HOUR_MS, sweepMs: DAY_MS };
const BY_HOUR = { stepMs: HOUR_MS, markMs: DAY_MS, keptMs: MAX_WINDOW_MS + 3 * HOUR_MS, sweepMs: DAY_MS };
const RESOLUTIONS = [BY_HOUR, BY_MINUTE, BY_SECOND];

type Resolution = typeof BY_SECOND;

/** What happened to fires from `startMs` on. */
export interface Tally {
  readonly startMs: number;
  fired: number;
  done: number;
  failed: number;
  skipped: number;
  /** The fires that have a lateness. */
  timed: number;
  totalLatenessMs: number;
  maxLatenessMs: number;
}

export interface ActivityReport {
  readonly widthMs: number;
  readonly buckets: Tally[];
  /** When counting began on this store. */
  readonly sinceMs: number;
}

interface Batch {
  readonly id: string;
  readonly openedAtMs: number;
  readonly tallies: Tallies;
}

interface Log {
  readonly sinceMs: number;
  /** The latest batches that were written, by any replica. */
  readonly batchIds: readonly string[];
}

export class Activity {
  readonly #transactor: Transactor;
  readonly #startedAtMs: number;
  /** Takes the tallies of new commits. */
  #open: Batch | undefined;
  /** Is being written, or its write has failed. */
  #closed: Batch | undefined;

  constructor(transactor: Transactor) {
    this.#transactor = transactor;
    this.#startedAtMs = transactor.clock.nowMs();
  }

  /** For each commit. */
  count(fires: readonly Change<FireRecord>[]): void {
    if (fires.length === 0) return;
    const nowMs = this.#transactor.clock.nowMs();
    const tally = tallyOf(fires, nowMs);
    if (tally.fired + tally.done + tally.failed + tally.skipped === 0) return;
    this.#open ??= { id: randomBytes(6).toString("base64url"), openedAtMs: nowMs, tallies: new Tallies(SECOND_MS) };
    this.#open.tallies.add(tally);
  }

  get hasUnwritten(): boolean {
    return (this.#closed ?? this.#open) !== undefined;
  }

  get isWriteDue(): boolean {
    const oldest = this.#closed ?? this.#open;
    return oldest !== undefined && Math.abs(this.#transactor.clock.nowMs() - oldest.openedAtMs) >= WRITE_AFTER_MS;
  }

  /** Writes what has been counted so far. After a failure, it can be called again. */
  async write(): Promise<void> {
    for (const batch of this.#unwritten()) {
      if (batch === this.#open) [this.#closed, this.#open] = [batch, undefined];
      await this.#writeBatch(batch);
      if (batch === this.#closed) this.#closed = undefined;
    }
  }

  async read(nowMs: number, windowMs: number): Promise<ActivityReport> {
    checkSpan("window", windowMs, MINUTE_MS, MAX_WINDOW_MS);
    const widthMs = bucketWidthMs(windowMs);
    const resolution = RESOLUTIONS.find(({ stepMs }) => stepMs <= widthMs) as Resolution;
    const starts = bucketStartsMs(Math.max(nowMs - windowMs, 0), nowMs, widthMs);
    const keys = bucketStartsMs(starts[0] as number, nowMs, resolution.markMs).map((atMs) => keyOf(resolution, atMs));
    // Before the read, since a batch that is written meanwhile may be missing from the answer.
    const own = this.#unwritten();
    const marks = new MarkSet(await this.#transactor.store.readMarks([ACTIVITY_LOG, ...keys]));
    const { sinceMs, batchIds } = this.#logIn(marks);
    const totals = new Tallies(widthMs);
    for (const key of keys) totals.addAll(talliesIn(marks.get(key)));
    for (const { id, tallies } of own) if (!batchIds.includes(id)) totals.addAll(tallies.values());
    return { widthMs, sinceMs, buckets: starts.map((startMs) => totals.at(startMs)) };
  }

  #unwritten(): Batch[] {
    return [this.#closed, this.#open].filter((batch) => batch !== undefined);
  }

  #logIn(marks: MarkSet): Log {
    const mark = marks.get(ACTIVITY_LOG);
    const { sinceMs = this.#startedAtMs, batchIds = [] }: Partial<Log> = mark ? JSON.parse(mark.value) : {};
    return { sinceMs: Math.min(sinceMs, this.#startedAtMs), batchIds };
  }

  #writeBatch({ id, tallies }: Batch): Promise<void> {
    const parts = RESOLUTIONS.flatMap((resolution) => partsOf(tallies.values(), resolution));
    return this.#transactor.commit(async (transaction, changes) => {
      const marks = new MarkSet(await transaction.lockMarks([ACTIVITY_LOG, ...parts.map(({ key }) => key)]));
      const { sinceMs, batchIds } = this.#logIn(marks);
      if (batchIds.includes(id)) return;
      for (const { key, stepMs, added, expiresAtMs } of parts) {
        const before = marks.get(key);
        const sum = new Tallies(stepMs);
        sum.addAll(talliesIn(before));
        sum.addAll(added);
        changes.marks.push({ before, after: { ...key, value: JSON.stringify(sum.values().map(toRow)), expiresAtMs } });
      }
      const before = marks.get(ACTIVITY_LOG);
      const log: Log = { sinceMs, batchIds: [...batchIds, id].slice(-LOGGED_BATCHES) };
      const expiresAtMs = Math.max(before?.expiresAtMs ?? 0, ...parts.map((part) => part.expiresAtMs));
      changes.marks.push({ before, after: { ...ACTIVITY_LOG, value: JSON.stringify(log), expiresAtMs } });
    });
  }
}

/** Sums tallies into one for each step of time that has any. */
class Tallies {
  readonly #stepMs: number;
  readonly #byStart = new Map<number, Tally>();

  constructor(stepMs: number) {
    this.#stepMs = stepMs;
  }

  add(tally: Tally): void {
    const total = this.at(bucketStartMs(tally.startMs, this.#stepMs));
    this.#byStart.set(total.startMs, total);
    total.fired += tally.fired;
    total.done += tally.done;
    total.failed += tally.failed;
    total.skipped += tally.skipped;
    total.timed += tally.timed;
    total.totalLatenessMs += tally.totalLatenessMs;
    total.maxLatenessMs = Math.max(total.maxLatenessMs, tally.maxLatenessMs);
  }

  addAll(tallies: readonly Tally[]): void {
    for (const tally of tallies) this.add(tally);
  }

  at(startMs: number): Tally {
    return this.#byStart.get(startMs) ?? emptyTally(startMs);
  }

  values(): Tally[] {
    return [...this.#byStart.values()];
  }
}

function keyOf({ stepMs }: Resolution, startMs: number): MarkKey {
  return activityKey(stepMs, startMs);
}

/** The tallies by the mark that they go into. */
function partsOf(tallies: readonly Tally[], resolution: Resolution) {
  const { stepMs, markMs, keptMs, sweepMs } = resolution;
  const markStartMs = (tally: Tally) => bucketStartMs(tally.startMs, markMs);
  return Array.from(new Set(tallies.map(markStartMs)), (startMs) => ({
    key: keyOf(resolution, startMs),
    stepMs,
    added: tallies.filter((tally) => markStartMs(tally) === startMs),
    expiresAtMs: Math.ceil((startMs + markMs + keptMs) / sweepMs) * sweepMs,
  }));
}

/** A tally as it is stored. The order is part of the format. */
type Row = [number, number, number, number, number, number, number, number];

function toRow({ startMs, fired, done, failed, skipped, timed, totalLatenessMs, maxLatenessMs }: Tally): Row {
  return [startMs, fired, done, failed, skipped, timed, totalLatenessMs, maxLatenessMs];
}

function fromRow([startMs, fired, done, failed, skipped, timed, totalLatenessMs, maxLatenessMs]: Row): Tally {
  return { startMs, fired, done, failed, skipped, timed, totalLatenessMs, maxLatenessMs };
}

function talliesIn(mark: Mark | undefined): Tally[] {
  return mark ? (JSON.parse(mark.value) as Row[]).map(fromRow) : [];
}

function tallyOf(changes: readonly Change<FireRecord>[], nowMs: number): Tally {
  const tally = emptyTally(nowMs);
  for (const { before, after } of changes) {
    if (after === undefined || after.state === before?.state || isDryRun(after)) continue;
    if (after.state === "done") tally.done++;
    else if (after.state === "failed") tally.failed++;
    else if (after.state === "skipped") tally.skipped++;
    else if (before === undefined) {
      tally.fired++;
      const latenessMs = latenessMsOf(after);
      if (latenessMs === undefined) continue;
      tally.timed++;
      tally.totalLatenessMs += latenessMs;
      tally.maxLatenessMs = Math.max(tally.maxLatenessMs, latenessMs);
    }
  }
  return tally;
}

function emptyTally(startMs: number): Tally {
  return { startMs, fired: 0, done: 0, failed: 0, skipped: 0, timed: 0, totalLatenessMs: 0, maxLatenessMs: 0 };
}
