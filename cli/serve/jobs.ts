import type { Engine } from "../../server/engine/engine.js";
import { jobInputOf } from "../../server/rpc/messages/job.js";

/** Reads the file of `--jobs`, and gives the step that applies it. */
export async function loadJobs(path: string | undefined): Promise<(engine: Engine) => Promise<void>> {
  if (path === undefined) return async () => {};
  const { jobs, locate } = await (await import("../jobs-file/jobs-file.js")).readJobsFile(path);
  return async (engine) => {
    try {
      await engine.jobs.apply(jobs.map((job, index) => jobInputOf(job, `jobs[${index}]`)));
    } catch (error) {
      throw locate(error);
    }
  };
}
