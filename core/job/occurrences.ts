import type { SkippedInterval } from "../schedule/calendar-interval.js";
import type { EverySchedule } from "../schedule/every-schedule.js";
import type { Schedule } from "../schedule/index.js";
import { Zone } from "../schedule/zone.js";
import type { JobDefinition } from "./definition.js";
import { storedSchedule } from "./definition.js";

// When a job's occurrences fall: its schedule, seen through its start, end and run limit.
//
// A job also remembers the spans of time whose occurrences have each had a fire of their own. Normally these lie in
// the past and change nothing. After the clock has been set back they lie ahead, and the job passes over them.

const MAX_SPENT_SPANS = 6;

/** The part of a definition that decides when the job fires. */
export type Timing = Pick<JobDefinition, "schedule"> &
  Partial<Pick<JobDefinition, "startAtMs" | "endAtMs" | "maxRuns">>;

/** Where a job stands in its schedule. The engine's job record is one, with more fields that these rules pass on. */
export interface JobPlan {
  readonly definition: Timing;
  readonly createdAtMs: number;
  readonly runCount: number;
  /** The last occurrence that made a fire. A skipped fire counts too. */
  readonly lastOccurrenceMs: number | undefined;
  /** The next occurrence, without jitter. */
  readonly nextFireAtMs: number | undefined;
  /** What the clock read when `nextFireAtMs` was worked out. */
  readonly plannedAtMs: number;
  /** The offset that the job's zone was then to have at `nextFireAtMs`. */
  readonly plannedOffsetMs: number | undefined;
  /** Ascending and apart. No occurrence in them may fire again. */
  readonly spent: readonly TimeSpan[];
  /** Up to here the spans may hold fires from before an edit, at times that the present schedule does not have. */
  readonly retimedThroughMs: number | undefined;
  /** Set from when the job was planned again for a clock that was set back, until it is where it had been. */
  readonly rewind: Rewind | undefined;
}

/** Both ends are included. */
export type TimeSpan = readonly [firstMs: number, lastMs: number];

export interface Rewind {
  /** The latest occurrence that the job had reached. */
  readonly fromMs: number;
  /** A fire from before the rewind that waits for its time. The overlap policy ignores it. */
  readonly earlyFireId: string | undefined;
  /** A bulk recovery has retried that fire, so it also counts in the job's retry line. */
  readonly isEarlyFireInLine: boolean;
}

export type Occurrences = Pick<Schedule, "nextAfter" | "between">;

/** Occurrences that follow one another. */
export interface Backlog {
  readonly count: number;
  readonly lastMs: number;
}

/** An interval with no anchor counts from the job's start, or else from when it was put. */
export function hasOwnPhase({ schedule }: Timing): boolean {
  return schedule.every !== undefined && schedule.every.anchor === undefined;
}

/** The occurrences that the job may still fire. `phaseMs` is any one of them, for an interval with no anchor. */
export function occurrencesOf(job: JobPlan, phaseMs: number = phaseOf(job)): Occurrences {
  const schedule = scheduleOf(job.definition, phaseMs);
  const spent = job.definition.schedule.at ? [] : job.spent;
  return {
    nextAfter(afterMs) {
      let nextMs = schedule.nextAfter(afterMs);
      for (const [firstMs, lastMs] of spent) {
        if (nextMs !== undefined && nextMs >= firstMs && nextMs <= lastMs) nextMs = schedule.nextAfter(lastMs);
      }
      return nextMs;
    },
    between(afterMs, throughMs) {
      const total: ReturnType<Schedule["between"]> = { count: 0, lastMs: undefined };
      for (const [firstMs, lastMs] of [...spent, [throughMs + 1, throughMs] as const]) {
        const part = schedule.between(afterMs, Math.min(throughMs, firstMs - 1));
        total.count += part.count;
        total.lastMs = part.lastMs ?? total.lastMs;
        afterMs = Math.max(afterMs, lastMs);
      }
      return total;
    },
  };
}

/** For an interval with no anchor: a time that its occurrences pass through. */
export function phaseOf({ nextFireAtMs, definition, lastOccurrenceMs, createdAtMs }: JobPlan): number {
  return nextFireAtMs ?? definition.startAtMs ?? lastOccurrenceMs ?? createdAtMs;
}

export function scheduleOf(definition: Timing, phaseMs: number): Schedule {
  const schedule = storedSchedule(definition.schedule);
  return hasOwnPhase(definition) ? (schedule as EverySchedule | SkippedInterval).inPhase(phaseMs) : schedule;
}

/** The first occurrence after `fromMs` that does not lie before the job's start. */
export function firstOccurrence(job: JobPlan, fromMs: number, phaseMs?: number): number | undefined {
  return occurrencesOf(job, phaseMs).nextAfter(Math.max(fromMs, (job.definition.startAtMs ?? 0) - 1));
}

export type Limit = "runs" | "start" | "end";

