import type { Instant } from "./instant.js";

/** What every kind of schedule is compiled to. */
export interface Schedule {
  readonly json: ScheduleJson;
  /** The first fire strictly after `afterMs`, which for an `every` without an anchor is the last scheduled fire. */
  nextAfter(afterMs: number): number | undefined;
  /** The exact number of fires in (afterMs, throughMs], and the last of them. */
  between(afterMs: number, throughMs: number): { count: number; lastMs: number | undefined };
}

export type Occurrences = ReturnType<Schedule["between"]>;

/** A set of readings of a clock without daylight saving, which are counted like milliseconds of UTC. */
export interface Readings {
  /** The first at or after `fromMs`. Infinity if there is none. */
  firstFrom(fromMs: number): number;
  /** Those in [fromMs, untilMs). */
  within(fromMs: number, untilMs: number): Occurrences;
}

export type DayRule = "DAY_RULE_LITERAL_STAR" | "DAY_RULE_FULL_RANGE";
export type CronDialect = "CRON_DIALECT_VIXIE" | "CRON_DIALECT_QUARTZ" | "CRON_DIALECT_SPRING" | "CRON_DIALECT_AWS";
export type Roll = "ROLL_SKIP" | "ROLL_NEXT" | "ROLL_PREVIOUS";
export type TimeOfDay = { hour: number; minute: number };

/**
 * The canonical form: protobuf JSON of `tocsin.v1.Schedule`, with exactly one kind and its defaults filled in.
 * An unset `dialect` is left out, since a stored job is compared by this JSON.
 */
export type ScheduleJson = {
  timezone: string;
  cron?: { expression: string; dayRule: DayRule; dialect?: CronDialect };
  at?: { time: string };
  every?: { interval: string; anchor?: string };
  daily?: { times: TimeOfDay[] };
  weekly?: { daysOfWeek: number[]; times: TimeOfDay[] };
  monthly?: { daysOfMonth: number[]; times: TimeOfDay[] };
  rrule?: { text: string };
  calendar?: { closedDates: string[]; closedDaysOfWeek: number[]; roll: Roll };
};

/** `{hour: 9, minute: 30}`, where an absent part is 0, or `"09:30"`. */
type TimeInput = Partial<TimeOfDay> | string;

/** An object with exactly one kind, the JSON text of one, or a bare cron expression. */
export type ScheduleInput =
  | string
  | {
      /** An IANA name or alias, in any letter case. Default: UTC. */
      timezone?: string;
      /** `dayRule` is `literal-star` (default) or `full-range`, and `dialect` is `vixie`; or their protobuf names. */
      cron?: { expression: string; dayRule?: string; dialect?: string };
      at?: { time: Instant };
      /** `interval` is text such as `1h30m`, or milliseconds. */
      every?: { interval: string | number; anchor?: Instant };
      daily?: { times: readonly TimeInput[] };
      /** Days are names or numbers; 0 and 7 are Sunday. */
      weekly?: { daysOfWeek: readonly (number | string)[]; times: readonly TimeInput[] };
      monthly?: { daysOfMonth: readonly number[]; times: readonly TimeInput[] };
      /** Lines of RFC 5545: `DTSTART`, `RRULE`, `RDATE` and `EXDATE`. */
      rrule?: { text: string };
      /** Dates are like `2030-12-25`. `roll` is `skip` (default), `next` or `previous`; or its protobuf name. */
      calendar?: { closedDates?: readonly string[]; closedDaysOfWeek?: readonly (number | string)[]; roll?: string };
    };
