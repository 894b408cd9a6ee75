import { readInteger, readObject, required } from "./input-values.js";
import { type Instant, parseInstant } from "./instant.js";
import { missedRuns } from "./missed.js";
import { parseSchedule } from "./parse.js";
import type { Schedule, ScheduleInput } from "./schedule.js";
import { ScheduleError, show } from "./schedule-error.js";

const MAX_COUNT = 1000;

interface JobHistory {
  /** Counting starts after this. */
  lastRunAt?: Instant;
  /** Stands in for `lastRunAt` if the job never ran. Only an `at` schedule can do without both. */
  createdAt?: Instant;
  now: Instant;
  /** A disabled job misses nothing. Default: true. */
  enabled?: boolean;
}

/** The first fire strictly after `after`, if there is one before the year 10000. */
export function nextFire(schedule: Schedule | ScheduleInput, after: Instant): Date | undefined {
  const fireMs = parseSchedule(schedule).nextAfter(parseInstant(after, "after", "down"));
  return fireMs === undefined ? undefined : new Date(fireMs);
}

/** The next `count` fires (1 to 1,000), or fewer if the schedule ends. */
export function nextFires(schedule: Schedule | ScheduleInput, after: Instant, count: number): Date[] {
  const parsed = parseSchedule(schedule);
  let fireMs: number | undefined = parseInstant(after, "after", "down");
  const wanted = readInteger(count, "count", 1, MAX_COUNT);
  const fires: Date[] = [];
  while (fires.length < wanted) {
    fireMs = parsed.nextAfter(fireMs);
    if (fireMs === undefined) break;
    fires.push(new Date(fireMs));
  }
  return fires;
}

/** The exact number of fires after the last run, up to and including `now`, over at most 100 years. */
export function missedCount(schedule: Schedule | ScheduleInput, history: JobHistory): number {
  const parsed = parseSchedule(schedule);
  const members = readObject(history, "history", ["lastRunAt", "createdAt", "now", "enabled"]);
  const { lastRunAt, createdAt, now, enabled = true } = members;
  if (typeof enabled !== "boolean")
    throw new ScheduleError("enabled", `${show(enabled)} is not allowed; use true or false`);
  const instant = (value: unknown, field: string) => parseInstant(value as Instant, field, "down");
  return missedRuns(parsed, {
    lastRunAtMs: lastRunAt === undefined ? undefined : instant(lastRunAt, "lastRunAt"),
    createdAtMs: createdAt === undefined ? undefined : instant(createdAt, "createdAt"),
    nowMs: instant(required(now, "now", "new Date()"), "now"),
    enabled,
  }).count;
}

/** Whether `missedCount` is above zero. */
export function isOverdue(schedule: Schedule | ScheduleInput, history: JobHistory): boolean {
  return missedCount(schedule, history) > 0;
}
