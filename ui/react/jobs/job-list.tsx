import type { ReactNode } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { useJob, useJobs } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { Filtered, JOBS, useChangeFilters, useFilter } from "../filters.js";
import { type FilterProps, useHost } from "../host.js";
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
import { History } from "./history.js";
import { JobActions } from "./job-actions.js";
import { NoJob } from "./job-detail.js";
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
  { header: "Next scheduled", kind: "fit", cell: (job) => <NextFire job={job} /> },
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
      <Filtered name="jobs" here={JOBS} {...props}>
        <Jobs />
      </Filtered>
    </Screen>
  );
}

/**
 * The jobs with no actions, whoever is looking. What the public may read is for the server to decide. If the host has
 * no page for a job, its history opens in place, by the filter `job`.
 */
export function PublicJobs(props: FilterProps): ReactNode {
  return (
    <Screen asPublic>
      <Filtered name="publicJobs" here={JOBS} {...props}>
        <JobsOrHistory />
      </Filtered>
    </Screen>
  );
}

function JobsOrHistory(): ReactNode {
  const id = useFilter("job");
  const changeFilters = useChangeFilters();
  const { links } = useHost();
  if (id) return <JobHistory key={id} id={id} onBack={() => changeFilters({ job: "" })} />;
  const history: Column<Job> = {
    header: "History",
    kind: "actions",
    cell: (job) => (
      <button
        type="button"
        className="tocsin-button tocsin-small"
        aria-label={`History of ${job.id}`}
        onClick={() => changeFilters({ job: job.id })}
      >
        History
      </button>
    ),
  };
  const hasPage = (job: Job) => links?.href({ screen: "job", id: job.id }) !== undefined;
  return <Jobs lastColumn={(jobs) => !jobs.every(hasPage) && history} />;
}

function JobHistory({ id, onBack }: { id: string; onBack: () => void }): ReactNode {
  const stored = useJob(id);
  const back = (
    <button type="button" className="tocsin-button" onClick={onBack}>
      All jobs
    </button>
  );
  return (
    <>
      <PageHeader title={id} subtitle={stored.data?.summary} actions={back} />
      <Filtered name={`publicJob ${id}`}>
        {stored.data ? <History jobId={id} job={stored.data} /> : <NoJob stored={stored} />}
      </Filtered>
    </>
  );
}

function Jobs({ lastColumn }: { lastColumn?: (jobs: readonly Job[]) => Column<Job> | false }): ReactNode {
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
                columns={[...COLUMNS, lastColumn ? lastColumn(jobs) : mayWrite && ACTIONS]}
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
