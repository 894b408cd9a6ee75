// Finds the lines of a recurrence in text as people paste it: a few lines on their own, an event, or a calendar that
// holds one event. A calendar's time zones have DTSTART and RRULE lines too, so only the event's own lines count.

import { ScheduleError, show } from "../schedule-error.js";

/** Above the longest list of dates, with room for an event's description and time zone. */
const MAX_TEXT_CHARACTERS = 131_072;

const RECURRENCE_NAMES = ["DTSTART", "RRULE", "RDATE", "EXDATE"];
/** What comes along when part of an event is copied. Any other name is refused, since it may be a misspelt EXDATE. */
const IGNORED_NAMES =
  "DTEND|DUE|DURATION|DTSTAMP|UID|SUMMARY|DESCRIPTION|LOCATION|CREATED|LAST-MODIFIED|SEQUENCE|STATUS|TRANSP|CLASS";
const IGNORED = new RegExp(`^(${IGNORED_NAMES}|X-.*)$`);
const BEFORE_NAME = new RegExp(
  `\\s(?=(?:${RECURRENCE_NAMES.join("|")}|EXRULE|${IGNORED_NAMES})[:;])|(?<![:;]\\s{0,8})\\s(?=FREQ=)`,
  "gi",
);
const EVENTS = ["VEVENT", "VTODO", "VJOURNAL"];

export interface Line {
  /** In upper case, as `value` is. */
  readonly name: string;
  /** As it is written. */
  readonly tzid: string | undefined;
  readonly value: string;
}

export function refusal(problem: string): ScheduleError {
  return new ScheduleError("rrule.text", problem);
}

/** The DTSTART, RRULE, RDATE and EXDATE lines. */
export function readLines(text: string): Line[] {
  if (text.length > MAX_TEXT_CHARACTERS) {
    throw refusal(`has ${text.length} characters, more than the limit of ${MAX_TEXT_CHARACTERS}; shorten it`);
  }
  const trimmed = text.trim();
  // In text with real line breaks, a written \n belongs to a description.
  const broken = /[\r\n]/.test(trimmed) ? trimmed : trimmed.replace(/(?<!\\)(\\r)?\\n/g, "\n").trim();
  const plain = broken.replace(/\r\n?/g, "\n");
  return (/^BEGIN:/i.test(plain) ? eventLines(plain) : looseLines(plain)).flatMap((line) => {
    const name = nameOf(line);
    if (name === "EXRULE") throw refusal("has an EXRULE, which RFC 5545 has dropped; list those times in EXDATE");
    if (name === "RECURRENCE-ID") throw refusal("is one changed occurrence of an event; give the event with the RRULE");
    return RECURRENCE_NAMES.includes(name) ? [readLine(name, line)] : [];
  });
}

/** Here a name starts a line even if it is indented, or follows a space because YAML has joined the lines. */
function looseLines(text: string): string[] {
  const lines = unfold(text.replace(BEFORE_NAME, "\n")).map((line) =>
    /^(?=\w+=).*\bFREQ=/i.test(line) ? `RRULE:${line}` : line,
  );
  const stray = lines.find(
    (line) => ![...RECURRENCE_NAMES, "EXRULE"].includes(nameOf(line)) && !IGNORED.test(nameOf(line)),
  );
  if (stray === undefined) return lines;
  throw refusal(`${show(stray)} is not a line of a recurrence; start each with DTSTART, RRULE, RDATE or EXDATE`);
}

function eventLines(text: string): string[] {
  // The last line is an END, which is never folded, so its indentation is that of the whole.
  const indent = /^[ \t]*/.exec(text.slice(text.lastIndexOf("\n") + 1))?.[0] ?? "";
  const open: string[] = [];
  const lines: string[] = [];
  let events = 0;
  for (const line of unfold(text.replaceAll(`\n${indent}`, "\n"))) {
    const name = nameOf(line);
    if (name === "BEGIN") {
      open.push(line.slice("BEGIN:".length).trim().toUpperCase());
      if (EVENTS.includes(open.at(-1) as string)) events++;
    } else if (name === "END") open.pop();
    else if (EVENTS.includes(open.at(-1) ?? "VEVENT")) lines.push(line);
  }
  if (open.length > 0)
    throw refusal(`has no END for its BEGIN of ${show(open.at(-1))}; give all of it, with its line breaks`);
  if (events !== 1) throw refusal(`holds ${events} events; give exactly one VEVENT`);
  return lines;
}

function unfold(text: string): string[] {
  return text
    .replace(/\n[ \t]/g, "")
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
}

function nameOf(line: string): string {
  return (line.split(/[:;]/, 1)[0] as string).trim().toUpperCase();
}

function readLine(name: string, line: string): Line {
  const match = /^((?:[^":]|"[^"]*")*):(.*)$/.exec(line);
  if (!match) throw refusal(`${show(line)} has no colon before its value`);
  const [, head = "", value = ""] = match;
  let tzid: string | undefined;
  for (const parameter of head.replaceAll('"', "").split(";").slice(1)) {
    const [key = "", setting = ""] = parameter.split("=").map((word) => word.trim());
    if (/^TZID$/i.test(key)) tzid = setting;
    else if (!/^(VALUE|X-.*)$/i.test(key)) {
      throw refusal(`${name} has the parameter ${show(parameter)}; it takes only TZID and VALUE`);
    }
  }
  return { name, tzid, value: value.replace(/\s/g, "").toUpperCase() };
}
