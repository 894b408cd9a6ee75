import { AtSchedule } from "./at-schedule.js";
import { type Cron, parseCron } from "./cron.js";
import { parseDuration } from "./duration.js";
import { EverySchedule } from "./every-schedule.js";
import {
  ROOT,
  readDayRule,
  readDaysOfMonth,
  readDaysOfWeek,
  readDialect,
  readObject,
  readTimes,
  required,
} from "./input-values.js";
import { formatInstant, type Instant, parseInstant } from "./instant.js";
import { parseRecurrence } from "./rrule/recurrence.js";
import type { Schedule, ScheduleInput, ScheduleJson, TimeOfDay } from "./schedule.js";
import { ScheduleError, show } from "./schedule-error.js";
import { WallMatcher } from "./wall-matcher.js";
import { ALL_MONTHS, ALL_WEEKDAYS, type WallRule } from "./wall-rule.js";
import { WallSchedule } from "./wall-schedule.js";
import { withCalendar } from "./with-calendar.js";
import { findZone, readZoneName } from "./zone-data.js";

const READERS = {
  cron: readCron,
  at: readAt,
  every: readEvery,
  daily: readDaily,
  weekly: readWeekly,
  monthly: readMonthly,
  rrule: readRrule,
};
const KINDS = Object.keys(READERS) as (keyof typeof READERS)[];

/** Checks and compiles a schedule, or throws a `ScheduleError`. One that is parsed already is returned as it is. */
export function parseSchedule(input: Schedule | ScheduleInput): Schedule {
  return isParsed(input) ? input : compile(input, true);
}

/** For a schedule that was accepted once. It must still open if newer zone rules leave it without a fire. */
export function parseStoredSchedule(input: ScheduleInput): Schedule {
  return compile(input, false);
}

function compile(input: ScheduleInput, mustFire: boolean): Schedule {
  const members = readObject(typeof input === "string" ? readText(input) : input, ROOT, [
    "timezone",
    ...KINDS,
    "calendar",
  ]);
  const given = KINDS.filter((kind) => kind in members);
  const [kind] = given;
  if (kind === undefined) throw new ScheduleError(ROOT, `has no kind; set one of ${KINDS.join(", ")}`);
  if (given.length > 1) throw new ScheduleError(ROOT, `has more than one kind (${given.join(", ")}); keep one`);
  const isZoneGiven = typeof members.timezone === "string" && members.timezone.trim() !== "";
  const schedule = READERS[kind](members[kind], readZoneName(members.timezone), isZoneGiven, mustFire);
  return members.calendar === undefined ? schedule : withCalendar(schedule, members.calendar, mustFire);
}

/** The rule of a schedule that is not `at`, `every` or `rrule`. */
export function wallRuleOf({ cron, daily, weekly, monthly }: ScheduleJson): WallRule {
  if (cron) return (parseCron(cron.expression, cron.dialect, cron.dayRule).meaning as Cron).rule;
  const times = (daily ?? weekly ?? monthly)?.times ?? [];
  return {
    minutesOfDay: times.map(({ hour, minute }) => hour * 60 + minute),
    months: ALL_MONTHS,
    daysOfMonth: monthly?.daysOfMonth ?? [],
    daysOfWeek: daily ? ALL_WEEKDAYS : (weekly?.daysOfWeek ?? []),
    fixedTime: true,
  };
}

function isParsed(input: unknown): input is Schedule {
  return typeof (input as Partial<Schedule> | undefined)?.nextAfter === "function";
}

function readText(text: string): unknown {
  const trimmed = text.trim();
  if (!trimmed.startsWith("{")) return { cron: { expression: text } };
  try {
    return JSON.parse(trimmed);
  } catch {
    throw new ScheduleError(ROOT, `${show(text)} is not valid JSON; write it like {"every": {"interval": "5m"}}`);
  }
}

