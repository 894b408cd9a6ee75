import { DAY_MS, daysInMonth, firstDayOfMonth } from "../gregorian.js";
import { show } from "../schedule-error.js";
import { findZone } from "../zone-data.js";
import { type Line, refusal } from "./lines.js";

/** Calendar programs start an event that has no first year in 1601 or 1604. */
const MIN_YEAR = 1600;

/** A DATE or a DATE-TIME. */
export interface DateValue {
  /** What the clock reads, counted like milliseconds of UTC. Midnight for a date. */
  readonly readingMs: number;
  readonly isDate: boolean;
  /** `UTC` for a time with a Z. Absent for a date, and for a floating time, which are in the schedule's zone. */
  readonly zone: string | undefined;
  readonly text: string;
}

export function readDateValue(text: string, name: string, zone?: string): DateValue {
  const match = /^(\d{4})(\d\d)(\d\d)(?:T(\d\d)(\d\d)(\d\d)(Z)?)?$/.exec(text);
  const refuse = (problem: string) => refusal(`${name} ${show(text)} ${problem}`);
  if (!match) throw refuse("is not a date or a time of RFC 5545; write it like 20300131T090000 or 20300131");
  const part = (group: number) => Number(match[group] ?? 0);
  const [year, month, day, hour, minute, second] = [part(1), part(2), part(3), part(4), part(5), part(6)];
  if (year < MIN_YEAR) throw refuse(`is out of range; use the years ${MIN_YEAR} to 9999`);
  if (month < 1 || month > 12 || day < 1 || day > daysInMonth(year, month)) {
    throw refuse("does not exist; write the year, the month and then the day");
  }
  if (hour > 23 || minute > 59 || second > 59) throw refuse("does not exist; use a time from 000000 to 235959");
  if (match[7] && zone !== undefined && !isSameZone(zone, "UTC")) throw refuse("has both a TZID and a Z; keep one");
  const readingMs = (firstDayOfMonth(year, month) + day - 1) * DAY_MS + (hour * 3600 + minute * 60 + second) * 1000;
  const isDate = match[4] === undefined;
  return { readingMs, isDate, zone: isDate ? undefined : match[7] ? "UTC" : zone, text };
}

/** The line's TZID as IANA spells it. */
export function zoneOf({ name, tzid }: Line): string | undefined {
  if (tzid === undefined) return undefined;
  const zone = findZone(tzid);
  if (zone) return zone.name;
  throw refusal(`${name} has the TZID ${show(tzid)}, which is not an IANA time zone; use a name such as Europe/Berlin`);
}

/** An alias is the same as the zone that it names. */
export function isSameZone(a: string, b: string): boolean {
  const rulesOf = (name: string) => findZone(name)?.packed.replace(/^[^|]*/, "");
  return a === b || rulesOf(a) === rulesOf(b);
}
