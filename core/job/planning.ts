// Chooses a job's next fire when the job is created or edited. The engine stores the outcome, and the console shows it
// as a preview.
//
// A new job starts with its first occurrence after now. An edit first looks at the occurrences that are due and have
// made no fire yet: those that the new definition has too are kept, and the rest are dropped, for the engine to record
// as skipped. If none is kept, the job stays with its next fire as long as its occurrences have not moved, and
// otherwise goes on from now. An edit never catches up on what only the new definition has in the past.

import { canonicalJson } from "./definition.js";
import {
  type Backlog,
  firstOccurrence,
  hasOwnPhase,
  isAllowed,
  type JobPlan,
  leaveOut,
  narrowSpent,
  type Occurrences,
  occurrencesFrom,
  occurrencesOf,
  plan,
  spend,
  type Timing,
} from "./occurrences.js";

/** Two backlogs of the same length, first and last are taken for the same if so many of their occurrences are. */
const MAX_COMPARED = 1000;

export interface Planned<Job extends JobPlan> {
  readonly job: Job;
  /** The occurrence that comes next. It is the job's next fire, unless one of the job's limits leaves it out. */
  readonly candidateMs: number | undefined;
  /** Occurrences that were due, and that will not run. */
  readonly dropped: readonly Backlog[];
}

/** A job that has just been created, for `planNew`. */
export function unplanned(definition: Timing, nowMs: number): JobPlan {
  return {
    definition,
    createdAtMs: nowMs,
    runCount: 0,
    lastOccurrenceMs: undefined,
    nextFireAtMs: undefined,
    plannedAtMs: nowMs,
    plannedOffsetMs: undefined,
    spent: [],
    retimedThroughMs: undefined,
    rewind: undefined,
  };
}

export function planNew<Job extends JobPlan>(job: Job, nowMs: number): Planned<Job> {
  return aim(job, opening(job, nowMs), [], nowMs);
}

/** Gives the job a new definition. */
export function planEdit<Job extends JobPlan>(before: Job, definition: Job["definition"], nowMs: number): Planned<Job> {
  const isSameSchedule = hasSameSchedule(before.definition, definition);
  const old = isSameSchedule ? before : narrowSpent(before, nowMs);
  let job: Job = { ...old, definition };
  const isSameTiming = hasSameTiming(old, definition, nowMs);
  const phaseMs = isSameTiming ? undefined : (definition.startAtMs ?? nowMs);
  const { keptMs, dropped } = divideDue(old, job, isSameTiming ? undefined : occurrencesOf(job, phaseMs), nowMs);
  for (const { lastMs } of dropped) job = spend(job, lastMs);
  if (!isSameTiming) job = { ...job, retimedThroughMs: job.spent.at(-1)?.[1] };

  if (keptMs !== undefined) {
    // What only the new schedule has, between the kept occurrences and now, lies before the edit and is not caught up.
    const lastMs = (occurrencesFrom(old, keptMs, nowMs) as Backlog).lastMs;
    if (!isSameTiming && lastMs < nowMs) job = leaveOut(job, [lastMs + 1, nowMs]);
    return aim(job, keptMs, dropped, nowMs);
  }
  if (!isSameSchedule) return aim(job, opening(job, nowMs), dropped, nowMs);
  const { nextFireAtMs: oldNextMs = -1 } = old;
  if (isSameTiming && oldNextMs > nowMs && oldNextMs >= (definition.startAtMs ?? 0)) {
    return aim(job, oldNextMs, dropped, old.plannedAtMs);
  }
  // It had ended, or its start has moved. Whatever lies behind is not caught up.
  const fromMs = definition.schedule.at ? Math.max(nowMs, old.lastOccurrenceMs ?? 0) : nowMs;
  return aim(job, firstOccurrence(job, fromMs, phaseMs), dropped, nowMs);
}

function aim<Job extends JobPlan>(
  job: Job,
  candidateMs: number | undefined,
  dropped: Backlog[],
  plannedAtMs: number,
): Planned<Job> {
  return { job: plan(job, candidateMs, plannedAtMs), candidateMs, dropped };
}

/**
 * Divides the occurrences whose time has come, and that have made no fire yet, into those that the edited job keeps
 * and those that it drops. `newOccurrences` is absent if they are the same as before.
 */
function divideDue(
  old: JobPlan,
  edited: JobPlan,
  newOccurrences: Occurrences | undefined,
  nowMs: number,
): { keptMs: number | undefined; dropped: Backlog[] } {
  const { nextFireAtMs: firstMs } = old;
  const due = firstMs === undefined ? undefined : occurrencesFrom(old, firstMs, nowMs);
  if (firstMs === undefined || due === undefined) return { keptMs: undefined, dropped: [] };
  const occurrences = occurrencesOf(old);
  let fromMs = firstMs;
  if (newOccurrences && !haveSameBacklog(occurrences, newOccurrences, firstMs, due)) {
    if (newOccurrences.nextAfter(due.lastMs - 1) !== due.lastMs) return { keptMs: undefined, dropped: [due] };
    fromMs = due.lastMs;
  }
  const { startAtMs = 0, endAtMs = nowMs } = edited.definition;
  const keptMs = startAtMs <= fromMs ? fromMs : occurrences.nextAfter(startAtMs - 1);
  if (!isAllowed(edited, keptMs) || keptMs > due.lastMs) return { keptMs: undefined, dropped: [due] };
  const beforeStart = occurrencesFrom(old, firstMs, keptMs - 1);
  const { count, lastMs } = occurrences.between(endAtMs, due.lastMs);
  const afterEnd = lastMs === undefined ? undefined : { count, lastMs };
  return { keptMs, dropped: [beforeStart, afterEnd].filter((backlog) => backlog !== undefined) };
}

function haveSameBacklog(old: Occurrences, edited: Occurrences, firstMs: number, due: Backlog): boolean {
  const { count, lastMs } = edited.between(firstMs - 1, due.lastMs);
  if (count !== due.count || lastMs !== due.lastMs) return false;
  for (let compared = 0, atMs = firstMs; compared < Math.min(count, MAX_COMPARED); compared++) {
    if (edited.nextAfter(atMs - 1) !== atMs) return false;
    atMs = old.nextAfter(atMs) as number;
  }
  return true;
}

/** Whether the job's occurrences stay where they are. A new start gives an interval with no anchor a new phase. */
function hasSameTiming({ definition: old }: JobPlan, definition: Timing, nowMs: number): boolean {
  if (!hasSameSchedule(old, definition)) return false;
  if (old.startAtMs === definition.startAtMs) return true;
  const awaitedStart = (old.startAtMs ?? 0) > nowMs;
  return !awaitedStart && !(hasOwnPhase(definition) && definition.startAtMs !== undefined);
}

/** The first occurrence of a new schedule. A one-off whose time has passed still fires: it may have passed on its way. */
function opening(job: JobPlan, nowMs: number): number | undefined {
  const { schedule, startAtMs = nowMs } = job.definition;
  if (!schedule.at) return firstOccurrence(job, nowMs, startAtMs);
  const atMs = firstOccurrence(job, -1);
  return atMs === job.lastOccurrenceMs ? undefined : atMs;
}

/** The zone means nothing to `at`, nor to an `every` without a calendar. */
function hasSameSchedule({ schedule: a }: Timing, { schedule: b }: Timing): boolean {
  const essence = (json: Timing["schedule"]) => canonicalJson(json.calendar ? json : (json.at ?? json.every ?? json));
  return essence(a) === essence(b);
}
