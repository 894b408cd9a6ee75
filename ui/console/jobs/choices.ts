import { WEEKDAY_NAMES } from "../../../core/schedule/wall-rule.js";
import { JobMode } from "../../../gen/tocsin/v1/fire_pb.js";
import { CatchUp, Overlap } from "../../../gen/tocsin/v1/job_pb.js";
import { DayRule } from "../../../gen/tocsin/v1/schedule_pb.js";
import type { FieldName, ScheduleKind } from "./job-form.js";

export interface Choice<Value> {
  value: Value;
  label: string;
  hint?: string;
}

export const KINDS: Choice<ScheduleKind>[] = [
  { value: "daily", label: "Daily" },
  { value: "weekly", label: "Weekly" },
  { value: "monthly", label: "Monthly" },
  { value: "every", label: "Interval" },
  { value: "at", label: "Once" },
  { value: "cron", label: "Cron" },
];

export const DAYS_OF_WEEK: Choice<number>[] = [1, 2, 3, 4, 5, 6, 0].map((value) => ({
  value,
  label: (WEEKDAY_NAMES[value] as string).slice(0, 3),
}));

export const DAYS_OF_MONTH: Choice<number>[] = Array.from({ length: 31 }, (_, index) => ({
  value: index + 1,
  label: String(index + 1),
}));

export const DAY_RULES: Choice<DayRule>[] = [
  { value: DayRule.LITERAL_STAR, label: "Only * and ? mean any day", hint: "0 0 1-31 * MON fires every day." },
  { value: DayRule.FULL_RANGE, label: "A full range means any day too", hint: "0 0 1-31 * MON fires on Mondays." },
];

export const CATCH_UPS: Choice<CatchUp>[] = [
  { value: CatchUp.ONCE, label: "Fire once", hint: "After downtime, one fire stands for all that were missed." },
  { value: CatchUp.ALL, label: "Fire all", hint: "After downtime, each missed occurrence fires, oldest first." },
  { value: CatchUp.SKIP, label: "Skip late ones", hint: "Occurrences over a minute late are recorded as skipped." },
];

export const OVERLAPS: Choice<Overlap>[] = [
  { value: Overlap.ALLOW, label: "Allow", hint: "It fires even while an earlier fire is unfinished." },
  { value: Overlap.WAIT, label: "Wait", hint: "It waits for the earlier fire, and then catches up." },
  { value: Overlap.SKIP, label: "Skip", hint: "It is recorded as skipped while an earlier fire is unfinished." },
];

export const MODES: Choice<JobMode>[] = [
  { value: JobMode.UNSPECIFIED, label: "Server's default", hint: "Tells the handler which world to act on." },
  { value: JobMode.LIVE, label: "Live", hint: "Tells the handler to act on the real world." },
  { value: JobMode.TEST, label: "Test", hint: "Tells the handler to act on a sandbox." },
];

export function labelOf<Value>(choices: Choice<Value>[], value: Value): string {
  return choices.find((choice) => choice.value === value)?.label ?? String(value);
}

export const LABELS: Record<FieldName, string> = {
  id: "Id",
  description: "Description",
  kind: "Kind",
  timezone: "Time zone",
  expression: "Cron expression",
  dayRule: "Day rule",
  time: "Date and time",
  interval: "Every",
  anchor: "Anchor",
  times: "Times",
  daysOfWeek: "Days of the week",
  daysOfMonth: "Days of the month",
  topic: "Topic",
  payload: "Payload",
  mode: "Mode",
  catchUp: "Catch-up",
  overlap: "Overlap",
  jitter: "Jitter",
  maxAttempts: "Attempts",
  startAt: "Start",
  endAt: "End",
  maxRuns: "Run limit",
  deleteAfterRun: "Delete the job after its last fire",
};
