import { create, fromJson } from "@bufbuild/protobuf";
import { durationFromMs, timestampFromMs, type Value } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { type Instant, parseInstant } from "../core/schedule/instant.js";
import { parseSchedule } from "../core/schedule/parse.js";
import type { Schedule, ScheduleInput } from "../core/schedule/schedule.js";
import { JobMode } from "../gen/tocsin/v1/fire_pb.js";
import { CatchUp, type Job, JobSchema, Overlap } from "../gen/tocsin/v1/job_pb.js";
import { ScheduleSchema } from "../gen/tocsin/v1/schedule_pb.js";
import { checkKeys, invalid, MAX_INT32, spanMs, text, wholeNumber } from "./arguments.js";
import { encodePayload } from "./json-value.js";
import type { TraceOptions } from "./transport/tracing.js";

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
  /** What becomes of an occurrence while an earlier fire is unfinished. Default: `"allow"`. */
  overlap?: "allow" | "wait" | "skip";
  /** Delays each fire by up to this span: text such as `"5m"`, or milliseconds. */
  jitter?: string | number;
  /** No occurrence lies before this. */
  startAt?: Instant;
  /** No occurrence lies after this. */
  endAt?: Instant;
  /** Default: no limit. */
  maxRuns?: number;
  /** 1 means at most once. Default: 20. */
  maxAttempts?: number;
  /** Default: the server's. */
  mode?: "live" | "test";
  /** Delete the job when its schedule makes its last fire. Default: false. */
  deleteAfterRun?: boolean;
}

export interface PutJobOptions extends TraceOptions {
  /** The job must be at this revision (0: it must not exist), or the call fails with `Aborted`. */
  expectedRevision?: number;
}

const CATCH_UPS = { once: CatchUp.ONCE, all: CatchUp.ALL, skip: CatchUp.SKIP };
const OVERLAPS = { allow: Overlap.ALLOW, wait: Overlap.WAIT, skip: Overlap.SKIP };
const MODES = { live: JobMode.LIVE, test: JobMode.TEST };

const READERS: { [Field in keyof JobInput]-?: (value: NonNullable<JobInput[Field]>, field: string) => Job[Field] } = {
  id: text,
  description: text,
  schedule: (schedule) => fromJson(ScheduleSchema, parseSchedule(schedule).json),
  topic: text,
  payload: readPayload,
  catchUp: oneOf(CATCH_UPS),
  overlap: oneOf(OVERLAPS),
  jitter: (span, field) => durationFromMs(spanMs(span, field)),
  startAt: (instant, field) => timestampFromMs(parseInstant(instant, field, "up")),
  endAt: (instant, field) => timestampFromMs(parseInstant(instant, field, "down")),
  maxRuns: (count, field) => wholeNumber(count, field, 1, MAX_INT32),
  maxAttempts: (count, field) => wholeNumber(count, field, 1, 10_000),
  mode: oneOf(MODES),
  deleteAfterRun(flag, field) {
    if (typeof flag === "boolean") return flag;
    throw invalid(field, flag, "use true or false");
  },
};

/** Refuses an unknown field, so that a typo never becomes a default. */
export function toJob(input: JobInput): Job {
  checkKeys(input, "job", Object.keys(READERS));
  const job = create(JobSchema);
  try {
    for (const [field, read] of Object.entries(READERS)) {
      const value = input[field as keyof JobInput];
      const isAbsent = value === undefined || (value === null && field !== "payload");
      if (!isAbsent) Object.assign(job, { [field]: read(value as never, field) });
    }
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
  return job;
}

function oneOf<Enum>(choices: Record<string, Enum>): (name: string, field: string) => Enum {
  return (name, field) => {
    if (Object.hasOwn(choices, name)) return choices[name] as Enum;
    throw invalid(field, name, `use one of ${Object.keys(choices).join(", ")}`);
  };
}

function readPayload(payload: unknown): Value {
  try {
    return encodePayload(payload);
  } catch (error) {
    throw new Error(`payload cannot be kept: ${ConnectError.from(error).rawMessage}`);
  }
}
