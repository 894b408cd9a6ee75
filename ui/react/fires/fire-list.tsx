import type { ReactNode } from "react";
import { FireState } from "../../../gen/tocsin/v1/fire_pb.js";
import { useFires } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { FIRES, Filtered, useChangeFilters, useFilter } from "../filters.js";
import type { FilterProps } from "../host.js";
import {
  Card,
  Empty,
  InlineError,
  LiveTable,
  Loaded,
  PageHeader,
  Pager,
  RelativeTime,
  StateBadge,
  usePageToken,
} from "../parts/index.js";
import { Screen } from "../screen.js";
import { Failures } from "./failures.js";
import { SKIP_REASONS } from "./fire-facts.js";
import { type FireFilter, FireFilters, isFiltering, STATES, useFireFilter } from "./fire-filters.js";
import { FireLink } from "./fire-link.js";
import { RecoverActions } from "./recover-actions.js";
import { SettleProvider } from "./settle-dialog.js";

/**
 * All fires. Its filters are `state`, `topic`, `job`, `source`, `sourcePart`, `claim`, `error`, `group`, `from`, `until`
 * and `page`.
 */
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
  const state = STATES.get(useFilter("state"));
  const { filter, error } = useFireFilter();
  const mayGroup = useRole() !== "public";
  const isFailed = state === FireState.FAILED;
  const toFailures = mayGroup && !isFailed && (
    <button type="button" className="tocsin-button" onClick={() => changeFilters({ state: "failed", page: "" })}>
      Failures by error
    </button>
  );
  return (
    <>
      <PageHeader title="Fires" subtitle="What came due, newest first." actions={toFailures} />
      <Card>
        <FireFilters />
        <InlineError error={error} />
      </Card>
      {!error && mayGroup && isFailed && <Failures filter={filter} />}
      {!error && <Matches state={state} filter={filter} />}
    </>
  );
}

function Matches({ state, filter }: { state: FireState | undefined; filter: FireFilter }): ReactNode {
  const query = useFires({ ...filter, state, pageToken: usePageToken() });
  const nextPageToken = query.data?.nextPageToken ?? "";
  return (
    <Card>
      <Loaded query={query}>
        {({ fires }) => (
          <LiveTable
            query={query}
            label="Fires"
            rows={fires}
            rowKey={(fire) => fire.id}
            empty={<NoFires isNarrowed={!!state || isFiltering(filter)} hasMore={nextPageToken !== ""} />}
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
      <Pager nextPageToken={nextPageToken} />
    </Card>
  );
}

function NoFires({ isNarrowed, hasMore }: { isNarrowed: boolean; hasMore: boolean }): ReactNode {
  if (hasMore) return <Empty title="No match so far">The search goes on with older fires on the next page.</Empty>;
  if (isNarrowed) return <Empty title="No fire matches">A topic, job, source or claim must be given in full.</Empty>;
  return <Empty title="No fires">A fire is made when a deadline or a job comes due.</Empty>;
}
