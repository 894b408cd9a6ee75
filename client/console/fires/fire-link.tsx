import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Fire } from "../../../gen/tocsin/v1/fire_pb.js";
import { firePath } from "../address-bar.js";

/** Names a fire by what came due. */
export function FireLink({ fire: { id, timer } }: { fire: Fire }): ReactNode {
  return (
    <>
      <Link className="clamp" href={firePath(id)}>
        {timer.case === "deadline" ? timer.value.claimId : timer.value?.id}
      </Link>
      <span className="clamp muted small">{timer.case === "deadline" ? timer.value.source : "Job"}</span>
    </>
  );
}
