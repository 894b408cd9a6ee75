// How each dialect turns the fields of an expression into a rule: which fields it has, how its two day fields combine,
// and what it refuses. Where a scheduler accepts something and then behaves erratically, that is refused too, because
// no reading of it would be exact.

import {
  type CronField,
  DAY_OF_MONTH,
  DAY_OF_WEEK,
  type FieldSyntax,
  type Grammar,
  HOUR,
  MINUTE,
  MONTH,
  parseCronField,
  QUARTZ_DAY_OF_WEEK,
  type Refusal,
  SECOND,
  SPRING_DAY_OF_WEEK,
  YEAR,
} from "./cron-field.js";
import { daysInMonth } from "./gregorian.js";
import type { CronDialect, DayRule } from "./schedule.js";
import type { WallRule } from "./wall-rule.js";

type Days = Pick<WallRule, "daysOfMonth" | "daysOfWeek" | "relativeDates" | "nthWeekdays" | "needsBothDays">;

export interface Dialect extends Grammar {
  readonly fields: readonly FieldSyntax[];
  /** How many of the fields must be there. */
  readonly leastFields: number;
  /** The fields in words. */
  readonly layout: string;
  days(dates: CronField, weekdays: CronField): Days;
  check?(dates: CronField, months: CronField, weekdays: CronField, refusal: Refusal): void;
}

const A_COMMON_YEAR = 2001;

const PLAIN: Dialect = {
  name: "cron",
  hasRelativeDays: true,
  fields: [MINUTE, HOUR, DAY_OF_MONTH, MONTH, DAY_OF_WEEK],
  leastFields: 5,
  layout: "five fields (minute, hour, day of month, month, day of week)",
  days: (dates, weekdays) => eitherDay(dates, dates.text !== "*", weekdays, weekdays.text !== "*"),
};

/** Each dialect, and each day rule of an expression that has none. */
export const DIALECTS: Record<CronDialect | DayRule, Dialect> = {
  DAY_RULE_LITERAL_STAR: PLAIN,
  DAY_RULE_FULL_RANGE: { ...PLAIN, days: byRange },
  CRON_DIALECT_VIXIE: {
    ...PLAIN,
    name: "Vixie cron",
    hasRelativeDays: false,
    // Vixie cron looks only at a field's first character, so a star with a step counts as a star.
    days: (dates, weekdays) =>
      dates.text.startsWith("*") || weekdays.text.startsWith("*")
        ? bothDays(dates, weekdays)
        : eitherDay(dates, true, weekdays, true),
  },
  CRON_DIALECT_QUARTZ: {
    name: "Quartz",
    hasRelativeDays: true,
    hasBareQuestionMark: true,
    isQuartzLike: true,
    limitsSteps: true,
    fields: [SECOND, MINUTE, HOUR, DAY_OF_MONTH, MONTH, QUARTZ_DAY_OF_WEEK, YEAR],
    leastFields: 6,
    layout: "Quartz's six or seven fields (second, minute, hour, day of month, month, day of week, and a year or none)",
    days: bothDays,
    check(dates, months, weekdays, refusal) {
      checkQuartzDays(this.name, dates, weekdays, refusal);
      checkMonthEnds(this.name, dates, months, 0, refusal);
    },
  },
  CRON_DIALECT_SPRING: {
    name: "Spring",
    hasRelativeDays: true,
    hasBareQuestionMark: true,
    fields: [SECOND, MINUTE, HOUR, DAY_OF_MONTH, MONTH, SPRING_DAY_OF_WEEK],
    leastFields: 6,
    layout: "Spring's six fields (second, minute, hour, day of month, month, day of week)",
    days: bothDays,
    check(dates, months, _, refusal) {
      if (/L-\d+W/.test(dates.text)) throw refusal("has W after L-N, which Spring does not read; use L-N or LW");
      if (dates.text.includes("L-0")) throw refusal("has L-0, which Spring does not read; use L");
      // Spring moves a Sunday that ends the month on into the next month.
      checkMonthEnds(this.name, dates, months, 1, refusal);
    },
  },
  CRON_DIALECT_AWS: {
    name: "AWS",
    hasRelativeDays: true,
    hasBareQuestionMark: true,
    isQuartzLike: true,
    fields: [MINUTE, HOUR, DAY_OF_MONTH, MONTH, QUARTZ_DAY_OF_WEEK, YEAR],
    leastFields: 6,
    layout: "AWS's six fields (minute, hour, day of month, month, day of week, year)",
    days: bothDays,
    check(dates, months, weekdays, refusal) {
      if (weekdays.text.includes("/"))
        throw refusal("has a step in its day of week, where AWS has none; list the days");
      checkQuartzDays(this.name, dates, weekdays, refusal);
      checkMonthEnds(this.name, dates, months, 0, refusal);
    },
  },
};

