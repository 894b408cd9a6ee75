import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { ReactNode } from "react";
import type { Fire } from "../../../gen/tocsin/v1/fire_pb.js";
import { formatInstant } from "../format.js";
import { Link } from "../parts/index.js";

/** Names a fire within a sentence. The time tells it from the other fires of its job or claim. */
export function fireName({ timer, scheduledAt }: Fire): string {
  const name = timer.case === "deadline" ? `${timer.value.claimId} of ${timer.value.source}` : `${timer.value?.id}`;
  return scheduledAt ? `${name} (due ${formatInstant(timestampMs(scheduledAt))})` : name;
}

/** Names a fire by what came due. */
export function FireLink({ fire: { id, timer } }: { fire: Fire }): ReactNode {
  return (
    <>
      <Link className="tocsin-clamp" to={{ screen: "fire", id }}>
        {timer.case === "deadline" ? timer.value.claimId : timer.value?.id}
      </Link>
      <span className="tocsin-clamp tocsin-muted tocsin-small">
        {timer.case === "deadline" ? timer.value.source : "Job"}
      </span>
    </>
  );
}
