import { type ReactNode, useState } from "react";
import type { Deadline } from "../../../gen/tocsin/v1/fire_pb.js";
import { SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { useCancelDeadlines } from "../data/actions.js";
import { errorText } from "../data/errors.js";
import { useCall } from "../data/use-read.js";
import { plural } from "../format.js";
import { ConfirmDialog, useToast } from "../parts/index.js";

export function CancelDialog({ deadline, onClose }: { deadline: Deadline; onClose: () => void }): ReactNode {
  const { source, claimId } = deadline;
  const { run } = useCancelDeadlines();
  const { toast } = useToast();
  const [wholeSource, setWholeSource] = useState(false);
  const [withdraw, setWithdraw] = useState(false);
  async function cancel(): Promise<void> {
    const { cancelledCount, withdrawnCount } = await run({
      source,
      claimIds: wholeSource ? [] : [claimId],
      withdraw,
    });
    const withdrawn = withdraw ? ` Withdrew ${plural(withdrawnCount, "fire")}.` : "";
    const name = `${claimId} of ${source}`;
    if (cancelledCount > 0) {
      return toast(
        `Cancelled ${wholeSource ? `${plural(cancelledCount, "deadline")} of ${source}` : name}.${withdrawn}`,
      );
    }
    // The count is also 0 when the answer was lost and the browser sent the request again.
    toast(
      wholeSource
        ? `No deadline of ${source} is pending any more: each has been cancelled or has fired.${withdrawn}`
        : `${name} is not pending any more: it has been cancelled or has fired.${withdrawn}`,
    );
  }
  return (
    <ConfirmDialog
      title={wholeSource ? "Cancel this source's deadlines?" : "Cancel this deadline?"}
      action={`Cancelling ${wholeSource ? "the deadlines" : claimId} of ${source}`}
      confirmLabel={wholeSource ? "Cancel all" : "Cancel deadline"}
      dismissLabel="Keep"
      danger
      onConfirm={cancel}
      onClose={onClose}
    >
      <div aria-live="polite">
        {wholeSource ? (
          <WholeSource source={source} />
        ) : (
          <p>
            <strong>{claimId}</strong> of <strong>{source}</strong> will not fire, unless it is armed again.
          </p>
        )}
      </div>
      <label>
        <input type="checkbox" checked={wholeSource} onChange={(event) => setWholeSource(event.target.checked)} />{" "}
        Cancel every deadline of this source
      </label>
      <label>
        <input type="checkbox" checked={withdraw} onChange={(event) => setWithdraw(event.target.checked)} /> Also
        withdraw fires that no subscriber has been given yet
      </label>
    </ConfirmDialog>
  );
}

function WholeSource({ source }: { source: string }): ReactNode {
  const request = { source, countTotal: true, pageSize: 1 };
  const { data, error, isFresh } = useCall(SchedulerService.method.listDeadlines, request, { costly: true });
  // A count that is left from an earlier dialog may be far out.
  const count =
    data && isFresh && !error && `${data.totalIncomplete ? "At least " : ""}${plural(data.totalCount, "deadline")}`;
  return (
    <p>
      <strong>{count || "Every deadline"}</strong> of <strong>{source}</strong> will be cancelled.{" "}
      {!count && (error ? `They could not be counted: ${errorText(error)}` : "Counting them…")}
    </p>
  );
}
