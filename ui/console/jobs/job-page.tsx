import type { ReactNode } from "react";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { isSet } from "../../../core/job/message.js";
import { isTargetTopic, type TargetKind } from "../../../core/targets.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { formatCount } from "../format.js";
import { useRole } from "../server/session.js";
import { AbsoluteTime, Card, Empty, Facts, JsonBlock, Loaded, PageHeader } from "../ui/index.js";
import { Batches } from "./batches.js";
import { followingTarget, SHOWN_FIELDS, shownText } from "./choices.js";
import { History } from "./history.js";
import { JobActions } from "./job-actions.js";
import { formOf, type JobForm } from "./job-form.js";
import { NextFire, Outcome } from "./job-status.js";
import { PreviewPanel } from "./preview-panel.js";
import { readForm } from "./read-form.js";
import { editJobPath } from "./routes.js";
import { NoWorkerNotice, useTargets } from "./targets.js";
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
  const targets = useTargets(isTargetTopic(job.topic));
  return (
    <Card title="Definition">
      <NoWorkerNotice targets={targets} topic={job.topic} />
      <Facts
        facts={{
          "Next fire": <NextFire job={job} />,
          "Last outcome": <Outcome job={job} />,
          "Scheduled runs": formatCount(job.runCount) + (job.maxRuns ? ` of ${formatCount(job.maxRuns)}` : ""),
          "Unfinished fires": job.unfinishedFires > 0 && formatCount(job.unfinishedFires),
          Cron: form.kind === "cron" && <code>{form.expression}</code>,
          ...fieldFacts(job, form, targets?.get(job.topic)?.kind),
          Revision: job.revision,
          Created: <AbsoluteTime at={job.createdAt} />,
        }}
      />
      <JsonBlock label="Payload" value={job.payload} />
    </Card>
  );
}

/** The fields of the job's table that are set. The payload and the run limit have places of their own. */
function fieldFacts(job: Job, form: JobForm, kind: TargetKind | undefined): Record<string, string> {
  const facts: Record<string, string> = {};
  for (const field of SHOWN_FIELDS) {
    const typed = form[field.name];
    const label = field.fact?.label ?? field.form.label;
    // The public is not told the topic, but only on a target's does the server leave such a field unset.
    if (field.followsTarget && !isSet(job, field)) {
      facts[label] = shownText(followingTarget(field, kind), "");
      continue;
    }
    const text = field.kind === "instant" ? `${typed} (${form.timezone})` : shownText(field, typed);
    const isShown = typed || field.kind === "choice" || field.followsTarget;
    if (isShown && field.name !== "payload" && field.name !== "maxRuns") facts[label] = field.fact?.text(text) ?? text;
  }
  return facts;
}
