import type { ReactNode } from "react";
import { type Fire, FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { FireResult } from "../fires/fire-result.js";
import { Card, InlineError, StateBadge, TextBlock } from "../parts/index.js";

interface Props {
  /** Absent while the answer is awaited, or if there was none. */
  fire: Fire | undefined;
  error: unknown;
  isOutdated: boolean;
}

export function Simulation({ fire, error, isOutdated }: Props): ReactNode {
  return (
    <Card title="Simulation" actions={fire && <StateBadge state={fire.state} />}>
      <InlineError error={error} />
      {!error && (
        <p className="tocsin-muted" role="status">
          {fire
            ? "A subscriber answered the dry run. Nothing was saved."
            : "Waiting for a subscriber that takes dry runs…"}
        </p>
      )}
      {fire && isOutdated && (
        <p className="tocsin-notice tocsin-tone-warn">The form has changed since this simulation.</p>
      )}
      <TextBlock label="Error" text={fire?.error ?? ""} bad />
      {fire && <FireResult fire={fire} />}
      {fire?.state === FireState.DONE && !fire.result && <p>It reported no result.</p>}
    </Card>
  );
}
