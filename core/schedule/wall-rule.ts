/** The wall-clock readings at which a cron, daily, weekly or monthly schedule fires. Lists are sorted sets. */
export interface WallRule {
  readonly minutesOfDay: readonly number[];
  readonly months: readonly number[];
  /** A day matches if it is in either list, so a day field that restricts nothing leaves its list empty. */
  readonly daysOfMonth: readonly number[];
  /** 0 is Sunday. */
  readonly daysOfWeek: readonly number[];
  /** A day must be in both lists instead. Neither is then empty or full. */
  readonly needsBothDays?: boolean;
  /** A fixed time survives a daylight-saving gap and ignores the second pass of a repeated hour. */
  readonly fixedTime: boolean;
}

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
