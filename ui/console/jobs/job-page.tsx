import type { ReactNode } from "react";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { formatCount } from "../format.js";
import { useRole } from "../server/session.js";
import { AbsoluteTime, Card, Empty, Facts, JsonBlock, Loaded, PageHeader } from "../ui/index.js";
import { Batches } from "./batches.js";
import { CATCH_UPS, labelOf, MODES, OVERLAPS } from "./choices.js";
import { History } from "./history.js";
import { JobActions } from "./job-actions.js";
import { formOf } from "./job-form.js";
import { NextFire, Outcome } from "./job-status.js";
import { PreviewPanel } from "./preview-panel.js";
import { readForm } from "./read-form.js";
import { editJobPath } from "./routes.js";
import { type StoredJob, useJob } from "./use-job.js";

export function JobPage({ id }: { id: string }): ReactNode {
  const role = useRole();
  const stored = useJob(id);
  const { job, isMissing } = stored;
  const actions = job && role === "write" && (
    <>
      <JobActions job={job} onDeleted={() => navigate("/jobs")} />
      <Link className="button primary" href={editJobPath(id)}>
        Edit
      </Link>
    </>
  );
  return (
    <>
      <PageHeader title={id} subtitle={job?.description} back={{ href: "/jobs", label: "Jobs" }} actions={actions} />
      {job ? (
        <div className="job-overview">
          <Definition job={job} />
          <PreviewPanel title="Next fires" timing={readForm(formOf(job), job).timing} stored={job} count={4} />
        </div>
      ) : (
        <NoJob stored={stored} />
      )}
      {job && <Batches jobId={id} />}
      {(job || isMissing) && <History jobId={id} job={job} />}
    </>
  );
}

export function NoJob({ stored: { isMissing, error } }: { stored: StoredJob }): ReactNode {
  const missing = <Empty title="There is no job with this id">It may have been deleted.</Empty>;
  return <Card>{isMissing ? missing : <Loaded query={{ data: undefined, error }}>{() => null}</Loaded>}</Card>;
}

function Definition({ job }: { job: Job }): ReactNode {
  const form = formOf(job);
  const inZone = (text: string) => text && `${text} (${form.timezone})`;
  return (
    <Card title="Definition">
      <Facts
        facts={{
          "Next fire": <NextFire job={job} />,
          "Last outcome": <Outcome job={job} />,
          "Scheduled runs": formatCount(job.runCount) + (job.maxRuns ? ` of ${formatCount(job.maxRuns)}` : ""),
          "Unfinished fires": job.unfinishedFires > 0 && formatCount(job.unfinishedFires),
          Cron: form.kind === "cron" && <code>{form.expression}</code>,
          Topic: job.topic,
          Mode: labelOf(MODES, job.mode),
          "Catch-up": labelOf(CATCH_UPS, form.catchUp),
          Overlap: labelOf(OVERLAPS, form.overlap),
          Jitter: form.jitter && `Up to ${form.jitter}`,
          Attempts: job.maxAttempts === 1 ? "At most once" : form.maxAttempts && `Up to ${form.maxAttempts}`,
          Start: inZone(form.startAt),
          End: inZone(form.endAt),
          "After its last fire": job.deleteAfterRun && "It is deleted",
          Revision: job.revision,
          Created: <AbsoluteTime at={job.createdAt} />,
        }}
      />
      <JsonBlock label="Payload" value={job.payload} />
    </Card>
  );
}
