// Turns the events of an iCalendar file into closed days. A holiday is a date wherever it is kept, so times are read as
// they are written and time zones play no part, except to find the date of a time that is given in UTC.

import ICAL from "ical.js";
import { quote } from "../../core/errors.js";
import { formatDay } from "../../core/schedule/calendar.js";
import { DAY_MS, dayOf, firstDayOfMonth, HOUR_MS, MINUTE_MS } from "../../core/schedule/gregorian.js";
import { parseSchedule, type Schedule, ScheduleError } from "../../core/schedule/index.js";
import { offsetAt } from "../../core/schedule/zone.js";
import { readZoneName } from "../../core/schedule/zone-data.js";
import { Mistake } from "../jobs-file/yaml-tree.js";
import type { Holidays, Note } from "./holiday.js";
import { type Component, eventsOf, type IcsEvent, type Property } from "./ics-syntax.js";
import { dayOfDate } from "./written-date.js";

/** Rules are written out for these years. They do not follow the clock, so that a file always gives the same job. */
const FIRST_RULE_DAY = firstDayOfMonth(2020, 1);
const END_RULE_DAY = firstDayOfMonth(2061, 1);
/** A name that is in this many years is taken for a yearly holiday. */
const MIN_LISTED_YEARS = 3;
const DATE_TIME = /^(\d{4})-?(\d\d)-?(\d\d)(?:T(\d\d):?(\d\d):?(\d\d)?)?(Z)?$/i;

const all = (component: Component, name: string) => component.properties.get(name) ?? [];
const one = (component: Component, name: string): Property | undefined => all(component, name)[0];
const textOf = (component: Component, name: string) => one(component, name)?.value ?? "";
const yearOf = (event: IcsEvent) => Number(textOf(event, "dtstart").slice(0, 4));
const sequenceOf = (event: IcsEvent) => Number(textOf(event, "sequence")) || 0;
const isCancelled = (event: IcsEvent) => textOf(event, "status").toUpperCase() === "CANCELLED";

export function readIcs(text: string): Holidays {
  const events = latestVersions(eventsOf(text));
  const seriesByUid = new Map<string, IcsEvent>();
  const changesByUid = new Map<string, IcsEvent[]>();
  for (const event of events) {
    const uid = textOf(event, "uid");
    if (!one(event, "recurrence-id")) seriesByUid.set(uid, event);
    else if (changesByUid.has(uid)) changesByUid.get(uid)?.push(event);
    else changesByUid.set(uid, [event]);
  }
  const marksDaysOff = events.some((event) => textOf(event, "x-apple-special-day") === "WORK-HOLIDAY");
  const isWorkingDay = (event: IcsEvent) => {
    const mark = textOf(event, "x-apple-special-day");
    return isObservance(event) || mark === "ALTERNATE-WORKDAY" || (marksDaysOff && mark !== "WORK-HOLIDAY");
  };
  const kept = events.filter((event) => !isWorkingDay(event));
  const holidays = kept.map((event) => ({
    line: event.line,
    name: textOf(event, "summary"),
    days() {
      const uid = textOf(event, "uid");
      if (isCancelled(event)) return [];
      if (!one(event, "recurrence-id")) return daysOf(event, changesByUid.get(uid) ?? []);
      return isLeftOver(event, seriesByUid.get(uid)) ? [] : daysOf(event, []);
    },
  }));

  const unsure = kept.find((event) =>
    isFromGoogle(event)
      ? textOf(event, "description") === "" || textOf(event, "summary").includes("(regional holiday)")
      : !marksDaysOff && one(event, "x-apple-universal-id"),
  );
  const doubt = unsure && {
    line: unsure.line,
    text: `this calendar does not say which events are days off for you, so all count, such as ${quote(textOf(unsure, "summary"))}; name the others in except`,
  };
  return { holidays, notes: movableHolidaysEnd(kept), doubt };
}

/** A file may hold an event as it was before an edit too, under the same UID with a lower SEQUENCE. */
function latestVersions(events: readonly IcsEvent[]): IcsEvent[] {
  const keyOf = (event: IcsEvent) => `${textOf(event, "uid")} ${textOf(event, "recurrence-id")}`;
  const latest = new Map<string, number>();
  for (const event of events) latest.set(keyOf(event), Math.max(latest.get(keyOf(event)) ?? 0, sequenceOf(event)));
  return events.filter((event) => !one(event, "uid") || sequenceOf(event) >= (latest.get(keyOf(event)) ?? 0));
}

/**
 * A file may give fixed holidays as endless rules and movable ones, such as Easter, year by year. Its last date then says
 * nothing of when it runs out.
 */
