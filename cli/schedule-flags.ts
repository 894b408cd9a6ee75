import type { Command } from "commander";
import { invalid } from "../core/errors.js";
import { parseSchedule, type Schedule, ScheduleError, type ScheduleInput } from "../core/schedule/index.js";
import { DateProblem, readDateTexts } from "./calendar/written-date.js";
import { type FlagParser, flag, repeated } from "./flags.js";
import { remark } from "./terminal.js";
import { addZoneDataFlag } from "./zone-data-flag.js";

export const KINDS = ["cron", "at", "every", "daily", "weekly", "monthly", "rrule"] as const;
type Kind = (typeof KINDS)[number];

/** The flags that mean something only beside certain kinds. */
export const DETAILS: readonly {
  key: "dayRule" | "dialect" | "anchor" | "time";
  name: string;
  kinds: readonly Kind[];
}[] = [
  { key: "dayRule", name: "--day-rule", kinds: ["cron"] },
  { key: "dialect", name: "--dialect", kinds: ["cron"] },
  { key: "anchor", name: "--anchor", kinds: ["every"] },
  { key: "time", name: "--time", kinds: ["weekly", "monthly"] },
];

interface ScheduleOptions {
  cron?: string;
  dayRule?: string;
  dialect?: string;
  at?: string;
  every?: string;
  anchor?: string;
  daily?: string[];
  weekly?: string[];
  monthly?: string[];
  time?: string[];
  rrule?: string[];
  timezone?: string;
}

interface CalendarOptions {
  calendar?: string[];
  except?: string[];
  closedDates?: string[];
  closedDaysOfWeek?: string[];
  roll?: string;
}

const list: FlagParser<string[]> = (text, _field, previous = []) => [
  ...previous,
  ...text.split(",").map((item) => item.trim()),
];

const dates: FlagParser<string[]> = (text, field, previous = []) => {
  try {
    return [...previous, ...readDateTexts(text)];
  } catch (error) {
    throw error instanceof DateProblem ? invalid(`${field}: ${error.message}`) : error;
  }
};

/** Adds the flags that `readSchedule` reads, and `--zone-data`. */
export function addScheduleFlags(command: Command, declare = flag): Command {
  const options = [
    declare("--cron <expression>", 'five cron fields, those of a --dialect, or a macro such as "@daily"'),
    declare("--at <instant>", "once, as in 2030-01-31T09:00:00Z"),
    declare("--every <duration>", "at an interval, as in 90s or 1h30m"),
    declare("--daily <times>", "each day, as in 09:30,17:00", list),
    declare("--weekly <days>", "on days of the week, as in mon,thu; needs --time", list),
    declare("--monthly <days>", "on days of the month, as in 1,15; needs --time", list),
    declare("--rrule <lines>", "by a recurrence rule: its DTSTART and RRULE lines; repeatable", repeated),
    declare("--time <times>", "the times for --weekly or --monthly", list),
    declare("--anchor <instant>", "with --every: fire at this instant and each interval after it"),
    declare("--day-rule <rule>", "with cron: literal-star (default) or full-range"),
    declare("--dialect <name>", "with cron: quartz, spring, aws, or vixie for a crontab's"),
    declare("--timezone <zone>", "an IANA zone, as in Europe/Berlin (default: UTC)"),
  ];
  for (const option of options) command.addOption(option.helpGroup("Schedule (give one of the first seven):"));
  const calendarOptions = [
    declare("--calendar <file>", "close the days in this .ics file or list of dates; repeatable", repeated),
    declare("--except <name>", "with --calendar: not the holidays with this in their name; repeatable", repeated),
    declare("--closed-dates <dates>", "close these dates, as in 2030-12-25,2030-12-26", dates),
    declare("--closed-days-of-week <days>", "close these days each week, as in sat,sun", list),
    declare("--roll <way>", "on a closed day: skip (default), or move to the next or previous open day"),
  ];
  for (const option of calendarOptions) command.addOption(option.helpGroup("Calendar:"));
  return addZoneDataFlag(command);
}

