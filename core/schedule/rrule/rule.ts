// Reads the value of an RRULE, and fills in what RFC 5545 takes from DTSTART where the rule is silent.

import { DAY_MS, dayOf, firstDayOfMonth, monthOfDay, weekdayOfDay, yearOfDay } from "../gregorian.js";
import { show } from "../schedule-error.js";
import { sortedSet } from "../wall-rule.js";
import { type DateValue, readDateValue } from "./date-value.js";
import { refusal } from "./lines.js";

/** The end of a COUNT is found by walking the rule's days, each time that the rule is parsed. */
const MAX_COUNT = 100_000;
const MAX_INTERVAL = 1_000_000_000;
const MAX_RULE_CHARACTERS = 4096;

const FREQUENCIES = ["SECONDLY", "MINUTELY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"] as const;
export type Frequency = (typeof FREQUENCIES)[number];

/** The length of a period, where that is a day or less. */
export const PERIOD_SECONDS: Partial<Record<Frequency, number>> = {
  SECONDLY: 1,
  MINUTELY: 60,
  HOURLY: 3600,
  DAILY: 86_400,
};

const WEEKDAYS = ["SU", "MO", "TU", "WE", "TH", "FR", "SA"];

/** The least and greatest value. A part that also counts from the end has no 0. */
const RANGES = {
  BYSECOND: [0, 60],
  BYMINUTE: [0, 59],
  BYHOUR: [0, 23],
  BYMONTHDAY: [-31, 31],
  BYYEARDAY: [-366, 366],
  BYWEEKNO: [-53, 53],
  BYMONTH: [1, 12],
  BYSETPOS: [-366, 366],
  INTERVAL: [1, MAX_INTERVAL],
  COUNT: [1, MAX_COUNT],
} as const;
type NumberPart = keyof typeof RANGES;
const PARTS = ["FREQ", "UNTIL", "WKST", "BYDAY", ...Object.keys(RANGES)];

const FORBIDDEN: Record<string, readonly Frequency[]> = {
  BYMONTHDAY: ["WEEKLY"],
  BYYEARDAY: ["DAILY", "WEEKLY", "MONTHLY"],
  BYWEEKNO: FREQUENCIES.filter((frequency) => frequency !== "YEARLY"),
};

export interface RuleWeekday {
  /** 0 is Sunday. */
  readonly weekday: number;
  /** Which one of the month or year; negative from its end, and 0 for all. */
  readonly nth: number;
}

/** Lists of numbers are sorted sets, and an absent list allows everything. A negative number counts from the end. */
export interface Rule {
  readonly startMs: number;
  readonly frequency: Frequency;
  readonly interval: number;
  readonly count?: number;
  readonly until?: DateValue;
  readonly weekStart: number;
  readonly months?: readonly number[];
  readonly weekNumbers?: readonly number[];
  readonly yearDays?: readonly number[];
  readonly monthDays?: readonly number[];
  readonly weekdays?: readonly RuleWeekday[];
  readonly hours?: readonly number[];
  readonly minutes?: readonly number[];
  readonly seconds?: readonly number[];
  readonly positions?: readonly number[];
}

export function readRule(text: string, startMs: number): Rule {
  const parts = readParts(text);
  const frequency = FREQUENCIES.find((known) => known === parts.get("FREQ"));
  if (!frequency) {
    const problem = parts.has("FREQ") ? `FREQ ${show(parts.get("FREQ"))} is unknown` : "RRULE has no FREQ";
    throw refusal(`${problem}; use one of ${FREQUENCIES.join(", ")}`);
  }
  for (const [part, frequencies] of Object.entries(FORBIDDEN)) {
    if (!parts.has(part) || !frequencies.includes(frequency)) continue;
    throw refusal(`${part} does not go with FREQ=${frequency}; remove it, or use FREQ=YEARLY`);
  }
  if (parts.has("COUNT") && parts.has("UNTIL")) throw refusal("RRULE has both COUNT and UNTIL; keep one");

  const one = <T>(part: string, read: (text: string) => T) =>
    parts.has(part) ? read(parts.get(part) as string) : undefined;
  const list = (part: NumberPart) =>
    one(part, (items) => sortedSet(items.split(",").map((item) => readNumber(item, part))));
  const rule: Rule = {
    startMs,
    frequency,
    interval: one("INTERVAL", (value) => readNumber(value, "INTERVAL")) ?? 1,
    count: one("COUNT", (value) => readNumber(value, "COUNT")),
    until: one("UNTIL", (value) => readDateValue(value, "UNTIL")),
    weekStart: one("WKST", readWeekStart) ?? 1,
    months: list("BYMONTH"),
    weekNumbers: list("BYWEEKNO"),
    yearDays: list("BYYEARDAY"),
    monthDays: list("BYMONTHDAY"),
    weekdays: one("BYDAY", (items) => [...new Set(items.split(","))].map(readWeekday)),
    hours: list("BYHOUR"),
    minutes: list("BYMINUTE"),
    // No clock that Tocsin reads shows a leap second.
    seconds: list("BYSECOND")?.filter((second) => second < 60),
    positions: list("BYSETPOS"),
  };
  const takesNth = frequency === "MONTHLY" || (frequency === "YEARLY" && !rule.weekNumbers);
  if (!takesNth && rule.weekdays?.some(({ nth }) => nth !== 0)) {
    throw refusal("a number in BYDAY needs FREQ=MONTHLY, or FREQ=YEARLY without BYWEEKNO; remove it or change FREQ");
  }
  return { ...rule, ...daysFromStart(rule), ...timesFromStart(rule) };
}