function movableHolidaysEnd(events: readonly IcsEvent[]): Note[] {
  if (!events.some((event) => all(event, "rrule").some(({ value }) => !/UNTIL=|COUNT=/i.test(value)))) return [];
  const yearsByName = new Map<string, Set<number>>();
  let last: { event: IcsEvent; year: number } | undefined;
  for (const event of events.filter((candidate) => !one(candidate, "rrule") && !one(candidate, "recurrence-id"))) {
    const name = textOf(event, "summary");
    yearsByName.set(name, (yearsByName.get(name) ?? new Set<number>()).add(yearOf(event)));
  }
  for (const event of events) {
    const isListed = (yearsByName.get(textOf(event, "summary"))?.size ?? 0) >= MIN_LISTED_YEARS;
    if (isListed && yearOf(event) > (last?.year ?? 0)) last = { event, year: yearOf(event) };
  }
  if (!last || firstDayOfMonth(last.year + 1, 1) >= END_RULE_DAY) return [];
  const name = quote(textOf(last.event, "summary"));
  return [
    { line: last.event.line, text: `some holidays repeat for ever, but those such as ${name} end in ${last.year}` },
  ];
}

/** Whether it is of one of Google's own holiday calendars. */
function isFromGoogle(event: IcsEvent): boolean {
  return /^\d{8}_\w+@google\.com$/.test(textOf(event, "uid"));
}

/** In every language, Google ends an observance's description with the way to hide it: "Settings > Holidays in …". */
function isObservance(event: IcsEvent): boolean {
  const [kind = "", ...advice] = textOf(event, "description").split("\n");
  return /^Observance(?: in |$)/.test(kind) || (isFromGoogle(event) && advice.some((line) => line.includes(">")));
}

/** `changes` are the events that replace single occurrences of this one. */
function* daysOf(event: IcsEvent, changes: readonly IcsEvent[]): Iterable<number> {
  const length = lengthOf(event, startOf(event));
  const replaced = new Set(changes.map((change) => dayAt(event, one(change, "recurrence-id") as Property)));
  for (const day of firstDaysOf(event)) {
    for (let index = 0; index < length && !replaced.has(day); index++) yield day + index;
  }
}

/** Whether a changed occurrence belongs to a series that was cancelled, or that has dropped the occurrence since. */
function isLeftOver(change: IcsEvent, series: IcsEvent | undefined): boolean {
  if (!series || isCancelled(series)) return series !== undefined;
  const day = dayAt(series, one(change, "recurrence-id") as Property);
  return sequenceOf(series) > sequenceOf(change) && !firstDaysOf(series).has(day);
}

function startOf(event: IcsEvent): Property {
  const start = one(event, "dtstart");
  if (!start) throw mistake(event, event, "has no DTSTART; give it a date");
  return start;
}

function dayAt(event: IcsEvent, property: Property): number {
  return dayOf(readingOf(event, property, true));
}

const firstDaysByEvent = new WeakMap<IcsEvent, Set<number>>();

/** The day on which each occurrence starts. */
function firstDaysOf(event: IcsEvent): ReadonlySet<number> {
  const known = firstDaysByEvent.get(event);
  if (known) return known;
  // A changed occurrence may carry a copy of its series' rule.
  const rules = one(event, "recurrence-id") ? [] : all(event, "rrule");
  const unread =
    one(event, "exrule") ??
    all(event, "rdate").find(({ value }) => value.includes("/")) ??
    all(event, "recurrence-id").find(({ parameters }) => parameters.range);
  if (unread) throw mistake(event, unread, "uses EXRULE, PERIOD or RANGE; list its days as events of their own");

  const firstDay = dayAt(event, startOf(event));
  const days = new Set(all(event, "rdate").map((date) => dayAt(event, date)));
  if (rules.length === 0) days.add(firstDay);
  for (const rule of rules) for (const day of ruleDays(event, rule, firstDay)) days.add(day);
  for (const date of all(event, "exdate")) days.delete(dayAt(event, date));
  firstDaysByEvent.set(event, days);
  return days;
}

/** In days. An end is not included, but some programs end a day at 23:59, or on the date on which it starts. */
function lengthOf(event: IcsEvent, start: Property): number {
  const isMarked = isMarkedAllDay(event);
  const startMs = readingOf(event, start, isMarked);
  const [end, duration] = [one(event, "dtend"), one(event, "duration")];
  const endMs = end ? readingOf(event, end, isMarked) : startMs + (duration ? durationMs(event, duration) : 0);
  if (endMs < startMs) throw mistake(event, end ?? start, "ends before it starts; correct its end");
  const endDay = dayOf(endMs + MINUTE_MS);
  if (startMs % DAY_MS !== 0 || endMs > endDay * DAY_MS) {
    const problem = "does not run from midnight to midnight, and only whole days can be closed";
    throw mistake(event, start, `${problem}; make it an all-day event, or name it in except`);
  }
  return Math.max(endDay - dayOf(startMs), 1);
}

