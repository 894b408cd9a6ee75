import { calendarWarning } from "../../core/job/calendar-warning.js";
import { instantMs, scheduleOf } from "../../core/messages.js";
import { parseStoredSchedule } from "../../core/schedule/parse.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";

/** What to say of a job that outlives its calendar's dates. */
export function calendarWarningOf(job: Job, nowMs: number): string | undefined {
  if (!job.schedule?.calendar) return undefined;
  const runsLeft = job.maxRuns ? job.maxRuns - Number(job.runCount) : undefined;
  return calendarWarning(
    scheduleOf(job.schedule, "schedule", parseStoredSchedule),
    instantMs(job.endAt, "down", "endAt"),
    nowMs,
    runsLeft,
  );
}
