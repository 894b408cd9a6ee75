import { JOB_FIELDS, type JobField, type JobFieldName } from "../../../core/job/fields.js";
import { WEEKDAY_NAMES } from "../../../core/schedule/wall-rule.js";
import { isTargetTopic, type TargetKind, targetDefault } from "../../../core/targets.js";
import { CronDialect, DayRule, Roll } from "../../../gen/tocsin/v1/schedule_pb.js";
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
  { value: "rrule", label: "Rule" },
];

export const DAYS_OF_WEEK: Choice<number>[] = [1, 2, 3, 4, 5, 6, 0].map((value) => ({
  value,
  label: (WEEKDAY_NAMES[value] as string).slice(0, 3),
}));

export const DAYS_OF_MONTH: Choice<number>[] = Array.from({ length: 31 }, (_, index) => ({
  value: index + 1,
  label: String(index + 1),
}));

export const DIALECTS: Choice<CronDialect>[] = [
  { value: CronDialect.UNSPECIFIED, label: "None", hint: "0 0 */2 * MON fires on odd dates and on Mondays." },
  { value: CronDialect.VIXIE, label: "Vixie (crontab)", hint: "0 0 */2 * MON fires on Mondays with an odd date." },
  { value: CronDialect.QUARTZ, label: "Quartz", hint: "Sunday is 1, and one day field is ?." },
  { value: CronDialect.SPRING, label: "Spring", hint: "Sunday is 0 or 7." },
  { value: CronDialect.AWS, label: "AWS EventBridge", hint: "Sunday is 1, and one day field is ?." },
];

/** The fields of an expression, where a dialect has other than the usual five. */
export const CRON_LAYOUTS: Partial<Record<CronDialect, string>> = {
  [CronDialect.QUARTZ]: "Second, minute, hour, day, month, weekday, and a year or none.",
  [CronDialect.SPRING]: "Second, minute, hour, day, month, weekday.",
  [CronDialect.AWS]: "Minute, hour, day, month, weekday, year.",
};

export const ROLLS: Choice<Roll>[] = [
  { value: Roll.SKIP, label: "Skip", hint: "The fire is left out." },
  { value: Roll.NEXT, label: "Roll to the next open day", hint: "Fires that land together make one." },
  { value: Roll.PREVIOUS, label: "Roll to the previous open day", hint: "Fires that land together make one." },
];

export const DAY_RULES: Choice<DayRule>[] = [
  { value: DayRule.LITERAL_STAR, label: "Only * and ? mean any day", hint: "0 0 1-31 * MON fires every day." },
  { value: DayRule.FULL_RANGE, label: "A full range means any day too", hint: "0 0 1-31 * MON fires on Mondays." },
];

/** The options of a job's field. The one that stands for leaving the field out, if it has one, is "". */
export function choicesOf({ choices, unset }: JobField & { kind: "choice" }): Choice<string>[] {
  const named = Object.entries(choices).map(([value, { label, hint }]) => ({ value, label, hint }));
  return unset ? [{ value: "", ...unset }, ...named] : named;
}

/** The field as it works on a topic. */
export function fieldOn(field: JobField, topic: string, kind?: TargetKind): JobField {
  return field.followsTarget && isTargetTopic(topic) ? followingTarget(field, kind) : field;
}

/** The field with the default of a target's `kind`, which may be unknown, in place of its own. */
export function followingTarget(field: JobField, kind: TargetKind | undefined): JobField {
  const value = targetDefault(kind, field.key);
  const choice = field.kind === "choice" ? field.choices[String(value)] : undefined;
  const label = value === undefined ? "Target's default" : `Target's default: ${choice?.label ?? value}`;
  const followed = { ...field, default: undefined, form: { ...field.form, placeholder: label } };
  if (followed.kind !== "choice") return followed;
  return { ...followed, unset: { label, hint: choice?.hint ?? "The kind of target decides." } };
}

/** What the form holds for a job's field, as it is shown. */
export function shownText(field: JobField, typed: string | boolean): string {
  if (field.kind === "choice") return labelOf(choicesOf(field), String(typed || (field.default ?? "")));
  if (field.kind === "switch") return typed ? "Yes" : "No";
  return String(typed || (field.followsTarget ? (field.default ?? field.form.placeholder) : ""));
}

/** The job's fields as the console shows them: by section, and in the table's order but for these, which lead. */
const LEADING: readonly JobFieldName[] = ["payload", "topic", "mode", "catchUp", "lateAfter"];
export const SHOWN_FIELDS: readonly JobField[] = [
  ...LEADING.flatMap((name) => JOB_FIELDS.filter((field) => field.name === name)),
  ...JOB_FIELDS.filter(({ name, form }) => form.section === "delivery" && !LEADING.includes(name)),
  ...JOB_FIELDS.filter(({ form }) => form.section === "limits"),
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
  rule: "Recurrence rule",
  dayRule: "Day rule",
  dialect: "Dialect",
  time: "Date and time",
  interval: "Every",
  anchor: "Anchor",
  times: "Times",
  daysOfWeek: "Days of the week",
  daysOfMonth: "Days of the month",
  closedDaysOfWeek: "Closed weekdays",
  closedDates: "Closed dates",
  roll: "On a closed day",
  ...(Object.fromEntries(SHOWN_FIELDS.map(({ name, form }) => [name, form.label])) as Record<JobFieldName, string>),
};
