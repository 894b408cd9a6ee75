import { Code } from "@connectrpc/connect";
import { useQuery } from "@connectrpc/connect-query";
import { useState } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { hasCode } from "../server/connection.js";

export interface StoredJob {
  job: Job | undefined;
  isMissing: boolean;
  error: unknown;
  /** False while only a cached copy is known. */
  isFresh: boolean;
  reload: () => Promise<Job | undefined>;
}

/** A job as it now stands. */
export function useJob(id: string): StoredJob {
  const query = useQuery(JobService.method.getJob, { id });
  // Each poll of a query without data clears its error, which would make the page flicker.
  const [error, setError] = useState(query.error);
  if (!query.isPending && query.error !== error) setError(query.error);
  const isMissing = hasCode(error, Code.NotFound);
  return {
    job: isMissing ? undefined : query.data?.job,
    isMissing,
    error,
    isFresh: query.isFetchedAfterMount,
    async reload() {
      const answer = await query.refetch();
      return hasCode(answer.error, Code.NotFound) ? undefined : answer.data?.job;
    },
  };
}
