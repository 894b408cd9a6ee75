import { dirname, resolve } from "node:path";
import { invalid, quote } from "../../core/errors.js";
import { MAX_BATCH } from "../../core/limits.js";
import { targetTopic } from "../../core/targets.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import type { PactParam } from "../../gen/tocsin/v1/pact_pb.js";
import type { Target } from "../../host/target-workers.js";
import type { PactTargetOptions } from "../../targets/pact/options.js";
import { calendarWarningOf } from "../job/calendar-warning.js";
import { splitRefusal } from "../job/definition.js";
import { nameOfFile, readTextFile } from "../text-file.js";
import { type Field, type Fields, fieldsOf, plainKey } from "./fields.js";
import { Calendars } from "./read-calendar.js";
import { readJob } from "./read-job.js";
import type { WrittenPactTarget } from "./read-pact.js";
import { readInlineTarget, readNamedTarget, type Surroundings, type WrittenTarget } from "./read-target.js";
import { isNull, jsonOf, textOf } from "./values.js";
import { Mistake, NO_BREAK_SPACE, readTree, type Tree } from "./yaml-tree.js";

const MAX_FILE_BYTES = 8 * 1024 * 1024;
const NO_JOBS = 'has no jobs; list them under "jobs:", or write "jobs: []" if there are to be none';

export interface JobsFile {
  readonly jobs: Job[];
  readonly pactTargets: readonly ListedPactTarget[];
  /** The names of its other targets. */
  readonly otherTargets: readonly string[];
  /** Reads the secrets of the targets other than Pact's, and makes their handlers. */
  createTargets(surroundings: Omit<Surroundings, "secretVariables" | "folder">): Target[];
  /** Checks the Pact targets, and the payloads of their jobs. Only a file that has one loads the code for that. */
  checkPact(): Promise<void>;
  /** Throws if the file has only targets, which must not be taken for a list of no jobs. */
  requireJobs(): void;
  /** Doubts about its calendars, and the jobs that outlive theirs. Each starts with `name:line:`. */
  warningsAt(nowMs: number): string[];
  /** Turns a refusal that starts like `jobs[3].jitter:` into one that names the line. Other errors pass unchanged. */
  locate(error: unknown): unknown;
}

export interface ListedPactTarget {
  readonly name: string;
  readonly concurrency: number;
  /** `use` gets the options, with a node's secret URL only if asked. What it refuses is traced to its line. */
  withOptions<T>(secrets: "read" | "unread", use: (options: PactTargetOptions) => T | Promise<T>): Promise<T>;
}

interface Entry {
  readonly id: string;
  readonly line: number;
  readonly fields: Fields;
}

export async function readJobsFile(
  path: string,
  translate: (text: string, name: string) => string = (text) => text,
): Promise<JobsFile> {
  const name = nameOfFile(path);
  const file = parseJobsFile(translate(await readTextFile(path, MAX_FILE_BYTES), name), name, dirname(resolve(path)));
  await file.checkPact();
  return file;
}

