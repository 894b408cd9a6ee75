import type { ReactNode } from "react";
import { JOB_FIELDS } from "../../../core/job/fields.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { Card, Table } from "../parts/index.js";
import {
  type Choice,
  DAY_RULES,
  DAYS_OF_WEEK,
  DIALECTS,
  fieldOn,
  KINDS,
  LABELS,
  labelOf,
  shownText,
} from "./choices.js";
import { changedFields, type FieldName, formOf, isInUse, type JobForm, KIND_FIELDS } from "./job-form.js";

const CHOICES: Partial<Record<FieldName, Choice<unknown>[]>> = {
  kind: KINDS,
  dayRule: DAY_RULES,
  dialect: DIALECTS,
  daysOfWeek: DAYS_OF_WEEK,
};

interface Props {
  opened: Job;
  /** Absent if the job was deleted. */
  latest: Job | undefined;
  form: JobForm;
  /** Carries on from `latest`, with this form. */
  onResolve: (form: JobForm) => void;
}

/** Reports that the job has changed under the builder, and leaves the choice to the user. */
export function Conflict({ opened, latest, form, onResolve }: Props): ReactNode {
  if (!latest) {
    return (
      <Card title="This job was deleted">
        <p role="alert" className="tocsin-notice tocsin-tone-warn">
          It was deleted after you opened it, so your changes cannot be saved to it.
        </p>
        <div className="tocsin-row">
          <button type="button" className="tocsin-button" onClick={() => onResolve(form)}>
            Continue as a new job
          </button>
        </div>
      </Card>
    );
  }
  const [original, theirs] = [formOf(opened), formOf(latest)];
  const myChanges = Object.fromEntries(fieldsToKeep(original, theirs, form).map((name) => [name, form[name]]));
  return (
    <Card title="This job was changed elsewhere">
      <p role="alert" className="tocsin-notice tocsin-tone-warn">
        You opened revision {opened.revision}, and it is now at revision {latest.revision}. Choose how to go on before
        you save.
      </p>
      <Table
        label="What changed"
        columns={[
          { header: "Field", kind: "fit", cell: (name) => <strong>{LABELS[name]}</strong> },
          { header: "As opened", cell: (name) => show(original, name) },
          { header: "Theirs", cell: (name) => show(theirs, name) },
          {
            header: "Yours",
            cell: (name) => (name in myChanges ? show(form, name) : <span className="tocsin-muted">Unchanged</span>),
          },
        ]}
        rows={(Object.keys(LABELS) as FieldName[]).filter((name) => show(original, name) !== show(theirs, name))}
        rowKey={(name) => name}
        empty={<p className="tocsin-muted">Its definition is the same as when you opened it.</p>}
      />
      <div className="tocsin-row">
        <button type="button" className="tocsin-button" onClick={() => onResolve({ ...theirs, ...myChanges })}>
          Put my changes on top
        </button>
        <button type="button" className="tocsin-button" onClick={() => onResolve(theirs)}>
          Discard mine and load theirs
        </button>
      </div>
    </Card>
  );
}

/** The fields of `mine` that go on top of `theirs`. */
function fieldsToKeep(original: JobForm, theirs: JobForm, mine: JobForm): FieldName[] {
  const changed = changedFields(original, mine).filter((name) => isInUse(mine, name));
  const schedule: FieldName[] = ["kind", ...KIND_FIELDS[mine.kind]];
  // Part of a schedule means nothing on top of another kind, so an edited one goes whole.
  const goesWhole = theirs.kind !== original.kind && schedule.some((name) => changed.includes(name));
  return goesWhole ? [...changed, ...schedule] : changed;
}

function show(form: JobForm, name: FieldName): string {
  if (!isInUse(form, name)) return "–";
  const field = JOB_FIELDS.find((candidate) => candidate.name === name);
  if (field) return shownText(fieldOn(field, form.topic), form[field.name]) || "–";
  return (
    [form[name]]
      .flat()
      .map((value) => labelOf(CHOICES[name] ?? [], value))
      .join(", ") || "–"
  );
}
