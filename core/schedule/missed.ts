import type { EverySchedule } from "./every-schedule.js";
import { DAY_MS } from "./gregorian.js";
import { formatInstant } from "./instant.js";
import type { Occurrences, Schedule } from "./schedule.js";
import { ScheduleError } from "./schedule-error.js";

/** The longest that 100 calendar years can be. */
const MAX_SPAN_MS = 36_525 * DAY_MS;
const STEP_MS = 365 * DAY_MS;
const NOTHING_MISSED: MissedRuns = { count: 0, lastMissedAtMs: undefined, nextFireAtMs: undefined };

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
  const originMs = originOf(schedule, history);
  if (history.enabled === false) return NOTHING_MISSED;
  return withNextFire(schedule, originMs, schedule.between(originMs, history.nowMs));
}

/** `missedRuns` in short steps, for a caller that has other things to do in between. */
export function* missedRunsInSteps(schedule: Schedule, history: RunHistory): Generator<void, MissedRuns, void> {
  const originMs = originOf(schedule, history);
  if (history.enabled === false) return NOTHING_MISSED;
  return withNextFire(schedule, originMs, yield* countInSteps(schedule, originMs, history.nowMs));
}

/** `schedule.between`, a year at a time. */
export function* countInSteps(
  schedule: Schedule,
  afterMs: number,
  throughMs: number,
): Generator<void, Occurrences, void> {
  if (schedule.json.at) return schedule.between(afterMs, throughMs);
  // An interval without an anchor would otherwise start anew with each year.
  const phased = (schedule as Partial<EverySchedule>).inPhase?.(afterMs) ?? schedule;
  const total: Occurrences = { count: 0, lastMs: undefined };
  for (let fromMs = afterMs; fromMs < throughMs; fromMs += STEP_MS) {
    yield;
    const { count, lastMs } = phased.between(fromMs, Math.min(fromMs + STEP_MS, throughMs));
    total.count += count;
    total.lastMs = lastMs ?? total.lastMs;
  }
  return total;
}

function withNextFire(schedule: Schedule, originMs: number, { count, lastMs }: Occurrences): MissedRuns {
  // Going on from the last occurrence rather than from now keeps the phase of an interval without an anchor.
  return { count, lastMissedAtMs: lastMs, nextFireAtMs: schedule.nextAfter(lastMs ?? originMs) };
}

function originOf(schedule: Schedule, history: RunHistory): number {
  return schedule.json.at ? oneShotOrigin(history) : recurringOrigin(history);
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
