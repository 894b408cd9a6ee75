import { checkSpan, MAX_DELAY_MS } from "../../../core/limits.js";
import { dueAtMsOf } from "../records.js";
import type { DueCounts } from "../store.js";
import type { Transactor } from "../transactor.js";
import { bucketStartMs, bucketStartsMs, bucketWidthMs, MAX_BUCKETS, MINUTE_MS } from "./buckets.js";
import type { Census } from "./census.js";

const MAX_COUNTED_TIMERS = 250_000;
/** A smaller count is made afresh for each caller. */
const MIN_REUSED_TIMERS = 2000;
/** A count is reused for far longer than it takes, so that counting is a small share of the server's time. */
const REUSE_MS_PER_TIMER = 0.1;

export interface TimelineReport {
  readonly widthMs: number;
  readonly buckets: { readonly startMs: number; readonly deadlines: number; readonly jobs: number }[];
  readonly countedAtMs: number;
  readonly incompleteFromMs: number | undefined;
}

interface Count {
  readonly atMs: number;
  /** On the monotonic clock, since a manual one may stand still while deadlines are armed. */
  readonly atElapsedMs: number;
  readonly counts: Promise<DueCounts>;
  reuseMs: number;
}

/** Counts the deadlines and jobs that come due, by time. */
export class Timeline {
  readonly #transactor: Transactor;
  /** By bucket width, of which there are few. */
  readonly #latest = new Map<number, Count>();

  constructor(transactor: Transactor) {
    this.#transactor = transactor;
  }

  /** With a census, counts only its timers. */
  async read(horizonMs: number, census?: Census): Promise<TimelineReport> {
    checkSpan("horizon", horizonMs, MINUTE_MS, MAX_DELAY_MS);
    const widthMs = bucketWidthMs(horizonMs);
    const { atMs, counts } = census
      ? this.#countIn(census, widthMs)
      : (this.#recentCount(widthMs) ?? this.#count(widthMs));
    const { deadlines, jobs, stoppedAtMs = Number.POSITIVE_INFINITY } = await counts;
    const starts = bucketStartsMs(atMs, atMs + horizonMs, widthMs);
    return {
      widthMs,
      buckets: starts.map((startMs, at) => ({ startMs, deadlines: deadlines[at] ?? 0, jobs: jobs[at] ?? 0 })),
      countedAtMs: atMs,
      incompleteFromMs: stoppedAtMs < (starts.at(-1) as number) + widthMs ? stoppedAtMs : undefined,
    };
  }

  #countIn({ upcoming, stoppedAtMs }: Census, widthMs: number): { atMs: number; counts: DueCounts } {
    const atMs = this.#transactor.clock.nowMs();
    const startOf = (dueAtMs: number) => bucketStartMs(Math.max(dueAtMs, atMs), widthMs);
    const [deadlines, jobs]: [number[], number[]] = [[], []];
    for (const timer of upcoming) {
      const at = (startOf(dueAtMsOf(timer) as number) - startOf(atMs)) / widthMs;
      const counts = timer.kind === "job" ? jobs : deadlines;
      if (at < MAX_BUCKETS) counts[at] = (counts[at] ?? 0) + 1;
    }
    // The exact time may be that of another topic's deadline.
    return {
      atMs,
      counts: { deadlines, jobs, stoppedAtMs: stoppedAtMs === undefined ? undefined : startOf(stoppedAtMs) },
    };
  }

  #recentCount(widthMs: number): Count | undefined {
    const count = this.#latest.get(widthMs);
    if (!count) return undefined;
    const ageMs = Math.max(this.#transactor.clock.nowMs() - count.atMs, performance.now() - count.atElapsedMs);
    return ageMs < count.reuseMs ? count : undefined;
  }

  #count(widthMs: number): Count {
    const atMs = this.#transactor.clock.nowMs();
    const buckets = { startMs: bucketStartMs(atMs, widthMs), widthMs, count: MAX_BUCKETS };
    const counts = this.#transactor.store.countDue(buckets, MAX_COUNTED_TIMERS);
    // Those who ask while it is under way share it.
    const count: Count = { atMs, atElapsedMs: performance.now(), counts, reuseMs: Number.POSITIVE_INFINITY };
    this.#latest.set(widthMs, count);
    counts.then(
      ({ deadlines, jobs }) => {
        const timers = [...deadlines, ...jobs].reduce((total, inBucket) => total + inBucket);
        count.reuseMs = timers < MIN_REUSED_TIMERS ? 0 : timers * REUSE_MS_PER_TIMER;
      },
      () => this.#latest.delete(widthMs),
    );
    return count;
  }
}
