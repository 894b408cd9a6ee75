import { type Duration, durationMs, type Timestamp, type Value } from "@bufbuild/protobuf/wkt";
import { JOB_FIELDS, type JobField } from "../../core/job/fields.js";
import { choiceName, isSet } from "../../core/job/message.js";
import { formatDuration } from "../../core/schedule/duration.js";
import { WEEKDAY_NAMES } from "../../core/schedule/wall-rule.js";
import { FireState } from "../../gen/tocsin/v1/fire_pb.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { CronDialect, DayRule, type Schedule, type TimeOfDay } from "../../gen/tocsin/v1/schedule_pb.js";
import { jsonText, nameOf } from "../fire-text.js";
import { formatTimestamp } from "../messages.js";
import { printTable } from "../terminal.js";

export function formatSpan(span: Duration | undefined): string {
  return span ? formatDuration(durationMs(span)) : "";
}

function formatTimes(times: readonly TimeOfDay[]): string {
  return times.map(({ hour, minute }) => [hour, minute].map((n) => String(n).padStart(2, "0")).join(":")).join(", ");
}

function scheduleFields(schedule: Schedule | undefined): Record<string, string> {
  const kind = schedule?.kind;
  switch (kind?.case) {
    case "cron":
      return {
        cron: kind.value.expression,
        dayRule: kind.value.dayRule === DayRule.FULL_RANGE ? "full-range" : "",
        dialect: kind.value.dialect
          ? (CronDialect[kind.value.dialect] ?? String(kind.value.dialect)).toLowerCase()
          : "",
      };
    case "at":
      return { at: formatTimestamp(kind.value.time) };
    case "every":
      return { every: formatSpan(kind.value.interval), anchor: formatTimestamp(kind.value.anchor) };
    case "daily":
      return { daily: formatTimes(kind.value.times) };
    case "weekly": {
      const days = kind.value.daysOfWeek.map((day) => WEEKDAY_NAMES[day]?.slice(0, 3).toLowerCase());
      return { weekly: days.join(", "), time: formatTimes(kind.value.times) };
    }
    case "monthly":
      return { monthly: kind.value.daysOfMonth.join(", "), time: formatTimes(kind.value.times) };
    default:
      return {};
  }
}

/** `value` is the one in the job's message. */
function fieldText(field: JobField, value: unknown): string {
  switch (field.kind) {
    case "json":
      return jsonText(value as Value);
    case "span":
      return formatSpan(value as Duration);
    case "instant":
      return formatTimestamp(value as Timestamp);
    case "choice":
      // A newer server may have a choice that this command does not know.
      return choiceName(field, value) ?? String(value);
    default:
      return String(value);
  }
}

/** The fields of the definition that are set, named and written as in a jobs file. */
export function definitionFields(job: Job): Map<string, string> {
  const fields = {
    description: job.description,
    ...scheduleFields(job.schedule),
    timezone: job.schedule?.timezone ?? "",
    ...Object.fromEntries(
      JOB_FIELDS.map((field) => [field.name, isSet(job, field) ? fieldText(field, job[field.name]) : ""]),
    ),
  };
  return new Map(Object.entries(fields).filter(([, value]) => value !== ""));
}

function nextOf(job: Job): string {
  return job.paused ? "paused" : formatTimestamp(job.nextFireAt) || "ended";
}

/** For the line that confirms a change. */
export function outlookOf(job: Job): string {
  if (job.paused) return "It is paused.";
  return job.nextFireAt ? `It fires next at ${formatTimestamp(job.nextFireAt)}.` : "It does not fire again.";
}

export function printJobs(jobs: readonly Job[]): void {
  printTable([
    ["ID", "NEXT", "RUNS", "LAST FIRE", "TOPIC", "SCHEDULE"],
    ...jobs.map((job) => [
      job.id,
      nextOf(job),
      String(job.runCount),
      job.lastFire ? nameOf(FireState, job.lastFire.state) : "",
      job.topic,
      job.summary,
    ]),
  ]);
}

export function printJob(job: Job): void {
  const { lastFire } = job;
  const rows = [
    ["id", job.id],
    ["schedule", job.summary],
    ...definitionFields(job),
    ["revision", String(job.revision)],
    ["created", formatTimestamp(job.createdAt)],
    ["next", nextOf(job)],
    ["last run", formatTimestamp(job.lastRunAt)],
    ["runs", String(job.runCount)],
    ["unfinished fires", String(job.unfinishedFires)],
    ["last fire", lastFire ? `${lastFire.id} (${nameOf(FireState, lastFire.state)})` : ""],
  ];
  printTable(rows.filter(([, value]) => value !== ""));
}
