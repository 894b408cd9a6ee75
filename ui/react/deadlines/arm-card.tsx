import { type ReactNode, useEffect, useRef, useState } from "react";
import { type ArmResponse, ClaimSkipReason } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { useArm } from "../data/actions.js";
import { useAction } from "../data/use-action.js";
import { formatCount } from "../format.js";
import { Badge, Card, Field, InlineError, Table } from "../parts/index.js";
import { armFiles } from "./arm-files.js";

const SKIPS_STEP = 50;

function Outcome({ response, files }: { response: ArmResponse; files: File[] }): ReactNode {
  const { armedCount, unchangedCount, movedCount, removedCount, skippedCount, skipped } = response;
  const [limit, setLimit] = useState(SKIPS_STEP);
  const rows = skipped.slice(0, limit).map((claim, index) => ({ ...claim, index }));
  return (
    <>
      <p
        className={`tocsin-notice tocsin-tone-${skippedCount + movedCount + removedCount > 0 ? "warn" : "good"}`}
        role="status"
      >
        <strong>{files.map(({ name }) => name).join(", ")}</strong>: {formatCount(armedCount)} armed,{" "}
        {formatCount(unchangedCount)} unchanged, {formatCount(skippedCount)} skipped
        {movedCount > 0 && `, ${formatCount(movedCount)} moved to another topic`}
        {removedCount > 0 && `, ${formatCount(removedCount)} removed`}
      </p>
      {rows.length > 0 && (
        <Table
          label="Skipped claims"
          rows={rows}
          rowKey={({ index }) => String(index)}
          columns={[
            { header: "Skipped claim", cell: ({ claimId }) => claimId },
            { header: "Source", cell: ({ source }) => source },
            {
              header: "Reason",
              kind: "fit",
              cell: ({ reason }) =>
                reason === ClaimSkipReason.INVALID ? <Badge tone="bad">Invalid</Badge> : <Badge>No deadline</Badge>,
            },
            { header: "Why", cell: ({ message }) => message },
          ]}
        />
      )}
      {rows.length < skippedCount && (
        <div className="tocsin-row tocsin-muted">
          {formatCount(skippedCount - rows.length)} more were skipped.
          {rows.length < skipped.length && (
            <button type="button" className="tocsin-button tocsin-small" onClick={() => setLimit(limit * 4)}>
              Show more
            </button>
          )}
        </div>
      )}
    </>
  );
}

/** Arms bundle files that are chosen, or dropped anywhere on the screen. */
export function ArmCard(): ReactNode {
  const [topic, setTopic] = useState("");
  const { run: armDocuments } = useArm();
  const { run, data, error, isPending } = useAction(async (files: File[]) => {
    const send = (documents: string[]) => armDocuments({ documents, topic: topic.trim(), omitArmed: true });
    return { files, response: await armFiles(send, files) };
  });
  const [dragging, setDragging] = useState(false);
  const chooser = useRef<HTMLInputElement>(null);
  const arm = (files: FileList | null | undefined) => {
    if (files?.length) void run([...files]);
  };

  useEffect(() => {
    const listeners = new AbortController();
    const onDrag = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(event.type === "dragover");
      if (event.type === "drop") arm(event.dataTransfer.files);
    };
    const screen = chooser.current?.closest<HTMLElement>(".tocsin-screen");
    for (const type of ["dragover", "dragleave", "drop"] as const)
      screen?.addEventListener(type, onDrag, { signal: listeners.signal });
    return () => listeners.abort();
  });

  return (
    <Card>
      <div className={dragging ? "tocsin-drop-zone tocsin-dragging" : "tocsin-drop-zone"}>
        <div>
          <h2>{isPending ? "Arming…" : "Drop a bundle file to arm it"}</h2>
          <p className="tocsin-muted">
            A TrustBundle or a Flow evidence manifest, as JSON. With no topic, a pending deadline keeps its own, and a
            new one gets <code>deadlines</code>.
          </p>
        </div>
        <Field label="Topic">
          <input placeholder="Optional" value={topic} onChange={(event) => setTopic(event.target.value)} />
        </Field>
        <button type="button" className="tocsin-button tocsin-primary" onClick={() => chooser.current?.click()}>
          Choose files…
        </button>
        <input
          ref={chooser}
          type="file"
          multiple
          hidden
          onChange={({ target }) => {
            arm(target.files);
            // Or choosing the same file again would do nothing.
            target.value = "";
          }}
        />
      </div>
      <InlineError error={error} />
      {data && <Outcome {...data} />}
    </Card>
  );
}
