import { DAY_MS } from "./gregorian.js";
import { formatInstant } from "./instant.js";
import type { Schedule } from "./schedule.js";
import { ScheduleError } from "./schedule-error.js";

/** The longest that 100 calendar years can be. */
const MAX_SPAN_MS = 36_525 * DAY_MS;

export interface RunHistory {
  lastRunAtMs?: number;
  createdAtMs?: number;
  nowMs: number;
  /** Default: true. */
  enabled?: boolean;
}

export interface MissedRuns {
  count: number;
  lastMissedAtMs: number | undefined;
  nextFireAtMs: number | undefined;
}

/** The occurrences in (origin, now], where the origin is the last run, else the creation. */
export function missedRuns(schedule: Schedule, history: RunHistory): MissedRuns {
  const originMs = schedule.json.at ? oneShotOrigin(history) : recurringOrigin(history);
  if (history.enabled === false) return { count: 0, lastMissedAtMs: undefined, nextFireAtMs: undefined };
  const { count, lastMs } = schedule.between(originMs, history.nowMs);
  // Going on from the last occurrence rather than from now keeps the phase of an interval without an anchor.
  return { count, lastMissedAtMs: lastMs, nextFireAtMs: schedule.nextAfter(lastMs ?? originMs) };
}

/** A one-shot that never ran is owed even if its time had passed when it was created; one that ran is owed nothing. */
function oneShotOrigin({ lastRunAtMs, nowMs }: RunHistory): number {
  return lastRunAtMs === undefined ? -Infinity : Math.max(lastRunAtMs, nowMs);
}

function recurringOrigin({ lastRunAtMs, createdAtMs, nowMs }: RunHistory): number {
  const originMs = lastRunAtMs ?? createdAtMs;
  if (originMs === undefined) {
    throw new ScheduleError("lastRunAt", "is missing, and so is createdAt; give one of them to count from");
  }
  if (nowMs - originMs > MAX_SPAN_MS) {
    throw new ScheduleError(
      lastRunAtMs === undefined ? "createdAt" : "lastRunAt",
      `${formatInstant(originMs)} is more than the limit of 100 years before ${formatInstant(nowMs)}; count a shorter span`,
    );
  }
  return originMs;
}
