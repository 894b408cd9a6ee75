import ICAL from "ical.js";
import { quote } from "../../core/errors.js";
import { Mistake } from "../jobs-file/yaml-tree.js";

export interface Property {
  readonly line: number;
  readonly value: string;
  readonly parameters: Readonly<Record<string, string | undefined>>;
}

/** An event or a calendar. Names are in lower case, and a list such as an `EXDATE` gives a property for each value. */
export interface Component {
  readonly line: number;
  readonly properties: Map<string, Property[]>;
}

export interface IcsEvent extends Component {
  readonly calendar: Component;
}

/** Only text is decoded. The library would garble a date that lacks `VALUE=DATE`, as many files' dates do. */
const DESIGN = { ...ICAL.design.icalendar, value: { text: ICAL.design.icalendar.value.text } };
const READ =
  /^(?:dtstart|dtend|duration|rrule|exrule|rdate|exdate|recurrence-id|uid|sequence|status|summary|description|x-wr-timezone|x-apple-(?:special-day|universal-id)|x-microsoft-cdo-alldayevent)\s*[:;]/i;

/** The events of a file. The library is given one line at a time, since it does not say where anything stands. */
export function eventsOf(text: string): IcsEvent[] {
  const events: IcsEvent[] = [];
  const open: (Component & { name: string })[] = [];
  for (const { line, content } of unfold(text)) {
    const [, edge, written = ""] = /^(BEGIN|END):\s*(\S+)$/i.exec(content) ?? [];
    const name = written.toUpperCase();
    const current = open.at(-1);
    if (edge?.toUpperCase() === "BEGIN") {
      if (current?.name === "VEVENT" && name === "VEVENT") throw unfinished(current);
      const component = { name, line, properties: new Map() };
      if (name === "VEVENT") events.push({ ...component, calendar: current ?? component });
      open.push(component);
    } else if (edge) {
      if (current?.name !== name) throw new Mistake(line, `END:${name} has no BEGIN; export the file again`);
      open.pop();
    } else if (READ.test(content) && current) {
      if (current.name === "VCALENDAR" && /^dtstart/i.test(content)) {
        throw new Mistake(line, "DTSTART is outside any event; export the file again");
      }
      if (current.name === "VEVENT" || current.name === "VCALENDAR") addProperty(current, line, content);
    }
  }
  const last = open.at(-1);
  if (last) throw unfinished(last);
  if (events.length === 0) throw new Mistake(1, "has no iCalendar events; export the calendar again, as .ics");
  return events;
}

function unfinished({ name, line }: { name: string; line: number }): Mistake {
  return new Mistake(line, `BEGIN:${name} has no END, so the file may be cut short; export it again`);
}

/** A line that starts with a space or a tab continues the one before it. */
function unfold(text: string): { line: number; content: string }[] {
  const lines: { line: number; content: string }[] = [];
  for (const [index, content] of text.split(/\r*\n|\r/).entries()) {
    const last = lines.at(-1);
    if (last && /^[ \t]/.test(content)) last.content += content.slice(1);
    else if (content !== "") lines.push({ line: index + 1, content });
  }
  return lines.map(({ line, content }) => ({ line, content: content.trim() }));
}

function addProperty({ properties }: Component, line: number, content: string): void {
  let parsed: [string, Property["parameters"], string, ...unknown[]];
  try {
    parsed = ICAL.parse.property(content, DESIGN) as typeof parsed;
  } catch {
    throw new Mistake(line, `${quote(content)} is not valid iCalendar; export the file again`);
  }
  const [written, parameters, , ...values] = parsed;
  const name = written.trim();
  const list = properties.get(name) ?? [];
  // Some programs write an empty RRULE in each event that does not repeat.
  for (const value of values.map((each) => String(each).trim()).filter(Boolean)) list.push({ line, parameters, value });
  properties.set(name, list);
}
