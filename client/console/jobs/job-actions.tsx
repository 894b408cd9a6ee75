import { useMutation } from "@connectrpc/connect-query";
import { type ReactNode, useState } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { ConfirmDialog, singleClick, toast, toastError } from "../ui/index.js";

interface Props {
  job: Job;
  small?: boolean;
  onDeleted?: () => void;
}

/** Run now, pause or resume, and delete. */
export function JobActions({ job: { id, paused }, small, onDeleted }: Props): ReactNode {
  const run = useMutation(JobService.method.runJob, { onSuccess: () => toast(`Fired ${id}.`), onError: toastError });
  const pause = useMutation(JobService.method.pauseJob, {
    onSuccess: () => toast(`Paused ${id}.`),
    onError: toastError,
  });
  const resume = useMutation(JobService.method.resumeJob, {
    onSuccess: () => toast(`Resumed ${id}.`),
    onError: toastError,
  });
  const remove = useMutation(JobService.method.deleteJob);
  const [deleting, setDeleting] = useState(false);
  const className = small ? "button small" : "button";

  const confirmDelete = async () => {
    await remove.mutateAsync({ id });
    toast(`Deleted ${id}.`);
    onDeleted?.();
  };
  return (
    <>
      <button
        type="button"
        className={className}
        aria-disabled={run.isPending}
        onClick={singleClick(() => !run.isPending && run.mutate({ id }))}
      >
        Run now
      </button>
      <button
        type="button"
        className={`${className} job-pause`}
        onClick={singleClick(() => (paused ? resume : pause).mutate({ id }))}
      >
        {paused ? "Resume" : "Pause"}
      </button>
      <button type="button" className={className} onClick={() => setDeleting(true)}>
        Delete…
      </button>
      {deleting && (
        <ConfirmDialog
          title="Delete this job?"
          confirmLabel="Delete"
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
