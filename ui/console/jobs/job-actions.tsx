import { timestampMs } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";
import { useMutation } from "@connectrpc/connect-query";
import { type ReactNode, useState } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { formatInstant } from "../format.js";
import { hasCode, writeErrorText } from "../server/connection.js";
import { sendOnce } from "../server/intents.js";
import { ConfirmDialog, singleClick, toast, toastError } from "../ui/index.js";

interface Props {
  job: Job;
  small?: boolean;
  onDeleted?: () => void;
}

/** Run now, pause or resume, and delete. */
export function JobActions({ job: { id, paused }, small, onDeleted }: Props): ReactNode {
  const failure = (verb: string) => (error: unknown) => toastError(writeErrorText(error, `${verb} ${id}`));
  const run = useMutation(JobService.method.runJob);
  const pause = useMutation(JobService.method.pauseJob, {
    onSuccess: () => toast(`Paused ${id}.`),
    onError: failure("Pausing"),
  });
  const resume = useMutation(JobService.method.resumeJob, {
    onSuccess: () => toast(`Resumed ${id}.`),
    onError: failure("Resuming"),
  });
  const remove = useMutation(JobService.method.deleteJob);
  const [deleting, setDeleting] = useState(false);
  const className = small ? "button small" : "button";

  const runNow = async () => {
    const { answer, isRepeat } = await sendOnce(["run", id], (requestId) => run.mutateAsync({ id, requestId }));
    const at = isRepeat && answer.fire?.firedAt;
    toast(at ? `Fired ${id} once, at ${formatInstant(timestampMs(at))}.` : `Fired ${id}.`);
  };
  const confirmDelete = async () => {
    // A request that is sent again after its answer was lost finds the job gone.
    await remove.mutateAsync({ id }).catch((error) => hasCode(error, Code.NotFound) || Promise.reject(error));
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
