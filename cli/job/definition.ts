// What the flags of a job and the fields of a jobs file have in common.

import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import { MAX_BATCH } from "../../core/limits.js";
import type { Schedule } from "../../core/schedule/index.js";
import { JobMode } from "../../gen/tocsin/v1/fire_pb.js";
import { CatchUp, Overlap } from "../../gen/tocsin/v1/job_pb.js";
import { type Schedule as ScheduleMessage, ScheduleSchema } from "../../gen/tocsin/v1/schedule_pb.js";
import { integer, oneOf } from "../flags.js";
import { DETAILS } from "../schedule-flags.js";

export const MAX_INT32 = 2 ** 31 - 1;

export const catchUp = oneOf({ once: CatchUp.ONCE, all: CatchUp.ALL, skip: CatchUp.SKIP });
export const overlap = oneOf({ allow: Overlap.ALLOW, wait: Overlap.WAIT, skip: Overlap.SKIP });
export const mode = oneOf({ live: JobMode.LIVE, test: JobMode.TEST });
export const runLimit = integer(1, MAX_INT32);
export const attemptLimit = integer(1, MAX_BATCH);

export function toScheduleMessage(schedule: Schedule): ScheduleMessage {
  return fromJson(ScheduleSchema, schedule.json as unknown as JsonValue);
}

/** Finds the field that the user wrote in a message that starts with a path, such as `schedule.weekly.times[0]: `. */
export function splitRefusal(message: string): { field: string | undefined; problem: string } {
  const [path, head, detail = ""] = /^(?:schedule\.)?(\w+)(?:\.(\w+))?\S*: /.exec(message) ?? [""];
  const field = DETAILS.find(({ key, kinds }) => detail.startsWith(key) && kinds.some((kind) => kind === head));
  return { field: field?.key ?? head, problem: message.slice(path.length) };
}
