import type { Command } from "commander";
import { invalid } from "../core/errors.js";
import { parseSchedule, type Schedule, ScheduleError, type ScheduleInput } from "../core/schedule/index.js";
import { type FlagParser, flag } from "./flags.js";
import { addZoneDataFlag } from "./zone-data-flag.js";

export const KINDS = ["cron", "at", "every", "daily", "weekly", "monthly"] as const;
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
  timezone?: string;
}

const list: FlagParser<string[]> = (text, _field, previous = []) => [
  ...previous,
  ...text.split(",").map((item) => item.trim()),
];

/** Adds the flags that `readSchedule` reads, and `--zone-data`. */
export function addScheduleFlags(command: Command, declare = flag): Command {
  const options = [
    declare("--cron <expression>", 'five cron fields, or a macro such as "@daily"'),
    declare("--at <instant>", "once, as in 2030-01-31T09:00:00Z"),
    declare("--every <duration>", "at an interval, as in 90s or 1h30m"),
    declare("--daily <times>", "each day, as in 09:30,17:00", list),
    declare("--weekly <days>", "on days of the week, as in mon,thu; needs --time", list),
    declare("--monthly <days>", "on days of the month, as in 1,15; needs --time", list),
    declare("--time <times>", "the times for --weekly or --monthly", list),
    declare("--anchor <instant>", "with --every: fire at this instant and each interval after it"),
    declare("--day-rule <rule>", "with cron: literal-star (default) or full-range"),
    declare("--dialect <name>", "with cron: vixie, to read it as a crontab does"),
    declare("--timezone <zone>", "an IANA zone, as in Europe/Berlin (default: UTC)"),
  ];
  for (const option of options) command.addOption(option.helpGroup("Schedule (give one of the first six):"));
  return addZoneDataFlag(command);
}

/** `cronWords` are the command's arguments, where it takes a cron expression as one. */
export function readSchedule(command: Command, cronWords: readonly string[] = []): Schedule {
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
  try {
    return parseSchedule({ timezone: options.timezone, ...fields });
  } catch (error) {
    throw error instanceof ScheduleError
      ? invalid(error.message.replace(error.field, nameOf(error.field, kind)))
      : error;
  }
}

/** What the user knows a path such as `weekly.times[0].hour` as. */
function nameOf(field: string, kind: Kind): string {
  if (field === "timezone") return "--timezone";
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
