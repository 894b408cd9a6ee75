import type { ReactNode } from "react";
import type { GetOverviewResponse, Upcoming } from "../../../gen/tocsin/v1/console_service_pb.js";
import { formatCount } from "../format.js";
import type { Place } from "../host.js";
import { Card, Empty, Link, RelativeTime, Table } from "../parts/index.js";
import { TOPIC_COLUMNS } from "../topics/topic-list.js";

const UPCOMING_SHOWN = 5;

function timerOf({ timer }: Upcoming): { to: Place; name: string; origin: string } {
  if (timer.case !== "deadline")
    return { to: { screen: "job", id: timer.value ?? "" }, name: timer.value ?? "", origin: "Job" };
  const { source, claimId } = timer.value;
  return { to: { screen: "deadlines", filters: { source } }, name: claimId, origin: source };
}

export function UpcomingList({ upcoming }: { upcoming: Upcoming[] }): ReactNode {
  if (upcoming.length === 0) return <Empty title="Nothing is scheduled">Arm a deadline or create a job.</Empty>;
  return (
    <ol className="tocsin-upcoming" aria-label="Next to fire">
      {upcoming.slice(0, UPCOMING_SHOWN).map((entry) => {
        const { to, name, origin } = timerOf(entry);
        return (
          <li key={JSON.stringify([to, name])}>
            <Link to={to} title={name}>
              {name}
            </Link>
            <RelativeTime at={entry.dueAt} />
            <span className="tocsin-muted tocsin-small" title={origin}>
              {origin}
            </span>
          </li>
        );
      })}
    </ol>
  );
}

export function Topics({ overview }: { overview: GetOverviewResponse }): ReactNode {
  const { topics, topicCount, topicsIncomplete } = overview;
  const actions = (
    <div className="tocsin-row">
      {topicCount > topics.length && `${topics.length} of ${topicsIncomplete ? "over " : ""}${formatCount(topicCount)}`}
      <Link to={{ screen: "topics", filters: {} }} optional>
        All topics
      </Link>
    </div>
  );
  return (
    <Card title="Topics" actions={actions}>
      <Table
        label="Topics"
        rows={topics}
        rowKey={({ topic }) => topic}
        empty={
          <Empty title="No topic is busy">
            A topic shows here when a subscriber names it, or its fires wait or fail.
          </Empty>
        }
        columns={TOPIC_COLUMNS}
      />
    </Card>
  );
}
