// Turns a crontab into jobs. Each entry takes the variables that are set above it. Its id is a digest of its schedule
// and command, so it survives a move or an edit elsewhere and shows nothing of the command. Only the id, the line
// number and the schedule reach the store: the command and its variables stay with the worker.

import { createHash } from "node:crypto";
import { basename, resolve } from "node:path";
import { quote } from "../../core/errors.js";
import { MAX_BATCH } from "../../core/limits.js";
import { Mistake } from "../jobs-file/yaml-tree.js";
import { nameOfFile } from "../text-file.js";
import { type Entry, readCrontabLines, splitAtPercent, type Variable } from "./crontab-lines.js";
import {
  asJobsFile,
  checkSchedule,
  type Imported,
  type ImportedJob,
  type JobsFileText,
  NEVER_MATCHES,
  type Note,
  variableProblem,
} from "./imported.js";
import { type Machine, thisMachine } from "./machine.js";

export interface CrontabOptions {
  /** Whether each entry names a user. Default: told from the path and the entries. */
  readonly format?: "user" | "system" | undefined;
  /** Who will run the jobs. Default: the user of this process. */
  readonly user?: string | undefined;
  /** Default: `cron/`. */
  readonly idPrefix?: string;
  /** Given if the jobs are to run on this machine: the folder where relative paths start. */
  readonly runsIn?: string;
  readonly machine?: Machine;
}

const SYSTEM_PATH = /\/etc\/crontab$|\/cron\.d\/[^/]+$/;
/** A word that could be a user, and a command after it. */
const USER_AND_COMMAND = /^([a-z_][\w.-]*)\s+(\S.*)$/is;
/** Users that are taken for users even on a machine that has no such account. */
const COMMON_USERS = new Set(["root", "nobody", "www-data", "ubuntu", "ec2-user"]);
const SHELL_WORDS = new Set("cd command eval exec export for if set source test ulimit umask until while".split(" "));
/** Of the BSDs and cronie: -n and -q are about mail and syslog, and -s allows one run at a time. */
const OPTIONS = /^(?:-[nqs]+\s+)+/;
const MAX_VARIABLE_CHARACTERS = 4 * 1024 * 1024;
const MAX_RANDOM_DELAY_MINUTES = 24 * 60;

export function crontabAsJobsFile(text: string, path: string, options: CrontabOptions = {}): JobsFileText {
  return asJobsFile(nameOfFile(path), () => new CrontabImport(text, path, options).run());
}

class CrontabImport {
  readonly #lines: (Variable | Entry)[];
  readonly #fileName: string;
  readonly #options: CrontabOptions;
  readonly #machine: Machine;
  readonly #user: string;
  readonly #isSystem: boolean;
  readonly #variables = new Map<string, string>();
  readonly #countsByDigest = new Map<string, number>();
  readonly #notes: Note[] = [];
  #variableCharacters = 0;

  constructor(text: string, path: string, options: CrontabOptions) {
    this.#lines = readCrontabLines(text);
    this.#fileName = basename(nameOfFile(path));
    this.#options = options;
    this.#machine = options.machine ?? thisMachine();
    this.#user = options.user ?? this.#machine.user;
    this.#isSystem = options.format
      ? options.format === "system"
      : SYSTEM_PATH.test(resolve(path)) || this.#namesUsers();
  }

  run(): Imported {
    const jobs: ImportedJob[] = [];
    for (const line of this.#lines) {
      if (line.kind === "variable") this.#set(line);
      else if (line.expression === "@reboot") {
        this.#note(line, "@reboot is not a time, so the line is left out; run its command where Tocsin is started");
      } else if (jobs.push(this.#jobOf(line)) > MAX_BATCH) {
        throw new Mistake(line.line, "is past the limit of 10,000 jobs; split the file");
      }
    }
    const heading = [
      `From ${this.#fileName}, a ${this.#isSystem ? "system" : "user's"} crontab. Run these jobs as ${this.#user}.`,
      "As under cron, a run that was missed is not made up, and a run starts even if the last one has not ended.",
    ];
    return { heading, jobs, notes: this.#notes };
  }

  #note({ line }: { line: number }, text: string): void {
    this.#notes.push({ line, text });
  }

  #isUser(word: string): boolean {
    return COMMON_USERS.has(word) || word === this.#user || this.#machine.homes.has(word);
  }

  #isProgram(word: string, path: string | undefined): boolean {
    return word !== "root" && (SHELL_WORDS.has(word) || this.#machine.hasProgram(word, path));
  }

