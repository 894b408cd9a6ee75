import {
  type CronField,
  DAY_OF_MONTH,
  DAY_OF_WEEK,
  type FieldSyntax,
  HOUR,
  MINUTE,
  MONTH,
  parseCronField,
  type Refusal,
} from "./cron-field.js";
import { daysInMonth } from "./gregorian.js";
import type { CronDialect, DayRule } from "./schedule.js";
import { ScheduleError, show } from "./schedule-error.js";
import type { WallRule } from "./wall-rule.js";

const MAX_EXPRESSION_BYTES = 1024;
const A_LEAP_YEAR = 2000;
const FIVE_FIELDS = "five fields (minute, hour, day of month, month, day of week)";

const MACROS = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
]);

/** For an expression that is well formed, but names a date such as 31 February. */
export class NeverMatchesError extends ScheduleError {}

type Days = Pick<WallRule, "daysOfMonth" | "daysOfWeek" | "needsBothDays">;

/** How each dialect, and each day rule of an expression that has none, combines the two day fields. */
const DAYS: Record<CronDialect | DayRule, (dates: CronField, weekdays: CronField) => Days> = {
  DAY_RULE_LITERAL_STAR: (dates, weekdays) => eitherDay(dates, dates.text !== "*", weekdays, weekdays.text !== "*"),
  DAY_RULE_FULL_RANGE: byRange,
  CRON_DIALECT_VIXIE(dates, weekdays) {
    // Vixie cron looks only at a field's first character, so a star with a step counts as a star.
    if (!dates.text.startsWith("*") && !weekdays.text.startsWith("*")) return eitherDay(dates, true, weekdays, true);
    const days = byRange(dates, weekdays);
    return { ...days, needsBothDays: days.daysOfMonth.length > 0 && days.daysOfWeek.length > 0 };
  },
};

function byRange(dates: CronField, weekdays: CronField): Days {
  return eitherDay(dates, dates.values.length < 31, weekdays, weekdays.values.length < 7);
}

function eitherDay(dates: CronField, byDate: boolean, weekdays: CronField, byWeekday: boolean): Days {
  return { daysOfMonth: byDate ? dates.values : [], daysOfWeek: byWeekday || !byDate ? weekdays.values : [] };
}

/** What an expression matches, and its canonical spelling. */
export function parseCron(written: string, reading: CronDialect | DayRule): { expression: string; rule: WallRule } {
  const refusal = (problem: string) => new ScheduleError("cron.expression", `${show(written)} ${problem}`);
  if (written.length > MAX_EXPRESSION_BYTES || new TextEncoder().encode(written).length > MAX_EXPRESSION_BYTES) {
    throw refusal("is longer than the limit of 1,024 bytes; shorten it with ranges and steps");
  }
  const text = written.trim();
  const macro = text.startsWith("@") ? text.toLowerCase() : undefined;
  const texts = splitFields(macro === undefined ? text : expandMacro(macro, refusal), refusal);
  const field = (index: number, syntax: FieldSyntax) => parseCronField(texts[index] as string, syntax, refusal);
  const fields = [
    field(0, MINUTE),
    field(1, HOUR),
    field(2, DAY_OF_MONTH),
    field(3, MONTH),
    field(4, DAY_OF_WEEK),
  ] as const;
  const [minute, hour, dayOfMonth, month, dayOfWeek] = fields;

  const rule: WallRule = {
    minutesOfDay: minutesOfDay(hour.values, minute.values),
    months: month.values,
    ...DAYS[reading](dayOfMonth, dayOfWeek),
    fixedTime: !minute.text.startsWith("*") && !hour.text.startsWith("*"),
  };
  if (!matchesSomeDay(rule)) {
    const problem = "never matches: none of its months has such a day; change the day or the month";
    throw new NeverMatchesError("cron.expression", `${show(written)} ${problem}`);
  }
  return { expression: macro ?? fields.map((each) => each.text).join(" "), rule };
}

function expandMacro(macro: string, refusal: Refusal): string {
  const expression = MACROS.get(macro);
  if (expression !== undefined) return expression;
  if (macro === "@reboot")
    throw refusal("is not supported, as a start-up is not a time; use an at schedule to fire once");
  if (macro.startsWith("@every")) throw refusal("is not cron; use an every schedule for an interval");
  throw refusal(`is not a known macro; use one of ${[...MACROS.keys()].join(", ")}`);
}

function splitFields(text: string, refusal: Refusal): string[] {
  if (text === "") throw refusal(`is empty; write ${FIVE_FIELDS}, such as "0 9 * * MON-FRI"`);
  if (/^(CRON_)?TZ=/i.test(text)) throw refusal("has a CRON_TZ= or TZ= prefix; remove it and set the timezone instead");
  const fields = text.split(/\s+/);
  if (fields.length === 5) return fields;
  if (fields.length === 7)
    throw refusal(`has a seconds field and a year field, which are not supported; use ${FIVE_FIELDS}`);
  if (fields.length !== 6)
    throw refusal(`has ${fields.length} field${fields.length === 1 ? "" : "s"}; use ${FIVE_FIELDS}`);
  if (/^\d{4}/.test(fields[5] as string)) {
    throw refusal(`has a year field, which is not supported; use ${FIVE_FIELDS}, or an at schedule to fire once`);
  }
  throw refusal(`has six fields, and a seconds field is not supported; use ${FIVE_FIELDS}, or an every schedule`);
}

function minutesOfDay(hours: number[], minutes: number[]): number[] {
  const result: number[] = [];
  for (const hour of hours) for (const minute of minutes) result.push(hour * 60 + minute);
  return result;
}

function matchesSomeDay({ months, daysOfMonth, daysOfWeek, needsBothDays }: WallRule): boolean {
  if (daysOfWeek.length > 0 && !needsBothDays) return true;
  // Over the years, a date that exists falls on every weekday.
  return months.some((month) => daysOfMonth.some((day) => day <= daysInMonth(A_LEAP_YEAR, month)));
}