/** `cronWords` are the command's arguments, where it takes a cron expression as one. */
export async function readSchedule(command: Command, cronWords: readonly string[] = []): Promise<Schedule> {
  if (cronWords.length > 1) {
    throw invalid(`expected one cron expression but got ${cronWords.length} arguments; quote it, as in "0 9 * * *"`);
  }
  const options = command.opts<ScheduleOptions>();
  const isTyped = (key: string) => command.getOptionValueSource(key) === "cli";
  const typed = [...cronWords.map((): Kind => "cron"), ...KINDS.filter(isTyped)];
  // A kind on the command line wins over one in a variable.
  const kinds = typed.length > 0 ? typed : KINDS.filter((kind) => options[kind] !== undefined);
  const [kind] = kinds;
  if (kind === undefined) throw invalid(`no schedule is given; use one of ${flagsOf(KINDS, ", ")}`);
  if (kinds.length > 1) throw invalid(`${flagsOf(kinds, " and ")} are each a schedule; give only one`);
  const stray = DETAILS.find((detail) => isTyped(detail.key) && !detail.kinds.includes(kind));
  if (stray) throw invalid(`${stray.name} goes with ${flagsOf(stray.kinds, " or ")}, not --${kind}; leave it out`);
  const fields = scheduleInputOf(kind, { ...options, cron: cronWords[0] ?? options.cron });
  const calendar = await calendarOf(command.opts<CalendarOptions>());
  try {
    return parseSchedule({ timezone: options.timezone, calendar, ...fields });
  } catch (error) {
    throw error instanceof ScheduleError
      ? invalid(error.message.replace(error.field, nameOf(error.field, kind)))
      : error;
  }
}

async function calendarOf(options: CalendarOptions): Promise<Exclude<ScheduleInput, string>["calendar"]> {
  const { calendar: paths, except, closedDates, closedDaysOfWeek, roll } = options;
  if (except && !paths) throw invalid("--except goes with --calendar; add that, or leave it out");
  if (!paths && !closedDates && !closedDaysOfWeek) {
    if (roll === undefined) return undefined;
    throw invalid("--roll needs closed days; add --calendar, --closed-dates or --closed-days-of-week");
  }
  // Loaded here, so that only those who name a file wait for the iCalendar library.
  const read = paths && (await import("./calendar/calendar-files.js")).readCalendarFiles(paths, except ?? [], ".");
  for (const warning of read?.warnings ?? []) remark(`warning: ${warning}`);
  return { closedDates: [...(closedDates ?? []), ...(read?.dates ?? [])], closedDaysOfWeek, roll };
}

/** What the user knows a path such as `weekly.times[0].hour` as. */
function nameOf(field: string, kind: Kind): string {
  if (field === "timezone") return "--timezone";
  if (field.startsWith("calendar.closedDaysOfWeek")) return "--closed-days-of-week";
  if (field.startsWith("calendar")) return field === "calendar.roll" ? "--roll" : "the calendar";
  const detail = DETAILS.find(({ key, kinds }) => kinds.includes(kind) && field.startsWith(`${kind}.${key}`));
  return detail?.name ?? (kind === "cron" ? "cron expression" : `--${kind}`);
}

function flagsOf(kinds: readonly Kind[], separator: string): string {
  return kinds.map((kind) => `--${kind}`).join(separator);
}

export function scheduleInputOf(kind: Kind, options: ScheduleOptions): Exclude<ScheduleInput, string> {
  const { cron = "", at = "", every = "", daily = [], weekly = [], monthly = [] } = options;
  const times = (): string[] => {
    if (options.time) return options.time;
    throw invalid(`--${kind} needs a time of day; add one, as in --time 09:30`);
  };
  switch (kind) {
    case "cron":
      return { cron: { expression: cron, dayRule: options.dayRule, dialect: options.dialect } };
    case "rrule":
      return { rrule: { text: options.rrule?.join("\n") ?? "" } };
    case "at":
      return { at: { time: at } };
    case "every":
      return { every: { interval: every, anchor: options.anchor } };
    case "daily":
      return { daily: { times: daily } };
    case "weekly":
      return { weekly: { daysOfWeek: weekly, times: times() } };
    case "monthly":
      // The parser reads numbers in quotes too, and its error then repeats what was typed.
      return { monthly: { daysOfMonth: monthly as unknown as number[], times: times() } };
  }
}
