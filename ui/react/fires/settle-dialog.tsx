import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import { type Value, ValueSchema } from "@bufbuild/protobuf/wkt";
import { createContext, type ReactNode, useContext, useState } from "react";
import { parseExactJson } from "../../../core/json-text.js";
import type { Fire } from "../../../gen/tocsin/v1/fire_pb.js";
import { useRecoverFire } from "../data/actions.js";
import { ConfirmDialog, Field, useToast } from "../parts/index.js";
import { fireName } from "./fire-link.js";

interface Subject {
  fire: Fire;
  onSettled: () => void;
}

const SettleContext = createContext<(subject: Subject) => void>(() => {});

/** The function that opens the dialog for a fire. */
export const useSettle = (): ((subject: Subject) => void) => useContext(SettleContext);

/** Holds the dialog above the page, so that a result that is being typed outlives its fire's row. */
export function SettleProvider({ children }: { children: ReactNode }): ReactNode {
  const [subject, setSubject] = useState<Subject>();
  return (
    <SettleContext.Provider value={setSubject}>
      {children}
      {subject && <SettleDialog {...subject} onClose={() => setSubject(undefined)} />}
    </SettleContext.Provider>
  );
}

function SettleDialog({ fire, onSettled, onClose }: Subject & { onClose: () => void }): ReactNode {
  const { run } = useRecoverFire();
  const { toast } = useToast();
  const [result, setResult] = useState("");
  const settle = async () => {
    await run({ fire, result: parseResult(result.trim() || "null") });
    onSettled();
    toast(`Settled ${fireName(fire)}.`);
  };
  return (
    <ConfirmDialog
      title="Settle this fire?"
      confirmLabel="Settle"
      action={`Settling ${fireName(fire)}`}
      onConfirm={settle}
      onClose={onClose}
    >
      <p>
        <strong>{fireName(fire)}</strong> becomes done without running again. This cannot be undone.
      </p>
      {fire.error && <p className="tocsin-muted tocsin-clamp">It failed with: {fire.error}</p>}
      <Field label="Result" hint="Any JSON value, kept with the fire. Empty is null.">
        <textarea className="tocsin-mono" rows={4} value={result} onChange={(event) => setResult(event.target.value)} />
      </Field>
    </ConfirmDialog>
  );
}

function parseResult(text: string): Value {
  try {
    return fromJson(ValueSchema, parseExactJson(text, "result") as JsonValue);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new Error('The result is not JSON. Write a value such as {"refunded": true}, or text in double quotes.');
  }
}
