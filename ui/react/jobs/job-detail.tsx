import type { ReactNode } from "react";
import { isSet } from "../../../core/job/message.js";
import { isTargetTopic, type TargetKind } from "../../../core/targets.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { useJob, useTargets } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { Filtered, JOBS } from "../filters.js";
import { SettleProvider } from "../fires/settle-dialog.js";
import { formatCount } from "../format.js";
import type { FilterProps } from "../host.js";
import { AbsoluteTime, Card, Empty, Facts, JsonBlock, Link, Loaded, PageHeader, useNavigate } from "../parts/index.js";
import { Screen, WithZoneData } from "../screen.js";
import { useSelected } from "../screen-state.js";
import { Batches } from "./batches.js";
import { DAYS_OF_WEEK, DIALECTS, followingTarget, LABELS, labelOf, ROLLS, SHOWN_FIELDS, shownText } from "./choices.js";
import { datesInBrief } from "./closed-dates.js";
import { History } from "./history.js";
import { JobActions } from "./job-actions.js";
import { formOf, type JobForm } from "./job-form.js";
import { NextFire, Outcome } from "./job-status.js";
import { Outlook } from "./outlook.js";
import { ModeNotice, PactTargetFacts } from "./pact-facts.js";
import { PreviewPanel } from "./preview-panel.js";
import { readForm } from "./read-form.js";
import { NoWorkerNotice } from "./targets.js";

export type StoredJob = ReturnType<typeof useJob>;

/** A job with its next fires, batches and history. Its filters are `state`, `page`, `batches` and `changes`. */
export function JobDetail({ id, ...filtered }: { id: string } & FilterProps): ReactNode {
  return (
    <Screen>
      <Filtered key={id} name={`job ${id}`} here={{ to: { screen: "job", id }, label: id }} {...filtered}>
        <WithZoneData>
          <SettleProvider>
            <OneJob id={id} />
          </SettleProvider>
        </WithZoneData>
      </Filtered>
    </Screen>
  );
}

function OneJob({ id }: { id: string }): ReactNode {
  const navigate = useNavigate();
  const role = useRole();
  const back = useSelected(({ jobOrigin }) => jobOrigin) ?? JOBS;
  const stored = useJob(id);
  const { data: job, isMissing } = stored;
  const topic = job?.topic ?? "";
  const pact = useTargets({ enabled: isTargetTopic(topic) }).data?.get(topic)?.pact;
  const actions = job && role === "write" && (
    <>
      <JobActions job={job} onDeleted={() => navigate(back.to)} />
      <Link className="tocsin-button tocsin-primary" to={{ screen: "editJob", id }} optional>
        Edit
      </Link>
    </>
  );
  return (
    <>
      <PageHeader title={id} subtitle={job?.description} back={back} actions={actions} />
      {job && pact && <ModeNotice pact={pact} mode={formOf(job).mode} />}
      {role !== "public" && (job || isMissing) && <Outlook jobId={id} />}
      {job ? (
        <div className="tocsin-job-overview">
          <Definition job={job} />
          <PreviewPanel title="Next fires" timing={readForm(formOf(job), job).timing} stored={job} count={4} />
        </div>
      ) : (
        <NoJob stored={stored} />
      )}
      {pact && <PactTargetFacts pact={pact} />}
      {job && <Batches job={job} />}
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
  const targets = useTargets({ enabled: isTargetTopic(job.topic) }).data;
  return (
    <Card title="Definition">
      <NoWorkerNotice targets={targets} topic={job.topic} />
      <Facts
        facts={{
          "Next scheduled": <NextFire job={job} />,
          "Last outcome": <Outcome job={job} />,
          "Scheduled runs": formatCount(job.runCount) + (job.maxRuns ? ` of ${formatCount(job.maxRuns)}` : ""),
          "Unfinished fires": job.unfinishedFires > 0 && formatCount(job.unfinishedFires),
          ...scheduleFacts(job, form),
          ...fieldFacts(job, form, targets?.get(job.topic)?.kind),
          Revision: job.revision,
          Created: <AbsoluteTime at={job.createdAt} />,
        }}
      />
      <JsonBlock label="Payload" value={job.payload} />
    </Card>
  );
}

/** What the schedule's summary leaves out. */
function scheduleFacts(job: Job, form: JobForm): Record<string, ReactNode> {
  const calendar = job.schedule?.calendar;
  const dates = calendar?.closedDates ?? [];
  const [brief, whole] = [datesInBrief(dates), dates.join(", ")];
  const weekdays = DAYS_OF_WEEK.filter(({ value }) => form.closedDaysOfWeek.includes(value));
  return {
    Cron: form.kind === "cron" && <code>{form.expression}</code>,
    [LABELS.dialect]: !!form.dialect && labelOf(DIALECTS, form.dialect),
    [LABELS.rule]: form.kind === "rrule" && <code className="tocsin-rule">{form.rule}</code>,
    [LABELS.closedDaysOfWeek]: weekdays.map(({ label }) => label).join(", "),
    [LABELS.closedDates]:
      brief === whole ? (
        whole
      ) : (
        <details>
          <summary>{brief}</summary>
          <span className="tocsin-closed-dates">{whole}</span>
        </details>
      ),
    [LABELS.roll]: calendar && labelOf(ROLLS, form.roll),
  };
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
