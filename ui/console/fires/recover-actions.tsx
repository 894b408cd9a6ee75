import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { type Fire, FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { useRole } from "../server/session.js";
import { singleClick, toast, toastError } from "../ui/index.js";
import { fireName } from "./fire-link.js";
import { failureOf, retryFire } from "./recover.js";
import { useSettle } from "./settle-dialog.js";

/** Retry and Settle, for a failed fire and a viewer who may write. */
export function RecoverActions({ fire }: { fire: Fire }): ReactNode {
  const { mutateAsync, isPending } = useMutation({ mutationFn: retryFire });
  const settle = useSettle();
  // A row that is held on screen goes on showing the failure after it has been dealt with.
  const [recovered, setRecovered] = useState<{ failure: string; how: string }>();
  if (recovered && fire.state !== FireState.FAILED) setRecovered(undefined);
  if (useRole() !== "write" || fire.state !== FireState.FAILED) return null;
  const failure = failureOf(fire);
  if (recovered?.failure === failure) return <span className="muted small">{recovered.how}</span>;

  const retry = () =>
    mutateAsync(fire).then(() => {
      setRecovered({ failure, how: "Retried" });
      toast(`Retried ${fireName(fire)}.`);
    }, toastError);
  const onSettled = () => setRecovered({ failure, how: "Settled" });
  return (
    <div className="row">
      <button
        type="button"
        className="button small"
        aria-disabled={isPending}
        onClick={singleClick(() => !isPending && retry())}
      >
        Retry
      </button>
      <button type="button" className="button small" onClick={() => settle({ fire, onSettled })}>
        Settle…
      </button>
    </div>
  );
}
