// A cron expression as people paste it. The zone is taken off either end, and what is left is an interval, a macro or
// fields. Six or seven fields that come with no dialect are read by every dialect that can: weekday numbers differ
// between them, so the expression is accepted only if all the readings are the same.

import { RecentCache } from "../recent-cache.js";
import { DIALECTS, readFields, takesFields } from "./cron-dialects.js";
import type { Refusal } from "./cron-field.js";
import { parseDuration } from "./duration.js";
import type { CronDialect, DayRule } from "./schedule.js";
import { ScheduleError, show } from "./schedule-error.js";
import { WallMatcher } from "./wall-matcher.js";
import { type WallRule, WEEKDAY_NAMES } from "./wall-rule.js";
import { describeRule } from "./wall-summary.js";
import { findZone, zoneDataVersion } from "./zone-data.js";

const FIELD = "cron.expression";
const MAX_EXPRESSION_BYTES = 1024;
const CACHED_EXPRESSIONS = 1024;
const AWS = "CRON_DIALECT_AWS";
const QUARTZ = "CRON_DIALECT_QUARTZ";
const SPRING = "CRON_DIALECT_SPRING";
const LONGER_DIALECTS = [QUARTZ, SPRING, AWS] as const;

const MACROS = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
]);

const ZONE_SETTING = /^(?:CRON_)?TZ=(["']?)(.*)\1$/i;
/** A word that is meant as a zone, whether or not there is such a zone. */
const ZONE_LIKE = /^(?:[A-Z][a-z]+\/[A-Z][\w/+-]*|[A-Z]{1,3}[SDE]T|(?:UTC|GMT)?[+-]\d[\d:]*)$/;
/** A word that is meant as a field that can follow the fifth. */
const FIELD_LIKE = new RegExp(
  `^(?:[\\d*?,/#L-]|${WEEKDAY_NAMES.map((name) => `${name.slice(0, 3)}(?:${name.slice(3)})?`).join("|")})+$`,
  "i",
);

/** For an expression that is well formed, but names a date such as 31 February. */
export class NeverMatchesError extends ScheduleError {}

/** For an expression that a dialect's own scheduler accepts, but does not keep to. */
class ErraticError extends ScheduleError {}

export interface Cron {
  /** The canonical spelling, without a zone. */
  readonly expression: string;
  /** The one that was given, or that the expression turned out to have. */
  readonly dialect: CronDialect | undefined;
  readonly rule: WallRule;
  readonly matcher: WallMatcher;
}

/** What an expression matches, or the interval that it stands for, and the zone that it names. */
interface CronReading {
  readonly zone: string | undefined;
  readonly meaning: Cron | { readonly intervalMs: number };
}

/** Many jobs share few expressions, and reading one costs more than all the rest of putting a job. */
const readings = new RecentCache<CronReading>(CACHED_EXPRESSIONS);

export function parseCron(written: string, dialect: CronDialect | undefined, dayRule: DayRule): CronReading {
  const key = `${zoneDataVersion()} ${dialect} ${dayRule} ${written}`;
  let reading = readings.get(key);
  if (!reading) {
    reading = readExpression(written, dialect, dayRule);
    readings.set(key, reading);
  }
  return reading;
}

function readExpression(written: string, dialect: CronDialect | undefined, dayRule: DayRule): CronReading {
  const refusal = refusalOf(`${show(written)} `);
  if (written.length > MAX_EXPRESSION_BYTES || new TextEncoder().encode(written).length > MAX_EXPRESSION_BYTES) {
    throw refusal("is longer than the limit of 1,024 bytes; shorten it with ranges and steps");
  }
  const { layout } = DIALECTS[dialect ?? dayRule];
  const words = written.trim().split(/\s+/);
  const zone = takeZone(words, refusal);
  const [first = ""] = words;
  if (first === "") throw refusal(`is empty; write ${layout}${dialect ? "" : ', such as "0 9 * * MON-FRI"'}`);
  if (first.startsWith("@")) return { zone, meaning: readMacro(words, dialect, dayRule, refusal) };
  if (/^(cron|rate)\(/i.test(first)) return { zone, meaning: readWrapped(words.join(" "), dialect, refusal) };
  if (/^at\(/i.test(first)) throw refusal("is a single time; use an at schedule with the time inside the brackets");
  if (words.length > 5 && DIALECTS[dialect ?? dayRule].leastFields === 5) {
    const rest = words.slice(5);
    if (!rest.every((word) => FIELD_LIKE.test(word))) throw crontabLine(rest, refusal);
    if (!dialect && words.length <= 7) return { zone, meaning: readUndeclared(words, written) };
  }
  return { zone, meaning: compile(words, dialect, dayRule, refusal) };
}

function refusalOf(subject: string): Refusal & { never(): Error } {
  const refusal: Refusal = (problem, isErratic) =>
    new (isErratic ? ErraticError : ScheduleError)(FIELD, subject + problem);
  const problem = "never matches: none of its months has such a day; change the day or the month";
  return Object.assign(refusal, { never: () => new NeverMatchesError(FIELD, subject + problem) });
}

type CronRefusal = ReturnType<typeof refusalOf>;

function compile(words: string[], dialect: CronDialect | undefined, dayRule: DayRule, refusal: CronRefusal): Cron {
  const { text, rule } = readFields(words, DIALECTS[dialect ?? dayRule], refusal);
  const matcher = new WallMatcher(rule);
  if (!matcher.matchesSomeDay()) throw refusal.never();
  return { expression: text, dialect, rule, matcher };
}

/** Removes a zone from before the words and from after them. */
function takeZone(words: string[], refusal: Refusal): string | undefined {
  const before = ZONE_SETTING.exec(words[0] as string)?.[2];
  if (before !== undefined) words.shift();
  const last = words.at(-1) ?? "";
  let after = ZONE_SETTING.exec(last)?.[2];
  // The fifth word of five is a weekday, which spares most expressions the look-up.
  const canBeZone = words.length > 5 || (words.length > 1 && /^[@a-z]/i.test(words[0] as string));
  if (canBeZone && (ZONE_LIKE.test(last) || findZone(last))) after ??= last;
  if (after !== undefined) words.pop();

  const [zone, other] = [before, after].flatMap((name) => {
    if (name === undefined) return [];
    const found = findZone(name);
    if (found) return [found];
    throw refusal(`has ${show(name)} as its zone, which is not an IANA time zone; use a name such as Europe/Berlin`);
  });
  if (other && other.packed !== zone?.packed) throw refusal("names two zones; keep one");
  return zone?.name;
}

function crontabLine(command: string[], refusal: Refusal): Error {
  return refusal(
    `looks like a line of a crontab, as ${show(command.join(" "))} follows its schedule; ` +
      "keep only the schedule, or convert the whole file with tocsin job import",
  );
}

function readMacro(words: string[], dialect: CronDialect | undefined, dayRule: DayRule, refusal: CronRefusal) {
  const macro = (words[0] as string).toLowerCase();
  if (macro === "@every") {
    if (dialect) throw refusal(`is not a macro of ${DIALECTS[dialect].name}; leave the dialect out`);
    if (words.length === 1) throw refusal("has no interval; write it like @every 90s");
    return readInterval(words.slice(1).join(" "), refusal);
  }
  if (macro === "@reboot") {
    throw refusal("is not supported, as a start-up is not a time; use an at schedule to fire once");
  }
  const fields = MACROS.get(macro)?.split(" ");
  if (!fields) throw refusal(`is not a known macro; use one of ${[...MACROS.keys(), "@every"].join(", ")}`);
  if (words.length > 1) throw crontabLine(words.slice(1), refusal);
  if (dialect === QUARTZ || dialect === AWS) {
    throw refusal(`is a macro, and ${DIALECTS[dialect].name} has none; leave the dialect out`);
  }
  return { ...compile(fields, undefined, dayRule, refusal), expression: macro, dialect };
}

/** AWS's `cron(...)` and `rate(...)`. */
function readWrapped(text: string, dialect: CronDialect | undefined, refusal: CronRefusal) {
  if (dialect && dialect !== AWS) throw refusal("is written as for AWS; set the dialect to aws, or leave it out");
  if (!text.endsWith(")")) throw refusal("does not end with its closing bracket; add it, or remove what follows it");
  const inner = text.slice(text.indexOf("(") + 1, -1).trim();
  if (/^cron/i.test(text)) return compile(inner.split(" "), AWS, "DAY_RULE_LITERAL_STAR", refusal);
  if (/^\d+ (minute|hour|day)s?$/i.test(inner)) return readInterval(inner, refusal);
  throw refusal("is not a whole number of minutes, hours or days; write it like rate(5 minutes)");
}

function readInterval(text: string, refusal: Refusal): { intervalMs: number } {
  const intervalMs = parseDuration(text, FIELD);
  if (intervalMs === 0) throw refusal("has an interval of zero; use a longer one");
  return { intervalMs };
}

/** Six or seven fields with no dialect. */
function readUndeclared(words: string[], written: string): Cron {
  const attempt = (dialect: CronDialect) => {
    try {
      return { dialect, outcome: compile(words, dialect, "DAY_RULE_LITERAL_STAR", refusalOf("it ")) };
    } catch (error) {
      if (error instanceof ScheduleError) return { dialect, outcome: error };
      throw error;
    }
  };
  // Quartz and AWS read nothing without a question mark, so they are then tried only to explain a refusal.
  const spring = words.includes("?") ? undefined : attempt(SPRING).outcome;
  if (spring && !(spring instanceof Error)) return spring;
  const attempts = LONGER_DIALECTS.filter((dialect) => takesFields(DIALECTS[dialect], words.length)).map(attempt);
  // A dialect that would accept the fields, only to misbehave or never fire, may still be the one that was meant.
  const readers = attempts.filter(({ outcome }) => outcome.constructor !== ScheduleError);
  const refusal = refusalOf(`${show(written)} `);
  const first = readers[0]?.outcome;
  if (first && readers.every(({ outcome }) => outcome instanceof NeverMatchesError)) throw refusal.never();
  const agrees = (other: Cron | Error) =>
    !(other instanceof Error) && JSON.stringify(other.rule) === JSON.stringify((first as Cron).rule);
  if (first && readers.every(({ outcome }) => agrees(outcome))) return first as Cron;

  const isAmbiguous = readers.some(({ outcome }) => !(outcome instanceof Error));
  const explanations = (isAmbiguous ? readers : attempts).map(({ dialect, outcome }) => {
    const reading =
      outcome instanceof Error ? outcome.message.slice(FIELD.length + 2) : `"${describeRule(outcome.rule, true)}"`;
    return `As ${DIALECTS[dialect].name.toLowerCase()}: ${reading}`;
  });
  const problem = isAmbiguous
    ? "means different things in different dialects; set the dialect"
    : `has ${words.length} fields, which no dialect reads; correct them, or use ${DIALECTS.DAY_RULE_LITERAL_STAR.layout}`;
  throw refusal([problem, ...explanations].join(". "));
}
