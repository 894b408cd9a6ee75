import { storedSchedule } from "../../../core/job/definition.js";
import {
  firstOccurrence,
  isAllowed,
  leaveOut,
  occurrencesOf,
  plan,
  zoneOffsetMs,
} from "../../../core/job/occurrences.js";
import { RolledInterval } from "../../../core/schedule/calendar-interval.js";
import { DAY_MS } from "../../../core/schedule/gregorian.js";
import type { Schedule } from "../../../core/schedule/index.js";
import { WallSchedule } from "../../../core/schedule/wall-schedule.js";
import { amend, type BatchRecord, type FireRecord, type JobRecord } from "../records.js";
import { jitterOf } from "./jitter.js";
import { isInLine } from "./retry-line.js";

// A job's next fire is worked out once and stored. These rules mend it when what it was worked out from has
// changed: the rules of its zone, or the clock. Each returns the same record when there is nothing to mend.
//
// A clock that was wrongly ahead and is corrected looks just like one that is now wrongly behind. So a job is
// "rewound" only to occurrences that have had no fire of their own, and it remembers how far it had got. If the clock
// returns there, the job goes on from that point and catches nothing up.

/** A smaller step back only makes things that much late. */
export const CLOCK_TOLERANCE_MS = 60_000;

/** Every rule that reads a job's next fire starts with this. */
export function refresh(stored: JobRecord, nowMs: number): JobRecord {
  const job = followZoneRules(stored, nowMs);
  if (!job.rewind || nowMs < job.rewind.fromMs || job.nextFireAtMs === job.rewind.fromMs) return job;
  return plan(job, firstOccurrence(job, job.rewind.fromMs), nowMs);
}

/** Keeps the next fire at its time on the zone's clock, if the zone's offset there is not what it was planned with. */
function followZoneRules(job: JobRecord, nowMs: number): JobRecord {
  const { nextFireAtMs: oldMs, definition, lastOccurrenceMs = -1 } = job;
  if (oldMs === undefined) return job;
  const offsetMs = zoneOffsetMs(definition, oldMs);
  const isSameOffset = job.plannedOffsetMs === offsetMs;
  // A rolled interval also depends on the offset of the day that it left, so it is checked each time.
  if (isSameOffset && !(definition.schedule.every && definition.schedule.calendar)) return job;
  const schedule = storedSchedule(definition.schedule);
  if (!(schedule instanceof WallSchedule || schedule instanceof RolledInterval)) return job;
  const kept = isSameOffset ? job : { ...job, plannedOffsetMs: offsetMs };
  // A wildcard follows real time, as it does through a daylight-saving change.
  const isFixedTime = schedule instanceof WallSchedule && schedule.fixedTime;
  if (!isFixedTime && schedule.nextAfter(oldMs - 1) === oldMs) return kept;
  const plannedOffsetMs = job.plannedOffsetMs ?? runtimeOffsetMs(definition.schedule.timezone, oldMs) ?? offsetMs;
  const movedMs = nearestOccurrence(schedule, oldMs + plannedOffsetMs - offsetMs) ?? oldMs;
  // If its new time has had a fire already, it takes the second after that, and so has a key of its own.
  const newMs = movedMs > lastOccurrenceMs ? movedMs : Math.min(oldMs, lastOccurrenceMs + 1000);
  if (newMs === oldMs || !isAllowed(job, newMs)) return kept;
  // The last fire's occurrence has moved by as much, and must not come again.
  const movedLastMs = Math.min(lastOccurrenceMs + newMs - oldMs, newMs - 1);
  const moved = lastOccurrenceMs >= 0 && newMs > oldMs ? leaveOut(job, [lastOccurrenceMs, movedLastMs]) : job;
  return { ...plan(moved, newMs, nowMs), plannedAtMs: job.plannedAtMs };
}

function nearestOccurrence(schedule: Schedule, atMs: number): number | undefined {
  const laterMs = schedule.nextAfter(atMs - 1);
  const earlierMs = schedule.between(atMs - DAY_MS, atMs).lastMs;
  return earlierMs !== undefined && (laterMs === undefined || atMs - earlierMs < laterMs - atMs) ? earlierMs : laterMs;
}

