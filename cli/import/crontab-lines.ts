// The syntax of a crontab, as Vixie cron and cronie read it. A line is blank, a comment, a variable or an entry.
// No message here quotes a command or a value, since either may hold a secret.

import { Mistake } from "../jobs-file/yaml-tree.js";

export interface Variable {
  readonly kind: "variable";
  readonly line: number;
  readonly name: string;
  readonly value: string;
}

export interface Entry {
  readonly kind: "entry";
  readonly line: number;
  /** Five fields with one space between them, or a macro. */
  readonly expression: string;
  /** What follows the schedule: the command, which in a system crontab comes after a user. */
  readonly rest: string;
  /** The comment lines directly above. */
  readonly comments: readonly string[];
}

const VARIABLE = /^(?:"([^"=]+)"|'([^'=]+)'|([^\s="']+))\s*=(.*)$/s;
/** cronie's leading `-` only keeps a run out of syslog. */
const ENTRY = /^-?(@\S+|[\d*~]\S*(?:\s+\S+){4})\s+(\S.*)$/s;
const SIXTH_FIELD = /^[\d*?][\d*,/-]*\s/;
const FORMS = 'write five time fields and a command, as in "30 2 * * * ./backup.sh", or NAME=value';

export function readCrontabLines(text: string): (Variable | Entry)[] {
  const lines: (Variable | Entry)[] = [];
  let comments: string[] = [];
  for (const [index, written] of text.split(/\r\n?|\n/).entries()) {
    const content = written.trimStart();
    if (content.startsWith("#")) {
      comments.push(content.replace(/^# ?/, ""));
      continue;
    }
    if (content !== "") lines.push(readLine(content, index + 1, comments));
    comments = [];
  }
  return lines;
}

function readLine(content: string, line: number, comments: string[]): Variable | Entry {
  if (content.includes("\0")) throw new Mistake(line, "holds a NUL character; save the file as UTF-8 text");
  const variable = VARIABLE.exec(content);
  if (variable) {
    // Nothing in a value is expanded, and a # in it starts no comment.
    const value = (variable[4] as string).trim().replace(/^(["'])(.*)\1$/s, "$2");
    return { kind: "variable", line, name: (variable[1] ?? variable[2] ?? variable[3]) as string, value };
  }
  const [, fields, rest] = ENTRY.exec(content) ?? [];
  if (fields === undefined || rest === undefined) {
    if (/^export\s/.test(content)) throw new Mistake(line, 'a crontab has no "export"; write NAME=value');
    throw new Mistake(line, `is neither a job nor a variable; ${FORMS}`);
  }
  if (SIXTH_FIELD.test(rest)) {
    throw new Mistake(line, "has a sixth time field; a crontab has five, with no seconds and no year");
  }
  // cronie lets a range of weekdays end at 0, for Sunday.
  const expression = fields.replace(/\s+/g, " ").replace(/(?<=[1-6]-)0(?=(,\S*)?$)/, "7");
  return { kind: "entry", line, expression, rest, comments };
}

/** The first `%` ends the command. What follows is its input, with each further `%` a line end. `\%` is a plain `%`. */
export function splitAtPercent(text: string): { command: string; stdin: string } {
  const [command = "", ...input] = text
    .replace(/\\.|%/gs, (match) => (match === "%" ? "\n" : match === "\\%" ? "%" : match))
    .split("\n");
  const stdin = input.join("\n");
  return {
    // A space after a backslash is part of the last argument.
    command: command.trimEnd().endsWith("\\") ? command : command.trimEnd(),
    stdin: stdin === "" || stdin.endsWith("\n") ? stdin : `${stdin}\n`,
  };
}