  /** `node` and `mysql` are programs as well as users, so only a user that is no program shows a system crontab. */
  #namesUsers(): boolean {
    let path: string | undefined;
    return this.#lines.some((line) => {
      if (line.kind === "variable" && line.name === "PATH") path = line.value;
      const word = line.kind === "entry" ? USER_AND_COMMAND.exec(line.rest)?.[1] : undefined;
      return word !== undefined && this.#isUser(word) && !this.#isProgram(word, path);
    });
  }

  #set(variable: Variable): void {
    const { name, value, line } = variable;
    const problem = variableProblem(name);
    if (problem) {
      this.#note(variable, problem);
      return;
    }
    this.#variables.set(name, value);
    if (value === "") return;
    if (
      name === "HOME" &&
      this.#options.runsIn !== undefined &&
      !this.#machine.hasDirectory(resolve(this.#options.runsIn, value))
    ) {
      throw new Mistake(line, "HOME: is not a directory, and commands start there; name one that exists");
    }
    if (name === "MAILTO")
      this.#note(variable, "MAILTO: no mail is sent; output goes to the log and the job's history");
    if (name === "CRON_TZ") checkSchedule({ timezone: value, cron: { expression: "@daily" } }, line);
    if (name === "TZ" && !this.#lines.some((other) => other.kind === "variable" && other.name === "CRON_TZ")) {
      this.#note(variable, "TZ reaches only the commands, as under cron; set CRON_TZ for the schedules");
    }
    if (name === "RANDOM_DELAY" && !(/^\d+$/.test(value) && Number(value) <= MAX_RANDOM_DELAY_MINUTES)) {
      throw new Mistake(line, `RANDOM_DELAY: use a whole number of minutes, up to ${MAX_RANDOM_DELAY_MINUTES}`);
    }
  }

  #jobOf(entry: Entry): ImportedJob {
    const { line, expression, comments } = entry;
    const timezone = this.#variables.get("CRON_TZ") || this.#machine.timezone;
    if (!timezone) throw new Mistake(line, "this machine's time zone has no name; set CRON_TZ above this line");
    const matches = checkSchedule({ timezone, cron: { expression, dialect: "vixie" } }, line);
    if (!matches) this.#note(entry, NEVER_MATCHES);

    const { user, text } = this.#userAndCommand(entry);
    const isOwn = user === this.#user;
    if (!isOwn) {
      this.#note(
        entry,
        `is for the user ${quote(user)}, not ${quote(this.#user)}, so it is left out; run it from a Tocsin of that user`,
      );
    }
    const flags = OPTIONS.exec(text)?.[0] ?? "";
    if (/[nq]/.test(flags)) this.#note(entry, "-n and -q have no effect: no mail is sent, and every run is logged");
    const { command, stdin } = splitAtPercent(text.slice(flags.length));
    if (/\bdate\b[^%]*\+["']?$/.test(command) && stdin !== "") {
      this.#note(
        entry,
        "% ends the command here, as under cron, and the rest is its input; write \\% in a date format",
      );
    }
    if (command === "") throw new Mistake(line, "has no command before its %; write a plain percent sign as \\%");
    for (const [name, value] of this.#variables) this.#variableCharacters += name.length + value.length;
    if (this.#variableCharacters > MAX_VARIABLE_CHARACTERS) {
      throw new Mistake(line, "the variables, repeated for each job, come to over 4 MiB; split the file");
    }
    const delayMinutes = Number(this.#variables.get("RANDOM_DELAY") ?? 0);
    const fields = {
      description: `${this.#fileName}, line ${line}`,
      cron: expression,
      dialect: "vixie",
      timezone,
      catchUp: "skip",
      overlap: flags.includes("s") ? "skip" : "allow",
      jitter: delayMinutes > 0 ? `${delayMinutes}m` : undefined,
      command,
      stdin,
      shell: this.#variables.get("SHELL") || undefined,
      cwd: this.#variables.get("HOME") || this.#machine.homes.get(user) || "/",
      env: this.#variables.size > 0 ? new Map(this.#variables) : undefined,
    };
    const id = this.#idOf([this.#isSystem ? user : "", expression, command, stdin]);
    return { id, fields, comments, isLeftOut: !matches || !isOwn };
  }

  #userAndCommand(entry: Entry): { user: string; text: string } {
    const [, word, text] = USER_AND_COMMAND.exec(entry.rest) ?? [];
    if (this.#isSystem) {
      if (word !== undefined && text !== undefined) return { user: word, text };
      throw new Mistake(entry.line, "needs a user and then a command, since this is a system crontab");
    }
    if (/^root(\s|$)/.test(entry.rest)) {
      throw new Mistake(entry.line, '"root" is a user, not a command; give the file as a system crontab');
    }
    if (word !== undefined && this.#options.format === undefined) {
      const isProgram = this.#isProgram(word, this.#variables.get("PATH"));
      if (!isProgram || this.#isUser(word)) {
        const doubt = isProgram ? "a user as well as a program" : "no program";
        this.#note(
          entry,
          `the command's first word is ${doubt} on this machine; if it is meant as a user, give the format as system`,
        );
      }
    }
    return { user: this.#user, text: entry.rest };
  }

  /** Cron runs identical lines once each, so the second gets an id of its own. */
  #idOf(identity: string[]): string {
    const digest = createHash("sha256").update(JSON.stringify(identity)).digest("hex").slice(0, 12);
    const count = (this.#countsByDigest.get(digest) ?? 0) + 1;
    this.#countsByDigest.set(digest, count);
    return `${this.#options.idPrefix ?? "cron/"}${digest}${count > 1 ? `-${count}` : ""}`;
  }
}