function isMarkedAllDay(event: IcsEvent): boolean {
  return textOf(event, "x-microsoft-cdo-alldayevent").toUpperCase() === "TRUE";
}

function durationMs(event: IcsEvent, duration: Property): number {
  try {
    return ICAL.Duration.fromString(duration.value.toUpperCase()).toSeconds() * 1000;
  } catch {
    throw mistake(event, duration, `lasts ${quote(duration.value)}, which is not a duration; write it like P1D`);
  }
}

/** What the calendar's clocks show, counted like UTC. `isMidnight` says that they are known to show a midnight. */
function readingOf(event: IcsEvent, property: Property, isMidnight: boolean): number {
  const match = DATE_TIME.exec(property.value);
  const part = (group: number) => Number(match?.[group] ?? 0);
  const day = dayOfDate(part(1), part(2), part(3));
  if (day === undefined) {
    throw mistake(event, property, `has ${quote(property.value)}, which is not a date; write it like 20301225`);
  }
  const writtenMs = day * DAY_MS + part(4) * HOUR_MS + part(5) * MINUTE_MS + part(6) * 1000;
  // Midnight in UTC, and the minute before it, are how many programs write a plain date.
  const isPlain = writtenMs % DAY_MS === 0 || (part(4) === 23 && part(5) === 59);
  if (!match?.[7] || isPlain) return writtenMs;
  const zone = zoneOf(event);
  const readingMs = writtenMs + (zone ? offsetAt(Math.max(writtenMs, 0), zone) : 0);
  if (!isMidnight || (zone && (readingMs + 1000) % DAY_MS <= 1000)) return readingMs;
  // Outlook's zones have names of their own. This finds the midnight for any offset from -10:00 to +13:00.
  const midnightMs = dayOf(writtenMs + 13.5 * HOUR_MS) * DAY_MS;
  return part(6) === 59 ? midnightMs - 1000 : midnightMs;
}

function zoneOf(event: IcsEvent): string | undefined {
  const name = one(event, "dtstart")?.parameters.tzid ?? one(event.calendar, "x-wr-timezone")?.value;
  try {
    return name && readZoneName(name);
  } catch {
    return undefined;
  }
}

/** The schedules' own reader expands the rule, since its searches are bounded. */
function* ruleDays(event: IcsEvent, rule: Property, firstDay: number): Iterable<number> {
  if (/FREQ=(?:HOUR|MINUTE|SECOND)LY/i.test(rule.value)) {
    throw mistake(event, rule, "repeats within a day, and only whole days can be closed; name it in except");
  }
  const parts = rule.value.split(";").filter((part) => part !== "");
  const until = parts.find((part) => /^UNTIL=/i.test(part));
  const lastDay = until
    ? dayOf(readingOf(event, { ...rule, value: until.slice("UNTIL=".length) }, true))
    : Number.POSITIVE_INFINITY;
  if (lastDay < firstDay) return;
  // The start is an occurrence even if the rule does not match it.
  if (firstDay >= FIRST_RULE_DAY) yield firstDay;
  const dayParts = parts.filter((part) => !/^(?:UNTIL|BYHOUR|BYMINUTE|BYSECOND)=/i.test(part));
  let schedule: Schedule;
  try {
    const text = `DTSTART:${formatDay(firstDay).replaceAll("-", "")}T000000\nRRULE:${dayParts.join(";")}`;
    schedule = parseSchedule({ rrule: { text } });
  } catch (error) {
    if (!(error instanceof ScheduleError)) throw error;
    throw mistake(event, rule, `has a rule that cannot be used: ${error.message.slice(error.field.length + 2)}`);
  }
  const endMs = Math.min(lastDay + 1, END_RULE_DAY) * DAY_MS;
  let atMs = schedule.nextAfter(FIRST_RULE_DAY * DAY_MS - 1);
  for (; atMs !== undefined && atMs < endMs; atMs = schedule.nextAfter(atMs)) yield dayOf(atMs);
}

function mistake(event: IcsEvent, { line }: { line: number }, problem: string): Mistake {
  return new Mistake(line, `the event ${quote(textOf(event, "summary"))} ${problem}`);
}
