// One field of a cron expression: a list of values, ranges and steps and, in the day fields, the forms with L, W and #.

import { RecentCache } from "../recent-cache.js";
import { show } from "./schedule-error.js";
import { LAST, MONTH_NAMES, type NthWeekday, type RelativeDate, sortedSet, WEEKDAY_NAMES } from "./wall-rule.js";

export interface FieldSyntax {
  readonly name: string;
  /** Where `*` starts. */
  readonly min: number;
  /** Where `*` and `N/S` end. */
  readonly max: number;
  /** The names of the values, from `min` on. */
  readonly names?: readonly string[];
  /** Only in a weekday field: Sunday's number. If that is 0 or 7, the other one is Sunday too. */
  readonly sunday?: 0 | 1 | 7;
}

/** What a dialect allows inside its fields. */
export interface Grammar {
  readonly name: string;
  /** Whether it has L, W and #. */
  readonly hasRelativeDays: boolean;
  /** Whether `?` is a whole field and never a part of one. */
  readonly hasBareQuestionMark?: boolean;
  /** Whether it has Quartz's wrapping ranges, `/5`, and a lone `L` for Saturday. */
  readonly isQuartzLike?: boolean;
  /** Whether the step of `*` or of one value must be no greater than the field's last value. */
  readonly limitsSteps?: boolean;
}

export interface CronField {
  /** The canonical spelling. */
  readonly text: string;
  /** For weekdays, 0 is Sunday in every dialect. */
  readonly values: readonly number[];
  readonly relativeDates?: readonly RelativeDate[];
  readonly nthWeekdays?: readonly NthWeekday[];
}

/** `isErratic` says that the dialect's own scheduler accepts the text, but does not do what it says. */
export type Refusal = (problem: string, isErratic?: boolean) => Error;

const abbreviate = (name: string) => name.slice(0, 3).toUpperCase();
const WEEKDAYS = WEEKDAY_NAMES.map(abbreviate);

export const SECOND: FieldSyntax = { name: "second", min: 0, max: 59 };
export const MINUTE: FieldSyntax = { name: "minute", min: 0, max: 59 };
export const HOUR: FieldSyntax = { name: "hour", min: 0, max: 23 };
export const DAY_OF_MONTH: FieldSyntax = { name: "day of month", min: 1, max: 31 };
export const MONTH: FieldSyntax = { name: "month", min: 1, max: 12, names: MONTH_NAMES.map(abbreviate) };
export const YEAR: FieldSyntax = { name: "year", min: 1970, max: 2199 };
export const DAY_OF_WEEK: FieldSyntax = { name: "day of week", min: 0, max: 6, names: WEEKDAYS, sunday: 0 };
export const QUARTZ_DAY_OF_WEEK: FieldSyntax = { ...DAY_OF_WEEK, min: 1, max: 7, sunday: 1 };
export const SPRING_DAY_OF_WEEK: FieldSyntax = {
  ...QUARTZ_DAY_OF_WEEK,
  names: [...WEEKDAYS.slice(1), "SUN"],
  sunday: 7,
};

