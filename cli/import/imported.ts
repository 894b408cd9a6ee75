// What an importer makes of another scheduler's file, and how that is written as a jobs file.

import { Document, isScalar, Scalar, visit } from "yaml";
import { invalid, quote } from "../../core/errors.js";
import { NeverMatchesError } from "../../core/schedule/cron.js";
import { parseSchedule, ScheduleError, type ScheduleInput } from "../../core/schedule/index.js";
import { Mistake } from "../jobs-file/yaml-tree.js";
import { printable } from "../terminal.js";

/** Something on a line of the source that is not carried over, or not exactly. It quotes no command and no value. */
export interface Note {
  readonly line: number;
  readonly text: string;
}

export interface ImportedJob {
  readonly id: string;
  /** As a jobs file names them. Undefined ones are not written. */
  readonly fields: Readonly<Record<string, unknown>>;
  readonly comments?: readonly string[];
  /** It must not run as it is, so it is written as a comment for the user to finish. A note says why. */
  readonly isLeftOut: boolean;
}

export interface Imported {
  /** What holds for all of the jobs. */
  readonly heading: readonly string[];
  readonly jobs: readonly ImportedJob[];
  readonly notes: readonly Note[];
}

export interface JobsFileText {
  readonly text: string;
  /** Each starts with `name:line:`. They are comments in `text` too. */
  readonly notes: readonly string[];
}

/** Runs an importer on the file called `name`. Every error starts with `name:line:`. */
export function asJobsFile(name: string, read: () => Imported): JobsFileText {
  try {
    const { heading, jobs, notes: found } = read();
    const notes = found.toSorted((a, b) => a.line - b.line).map(({ line, text }) => `${name}:${line}: ${text}`);
    const top = [...heading, ...(notes.length > 0 ? ["", ...notes] : [])].map(asComment);
    const opening = jobs.some((job) => !job.isLeftOut) ? "jobs:" : "jobs: {} # remove the braces when you add a job";
    return { text: `${[...top, "", opening, ...jobs.flatMap(linesOf)].join("\n").trimEnd()}\n`, notes };
  } catch (error) {
    throw error instanceof Mistake ? invalid(`${name}:${error.line}: ${error.message}`) : error;
  }
}

function asComment(text: string): string {
  return `# ${printable(text.replaceAll("\t", " "))}`.trimEnd();
}

function linesOf({ id, fields, comments = [], isLeftOut }: ImportedJob): string[] {
  const document = new Document({ [id]: fields }, { aliasDuplicateObjects: false });
  visit(document, (_, node) => {
    // Quotes keep tabs and odd spaces visible, and safe from an editor.
    if (isScalar(node) && /[^\n -~]/.test(String(node.value))) node.type = Scalar.QUOTE_DOUBLE;
  });
  const lines = document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }).split("\n").slice(0, -1);
  const written = [...comments.map(asComment), ...lines.map((line) => (isLeftOut ? `# ${line}` : printable(line)))];
  return written.map((line) => `  ${line}`);
}

/** A note's text if a command cannot be given a variable of this name. */
export function variableProblem(name: string): string | undefined {
  return /^[A-Za-z_]\w*$/.test(name)
    ? undefined
    : `${quote(name)} is not a name that a shell can read, so the variable is left out`;
}

export const NEVER_MATCHES = "the schedule's date never comes, so the job is left out";

/** False for a date such as 31 February, which is how people switch a cron job off. Any other fault is a mistake. */
export function checkSchedule(schedule: ScheduleInput, line: number): boolean {
  try {
    parseSchedule(schedule);
    return true;
  } catch (error) {
    if (!(error instanceof ScheduleError)) throw error;
    if (error instanceof NeverMatchesError) return false;
    throw new Mistake(line, error.message.replace(/^cron\.expression:/, "the schedule"));
  }
}
