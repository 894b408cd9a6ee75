import type { JobDefinition } from "../../../core/job/definition.js";
import type { FireRecord, Timer } from "../records.js";

// A tick takes up to 512 deadlines. A job costs several times as much, since it is read and
// written again with each change to its fire, and the more the larger it is. So work is counted in deadlines, and a
// transaction with jobs takes fewer records, to keep others waiting no longer.

const MAX_WORK = 512;
const JOB_WORK = 4;
const CHARACTERS_PER_WORK = 512;

export function timerWork(timer: Timer): number {
  if (timer.kind === "deadline") return 1;
  if (timer.kind === "batch") return JOB_WORK;
  return jobWork(charactersOf(timer.definition));
}

/** The length of a job's free text, which is most of what makes one job larger than another. */
export function charactersOf({ description, payloadJson = "" }: JobDefinition): number {
  return description.length + payloadJson.length;
}

export function fireWork({ job }: FireRecord): number {
  return job ? jobWork(job.payloadJson?.length ?? 0) : 1;
}

function jobWork(characters: number): number {
  return JOB_WORK + Math.floor(characters / CHARACTERS_PER_WORK);
}

/** How many records like these one transaction has room for. */
export function roomFor<T>(records: readonly T[], workOf: (record: T) => number): number {
  let work = 0;
  for (const record of records) work += workOf(record);
  return work === records.length ? Number.POSITIVE_INFINITY : Math.ceil((MAX_WORK * records.length) / work);
}
