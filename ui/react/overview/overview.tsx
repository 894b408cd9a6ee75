import type { ReactNode } from "react";
import type { GetOverviewResponse } from "../../../gen/tocsin/v1/console_service_pb.js";
import { useOverview } from "../data/reads.js";
import { Filtered } from "../filters.js";
import { SettleProvider } from "../fires/settle-dialog.js";
import { formatCount, plural } from "../format.js";
import type { FilterProps, Place } from "../host.js";
import { AbsoluteTime, Card, Link, Loaded, PageHeader } from "../parts/index.js";
import { Screen } from "../screen.js";
import { Attention } from "./attention.js";
import { FiresChart, LatenessChart, TimelineChart } from "./charts.js";
import { Topics, UpcomingList } from "./lists.js";
import { useSpan } from "./span-picker.js";

function Counts({ overview }: { overview: GetOverviewResponse }): ReactNode {
  const count = (label: string, value: number, to: Place, alarming = false) => (
    <Link to={to} className={alarming ? "tocsin-card tocsin-count tocsin-alarming" : "tocsin-card tocsin-count"}>
      <span className="tocsin-muted tocsin-small">{label}</span> <strong>{formatCount(value)}</strong>
    </Link>
  );
  return (
    <div className="tocsin-counts">
      {count("Pending deadlines", overview.pendingDeadlines, { screen: "deadlines", filters: {} })}
      {count("Jobs", overview.jobs, { screen: "jobs", filters: {} })}
      {count("Waiting", overview.waitingFires, { screen: "fires", filters: { state: "waiting" } })}
      {count("Awaiting ack", overview.deliveredFires, { screen: "fires", filters: { state: "delivered" } })}
      {count(
        "Failed",
        overview.failedFires,
        { screen: "fires", filters: { state: "failed" } },
        overview.failedFires > 0,
      )}
    </div>
  );
}

/** Counts, charts and what needs attention. Its filters are `ahead` and `back`. */
export function Overview(props: FilterProps): ReactNode {
  return (
    <Screen>
      <Filtered name="overview" here={{ to: { screen: "overview" }, label: "Overview" }} {...props}>
        <SettleProvider>
          <Dashboard />
        </SettleProvider>
      </Filtered>
    </Screen>
  );
}

function Dashboard(): ReactNode {
  const [horizon, horizonPicker] = useSpan("ahead", "Look ahead", ["1h", "24h", "7d", "30d"], "24h");
  const [window, windowPicker] = useSpan("back", "Look back", ["15m", "1h", "24h", "7d"], "1h");
  const query = useOverview({ horizon, window });
  const { data } = query;
  return (
    <>
      <PageHeader
        title="Overview"
        subtitle={
          data && `${plural(data.subscribers, "subscriber")} connected${data.sharedStore ? " to this replica" : ""}`
        }
      />
      <Loaded query={query}>
        {(overview) => (
          <>
            <Counts overview={overview} />
            {overview.countsIncomplete && (
              <p className="tocsin-muted tocsin-small">
                The store is too large to count by topic, so your token may have more deadlines, jobs and fires than are
                shown.
              </p>
            )}
            <Attention overview={overview} />
            <div className="tocsin-coming">
              <Card title="Coming up" actions={horizonPicker}>
                {overview.timeline && <TimelineChart timeline={overview.timeline} />}
              </Card>
              <Card title="Next to fire">
                <UpcomingList upcoming={overview.upcoming} />
              </Card>
            </div>
            {overview.activity && (
              <Card title="Activity" actions={windowPicker}>
                <div className="tocsin-columns">
                  <div>
                    <h3>Fires</h3>
                    <FiresChart activity={overview.activity} />
                  </div>
                  <div>
                    <h3>Lateness</h3>
                    <LatenessChart activity={overview.activity} />
                  </div>
                </div>
                <p className="tocsin-muted tocsin-small">
                  Counted across restarts and replicas, since <AbsoluteTime at={overview.activity.since} />.
                </p>
              </Card>
            )}
            <Topics overview={overview} />
          </>
        )}
      </Loaded>
    </>
  );
}
