import { type ReactNode, useState } from "react";
import { type Fire, FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { useRecoverFire } from "../data/actions.js";
import { writeErrorText } from "../data/errors.js";
import { failureOf } from "../data/recover.js";
import { useRole } from "../data/session.js";
import { singleClick, useToast } from "../parts/index.js";
import { fireName } from "./fire-link.js";
import { useSettle } from "./settle-dialog.js";

/** Retry and Settle, for a failed fire and a viewer who may write. */
export function RecoverActions({ fire }: { fire: Fire }): ReactNode {
  const { run, isPending } = useRecoverFire();
  const { toast, toastError } = useToast();
  const settle = useSettle();
  // A row that is held on screen goes on showing the failure after it has been dealt with.
  const [recovered, setRecovered] = useState<{ failure: string; how: string }>();
  if (recovered && fire.state !== FireState.FAILED) setRecovered(undefined);
  if (useRole() !== "write" || fire.state !== FireState.FAILED) return null;
  const failure = failureOf(fire);
  if (recovered?.failure === failure) return <span className="tocsin-muted tocsin-small">{recovered.how}</span>;

  const retry = () =>
    run({ fire }).then(
      () => {
        setRecovered({ failure, how: "Retried" });
        toast(`Retried ${fireName(fire)}.`);
      },
      (error) => toastError(writeErrorText(error, `Retrying ${fireName(fire)}`)),
    );
  const onSettled = () => setRecovered({ failure, how: "Settled" });
  return (
    <div className="tocsin-row">
      <button
        type="button"
        className="tocsin-button tocsin-small"
        aria-disabled={isPending}
        onClick={singleClick(() => !isPending && retry())}
      >
        Retry
      </button>
      <button type="button" className="tocsin-button tocsin-small" onClick={() => settle({ fire, onSettled })}>
        Settle…
      </button>
    </div>
  );
}
