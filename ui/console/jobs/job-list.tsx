import { useQuery } from "@connectrpc/connect-query";
import { keepPreviousData } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { useQueryParam } from "../address-bar.js";
import { useRole } from "../server/session.js";
import {
  Card,
  type Column,
  Empty,
  LiveTable,
  Loaded,
  PageHeader,
  Pager,
  SearchBox,
  usePageToken,
} from "../ui/index.js";
import { JobActions } from "./job-actions.js";
import { Countdown, NextFire, Outcome } from "./job-status.js";
import { jobPath, NEW_JOB_PATH } from "./routes.js";

const COLUMNS: Column<Job>[] = [
  {
    header: "Job",
    cell: ({ id, description }) => (
      <>
        <Link className="job-name clamp" href={jobPath(id)}>
          {id}
        </Link>
        <div className="muted small clamp">{description}</div>
      </>
    ),
  },
  { header: "Schedule", cell: (job) => <span className="clamp">{job.summary}</span> },
  { header: "Next fire", kind: "fit", cell: (job) => <NextFire job={job} /> },
  { header: "Last fire", kind: "fit", cell: (job) => <Countdown at={job.lastFire?.firedAt} /> },
  { header: "Outcome", kind: "fit", cell: (job) => <Outcome job={job} /> },
];

const ACTIONS: Column<Job> = {
  header: "Actions",
  kind: "actions",
  cell: (job) => (
    <div className="row">
      <JobActions job={job} small />
    </div>
  ),
};

export function JobList(): ReactNode {
  const mayWrite = useRole() === "write";
  const search = useQueryParam("search").trim();
  const pageToken = usePageToken();
  const query = useQuery(
    JobService.method.listJobs,
    { idContains: search, pageToken },
    { placeholderData: keepPreviousData },
  );
  return (
    <>
      <PageHeader
        title="Jobs"
        actions={
          mayWrite && (
            <Link className="button primary" href={NEW_JOB_PATH}>
              New job
            </Link>
          )
        }
      />
      <Card actions={<SearchBox label="Search by id" param="search" />}>
        <Loaded query={query}>
          {({ jobs, nextPageToken }) => (
            <>
              <LiveTable
                query={query}
                label="Jobs"
                columns={[...COLUMNS, mayWrite && ACTIONS]}
                rows={jobs}
                rowKey={(job) => job.id}
                empty={<NoJobs isNarrowed={!!(search || pageToken)} hasMore={!!nextPageToken} />}
              />
              <Pager nextPageToken={nextPageToken} />
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}

function NoJobs({ isNarrowed, hasMore }: { isNarrowed: boolean; hasMore: boolean }): ReactNode {
  if (hasMore) return <Empty title="No match so far">There are more jobs to search on the next page.</Empty>;
  if (isNarrowed) return <Empty title="No job matches" />;
  return <Empty title="No jobs yet">A job fires on a schedule, such as every weekday at 09:00.</Empty>;
}
