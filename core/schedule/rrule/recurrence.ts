import type { Schedule } from "../schedule.js";
import { show } from "../schedule-error.js";
import { WallSchedule } from "../wall-schedule.js";
import { type DateValue, isSameZone, readDateValue, zoneOf } from "./date-value.js";
import { type Line, readLines, refusal } from "./lines.js";
import { type Recurrence, RecurrenceSet, readingAfter } from "./recurrence-set.js";
import { readRule } from "./rule.js";

/** In RDATE and EXDATE together. */
const MAX_DATES = 2000;
const START_EXAMPLE = "DTSTART;TZID=Europe/Berlin:20300101T090000";

/** `timezone` is absent if the schedule gives none. */
export function parseRecurrence(text: unknown, timezone: string | undefined, mustFire: boolean): Schedule {
  if (typeof text !== "string") {
    throw refusal(`${show(text)} is not text; write it like "${START_EXAMPLE}\\nRRULE:FREQ=WEEKLY"`);
  }
  const recurrence = readRecurrence(text, timezone);
  const readings = new RecurrenceSet(recurrence);
  if (mustFire && readings.firstFrom(-Infinity) === Infinity) throw refusal(`never fires: ${whyEmpty(recurrence)}`);
  return new WallSchedule({ timezone: recurrence.timezone, rrule: { text: recurrence.text } }, readings, true);
}

export function readRecurrence(text: string, givenZone: string | undefined): Recurrence {
  const lines = readLines(text);
  const named = (name: string) => lines.filter((line) => line.name === name);
  const [startLine, secondStart] = named("DTSTART");
  const [ruleLine, secondRule] = named("RRULE");
  if (!startLine) {
    throw refusal(
      `has no DTSTART, which gives the time of day and the date to count from; add a line like ${START_EXAMPLE}`,
    );
  }
  if (secondStart) throw refusal("has more than one DTSTART; keep one");
  if (secondRule) throw refusal("has more than one RRULE; make a schedule of each");
  const start = readDateValue(startLine.value, "DTSTART", zoneOf(startLine));
  const timezone = chooseZone(startLine, start, givenZone);
  const dates = [...named("RDATE"), ...named("EXDATE")].reduce((sum, { value }) => sum + value.split(",").length, 0);
  if (dates > MAX_DATES) {
    throw refusal(
      `has ${dates} dates in RDATE and EXDATE, more than the limit of ${MAX_DATES}; remove those that have passed`,
    );
  }
  const canonical = lines.map(formatLine).join("\n");
  // A stored job is read from this text, which spells out VALUE=DATE and so may be longer than what was given.
  if (canonical.length > text.length) readLines(canonical);
  return {
    timezone,
    text: canonical,
    start,
    rule: ruleLine && readRule(ruleLine.value, start.readingMs),
    added: named("RDATE").flatMap((line) => readDates(line, timezone)),
    excluded: named("EXDATE").flatMap((line) => readDates(line, timezone)),
  };
}

function chooseZone(line: Line, start: DateValue, givenZone: string | undefined): string {
  const ownZone = zoneOf(line) ?? start.zone;
  if (givenZone === undefined || ownZone === undefined) return givenZone ?? ownZone ?? "UTC";
  if (isSameZone(ownZone, givenZone)) return givenZone;
  throw refusal(
    `DTSTART is in ${ownZone}, but the schedule's timezone is ${givenZone}; set timezone to ${ownZone}, ` +
      `or remove the ${line.tzid === undefined ? "Z" : "TZID"} to follow the clock of ${givenZone}`,
  );
}

function readDates(line: Line, timezone: string): DateValue[] {
  const ownZone = zoneOf(line);
  const zone = ownZone !== undefined && isSameZone(ownZone, timezone) ? timezone : ownZone;
  // Of a period, only the start matters.
  return line.value.split(",").map((item) => readDateValue(item.split("/", 1)[0] as string, line.name, zone));
}

function formatLine(line: Line): string {
  const { name, value } = line;
  if (name === "RRULE") return `RRULE:${value.split(";").filter(Boolean).join(";")}`;
  const type = value.includes("/") ? ";VALUE=PERIOD" : value.includes("T") ? "" : ";VALUE=DATE";
  return `${name}${type}${line.tzid === undefined ? "" : `;TZID=${zoneOf(line)}`}:${value}`;
}

function whyEmpty(recurrence: Recurrence): string {
  const { rule, start, timezone, excluded } = recurrence;
  if (rule?.until && readingAfter(rule.until, timezone) <= start.readingMs)
    return "UNTIL is before DTSTART; move it later";
  if (excluded.length > 0 && new RecurrenceSet({ ...recurrence, excluded: [] }).firstFrom(-Infinity) !== Infinity) {
    return "EXDATE removes every occurrence; remove some of its dates";
  }
  return `no time from DTSTART to ${rule?.until ? "UNTIL" : "the year 9999"} fits all the parts of the RRULE; change one of them`;
}
