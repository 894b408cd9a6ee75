import { Code, ConnectError } from "@connectrpc/connect";
import { type FieldValue, JOB_FIELDS, type JobField, readFields } from "../core/job/fields.js";
import { toJobMessage } from "../core/job/message.js";
import { type Instant, parseInstant } from "../core/schedule/instant.js";
import { parseSchedule } from "../core/schedule/parse.js";
import type { Schedule, ScheduleInput } from "../core/schedule/schedule.js";
import type { Job } from "../gen/tocsin/v1/job_pb.js";
import { checkKeys, invalid, spanMs, text, wholeNumber } from "./arguments.js";
import { payloadJson } from "./json-value.js";
import type { TraceOptions } from "./transport/tracing.js";

const JOB_OVERHEAD_BYTES = 200;
const DATE_BYTES = 12;

/** A job's definition, in plain values. */
export interface JobInput {
  id: string;
  description?: string;
  /** A cron expression, or an object such as `{ every: { interval: "5m" } }`. */
  schedule: ScheduleInput | Schedule;
  /** Default: `"jobs"`. */
  topic?: string;
  /** Handed to each fire, as `JSON.stringify` writes it. A whole number beyond 2^53 is refused. */
  payload?: unknown;
  /** What becomes of several occurrences that are due together. Default: `"once"`. */
  catchUp?: "once" | "all" | "skip";
  /** What becomes of an occurrence while an earlier fire is unfinished. Default: `"allow"`, or the target's. */
  overlap?: "allow" | "wait" | "skip" | "replace";
  /** Delays each fire by up to this span: text such as `"5m"`, or milliseconds. */
  jitter?: string | number;
  /** No occurrence lies before this. */
  startAt?: Instant;
  /** No occurrence lies after this. */
  endAt?: Instant;
  /** Default: no limit. */
  maxRuns?: number;
  /** 1 means at most once. Default: 20, or the target's. */
  maxAttempts?: number;
  /** Default: the server's. */
  mode?: "live" | "test";
  /** Delete the job when its schedule makes its last fire. Default: false. */
  deleteAfterRun?: boolean;
  /** Aborts the handler's signal when it has run for this span. Default: never. */
  timeout?: string | number;
  /** The wait after the first failed attempt, which then doubles. Default: 1 s. */
  firstRetryDelay?: string | number;
  /** The longest wait between attempts. Default: 5 min. */
  longestRetryDelay?: string | number;
  /** Skips a run whose first delivery would be later than this. Default: 1 min under `catchUp: "skip"`, else never. */
  lateAfter?: string | number;
  /** Create the job paused. A job that exists stays as it is. Default: false. */
  startPaused?: boolean;
  /** The job's id until now. Its state, history and idempotency keys go to `id`. Once done, this changes nothing. */
  renamedFrom?: string;
}

export interface PutJobOptions extends TraceOptions {
  /** The job must be at this revision (0: it must not exist), or the call fails with `Aborted`. */
  expectedRevision?: number;
}

/** Its type makes the compiler refuse a field of the table that `JobInput` does not declare. */
const KEYS: readonly (keyof JobInput)[] = [
  "id",
  "description",
  "schedule",
  "renamedFrom",
  ...JOB_FIELDS.map(({ name }) => name),
];

/**
 * The message, and about how much of a request it fills. Refuses an unknown field, so that a typo never becomes a
 * default. Null is unset, except as a payload.
 */
export function toSizedJob(input: JobInput): { job: Job; bytes: number } {
  checkKeys(input, "job", KEYS);
  try {
    const schedule = input.schedule ?? undefined;
    const [id, description] = [text(input.id ?? "", "id"), text(input.description ?? "", "description")];
    const json = schedule === undefined ? undefined : parseSchedule(schedule).json;
    const values = readFields((field) => {
      const value = input[field.name];
      return value === undefined || (value === null && field.kind !== "json") ? undefined : readField(field, value);
    });
    const job = toJobMessage(id, description, json, values);
    job.renamedFrom = text(input.renamedFrom ?? "", "renamedFrom");
    const dates = json?.calendar?.closedDates.length ?? 0;
    const characters =
      id.length + description.length + (values.payloadJson?.length ?? 0) + (json?.rrule?.text.length ?? 0);
    return { job, bytes: JOB_OVERHEAD_BYTES + characters + DATE_BYTES * dates };
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
}

function readField(field: JobField, value: unknown): FieldValue {
  const { name } = field;
  switch (field.kind) {
    case "name":
      return text(value, name);
    case "json":
      return readPayload(value);
    case "count":
      return wholeNumber(value as number, name, field.min, field.max);
    case "span":
      return spanMs(value as string | number, name);
    case "instant":
      return parseInstant(value as Instant, name, field.rounding);
    case "switch":
      if (typeof value === "boolean") return value;
      throw invalid(name, value, "use true or false");
    case "choice":
      if (Object.hasOwn(field.choices, value as string)) return value as string;
      throw invalid(name, value, `use one of ${Object.keys(field.choices).join(", ")}`);
  }
}

function readPayload(payload: unknown): string {
  try {
    return payloadJson(payload);
  } catch (error) {
    throw new Error(`payload cannot be kept: ${ConnectError.from(error).rawMessage}`);
  }
}
