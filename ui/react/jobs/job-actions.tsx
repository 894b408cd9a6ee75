import { timestampMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { useDeleteJob, usePauseJob, useResumeJob, useRunJob } from "../data/actions.js";
import { writeErrorText } from "../data/errors.js";
import { formatInstant } from "../format.js";
import { ConfirmDialog, singleClick, useToast } from "../parts/index.js";

interface Props {
  job: Job;
  small?: boolean;
  onDeleted?: () => void;
}

/** Run now, pause or resume, and delete. */
export function JobActions({ job: { id, paused }, small, onDeleted }: Props): ReactNode {
  const { toast, toastError } = useToast();
  const failure = (verb: string) => (error: unknown) => toastError(writeErrorText(error, `${verb} ${id}`));
  const run = useRunJob();
  const pause = usePauseJob();
  const resume = useResumeJob();
  const remove = useDeleteJob();
  const [deleting, setDeleting] = useState(false);
  const className = small ? "tocsin-button tocsin-small" : "tocsin-button";

  const runNow = async () => {
    const { fire, isRepeat } = await run.run({ id });
    const at = isRepeat && fire?.firedAt;
    toast(at ? `Fired ${id} once, at ${formatInstant(timestampMs(at))}.` : `Fired ${id}.`);
  };
  const togglePause = () =>
    paused
      ? resume.run({ id }).then(() => toast(`Resumed ${id}.`), failure("Resuming"))
      : pause.run({ id }).then(() => toast(`Paused ${id}.`), failure("Pausing"));
  const confirmDelete = async () => {
    await remove.run({ id });
    toast(`Deleted ${id}.`);
    onDeleted?.();
  };
  return (
    <>
      <button
        type="button"
        className={className}
        aria-disabled={run.isPending}
        onClick={singleClick(() => !run.isPending && runNow().catch(failure("Running")))}
      >
        Run now
      </button>
      <button type="button" className={`${className} tocsin-job-pause`} onClick={singleClick(togglePause)}>
        {paused ? "Resume" : "Pause"}
      </button>
      <button type="button" className={className} onClick={() => setDeleting(true)}>
        Delete…
      </button>
      {deleting && (
        <ConfirmDialog
          title="Delete this job?"
          confirmLabel="Delete"
          action={`Deleting ${id}`}
          danger
          onConfirm={confirmDelete}
          onClose={() => setDeleting(false)}
        >
          <p>
            <strong>{id}</strong> will not fire again. Its waiting fires are skipped and its batches cancelled. This
            cannot be undone.
          </p>
        </ConfirmDialog>
      )}
    </>
  );
}
