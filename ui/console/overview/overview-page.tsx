import { useQuery } from "@connectrpc/connect-query";
import { keepPreviousData } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { ConsoleService, type GetOverviewResponse } from "../../../gen/tocsin/v1/console_service_pb.js";
import { formatCount, plural } from "../format.js";
import { AbsoluteTime, Card, Loaded, PageHeader } from "../ui/index.js";
import { Attention } from "./attention.js";
import { FiresChart, LatenessChart, TimelineChart } from "./charts.js";
import { Topics, UpcomingList } from "./lists.js";
import { useSpan } from "./span-picker.js";
import "./overview.css";

function Counts({ overview }: { overview: GetOverviewResponse }): ReactNode {
  const count = (label: string, value: number, href: string, alarming = false) => (
    <Link href={href} className={alarming ? "card count alarming" : "card count"}>
      <span className="muted small">{label}</span> <strong>{formatCount(value)}</strong>
    </Link>
  );
  return (
    <div className="counts">
      {count("Pending deadlines", overview.pendingDeadlines, "/deadlines")}
      {count("Jobs", overview.jobs, "/jobs")}
      {count("Waiting", overview.waitingFires, "/fires?state=waiting")}
      {count("Awaiting ack", overview.deliveredFires, "/fires?state=delivered")}
      {count("Failed", overview.failedFires, "/fires?state=failed", overview.failedFires > 0)}
    </div>
  );
}

export function OverviewPage(): ReactNode {
  const [horizon, horizonPicker] = useSpan("ahead", "Look ahead", ["1h", "24h", "7d", "30d"], "24h");
  const [window, windowPicker] = useSpan("back", "Look back", ["15m", "1h", "24h", "7d"], "1h");
  const query = useQuery(ConsoleService.method.getOverview, { horizon, window }, { placeholderData: keepPreviousData });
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
              <p className="muted small">
                The store is too large to count by topic, so your token may have more deadlines and jobs than are shown.
              </p>
            )}
            <Attention overview={overview} />
            <div className="coming">
              <Card title="Coming up" actions={horizonPicker}>
                {overview.timeline && <TimelineChart timeline={overview.timeline} />}
              </Card>
              <Card title="Next to fire">
                <UpcomingList upcoming={overview.upcoming} />
              </Card>
            </div>
            {overview.activity && (
              <Card title="Activity" actions={windowPicker}>
                <div className="columns">
                  <div>
                    <h3>Fires</h3>
                    <FiresChart activity={overview.activity} />
                  </div>
                  <div>
                    <h3>Lateness</h3>
                    <LatenessChart activity={overview.activity} />
                  </div>
                </div>
                <p className="muted small">
                  Counted since this server started, <AbsoluteTime at={overview.activity.since} />.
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
