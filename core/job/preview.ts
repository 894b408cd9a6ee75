import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { instantMs, scheduleOf } from "../messages.js";
import { storedSchedule } from "./definition.js";
import { type JobPlan, type Limit, limitReached, occurrencesOf, type Timing } from "./occurrences.js";
import { planEdit, planNew, unplanned } from "./planning.js";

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
    schedule: scheduleOf(stored.schedule, "schedule").json,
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