export function takesFields({ leastFields, fields }: Dialect, count: number): boolean {
  return count >= leastFields && count <= fields.length;
}

/** What the fields match, and their canonical spelling. */
export function readFields(texts: string[], dialect: Dialect, refusal: Refusal): { text: string; rule: WallRule } {
  if (!takesFields(dialect, texts.length)) {
    throw refusal(`has ${texts.length} field${texts.length === 1 ? "" : "s"}; use ${dialect.layout}`);
  }
  const fields = texts.map((text, at) => parseCronField(text, dialect.fields[at] as FieldSyntax, dialect, refusal));
  const second = dialect.fields[0] === SECOND ? fields[0] : undefined;
  const [minute, hour, dates, months, weekdays, year] = (second ? fields.slice(1) : fields) as [
    ...[CronField, CronField, CronField, CronField, CronField],
    CronField?,
  ];
  dialect.check?.(dates, months, weekdays, refusal);
  // Quartz, Spring and AWS commonly spell every hour as 0/1. In five fields, only a star counts, as in Vixie cron.
  const isHourWild = hour.text.startsWith("*") || (dialect.leastFields > 5 && hour.text === "0/1");
  const rule: WallRule = {
    seconds: second?.values.at(-1) ? second.values : undefined,
    minutesOfDay: minutesOfDay(hour.values, minute.values),
    months: months.values,
    // The last year that can be written is no end for a field that takes them all.
    years: year && year.values.length <= YEAR.max - YEAR.min ? year.values : undefined,
    fixedTime: !minute.text.startsWith("*") && !isHourWild,
    ...dialect.days(dates, weekdays),
  };
  return { text: fields.map((field) => field.text).join(" "), rule };
}

function minutesOfDay(hours: readonly number[], minutes: readonly number[]): number[] {
  const result: number[] = [];
  for (const hour of hours) for (const minute of minutes) result.push(hour * 60 + minute);
  return result;
}

function eitherDay(dates: CronField, byDate: boolean, weekdays: CronField, byWeekday: boolean): Days {
  return {
    daysOfMonth: byDate ? dates.values : [],
    relativeDates: byDate ? dates.relativeDates : undefined,
    daysOfWeek: byWeekday || !byDate ? weekdays.values : [],
    nthWeekdays: byWeekday ? weekdays.nthWeekdays : undefined,
  };
}

function byRange(dates: CronField, weekdays: CronField): Days {
  return eitherDay(dates, dates.values.length < 31, weekdays, weekdays.values.length < 7);
}

function bothDays(dates: CronField, weekdays: CronField): Days {
  return { ...byRange(dates, weekdays), needsBothDays: dates.values.length < 31 && weekdays.values.length < 7 };
}

function checkQuartzDays(name: string, dates: CronField, weekdays: CronField, refusal: Refusal): void {
  if ((dates.text === "?") === (weekdays.text === "?")) {
    throw refusal(`needs ? in exactly one of its two day fields, as ${name} takes only the other`);
  }
  if (weekdays.text.includes(",") && /[L#]/.test(weekdays.text)) {
    throw refusal(`has L or # in a list of weekdays, which ${name} does not reliably read; leave one item`, true);
  }
  if (dates.text.includes(",") && dates.text.includes("W")) {
    throw refusal(`has W in a list of dates, which ${name} does not reliably read; leave one item`, true);
  }
}

/** Refuses a relative date that lies outside one of the months, or a W within `margin` days of one's end. */
function checkMonthEnds(name: string, dates: CronField, months: CronField, margin: number, refusal: Refusal): void {
  if (!dates.relativeDates) return;
  const shortest = Math.min(...months.values.map((month) => daysInMonth(A_COMMON_YEAR, month)));
  if (dates.relativeDates.some(({ day }) => day > shortest - margin || -day > shortest)) {
    throw refusal(
      `has ${dates.text} as its day of month, with which ${name} is erratic in a month of ${shortest} days; ` +
        "use LW or a date further inside the month, or leave such months out",
      true,
    );
  }
}
