import { Calendar } from "./calendar.js";
import { RolledInterval, SkippedInterval } from "./calendar-interval.js";
import { RolledReadings, SkippedReadings } from "./calendar-readings.js";
import { EverySchedule } from "./every-schedule.js";
import { DAY_MS } from "./gregorian.js";
import { MIN_INSTANT_MS } from "./instant.js";
import type { Schedule, ScheduleJson } from "./schedule.js";
import { ScheduleError } from "./schedule-error.js";
import { WallSchedule } from "./wall-schedule.js";

/** A rule's days can differ in their times, so those that roll together are compared time by time. */
const MAX_ROLLED_RULE_TIMES = 24;

/** Puts a schedule under a calendar, or throws a `ScheduleError` if the two make no sense together. */
export function withCalendar(base: Schedule, input: unknown, mustFire: boolean): Schedule {
  const calendar = Calendar.read(input);
  if (calendar.closesNothing) return base;
  const json = { ...base.json, calendar: calendar.json };
  if (base instanceof WallSchedule) return wallWithCalendar(json, base, calendar, mustFire);
  if (base instanceof EverySchedule) return intervalWithCalendar(json, base, calendar, mustFire);
  throw new ScheduleError("calendar", "does not go with at, which fires once; pick an open day and leave it out");
}

function wallWithCalendar(json: ScheduleJson, base: WallSchedule, calendar: Calendar, mustFire: boolean): Schedule {
  if (!calendar.rolls) {
    const readings = new SkippedReadings(base.readings, calendar);
    if (mustFire && readings.firstFrom(MIN_INSTANT_MS - DAY_MS) === Infinity) throw leavesNoFire();
    return new WallSchedule(json, readings, base.fixedTime);
  }
  if (json.rrule && mostTimesADay(json.rrule.text) > MAX_ROLLED_RULE_TIMES) {
    throw new ScheduleError(
      "calendar.roll",
      `cannot move a rule that may fire more than ${MAX_ROLLED_RULE_TIMES} times a day; use skip, or write it as cron`,
    );
  }
  return new WallSchedule(json, new RolledReadings(base.readings, calendar, !json.rrule), base.fixedTime);
}

function intervalWithCalendar(
  json: ScheduleJson,
  base: EverySchedule,
  calendar: Calendar,
  mustFire: boolean,
): Schedule {
  if (calendar.rolls && base.intervalMs < DAY_MS) {
    throw new ScheduleError(
      "calendar.roll",
      "cannot move an interval that is shorter than a day, since the open day has fires of its own; use skip",
    );
  }
  if (json.every?.anchor === undefined && (calendar.rolls || base.intervalMs > DAY_MS)) {
    throw new ScheduleError(
      "every.anchor",
      "is missing, and a calendar needs it to roll, or for an interval of over a day; give the time of any one fire",
    );
  }
  if (calendar.rolls) return new RolledInterval(json, base, calendar);
  const schedule = new SkippedInterval(json, base, calendar);
  // An interval of up to a day falls on every open day sooner or later.
  if (mustFire && base.intervalMs > DAY_MS && schedule.nextAfter(MIN_INSTANT_MS - 1) === undefined)
    throw leavesNoFire();
  return schedule;
}

function leavesNoFire(): ScheduleError {
  return new ScheduleError("calendar", "closes every day on which the schedule would fire; open one, or set a roll");
}

/** An upper bound, from the text of a rule in canonical form. */
function mostTimesADay(text: string): number {
  let total = 0;
  for (const [rule] of text.matchAll(/^RRULE.*/gim)) {
    const frequency = /FREQ=(\w+)/i.exec(rule)?.[1]?.toUpperCase() ?? "";
    // The frequency's own unit and the larger ones take every value, unless a list narrows them.
    const freeUnits = ["HOURLY", "MINUTELY", "SECONDLY"].indexOf(frequency) + 1;
    total += [/BYHOUR=([^;]+)/i, /BYMINUTE=([^;]+)/i, /BYSECOND=([^;]+)/i]
      .map((list, unit) => list.exec(rule)?.[1]?.split(",").length ?? (unit >= freeUnits ? 1 : unit === 0 ? 24 : 60))
      .reduce((product, values) => product * values);
  }
  return total;
}