/** Every error starts with `name:line:`. Relative paths start at `folder`. */
export function parseJobsFile(text: string, name: string, folder = "."): JobsFile {
  const located = ({ line, message }: Mistake) => `${name}:${line}: ${message}`;
  const named = (mistake: Mistake) => invalid(located(mistake) + pastedSpaceHint(mistake.message));
  try {
    const root = readTree(text);
    const sections = sectionsOf(root);
    const entries = sections.jobs ? entriesOf(sections.jobs) : [];
    const calendars = new Calendars(sections.calendars, folder);
    const jobs = entries.map((entry) => {
      try {
        return readJob(entry.id, entry.line, entry.fields, calendars);
      } catch (error) {
        throw error instanceof Mistake ? inJob(entry.id, error) : atField(entry, (error as Error).message);
      }
    });
    const all = targetsOf(sections.targets, entries);
    const targets = all.filter((target) => target.kind !== "pact");
    const pactTargets = all
      .filter((target) => target.kind === "pact")
      .map(
        ({ name, concurrency, optionsOf, locate }): ListedPactTarget => ({
          name,
          concurrency,
          async withOptions(secrets, use) {
            try {
              return await use(optionsOf(folder, secrets));
            } catch (error) {
              throw named(inside("target", name, locate(error)));
            }
          },
        }),
      );
    return {
      jobs,
      pactTargets,
      otherTargets: targets.map(({ name }) => name),
      async checkPact() {
        const mistake = pactTargets.length > 0 && (await checkPact(pactTargets, entries, jobs));
        if (mistake) throw named(mistake);
      },
      createTargets(surroundings) {
        const secretVariables = [...new Set(all.flatMap((target) => target.secretVariables))];
        try {
          return targets.map(({ createHandler, ...target }) => ({
            ...target,
            handler: within(target.isInline ? "job" : "target", target.name, () =>
              createHandler({ ...surroundings, folder, secretVariables }),
            ),
          }));
        } catch (error) {
          throw error instanceof Mistake ? named(error) : error;
        }
      },
      requireJobs() {
        if (!sections.jobs) throw named(new Mistake(root.line, NO_JOBS));
      },
      warningsAt: (nowMs) => [...calendars.warnings, ...outlivedCalendars(entries, jobs, nowMs)].map(located),
      locate(error) {
        const [, index, refusal] = /^jobs\[(\d+)\]\.(.*)/s.exec(error instanceof Error ? error.message : "") ?? [];
        const entry = entries[Number(index)];
        return entry && refusal ? named(atField(entry, refusal)) : error;
      },
    };
  } catch (error) {
    throw error instanceof Mistake ? named(error) : error;
  }
}

/** A key or a value that is refused for such a space looks right in the message. */
function pastedSpaceHint(message: string): string {
  const quoted = message.replace(/^(?:job|target|calendar) "(?:[^"\\]|\\.)*": /, "");
  const isHidden = NO_BREAK_SPACE.test(quoted) && !message.includes("no-break space");
  return isHidden ? " (it has a no-break space, as pasted from a web page; type a plain one)" : "";
}

/** One warning for all the jobs of which the same is true. */
function outlivedCalendars(entries: readonly Entry[], jobs: readonly Job[], nowMs: number): Mistake[] {
  const byWarning = new Map<string, { first: Entry; others: number }>();
  for (const [index, entry] of entries.entries()) {
    const warning = calendarWarningOf(jobs[index] as Job, nowMs);
    if (warning === undefined) continue;
    const known = byWarning.get(warning);
    if (known) known.others++;
    else byWarning.set(warning, { first: entry, others: 0 });
  }
  return [...byWarning].map(([warning, { first, others }]) => {
    const who = `job ${quote(first.id)}${others > 0 ? ` and ${others} more` : ""}`;
    return new Mistake(first.fields.calendar?.line ?? first.line, `${who}: ${warning}`);
  });
}

type Sections = { jobs?: Tree; targets?: Tree; calendars?: Tree };

function sectionsOf(root: Tree): Sections {
  if (root.kind !== "map") throw new Mistake(root.line, NO_JOBS);
  const sections: Sections = {};
  for (const [key, member] of root.members) {
    const name = plainKey(key);
    if ((name === "jobs" || name === "targets" || name === "calendars") && !sections[name]) sections[name] = member;
    else if (!/^x-/i.test(key)) {
      const remedy = 'use one "jobs", one "targets", one "calendars", and "x-" keys to hold anchors';
      throw new Mistake(member.line, `${quote(key)} is unknown here; ${remedy}`);
    }
  }
  const { jobs, targets } = sections;
  if (jobs ? jobs.kind === "scalar" : targets?.kind !== "map") throw new Mistake((jobs ?? root).line, NO_JOBS);
  return sections;
}

