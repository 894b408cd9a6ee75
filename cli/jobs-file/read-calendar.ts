import { quote, TocsinError } from "../../core/errors.js";
import { Calendar, type CalendarJson } from "../../core/schedule/calendar.js";
import { ScheduleError } from "../../core/schedule/index.js";
import { closestKey } from "../../core/schedule/unknown-key.js";
import { readCalendarFiles } from "../calendar/calendar-files.js";
import { DateProblem, readDateTexts, splitDates } from "../calendar/written-date.js";
import { membersOf } from "./fields.js";
import { isNull, listOf, textOf } from "./values.js";
import { Mistake, type Tree } from "./yaml-tree.js";

const FIELDS = ["file", "except", "closedDates", "closedDaysOfWeek", "roll"] as const;
const REMEDIES = new Map([
  ...["dates", "holidays"].map((key) => [key, "use closedDates, or file"] as const),
  ...["weekend", "weekends", "closeddays"].map((key) => [key, "use closedDaysOfWeek, as in sat, sun"] as const),
  ...["files", "ics", "path"].map((key) => [key, "use file, which also takes a list"] as const),
  ["url", "download the calendar, and name it in file"],
]);

/** The calendars of one jobs file. Each is read once, however many jobs use it. */
export class Calendars {
  readonly warnings: Mistake[] = [];
  readonly #folder: string;
  readonly #byName = new Map<string, CalendarJson>();
  /** By their members, which an alias shares with its anchor. */
  readonly #inline = new Map<object, CalendarJson>();

  /** Relative paths start at `folder`. */
  constructor(section: Tree | undefined, folder: string) {
    this.#folder = folder;
    if (!section || isNull(section)) return;
    if (section.kind !== "map") {
      throw new Mistake(section.line, "calendars: is not a map; write each calendar under its name");
    }
    for (const [name, tree] of section.members) this.#byName.set(name, this.#read(tree, `calendar ${quote(name)}`));
  }

  /** A job's `calendar`: a name, or one of its own. */
  of(tree: Tree): CalendarJson {
    if (tree.kind === "scalar") return this.#named(tree.text, tree.line);
    const key = tree.kind === "map" ? tree.members : tree;
    const calendar = this.#inline.get(key) ?? this.#read(tree, "calendar");
    this.#inline.set(key, calendar);
    return calendar;
  }

  #named(name: string, line: number): CalendarJson {
    const calendar = this.#byName.get(name);
    if (calendar) return calendar;
    const meant = closestKey(name, [...this.#byName.keys()]);
    const other = /\.\w+$/.test(name) ? `for a file, write calendar: {file: ${quote(name)}}` : "add it there";
    const remedy = meant ? `did you mean ${quote(meant)}?` : other;
    throw new Mistake(line, `calendar: ${quote(name)} is not under "calendars:"; ${remedy}`);
  }

  /** `owner` starts each message. */
  #read(tree: Tree, owner: string): CalendarJson {
    const owned = ({ line, message }: Mistake) => new Mistake(line, `${owner}: ${message}`);
    try {
      return readCalendar(tree, this.#folder, (warning) => this.warnings.push(owned(warning)));
    } catch (error) {
      throw error instanceof Mistake ? owned(error) : error;
    }
  }
}

function readCalendar(tree: Tree, folder: string, warn: (warning: Mistake) => void): CalendarJson {
  if (tree.kind !== "map")
    throw new Mistake(tree.line, "is not a map; give it a file, closedDates or closedDaysOfWeek");
  const fields = membersOf(tree, FIELDS, REMEDIES);
  for (const field of FIELDS) if (fields[field] && isNull(fields[field])) delete fields[field];
  const { file, except, closedDates, closedDaysOfWeek, roll } = fields;
  if (!file && !closedDates && !closedDaysOfWeek) {
    throw new Mistake(tree.line, "closes no day; give it a file, closedDates or closedDaysOfWeek");
  }
  if (except && !file) throw new Mistake(except.line, "except: goes with file; leave it out");

  const dates = closedDates ? datesOf(closedDates) : [];
  try {
    const fromFiles = file && readCalendarFiles(textsOf(file, "file"), except ? textsOf(except, "except") : [], folder);
    for (const warning of fromFiles?.warnings ?? []) warn(new Mistake(file?.line ?? tree.line, warning));
    return Calendar.read({
      closedDates: [...dates, ...(fromFiles?.dates ?? [])],
      closedDaysOfWeek: closedDaysOfWeek && listOf(closedDaysOfWeek, "closedDaysOfWeek").filter((day) => day !== ""),
      roll: roll && textOf(roll, "roll"),
    }).json;
  } catch (error) {
    if (error instanceof TocsinError) throw new Mistake((file ?? tree).line, error.message);
    if (!(error instanceof ScheduleError)) throw error;
    const field = FIELDS.find((name) => error.field.startsWith(`calendar.${name}`) && fields[name]) ?? "file";
    throw new Mistake((fields[field] ?? tree).line, field + error.message.slice(error.field.length));
  }
}

function itemsOf(tree: Tree): readonly Tree[] {
  return tree.kind === "list" ? tree.items.filter((item) => !isNull(item)) : [tree];
}

/** Paths and names may hold commas, so only a list gives several. */
function textsOf(tree: Tree, field: string): string[] {
  return itemsOf(tree).map((item) => textOf(item, field));
}

function datesOf(tree: Tree): string[] {
  const items = itemsOf(tree).map((item) => ({ line: item.line, text: textOf(item, "closedDates") }));
  const joined: typeof items = [];
  for (const item of items) {
    const last = joined.at(-1);
    // In [Dec 31, 2035], YAML takes the year for an item of its own.
    if (last && splitDates(`${last.text.slice(-1)}, ${item.text}`)[0]?.includes(",")) last.text += `, ${item.text}`;
    else joined.push(item);
  }
  return joined.flatMap(({ line, text }) => {
    try {
      return readDateTexts(text);
    } catch (error) {
      throw error instanceof DateProblem ? new Mistake(line, `closedDates: ${error.message}`) : error;
    }
  });
}
