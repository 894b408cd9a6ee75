import { type Timestamp, timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import type { BackfillJobResponse } from "../../../gen/tocsin/v1/job_service_pb.js";
import { useBackfillJob } from "../data/actions.js";
import { useNowMs } from "../data/clock.js";
import { formatCount, plural } from "../format.js";
import { ConfirmDialog, Field, InlineError, useToast } from "../parts/index.js";
import { checked } from "./field-errors.js";
import { readWallTime, writeWallTime } from "./wall-time.js";

export const zoneOf = (job: Job): string => job.schedule?.timezone || "UTC";

export const wallTimeOf = (at: Timestamp | undefined, zone: string): string =>
  at ? writeWallTime(timestampMs(at), zone) : "";

/** A backfill can start only once its range, as typed, has been previewed. */
export function BackfillDialog({ job, onClose }: { job: Job; onClose: () => void }): ReactNode {
  const { id } = job;
  const zone = zoneOf(job);
  const nowMs = useNowMs();
  const previewing = useBackfillJob();
  const starting = useBackfillJob();
  const { toast } = useToast();
  // Neither has a default. "Now" would differ after a lost answer, and make the repeat a second backfill.
  const [startText, setStartText] = useState("");
  const [endText, setEndText] = useState("");
  /** What Preview was last pressed on. */
  const [previewed, setPreviewed] = useState<string>();

  const startMs = checked(() => readWallTime(startText, zone, "start", "up"));
  const endMs = checked(() => {
    const atMs = readWallTime(endText, zone, "end", "down");
    if (atMs > nowMs) throw new Error(`This is in the future. It is ${wholeMinute(nowMs, zone)} in ${zone}.`);
    if (atMs < (startMs.value ?? 0)) throw new Error("This is before the start.");
    return atMs;
  });
  const range =
    startMs.value === undefined || endMs.value === undefined
      ? undefined
      : { id, startAt: timestampFromMs(startMs.value), endAt: timestampFromMs(endMs.value) };
  // An edit of the job changes its occurrences, so it too needs a new preview.
  const typed = JSON.stringify([startText, endText, job.revision]);
  const isCurrent = previewed === typed;
  const preview = isCurrent && range ? previewing.data : undefined;

  function showPreview(): void {
    setPreviewed(typed);
    if (range) void previewing.run({ ...range, dryRun: true });
  }
  async function start(): Promise<void> {
    if (!range) throw new Error("Correct the marked fields.");
    const { batch } = await starting.run(range);
    if (batch) toast(`Started a backfill of ${plural(batch.count, "occurrence")} of ${id}.`);
  }

  const hint = `In ${zone}, such as ${wholeMinute(nowMs, zone)}. An occurrence at this time is included.`;
  return (
    <ConfirmDialog
      title="Backfill a past range"
      confirmLabel="Start the backfill"
      action={`Backfilling ${id}`}
      isReady={!!preview?.count}
      onConfirm={start}
      onClose={onClose}
    >
      <p>
        Each occurrence of <strong>{id}</strong> in the range runs once, oldest first, even if it has run before. The
        schedule is left alone.
      </p>
      <Field label="From" hint={hint} error={isCurrent ? startMs.error : undefined}>
        <input value={startText} onChange={(event) => setStartText(event.target.value)} />
      </Field>
      <Field label="Until" hint="Also included, and not in the future." error={isCurrent ? endMs.error : undefined}>
        <input value={endText} onChange={(event) => setEndText(event.target.value)} />
      </Field>
      <div className="tocsin-row">
        <button type="button" className="tocsin-button" onClick={showPreview}>
          Preview
        </button>
        <span aria-live="polite">
          {previewing.isPending && <span className="tocsin-muted tocsin-loading">Counting…</span>}
          {preview && <strong>{plural(preview.count, "occurrence")}</strong>}
        </span>
      </div>
      {isCurrent && range && <InlineError error={previewing.error} />}
      {preview && preview.count > 0 && <Occurrences preview={preview} zone={zone} />}
    </ConfirmDialog>
  );
}

const wholeMinute = (atMs: number, zone: string): string => writeWallTime(atMs - (atMs % 60_000), zone);

function Occurrences({ preview, zone }: { preview: BackfillJobResponse; zone: string }): ReactNode {
  const { count, firstOccurrences, lastOccurrence } = preview;
  const restCount = count - firstOccurrences.length;
  return (
    <ul className="tocsin-occurrences" aria-label="Occurrences">
      {firstOccurrences.map((at) => (
        <li key={timestampMs(at)}>{wallTimeOf(at, zone)}</li>
      ))}
      {restCount > 1 && <li className="tocsin-muted">{formatCount(restCount - 1)} more, and then</li>}
      {restCount > 0 && <li>{wallTimeOf(lastOccurrence, zone)}</li>}
    </ul>
  );
}
