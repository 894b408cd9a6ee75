/** The wall-clock readings at which a cron, daily, weekly or monthly schedule fires. Lists are sorted sets. */
export interface WallRule {
  /** Within each of the minutes. Absent if it is only second 0. */
  readonly seconds?: readonly number[] | undefined;
  readonly minutesOfDay: readonly number[];
  readonly months: readonly number[];
  /** Absent for every year. */
  readonly years?: readonly number[] | undefined;
  /** A day matches by its date or by its weekday, so a day field that restricts nothing leaves its lists empty. */
  readonly daysOfMonth: readonly number[];
  readonly relativeDates?: readonly RelativeDate[] | undefined;
  /** 0 is Sunday. */
  readonly daysOfWeek: readonly number[];
  readonly nthWeekdays?: readonly NthWeekday[] | undefined;
  /** A day must match by both instead. Each of them then restricts something. */
  readonly needsBothDays?: boolean;
  /** A fixed time survives a daylight-saving gap and ignores the second pass of a repeated hour. */
  readonly fixedTime: boolean;
}

/** Cron's `L`, `L-3`, `LW` and `15W`. A month that lacks the day has no match. */
export interface RelativeDate {
  /** A date or, if negative, a count from the month's end. */
  readonly day: number;
  /** Whether a Saturday or Sunday gives way to the nearest other day of the same month. */
  readonly toWeekday: boolean;
}

/** Cron's `FRI#2` and `FRIL`. */
export interface NthWeekday {
  readonly weekday: number;
  /** From 1, or `LAST`. */
  readonly nth: number;
}

export const LAST = -1;

export const WEEKDAY_NAMES = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
export const MONTH_NAMES =
  "January February March April May June July August September October November December".split(" ");

export const ALL_MONTHS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12];
export const ALL_WEEKDAYS = [0, 1, 2, 3, 4, 5, 6];

export function sortedSet(values: readonly number[]): number[] {
  return [...new Set(values)].sort((a, b) => a - b);
}

export function matchesEveryDay({ daysOfMonth, daysOfWeek }: WallRule): boolean {
  return daysOfMonth.length === 31 || daysOfWeek.length === 7;
}