const ITEM = /^(?:\*|(\d+|[A-Z]+)(?:-(\d+|[A-Z]+))?)(?:\/(\d+))?$/;
const RELATIVE_DATE = /^(?:L(?:-(\d+))?(W)?|(\d+)W)$/;
const NTH_WEEKDAY = /^(?:(\d+|[A-Z]{3})(?:L|#(\d+))|L)$/;
const MAX_DAYS_BEFORE_LAST = 30;
const MAX_NTH = 5;
const SATURDAY = 6;
const CACHED_FIELDS = 512;

/** Even jobs that each have an expression of their own share its fields, such as `*` or a minute. */
const knownFields = new RecentCache<CronField>(CACHED_FIELDS);

export function parseCronField(text: string, syntax: FieldSyntax, grammar: Grammar, refusal: Refusal): CronField {
  const key = `${grammar.name} ${syntax.name} ${text}`;
  let field = knownFields.get(key);
  if (!field) {
    field = parseList(text, syntax, grammar, refusal);
    knownFields.set(key, field);
  }
  return field;
}

function parseList(text: string, syntax: FieldSyntax, grammar: Grammar, refusal: Refusal): CronField {
  const isDay = syntax === DAY_OF_MONTH || syntax.sunday !== undefined;
  if (text === "?" && isDay && grammar.hasBareQuestionMark) {
    return { text, values: sortedSet(parseItem("*", syntax, grammar, refusal).values) };
  }
  const items = text.split(",").map((item) =>
    parseItem(item, syntax, grammar, (problem, isErratic) => {
      return refusal(`has ${show(item)} as its ${syntax.name}${problem}`, isErratic);
    }),
  );
  const values = sortedSet(items.flatMap((item) => item.values));
  let spellings = items.map((item) => item.text);
  // A list with a star stays as written: the daylight-saving rule and the day rule depend on where the star is.
  if (items.length > 1 && !spellings.some((spelling) => spelling.startsWith("*"))) {
    const rank = (item: CronField) => item.values[0] ?? syntax.max + 1;
    items.sort((a, b) => rank(a) - rank(b) || (a.text < b.text ? -1 : 1));
    spellings = [...new Set(items.map((item) => item.text))];
  }
  if (items.every((item) => item.values.length > 0)) return { text: spellings.join(), values };
  const distinct = [...new Map(items.map((item) => [item.text, item])).values()];
  return syntax === DAY_OF_MONTH
    ? { text: spellings.join(), values, relativeDates: distinct.flatMap((item) => item.relativeDates ?? []) }
    : { text: spellings.join(), values, nthWeekdays: distinct.flatMap((item) => item.nthWeekdays ?? []) };
}

function parseItem(written: string, syntax: FieldSyntax, grammar: Grammar, refusal: Refusal): CronField {
  let text = written.toUpperCase().replace(/\b0+(?=\d)/g, "");
  if (syntax === DAY_OF_WEEK) text = text.replace(/^7(?=[/L#]|$)/, "0");
  if (syntax === DAY_OF_MONTH || syntax.sunday !== undefined) {
    const relative = (syntax === DAY_OF_MONTH ? RELATIVE_DATE : NTH_WEEKDAY).exec(text);
    if (relative) {
      if (!grammar.hasRelativeDays) throw refusal(`: ${grammar.name} has no L, W or #; leave the dialect out`);
      return syntax === DAY_OF_MONTH
        ? parseRelativeDate(relative, refusal)
        : parseNthWeekday(relative, syntax, grammar, refusal);
    }
    if (text.startsWith("?")) {
      if (grammar.hasBareQuestionMark) throw refusal(`: in ${grammar.name}, ? must be the whole field; use *`);
      text = `*${text.slice(1)}`;
    }
  }
  if (text === "") throw refusal(": a list item is empty; remove the extra comma");
  if (text === "?") throw refusal(": ? is allowed only in a day field; use *");
  if (grammar.isQuartzLike && text.startsWith("/")) text = `*${text}`;
  return { text, values: parseRange(text, syntax, grammar, refusal) };
}

function parseRange(text: string, syntax: FieldSyntax, grammar: Grammar, refusal: Refusal): number[] {
  const match = ITEM.exec(text);
  if (!match) throw refusal(`, which cannot be read; use ${formsOf(syntax, grammar)}`);
  const [, start, end, stepText] = match;
  const step = Number(stepText ?? 1);
  if (step === 0) throw refusal(": a step of 0 never advances; use a step of 1 or more");

  let first = start === undefined ? syntax.min : parseValue(start, syntax, refusal);
  let last = start === undefined || stepText !== undefined ? syntax.max : first;
  if (end !== undefined) {
    last = syntax.sunday === 0 && end === "SUN" && first > 0 ? 7 : parseValue(end, syntax, refusal);
    if (syntax.sunday === 7 && first === 7) first = 0;
  } else if (grammar.limitsSteps && step > syntax.max) {
    throw refusal(`: ${grammar.name} allows no step above ${syntax.max} there; use a smaller one`);
  }
  if (grammar.isQuartzLike && /[A-Z]/.test(text) && /\d/.test(text)) {
    throw refusal(`: ${grammar.name} does not reliably read a name beside a number or a step; use numbers`, true);
  }

  const size = syntax.max - syntax.min + 1;
  const wraps = last < first;
  if (wraps && (!grammar.isQuartzLike || syntax === YEAR)) {
    const remedy = syntax.sunday === undefined ? `${first}-${syntax.max},${syntax.min}-${last}` : "5-7 or 5-7,1";
    const otherwise = syntax === YEAR ? "" : `, or wrap around as in ${remedy}`;
    throw refusal(`: the range is reversed; put the smaller value first${otherwise}`);
  }
  const values: number[] = [];
  for (let value = first; value <= (wraps ? last + size : last); value += step) {
    values.push(meaningOf(wraps && value > syntax.max ? value - size : value, syntax));
  }
  return values;
}

function formsOf(syntax: FieldSyntax, { hasRelativeDays }: Grammar): string {
  const forms = "*, N, N-M, */S, N-M/S or N/S";
  if (hasRelativeDays && syntax === DAY_OF_MONTH) return `${forms}, or L, L-3, LW or 15W`;
  return hasRelativeDays && syntax.sunday !== undefined ? `${forms}, or FRIL or FRI#2` : forms;
}

function meaningOf(value: number, { sunday }: FieldSyntax): number {
  return sunday === undefined ? value : (value + 7 - sunday) % 7;
}

function parseValue(text: string, syntax: FieldSyntax, refusal: Refusal): number {
  const { names = [], sunday } = syntax;
  if (names.includes(text)) return syntax.min + names.indexOf(text);
  const min = sunday === 7 ? 0 : syntax.min;
  const max = sunday === 0 ? 7 : syntax.max;
  const value = /^\d/.test(text) ? Number(text) : undefined;
  if (value !== undefined && value >= min && value <= max) return value;
  const choices = `${min} to ${max}${names.length > 0 ? ` or ${names[0]} to ${names.at(-1)}` : ""}`;
  throw refusal(`, which ${value === undefined ? "holds an unknown name" : "is out of range"}; use ${choices}`);
}

function parseRelativeDate([text, before = "0", nearest, date]: RegExpExecArray, refusal: Refusal): CronField {
  if (Number(before) > MAX_DAYS_BEFORE_LAST) throw refusal(", which is before any month starts; use L-1 to L-30");
  const day = date === undefined ? LAST - Number(before) : parseValue(date, DAY_OF_MONTH, refusal);
  return { text, values: [], relativeDates: [{ day, toWeekday: date !== undefined || nearest !== undefined }] };
}

function parseNthWeekday(match: RegExpExecArray, syntax: FieldSyntax, grammar: Grammar, refusal: Refusal): CronField {
  const [text, day, nthText] = match;
  if (day === undefined) {
    if (grammar.isQuartzLike) return { text, values: [SATURDAY] };
    throw refusal(": L needs a weekday before it; use FRIL for the last Friday of the month, or SAT for Saturdays");
  }
  const nth = nthText === undefined ? LAST : Number(nthText);
  if (nth === 0 || nth > MAX_NTH) throw refusal(`: no month has such a day; use #1 to #${MAX_NTH}, or L for the last`);
  return { text, values: [], nthWeekdays: [{ weekday: meaningOf(parseValue(day, syntax, refusal), syntax), nth }] };
}
