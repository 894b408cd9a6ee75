// Gregorian arithmetic on integers. A "day" counts from 1970-01-01, and months from 1.

export const MINUTE_MS = 60_000;
export const HOUR_MS = 3_600_000;
export const DAY_MS = 86_400_000;

const DAYS_BEFORE_MONTH = [0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
const LEAP_DAYS_BEFORE_1970 = 477;

function isLeapYear(year: number): boolean {
  return year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
}

/** Month 13 stands for the end of the year. */
function daysBeforeMonth(year: number, month: number): number {
  return (DAYS_BEFORE_MONTH[month] as number) + (month > 2 && isLeapYear(year) ? 1 : 0);
}

export function daysInMonth(year: number, month: number): number {
  return daysBeforeMonth(year, month + 1) - daysBeforeMonth(year, month);
}

export function firstDayOfMonth(year: number, month: number): number {
  const past = year - 1;
  const leapDays = (past >> 2) - ((past / 100) | 0) + ((past / 400) | 0) - LEAP_DAYS_BEFORE_1970;
  return (year - 1970) * 365 + leapDays + daysBeforeMonth(year, month);
}

export function dayOf(instantMs: number): number {
  // `| 0` keeps what follows in integer arithmetic, where a remainder is far cheaper.
  return Math.floor(instantMs / DAY_MS) | 0;
}

export function yearOfDay(day: number): number {
  const estimate = (1970 + day / 365.2425) | 0;
  if (day < firstDayOfMonth(estimate, 1)) return estimate - 1;
  return day < firstDayOfMonth(estimate + 1, 1) ? estimate : estimate + 1;
}

export function monthOfDay(day: number, year: number): number {
  const dayOfYear = day - firstDayOfMonth(year, 1);
  // No month has 32 days, so this is the month or the one before it.
  const estimate = (dayOfYear >> 5) + 1;
  return dayOfYear < daysBeforeMonth(year, estimate + 1) ? estimate : estimate + 1;
}

/** 0 is Sunday. */
export function weekdayOfDay(day: number): number {
  return ((day % 7) + 11) % 7;
}
