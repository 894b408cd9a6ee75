import { durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import { useMutation, useQuery } from "@connectrpc/connect-query";
import { type ReactNode, useState } from "react";
import { type Batch, BatchState } from "../../../gen/tocsin/v1/job_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { formatDuration, parseDuration } from "../../../server/schedule/duration.js";
import { readInteger } from "../../../server/schedule/input-values.js";
import { useRole } from "../server/session.js";
import {
  AbsoluteTime,
  Badge,
  Card,
  type Column,
  ConfirmDialog,
  Field,
  Loaded,
  Pager,
  Table,
  type Tone,
  toast,
  usePageToken,
} from "../ui/index.js";
import { sentence } from "./field-errors.js";
import { Countdown } from "./job-status.js";

const PAGE_SIZE = 5;
const STATES: Record<BatchState, [label: string, tone: Tone]> = {
  [BatchState.UNSPECIFIED]: ["Unknown", "neutral"],
  [BatchState.RUNNING]: ["Running", "info"],
  [BatchState.COMPLETED]: ["Completed", "good"],
  [BatchState.CANCELLED]: ["Cancelled", "neutral"],
};

const COLUMNS: Column<Batch>[] = [
  { header: "Started", kind: "fit", cell: (batch) => <AbsoluteTime at={batch.createdAt} /> },
  { header: "State", kind: "fit", cell: ({ state }) => <Badge tone={STATES[state][1]}>{STATES[state][0]}</Badge> },
  {
    header: "Progress",
    cell: ({ count, fireIds, doneCount, failedCount }) => (
      <div className="row">
        <progress aria-label="Fires made" max={count} value={fireIds.length} />
        {fireIds.length} of {count} fired, {doneCount} done{failedCount > 0 && `, ${failedCount} failed`}
      </div>
    ),
  },
  { header: "Interval", kind: "fit", cell: ({ interval }) => interval && formatDuration(durationMs(interval)) },
  { header: "Next fire", kind: "fit", cell: (batch) => <Countdown at={batch.nextFireAt} /> },
];
const ACTIONS: Column<Batch> = {
  header: "Actions",
  kind: "actions",
  cell: (batch) => batch.state === BatchState.RUNNING && <CancelBatch id={batch.id} />,
};

export function Batches({ jobId }: { jobId: string }): ReactNode {
  const mayWrite = useRole() === "write";
  const pageToken = usePageToken("batches");
  const query = useQuery(JobService.method.listBatches, { jobId, pageSize: PAGE_SIZE, pageToken });
  const [starting, setStarting] = useState(false);
  const start = mayWrite && (
    <button type="button" className="button small" onClick={() => setStarting(true)}>
      Start a batch…
    </button>
  );
  const empty = <p className="muted">No batches. A batch runs the job several times, apart from its schedule.</p>;
  return (
    <Card title="Batches" actions={start}>
      {starting && <StartBatch jobId={jobId} onClose={() => setStarting(false)} />}
      <Loaded query={query}>
        {({ batches, nextPageToken }) => (
          <>
            <Table
              label="Batches"
              columns={[...COLUMNS, mayWrite && ACTIONS]}
              rows={batches}
              rowKey={({ id }) => id}
              empty={empty}
            />
            <Pager nextPageToken={nextPageToken} param="batches" />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function StartBatch({ jobId, onClose }: { jobId: string; onClose: () => void }): ReactNode {
  const { mutateAsync: startBatch } = useMutation(JobService.method.startBatch);
  const [countText, setCountText] = useState("5");
  const [intervalText, setIntervalText] = useState("1m");
  const count = check(() => readInteger(countText, "count", 2, 60));
  const intervalMs = check(() => parseDuration(intervalText, "interval"));
  const start = async () => {
    if (count.value === undefined || intervalMs.value === undefined) throw new Error("Correct the marked fields.");
    await startBatch({ jobId, count: count.value, interval: durationFromMs(intervalMs.value) });
    toast("The batch has started.");
  };
  return (
    <ConfirmDialog title="Start a batch" confirmLabel="Start" onConfirm={start} onClose={onClose}>
      <p>The first fire is made at once. The job's schedule is left alone.</p>
      <Field label="Number of fires" hint="From 2 to 60." error={count.error}>
        <input inputMode="numeric" value={countText} onChange={(event) => setCountText(event.target.value)} />
      </Field>
      <Field label="Time between them" hint="Such as 30s, 5m or 1h." error={intervalMs.error}>
        <input value={intervalText} onChange={(event) => setIntervalText(event.target.value)} />
      </Field>
    </ConfirmDialog>
  );
}

function check(read: () => number): { value?: number; error?: string } {
  try {
    return { value: read() };
  } catch (error) {
    return { error: sentence((error as Error).message.replace(/^\w+: /, "")) };
  }
}

function CancelBatch({ id }: { id: string }): ReactNode {
  const { mutateAsync: cancelBatch } = useMutation(JobService.method.cancelBatch);
  const [asking, setAsking] = useState(false);
  const cancel = () => cancelBatch({ id }).then(() => toast("The batch is cancelled."));
  return (
    <>
      <button type="button" className="button small" onClick={() => setAsking(true)}>
        Cancel…
      </button>
      {asking && (
        <ConfirmDialog
          title="Cancel this batch?"
          confirmLabel="Cancel the batch"
          dismissLabel="Keep it"
          danger
          onConfirm={cancel}
          onClose={() => setAsking(false)}
        >
          <p>It makes no more fires. Those already made are still delivered.</p>
        </ConfirmDialog>
      )}
    </>
  );
}