/** Jobs of store format 1 do not say which offset they were planned with. It was the one that Node gave. */
function runtimeOffsetMs(timeZone: string, atMs: number): number | undefined {
  try {
    const text = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" }).format(atMs);
    const [, sign, hours = "0", minutes = "0"] = /GMT([+-])(\d+):(\d+)/.exec(text) ?? [];
    return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  } catch {
    return undefined;
  }
}

/** Whether the clock has been set back since the job last planned or queued its next fire. */
export function isAheadOfClock(job: JobRecord, nowMs: number): boolean {
  const { nextFireAtMs = 0, dueAtMs = 0 } = job;
  const limitMs = nowMs + CLOCK_TOLERANCE_MS;
  if (job.plannedAtMs > limitMs) return true;
  if (dueAtMs <= limitMs) return false;
  const scheduledMs = nextFireAtMs + jitterOf(job, nextFireAtMs);
  // A job is due before its next fire only for a backfill, and then at what was the present.
  return job.backfills ? dueAtMs !== scheduledMs : dueAtMs > scheduledMs;
}

/** Plans the job again from now, but not from before it was created. `unfinished` are its unfinished fires. */
export function rewind(job: JobRecord, unfinished: readonly FireRecord[], nowMs: number): JobRecord {
  const { nextFireAtMs = Number.POSITIVE_INFINITY } = job;
  const freshMs = job.definition.schedule.at ? undefined : firstOccurrence(job, Math.max(nowMs, job.createdAtMs));
  if (!isAllowed(job, freshMs) || freshMs >= nextFireAtMs) return { ...job, plannedAtMs: nowMs, dueAtMs: undefined };
  // Every occurrence up to here has been accounted for, by a fire of its own or in another's missed count.
  const reachedMs = occurrencesOf(job).between(freshMs - 1, Math.min(nextFireAtMs - 1, job.plannedAtMs)).lastMs;
  const fromMs = Math.max(
    job.rewind?.fromMs ?? 0,
    reachedMs ?? 0,
    Math.min(job.lastOccurrenceMs ?? 0, nextFireAtMs - 1),
  );
  const mark = { fromMs, earlyFireId: undefined, isEarlyFireInLine: false };
  const rewound = plan({ ...job, dueAtMs: undefined, rewind: mark }, freshMs, nowMs);
  return unfinished.reduce(noteEarlyFire, rewound);
}

/** A job that was created at a time which is still to come, as if it were created now. */
export function recreate(job: JobRecord, nowMs: number): JobRecord {
  if (job.createdAtMs <= nowMs + CLOCK_TOLERANCE_MS) return job;
  return { ...job, createdAtMs: nowMs, plannedAtMs: Math.max(job.plannedAtMs, job.createdAtMs) };
}

/** A fire that was made on the wrong clock waits for its time, and must not hold the job back until then. */
export function noteEarlyFire(job: JobRecord, fire: FireRecord): JobRecord {
  if (!job.rewind || fire.job?.incarnation !== job.incarnation) return job;
  const isEarly =
    fire.state === "waiting" && fire.job.cause === "schedule" && fire.scheduledAtMs > (job.nextFireAtMs ?? 0);
  if (!isEarly && job.rewind.earlyFireId !== fire.id) return job;
  const earlyFireId = isEarly ? fire.id : undefined;
  return { ...job, rewind: { ...job.rewind, earlyFireId, isEarlyFireInLine: isEarly && isInLine(fire) } };
}

/** A backoff or an ack timeout that began on a clock that was ahead starts again from now. */
export function rewindFire(fire: FireRecord, nowMs: number): FireRecord {
  const spanMs = fire.waitMs ?? fire.ackTimeoutMs;
  const isAhead = spanMs !== undefined && (fire.wakeAtMs ?? 0) > nowMs + spanMs + CLOCK_TOLERANCE_MS;
  return isAhead ? amend(fire, { wakeAtMs: nowMs + spanMs }) : fire;
}

export function rewindBatch(batch: BatchRecord, nowMs: number): BatchRecord {
  const dueAtMs = nowMs + batch.intervalMs;
  return batch.state === "running" && (batch.dueAtMs ?? 0) > dueAtMs + CLOCK_TOLERANCE_MS
    ? { ...batch, dueAtMs }
    : batch;
}