function targetsOf(section: Tree | undefined, entries: readonly Entry[]): (WrittenTarget | WrittenPactTarget)[] {
  if (section && section.kind !== "map" && !isNull(section)) {
    throw new Mistake(section.line, "targets: is not a map; write each target under its name");
  }
  const listed: ReadonlyMap<string, Tree> = section?.kind === "map" ? section.members : new Map();
  const targets = [...listed].map(([name, tree]) => within("target", name, () => readNamedTarget(name, tree)));
  for (const { id, line, fields } of entries) {
    const inline = within("job", id, () => readInlineTarget(id, line, fields));
    if (!inline) continue;
    const other = listed.get(id);
    if (other)
      throw inJob(id, new Mistake(line, `its target would share a name with that on line ${other.line}; rename one`));
    targets.push(inline);
  }
  // A file with no targets section may be naming those of another file.
  const names = new Set(targets.map(({ name }) => name));
  for (const { id, fields } of listed.size > 0 ? entries : []) {
    if (!fields.target || isNull(fields.target)) continue;
    const name = textOf(fields.target, "target");
    if (names.has(name)) continue;
    const remedy = `add it, or write topic: ${quote(targetTopic(name))} if another file has it`;
    throw inJob(id, new Mistake(fields.target.line, `target: ${quote(name)} is not in this file; ${remedy}`));
  }
  return targets;
}

/** Throws for a target that is wrong, and returns the mistake in the first payload that its target would refuse. */
async function checkPact(
  targets: readonly ListedPactTarget[],
  entries: readonly Entry[],
  jobs: readonly Job[],
): Promise<Mistake | undefined> {
  const [{ settingsOf }, { checkPayload, problemsText }] = await Promise.all([
    import("../../targets/pact/settings.js"),
    import("../../core/pact/params.js"),
  ]);
  const paramsByTopic = new Map<string, readonly PactParam[]>();
  for (const { name, withOptions } of targets) {
    paramsByTopic.set(targetTopic(name), await withOptions("unread", (options) => settingsOf(name, options).params));
  }
  for (const [index, { id, line, fields }] of entries.entries()) {
    const params = paramsByTopic.get(jobs[index]?.topic ?? "");
    const { payload } = fields;
    const checked = params && checkPayload(params, payload && jsonOf(payload, "payload"));
    if (!checked || checked.ok) continue;
    const member = payload?.kind === "map" ? payload.members.get(checked.problems[0]?.name ?? "") : undefined;
    return inJob(id, new Mistake((member ?? payload)?.line ?? line, problemsText(checked.problems)));
  }
  return undefined;
}

function within<T>(owner: "job" | "target", name: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof Mistake ? inside(owner, name, error) : error;
  }
}

function inside(owner: "job" | "target", name: string, { line, message }: Mistake): Mistake {
  return new Mistake(line, `${owner} ${quote(name)}: ${message}`);
}

function entriesOf(jobs: Tree): Entry[] {
  const keyed = jobs.kind === "map" ? [...jobs.members].map(([key, job]) => ({ key, job })) : [];
  const listed = jobs.kind === "list" ? jobs.items.map((job) => ({ key: undefined, job })) : keyed;
  if (listed.length > MAX_BATCH) {
    throw new Mistake(jobs.line, `jobs: has ${listed.length} entries; the limit is 10,000, so split the file`);
  }
  const linesById = new Map<string, number>();
  return listed.map(({ key, job }) => {
    try {
      const fields = fieldsOf(job);
      const written = fields.id && !isNull(fields.id) ? textOf(fields.id, "id") : undefined;
      const id = key ?? written;
      const mistake = (problem: string) => new Mistake((fields.id ?? job).line, `id: ${problem}`);
      if (id === undefined) throw mistake("is missing; give the job one");
      if (written !== undefined && written !== id) throw mistake("differs from the job's key; leave it out");
      if (linesById.has(id)) throw mistake(`${quote(id)} is used on line ${linesById.get(id)} too; ids must differ`);
      linesById.set(id, job.line);
      return { id, line: job.line, fields };
    } catch (error) {
      throw error instanceof Mistake && key !== undefined ? inJob(key, error) : error;
    }
  });
}

function inJob(id: string, mistake: Mistake): Mistake {
  return inside("job", id, mistake);
}

function atField({ id, line, fields }: Entry, refusal: string): Mistake {
  const { field: named, problem } = splitRefusal(refusal);
  // A job's roll may be that of its calendar.
  const field = named === "roll" && !fields.roll ? "calendar" : named;
  return inJob(id, new Mistake(fields[field as Field]?.line ?? line, field ? `${field}: ${problem}` : problem));
}
