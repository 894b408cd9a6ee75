import { create } from "@bufbuild/protobuf";
import { durationFromMs, durationMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import { MIN_INTERVAL_MS } from "../../../core/job/definition.js";
import { MAX_DELAY_MS } from "../../../core/limits.js";
import { formatDuration, parseDuration } from "../../../core/schedule/duration.js";
import { readInteger } from "../../../core/schedule/input-values.js";
import { GetSessionResponseSchema } from "../../../gen/tocsin/v1/console_service_pb.js";
import { type Batch, BatchState, type Job } from "../../../gen/tocsin/v1/job_pb.js";
import { useCancelBatch, useStartBatch } from "../data/actions.js";
import { useBatches } from "../data/reads.js";
import { useRole, useSession } from "../data/session.js";
import { formatCount, formatInstant, plural } from "../format.js";
import {
  AbsoluteTime,
  Badge,
  Card,
  type Column,
  ConfirmDialog,
  Field,
  LiveTable,
  Loaded,
  Pager,
  type Tone,
  usePageToken,
  useToast,
} from "../parts/index.js";
import { BackfillDialog, wallTimeOf, zoneOf } from "./backfill-dialog.js";
import { checked } from "./field-errors.js";
import { Countdown } from "./job-status.js";

const PAGE_SIZE = 5;
const INTERVAL_RANGE = `from ${formatDuration(MIN_INTERVAL_MS)} to ${formatDuration(MAX_DELAY_MS)}`;
const STATES: Record<BatchState, [label: string, tone: Tone]> = {
  [BatchState.UNSPECIFIED]: ["Unknown", "neutral"],
  [BatchState.RUNNING]: ["Running", "info"],
  [BatchState.COMPLETED]: ["Completed", "good"],
  [BatchState.CANCELLED]: ["Cancelled", "neutral"],
};

const columnsIn = (zone: string): Column<Batch>[] => [
  { header: "Started", kind: "fit", cell: (batch) => <AbsoluteTime at={batch.createdAt} /> },
  { header: "State", kind: "fit", cell: ({ state }) => <Badge tone={STATES[state][1]}>{STATES[state][0]}</Badge> },
  { header: "Progress", cell: (batch) => <Progress batch={batch} zone={zone} /> },
  { header: "Interval", kind: "fit", cell: ({ interval }) => interval && formatDuration(durationMs(interval)) },
  {
    header: "Next fire",
    kind: "fit",
    cell: ({ backfill, nextFireAt }) =>
      backfill?.nextOccurrenceAt ? `For ${wallTimeOf(backfill.nextOccurrenceAt, zone)}` : <Countdown at={nextFireAt} />,
  },
];
const ACTIONS: Column<Batch> = {
  header: "Actions",
  kind: "actions",
  cell: (batch) => batch.state === BatchState.RUNNING && <CancelBatch batch={batch} />,
};

export function Batches({ job }: { job: Job }): ReactNode {
  const { id: jobId, paused } = job;
  const mayWrite = useRole() === "write";
  const pageToken = usePageToken("batches");
  const query = useBatches({ jobId, pageSize: PAGE_SIZE, pageToken });
  const [starting, setStarting] = useState(false);
  const [backfilling, setBackfilling] = useState(false);
  const actions = mayWrite && (
    <div className="tocsin-row">
      <button type="button" className="tocsin-button tocsin-small" onClick={() => setStarting(true)}>
        Start a batch…
      </button>
      <button type="button" className="tocsin-button tocsin-small" onClick={() => setBackfilling(true)}>
        Backfill…
      </button>
    </div>
  );
  const empty = (
    <p className="tocsin-muted">
      No batches. A batch runs the job several times, apart from its schedule. A backfill runs its past occurrences.
    </p>
  );
  return (
    <Card title="Batches" actions={actions}>
      {starting && <StartBatch jobId={jobId} onClose={() => setStarting(false)} />}
      {backfilling && <BackfillDialog job={job} onClose={() => setBackfilling(false)} />}
      <Loaded query={query}>
        {({ batches, nextPageToken }) => (
          <>
            {paused && batches.some(({ state }) => state === BatchState.RUNNING) && (
              <p className="tocsin-notice tocsin-tone-warn">
                A running batch goes on firing while the job is paused. Cancel it to stop it.
              </p>
            )}
            <LiveTable
              query={query}
              label="Batches"
              columns={[...columnsIn(zoneOf(job)), mayWrite && ACTIONS]}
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

function Progress({ batch, zone }: { batch: Batch; zone: string }): ReactNode {
  const { count, backfill, doneCount, failedCount } = batch;
  const madeCount = backfill?.madeCount ?? batch.fireIds.length;
  return (
    <>
      <div className="tocsin-row">
        <progress aria-label="Fires made" max={count} value={madeCount} />
        {formatCount(madeCount)} of {formatCount(count)} fired, {formatCount(doneCount)} done
        {failedCount > 0 && `, ${formatCount(failedCount)} failed`}
      </div>
      {backfill && (
        <span className="tocsin-muted tocsin-small">
          Backfill of {wallTimeOf(backfill.startAt, zone)} to {wallTimeOf(backfill.endAt, zone)} ({zone})
        </span>
      )}
    </>
  );
}

function StartBatch({ jobId, onClose }: { jobId: string; onClose: () => void }): ReactNode {
  const { run: startBatch } = useStartBatch();
  const { toast } = useToast();
  // A screen shows nothing before it has the session.
  const { data: session = create(GetSessionResponseSchema) } = useSession();
  const { batchMin, batchMax, batchInterval } = session;
  const [countText, setCountText] = useState(String(Math.min(Math.max(5, batchMin), batchMax)));
  const [intervalText, setIntervalText] = useState(batchInterval ? formatDuration(durationMs(batchInterval)) : "");
  const count = checked(() => readInteger(countText, "count", batchMin, batchMax));
  const intervalMs = checked(() => readInterval(intervalText));
  const start = async () => {
    if (count.value === undefined || intervalMs.value === undefined) throw new Error("Correct the marked fields.");
    const { batch } = await startBatch({ jobId, count: count.value, interval: durationFromMs(intervalMs.value) });
    if (batch) toast(`Started ${batchName(batch)}.`);
  };
  return (
    <ConfirmDialog
      title="Start a batch"
      confirmLabel="Start"
      action={`Starting a batch of ${jobId}`}
      onConfirm={start}
      onClose={onClose}
    >
      <p>
        The first fire of <strong>{jobId}</strong> is made at once. Its schedule is left alone.
      </p>
      <Field label="Number of fires" hint={`From ${batchMin} to ${batchMax}.`} error={count.error}>
        <input inputMode="numeric" value={countText} onChange={(event) => setCountText(event.target.value)} />
      </Field>
      <Field label="Time between them" hint={`Such as 30s, 5m or 1h, ${INTERVAL_RANGE}.`} error={intervalMs.error}>
        <input value={intervalText} onChange={(event) => setIntervalText(event.target.value)} />
      </Field>
    </ConfirmDialog>
  );
}

function readInterval(text: string): number {
  const intervalMs = parseDuration(text, "interval");
  if (intervalMs < MIN_INTERVAL_MS || intervalMs > MAX_DELAY_MS) throw new Error(`Use a time ${INTERVAL_RANGE}.`);
  return intervalMs;
}

const kindOf = ({ backfill }: Batch): string => (backfill ? "backfill" : "batch");

function batchName(batch: Batch): string {
  const { jobId, count, createdAt } = batch;
  const started = createdAt ? ` (${formatInstant(timestampMs(createdAt))})` : "";
  return `the ${kindOf(batch)} of ${plural(count, "fire")} of ${jobId}${started}`;
}

function CancelBatch({ batch }: { batch: Batch }): ReactNode {
  const { run: cancelBatch } = useCancelBatch();
  const { toast } = useToast();
  const [asking, setAsking] = useState(false);
  const cancel = async () => {
    const answer = await cancelBatch({ id: batch.id });
    const wasComplete = answer.batch?.state === BatchState.COMPLETED;
    toast(wasComplete ? `Nothing was cancelled: ${batchName(batch)} had completed.` : `Cancelled ${batchName(batch)}.`);
  };
  return (
    <>
      <button type="button" className="tocsin-button tocsin-small" onClick={() => setAsking(true)}>
        Cancel…
      </button>
      {asking && (
        <ConfirmDialog
          title={`Cancel this ${kindOf(batch)}?`}
          confirmLabel={`Cancel the ${kindOf(batch)}`}
          dismissLabel="Keep it"
          action={`Cancelling ${batchName(batch)}`}
          danger
          onConfirm={cancel}
          onClose={() => setAsking(false)}
        >
          <p>
            This stops <strong>{batchName(batch)}</strong>. The fires that it has made are still delivered.
          </p>
        </ConfirmDialog>
      )}
    </>
  );
}