function readCron(value: unknown, givenZone: string, isZoneGiven: boolean): Schedule {
  const members = readObject(value, "cron", ["expression", "dayRule", "dialect"]);
  const { expression: written = "" } = members;
  if (typeof written !== "string") {
    throw new ScheduleError("cron.expression", `${show(written)} is not text; write it like "0 9 * * MON-FRI"`);
  }
  const dayRule = readDayRule(members.dayRule);
  const dialect = readDialect(members.dialect);
  const { zone, meaning } = parseCron(written, dialect, dayRule);
  if (zone && isZoneGiven && findZone(zone)?.packed !== findZone(givenZone)?.packed) {
    throw new ScheduleError("timezone", `${show(givenZone)} differs from ${zone} in the cron expression; keep one`);
  }
  const timezone = zone && !isZoneGiven ? zone : givenZone;
  if ("intervalMs" in meaning) return readEvery({ interval: meaning.intervalMs }, timezone);
  if (meaning.dialect && dayRule === "DAY_RULE_FULL_RANGE") {
    throw new ScheduleError("cron.dayRule", "does not go with a dialect, which has its own day rule; keep one");
  }
  const cron = { expression: meaning.expression, dayRule, ...(meaning.dialect && { dialect: meaning.dialect }) };
  return new WallSchedule({ timezone, cron }, meaning.matcher, meaning.rule.fixedTime);
}

function readAt(value: unknown, timezone: string): Schedule {
  const { time } = readObject(value, "at", ["time"]);
  const timeMs = parseInstant(required(time, "at.time", "2030-01-31T09:00:00Z") as Instant, "at.time", "up");
  return new AtSchedule({ timezone, at: { time: formatInstant(timeMs) } }, timeMs);
}

function readEvery(value: unknown, timezone: string): Schedule {
  const { interval, anchor } = readObject(value, "every", ["interval", "anchor"]);
  const intervalMs = parseDuration(required(interval, "every.interval", "90s") as string | number, "every.interval");
  if (intervalMs === 0) throw new ScheduleError("every.interval", `${show(interval)} is zero; use at least 1ms`);
  const anchorMs = anchor === undefined ? undefined : parseInstant(anchor as Instant, "every.anchor", "up");
  const every = {
    interval: `${(intervalMs / 1000).toFixed(intervalMs % 1000 === 0 ? 0 : 3)}s`,
    ...(anchorMs !== undefined && { anchor: formatInstant(anchorMs) }),
  };
  return new EverySchedule({ timezone, every }, intervalMs, anchorMs);
}

function readDaily(value: unknown, timezone: string): Schedule {
  const { times } = readObject(value, "daily", ["times"]);
  return wallSchedule({ timezone, daily: { times: timesOfDay(times, "daily.times") } });
}

function readWeekly(value: unknown, timezone: string): Schedule {
  const members = readObject(value, "weekly", ["daysOfWeek", "times"]);
  const daysOfWeek = readDaysOfWeek(members.daysOfWeek, "weekly.daysOfWeek");
  return wallSchedule({ timezone, weekly: { daysOfWeek, times: timesOfDay(members.times, "weekly.times") } });
}

function readMonthly(value: unknown, timezone: string): Schedule {
  const members = readObject(value, "monthly", ["daysOfMonth", "times"]);
  const daysOfMonth = readDaysOfMonth(members.daysOfMonth, "monthly.daysOfMonth");
  return wallSchedule({ timezone, monthly: { daysOfMonth, times: timesOfDay(members.times, "monthly.times") } });
}

function readRrule(value: unknown, timezone: string, isZoneGiven: boolean, mustFire: boolean): Schedule {
  const { text = "" } = readObject(value, "rrule", ["text"]);
  return parseRecurrence(text, isZoneGiven ? timezone : undefined, mustFire);
}

function timesOfDay(value: unknown, field: string): TimeOfDay[] {
  return readTimes(value, field).map((minutes) => ({ hour: Math.floor(minutes / 60), minute: minutes % 60 }));
}

function wallSchedule(json: ScheduleJson): Schedule {
  const rule = wallRuleOf(json);
  return new WallSchedule(json, new WallMatcher(rule), rule.fixedTime);
}
