import { fromJsonString } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { useMutation } from "@connectrpc/connect-query";
import { createContext, type ReactNode, use, useState } from "react";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { ConfirmDialog, Field, toast } from "../ui/index.js";

const SettleContext = createContext<(fireId: string) => void>(() => {});

/** The function that opens the dialog for a fire. */
export const useSettle = (): ((fireId: string) => void) => use(SettleContext);

/** Holds the dialog above the page, since newer fires may push its fire's row off a list while a result is typed. */
export function SettleProvider({ children }: { children: ReactNode }): ReactNode {
  const [fireId, setFireId] = useState<string>();
  return (
    <SettleContext value={setFireId}>
      {children}
      {fireId && <SettleDialog fireId={fireId} onClose={() => setFireId(undefined)} />}
    </SettleContext>
  );
}

function SettleDialog({ fireId, onClose }: { fireId: string; onClose: () => void }): ReactNode {
  const { mutateAsync: recover } = useMutation(FireService.method.recoverFire);
  const [result, setResult] = useState("");
  const settle = async () => {
    await recover({ fireId, result: parseResult(result.trim() || "null") });
    toast("The fire is settled.");
  };
  return (
    <ConfirmDialog title="Settle this fire?" confirmLabel="Settle" onConfirm={settle} onClose={onClose}>
      <p>It becomes done without running again. This cannot be undone.</p>
      <Field label="Result" hint="Any JSON value, kept with the fire. Empty is null.">
        <textarea className="mono" rows={4} value={result} onChange={(event) => setResult(event.target.value)} />
      </Field>
    </ConfirmDialog>
  );
}

function parseResult(text: string): Value {
  try {
    return fromJsonString(ValueSchema, text);
  } catch {
    throw new Error('The result is not JSON. Write a value such as {"refunded": true}, or text in double quotes.');
  }
}
