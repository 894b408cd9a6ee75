// Converts values between their protobuf messages and the plain form that the rest of the code uses: times as
// milliseconds, payloads as JSON text, enums as names. A `field` argument is the path that an error starts with.

import { fromJson, fromJsonString, type JsonValue, toJsonString } from "@bufbuild/protobuf";
import { type Duration, type Timestamp, type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import {
  CronDialect,
  DayRule,
  Roll,
  type Schedule as ScheduleMessage,
  ScheduleSchema,
} from "../gen/tocsin/v1/schedule_pb.js";
import { invalid } from "./errors.js";
import { MAX_VALUE_BYTES } from "./limits.js";
import {
  parseSchedule,
  type Schedule,
  ScheduleError,
  type ScheduleInput,
  type ScheduleJson,
} from "./schedule/index.js";
import { ROOT } from "./schedule/input-values.js";
import { MAX_INSTANT_MS, MIN_INSTANT_MS } from "./schedule/instant.js";

const NANOS_PER_MS = 1_000_000;
const NANOS_PER_SECOND = 1_000_000_000;

/** A deadline rounds up and a "now" rounds down, so that rounding makes nothing early. */
export type Rounding = "up" | "down";

export function toTimestamp(ms: number): Timestamp;
export function toTimestamp(ms: number | undefined): Timestamp | undefined;
export function toTimestamp(atMs: number | undefined): Timestamp | undefined {
  if (atMs === undefined) return undefined;
  // A backoff can end after the year 9999, which JSON cannot say.
  const ms = Math.min(atMs, MAX_INSTANT_MS);
  return {
    $typeName: "google.protobuf.Timestamp",
    seconds: BigInt(Math.floor(ms / 1000)),
    nanos: (ms % 1000) * NANOS_PER_MS,
  };
}

export function toDuration(ms: number): Duration {
  return { ...toTimestamp(ms), $typeName: "google.protobuf.Duration" };
}

/** `field` may be a function, so that a request with many instants builds no names until one is wrong. */
export function instantMs(
  time: Timestamp | undefined,
  rounding: Rounding,
  field: string | (() => string),
): number | undefined {
  if (time === undefined) return undefined;
  const { seconds, nanos } = time;
  const ms =
    Number(seconds) * 1000 + (rounding === "up" ? Math.ceil(nanos / NANOS_PER_MS) : Math.floor(nanos / NANOS_PER_MS));
  const hasValidNanos = nanos >= 0 && nanos < NANOS_PER_SECOND;
  if (hasValidNanos && ms >= MIN_INSTANT_MS && ms <= MAX_INSTANT_MS) return ms;
  const name = typeof field === "string" ? field : field();
  if (!hasValidNanos) throw invalid(`${name}: nanos is ${nanos}; use 0 to 999,999,999`);
  const shown = new Date(ms).toJSON() ?? `${seconds} seconds`;
  throw invalid(`${name}: ${shown} is out of range; use the years 1970 to 9999`);
}

/** Rounds away from zero, so that a tiny span stays positive and a negative one is still refused. */
export function spanMs(span: Duration | undefined): number | undefined {
  if (span === undefined) return undefined;
  return Number(span.seconds) * 1000 + Math.sign(span.nanos) * Math.ceil(Math.abs(span.nanos) / NANOS_PER_MS);
}

/** A payload or result as JSON text, or why it cannot be that. */
export type Written = { readonly json: string } | { readonly fault: string };

/** A server's decoder thread hands a value over empty, with its content in `written`. */
export type WrittenValue = Value & { written?: Written };

/** For one that is over its limit by the number of its values alone, each of which takes a byte. */
export const TOO_MANY_VALUES: Written = { fault: "is over the limit of 64 KiB as JSON; send a reference instead" };

export function valueJson(value: WrittenValue | undefined, field: string): string | undefined {
  if (!value) return undefined;
  const written = value.written ?? writeValue(value);
  if ("fault" in written) throw invalid(`${field}: ${written.fault}`);
  return written.json;
}

export function writeValue(value: Value): Written {
  // Writing out a million values only to refuse them would take a second.
  if (countValues(value, MAX_VALUE_BYTES) > MAX_VALUE_BYTES) return TOO_MANY_VALUES;
  try {
    return { json: toJsonString(ValueSchema, value) };
  } catch (error) {
    return { fault: `is not JSON (${(error as Error).message})` };
  }
}

/** Stops counting once past the limit. */
function countValues({ kind }: Value, limit: number): number {
  if (kind.case !== "listValue" && kind.case !== "structValue") return 1;
  let count = 1;
  for (const member of kind.case === "listValue" ? kind.value.values : Object.values(kind.value.fields)) {
    count += countValues(member, limit - count);
    if (count > limit) break;
  }
  return count;
}

export function toValue(json: string | undefined): Value | undefined {
  return json === undefined ? undefined : fromJsonString(ValueSchema, json);
}

/** The engine's name for an enum value, by a table from names to values. Unspecified has none. */
export function nameOf<Name extends string>(
  table: Record<Name, number>,
  value: number,
  field: string,
): Name | undefined {
  if (value === 0) return undefined;
  const name = (Object.keys(table) as Name[]).find((candidate) => table[candidate] === value);
  if (name === undefined) throw unknownEnumValue(value, field);
  return name;
}

export function unknownEnumValue(value: number, field: string): Error {
  return invalid(`${field}: ${value} is not a value of this enum; use one that the API names`);
}

const ROLLS = { skip: Roll.SKIP, next: Roll.NEXT, previous: Roll.PREVIOUS };
const DAY_RULES = { "literal-star": DayRule.LITERAL_STAR, "full-range": DayRule.FULL_RANGE };
const DIALECTS = {
  vixie: CronDialect.VIXIE,
  quartz: CronDialect.QUARTZ,
  spring: CronDialect.SPRING,
  aws: CronDialect.AWS,
};

/** `field` is the schedule's path in the request. */
export function scheduleOf(
  message: ScheduleMessage | undefined,
  field: string,
  parse: (input: ScheduleInput) => Schedule = parseSchedule,
): Schedule {
  if (message === undefined)
    throw invalid(`${field}: is missing; give one of cron, at, every, daily, weekly, monthly or rrule`);
  try {
    const calendar = message.calendar && {
      closedDates: message.calendar.closedDates,
      closedDaysOfWeek: message.calendar.closedDaysOfWeek,
      roll: nameOf(ROLLS, message.calendar.roll, `${field}.calendar.roll`),
    };
    const timezone = message.timezone || undefined;
    return parse({ timezone, ...kindOf(message, field), calendar } as ScheduleInput);
  } catch (error) {
    if (!(error instanceof ScheduleError)) throw error;
    throw invalid(error.field === ROOT ? error.message.replace(ROOT, field) : `${field}.${error.message}`);
  }
}

function kindOf({ kind }: ScheduleMessage, field: string): object {
  switch (kind.case) {
    case "cron": {
      const dayRule = nameOf(DAY_RULES, kind.value.dayRule, `${field}.cron.dayRule`);
      const dialect = nameOf(DIALECTS, kind.value.dialect, `${field}.cron.dialect`);
      return { cron: { expression: kind.value.expression, dayRule, dialect } };
    }
    case "at":
      return { at: { time: dateOf(kind.value.time, `${field}.at.time`) } };
    case "every": {
      const { interval, anchor } = kind.value;
      const intervalMs = interval && Number(interval.seconds) * 1000 + interval.nanos / 1_000_000;
      return { every: { interval: intervalMs, anchor: dateOf(anchor, `${field}.every.anchor`) } };
    }
    case "rrule":
      return { rrule: { text: kind.value.text } };
    case undefined:
      return {};
    default: {
      const { $typeName, $unknown, times, ...days } = kind.value;
      return { [kind.case]: { ...days, times: times.map(({ hour, minute }) => ({ hour, minute })) } };
    }
  }
}

/** As a number, an instant of the 1970s would be taken for seconds. */
function dateOf(time: Timestamp | undefined, field: string): Date | undefined {
  const ms = instantMs(time, "up", field);
  return ms === undefined ? undefined : new Date(ms);
}

export function toScheduleMessage(json: ScheduleJson): ScheduleMessage {
  return fromJson(ScheduleSchema, json as unknown as JsonValue);
}
