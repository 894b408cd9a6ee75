import type { ReactNode } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { Badge, Card, Table } from "../parts/index.js";
import { LABELS } from "./choices.js";
import { formOf, type JobForm } from "./job-form.js";
import { merge } from "./merge.js";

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
  const theirs = formOf(latest);
  const merged = merge(formOf(opened), theirs, form);
  return (
    <Card title="This job was changed elsewhere">
      <p role="alert" className="tocsin-notice tocsin-tone-warn">
        You opened revision {opened.revision}, and it is now at revision {latest.revision}. Choose how to go on before
        you save.
      </p>
      <Table
        label="What changed"
        columns={[
          { header: "Field", kind: "fit", cell: (row) => <strong>{LABELS[row.name]}</strong> },
          { header: "As opened", cell: (row) => row.opened },
          { header: "Theirs", cell: (row) => row.theirs },
          { header: "Yours", cell: (row) => row.mine ?? <span className="tocsin-muted">Unchanged</span> },
          {
            header: "With yours on top",
            cell: (row) => (
              <>
                {row.merged} {row.dropsTheirs && <Badge tone="warn">Drops their change</Badge>}
              </>
            ),
          },
        ]}
        rows={merged.rows}
        rowKey={(row) => row.name}
        empty={<p className="tocsin-muted">Its definition is the same as when you opened it.</p>}
      />
      {merged.notes.map((note) => (
        <p key={note} className="tocsin-notice tocsin-tone-warn">
          {note}
        </p>
      ))}
      <div className="tocsin-row">
        <button type="button" className="tocsin-button" onClick={() => onResolve(merged.form)}>
          Put my changes on top
        </button>
        <button type="button" className="tocsin-button" onClick={() => onResolve(theirs)}>
          Discard mine and load theirs
        </button>
      </div>
    </Card>
  );
}
