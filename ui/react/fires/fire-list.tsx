import type { ReactNode } from "react";
import { FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { useFires } from "../data/reads.js";
import { FIRES, Filtered, useChangeFilters, useFilter } from "../filters.js";
import type { FilterProps } from "../host.js";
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
} from "../parts/index.js";
import { Screen } from "../screen.js";
import { SKIP_REASONS } from "./fire-facts.js";
import { FireLink } from "./fire-link.js";
import { RecoverActions } from "./recover-actions.js";
import { SettleProvider } from "./settle-dialog.js";

const STATES = new Map([
  ["waiting", FireState.WAITING],
  ["delivered", FireState.DELIVERED],
  ["done", FireState.DONE],
  ["failed", FireState.FAILED],
  ["skipped", FireState.SKIPPED],
]);

/** All fires. Its filters are `state`, `topic`, `source`, `job` and `page`. */
export function FireList(props: FilterProps): ReactNode {
  return (
    <Screen>
      <Filtered name="fires" here={FIRES} {...props}>
        <SettleProvider>
          <Fires />
        </SettleProvider>
      </Filtered>
    </Screen>
  );
}

function Fires(): ReactNode {
  const changeFilters = useChangeFilters();
  const state = useFilter("state");
  const filters = {
    state: STATES.get(state),
    topic: useFilter("topic"),
    source: useFilter("source"),
    jobId: useFilter("job"),
  };
  const filterCount = Object.values(filters).filter(Boolean).length;
  const query = useFires({ ...filters, pageToken: usePageToken() });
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
        <div className="tocsin-row tocsin-filters">
          <select
            aria-label="State"
            value={state}
            onChange={(event) => changeFilters({ state: event.target.value, page: "" })}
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
                { header: "Topic", cell: (fire) => <span className="tocsin-clamp">{fire.topic}</span> },
                {
                  header: "Problem",
                  cell: ({ error, skipReason }) =>
                    (error || skipReason > 0) && (
                      <span className="tocsin-clamp">{error || SKIP_REASONS[skipReason]}</span>
                    ),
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
