import { createHash } from "node:crypto";
import { storedSchedule } from "../../../core/job/job-schedule.js";
import { EverySchedule } from "../../../core/schedule/every-schedule.js";
import type { Schedule } from "../../../core/schedule/index.js";
import { Zone } from "../../../core/schedule/zone.js";
import type { JobDefinition, JobRecord, TimeSpan } from "../records.js";

// When a job's occurrences fall: its schedule, seen through its start, end, run limit and jitter.
//
// A job also remembers the spans of time whose occurrences have each had a fire of their own. Normally these lie in
// the past and change nothing. After the clock has been set back they lie ahead, and the job passes over them.

const MAX_SPENT_SPANS = 6;

export type Occurrences = Pick<Schedule, "nextAfter" | "between">;

/** Occurrences that follow one another. */
export interface Backlog {
  readonly count: number;
  readonly lastMs: number;
}

export function hasOwnPhase({ schedule }: JobDefinition): boolean {
  return schedule.every !== undefined && schedule.every.anchor === undefined;
}

/** The occurrences that the job may still fire. `phaseMs` is any one of them, for an interval with no anchor. */
export function occurrencesOf(job: JobRecord, phaseMs: number = phaseOf(job)): Occurrences {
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

function phaseOf({ nextFireAtMs, definition, lastOccurrenceMs, createdAtMs }: JobRecord): number {
  return nextFireAtMs ?? definition.startAtMs ?? lastOccurrenceMs ?? createdAtMs;
}

function scheduleOf(definition: JobDefinition, phaseMs: number): Schedule {
  const schedule = storedSchedule(definition.schedule);
  const intervalMs = hasOwnPhase(definition) ? schedule.nextAfter(0) : undefined;
  return intervalMs === undefined ? schedule : new EverySchedule(schedule.json, intervalMs, phaseMs % intervalMs);
}

/** The first occurrence after `fromMs` that does not lie before the job's start. */
export function firstOccurrence(job: JobRecord, fromMs: number, phaseMs?: number): number | undefined {
  return occurrencesOf(job, phaseMs).nextAfter(Math.max(fromMs, (job.definition.startAtMs ?? 0) - 1));
}

export function isAllowed({ definition, runCount }: JobRecord, atMs: number | undefined): atMs is number {
  const { startAtMs = 0, endAtMs = Number.POSITIVE_INFINITY, maxRuns = Number.POSITIVE_INFINITY } = definition;
  return atMs !== undefined && atMs >= startAtMs && atMs <= endAtMs && runCount < maxRuns;
}

/** Makes the occurrence the job's next or, if its limits leave that out, ends its schedule. */
export function plan(job: JobRecord, atMs: number | undefined, nowMs: number): JobRecord {
  const nextFireAtMs = isAllowed(job, atMs) ? atMs : undefined;
  const plannedOffsetMs = nextFireAtMs === undefined ? undefined : zoneOffsetMs(job.definition, nextFireAtMs);
  const rewind = job.rewind && nextFireAtMs !== undefined && nextFireAtMs <= job.rewind.fromMs ? job.rewind : undefined;
  return { ...job, nextFireAtMs, plannedAtMs: nowMs, plannedOffsetMs, rewind };
}

/** 0 for `at` and `every`, to which the zone means nothing. */
export function zoneOffsetMs({ schedule }: JobDefinition, atMs: number): number {
  return schedule.at || schedule.every ? 0 : Zone.named(schedule.timezone).spanAt(atMs).offsetMs;
}

/** Notes that the occurrence has had a fire of its own. */
export function spend(job: JobRecord, atMs: number): JobRecord {
  const previous = job.spent.findLast(([firstMs]) => firstMs <= atMs);
  const follows =
    previous && !job.definition.schedule.at && scheduleOf(job.definition, atMs).nextAfter(previous[1]) === atMs;
  return { ...leaveOut(job, [follows ? previous[0] : atMs, atMs]), lastOccurrenceMs: atMs };
}

/** Keeps the job from firing any occurrence in the span. */
export function leaveOut(job: JobRecord, [fromMs, throughMs]: TimeSpan): JobRecord {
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
 * is cut down to the occurrences that did fire, if they are few.
 */
export function narrowSpent(job: JobRecord, nowMs: number): JobRecord {
  const spent: TimeSpan[] = [];
  for (const [firstMs, lastMs] of job.spent) {
    if (firstMs <= nowMs) spent.push([firstMs, Math.min(lastMs, nowMs)]);
    if (lastMs <= nowMs) continue;
    const schedule = scheduleOf(job.definition, lastMs);
    for (let atMs = Math.max(firstMs, schedule.nextAfter(nowMs) ?? lastMs); spent.length <= MAX_SPENT_SPANS; ) {
      spent.push([Math.min(atMs, lastMs), Math.min(atMs, lastMs)]);
      if (atMs >= lastMs) break;
      atMs = schedule.nextAfter(atMs) ?? lastMs;
    }
  }
  return spent.length <= MAX_SPENT_SPANS ? { ...job, spent } : job;
}

/** How long after an occurrence its fire is due. Always short of the next occurrence, and never past the job's end. */
export function jitterOf({ id, definition }: JobRecord, occurrenceMs: number): number {
  if (definition.jitterMs === 0) return 0;
  const nextMs = storedSchedule(definition.schedule).nextAfter(occurrenceMs) ?? Number.POSITIVE_INFINITY;
  const latestMs = Math.min(occurrenceMs + definition.jitterMs, nextMs - 1, definition.endAtMs ?? nextMs);
  const draw = createHash("sha256").update(`${occurrenceMs}:${id}`).digest().readUIntBE(0, 6);
  return draw % (Math.max(0, latestMs - occurrenceMs) + 1);
}

/** The occurrences from `firstMs` through `throughMs` or the job's end, counted without visiting each. */
export function occurrencesFrom(job: JobRecord, firstMs: number, throughMs: number): Backlog | undefined {
  const untilMs = Math.min(throughMs, job.definition.endAtMs ?? throughMs);
  if (untilMs < firstMs) return undefined;
  const { count, lastMs = firstMs } = occurrencesOf(job).between(firstMs, untilMs);
  return { count: count + 1, lastMs };
}

/** The occurrences from `firstMs` on whose jitter has passed by `nowMs`. */
export function backlogOf(job: JobRecord, firstMs: number, nowMs: number): Backlog | undefined {
  const plain = occurrencesFrom(job, firstMs, nowMs);
  // Jitter stops short of the next occurrence, so it can hold back the last one only.
  const isWaiting = plain && plain.lastMs + jitterOf(job, plain.lastMs) > nowMs;
  return isWaiting ? occurrencesFrom(job, firstMs, plain.lastMs - 1) : plain;
}
