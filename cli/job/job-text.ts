import { type Duration, durationMs, type Timestamp, type Value } from "@bufbuild/protobuf/wkt";
import { JOB_FIELDS, type JobField, readFields } from "../../core/job/fields.js";
import { choiceName, isSet, toJobMessage } from "../../core/job/message.js";
import { formatDuration } from "../../core/schedule/duration.js";
import { isTargetTopic, type TargetKind, targetDefault, targetKindOf } from "../../core/targets.js";
import { FireState } from "../../gen/tocsin/v1/fire_pb.js";
import type { Target } from "../../gen/tocsin/v1/fire_service_pb.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { CronDialect, DayRule, type Schedule, type TimeOfDay } from "../../gen/tocsin/v1/schedule_pb.js";
import { calendarFields, weekdaysText } from "../calendar/calendar-text.js";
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
    case "weekly":
      return { weekly: weekdaysText(kind.value.daysOfWeek), time: formatTimes(kind.value.times) };
    case "rrule":
      return { rrule: kind.value.text.trim().replace(/\s*\n/g, " ") };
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

function followsTarget(job: Job, field: JobField): boolean {
  return !!field.followsTarget && isTargetTopic(job.topic);
}

function unsetText(job: Job, field: JobField, kind: TargetKind | undefined): string {
  return followsTarget(job, field) ? `${targetDefault(kind, field.key) ?? ""} (target's default)`.trimStart() : "";
}

/** The fields that are set, named and written as in a jobs file, and those that a target of `kind` supplies. */
export function definitionFields(job: Job, kind?: TargetKind): Map<string, string> {
  const fields = {
    description: job.description,
    ...scheduleFields(job.schedule),
    ...calendarFields(job.schedule?.calendar),
    timezone: job.schedule?.timezone ?? "",
    ...Object.fromEntries(
      JOB_FIELDS.map((field) => [
        field.name,
        isSet(job, field) ? fieldText(field, job[field.name]) : unsetText(job, field, kind),
      ]),
    ),
  };
  return new Map(Object.entries(fields).filter(([, value]) => value !== ""));
}

/** The fields of a job that sets nothing. */
const DEFAULTS = definitionFields(
  toJobMessage(
    "",
    "",
    undefined,
    readFields((field) => field.default),
  ),
).set("timezone", "UTC");

/** The fields that differ from leaving them out. On a target's topic, even `overlap: allow` does. */
export function givenFields(job: Job): [name: string, text: string][] {
  return [...definitionFields(job)].filter(([name, text]) => {
    const field = JOB_FIELDS.find((candidate) => candidate.name === name);
    return field && followsTarget(job, field) ? isSet(job, field) : DEFAULTS.get(name) !== text;
  });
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

function workerOf(job: Job, target: Target | undefined): string {
  if (!isTargetTopic(job.topic)) return "";
  if (target?.hasWorker) return "connected";
  return `${target ? "none at the moment" : "none has ever run this target"}; its fires wait for one`;
}

/** `target` is the one that the job's topic names, if a worker has declared it. */
export function printJob(job: Job, target: Target | undefined): void {
  const { lastFire } = job;
  const rows = [
    ["id", job.id],
    ["schedule", job.summary],
    ...definitionFields(job, target && targetKindOf(target.kind)),
    ["worker", workerOf(job, target)],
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
