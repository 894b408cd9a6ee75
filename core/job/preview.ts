import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { instantMs, scheduleOf } from "../messages.js";
import { Calendar, formatDay } from "../schedule/calendar.js";
import { RolledInterval } from "../schedule/calendar-interval.js";
import { RolledReadings } from "../schedule/calendar-readings.js";
import { EverySchedule } from "../schedule/every-schedule.js";
import { DAY_MS, dayOf, weekdayOfDay } from "../schedule/gregorian.js";
import type { Schedule, ScheduleJson } from "../schedule/index.js";
import { parseStoredSchedule } from "../schedule/parse.js";
import { WEEKDAY_NAMES } from "../schedule/wall-rule.js";
import { WallSchedule } from "../schedule/wall-schedule.js";
import { instantReaching, offsetAt, Zone } from "../schedule/zone.js";
import { storedSchedule } from "./definition.js";
import { type JobPlan, type Limit, limitReached, occurrencesOf, type Timing } from "./occurrences.js";
import { planEdit, planNew, unplanned } from "./planning.js";

const MAX_LISTED_DAYS = 3;

export interface NextFires {
  /** Occurrences, before jitter. Those that are already due are listed as their first alone. */
  readonly instants: number[];
  /** Why no fire follows them: one of the job's limits, or that the schedule has no more. */
  readonly ending: Limit | "schedule" | undefined;
}

/** The first `count` fires of a job if it were put at `nowMs`, by the engine's rules. It would replace `stored`. */
export function nextFires(timing: Timing, stored: Job | undefined, nowMs: number, count: number): NextFires {
  const { job, candidateMs } = stored
    ? planEdit(planOf(stored, nowMs), timing, nowMs)
    : planNew(unplanned(timing, nowMs), nowMs);
  if (candidateMs === undefined) {
    const onlyMs = timing.schedule.at && storedSchedule(timing.schedule).nextAfter(-1);
    return { instants: [], ending: onlyMs !== undefined && onlyMs < (timing.startAtMs ?? 0) ? "start" : "schedule" };
  }
  const occurrences = occurrencesOf(job, candidateMs);
  const instants: number[] = [];
  for (let atMs: number | undefined = candidateMs; atMs !== undefined; ) {
    const ending = limitReached({ ...job, runCount: job.runCount + instants.length }, atMs);
    if (ending || instants.length === count) return { instants, ending };
    instants.push(atMs);
    atMs = occurrences.nextAfter(occurrences.between(atMs, nowMs).lastMs ?? atMs);
  }
  return { instants, ending: "schedule" };
}

/**
 * As much of a stored job's plan as its message tells. The message leaves out the next fire of a paused job, and what
 * the engine keeps for a clock that is set back.
 */
function planOf(stored: Job, nowMs: number): JobPlan {
  const timing = {
    schedule: scheduleOf(stored.schedule, "schedule", parseStoredSchedule).json,
    startAtMs: instantMs(stored.startAt, "up", "startAt"),
    endAtMs: instantMs(stored.endAt, "down", "endAt"),
    maxRuns: stored.maxRuns || undefined,
  };
  const createdAtMs = instantMs(stored.createdAt, "down", "createdAt") ?? nowMs;
  return {
    ...unplanned(timing, createdAtMs),
    nextFireAtMs: instantMs(stored.nextFireAt, "down", "nextFireAt"),
    lastOccurrenceMs: instantMs(stored.lastRunAt, "down", "lastRunAt"),
    runCount: Number(stored.runCount),
  };
}

/**
 * What the calendar did on the way to each of `instants`, which are the schedule's fires after `afterMs`: such as
 * `Skips Wed 2030-12-25` for the first fire after that day, or `Rolled from Sat 2030-08-31`.
 */
export function calendarNotes(
  json: ScheduleJson,
  afterMs: number,
  instants: readonly number[],
): (string | undefined)[] {
  const { calendar: calendarJson, ...plain } = json;
  if (!calendarJson) return instants.map(() => undefined);
  const calendar = Calendar.read(calendarJson);
  return instants.map((atMs, index) => {
    if (!calendar.rolls) {
      const days = skippedDays(storedSchedule(plain), calendar, instants[index - 1] ?? afterMs, atMs);
      return days.length === 0 ? undefined : `Skips ${listDays(days)}`;
    }
    const origins = originsOf(storedSchedule(json), atMs);
    const days = origins.filter((day) => calendar.isClosed(day));
    if (days.length === 0) return undefined;
    return `${days.length < origins.length ? "Also stands for" : "Rolled from"} ${listDays(days)}`;
  });
}

/** The closed days on which a schedule without its calendar would fire, between two instants of which the second is a fire. */
function skippedDays(plain: Schedule, calendar: Calendar, afterMs: number, fireMs: number): number[] {
  const { timezone } = plain.json;
  const schedule = plain instanceof EverySchedule ? plain.inPhase(fireMs) : plain;
  const days: number[] = [];
  for (let atMs = schedule.nextAfter(afterMs); atMs !== undefined && atMs < fireMs; ) {
    const day = dayOf(atMs + offsetAt(atMs, timezone));
    if (calendar.isClosed(day) && days.at(-1) !== day) days.push(day);
    atMs = schedule.nextAfter(Math.max(atMs, instantReaching((day + 1) * DAY_MS, timezone) - 1));
  }
  return days;
}

function originsOf(schedule: Schedule, atMs: number): number[] {
  if (schedule instanceof RolledInterval) return schedule.originsOf(atMs);
  if (!(schedule instanceof WallSchedule && schedule.readings instanceof RolledReadings)) return [];
  const { startMs, offsetMs, previousOffsetMs } = Zone.named(schedule.json.timezone).spanAt(atMs);
  // A fire at the end of a daylight-saving gap can be that of a time inside it.
  const fromMs = atMs + (atMs === startMs && schedule.fixedTime ? Math.min(offsetMs, previousOffsetMs) : offsetMs);
  const readingMs = schedule.readings.firstFrom(fromMs);
  return readingMs <= atMs + offsetMs ? schedule.readings.originsOf(readingMs) : [];
}

function listDays(days: readonly number[]): string {
  const name = (day = 0) => `${WEEKDAY_NAMES[weekdayOfDay(day)]?.slice(0, 3)} ${formatDay(day)}`;
  if (days.length > MAX_LISTED_DAYS) return `${days.length} closed days, ${name(days[0])} to ${name(days.at(-1))}`;
  return new Intl.ListFormat("en-GB").format(days.map(name));
}
