import type { JsonValue } from "@bufbuild/protobuf";
import { quote } from "../../core/errors.js";
import { fitsDouble, inexactMessage, isInexact, type JsonPath, pathText } from "../../core/json-text.js";
import { MAX_VALUE_DEPTH } from "../../core/limits.js";
import { formatDay } from "../../core/schedule/calendar.js";
import { DAY_MS } from "../../core/schedule/gregorian.js";
import { parseInstant } from "../../core/schedule/instant.js";
import { formatOffset, instantReaching, instantsReading } from "../../core/schedule/zone.js";
import { DATE, DateProblem, readDate } from "../calendar/written-date.js";
import { Mistake, type Tree } from "./yaml-tree.js";

const DATE_FIRST = new RegExp(`^(${DATE})(?:(?:t|,?\\s+)(\\d.*))?$`, "i");
const ZONELESS = /^(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d(?::\d\d(?:\.\d{1,3})?)?))?$/i;

export function isNull(tree: Tree): boolean {
  return tree.kind === "scalar" && tree.value === null;
}

/** A value as it was written, so that the id `007` or `1.10` stays that. */
export function textOf(tree: Tree, field: string): string {
  if (tree.kind === "scalar") return tree.text;
  throw new Mistake(tree.line, `${field}: is a ${tree.kind}; give one plain value`);
}

/** A list, or one value with commas. */
export function listOf(tree: Tree, field: string): string[] {
  const items = tree.kind === "list" ? tree.items : [tree];
  return items.flatMap((item) => textOf(item, field).split(",")).map((text) => text.trim());
}

/**
 * An instant with an offset, or a time on the clocks of `timezone`. A date alone stands for the start or the end
 * of that day, where `dayEdge` says which.
 */
export function instantOf(tree: Tree, field: string, timezone: string | undefined, dayEdge?: "start" | "end"): number {
  const text = textOf(tree, field);
  const iso = withIsoDate(text.trim(), tree.line, field);
  const [, date, time] = ZONELESS.exec(iso) ?? [];
  const readingMs = Date.parse(`${date}T${time ?? "00:00"}Z`);
  // Date.parse turns 30 February into March.
  const exists = new Date(readingMs).toJSON()?.startsWith(`${date}T${time ?? ""}`);
  if (!exists || (!time && !dayEdge)) return parseInstant(iso, field, dayEdge === "end" ? "down" : "up");
  const refusal = (problem: string) => new Mistake(tree.line, `${field}: ${quote(text)} ${problem}`);
  if (timezone === undefined) {
    throw refusal("has no zone; give the job a timezone, or write it like 2030-01-31T09:00:00Z");
  }
  const passes = instantsReading(readingMs, timezone);
  if (time && passes.length === 0) throw refusal(`is a time that the clocks of ${timezone} skip; choose another`);
  if (time && passes.length > 1) {
    throw refusal(`happens twice in ${timezone}; add an offset like ${formatOffset(readingMs - Math.min(...passes))}`);
  }
  const isEndOfDay = !time && dayEdge === "end";
  const instantMs = isEndOfDay
    ? instantReaching(readingMs + DAY_MS, timezone) - 1
    : instantReaching(readingMs, timezone);
  return parseInstant(new Date(instantMs), field, "up");
}

/** Turns `31 Dec 2035 9:00` into `2035-12-31 09:00`. Text that starts with no such date stays as it is. */
function withIsoDate(text: string, line: number, field: string): string {
  const [, date, time] = DATE_FIRST.exec(text) ?? [];
  if (date === undefined || /^\d{4}-\d\d-\d\d(?:$|[t ]\d\d)/i.test(text)) return text;
  try {
    const isoDate = formatDay(readDate(date));
    return time === undefined ? isoDate : `${isoDate} ${time.replace(/^\d:/, "0$&")}`;
  } catch (error) {
    throw error instanceof DateProblem ? new Mistake(line, `${field}: ${error.message}`) : error;
  }
}

/** Refuses the numbers that a handler would not get as they were written. */
export function jsonOf(tree: Tree, field: string, path: JsonPath = []): JsonValue {
  if (tree.kind !== "scalar") {
    if (path.length >= MAX_VALUE_DEPTH) {
      throw new Mistake(tree.line, `${field}: is nested deeper than the limit of ${MAX_VALUE_DEPTH}; flatten it`);
    }
    if (tree.kind === "list") return tree.items.map((item, index) => jsonOf(item, field, [...path, index]));
    return Object.fromEntries([...tree.members].map(([key, member]) => [key, jsonOf(member, field, [...path, key])]));
  }
  const { value, text } = tree;
  if (typeof value !== "number" && typeof value !== "bigint") return value as JsonValue;
  const refusal = (problem: string) =>
    new Mistake(tree.line, `${pathText(field, path)}: ${text.slice(0, 80)} ${problem}`);
  if (!Number.isFinite(Number(value))) throw refusal("is not a number that JSON has; put it in quotes");
  if (typeof value === "bigint" ? !fitsDouble(value) : isInexact(text)) {
    throw new Mistake(tree.line, inexactMessage(pathText(field, path), text));
  }
  if (/^[-+]?0\d/.test(text)) throw refusal("would lose its leading zero; put it in quotes, or drop the zero");
  return Number(value);
}
