import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { ReactNode } from "react";
import { type Fire, FireCause, JobMode, SkipReason } from "../../../gen/tocsin/v1/fire_pb.js";
import { formatSpan, plural } from "../format.js";
import { AbsoluteTime, Badge, Facts, JsonBlock, Link, StateBadge, Table, TextBlock } from "../parts/index.js";
import { FireResult } from "./fire-result.js";
import { RecoverActions } from "./recover-actions.js";

export const SKIP_REASONS: Record<SkipReason, string> = {
  [SkipReason.UNSPECIFIED]: "",
  [SkipReason.RATE_LIMITED]: "Its claim had fired too recently",
  [SkipReason.LATE]: "It was too late",
  [SkipReason.OVERLAP]: "An earlier fire was unfinished",
  [SkipReason.JOB_DELETED]: "Its job was deleted",
  [SkipReason.UNANSWERED]: "No subscriber took the dry run",
  [SkipReason.PAUSED]: "Its job was paused",
  [SkipReason.RESCHEDULED]: "A change to its job left it out",
  [SkipReason.WITHDRAWN]: "Its deadline was withdrawn",
  [SkipReason.REPLACED]: "A later occurrence took its place",
  [SkipReason.DISCARDED]: "It had failed, and was discarded",
};

export const CAUSES: Record<FireCause, string> = {
  [FireCause.UNSPECIFIED]: "",
  [FireCause.SCHEDULE]: "Schedule",
  [FireCause.MANUAL]: "Manual run",
  [FireCause.BATCH]: "Batch",
  [FireCause.SIMULATION]: "Simulation",
  [FireCause.BACKFILL]: "Backfill",
};

const time = (at: Timestamp | undefined): ReactNode => at && <AbsoluteTime at={at} />;
const code = (text: string | undefined): ReactNode => text && <code>{text}</code>;

/** All that is known of a fire, with its recovery. */
export function FireFacts({ fire }: { fire: Fire }): ReactNode {
  const job = fire.timer.case === "job" ? fire.timer.value : undefined;
  const deadline = fire.timer.case === "deadline" ? fire.timer.value : undefined;
  const { firedAt, scheduledAt } = fire;
  return (
    <div className="tocsin-stack">
      <div className="tocsin-row tocsin-between">
        <div className="tocsin-row">
          <StateBadge state={fire.state} />
          {job?.dryRun && <Badge>Dry run</Badge>}
          {job?.mode === JobMode.TEST && <Badge>Test mode</Badge>}
        </div>
        <RecoverActions fire={fire} />
      </div>
      <TextBlock label="Error" text={fire.error} bad />
      <Facts
        facts={{
          Job: job && <Link to={{ screen: "job", id: job.id }}>{job.id}</Link>,
          Revision: job?.revision,
          Cause: job && CAUSES[job.cause],
          Missed: !!job?.missedCount && plural(job.missedCount, "occurrence"),
          Source: deadline?.source,
          Claim: deadline?.claimId,
          Run: deadline?.runId !== deadline?.source && deadline?.runId,
          Topic: fire.topic,
          Attempts: fire.attempt,
          "Handed back": fire.handBacks > 0 && plural(fire.handBacks, "time"),
          "Skipped because": SKIP_REASONS[fire.skipReason],
          Due: time(scheduledAt),
          Fired: time(firedAt),
          "Fired after": firedAt && scheduledAt && formatSpan(timestampMs(firedAt) - timestampMs(scheduledAt)),
          "Next attempt": time(fire.retryAt),
          Finished: time(fire.finishedAt),
          "Fire id": code(fire.id),
          "Idempotency key": code(fire.idempotencyKey),
          Trace: code(fire.traceparent),
        }}
      />
      {fire.failedAttempts.length > 0 && (
        <div className="tocsin-attempts">
          <h2>Failed attempts</h2>
          <Table
            label="Failed attempts"
            rows={fire.failedAttempts}
            rowKey={({ attempt }) => String(attempt)}
            columns={[
              { header: "Ended", kind: "fit", cell: ({ endedAt }) => <AbsoluteTime at={endedAt} /> },
              { header: "Attempt", kind: "number", cell: ({ attempt }) => attempt },
              { header: "Error", cell: ({ error }) => error },
            ]}
          />
        </div>
      )}
      <JsonBlock label="Payload" value={fire.timer.value?.payload} />
      <FireResult fire={fire} />
    </div>
  );
}