function readParts(text: string): Map<string, string> {
  if (text.length > MAX_RULE_CHARACTERS) {
    throw refusal(`RRULE has ${text.length} characters, more than the limit of ${MAX_RULE_CHARACTERS}; shorten it`);
  }
  const parts = new Map<string, string>();
  for (const part of text.split(";").filter(Boolean)) {
    const [name = "", ...value] = part.split("=");
    if (!PARTS.includes(name)) throw refusal(`${show(part)} is not a part of an RRULE; use ${PARTS.join(", ")}`);
    if (parts.has(name)) throw refusal(`RRULE has ${name} twice; keep one`);
    parts.set(name, value.join("="));
  }
  return parts;
}

function readNumber(text: string, part: NumberPart): number {
  const [least, greatest] = RANGES[part];
  const value = /^[+-]?\d+$/.test(text) ? Number(text) : Number.NaN;
  if (value >= least && value <= greatest && (value !== 0 || least === 0)) return value;
  const range = least < 0 ? `1 to ${greatest}, or -1 to ${least} from the end` : `${least} to ${greatest}`;
  throw refusal(`${part} cannot be ${show(text)}; use a whole number from ${range}`);
}

function readWeekStart(text: string): number {
  if (WEEKDAYS.includes(text)) return WEEKDAYS.indexOf(text);
  throw refusal(`WKST cannot be ${show(text)}; use one of ${WEEKDAYS.join(", ")}`);
}

function readWeekday(text: string): RuleWeekday {
  const [, number, name = ""] = /^([+-]?\d\d?)?(\w\w)$/.exec(text) ?? [];
  const nth = Number(number ?? 0);
  if (WEEKDAYS.includes(name) && Math.abs(nth) <= 53 && (nth !== 0 || number === undefined)) {
    return { weekday: WEEKDAYS.indexOf(name), nth };
  }
  throw refusal(`BYDAY cannot be ${show(text)}; use ${WEEKDAYS.join(", ")}, or one with a number, like 2TU or -1FR`);
}

function daysFromStart(rule: Rule): Partial<Rule> {
  if (rule.weekdays || rule.monthDays || rule.yearDays || PERIOD_SECONDS[rule.frequency]) return {};
  const day = dayOf(rule.startMs);
  if (rule.frequency === "WEEKLY" || rule.weekNumbers) return { weekdays: [{ weekday: weekdayOfDay(day), nth: 0 }] };
  const year = yearOfDay(day);
  const month = monthOfDay(day, year);
  const monthDays = [day - firstDayOfMonth(year, month) + 1];
  return rule.frequency === "YEARLY" ? { monthDays, months: rule.months ?? [month] } : { monthDays };
}

function timesFromStart({ startMs, frequency, hours, minutes, seconds }: Rule): Partial<Rule> {
  const second = (startMs - dayOf(startMs) * DAY_MS) / 1000;
  const periodSeconds = PERIOD_SECONDS[frequency] ?? Infinity;
  const fromStart = (unitSeconds: number) =>
    periodSeconds > unitSeconds ? [Math.floor(second / unitSeconds) % 60] : undefined;
  return { hours: hours ?? fromStart(3600), minutes: minutes ?? fromStart(60), seconds: seconds ?? fromStart(1) };
}

/** The indexes, in order, that BYSETPOS picks from a period with `size` occurrences. */
export function pickedIndexes(positions: readonly number[], size: number): number[] {
  const inRange = positions.filter((position) => Math.abs(position) <= size);
  return sortedSet(inRange.map((position) => (position > 0 ? position - 1 : size + position)));
}
