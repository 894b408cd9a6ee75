import type { ReactNode } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { useJobs } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { Filtered, useFilter } from "../filters.js";
import type { FilterProps } from "../host.js";
import {
  Card,
  type Column,
  Empty,
  Link,
  LiveTable,
  Loaded,
  PageHeader,
  Pager,
  SearchBox,
  usePageToken,
} from "../parts/index.js";
import { Screen } from "../screen.js";
import { JobActions } from "./job-actions.js";
import { Countdown, NextFire, Outcome } from "./job-status.js";

const COLUMNS: Column<Job>[] = [
  {
    header: "Job",
    cell: ({ id, description }) => (
      <>
        <Link className="tocsin-job-name tocsin-clamp" to={{ screen: "job", id }}>
          {id}
        </Link>
        <div className="tocsin-muted tocsin-small tocsin-clamp">{description}</div>
      </>
    ),
  },
  { header: "Schedule", cell: (job) => <span className="tocsin-clamp">{job.summary}</span> },
  { header: "Next fire", kind: "fit", cell: (job) => <NextFire job={job} /> },
  { header: "Last fire", kind: "fit", cell: (job) => <Countdown at={job.lastFire?.firedAt} /> },
  { header: "Outcome", kind: "fit", cell: (job) => <Outcome job={job} /> },
];

const ACTIONS: Column<Job> = {
  header: "Actions",
  kind: "actions",
  cell: (job) => (
    <div className="tocsin-row">
      <JobActions job={job} small />
    </div>
  ),
};

/** All jobs. Its filters are `search` and `page`. */
export function JobList(props: FilterProps): ReactNode {
  return (
    <Screen>
      <Filtered name="jobs" {...props}>
        <Jobs />
      </Filtered>
    </Screen>
  );
}

/** The jobs with no actions, whoever is looking. What the public may read is for the server to decide. */
export function PublicJobs(props: FilterProps): ReactNode {
  return (
    <Screen asPublic>
      <Filtered name="publicJobs" {...props}>
        <Jobs />
      </Filtered>
    </Screen>
  );
}

function Jobs(): ReactNode {
  const mayWrite = useRole() === "write";
  const search = useFilter("search").trim();
  const pageToken = usePageToken();
  const query = useJobs({ idContains: search, pageToken });
  return (
    <>
      <PageHeader
        title="Jobs"
        actions={
          mayWrite && (
            <Link className="tocsin-button tocsin-primary" to={{ screen: "newJob" }} optional>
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
