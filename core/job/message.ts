// Converts a job to and from the `Job` message. A field that is unset on one side is unset on the other.

import { create } from "@bufbuild/protobuf";
import { type Duration, FeatureSet_FieldPresence, type Timestamp, type Value } from "@bufbuild/protobuf/wkt";
import { type Job, JobSchema } from "../../gen/tocsin/v1/job_pb.js";
import { invalid } from "../errors.js";
import {
  instantMs,
  scheduleOf,
  spanMs,
  toDuration,
  toScheduleMessage,
  toTimestamp,
  toValue,
  unknownEnumValue,
  valueJson,
} from "../messages.js";
import type { ScheduleJson } from "../schedule/index.js";
import type { JobDraft } from "./definition.js";
import { type FieldValue, type GivenValues, JOB_FIELDS, type JobField, readFields } from "./fields.js";

/** `path` is where the job stands in the request. */
export function jobDraftOf(job: Job | undefined, path: string): JobDraft {
  if (job === undefined) throw invalid(`${path}: is missing; give a job with an id and a schedule`);
  return {
    id: job.id,
    description: job.description,
    renamedFrom: job.renamedFrom || undefined,
    schedule: scheduleOf(job.schedule, `${path}.schedule`),
    ...readFields((field) =>
      isSet(job, field) ? plainValue(field, job[field.name], `${path}.${field.name}`) : undefined,
    ),
  };
}

/** Protobuf cannot tell zero from unset, unless the field is a message or is declared `optional`. */
export function isSet(job: Job, { name }: JobField): boolean {
  return JobSchema.field[name].presence === FeatureSet_FieldPresence.IMPLICIT ? !!job[name] : job[name] !== undefined;
}

/** The name of a choice, by its value in the message's enum. */
export function choiceName({ choices }: JobField & { kind: "choice" }, value: unknown): string | undefined {
  return Object.keys(choices).find((name) => choices[name]?.value === value);
}

function plainValue(field: JobField, value: unknown, path: string): FieldValue | undefined {
  switch (field.kind) {
    case "json":
      return valueJson(value as Value, path);
    case "span":
      return spanMs(value as Duration);
    case "instant":
      return instantMs(value as Timestamp, field.rounding, path);
    case "choice": {
      const name = choiceName(field, value);
      if (name === undefined) throw unknownEnumValue(value as number, path);
      return name;
    }
    default:
      return value as FieldValue;
  }
}

/** A message with the job's definition, and none of what the server adds. */
export function toJobMessage(
  id: string,
  description: string | undefined,
  schedule: ScheduleJson | undefined,
  values: GivenValues,
): Job {
  // Given fields, `create` walks all of them.
  const job = create(JobSchema);
  job.id = id;
  job.description = description ?? "";
  if (schedule) job.schedule = toScheduleMessage(schedule);
  for (const field of JOB_FIELDS) {
    const given = values[field.key];
    const value = given === undefined ? undefined : messageValue(field, given);
    if (value !== undefined) (job as Record<string, unknown>)[field.name] = value;
  }
  return job;
}

function messageValue(field: JobField, value: FieldValue): unknown {
  switch (field.kind) {
    case "json":
      return toValue(value as string);
    case "span":
      // A span that is zero by default, as the jitter is, is shown only when there is one.
      return value === 0 && field.default === 0 ? undefined : toDuration(value as number);
    case "instant":
      return toTimestamp(value as number);
    case "choice":
      return field.choices[value as string]?.value;
    default:
      return value;
  }
}
