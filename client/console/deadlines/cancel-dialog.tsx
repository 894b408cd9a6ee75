import { useMutation } from "@connectrpc/connect-query";
import { type ReactNode, useState } from "react";
import type { Deadline } from "../../../gen/tocsin/v1/fire_pb.js";
import { SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { plural } from "../format.js";
import { ConfirmDialog, toast } from "../ui/index.js";

export function CancelDialog({ deadline, onClose }: { deadline: Deadline; onClose: () => void }): ReactNode {
  const { source, claimId } = deadline;
  const { mutateAsync } = useMutation(SchedulerService.method.cancel);
  const [wholeSource, setWholeSource] = useState(false);
  async function cancel(): Promise<void> {
    const { cancelledCount } = await mutateAsync({ source, claimIds: wholeSource ? [] : [claimId] });
    toast(
      cancelledCount > 0
        ? `Cancelled ${plural(cancelledCount, "deadline")}.`
        : "Nothing was cancelled: it had already fired or been removed.",
    );
  }
  return (
    <ConfirmDialog
      title="Cancel this deadline?"
      confirmLabel={wholeSource ? "Cancel all" : "Cancel deadline"}
      dismissLabel="Keep"
      danger
      onConfirm={cancel}
      onClose={onClose}
    >
      <p>
        <strong>{claimId}</strong> of <strong>{source}</strong> will not fire, unless it is armed again.
      </p>
      <label>
        <input type="checkbox" checked={wholeSource} onChange={(event) => setWholeSource(event.target.checked)} />{" "}
        Cancel every deadline of this source
      </label>
    </ConfirmDialog>
  );
}
