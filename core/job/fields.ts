// A job is an id, a description, a schedule and the fields in this table. The API's checks and defaults, the store's
// rows, the client's `putJob`, the command's flags and text, the jobs file and the console's form are all made from it:
// each of them knows how to read and show a kind of field, and none of them lists the fields.
//
// Two things about the table are part of what is stored:
// - Its order is the order of a stored row, so a new field goes at the end.
// - A `default` is written into each definition, and so into its digest. A new field therefore has none: it stays
//   undefined when it is not given, and the rule that reads it supplies the value.

import { JobMode as JobModeMessage } from "../../gen/tocsin/v1/fire_pb.js";
import { CatchUp, type Job, Overlap } from "../../gen/tocsin/v1/job_pb.js";
import { DEFAULT_MAX_ATTEMPTS, MAX_BATCH, MAX_DELAY_MS, MAX_INT32 } from "../limits.js";
import type { Rounding } from "../schedule/instant.js";

/** How the console words a choice. */
export interface ChoiceWording {
  readonly label: string;
  readonly hint: string;
}

/** What a field holds, and its limits. Spans and instants are milliseconds, and a choice is its name. */
type Kind =
  | { readonly kind: "name" }
  | { readonly kind: "json" }
  | { readonly kind: "switch" }
  | { readonly kind: "count"; readonly min: number; readonly max: number }
  | { readonly kind: "span"; readonly minMs: number; readonly maxMs: number }
  /** A lower bound rounds up, and a date alone means the start of its day. An upper bound does the opposite. */
  | { readonly kind: "instant"; readonly rounding: Rounding }
  | {
      readonly kind: "choice";
      /** By name. `value` is the one in the message's enum. */
      readonly choices: Readonly<Record<string, ChoiceWording & { readonly value: number }>>;
      /** For a choice with no `default`: what leaving it out means. */
      readonly unset?: ChoiceWording;
    };

export type FieldValue = string | number | boolean;

type Field = Kind & {
  /** Its name in the `Job` message, the client and the jobs file. The flag is the same with hyphens. */
  readonly name: keyof Job;
  /** Its name in a `JobDefinition`, which ends in its unit. */
  readonly key: string;
  readonly default?: FieldValue;
  /** On a target's topic the `default` is left out, and the target's kind supplies one. */
  readonly followsTarget?: true;
  /** The flag's argument, which a switch lacks, its line of help, and its name where the field's own is taken. */
  readonly flag: { readonly name?: string; readonly argument?: string; readonly help: string };
  /** The card of the console's form that it stands on, and its wording there. */
  readonly form: {
    readonly section: "limits" | "delivery";
    readonly label: string;
    readonly hint?: string;
    /** Default: the field's `default`, or "None". */
    readonly placeholder?: string;
  };
  /** How the job's page in the console words it, if not by the form's label and text. */
  readonly fact?: { readonly label?: string; readonly text: (typed: string) => string };
};

