import { toJsonString } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import type { Deadline } from "../../../gen/tocsin/v1/fire_pb.js";
import { useDeadlines } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { Filtered, useChangeFilters, useFilter } from "../filters.js";
import type { FilterProps } from "../host.js";
import {
  AbsoluteTime,
  Card,
  Empty,
  Link,
  LiveTable,
  Loaded,
  PageHeader,
  Pager,
  RelativeTime,
  SearchBox,
  usePageToken,
} from "../parts/index.js";
import { Screen } from "../screen.js";
import { ArmCard } from "./arm-card.js";
import { CancelDialog } from "./cancel-dialog.js";

/** A row has room for less, and a payload can be 64 KiB. */
const SHOWN_CHARACTERS = 1000;

function Payload({ deadline: { payload } }: { deadline: Deadline }): ReactNode {
  if (!payload) return null;
  const json = toJsonString(ValueSchema, payload);
  const text = json.length > SHOWN_CHARACTERS ? `${json.slice(0, SHOWN_CHARACTERS)}…` : json;
  return (
    <code className="tocsin-clamp" title={text}>
      {text}
    </code>
  );
}

/** Pending deadlines, to arm and cancel. Its filters are `source`, `q` and `page`. */
export function DeadlineList(props: FilterProps): ReactNode {
  return (
    <Screen>
      <Filtered name="deadlines" {...props}>
        <Deadlines />
      </Filtered>
    </Screen>
  );
}

function Deadlines(): ReactNode {
  const changeFilters = useChangeFilters();
  const source = useFilter("source");
  const sourceContains = useFilter("q").trim();
  const query = useDeadlines({ source, sourceContains, pageToken: usePageToken() });
  const nextPageToken = query.data?.nextPageToken ?? "";
  const mayWrite = useRole() === "write";
  const [cancelling, setCancelling] = useState<Deadline>();

  let empty = <Empty title="No pending deadlines">A deadline waits here from when it is armed until it fires.</Empty>;
  if (source || sourceContains)
    empty = <Empty title="No deadline matches">{nextPageToken && "Next searches further."}</Empty>;

  return (
    <>
      <PageHeader title="Deadlines" subtitle="Claims that have yet to expire, soonest first." />
      {mayWrite && <ArmCard />}
      <Card>
        <div className="tocsin-row">
          {source ? (
            <>
              <span>
                Only <strong>{source}</strong>
              </span>
              <button
                type="button"
                className="tocsin-button tocsin-small"
                onClick={() => changeFilters({ source: "", q: "", page: "" })}
              >
                Show all
              </button>
            </>
          ) : (
            <SearchBox label="Search by source" param="q" />
          )}
        </div>
        <Loaded query={query}>
          {({ deadlines }) => (
            <LiveTable
              query={query}
              label="Deadlines"
              rows={deadlines}
              rowKey={(row) => JSON.stringify([row.source, row.claimId])}
              empty={empty}
              columns={[
                {
                  header: "Claim",
                  cell: (row) => (
                    <strong className="tocsin-clamp" title={row.claimId}>
                      {row.claimId}
                    </strong>
                  ),
                },
                {
                  header: "Source",
                  cell: (row) => (
                    <Link
                      className="tocsin-clamp"
                      title={row.source}
                      to={{ screen: "deadlines", filters: { source: row.source } }}
                    >
                      {row.source}
                    </Link>
                  ),
                },
                { header: "Topic", cell: (row) => <span className="tocsin-clamp">{row.topic}</span> },
                deadlines.some((row) => row.payload) && {
                  header: "Payload",
                  cell: (row) => <Payload deadline={row} />,
                },
                { header: "Fires", kind: "fit", cell: (row) => <RelativeTime at={row.fireAt} /> },
                {
                  header: "At",
                  kind: "fit",
                  cell: (row) => (
                    <span className="tocsin-muted">
                      <AbsoluteTime at={row.fireAt} />
                    </span>
                  ),
                },
                mayWrite && {
                  header: "Cancel",
                  kind: "actions",
                  cell: (row) => (
                    <div className="tocsin-row">
                      <button
                        type="button"
                        className="tocsin-button tocsin-small"
                        aria-label={`Cancel ${row.claimId}`}
                        onClick={() => setCancelling(row)}
                      >
                        Cancel…
                      </button>
                    </div>
                  ),
                },
              ]}
            />
          )}
        </Loaded>
        <Pager nextPageToken={nextPageToken} />
      </Card>
      {cancelling && <CancelDialog deadline={cancelling} onClose={() => setCancelling(undefined)} />}
    </>
  );
}
