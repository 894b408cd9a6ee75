import { fromJson, type JsonValue, toJsonString } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { endsBeforeStart, MIN_INTERVAL_MS } from "../../../core/job/definition.js";
import { type FieldValue, type GivenValues, type JobField, readFields } from "../../../core/job/fields.js";
import { toJobMessage } from "../../../core/job/message.js";
import { parseExactJson } from "../../../core/json-text.js";
import { checkPayload, problemsText } from "../../../core/pact/params.js";
import { Calendar, type CalendarJson } from "../../../core/schedule/calendar.js";
import { parseDuration } from "../../../core/schedule/duration.js";
import { readInteger } from "../../../core/schedule/input-values.js";
import { parseSchedule } from "../../../core/schedule/parse.js";
import type { Schedule, ScheduleInput } from "../../../core/schedule/schedule.js";
import { ScheduleError } from "../../../core/schedule/schedule-error.js";
import { readZoneName } from "../../../core/schedule/zone-data.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import type { PactParam } from "../../../gen/tocsin/v1/pact_pb.js";
import { DayRule } from "../../../gen/tocsin/v1/schedule_pb.js";
import { readClosedDates } from "./closed-dates.js";
import { errorsOf, type FieldErrors } from "./field-errors.js";
import type { JobForm } from "./job-form.js";
import { readWallTime } from "./wall-time.js";

/** What decides when a job fires: its schedule and the fields under Limits. */
export interface Timing extends GivenValues {
  schedule: Schedule;
}

export interface Reading {
  /** Absent if any field is wrong. */
  job?: Job;
  /** Absent only if one of its own fields is wrong, so a job with no id yet still has a preview. */
  timing?: Timing;
  errors: FieldErrors;
}

/**
 * Reads every field, so that all mistakes show at once. Sizes are left to the server. `opened` is the job being edited,
 * and `params` are those of its Pact target.
 */
export function readForm(form: JobForm, opened?: Job, params?: readonly PactParam[]): Reading {
  const errors: FieldErrors = {};
  const attempt = <Result>(read: () => Result): Result | undefined => {
    try {
      return read();
    } catch (error) {
      const found = error instanceof ScheduleError && errorsOf(error.message);
      if (!found) throw error;
      Object.assign(errors, found);
      return undefined;
    }
  };

  const typedZone = attempt(() => readZoneName(form.timezone));
  const calendar = form.kind === "at" ? undefined : attempt(() => calendarOf(form));
  // An empty zone leaves it to a cron expression or a rule to name one.
  const timezone = form.timezone.trim() === "" ? undefined : typedZone;
  const schedule = attempt(() => jobSchedule(form, { timezone, ...kindInput(form, typedZone ?? "UTC"), calendar }));
  const zone = schedule?.json.timezone ?? typedZone ?? "UTC";
  const read = (field: JobField) => attempt(() => readField(field, form[field.name], zone, opened));
  const limits = readFields((field) => (field.form.section === "limits" ? read(field) : undefined));
  if (endsBeforeStart(limits)) errors.endAt = "This is before the start; swap them or leave one out";
  const timing = schedule && Object.keys(errors).length === 0 ? { ...limits, schedule } : undefined;

  const id = opened?.id ?? form.id.trim();
  if (id === "") errors.id = "Give the job an id, such as reports/daily";
  const values = readFields((field) => limits[field.key] ?? read(field));
  const { firstRetryDelayMs = 0, longestRetryDelayMs = firstRetryDelayMs } = values;
  if (longestRetryDelayMs < firstRetryDelayMs) {
    errors.longestRetryDelay = "This is shorter than the first retry delay; swap them or leave one out";
  }
  const checked = params && !errors.payload && checkPayload(params, JSON.parse(values.payloadJson ?? "null"));
  if (checked && !checked.ok) errors.payload = problemsText(checked.problems);
  if (!timing || Object.keys(errors).length > 0) return { timing, errors };
  return { job: toJobMessage(id, form.description, timing.schedule.json, values), timing, errors };
}

