import { fromJsonString } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { useMutation } from "@connectrpc/connect-query";
import { type ReactNode, useState } from "react";
import { type Fire, FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { useRole } from "../server/session.js";
import { ConfirmDialog, Field, singleClick, toast, toastError } from "../ui/index.js";

function parseResult(text: string): Value {
  try {
    return fromJsonString(ValueSchema, text);
  } catch {
    throw new Error('The result is not JSON. Write a value such as {"refunded": true}, or text in double quotes.');
  }
}

/** Retry and Settle, for a failed fire and a viewer who may write. */
export function RecoverActions({ fire }: { fire: Fire }): ReactNode {
  const { mutateAsync: recover, isPending } = useMutation(FireService.method.recoverFire);
  const [settling, setSettling] = useState(false);
  const [result, setResult] = useState("");
  if (useRole() !== "write" || fire.state !== FireState.FAILED) return null;

  const retry = () => recover({ fireId: fire.id }).then(() => toast("The fire is offered again."), toastError);
  const settle = async () => {
    await recover({ fireId: fire.id, result: parseResult(result.trim() || "null") });
    toast("The fire is settled.");
  };
  return (
    <div className="row">
      <button type="button" className="button small" disabled={isPending} onClick={singleClick(retry)}>
        Retry
      </button>
      <button type="button" className="button small" onClick={() => setSettling(true)}>
        Settle…
      </button>
      {settling && (
        <ConfirmDialog
          title="Settle this fire?"
          confirmLabel="Settle"
          onConfirm={settle}
          onClose={() => setSettling(false)}
        >
          <p>It becomes done without running again. This cannot be undone.</p>
          <Field label="Result" hint="Any JSON value, kept with the fire. Empty is null.">
            <textarea className="mono" rows={4} value={result} onChange={(event) => setResult(event.target.value)} />
          </Field>
        </ConfirmDialog>
      )}
    </div>
  );
}
