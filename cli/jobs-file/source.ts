import type { Logger } from "../../core/logger.js";
import type { JobSet } from "../../host/job-set.js";
import * as handlers from "../../targets/index.js";
import { readJobsFile } from "./jobs-file.js";

/** Where `serve` and `work` get their jobs and targets, at the start and at each SIGHUP. */
export interface JobsSource {
  readonly path: string;
  /** Turns the file's text into that of a jobs file. Default: it is one. */
  readonly translate?: ((text: string, path: string) => string) | undefined;
  /** `serve` deletes the stored jobs whose id starts with this, unless the file lists them. Default: none. */
  readonly prunePrefix?: string | undefined;
}

/** Reads the file and the secrets that it names, but none of a Pact target. It starts nothing, and every error names its line. */
export async function loadJobSet({ path, translate, prunePrefix }: JobsSource, logger: Logger): Promise<JobSet> {
  const { jobs, locate, requireJobs, warningsAt, createTargets, pactTargets } = await readJobsFile(path, translate);
  if (prunePrefix !== undefined) requireJobs();
  return {
    jobs,
    locate,
    requireJobs,
    warningsAt,
    prunePrefix,
    targets: createTargets({ handlers, logger }),
    pactTargets: pactTargets.map(({ name }) => name),
  };
}
