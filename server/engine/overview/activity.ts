import { checkSpan } from "../../../core/limits.js";
import { type FireRecord, isDryRun, latenessMsOf } from "../records.js";
import type { Change } from "../store.js";
import type { Transactor } from "../transactor.js";
import { bucketStartMs, bucketStartsMs, bucketWidthMs, DAY_MS, MINUTE_MS, SECOND_MS } from "./buckets.js";

const MAX_WINDOW_MS = 7 * DAY_MS;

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

/** Counts what this process does to fires, in a fixed amount of memory. */
export class Activity {
  readonly sinceMs: number;
  // Each keeps more than the longest window that it serves, whose first bucket starts earlier.
  readonly #seconds = new TallyRing(SECOND_MS, 31 * MINUTE_MS);
  readonly #minutes = new TallyRing(MINUTE_MS, MAX_WINDOW_MS + DAY_MS);

  constructor(transactor: Transactor) {
    this.sinceMs = transactor.clock.nowMs();
    transactor.onCommit(({ fires }) => {
      if (fires.length === 0) return;
      const tally = tallyOf(fires, transactor.clock.nowMs());
      this.#seconds.add(tally);
      this.#minutes.add(tally);
    });
  }

  read(nowMs: number, windowMs: number): { widthMs: number; buckets: Tally[] } {
    checkSpan("window", windowMs, MINUTE_MS, MAX_WINDOW_MS);
    const widthMs = bucketWidthMs(windowMs);
    const ring = widthMs < MINUTE_MS ? this.#seconds : this.#minutes;
    const starts = bucketStartsMs(Math.max(nowMs - windowMs, 0), nowMs, widthMs);
    return { widthMs, buckets: starts.map((startMs) => ring.sum(startMs, widthMs)) };
  }
}

/** A tally for each step of the recent past. A new one takes the place of the one a lap before. */
class TallyRing {
  readonly #stepMs: number;
  readonly #keptMs: number;
  readonly #tallies = new Map<number, Tally>();

  constructor(stepMs: number, keptMs: number) {
    this.#stepMs = stepMs;
    this.#keptMs = keptMs;
  }

  add(tally: Tally): void {
    const startMs = bucketStartMs(tally.startMs, this.#stepMs);
    const total = this.#at(startMs) ?? emptyTally(startMs);
    this.#tallies.set(startMs % this.#keptMs, total);
    addTo(total, tally);
  }

  sum(startMs: number, widthMs: number): Tally {
    const total = emptyTally(startMs);
    for (let atMs = startMs; atMs < startMs + widthMs; atMs += this.#stepMs) {
      const tally = this.#at(atMs);
      if (tally) addTo(total, tally);
    }
    return total;
  }

  #at(startMs: number): Tally | undefined {
    const tally = this.#tallies.get(startMs % this.#keptMs);
    return tally?.startMs === startMs ? tally : undefined;
  }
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

function addTo(total: Tally, tally: Tally): void {
  total.fired += tally.fired;
  total.done += tally.done;
  total.failed += tally.failed;
  total.skipped += tally.skipped;
  total.timed += tally.timed;
  total.totalLatenessMs += tally.totalLatenessMs;
  total.maxLatenessMs = Math.max(total.maxLatenessMs, tally.maxLatenessMs);
}
