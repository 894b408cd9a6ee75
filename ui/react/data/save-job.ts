import { equals } from "@bufbuild/protobuf";
import { TimestampSchema } from "@bufbuild/protobuf/wkt";
import { type Client, Code } from "@connectrpc/connect";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { JobAction, type JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { hasCode, isDeclined, isUnanswered } from "./errors.js";

// A put names the revision that it replaces, so a second copy of it is refused as if someone else had got there
// first. That happens when the answer is lost and the browser or the user sends it again. A stored job whose
// definition is the one that the builder sent is therefore taken as the builder's own save, not as a conflict.

type Jobs = Client<typeof JobService>;

/** `conflict`: the id is taken, or the job has changed. `already-ran`: such a job has run and was deleted. */
export type SaveOutcome = "saved" | "unchanged" | "already-ran" | "conflict";

interface Save {
  job: Job;
  /** The version that the user has seen. Absent for a new job. */
  opened: Job | undefined;
  /** What earlier saves sent without getting an answer. */
  unanswered: readonly Job[];
}

/** Stores the job, unless that would overwrite a version that the user has neither seen nor written. */
export async function saveJob(jobs: Jobs, save: Save): Promise<SaveOutcome> {
  const { job, opened } = save;
  const unanswered = save.unanswered.filter(({ id }) => id === job.id);
  const stored = opened || unanswered.length > 0 ? await readJob(jobs, job.id) : undefined;
  const isOwn = !!stored && (await Promise.all(unanswered.map((sent) => matchesStored(jobs, sent)))).includes(true);
  // The revision alone would miss a job that was deleted and put again.
  if (opened && !isOwn && !isSameVersion(opened, stored)) return "conflict";
  try {
    const { action } = await jobs.putJob({ job, expectedRevision: (isOwn ? stored : opened)?.revision ?? 0 });
    if (action === JobAction.ALREADY_RAN) return "already-ran";
    return action === JobAction.UNCHANGED && !isOwn ? "unchanged" : "saved";
  } catch (error) {
    const isAborted = hasCode(error, Code.Aborted);
    // Declining to confirm the comparison must not hide that the put may have been carried out.
    const isStored = () =>
      matchesStored(jobs, job).catch((failure) => Promise.reject(isDeclined(failure) ? error : failure));
    if ((isAborted || isUnanswered(error)) && (await readJob(jobs, job.id)) && (await isStored())) return "saved";
    if (isAborted) return "conflict";
    throw error;
  }
}

export function isSameVersion({ revision, createdAt }: Job, other: Job | undefined): boolean {
  return (
    other?.revision === revision &&
    !!createdAt &&
    !!other.createdAt &&
    equals(TimestampSchema, createdAt, other.createdAt)
  );
}

async function readJob(jobs: Jobs, id: string): Promise<Job | undefined> {
  try {
    return (await jobs.getJob({ id })).job;
  } catch (error) {
    if (hasCode(error, Code.NotFound)) return undefined;
    throw error;
  }
}

/** The server compares, since it is the one that fills in defaults and puts a definition in canonical form. */
async function matchesStored(jobs: Jobs, job: Job): Promise<boolean> {
  try {
    return (await jobs.applyJobs({ jobs: [job], validateOnly: true })).unchangedCount === 1;
  } catch (error) {
    if (hasCode(error, Code.InvalidArgument)) return false;
    throw error;
  }
}
