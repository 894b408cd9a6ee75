// From what a user says about a job to the definition that is stored: checked, with its defaults, in canonical form.

import { invalid } from "../errors.js";
import { checkBytes, checkId, checkRange, checkSpan, checkValue } from "../limits.js";
import { RecentCache } from "../recent-cache.js";
import { Calendar } from "../schedule/calendar.js";
import { parseDuration } from "../schedule/duration.js";
import type { Schedule, ScheduleJson } from "../schedule/index.js";
import { parseStoredSchedule } from "../schedule/parse.js";
import { summarize } from "../schedule/summary.js";
import { zoneDataVersion } from "../schedule/zone-data.js";
import { isTargetTopic } from "../targets.js";
import { type FieldValue, type FieldValues, type GivenValues, JOB_FIELDS, type JobField } from "./fields.js";

export const MIN_INTERVAL_MS = 100;
const MAX_DESCRIPTION_BYTES = 4096;
const CACHED_SCHEDULE_CHARACTERS = 512 * 1024;

/** A job as a user gives it. What is absent takes its default. */
export interface JobDraft extends GivenValues {
  readonly id: string;
  readonly description?: string | undefined;
  readonly schedule: Schedule;
  /** An instruction, and no part of the definition. */
  readonly renamedFrom?: string | undefined;
}

/** A job as it is stored. Equal definitions have equal JSON. */
export interface JobDefinition extends FieldValues {
  readonly description: string;
  readonly schedule: ScheduleJson;
}

/** Checks a job and puts it in canonical form. `path` is where it stands in the request. */
export function definitionOf(draft: JobDraft, path: string): JobDefinition {
  const { description = "" } = draft;
  // Equal schedules become one object, by which all that follows from them is found.
  const schedule = knownByText(JSON.stringify(packSchedule(draft.schedule.json)), () => draft.schedule.json).json;
  checkId(`${path}.id`, draft.id);
  const definition = buildDefinition(description.toWellFormed(), schedule, (field) => {
    const given = draft[field.key];
    if (given !== undefined && given !== "" && given !== false) return checked(field, given, `${path}.${field.name}`);
    return field.followsTarget && isTargetTopic(draft.topic ?? "") ? undefined : field.default;
  });
  checkBytes(`${path}.description`, description, MAX_DESCRIPTION_BYTES);
  if (schedule.every && parseDuration(schedule.every.interval, "interval") < MIN_INTERVAL_MS) {
    throw invalid(
      `${path}.schedule.every.interval: ${schedule.every.interval} is too short; a job needs at least ${MIN_INTERVAL_MS} ms`,
    );
  }
  if (endsBeforeStart(draft)) {
    const endAt = new Date(draft.endAtMs as number).toISOString();
    throw invalid(`${path}.endAt: ${endAt} is before startAt; swap them or leave one out`);
  }
  const { firstRetryDelayMs = 0, longestRetryDelayMs = firstRetryDelayMs } = definition;
  if (longestRetryDelayMs < firstRetryDelayMs) {
    throw invalid(`${path}.longestRetryDelay: is shorter than firstRetryDelay; swap them or leave one out`);
  }
  return definition;
}

export function endsBeforeStart({ startAtMs, endAtMs }: GivenValues): boolean {
  return startAtMs !== undefined && endAtMs !== undefined && endAtMs < startAtMs;
}

/** The value in canonical form, if it is within the field's limits. */
function checked(field: JobField, value: FieldValue, path: string): FieldValue {
  if (field.kind === "name") checkId(path, value as string);
  if (field.kind === "count") checkRange(path, value as number, field.min, field.max);
  if (field.kind === "span") checkSpan(path, value as number, field.minMs, field.maxMs);
  if (field.kind !== "json") return value;
  checkValue(path, value as string);
  // Go and Python send a protobuf map in any order, which must not count as a change.
  return canonicalJson(JSON.parse(value as string));
}

/** JSON with the keys of each object in order. */
export function canonicalJson(json: unknown): string {
  return JSON.stringify(json, (_key, value: unknown) => {
    if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

const BLANK: Record<string, unknown> = Object.fromEntries(
  ["description", "schedule", ...JOB_FIELDS.map(({ key }) => key)].map((key) => [key, undefined]),
);

/** Asks for each field in the table's order. It fills a copy of one blank, so that definitions share a shape in V8. */
export function buildDefinition(
  description: string,
  schedule: ScheduleJson,
  read: (field: JobField) => FieldValue | undefined,
): JobDefinition {
  const definition = { ...BLANK };
  definition.description = description;
  definition.schedule = schedule;
  for (const field of JOB_FIELDS) definition[field.key] = read(field);
  return definition as unknown as JobDefinition;
}

/** What is worked out once for all the jobs that have one schedule. */
interface KnownSchedule {
  readonly json: ScheduleJson;
  readonly schedule: Schedule;
  summary?: { readonly text: string; readonly zoneData: string };
}

const schedulesByText = new RecentCache<KnownSchedule>(CACHED_SCHEDULE_CHARACTERS, (_, text) => text.length);
/** One tick asks for the same schedule several times, and its text can be long. */
const schedulesByJson = new WeakMap<ScheduleJson, KnownSchedule>();

function knownSchedule(json: ScheduleJson): KnownSchedule {
  let known = schedulesByJson.get(json);
  if (known) return known;
  known = knownByText(JSON.stringify(packSchedule(json)), () => json);
  schedulesByJson.set(json, known);
  return known;
}

function knownByText(text: string, jsonOf: () => ScheduleJson): KnownSchedule {
  let known = schedulesByText.get(text);
  if (!known) {
    const json = jsonOf();
    known = { json, schedule: parseStoredSchedule(json) };
    schedulesByText.set(text, known);
  }
  return known;
}

/** A stored schedule, parsed; throws if it is not valid. Parsing costs far more than a next fire, hence the cache. */
export function storedSchedule(json: ScheduleJson): Schedule {
  return knownSchedule(json).schedule;
}

/** A stored schedule in one line of English. */
export function storedSummary(json: ScheduleJson): string {
  const known = knownSchedule(json);
  const zoneData = zoneDataVersion();
  if (known.summary?.zoneData !== zoneData) known.summary = { text: summarize(known.schedule), zoneData };
  return known.summary.text;
}

/** A schedule as a store keeps it, with its calendar packed. */
export type PackedSchedule = Omit<ScheduleJson, "calendar"> & { calendar?: string };

export function packSchedule(json: ScheduleJson): PackedSchedule {
  return json.calendar ? { ...json, calendar: Calendar.read(json.calendar).packed } : (json as PackedSchedule);
}

/** Throws if the schedule is not valid. Equal schedules come out as one object. */
export function unpackSchedule(packed: PackedSchedule): ScheduleJson {
  const jsonOf = () =>
    packed.calendar ? { ...packed, calendar: Calendar.unpack(packed.calendar).json } : (packed as ScheduleJson);
  return knownByText(JSON.stringify(packed), jsonOf).json;
}
