import { storedSchedule } from "../../../core/job/definition.js";
import { MAX_INSTANT_MS } from "../../../core/schedule/instant.js";
import type { Readings, ScheduleJson } from "../../../core/schedule/schedule.js";
import { WallSchedule } from "../../../core/schedule/wall-schedule.js";
import { Zone } from "../../../core/schedule/zone.js";
import { clockTime } from "./wall-time.js";

const MAX_LISTED_TIMES = 3;

/** A moment at which a zone's clocks are moved, and what that does to a schedule. */
export interface ClockChange {
  atMs: number;
  /** Positive when the clocks go forward. */
  shiftMs: number;
  /** Such as `Clocks go forward from 02:00 to 03:00`. */
  movement: string;
  effect: string;
  /** The schedule names a time that is skipped or repeated. */
  hitsSchedule: boolean;
  /** The skipped times that fire at `atMs` instead, in words. */
  movedTimes?: string;
}

/** The changes in (afterMs, throughMs]. */
export function clockChanges(schedule: ScheduleJson, afterMs: number, throughMs: number): ClockChange[] {
  const zone = Zone.named(schedule.timezone);
  const changes: ClockChange[] = [];
  for (let span = zone.spanAt(afterMs); span.endMs <= Math.min(throughMs, MAX_INSTANT_MS); ) {
    const next = zone.spanAt(span.endMs);
    if (next.offsetMs !== span.offsetMs) changes.push(describe(schedule, span.endMs, span.offsetMs, next.offsetMs));
    span = next;
  }
  return changes;
}

function describe(schedule: ScheduleJson, atMs: number, oldOffsetMs: number, newOffsetMs: number): ClockChange {
  const [fromMs, toMs] = [atMs + oldOffsetMs, atMs + newOffsetMs];
  const isGap = toMs > fromMs;
  const movement = `Clocks go ${isGap ? "forward" : "back"} from ${clockTime(fromMs)} to ${clockTime(toMs)}`;
  const change = { atMs, shiftMs: toMs - fromMs, movement, hitsSchedule: false };
  const parsed = storedSchedule(schedule);
  if (!(parsed instanceof WallSchedule)) {
    return { ...change, effect: "The interval is real time, so it does not follow the clock." };
  }
  const times = timesWithin(parsed.readings, Math.min(fromMs, toMs), Math.max(fromMs, toMs));
  if (times === undefined) return { ...change, effect: "Fires keep their time on the clock." };
  const hit = { ...change, hitsSchedule: true };
  if (!isGap) {
    return { ...hit, effect: `It fires at ${times} on ${parsed.fixedTime ? "the first pass only" : "both passes"}.` };
  }
  if (!parsed.fixedTime) return { ...hit, effect: `The clock skips ${times}, so nothing fires then.` };
  return { ...hit, effect: `The clock skips ${times}, so it fires at ${clockTime(toMs)} instead.`, movedTimes: times };
}

function timesWithin(readings: Readings, fromMs: number, untilMs: number): string | undefined {
  const { count, lastMs } = readings.within(fromMs, untilMs);
  if (lastMs === undefined) return undefined;
  if (count > MAX_LISTED_TIMES) return `${clockTime(readings.firstFrom(fromMs))} to ${clockTime(lastMs)}`;
  const times: string[] = [];
  for (let ms = readings.firstFrom(fromMs); ms < untilMs; ms = readings.firstFrom(ms + 1)) times.push(clockTime(ms));
  return new Intl.ListFormat("en-GB").format(times);
}
