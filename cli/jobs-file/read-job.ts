import { type FieldValue, type JobField, readFields } from "../../core/job/fields.js";
import { toJobMessage } from "../../core/job/message.js";
import { checkId } from "../../core/limits.js";
import { parseSchedule, type Schedule } from "../../core/schedule/index.js";
import { readZoneName } from "../../core/schedule/zone-data.js";
import { targetTopic } from "../../core/targets.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { parserOf } from "../job/definition.js";
import { DETAILS, KINDS, scheduleInputOf } from "../schedule-flags.js";
import type { Field, Fields } from "./fields.js";
import type { Calendars } from "./read-calendar.js";
import { instantOf, isNull, jsonOf, listOf, textOf } from "./values.js";
import { Mistake, type Tree } from "./yaml-tree.js";

/** Every error is a `Mistake`, or starts with a field's path. */
export function readJob(id: string, line: number, written: Fields, calendars: Calendars): Job {
  // An empty field is unset, which also takes back a merged one.
  const fields: Fields = Object.fromEntries(Object.entries(written).filter(([, tree]) => !isNull(tree)));
  const read = <T>(field: Field, reader: (tree: Tree, field: string) => T): T | undefined =>
    fields[field] && reader(fields[field], field);
  const timezone = read("timezone", (tree, field) => readZoneName(textOf(tree, field)));
  const instantText = (field: Field, dayEdge?: "start") => {
    const ms = read(field, (tree) => instantOf(tree, field, timezone, dayEdge));
    return ms === undefined ? undefined : new Date(ms).toISOString();
  };

  const shared = read("calendar", (tree) => calendars.of(tree));
  const roll = read("roll", textOf);
  if (fields.roll && !shared) throw new Mistake(fields.roll.line, "roll: goes with calendar; add one, or leave it out");

  const schedule: Schedule = parseSchedule({
    timezone,
    calendar: roll === undefined ? shared : { ...shared, roll },
    ...scheduleInputOf(kindOf(fields, line), {
      cron: read("cron", textOf),
      dayRule: read("dayRule", textOf),
      dialect: read("dialect", textOf),
      at: instantText("at"),
      every: read("every", textOf),
      anchor: instantText("anchor", "start"),
      daily: read("daily", listOf),
      weekly: read("weekly", listOf),
      monthly: read("monthly", listOf),
      time: read("time", listOf),
      rrule: read("rrule", linesOf),
    }),
  });
  // An expression or a rule may name the zone itself.
  const namedZone = schedule.json.timezone === "UTC" ? timezone : schedule.json.timezone;
  const values = readFields((field) => read(field.name, (tree) => readField(field, tree, namedZone)));
  const job = toJobMessage(id, read("description", textOf), schedule.json, { ...values, topic: topicOf(id, fields) });
  return { ...job, renamedFrom: read("renamedFrom", textOf) ?? "" };
}

function linesOf(tree: Tree, field: string): string[] {
  return (tree.kind === "list" ? tree.items : [tree]).map((item) => textOf(item, field));
}

function topicOf(id: string, fields: Fields): string | undefined {
  const [first, second] = (["command", "http", "target", "topic"] as const).filter((key) => fields[key]);
  if (!first) return undefined;
  if (second) throw new Mistake((fields[second] as Tree).line, `${second}: stands beside ${first}; keep one`);
  if (first === "command" || first === "http") return targetTopic(id);
  const text = textOf(fields[first] as Tree, first);
  if (first === "topic") return text;
  checkId(first, text);
  return targetTopic(text);
}

/** A field is written as its flag is, except that JSON may be any YAML and an instant may be in the job's zone. */
function readField(field: JobField, tree: Tree, timezone: string | undefined): FieldValue {
  const { name } = field;
  if (field.kind === "json") return JSON.stringify(jsonOf(tree, name));
  if (field.kind === "instant") return instantOf(tree, name, timezone, field.rounding === "up" ? "start" : "end");
  return parserOf(field)(textOf(tree, name), name, undefined);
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
