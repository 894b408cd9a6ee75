import { create, fromJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { toDuration, toTimestamp } from "../../core/messages.js";
import { parseSchedule, type Schedule } from "../../core/schedule/index.js";
import { readZoneName } from "../../core/schedule/zone-data.js";
import { type Job, JobSchema } from "../../gen/tocsin/v1/job_pb.js";
import { duration, type FlagParser, oneOf } from "../flags.js";
import { attemptLimit, catchUp, mode, overlap, runLimit, toScheduleMessage } from "../job/definition.js";
import { DETAILS, KINDS, scheduleInputOf } from "../schedule-flags.js";
import type { Field, Fields } from "./fields.js";
import { instantOf, isNull, jsonOf, listOf, textOf } from "./values.js";
import { Mistake, type Tree } from "./yaml-tree.js";

const boolean = oneOf({ true: true, false: false, yes: true, no: false, on: true, off: false });

/** Every error is a `Mistake`, or starts with a field's path. */
export function readJob(id: string, line: number, written: Fields): Job {
  // An empty field is unset, which also takes back a merged one.
  const fields: Fields = Object.fromEntries(Object.entries(written).filter(([, tree]) => !isNull(tree)));
  const read = <T>(field: Field, reader: (tree: Tree, field: string) => T): T | undefined =>
    fields[field] && reader(fields[field], field);
  const parsed = <T>(field: Field, parse: FlagParser<T>) =>
    read(field, (tree) => parse(textOf(tree, field), field, undefined));
  const timezone = parsed("timezone", readZoneName);
  const instant = (field: Field, dayEdge?: "start" | "end") =>
    read(field, (tree) => instantOf(tree, field, timezone, dayEdge));
  const instantText = (field: Field, dayEdge?: "start") => {
    const ms = instant(field, dayEdge);
    return ms === undefined ? undefined : new Date(ms).toISOString();
  };

  const schedule: Schedule = parseSchedule({
    timezone,
    ...scheduleInputOf(kindOf(fields, line), {
      cron: read("cron", textOf),
      dayRule: read("dayRule", textOf),
      at: instantText("at"),
      every: read("every", textOf),
      anchor: instantText("anchor", "start"),
      daily: read("daily", listOf),
      weekly: read("weekly", listOf),
      monthly: read("monthly", listOf),
      time: read("time", listOf),
    }),
  });
  const jitterMs = parsed("jitter", duration);
  return create(JobSchema, {
    id,
    description: read("description", textOf),
    schedule: toScheduleMessage(schedule),
    topic: read("topic", textOf),
    payload: read("payload", (tree, field) => fromJson(ValueSchema, jsonOf(tree, field))),
    catchUp: parsed("catchUp", catchUp),
    overlap: parsed("overlap", overlap),
    jitter: jitterMs ? toDuration(jitterMs) : undefined,
    startAt: toTimestamp(instant("startAt", "start")),
    endAt: toTimestamp(instant("endAt", "end")),
    maxRuns: parsed("maxRuns", runLimit),
    maxAttempts: parsed("maxAttempts", attemptLimit),
    mode: parsed("mode", mode),
    deleteAfterRun: parsed("deleteAfterRun", boolean),
  });
}

function kindOf(fields: Fields, line: number): (typeof KINDS)[number] {
  const [kind, second] = KINDS.filter((candidate) => fields[candidate]);
  const mistake = (field: Field, problem: string) => new Mistake(fields[field]?.line ?? line, `${field}: ${problem}`);
  if (kind === undefined) throw new Mistake(line, `has no schedule; add one of ${KINDS.join(", ")}`);
  if (second) throw mistake(second, `is a second schedule beside ${kind}; keep one, or make two jobs`);
  for (const { key, kinds } of DETAILS) {
    if (fields[key] && !kinds.includes(kind)) {
      throw mistake(key, `goes with ${kinds.join(" or ")}, not ${kind}; leave it out`);
    }
  }
  if ((kind === "weekly" || kind === "monthly") && !fields.time) {
    throw mistake(kind, "needs a time of day; add one, as in time: 09:30");
  }
  return kind;
}
