import { Code } from "@connectrpc/connect";
import { type FormEvent, type ReactNode, useEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { usePutJob, useSimulateJob } from "../data/actions.js";
import { errorText, hasCode, writeErrorText } from "../data/errors.js";
import { useJob } from "../data/reads.js";
import { isSameVersion } from "../data/save-job.js";
import { useRole } from "../data/session.js";
import type { Place } from "../host.js";
import { Card, Empty, Link, PageHeader, useNavigate, useToast } from "../parts/index.js";
import { Screen, WithZoneData } from "../screen.js";
import { Conflict } from "./conflict.js";
import { errorsOf, type FieldErrors } from "./field-errors.js";
import type { Draft } from "./form-controls.js";
import { FieldsSection, NameSection, ScheduleSection } from "./form-sections.js";
import { NoJob, type StoredJob } from "./job-detail.js";
import { blankForm, changedFields, formOf, type JobForm } from "./job-form.js";
import { PreviewPanel, VIEWER_ZONE } from "./preview-panel.js";
import { readForm } from "./read-form.js";
import { Simulation } from "./simulation.js";

const ID_TAKEN = "A job with this id exists already; choose another id, or edit that job";
const ALREADY_RAN = "A job with this id and schedule has run and was deleted; change the id or the schedule";

/** The form for the job `id`, or for a new job. */
export function JobBuilder({ id }: { id?: string }): ReactNode {
  return (
    <Screen>
      <WithZoneData>
        <OpenBuilder key={JSON.stringify([id])} id={id} />
      </WithZoneData>
    </Screen>
  );
}

function OpenBuilder({ id }: { id: string | undefined }): ReactNode {
  const mayWrite = useRole() === "write";
  const navigate = useNavigate();
  // Where the host has no page for the job, the builder stays and starts afresh.
  const [saves, setSaves] = useState(0);
  const onSaved = (savedId: string) => navigate({ screen: "job", id: savedId }) || setSaves(saves + 1);
  if (!mayWrite)
    return (
      <Card>
        <Empty title="You may not change jobs" />
      </Card>
    );
  return id === undefined ? (
    <Builder key={saves} onSaved={onSaved} />
  ) : (
    <EditJob key={saves} id={id} onSaved={onSaved} />
  );
}

function EditJob({ id, onSaved }: { id: string; onSaved: (id: string) => void }): ReactNode {
  const latest = useJob(id);
  // Once open, the builder stays, whatever becomes of the job. It does not open on a cached copy, which may be old.
  const [isOpen, setOpen] = useState(false);
  if (!isOpen && latest.data && latest.isFresh) setOpen(true);
  if (isOpen) return <Builder latest={latest} onSaved={onSaved} />;
  return (
    <>
      <PageHeader title="Edit job" back={{ to: { screen: "jobs" }, label: "Jobs" }} />
      <NoJob stored={latest} />
    </>
  );
}

/** `latest` may move on from the job that was opened. */
function Builder({ latest, onSaved }: { latest?: StoredJob; onSaved: (id: string) => void }): ReactNode {
  const [opened, setOpened] = useState(latest?.data);
  const original = opened ? formOf(opened) : blankForm(VIEWER_ZONE);
  const [form, setForm] = useState(original);
  const [wasSubmitted, setSubmitted] = useState(false);
  const [isSaving, setSaving] = useState(false);
  const [refusals, setRefusals] = useState<FieldErrors>({});
  const [simulated, setSimulated] = useState<JobForm>();
  const put = usePutJob();
  const { toast, toastError } = useToast();
  const simulation = useSimulateJob();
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
      const outcome = await put.run({ job, opened });
      if (outcome === "already-ran") return refuse({ id: ALREADY_RAN });
      if (outcome === "conflict") {
        if (!opened) return refuse({ id: ID_TAKEN });
        await latest?.reload();
        return reveal(".tocsin-builder-conflict", () => setSaving(false));
      }
      toast(outcome === "unchanged" ? `Nothing had changed in ${job.id}.` : `Saved ${job.id}.`);
      onSaved(job.id);
    } catch (error) {
      const found = fieldErrorsOf(error);
      if (found) return refuse(found);
      toastError(writeErrorText(error, `Saving ${job.id}`));
    } finally {
      setSaving(false);
    }
  }

  async function simulate(): Promise<void> {
    if (simulation.isPending) return;
    if (!job) return refuse({});
    const answer = simulation.run({ subject: { case: "job", value: job } });
    reveal(".tocsin-builder-simulation", () => setSimulated(form));
    const found = await answer.then(() => undefined, fieldErrorsOf);
    if (found) refuse(found);
  }

  const resolve = (resolved: JobForm) => {
    setOpened(latest?.data);
    setForm(resolved);
  };
  // Until a save has its answer, a newer version may be the builder's own.
  const awaitsAnswer = isSaving || put.isUnsure;
  const back: { to: Place; label: string } = opened
    ? { to: { screen: "job", id: opened.id }, label: opened.id }
    : { to: { screen: "jobs" }, label: "Jobs" };
  return (
    <>
      <PageHeader title={opened ? "Edit job" : "New job"} back={back} />
      <form ref={element} className="tocsin-builder" noValidate onSubmit={save}>
        <div className="tocsin-builder-conflict" tabIndex={-1}>
          {opened && !awaitsAnswer && !isSameVersion(opened, latest?.data) && (
            <Conflict opened={opened} latest={latest?.data} form={form} onResolve={resolve} />
          )}
        </div>
        <div className="tocsin-stack">
          <NameSection draft={draft} isNew={!opened} />
          <ScheduleSection draft={draft} />
        </div>
        <aside className="tocsin-builder-preview">
          <PreviewPanel title="Preview" timing={timing} stored={opened && (latest?.data ?? opened)} count={8} />
        </aside>
        <div className="tocsin-stack">
          <FieldsSection draft={draft} section="limits" title="Limits" isNew={!opened} />
          <FieldsSection draft={draft} section="delivery" title="Delivery" isNew={!opened} />
          {simulated && (
            <div className="tocsin-builder-simulation" tabIndex={-1}>
              <Simulation
                fire={simulation.data?.fire}
                error={simulation.error}
                isOutdated={changedFields(simulated, form).length > 0}
              />
            </div>
          )}
        </div>
        <div className="tocsin-builder-actions tocsin-row">
          <button type="submit" className="tocsin-button tocsin-primary" aria-disabled={isSaving}>
            {opened ? "Save changes" : "Create job"}
          </button>
          <button type="button" className="tocsin-button" aria-disabled={simulation.isPending} onClick={simulate}>
            Simulate
          </button>
          <Link className="tocsin-button tocsin-quiet" to={back.to} optional>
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