/** The limit of the job that leaves the occurrence out, if one does. */
export function limitReached({ definition, runCount }: JobPlan, atMs: number): Limit | undefined {
  const { startAtMs = 0, endAtMs = Number.POSITIVE_INFINITY, maxRuns = Number.POSITIVE_INFINITY } = definition;
  if (runCount >= maxRuns) return "runs";
  if (atMs < startAtMs) return "start";
  return atMs > endAtMs ? "end" : undefined;
}

export function isAllowed(job: JobPlan, atMs: number | undefined): atMs is number {
  return atMs !== undefined && limitReached(job, atMs) === undefined;
}

/** Makes the occurrence the job's next or, if its limits leave that out, ends its schedule. */
export function plan<Job extends JobPlan>(job: Job, atMs: number | undefined, nowMs: number): Job {
  const nextFireAtMs = isAllowed(job, atMs) ? atMs : undefined;
  const plannedOffsetMs = nextFireAtMs === undefined ? undefined : zoneOffsetMs(job.definition, nextFireAtMs);
  const rewind = job.rewind && nextFireAtMs !== undefined && nextFireAtMs <= job.rewind.fromMs ? job.rewind : undefined;
  return { ...job, nextFireAtMs, plannedAtMs: nowMs, plannedOffsetMs, rewind };
}

/** 0 for `at` and `every`, whose fires do not keep a time on the clock. */
export function zoneOffsetMs({ schedule }: Timing, atMs: number): number {
  return schedule.at || schedule.every ? 0 : Zone.named(schedule.timezone).spanAt(atMs).offsetMs;
}

/** Notes that the occurrence has had a fire of its own. */
export function spend<Job extends JobPlan>(job: Job, atMs: number): Job {
  const previous = job.spent.findLast(([firstMs]) => firstMs <= atMs);
  const follows =
    previous && !job.definition.schedule.at && scheduleOf(job.definition, atMs).nextAfter(previous[1]) === atMs;
  return { ...leaveOut(job, [follows ? previous[0] : atMs, atMs]), lastOccurrenceMs: atMs };
}

/** Keeps the job from firing any occurrence in the span. */
export function leaveOut<Job extends JobPlan>(job: Job, [fromMs, throughMs]: TimeSpan): Job {
  const overlapping = job.spent.filter(([firstMs, lastMs]) => firstMs <= throughMs && lastMs >= fromMs);
  const spent: TimeSpan[] = [
    ...job.spent.filter(([, lastMs]) => lastMs < fromMs),
    [Math.min(fromMs, overlapping[0]?.[0] ?? fromMs), Math.max(throughMs, overlapping.at(-1)?.[1] ?? throughMs)],
    ...job.spent.filter(([firstMs]) => firstMs > throughMs),
  ];
  if (spent.length <= MAX_SPENT_SPANS) return { ...job, spent };
  // Joining two spans can never double a run. The gap to lose is the one that is smallest for how far off it is, since a
  // corrected clock returns into a large or a recent one.
  const pairs = spent.slice(1).map((later, index) => {
    const earlier = spent[index] as TimeSpan;
    const gapMs = later[0] - earlier[1];
    return {
      index,
      joined: [earlier[0], later[1]] as const,
      worth: gapMs / (gapMs + Math.abs(throughMs - later[0])),
    };
  });
  const { index, joined } = pairs.reduce((least, pair) => (pair.worth < least.worth ? pair : least));
  return { ...job, spent: spent.toSpliced(index, 2, joined) };
}

/**
 * For a job that gets a new schedule. A span that lies ahead would silence all of the new schedule inside it, so it
 * is cut down to the occurrences that did fire, if they are few and the job's schedule says which they were.
 */
export function narrowSpent<Job extends JobPlan>(job: Job, nowMs: number): Job {
  const keptMs = Math.max(nowMs, job.retimedThroughMs ?? 0);
  const spent: TimeSpan[] = [];
  for (const [firstMs, lastMs] of job.spent) {
    if (firstMs <= keptMs) spent.push([firstMs, Math.min(lastMs, keptMs)]);
    if (lastMs <= keptMs) continue;
    const schedule = scheduleOf(job.definition, lastMs);
    for (let atMs = Math.max(firstMs, schedule.nextAfter(keptMs) ?? lastMs); spent.length <= MAX_SPENT_SPANS; ) {
      spent.push([Math.min(atMs, lastMs), Math.min(atMs, lastMs)]);
      if (atMs >= lastMs) break;
      atMs = schedule.nextAfter(atMs) ?? lastMs;
    }
  }
  return spent.length <= MAX_SPENT_SPANS ? { ...job, spent } : job;
}

/** The occurrences from `firstMs` through `throughMs` or the job's end, counted without visiting each. */
export function occurrencesFrom(job: JobPlan, firstMs: number, throughMs: number): Backlog | undefined {
  const untilMs = Math.min(throughMs, job.definition.endAtMs ?? throughMs);
  if (untilMs < firstMs) return undefined;
  const { count, lastMs = firstMs } = occurrencesOf(job).between(firstMs, untilMs);
  return { count: count + 1, lastMs };
}
