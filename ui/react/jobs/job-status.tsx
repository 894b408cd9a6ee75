import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { ReactNode } from "react";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { Badge, Link, RelativeTime, StateBadge } from "../parts/index.js";

/** Keeps its width, so that a table does not shift as it ticks. */
export function Countdown({ at }: { at: Timestamp | undefined }): ReactNode {
  return (
    <span className="tocsin-job-countdown">
      <RelativeTime at={at} />
    </span>
  );
}

export function NextFire({ job }: { job: Job }): ReactNode {
  if (job.paused) return <Badge tone="warn">Paused</Badge>;
  return job.nextFireAt ? <Countdown at={job.nextFireAt} /> : <Badge>Ended</Badge>;
}

export function Outcome({ job: { lastFire } }: { job: Job }): ReactNode {
  if (!lastFire) return <span className="tocsin-muted">Never fired</span>;
  return (
    <Link to={{ screen: "fire", id: lastFire.id }}>
      <StateBadge state={lastFire.state} />
    </Link>
  );
}
