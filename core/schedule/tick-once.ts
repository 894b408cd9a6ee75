import { type Instant, parseInstant } from "./instant.js";
import { parseSchedule } from "./parse.js";
import type { Schedule, ScheduleInput } from "./schedule.js";
import { ScheduleError, show } from "./schedule-error.js";
import { unknownKeyProblem } from "./unknown-key.js";

const DEFAULT_MAX_BATCH = 100;
const OPTIONS = ["loadDue", "enqueueFire", "persistNextFire", "maxBatch", "logError"];

/** What `tickOnce` reads of a host's row. The hooks get the row back with all its other members. */
export interface ScheduledRow {
  readonly id: string | number | bigint;
  readonly schedule: Schedule | ScheduleInput;
  /** Null once the schedule has ended. */
  readonly nextFireAt: Instant | null;
}

/** Each hook may return a promise, which is awaited. */
export interface TickOptions<Row extends ScheduledRow> {
  /** The rows whose `nextFireAt` is at or before `now`, oldest first, up to `maxBatch`. */
  loadDue(now: Date, maxBatch: number): Iterable<Row> | PromiseLike<Iterable<Row>>;
  /** `scheduledAt` is the row's `nextFireAt`, and `missedCount` the later occurrences that this fire stands for too. */
  enqueueFire(row: Row, fire: { scheduledAt: Date; missedCount: number }): unknown;
  /** Stores the row's new `nextFireAt`: null if its schedule has ended. */
  persistNextFire(row: Row, nextFireAt: Date | null): unknown;
  /** The most rows to handle. Default: 100. */
  maxBatch?: number;
  /** Hears why a row was skipped. Default: `console.error`. */
  logError?(error: unknown, row: Row): unknown;
}

/** Fires the due rows of a host's own table, once each. It enqueues before it persists, so a crash loses no fire. */
export async function tickOnce<Row extends ScheduledRow>(
  now: Instant,
  options: TickOptions<Row>,
): Promise<{ firedIds: Row["id"][]; skippedIds: Row["id"][] }> {
  const nowMs = parseInstant(now, "now", "down");
  const maxBatch = checkOptions(options);
  const firedIds: Row["id"][] = [];
  const skippedIds: Row["id"][] = [];

  async function skip(row: Row, error: unknown): Promise<void> {
    skippedIds.push(row.id);
    try {
      if (options.logError) await options.logError(error, row);
      else console.error("tickOnce skipped row %s:", show(row.id), error);
    } catch {
      // The row is in skippedIds, and a broken log must not stop the others.
    }
  }

  // Keyed by id, so that a row which a join repeats fires once.
  const due = new Map<Row["id"], { row: Row; dueAtMs: number }>();
  for (const row of rowsOf(await options.loadDue(new Date(nowMs), maxBatch))) {
    try {
      if (row.nextFireAt === null) continue;
      if (row.id == null) throw new ScheduleError("id", "is missing; give each row one");
      const dueAtMs = parseInstant(row.nextFireAt, "nextFireAt", "up");
      if (dueAtMs <= nowMs) due.set(row.id, { row, dueAtMs });
    } catch (error) {
      await skip(row, error);
    }
  }

  for (const { row, dueAtMs } of [...due.values()].sort((a, b) => a.dueAtMs - b.dueAtMs).slice(0, maxBatch)) {
    try {
      const schedule = parseSchedule(row.schedule);
      const { count, lastMs = dueAtMs } = schedule.between(dueAtMs, nowMs);
      // Going on from the last occurrence rather than from now keeps the phase of an interval without an anchor.
      const nextMs = schedule.nextAfter(lastMs);
      await options.enqueueFire(row, { scheduledAt: new Date(dueAtMs), missedCount: count });
      await options.persistNextFire(row, nextMs === undefined ? null : new Date(nextMs));
      firedIds.push(row.id);
    } catch (error) {
      await skip(row, error);
    }
  }
  return { firedIds, skippedIds };
}

/** Returns `maxBatch`. */
function checkOptions<Row extends ScheduledRow>(options: TickOptions<Row>): number {
  for (const hook of ["loadDue", "enqueueFire", "persistNextFire"] as const) {
    if (typeof options?.[hook] !== "function") {
      throw new ScheduleError(hook, `${show(options?.[hook])} is not a function; pass one`);
    }
  }
  // An instance of a class has members of its own beside the hooks.
  const unknown = options.constructor === Object && Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown) throw new ScheduleError("options", unknownKeyProblem(unknown, OPTIONS));
  const { maxBatch = DEFAULT_MAX_BATCH } = options;
  if (Number.isSafeInteger(maxBatch) && maxBatch >= 1) return maxBatch;
  throw new ScheduleError("maxBatch", `${show(maxBatch)} is not allowed; use a whole number, 1 or more`);
}

function rowsOf<Row>(loaded: Iterable<Row>): Iterable<Row> {
  if (typeof loaded?.[Symbol.iterator] === "function") return loaded;
  throw new ScheduleError("loadDue", `returned ${show(loaded)}; return an array of rows`);
}
