import { toJsonString } from "@bufbuild/protobuf";
import { timestampMs, ValueSchema } from "@bufbuild/protobuf/wkt";
import type { ReactNode } from "react";
import { pactResultOf } from "../../../core/pact/read-result.js";
import { excerptOf, targetResultOf } from "../../../core/target-result.js";
import { type Fire, FireCause, type JobFire, SkipReason } from "../../../gen/tocsin/v1/fire_pb.js";
import { type JobEvent, JobEventKind } from "../../../gen/tocsin/v1/job_history_pb.js";
import type { Job } from "../../../gen/tocsin/v1/job_pb.js";
import { useFires, useJobEvents } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { useChangeFilters, useFilter } from "../filters.js";
import { CAUSES, SKIP_REASONS } from "../fires/fire-facts.js";
import { STATES } from "../fires/fire-filters.js";
import { PactTransactions } from "../fires/pact-result.js";
import { RecoverActions } from "../fires/recover-actions.js";
import { plural } from "../format.js";
import {
  AbsoluteTime,
  Badge,
  Card,
  type Column,
  Empty,
  Link,
  LiveTable,
  Loaded,
  Pager,
  RelativeTime,
  StateBadge,
  Table,
  type Tone,
  usePageToken,
} from "../parts/index.js";

const PAGE_SIZE = 50;
/** The fire's own page has the rest. */
const SHOWN_CHARACTERS = 300;
const EVENTS_PAGE_SIZE = 5;
const EVENT_KINDS: Record<JobEventKind, [label: string, tone: Tone]> = {
  [JobEventKind.UNSPECIFIED]: ["Unknown", "neutral"],
  [JobEventKind.CREATED]: ["Created", "info"],
  [JobEventKind.CHANGED]: ["Changed", "info"],
  [JobEventKind.PAUSED]: ["Paused", "warn"],
  [JobEventKind.RESUMED]: ["Resumed", "good"],
  [JobEventKind.RENAMED]: ["Renamed", "info"],
  [JobEventKind.DELETED]: ["Deleted", "neutral"],
};
const EVENT_COLUMNS: Column<JobEvent>[] = [
  { header: "When", kind: "fit", cell: (event) => <AbsoluteTime at={event.at} /> },
  {
    header: "Change",
    kind: "fit",
    cell: ({ kind }) => <Badge tone={EVENT_KINDS[kind][1]}>{EVENT_KINDS[kind][0]}</Badge>,
  },
  { header: "Revision", kind: "number", cell: (event) => event.revision },
  { header: "What changed", cell: ({ detail, changedFields }) => detail || changedFields.join(", ") },
];

const jobOf = ({ timer }: Fire): JobFire | undefined => (timer.case === "job" ? timer.value : undefined);

