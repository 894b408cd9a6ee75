import { Code } from "@connectrpc/connect";
import { useMutation } from "@connectrpc/connect-query";
import { useMutation as useWrite } from "@tanstack/react-query";
import { type FormEvent, type ReactNode, useEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { errorText, hasCode, isUnanswered, writeErrorText } from "../server/connection.js";
import { PageHeader, toast, toastError } from "../ui/index.js";
import { Conflict } from "./conflict.js";
import { errorsOf, type FieldErrors } from "./field-errors.js";
import type { Draft } from "./form-controls.js";
import { FieldsSection, NameSection, ScheduleSection } from "./form-sections.js";
import { blankForm, changedFields, formOf, type JobForm } from "./job-form.js";
import { NoJob } from "./job-page.js";
import { PreviewPanel, VIEWER_ZONE } from "./preview-panel.js";
import { readForm } from "./read-form.js";
import { jobPath } from "./routes.js";
import { isSameVersion, saveJob } from "./save-job.js";
import { Simulation } from "./simulation.js";
import { type StoredJob, useJob } from "./use-job.js";

const ID_TAKEN = "A job with this id exists already; choose another id, or edit that job";
const ALREADY_RAN = "A job with this id and schedule has run and was deleted; change the id or the schedule";

export function EditJob({ id }: { id: string }): ReactNode {
  const latest = useJob(id);
  // Once open, the builder stays, whatever becomes of the job. It does not open on a cached copy, which may be old.
  const [isOpen, setOpen] = useState(false);
  if (!isOpen && latest.job && latest.isFresh) setOpen(true);
  if (isOpen) return <Builder latest={latest} />;
  return (
    <>
      <PageHeader title="Edit job" back={{ href: "/jobs", label: "Jobs" }} />
      <NoJob stored={latest} />
    </>
  );
}

/** `latest` may move on from the job that was opened. */
export function Builder({ latest }: { latest?: StoredJob }): ReactNode {
  const [opened, setOpened] = useState(latest?.job);
  const original = opened ? formOf(opened) : blankForm(VIEWER_ZONE);
  const [form, setForm] = useState(original);
  const [wasSubmitted, setSubmitted] = useState(false);
  const [isSaving, setSaving] = useState(false);
  const [unanswered, setUnanswered] = useState<Job[]>([]);
  const [refusals, setRefusals] = useState<FieldErrors>({});
  const [simulated, setSimulated] = useState<JobForm>();
  const put = useWrite({ mutationFn: saveJob });
  const simulation = useMutation(JobService.method.simulateJob);
  const element = useRef<HTMLFormElement>(null);
  useLeaveWarning(changedFields(original, form).length > 0);

  const { job, timing, errors } = readForm(form, opened);
  const draft: Draft = {
    form,
    // An id that is yet to be typed is no mistake.
    errors: { ...errors, ...(!wasSubmitted && { id: undefined }), ...refusals },
    change(fields) {
      setForm({ ...form, ...fields });
      setRefusals({});
    },
  };

  const reveal = (selector: string, update: () => void = () => {}) => {
    flushSync(update);
    const target = element.current?.querySelector<HTMLElement>(selector);
    target?.focus({ preventScroll: true });
    target?.scrollIntoView({ block: "center" });
  };
  const refuse = (found: FieldErrors) =>
    reveal("[aria-invalid=true]", () => {
      setSubmitted(true);
      setRefusals(found);
    });
  const fieldErrorsOf = (error: unknown) =>
    hasCode(error, Code.InvalidArgument) ? errorsOf(errorText(error)) : undefined;

  async function save(event: FormEvent): Promise<void> {
    event.preventDefault();
    if (isSaving) return;
    if (!job) return refuse({});
    setSaving(true);
    try {
      const outcome = await put.mutateAsync({ job, opened, unanswered });
      if (outcome === "already-ran") return refuse({ id: ALREADY_RAN });
      if (outcome === "conflict") {
        if (!opened) return refuse({ id: ID_TAKEN });
        await latest?.reload();
        return reveal(".builder-conflict", () => {
          setUnanswered([]);
          setSaving(false);
        });
      }
      toast(outcome === "unchanged" ? `Nothing had changed in ${job.id}.` : `Saved ${job.id}.`);
      navigate(jobPath(job.id));
    } catch (error) {
      const found = fieldErrorsOf(error);
      if (found) return refuse(found);
      if (isUnanswered(error)) setUnanswered([...unanswered, job]);
      toastError(writeErrorText(error, `Saving ${job.id}`));
    } finally {
      setSaving(false);
    }
  }

  async function simulate(): Promise<void> {
    if (simulation.isPending) return;
    if (!job) return refuse({});
    const answer = simulation.mutateAsync({ subject: { case: "job", value: job } });
    reveal(".builder-simulation", () => setSimulated(form));
    const found = await answer.then(() => undefined, fieldErrorsOf);
    if (found) refuse(found);
  }

  const resolve = (resolved: JobForm) => {
    setOpened(latest?.job);
    setForm(resolved);
  };
  // Until a save has its answer, a newer version may be the builder's own.
  const awaitsAnswer = isSaving || unanswered.length > 0;
  const back = opened ? { href: jobPath(opened.id), label: opened.id } : { href: "/jobs", label: "Jobs" };
  return (
    <>
      <PageHeader title={opened ? "Edit job" : "New job"} back={back} />
      <form ref={element} className="builder" noValidate onSubmit={save}>
        <div className="builder-conflict" tabIndex={-1}>
          {opened && !awaitsAnswer && !isSameVersion(opened, latest?.job) && (
            <Conflict opened={opened} latest={latest?.job} form={form} onResolve={resolve} />
          )}
        </div>
        <div className="stack">
          <NameSection draft={draft} isNew={!opened} />
          <ScheduleSection draft={draft} />
        </div>
        <aside className="builder-preview">
          <PreviewPanel title="Preview" timing={timing} stored={opened && (latest?.job ?? opened)} count={8} />
        </aside>
        <div className="stack">
          <FieldsSection draft={draft} section="limits" title="Limits" isNew={!opened} />
          <FieldsSection draft={draft} section="delivery" title="Delivery" isNew={!opened} />
          {simulated && (
            <div className="builder-simulation" tabIndex={-1}>
              <Simulation
                fire={simulation.data?.fire}
                error={simulation.error}
                isOutdated={changedFields(simulated, form).length > 0}
              />
            </div>
          )}
        </div>
        <div className="builder-actions row">
          <button type="submit" className="button primary" aria-disabled={isSaving}>
            {opened ? "Save changes" : "Create job"}
          </button>
          <button type="button" className="button" aria-disabled={simulation.isPending} onClick={simulate}>
            Simulate
          </button>
          <Link className="button quiet" href={back.href}>
            Cancel
          </Link>
        </div>
      </form>
    </>
  );
}

function useLeaveWarning(hasChanges: boolean): void {
  useEffect(() => {
    if (!hasChanges) return;
    const warn = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [hasChanges]);
}