function readField(field: JobField, typed: string | boolean, zone: string, opened?: Job): FieldValue | undefined {
  const { name } = field;
  if (typeof typed === "boolean") return typed;
  // Stray spaces are dropped from what is typed, but not from a name that was stored with them.
  if (field.kind === "name" && typed === opened?.[name]) return typed;
  if (typed.trim() === "") return undefined;
  switch (field.kind) {
    case "json":
      return readPayload(typed);
    case "count":
      return readInteger(typed, name, field.min, field.max);
    case "span":
      return parseDuration(typed, name);
    case "instant":
      return readWallTime(typed, zone, name, field.rounding);
    case "choice":
      if (Object.hasOwn(field.choices, typed)) return typed;
      throw new ScheduleError(name, "is newer than this page; reload it");
    default:
      return typed.trim();
  }
}

function calendarOf({ closedDates, closedDaysOfWeek, roll }: JobForm): CalendarJson {
  return Calendar.read({ closedDates: readClosedDates(closedDates), closedDaysOfWeek, roll }).json;
}

function jobSchedule(form: JobForm, input: ScheduleInput): Schedule {
  try {
    const schedule = parseSchedule(input);
    const { every } = schedule.json;
    if (!every || parseDuration(every.interval, "interval") >= MIN_INTERVAL_MS) return schedule;
    throw new ScheduleError("every.interval", `is too short; a job needs at least ${MIN_INTERVAL_MS}ms`);
  } catch (error) {
    // `@every` makes an interval of a cron expression, and an interval's fields are then not in view.
    if (form.kind !== "cron" || !(error instanceof ScheduleError) || !error.field.startsWith("every.")) throw error;
    throw new ScheduleError("expression", `is an interval, whose ${error.message.replace(/^every\.(\w+):/, "$1")}`);
  }
}

function kindInput(form: JobForm, zone: string): Exclude<ScheduleInput, string> {
  switch (form.kind) {
    case "cron":
      if (form.dialect) return { cron: { expression: form.expression, dialect: String(form.dialect) } };
      return { cron: { expression: form.expression, dayRule: DayRule[form.dayRule] } };
    case "at":
      return {
        at: { time: new Date(readWallTime(filled(form.time, "time", "2030-01-31 09:00"), zone, "time", "up")) },
      };
    case "every": {
      const interval = parseDuration(filled(form.interval, "interval", "15m"), "interval");
      const anchor = form.anchor.trim() === "" ? undefined : new Date(readWallTime(form.anchor, zone, "anchor", "up"));
      return { every: { interval, anchor } };
    }
    case "rrule":
      return { rrule: { text: form.rule } };
    case "daily":
      return { daily: { times: timesOf(form) } };
    case "weekly":
      return { weekly: { daysOfWeek: chosen(form, "daysOfWeek"), times: timesOf(form) } };
    case "monthly":
      return { monthly: { daysOfMonth: chosen(form, "daysOfMonth"), times: timesOf(form) } };
  }
}

function timesOf(form: JobForm): string[] {
  return filled(form.times.replace(/[,;]/g, " "), "times", "09:30").split(/\s+/);
}

function filled(text: string, field: string, example: string): string {
  if (text.trim() === "") throw new ScheduleError(field, `is empty; write it like ${example}`);
  return text.trim();
}

function chosen(form: JobForm, field: "daysOfWeek" | "daysOfMonth"): number[] {
  if (form[field].length === 0) throw new ScheduleError(field, "choose at least one day");
  return form[field];
}

function readPayload(text: string): string {
  try {
    return toJsonString(ValueSchema, fromJson(ValueSchema, parseExactJson(text.trim(), "payload") as JsonValue));
  } catch (error) {
    const { message } = error as Error;
    throw new ScheduleError(
      "payload",
      error instanceof SyntaxError
        ? `is not JSON: ${message}`
        : message.replace(/^payload(: )?/, (_, isWhole) => (isWhole ? "" : "at payload")),
    );
  }
}
