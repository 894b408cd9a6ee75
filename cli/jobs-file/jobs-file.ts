import { invalid, quote } from "../../core/errors.js";
import { MAX_BATCH } from "../../core/limits.js";
import type { Job } from "../../gen/tocsin/v1/job_pb.js";
import { splitRefusal } from "../job/definition.js";
import { nameOfFile, readTextFile } from "../text-file.js";
import { type Field, type Fields, fieldsOf, plainKey } from "./fields.js";
import { readJob } from "./read-job.js";
import { isNull, textOf } from "./values.js";
import { Mistake, readTree, type Tree } from "./yaml-tree.js";

const MAX_FILE_BYTES = 8 * 1024 * 1024;
const NO_JOBS = 'has no jobs; list them under "jobs:", or write "jobs: []" if there are to be none';

export interface JobsFile {
  readonly jobs: Job[];
  /** Turns a refusal that starts like `jobs[3].jitter:` into one that names the line. Other errors pass unchanged. */
  locate(error: unknown): unknown;
}

interface Entry {
  readonly id: string;
  readonly line: number;
  readonly fields: Fields;
}

export async function readJobsFile(path: string): Promise<JobsFile> {
  return parseJobsFile(await readTextFile(path, MAX_FILE_BYTES), nameOfFile(path));
}

/** Every error starts with `name:line:`. */
export function parseJobsFile(text: string, name: string): JobsFile {
  const named = ({ line, message }: Mistake) => invalid(`${name}:${line}: ${message}`);
  try {
    const entries = entriesOf(jobsOf(readTree(text)));
    const jobs = entries.map((entry) => {
      try {
        return readJob(entry.id, entry.line, entry.fields);
      } catch (error) {
        throw error instanceof Mistake ? inJob(entry.id, error) : atField(entry, (error as Error).message);
      }
    });
    return {
      jobs,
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

function jobsOf(root: Tree): Tree {
  if (root.kind !== "map") throw new Mistake(root.line, NO_JOBS);
  let jobs: Tree | undefined;
  for (const [key, member] of root.members) {
    if (plainKey(key) === "jobs" && !jobs) jobs = member;
    else if (!/^x-/i.test(key)) {
      throw new Mistake(member.line, `${quote(key)} is unknown here; use one "jobs", and "x-" keys to hold anchors`);
    }
  }
  if (!jobs || jobs.kind === "scalar") throw new Mistake((jobs ?? root).line, NO_JOBS);
  return jobs;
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
