import { show } from "./schedule-error.js";
import { MONTH_NAMES, sortedSet, WEEKDAY_NAMES } from "./wall-rule.js";

export interface FieldSyntax {
  readonly name: string;
  readonly min: number;
  /** Where `*` and `N/S` end. */
  readonly max: number;
  /** The names of the values, from `min` on. */
  readonly names?: readonly string[];
}

export interface CronField {
  /** The canonical spelling. */
  readonly text: string;
  readonly values: number[];
}

export type Refusal = (problem: string) => Error;

const abbreviate = (name: string) => name.slice(0, 3).toUpperCase();

export const MINUTE: FieldSyntax = { name: "minute", min: 0, max: 59 };
export const HOUR: FieldSyntax = { name: "hour", min: 0, max: 23 };
export const DAY_OF_MONTH: FieldSyntax = { name: "day of month", min: 1, max: 31 };
export const MONTH: FieldSyntax = { name: "month", min: 1, max: 12, names: MONTH_NAMES.map(abbreviate) };
export const DAY_OF_WEEK: FieldSyntax = { name: "day of week", min: 0, max: 6, names: WEEKDAY_NAMES.map(abbreviate) };

const ITEM = /^(?:\*|(\d+|[A-Z]+)(?:-(\d+|[A-Z]+))?)(?:\/(\d+))?$/;
const OTHER_SUNDAY = 7;

export function parseCronField(text: string, syntax: FieldSyntax, refusal: Refusal): CronField {
  const items = text
    .split(",")
    .map((item) => parseItem(item, syntax, (problem) => refusal(`has ${show(item)} as its ${syntax.name}${problem}`)));
  const values = sortedSet(items.flatMap((item) => item.values));
  // A list with a star stays as written: the daylight-saving rule and the day rule depend on where the star is.
  if (items.some((item) => item.text.startsWith("*"))) return { text: items.map((item) => item.text).join(), values };
  items.sort((a, b) => (a.values[0] as number) - (b.values[0] as number) || (a.text < b.text ? -1 : 1));
  return { text: [...new Set(items.map((item) => item.text))].join(), values };
}

function parseItem(written: string, syntax: FieldSyntax, refusal: Refusal): CronField {
  const isWeekday = syntax === DAY_OF_WEEK;
  let text = written.toUpperCase().replace(/\b0+(?=\d)/g, "");
  if (isWeekday || syntax === DAY_OF_MONTH) {
    refuseExtensions(text, refusal);
    text = text.replace(/^\?/, "*");
  }
  if (isWeekday) text = text.replace(/^7(?=\/|$)/, "0");
  if (text === "") throw refusal(": a list item is empty; remove the extra comma");
  if (text === "?") throw refusal(": ? is allowed only in a day field; use *");

  const match = ITEM.exec(text);
  if (!match) throw refusal(", which cannot be read; use *, N, N-M, */S, N-M/S or N/S");
  const [, start, end, stepText] = match;
  const step = Number(stepText ?? 1);
  if (step === 0) throw refusal(": a step of 0 never advances; use a step of 1 or more");

  const first = start === undefined ? syntax.min : parseValue(start, syntax, refusal);
  let last = start === undefined || stepText !== undefined ? syntax.max : first;
  if (end !== undefined)
    last = isWeekday && end === "SUN" && first > 0 ? OTHER_SUNDAY : parseValue(end, syntax, refusal);
  if (last < first) {
    const remedy = isWeekday ? "5-7 or 5-7,1" : `${first}-${syntax.max},${syntax.min}-${last}`;
    throw refusal(`: the range is reversed; put the smaller value first, or wrap around as in ${remedy}`);
  }

  const values: number[] = [];
  for (let value = first; value <= last; value += step) values.push(isWeekday ? value % 7 : value);
  return { text, values };
}

function parseValue(text: string, syntax: FieldSyntax, refusal: Refusal): number {
  const { min, names = [] } = syntax;
  if (names.includes(text)) return min + names.indexOf(text);
  const max = syntax === DAY_OF_WEEK ? OTHER_SUNDAY : syntax.max;
  const value = /^\d/.test(text) ? Number(text) : undefined;
  if (value !== undefined && value >= min && value <= max) return value;
  const choices = `${min} to ${max}${names.length > 0 ? ` or ${names[0]} to ${names.at(-1)}` : ""}`;
  throw refusal(`, which ${value === undefined ? "holds an unknown name" : "is out of range"}; use ${choices}`);
}

/** Quartz's additions to the day fields. */
function refuseExtensions(text: string, refusal: Refusal): void {
  if (text.includes("#")) {
    throw refusal(
      ": # (the nth weekday of a month) is not supported; fire on that weekday and check the date in the handler",
    );
  }
  if (/^(\d+|L)?W$/.test(text)) {
    throw refusal(": W (the nearest weekday) is not supported; fire on MON-FRI and check the date in the handler");
  }
  if (/^(\d+|[A-Z]{3})?L(-\d+)?$/.test(text)) {
    throw refusal(": L (last) is not supported; fire on the days that it could be and check the date in the handler");
  }
}