const TABLE = [
  {
    name: "topic",
    key: "topic",
    kind: "name",
    default: "jobs",
    flag: { argument: "topic", help: "the topic of its fires (default: jobs)" },
    form: { section: "delivery", label: "Topic", hint: "Its subscribers share the fires." },
  },
  {
    name: "payload",
    key: "payloadJson",
    kind: "json",
    flag: { argument: "json", help: "handed to each fire" },
    form: { section: "delivery", label: "Payload", hint: "Any JSON, handed to each fire." },
  },
  {
    name: "catchUp",
    key: "catchUp",
    kind: "choice",
    choices: {
      once: {
        value: CatchUp.ONCE,
        label: "Fire once",
        hint: "After downtime, one fire stands for all that were missed.",
      },
      all: {
        value: CatchUp.ALL,
        label: "Fire all",
        hint: "After downtime, each missed occurrence fires, oldest first.",
      },
      skip: {
        value: CatchUp.SKIP,
        label: "Skip late ones",
        hint: "Occurrences past “Late after”, or a minute without it, are recorded as skipped.",
      },
    },
    default: "once",
    flag: { argument: "policy", help: "after downtime: once (default), all or skip" },
    form: { section: "delivery", label: "Catch-up" },
  },
  {
    name: "overlap",
    key: "overlap",
    kind: "choice",
    choices: {
      allow: { value: Overlap.ALLOW, label: "Allow", hint: "It fires even while an earlier fire is unfinished." },
      wait: { value: Overlap.WAIT, label: "Wait", hint: "It waits for the earlier fire, and then catches up." },
      skip: {
        value: Overlap.SKIP,
        label: "Skip",
        hint: "It is recorded as skipped while an earlier fire is unfinished.",
      },
      replace: {
        value: Overlap.REPLACE,
        label: "Replace",
        hint: "It takes the place of an earlier fire that no subscriber has been given yet.",
      },
    },
    default: "allow",
    followsTarget: true,
    flag: {
      argument: "policy",
      help: "while a fire is unfinished: allow (default), wait, skip (default for a command) or replace",
    },
    form: { section: "delivery", label: "Overlap" },
  },
  {
    name: "jitter",
    key: "jitterMs",
    kind: "span",
    minMs: 0,
    maxMs: MAX_DELAY_MS,
    default: 0,
    flag: { argument: "duration", help: "delay each fire by up to this" },
    form: { section: "delivery", label: "Jitter", hint: "Delays each fire by up to this, such as 5m." },
    fact: { text: (span) => `Up to ${span}` },
  },
  {
    name: "startAt",
    key: "startAtMs",
    kind: "instant",
    rounding: "up",
    flag: { argument: "instant", help: "no occurrence before this" },
    form: { section: "limits", label: "Start", hint: "No fire before this, in the job's time zone." },
  },
  {
    name: "endAt",
    key: "endAtMs",
    kind: "instant",
    rounding: "down",
    flag: { argument: "instant", help: "no occurrence after this" },
    form: { section: "limits", label: "End", hint: "No fire after this." },
  },
  {
    name: "maxRuns",
    key: "maxRuns",
    kind: "count",
    min: 1,
    max: MAX_INT32,
    flag: { argument: "count", help: "end the schedule after this many fires" },
    form: { section: "limits", label: "Run limit", hint: "Manual runs do not count." },
  },
  {
    name: "maxAttempts",
    key: "maxAttempts",
    kind: "count",
    min: 1,
    max: MAX_BATCH,
    default: DEFAULT_MAX_ATTEMPTS,
    followsTarget: true,
    flag: {
      argument: "count",
      help: `deliveries before a fire fails; 1 is at most once (default: ${DEFAULT_MAX_ATTEMPTS}; 1 for a command)`,
    },
    form: { section: "delivery", label: "Attempts", hint: "Before a fire fails; 1 means at most once." },
    fact: { text: (count) => (count === "1" ? "At most once" : `Up to ${count}`) },
  },
  {
    name: "mode",
    key: "mode",
    kind: "choice",
    choices: {
      live: { value: JobModeMessage.LIVE, label: "Live", hint: "Tells the handler to act on the real world." },
      test: { value: JobModeMessage.TEST, label: "Test", hint: "Tells the handler to act on a sandbox." },
    },
    unset: { label: "Server's default", hint: "Tells the handler which world to act on." },
    flag: { argument: "mode", help: "live or test (default: the server's --default-mode)" },
    form: { section: "delivery", label: "Mode" },
  },
  {
    name: "deleteAfterRun",
    key: "deleteAfterRun",
    kind: "switch",
    default: false,
    flag: { help: "delete the job when its schedule makes its last fire" },
    form: { section: "limits", label: "Delete the job after its last fire" },
    fact: { label: "After its last fire", text: () => "It is deleted" },
  },
  {
    name: "timeout",
    key: "timeoutMs",
    kind: "span",
    minMs: 1,
    maxMs: MAX_DELAY_MS,
    // `--timeout` is how long every command waits for the server.
    flag: { name: "runTimeout", argument: "duration", help: "stop the handler when it has run for this long" },
    form: { section: "delivery", label: "Timeout", hint: "Stops an attempt that runs for this long, such as 10m." },
  },
  {
    name: "firstRetryDelay",
    key: "firstRetryDelayMs",
    kind: "span",
    minMs: 1,
    maxMs: MAX_DELAY_MS,
    flag: { argument: "duration", help: "the wait after the first failed attempt, which then doubles (default: 1s)" },
    form: { section: "delivery", label: "First retry delay", hint: "Doubles with each failure.", placeholder: "1s" },
  },
  {
    name: "longestRetryDelay",
    key: "longestRetryDelayMs",
    kind: "span",
    minMs: 1,
    maxMs: MAX_DELAY_MS,
    flag: { argument: "duration", help: "the longest wait between attempts (default: 5m)" },
    form: { section: "delivery", label: "Longest retry delay", hint: "The doubling stops here.", placeholder: "5m" },
  },
  {
    name: "lateAfter",
    key: "lateAfterMs",
    kind: "span",
    minMs: 1000,
    maxMs: MAX_DELAY_MS,
    flag: { argument: "duration", help: "skip a run that would start later than this" },
    form: { section: "delivery", label: "Late after", hint: "A run that would start later than this is skipped." },
  },
  {
    name: "startPaused",
    key: "startPaused",
    kind: "switch",
    flag: { help: "create the job paused; a job that exists stays as it is" },
    form: { section: "limits", label: "Create the job paused" },
    fact: { label: "When first created", text: () => "Starts paused" },
  },
] as const satisfies readonly Field[];

/** One entry of the table with its exact name, key and kind, for the types that are made from the table. */
export type TableEntry = (typeof TABLE)[number];
export type JobFieldName = TableEntry["name"];
export type JobField = Field & Pick<TableEntry, "name" | "key">;

export const JOB_FIELDS: readonly JobField[] = TABLE;

type ValueOf<Entry extends TableEntry> = Entry extends { choices: infer Choices }
  ? keyof Choices
  : { name: string; json: string; switch: boolean; count: number; span: number; instant: number }[Exclude<
      Entry["kind"],
      "choice"
    >];

/** The fields with their defaults filled in. */
export type FieldValues = {
  readonly [Entry in TableEntry as Entry["key"]]:
    | ValueOf<Entry>
    | (Entry extends { followsTarget: true } ? undefined : Entry extends { default: FieldValue } ? never : undefined);
};

/** The fields as a user gave them. One that is left out is undefined, which tells it from one set to its default. */
export type GivenValues = { readonly [Key in keyof FieldValues]?: FieldValues[Key] | undefined };

/** Collects the fields from flags, a file, a form or a message. `read` answers with a value of the field's kind. */
export function readFields(read: (field: JobField) => FieldValue | undefined): GivenValues {
  const values: Record<string, FieldValue | undefined> = {};
  for (const field of JOB_FIELDS) values[field.key] = read(field);
  return values;
}
