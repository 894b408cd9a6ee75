import type { ReactNode } from "react";
import { pactResultOf } from "../../../core/pact/read-result.js";
import { type TargetResult, targetResultOf } from "../../../core/target-result.js";
import type { Fire } from "../../../gen/tocsin/v1/fire_pb.js";
import type { ResultProps } from "../host.js";
import { useHost } from "../host.js";
import { JsonBlock, TextBlock } from "../parts/index.js";
import { PactTransactions } from "./pact-result.js";

const TEXT_LABELS: Record<TargetResult["textName"], string> = { output: "Output", body: "Response body" };

/** `children` is the default rendering, which the host's Result slot may use or replace. */
export function ResultSlot({ fire, children }: ResultProps): ReactNode {
  const { Result } = useHost().slots;
  return Result ? <Result fire={fire}>{children}</Result> : children;
}

export function FireResult({ fire }: { fire: Fire }): ReactNode {
  return (
    <ResultSlot fire={fire}>
      {pactResultOf(fire) ? <PactTransactions fire={fire} /> : <PlainResult fire={fire} />}
    </ResultSlot>
  );
}

/** A command's output or a response's body as text, and any other result as JSON. */
function PlainResult({ fire }: { fire: Fire }): ReactNode {
  const result = targetResultOf(fire);
  if (!result) return <JsonBlock label="Result" value={fire.result} />;
  const { status, textName, text, rest } = result;
  const label = status ? `${TEXT_LABELS[textName]} (${status})` : TEXT_LABELS[textName];
  return (
    <>
      <TextBlock label={label} text={text} whenEmpty={`No ${textName}.`} showsEnd={textName === "output"} />
      {rest && <TextBlock label="Rest of the result" text={JSON.stringify(rest, null, 2)} />}
    </>
  );
}
