// Readers for the parts of a schedule's input. Like protobuf JSON, they take null for absent, snake_case keys and
// integers in quotes.

import type { CronDialect, DayRule, Roll } from "./schedule.js";
import { ScheduleError, show } from "./schedule-error.js";
import { unknownKeyProblem } from "./unknown-key.js";
import { sortedSet, WEEKDAY_NAMES } from "./wall-rule.js";

/** The field that stands for the schedule as a whole. */
export const ROOT = "schedule";

const DAY_RULES = new Map<string, DayRule>([
  ["0", "DAY_RULE_LITERAL_STAR"],
  ["unspecified", "DAY_RULE_LITERAL_STAR"],
  ["1", "DAY_RULE_LITERAL_STAR"],
  ["literal_star", "DAY_RULE_LITERAL_STAR"],
  ["2", "DAY_RULE_FULL_RANGE"],
  ["full_range", "DAY_RULE_FULL_RANGE"],
]);

const DIALECTS = new Map<string, CronDialect | undefined>([
  ["0", undefined],
  ["unspecified", undefined],
  ["1", "CRON_DIALECT_VIXIE"],
  ["vixie", "CRON_DIALECT_VIXIE"],
  ["2", "CRON_DIALECT_QUARTZ"],
  ["quartz", "CRON_DIALECT_QUARTZ"],
  ["3", "CRON_DIALECT_SPRING"],
  ["spring", "CRON_DIALECT_SPRING"],
  ["4", "CRON_DIALECT_AWS"],
  ["aws", "CRON_DIALECT_AWS"],
]);

const ROLLS = new Map<string, Roll>([
  ["0", "ROLL_SKIP"],
  ["unspecified", "ROLL_SKIP"],
  ["1", "ROLL_SKIP"],
  ["skip", "ROLL_SKIP"],
  ["2", "ROLL_NEXT"],
  ["next", "ROLL_NEXT"],
  ["3", "ROLL_PREVIOUS"],
  ["previous", "ROLL_PREVIOUS"],
]);

export function readObject<Key extends string>(
  value: unknown,
  field: string,
  keys: readonly Key[],
): Partial<Record<Key, unknown>> {
  if (typeof value !== "object" || value === null || Array.isArray(value) || value instanceof Date) {
    throw new ScheduleError(field, `${show(value)} does not fit here; give an object with ${keys.join(", ")}`);
  }
  const result: Partial<Record<Key, unknown>> = {};
  for (const [written, member] of Object.entries(value)) {
    const key = (keys.includes(written as Key) ? written : camelCase(written)) as Key;
    if (!keys.includes(key)) throw unknownKey(written, field, keys);
    if (key in result) throw new ScheduleError(field, `${key} is given in two spellings; keep one`);
    if (member !== undefined && member !== null) result[key] = member;
  }
  return result;
}

function camelCase(key: string): string {
  return key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

function unknownKey(key: string, parent: string, keys: readonly string[]): ScheduleError {
  // The path reaches terminals and logs unquoted, so an odd key stays out of it.
  const path = parent === ROOT ? key : `${parent}.${key}`;
  const field = /^\w{1,40}$/.test(key) ? path : parent;
  return new ScheduleError(field, unknownKeyProblem(key, keys));
}

export function required(value: unknown, field: string, example: string): unknown {
  if (value === undefined) throw new ScheduleError(field, `is missing; give one, such as ${example}`);
  return value;
}

/** An enum's number or name as the tables above spell it. */
function enumKey(value: unknown, prefix: RegExp): string {
  const text = typeof value === "string" || typeof value === "number" ? String(value) : "";
  return text.trim().toLowerCase().replaceAll("-", "_").replace(prefix, "");
}

export function readDialect(value: unknown = "unspecified"): CronDialect | undefined {
  const key = enumKey(value, /^cron_dialect_/);
  if (DIALECTS.has(key)) return DIALECTS.get(key);
  throw new ScheduleError(
    "cron.dialect",
    `${show(value)} is not a dialect; use vixie, quartz, spring or aws, or leave it out`,
  );
}

export function readDayRule(value: unknown = "unspecified"): DayRule {
  const rule = DAY_RULES.get(enumKey(value, /^day_rule_/));
  if (rule !== undefined) return rule;
  throw new ScheduleError("cron.dayRule", `${show(value)} is not a day rule; use literal-star or full-range`);
}

export function readRoll(value: unknown = "unspecified"): Roll {
  const roll = ROLLS.get(enumKey(value, /^roll_/));
  if (roll !== undefined) return roll;
  throw new ScheduleError("calendar.roll", `${show(value)} is not a roll; use skip, next or previous`);
}

/** As minutes since midnight. */
export function readTimes(value: unknown, field: string): number[] {
  return readSet(value, field, '["09:30"]', readTime);
}

export function readDaysOfWeek(value: unknown, field: string): number[] {
  return readSet(value, field, "[1, 5]", readWeekday);
}

export function readDaysOfMonth(value: unknown, field: string): number[] {
  return readSet(value, field, "[1, 15]", (day, dayField) => readInteger(day, dayField, 1, 31));
}

function readSet(
  value: unknown,
  field: string,
  example: string,
  read: (item: unknown, field: string) => number,
): number[] {
  const list = value ?? [];
  if (!Array.isArray(list)) throw new ScheduleError(field, `${show(list)} is not a list; write it like ${example}`);
  if (list.length === 0) throw new ScheduleError(field, `is empty; give at least one, as in ${example}`);
  return sortedSet(Array.from(list, (item, index) => read(item, `${field}[${index}]`)));
}

function readTime(value: unknown, field: string): number {
  const { hour = 0, minute = 0 } =
    typeof value === "string" ? splitTime(value, field) : readObject(value, field, ["hour", "minute"]);
  return readInteger(hour, `${field}.hour`, 0, 23) * 60 + readInteger(minute, `${field}.minute`, 0, 59);
}

function splitTime(text: string, field: string): { hour: number; minute: number } {
  const match = /^(\d\d?):(\d\d)(?::00)?$/.exec(text.trim());
  if (match) return { hour: Number(match[1]), minute: Number(match[2]) };
  throw new ScheduleError(field, `${show(text)} is not a time of day; use hours and minutes from 00:00 to 23:59`);
}

function readWeekday(value: unknown, field: string): number {
  if (typeof value !== "string" || /\d/.test(value)) return readInteger(value, field, 0, 7) % 7;
  const text = value.trim().toLowerCase();
  const weekday = WEEKDAY_NAMES.findIndex((name) => text.length >= 3 && name.toLowerCase().startsWith(text));
  if (weekday >= 0) return weekday;
  throw new ScheduleError(field, `${show(value)} is not a day of the week; use a name such as MON, or 0 to 7`);
}

export function readInteger(value: unknown, field: string, min: number, max: number): number {
  const integer = typeof value === "string" && /^\d+$/.test(value.trim()) ? Number(value) : value;
  if (typeof integer === "number" && Number.isInteger(integer) && integer >= min && integer <= max) return integer;
  throw new ScheduleError(field, `${show(value)} is not allowed; use a whole number from ${min} to ${max}`);
}
