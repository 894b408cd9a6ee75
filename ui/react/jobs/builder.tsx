import { Code } from "@connectrpc/connect";
import { type FormEvent, type ReactNode, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { isTargetTopic } from "../../../core/targets.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { usePutJob, useSimulateJob } from "../data/actions.js";
import { errorText, hasCode, writeErrorText } from "../data/errors.js";
import { useJob, useTargets } from "../data/reads.js";
import { isSameVersion } from "../data/save-job.js";
import { useRole } from "../data/session.js";
import type { Place } from "../host.js";
import { Card, Empty, Link, PageHeader, useNavigate, useToast } from "../parts/index.js";
import { Screen, WithZoneData } from "../screen.js";
import { useScreenState } from "../screen-state.js";
import { BuilderFields, type Tab, tabsWithErrors } from "./builder-tabs.js";
import { Conflict } from "./conflict.js";
import { errorsOf, type FieldErrors } from "./field-errors.js";
import type { Draft } from "./form-controls.js";
import { NoJob, type StoredJob } from "./job-detail.js";
import { blankForm, editedFields, formOf, type JobForm } from "./job-form.js";
import { isUnfinished } from "./pact-payload.js";
import { PreviewPanel, VIEWER_ZONE } from "./preview-panel.js";
import { readForm } from "./read-form.js";
import { Simulation } from "./simulation.js";
import { AskingLinks, LeaveDialog, type Leaving, RestoredNotice, useUnsaved } from "./unsaved.js";

const ID_TAKEN = "A job with this id exists already; choose another id, or edit that job";
const ALREADY_RAN = "A job with this id and schedule has run and was deleted; change the id or the schedule";

interface Props {
  id?: string;
  /** Hears when the form comes to have unsaved changes, and when it ceases to or leaves the page. */
  onDirtyChange?: (isDirty: boolean) => void;
}

type OpenProps = Props & { onSaved: (id: string) => void };

/** The form for the job `id`, or for a new job. */
export function JobBuilder(props: Props): ReactNode {
  return (
    <Screen>
      <WithZoneData>
        <OpenBuilder key={JSON.stringify([props.id])} {...props} />
      </WithZoneData>
    </Screen>
  );
}

function OpenBuilder({ id, onDirtyChange }: Props): ReactNode {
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
  const props = { onSaved, onDirtyChange };
  return id === undefined ? <Builder key={saves} {...props} /> : <EditJob key={saves} id={id} {...props} />;
}

function EditJob(props: OpenProps & { id: string }): ReactNode {
  const latest = useJob(props.id);
  // Its target decides how the form is laid out.
  const awaitsTarget = useTargets().isLoading && isTargetTopic(latest.data?.topic ?? "");
  const hasDraft = useScreenState().drafts.has(props.id);
  // Once open, the builder stays, whatever becomes of the job. It does not open on a cached copy, which may be old.
  const [isOpen, setOpen] = useState(false);
  const isReady = latest.data ? latest.isFresh && !awaitsTarget : latest.isMissing && hasDraft;
  if (!isOpen && isReady) setOpen(true);
  if (isOpen) return <Builder latest={latest} {...props} />;
  return (
    <>
      <PageHeader title="Edit job" back={{ to: { screen: "jobs" }, label: "Jobs" }} />
      <NoJob stored={latest} />
    </>
  );
}

/** `latest` may move on from the job that was opened. */
function Builder({ id, latest, onSaved, onDirtyChange }: OpenProps & { latest?: StoredJob }): ReactNode {
  const { drafts } = useScreenState();
  const [restored, setRestored] = useState(() => drafts.get(id));
  const [opened, setOpened] = useState(restored ? restored.opened : latest?.data);
  const original = startOf(opened);
  const [form, setForm] = useState(restored?.form ?? original);
  const [tab, setTab] = useState<Tab>("Configuration");
  const [leaving, setLeaving] = useState<Leaving>();
  const [wasSubmitted, setSubmitted] = useState(false);
  const [isSaving, setSaving] = useState(false);
  const [refusals, setRefusals] = useState<FieldErrors>({});
  const [simulated, setSimulated] = useState<JobForm>();
  const put = usePutJob();
  const { toast, toastError } = useToast();
  const simulation = useSimulateJob();
  const element = useRef<HTMLFormElement>(null);
  const hasEdits = editedFields(original, form).length > 0;
  const release = useUnsaved({ id, opened, form, hasEdits, onDirtyChange });
  if (restored && !hasEdits) setRestored(undefined);

  const target = useTargets().data?.get(form.topic.trim());
  const params = target?.pact?.params;
  const { job, timing, errors } = readForm(form, opened, params);
  const showsMissing = wasSubmitted || !!opened;
  // An id or a parameter that is yet to be typed is no mistake.
  const untyped = { id: undefined, ...(params && isUnfinished(params, form.payload) && { payload: undefined }) };
  const draft: Draft = {
    form,
    errors: { ...errors, ...(!showsMissing && untyped), ...refusals },
    showsMissing,
    change(fields) {
      setForm({ ...form, ...fields });
      setRefusals({});
      // The topic is on the first tab, which must stay in view if tabs come with the new one.
      if ("topic" in fields) setTab("Configuration");
    },
  };

  const reveal = (selector: string, update: () => void = () => {}) => {
    flushSync(update);
    const found = [...(element.current?.querySelectorAll<HTMLElement>(selector) ?? [])];
    // A host's payload editor may mark no control, which leaves its tab.
    const shown =
      found.find((candidate) => !candidate.closest("[hidden]")) ??
      element.current?.querySelector<HTMLElement>("[role=tab][aria-selected=true]");
    shown?.focus({ preventScroll: true });
    shown?.scrollIntoView({ block: "center" });
  };
  const refuse = (found: FieldErrors) =>
    reveal("[aria-invalid=true]", () => {
      setSubmitted(true);
      setRefusals(found);
      if (params) setTab(tabsWithErrors({ ...errors, ...found })[0] ?? tab);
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
      release({ keep: false });
      // The user may have left while the save was on its way.
      if (element.current) onSaved(job.id);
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
  const discard = () =>
    reveal("input", () => {
      setOpened(latest?.data ?? opened);
      setForm(startOf(latest?.data ?? opened));
      setSubmitted(false);
      setRefusals({});
    });
  const ask = (discards: boolean) => hasEdits && ((href: string) => setLeaving({ href, discards }));
  // Until a save has its answer, a newer version may be the builder's own.
  const awaitsAnswer = isSaving || put.isUnsure;
  const back: { to: Place; label: string } = opened
    ? { to: { screen: "job", id: opened.id }, label: opened.id }
    : { to: { screen: "jobs" }, label: "Jobs" };
  return (
    <>
      <AskingLinks ask={ask(false)}>
        <PageHeader title={opened ? "Edit job" : "New job"} back={back} />
      </AskingLinks>
      {restored && <RestoredNotice onDiscard={discard} />}
      {leaving && <LeaveDialog {...leaving} release={release} onClose={() => setLeaving(undefined)} />}
      <form ref={element} className="tocsin-builder" noValidate onSubmit={save}>
        <div className="tocsin-builder-conflict" tabIndex={-1}>
          {opened && !awaitsAnswer && !isSameVersion(opened, latest?.data) && (
            <Conflict opened={opened} latest={latest?.data} form={form} onResolve={resolve} />
          )}
        </div>
        <BuilderFields
          draft={draft}
          isNew={!opened}
          target={target}
          tab={tab}
          onTab={setTab}
          preview={
            <PreviewPanel title="Preview" timing={timing} stored={opened && (latest?.data ?? opened)} count={8} />
          }
        />
        {simulated && (
          <div className="tocsin-builder-simulation" tabIndex={-1}>
            <Simulation
              fire={simulation.data?.fire}
              error={simulation.error}
              isOutdated={editedFields(simulated, form).length > 0}
            />
          </div>
        )}
        <div className="tocsin-builder-actions tocsin-row">
          <button type="submit" className="tocsin-button tocsin-primary" aria-disabled={isSaving}>
            {opened ? "Save changes" : "Create job"}
          </button>
          <button type="button" className="tocsin-button" aria-disabled={simulation.isPending} onClick={simulate}>
            Simulate
          </button>
          <AskingLinks ask={ask(true)}>
            <Link className="tocsin-button tocsin-quiet" to={back.to} optional>
              Cancel
            </Link>
          </AskingLinks>
        </div>
      </form>
    </>
  );
}

function startOf(job: Job | undefined): JobForm {
  return job ? formOf(job) : blankForm(VIEWER_ZONE);
}
