import { type ReactNode, useState } from "react";
import { pactResultOf } from "../../../core/pact/read-result.js";
import { type Fire, FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { useRecoverFire } from "../data/actions.js";
import { writeErrorText } from "../data/errors.js";
import { failureOf } from "../data/recover.js";
import { useRole } from "../data/session.js";
import { ConfirmDialog, singleClick, TextBlock, useToast } from "../parts/index.js";
import { fireName } from "./fire-link.js";
import { useSettle } from "./settle-dialog.js";

/** Why a retry of this fire sends no transaction, if it is a Pact fire that only an order sends again. */
function whyNotSent(fire: Fire): string | undefined {
  const last = pactResultOf(fire)?.transactions.at(-1);
  if (last?.needsOrder) return "It was refused for its age, and a retry is refused again.";
  const isFinal = last?.status === "failed" || last?.status === "expired" || last?.status === "rejected";
  return isFinal ? "Its transaction was sent, and a retry only reports the same outcome again." : undefined;
}

/** Retry and Settle, for a failed fire and a viewer who may write. */
export function RecoverActions({ fire }: { fire: Fire }): ReactNode {
  const { run, isPending } = useRecoverFire();
  const { toast, toastError } = useToast();
  const settle = useSettle();
  const [explaining, setExplaining] = useState(false);
  // A row that is held on screen goes on showing the failure after it has been dealt with.
  const [recovered, setRecovered] = useState<{ failure: string; how: string }>();
  if (recovered && fire.state !== FireState.FAILED) setRecovered(undefined);
  if (useRole() !== "write" || fire.state !== FireState.FAILED) return null;
  const failure = failureOf(fire);
  if (recovered?.failure === failure) return <span className="tocsin-muted tocsin-small">{recovered.how}</span>;

  const notSent = whyNotSent(fire);
  const action = `Retrying ${fireName(fire)}`;
  const retry = async () => {
    await run({ fire });
    setRecovered({ failure, how: notSent ? "Checked" : "Retried" });
    toast(
      notSent ? `Checking ${fireName(fire)} again. Nothing is sent without an order.` : `Retried ${fireName(fire)}.`,
    );
  };
  const retryOrExplain = () =>
    notSent ? setExplaining(true) : retry().catch((error) => toastError(writeErrorText(error, action)));
  const onSettled = () => setRecovered({ failure, how: "Settled" });
  return (
    <div className="tocsin-row">
      <button
        type="button"
        className="tocsin-button tocsin-small"
        aria-disabled={isPending}
        onClick={singleClick(() => !isPending && retryOrExplain())}
      >
        {notSent ? "How to reorder…" : "Retry"}
      </button>
      <button type="button" className="tocsin-button tocsin-small" onClick={() => settle({ fire, onSettled })}>
        Settle…
      </button>
      {explaining && (
        <ConfirmDialog
          title="Sending this takes an order"
          confirmLabel="Check again"
          dismissLabel="Close"
          action={action}
          onConfirm={retry}
          onClose={() => setExplaining(false)}
        >
          <p>
            {notSent} Look at the chain and remove the cause. Then order a new transaction where the executor's journal
            is:
          </p>
          <TextBlock label="Command" text={`tocsin pact reorder ${fire.id} --journal LOCATION`} />
          <p className="tocsin-muted">
            Check again offers the fire to the executor, which sends nothing without an order.
          </p>
        </ConfirmDialog>
      )}
    </div>
  );
}
