import { toJson } from "@bufbuild/protobuf";
import {
  type Duration,
  durationMs,
  type Timestamp,
  timestampMs,
  type Value,
  ValueSchema,
} from "@bufbuild/protobuf/wkt";
import { JOB_FIELDS, type JobField, type TableEntry } from "../../../core/job/fields.js";
import { choiceName, isSet } from "../../../core/job/message.js";
import { inexactNumbers } from "../../../core/json-text.js";
import { formatDuration } from "../../../core/schedule/duration.js";
import { isTargetTopic } from "../../../core/targets.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { CronDialect, DayRule, Roll, type Schedule } from "../../../gen/tocsin/v1/schedule_pb.js";
import { minuteOfDay, writeWallTime } from "./wall-time.js";

export type ScheduleKind = NonNullable<Schedule["kind"]["case"]>;

/** The fields of the job's table. Empty text is unset, also for a choice, which is otherwise its name. */
type TypedFields = { [Entry in TableEntry as Entry["name"]]: Entry["kind"] extends "switch" ? boolean : string };

/** A job as it is typed. It holds the fields of every kind of schedule, so trying another kind loses nothing. */
export interface JobForm extends TypedFields {
  id: string;
  description: string;
  kind: ScheduleKind;
  timezone: string;
  expression: string;
  rule: string;
  dayRule: DayRule;
  dialect: CronDialect;
  time: string;
  interval: string;
  anchor: string;
  times: string;
  /** 0 is Sunday. */
  daysOfWeek: number[];
  daysOfMonth: number[];
  closedDaysOfWeek: number[];
  closedDates: string;
  roll: Roll;
}

export type FieldName = keyof JobForm;

export interface KeptDraft {
  /** The version that the edits were made on, so that a change in the meantime is a conflict. */
  opened: Job | undefined;
  form: JobForm;
}

export const KIND_FIELDS: Record<ScheduleKind, FieldName[]> = {
  cron: ["expression", "dialect", "dayRule"],
  at: ["time"],
  every: ["interval", "anchor"],
  daily: ["times"],
  weekly: ["daysOfWeek", "times"],
  monthly: ["daysOfMonth", "times"],
  rrule: ["rule"],
};

export const CALENDAR_FIELDS: FieldName[] = ["closedDaysOfWeek", "closedDates", "roll"];

/** False for a field of another kind of schedule, a day rule beside a dialect, or a one-off's calendar: none is shown or saved. */
export function isInUse({ kind, dialect }: JobForm, name: FieldName): boolean {
  if (name === "dayRule" && dialect) return false;
  if (kind === "at" && CALENDAR_FIELDS.includes(name)) return false;
  return KIND_FIELDS[kind].includes(name) || !Object.values(KIND_FIELDS).flat().includes(name);
}

export function blankForm(timezone: string): JobForm {
  return {
    id: "",
    description: "",
    kind: "daily",
    timezone,
    expression: "0 9 * * MON-FRI",
    rule: "",
    dayRule: DayRule.LITERAL_STAR,
    dialect: CronDialect.UNSPECIFIED,
    time: "",
    interval: "15m",
    anchor: "",
    times: "09:00",
    daysOfWeek: [1],
    daysOfMonth: [1],
    closedDaysOfWeek: [],
    closedDates: "",
    roll: Roll.SKIP,
    ...typedFields(undefined, timezone),
  };
}

export function formOf(job: Job): JobForm {
  const zone = job.schedule?.timezone || "UTC";
  const calendar = job.schedule?.calendar;
  return {
    ...blankForm(zone),
    ...(job.schedule && scheduleFields(job.schedule, zone)),
    ...(calendar && {
      closedDaysOfWeek: calendar.closedDaysOfWeek,
      closedDates: calendar.closedDates.join("\n"),
      roll: calendar.roll || Roll.SKIP,
    }),
    id: job.id,
    description: job.description,
    ...typedFields(job, zone),
  };
}

function typedFields(job: Job | undefined, zone: string): TypedFields {
  const entries = JOB_FIELDS.map((field) => {
    if (!job || !isSet(job, field)) return [field.name, field.kind === "switch" ? false : ""];
    const typed = typedValue(field, job[field.name], zone);
    // On an ordinary topic the server fills these defaults in. They must not go with the job if it moves to a target.
    const isFilledIn = field.followsTarget && !isTargetTopic(job.topic) && typed === String(field.default);
    return [field.name, isFilledIn ? "" : typed];
  });
  return Object.fromEntries(entries);
}

/** `value` is the one in the job's message. */
function typedValue(field: JobField, value: unknown, zone: string): string | boolean {
  switch (field.kind) {
    case "json":
      return payloadText(value as Value);
    case "span":
      return formatDuration(durationMs(value as Duration));
    case "instant":
      return instantText(value as Timestamp, zone);
    case "choice":
      return choiceName(field, value) ?? String(value);
    case "switch":
      return value as boolean;
    default:
      return String(value);
  }
}

function changedFields(before: JobForm, after: JobForm): FieldName[] {
  return (Object.keys(before) as FieldName[]).filter((name) => String(before[name]) !== String(after[name]));
}

/** The changed fields that would be saved. */
export function editedFields(before: JobForm, after: JobForm): FieldName[] {
  return changedFields(before, after).filter((name) => isInUse(after, name));
}

function scheduleFields({ kind }: Schedule, zone: string): Partial<JobForm> {
  switch (kind.case) {
    case "cron":
      return {
        kind: "cron",
        expression: kind.value.expression,
        dayRule: kind.value.dayRule || DayRule.LITERAL_STAR,
        dialect: kind.value.dialect,
      };
    case "rrule":
      return { kind: "rrule", rule: kind.value.text };
    case "at":
      return { kind: "at", time: instantText(kind.value.time, zone) };
    case "every": {
      const { interval, anchor } = kind.value;
      const intervalText = interval ? formatDuration(durationMs(interval)) : "";
      return { kind: "every", interval: intervalText, anchor: instantText(anchor, zone) };
    }
    case undefined:
      return {};
    default: {
      const { $typeName, $unknown, times, ...days } = kind.value;
      return { kind: kind.case, ...days, times: times.map(minuteOfDay).join(", ") };
    }
  }
}

/** A stored number beyond 2^53, such as 1e20, is written with an exponent, since the form would refuse its digits. */
function payloadText(payload: Value): string {
  const json = JSON.stringify(toJson(ValueSchema, payload), null, 2);
  let written = "";
  let end = 0;
  for (const { text, offset } of inexactNumbers(json)) {
    written += json.slice(end, offset) + Number(text).toExponential();
    end = offset + text.length;
  }
  return written + json.slice(end);
}

function instantText(instant: Timestamp | undefined, zone: string): string {
  return instant ? writeWallTime(timestampMs(instant), zone) : "";
}
