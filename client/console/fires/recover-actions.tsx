import { useMutation } from "@connectrpc/connect-query";
import type { ReactNode } from "react";
import { type Fire, FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { useRole } from "../server/session.js";
import { singleClick, toast, toastError } from "../ui/index.js";
import { useSettle } from "./settle-dialog.js";

/** Retry and Settle, for a failed fire and a viewer who may write. */
export function RecoverActions({ fire }: { fire: Fire }): ReactNode {
  const { mutateAsync: recover, isPending } = useMutation(FireService.method.recoverFire);
  const settle = useSettle();
  if (useRole() !== "write" || fire.state !== FireState.FAILED) return null;

  const retry = () => recover({ fireId: fire.id }).then(() => toast("The fire is offered again."), toastError);
  return (
    <div className="row">
      <button type="button" className="button small" disabled={isPending} onClick={singleClick(retry)}>
        Retry
      </button>
      <button type="button" className="button small" onClick={() => settle(fire.id)}>
        Settle…
      </button>
    </div>
  );
}
