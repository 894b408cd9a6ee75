import { invalid, quote } from "../../core/errors.js";
import { MAX_BATCH } from "../../core/limits.js";
import { targetTopic } from "../../core/targets.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import type { Target } from "../../host/target-workers.js";
import { splitRefusal } from "../job/definition.js";
import { nameOfFile, readTextFile } from "../text-file.js";
import { type Field, type Fields, fieldsOf, plainKey } from "./fields.js";
import { readJob } from "./read-job.js";
import { readInlineTarget, readNamedTarget, type Surroundings, type WrittenTarget } from "./read-target.js";
import { isNull, textOf } from "./values.js";
import { Mistake, readTree, type Tree } from "./yaml-tree.js";

const MAX_FILE_BYTES = 8 * 1024 * 1024;
const NO_JOBS = 'has no jobs; list them under "jobs:", or write "jobs: []" if there are to be none';

export interface JobsFile {
  readonly jobs: Job[];
  /** Reads the targets' secrets and makes their handlers. */
  createTargets(surroundings: Omit<Surroundings, "secretVariables">): Target[];
  /** Throws if the file has only targets, which must not be taken for a list of no jobs. */
  requireJobs(): void;
  /** Turns a refusal that starts like `jobs[3].jitter:` into one that names the line. Other errors pass unchanged. */
  locate(error: unknown): unknown;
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
  return parseJobsFile(translate(await readTextFile(path, MAX_FILE_BYTES), name), name);
}

/** Every error starts with `name:line:`. */
export function parseJobsFile(text: string, name: string): JobsFile {
  const named = ({ line, message }: Mistake) => invalid(`${name}:${line}: ${message}`);
  try {
    const root = readTree(text);
    const sections = sectionsOf(root);
    const entries = sections.jobs ? entriesOf(sections.jobs) : [];
    const jobs = entries.map((entry) => {
      try {
        return readJob(entry.id, entry.line, entry.fields);
      } catch (error) {
        throw error instanceof Mistake ? inJob(entry.id, error) : atField(entry, (error as Error).message);
      }
    });
    const targets = targetsOf(sections.targets, entries);
    return {
      jobs,
      createTargets(surroundings) {
        const secretVariables = [...new Set(targets.flatMap((target) => target.secretVariables))];
        try {
          return targets.map(({ createHandler, ...target }) => ({
            ...target,
            handler: within(target.isInline ? "job" : "target", target.name, () =>
              createHandler({ ...surroundings, secretVariables }),
            ),
          }));
        } catch (error) {
          throw error instanceof Mistake ? named(error) : error;
        }
      },
      requireJobs() {
        if (!sections.jobs) throw named(new Mistake(root.line, NO_JOBS));
      },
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

function sectionsOf(root: Tree): { jobs?: Tree; targets?: Tree } {
  if (root.kind !== "map") throw new Mistake(root.line, NO_JOBS);
  const sections: { jobs?: Tree; targets?: Tree } = {};
  for (const [key, member] of root.members) {
    const name = plainKey(key);
    if ((name === "jobs" || name === "targets") && !sections[name]) sections[name] = member;
    else if (!/^x-/i.test(key)) {
      const remedy = 'use one "jobs", one "targets", and "x-" keys to hold anchors';
      throw new Mistake(member.line, `${quote(key)} is unknown here; ${remedy}`);
    }
  }
  const { jobs, targets } = sections;
  if (jobs ? jobs.kind === "scalar" : targets?.kind !== "map") throw new Mistake((jobs ?? root).line, NO_JOBS);
  return sections;
}

function targetsOf(section: Tree | undefined, entries: readonly Entry[]): WrittenTarget[] {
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

function within<T>(owner: "job" | "target", name: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof Mistake ? new Mistake(error.line, `${owner} ${quote(name)}: ${error.message}`) : error;
  }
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

function inJob(id: string, { line, message }: Mistake): Mistake {
  return new Mistake(line, `job ${quote(id)}: ${message}`);
}

function atField({ id, line, fields }: Entry, refusal: string): Mistake {
  const { field, problem } = splitRefusal(refusal);
  return inJob(id, new Mistake(fields[field as Field]?.line ?? line, field ? `${field}: ${problem}` : problem));
}
