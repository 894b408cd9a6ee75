import { create, fromJson, type JsonValue } from "@bufbuild/protobuf";
import { durationFromMs, timestampFromMs, type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { parseExactJson } from "../../../core/json-text.js";
import { parseDuration } from "../../../core/schedule/duration.js";
import { readInteger } from "../../../core/schedule/input-values.js";
import type { Rounding } from "../../../core/schedule/instant.js";
import { parseSchedule } from "../../../core/schedule/parse.js";
import type { Schedule, ScheduleInput } from "../../../core/schedule/schedule.js";
import { ScheduleError } from "../../../core/schedule/schedule-error.js";
import { readZoneName } from "../../../core/schedule/zone-data.js";
import { type Job, JobSchema } from "../../../gen/tocsin/v1/job_pb.js";
import { DayRule, ScheduleSchema } from "../../../gen/tocsin/v1/schedule_pb.js";
import { errorsOf, type FieldErrors } from "./field-errors.js";
import type { JobForm } from "./job-form.js";
import { readWallTime } from "./wall-time.js";

const MIN_INTERVAL_MS = 100;
const MAX_ATTEMPTS = 10_000;
const MAX_INT32 = 2 ** 31 - 1;

/** What decides when a job fires. */
export interface Timing {
  schedule: Schedule;
  startAtMs?: number;
  endAtMs?: number;
  maxRuns?: number;
}

export interface Reading {
  /** Absent if any field is wrong. */
  job?: Job;
  /** Absent only if one of its own fields is wrong, so a job with no id yet still has a preview. */
  timing?: Timing;
  errors: FieldErrors;
}

/** Reads every field, so that all mistakes show at once. Sizes are left to the server. `opened` is the job being edited. */
export function readForm(form: JobForm, opened?: Job): Reading {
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
  const optional = <Result>(text: string, read: (text: string) => Result) =>
    text.trim() === "" ? undefined : attempt(() => read(text));

  const zone = attempt(() => readZoneName(form.timezone)) ?? "UTC";
  const schedule = attempt(() => parseSchedule({ timezone: zone, ...kindInput(form, zone) }));
  const instant = (field: "startAt" | "endAt", rounding: Rounding) =>
    optional(form[field], (text) => readWallTime(text, zone, field, rounding));
  const startAtMs = instant("startAt", "up");
  const endAtMs = instant("endAt", "down");
  if (startAtMs !== undefined && endAtMs !== undefined && endAtMs < startAtMs) {
    errors.endAt = "This is before the start; swap them or leave one out";
  }
  const maxRuns = optional(form.maxRuns, (text) => readInteger(text, "maxRuns", 1, MAX_INT32));
  const timing = schedule && Object.keys(errors).length === 0 ? { schedule, startAtMs, endAtMs, maxRuns } : undefined;

  const id = opened?.id ?? form.id.trim();
  if (id === "") errors.id = "Give the job an id, such as reports/daily";
  const payload = optional(form.payload, readPayload);
  const jitterMs = optional(form.jitter, (text) => parseDuration(text, "jitter"));
  const maxAttempts = optional(form.maxAttempts, (text) => readInteger(text, "maxAttempts", 1, MAX_ATTEMPTS));
  if (!timing || Object.keys(errors).length > 0) return { timing, errors };

  const job = create(JobSchema, {
    id,
    description: form.description,
    schedule: fromJson(ScheduleSchema, timing.schedule.json),
    // Stray spaces are dropped from what is typed, but not from a topic that was stored with them.
    topic: form.topic === opened?.topic ? form.topic : form.topic.trim(),
    payload,
    catchUp: form.catchUp,
    overlap: form.overlap,
    jitter: jitterMs ? durationFromMs(jitterMs) : undefined,
    startAt: startAtMs === undefined ? undefined : timestampFromMs(startAtMs),
    endAt: endAtMs === undefined ? undefined : timestampFromMs(endAtMs),
    maxRuns,
    maxAttempts,
    mode: form.mode,
    deleteAfterRun: form.deleteAfterRun,
  });
  return { job, timing, errors };
}

function kindInput(form: JobForm, zone: string): Exclude<ScheduleInput, string> {
  switch (form.kind) {
    case "cron":
      return { cron: { expression: form.expression, dayRule: DayRule[form.dayRule] } };
    case "at":
      return {
        at: { time: new Date(readWallTime(filled(form.time, "time", "2030-01-31 09:00"), zone, "time", "up")) },
      };
    case "every": {
      const interval = parseDuration(filled(form.interval, "interval", "15m"), "interval");
      if (interval < MIN_INTERVAL_MS) throw new ScheduleError("interval", "is too short; a job needs at least 100ms");
      const anchor = form.anchor.trim() === "" ? undefined : new Date(readWallTime(form.anchor, zone, "anchor", "up"));
      return { every: { interval, anchor } };
    }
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

function readPayload(text: string): Value {
  try {
    return fromJson(ValueSchema, parseExactJson(text.trim(), "payload") as JsonValue);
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