/** `job` is absent once it has been deleted, which its history outlives. */
export function History({ jobId, job }: { jobId: string; job: Job | undefined }): ReactNode {
  const role = useRole();
  const stateName = useFilter("state");
  const state = STATES.get(stateName);
  const pageToken = usePageToken();
  const query = useFires({ jobId, state, pageSize: PAGE_SIZE, pageToken });
  const changeFilters = useChangeFilters();
  const isNarrowed = state !== undefined || pageToken !== "";
  const eventsToken = usePageToken("changes");
  const events = useJobEvents(
    { jobId, pageSize: EVENTS_PAGE_SIZE, pageToken: eventsToken },
    { enabled: role !== "public" },
  );
  const hasEvents = role !== "public" && (!!events.data?.events.length || eventsToken !== "");
  if (!job && !isNarrowed && !query.data?.fires.length && !hasEvents) return null;

  // Without results and errors, there are seldom any.
  const showsDetails = role !== "public" || !!query.data?.fires.some((fire) => hasDetails(fire, job));
  const columns: (Column<Fire> | false)[] = [
    {
      header: "Due",
      kind: "fit",
      cell: (fire) => (
        <Link to={{ screen: "fire", id: fire.id }}>
          <AbsoluteTime at={fire.scheduledAt} />
        </Link>
      ),
    },
    { header: "State", kind: "fit", cell: (fire) => <StateBadge state={fire.state} /> },
    { header: "Cause", kind: "fit", cell: (fire) => CAUSES[jobOf(fire)?.cause ?? FireCause.UNSPECIFIED] },
    { header: "Attempts", kind: "number", cell: (fire) => fire.attempt },
    showsDetails && { header: "Details", cell: (fire) => <Details fire={fire} job={job} /> },
    role === "write" && { header: "Actions", kind: "actions", cell: (fire) => <RecoverActions fire={fire} /> },
  ];
  const filter = (
    <select
      className="tocsin-history-filter"
      aria-label="State"
      value={state ? stateName : ""}
      onChange={(event) => changeFilters({ state: event.target.value, page: "" })}
    >
      <option value="">All fires</option>
      {[...STATES.keys()].map((name) => (
        <option key={name} value={name}>
          Only {name}
        </option>
      ))}
    </select>
  );
  // The public's pages are thinned out, not filled.
  const empty = query.data?.nextPageToken ? (
    <Empty title="No match so far">There are older fires on the next page.</Empty>
  ) : (
    <Empty title={isNarrowed ? "No such fires" : "No fires yet"} />
  );
  return (
    <Card title="History" actions={filter}>
      {(hasEvents || events.error) && (
        <Loaded query={events}>
          {(page) => (
            <>
              <Table
                label="Changes"
                columns={EVENT_COLUMNS}
                rows={page.events}
                // Events have no id, and two can be alike in every field.
                rowKey={(event) => String(page.events.indexOf(event))}
              />
              <Pager nextPageToken={page.nextPageToken} param="changes" />
            </>
          )}
        </Loaded>
      )}
      <Loaded query={query}>
        {({ fires, nextPageToken }) => (
          <>
            <LiveTable
              query={query}
              label="History"
              columns={columns}
              rows={fires}
              rowKey={(fire) => fire.id}
              empty={empty}
            />
            <Pager nextPageToken={nextPageToken} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function hasDetails(fire: Fire, job: Job | undefined): boolean {
  const isOlder = job && isFromOlderDefinition(fire, job);
  return !!(fire.error || fire.result || fire.skipReason || fire.retryAt || jobOf(fire)?.missedCount || isOlder);
}

function Details({ fire, job }: { fire: Fire; job: Job | undefined }): ReactNode {
  if (!hasDetails(fire, job)) return null;
  const missedCount = jobOf(fire)?.missedCount ?? 0n;
  const target = targetResultOf(fire);
  const pact = pactResultOf(fire);
  const result = target ? excerptOf(target) : !pact && fire.result && toJsonString(ValueSchema, fire.result);
  // A Pact fire's error repeats the reason of its last transaction.
  const reason = pact?.transactions.at(-1)?.reason;
  const error = reason && fire.error.endsWith(reason) ? "" : fire.error;
  const isOlder = job && isFromOlderDefinition(fire, job);
  return (
    <div className="tocsin-row">
      {target?.status && <span className="tocsin-history-status">{target.status}</span>}
      {error && <span className="tocsin-history-error tocsin-clamp">{error.slice(0, SHOWN_CHARACTERS)}</span>}
      {pact && <PactTransactions fire={fire} compact />}
      {result && <code className="tocsin-clamp">{result.slice(0, SHOWN_CHARACTERS)}</code>}
      {fire.skipReason !== SkipReason.UNSPECIFIED && (
        <span className="tocsin-muted">{SKIP_REASONS[fire.skipReason]}</span>
      )}
      {fire.retryAt && (
        <span className="tocsin-muted">
          Next attempt <RelativeTime at={fire.retryAt} />
        </span>
      )}
      {missedCount > 0n && <Badge tone="warn">{plural(missedCount, "occurrence")} missed</Badge>}
      {isOlder && <Badge>Older definition</Badge>}
    </div>
  );
}

/** A job that was deleted and put again starts its revisions afresh, so the revision alone cannot tell. */
function isFromOlderDefinition(fire: Fire, { revision, createdAt }: Job): boolean {
  const predatesJob = !!fire.firedAt && !!createdAt && timestampMs(fire.firedAt) < timestampMs(createdAt);
  return predatesJob || (jobOf(fire)?.revision ?? revision) < revision;
}
