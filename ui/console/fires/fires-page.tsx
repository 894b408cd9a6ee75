import { useQuery } from "@connectrpc/connect-query";
import { keepPreviousData } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { setQueryParams, useQueryParam } from "../address-bar.js";
import {
  Card,
  Empty,
  LiveTable,
  Loaded,
  PageHeader,
  Pager,
  RelativeTime,
  SearchBox,
  StateBadge,
  usePageToken,
} from "../ui/index.js";
import { SKIP_REASONS } from "./fire-detail.js";
import { FireLink } from "./fire-link.js";
import { RecoverActions } from "./recover-actions.js";

const STATES = new Map([
  ["waiting", FireState.WAITING],
  ["delivered", FireState.DELIVERED],
  ["done", FireState.DONE],
  ["failed", FireState.FAILED],
  ["skipped", FireState.SKIPPED],
]);

export function FiresPage(): ReactNode {
  const state = useQueryParam("state");
  const filters = {
    state: STATES.get(state),
    topic: useQueryParam("topic"),
    source: useQueryParam("source"),
    jobId: useQueryParam("job"),
  };
  const filterCount = Object.values(filters).filter(Boolean).length;
  const query = useQuery(
    FireService.method.listFires,
    { ...filters, pageToken: usePageToken() },
    // An index serves one filter. For the others, the store may read every fire that it lists.
    { placeholderData: keepPreviousData, meta: { costly: filterCount > 1 } },
  );
  const empty =
    filterCount > 0 ? (
      <Empty title="No fire matches">A topic, source or job must be given in full.</Empty>
    ) : (
      <Empty title="No fires">A fire is made when a deadline or a job comes due.</Empty>
    );
  return (
    <>
      <PageHeader title="Fires" subtitle="What came due, newest first." />
      <Card>
        <div className="row filters">
          <select
            aria-label="State"
            value={state}
            onChange={(event) => setQueryParams({ state: event.target.value, page: "" })}
          >
            <option value="">Any state</option>
            {[...STATES.keys()].map((name) => (
              <option key={name} value={name}>
                {name.charAt(0).toUpperCase() + name.slice(1)}
              </option>
            ))}
          </select>
          <SearchBox label="Topic" param="topic" />
          <SearchBox label="Source" param="source" />
          <SearchBox label="Job" param="job" />
        </div>
        <Loaded query={query}>
          {({ fires }) => (
            <LiveTable
              query={query}
              label="Fires"
              rows={fires}
              rowKey={(fire) => fire.id}
              empty={empty}
              columns={[
                { header: "Fire", cell: (fire) => <FireLink fire={fire} /> },
                { header: "State", kind: "fit", cell: (fire) => <StateBadge state={fire.state} /> },
                { header: "Topic", cell: (fire) => <span className="clamp">{fire.topic}</span> },
                {
                  header: "Problem",
                  cell: ({ error, skipReason }) =>
                    (error || skipReason > 0) && <span className="clamp">{error || SKIP_REASONS[skipReason]}</span>,
                },
                { header: "Fired", kind: "fit", cell: (fire) => <RelativeTime at={fire.firedAt} /> },
                { header: "Recover", kind: "actions", cell: (fire) => <RecoverActions fire={fire} /> },
              ]}
            />
          )}
        </Loaded>
        <Pager nextPageToken={query.data?.nextPageToken ?? ""} />
      </Card>
    </>
  );
}
