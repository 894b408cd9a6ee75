import type { ReactNode } from "react";
import { Link } from "wouter";
import type { GetOverviewResponse, TopicOverview, Upcoming } from "../../../gen/tocsin/v1/console_service_pb.js";
import { withQuery } from "../address-bar.js";
import { formatCount } from "../format.js";
import { jobPath } from "../jobs/routes.js";
import { Badge, Card, Empty, RelativeTime, Table } from "../ui/index.js";

const UPCOMING_SHOWN = 5;

function timerOf({ timer }: Upcoming): { href: string; name: string; origin: string } {
  if (timer.case !== "deadline") return { href: jobPath(timer.value ?? ""), name: timer.value ?? "", origin: "Job" };
  const { source, claimId } = timer.value;
  return { href: withQuery("/deadlines", { source }), name: claimId, origin: source };
}

export function UpcomingList({ upcoming }: { upcoming: Upcoming[] }): ReactNode {
  if (upcoming.length === 0) return <Empty title="Nothing is scheduled">Arm a deadline or create a job.</Empty>;
  return (
    <ol className="upcoming" aria-label="Next to fire">
      {upcoming.slice(0, UPCOMING_SHOWN).map((entry) => {
        const { href, name, origin } = timerOf(entry);
        return (
          <li key={`${href} ${name}`}>
            <Link href={href} title={name}>
              {name}
            </Link>
            <RelativeTime at={entry.dueAt} />
            <span className="muted small" title={origin}>
              {origin}
            </span>
          </li>
        );
      })}
    </ol>
  );
}

const countColumn = (header: string, state: "waiting" | "delivered" | "failed") => ({
  header,
  kind: "number" as const,
  cell: (row: TopicOverview) =>
    row[state] > 0 ? (
      <Link href={withQuery("/fires", { state, topic: row.topic })}>{formatCount(row[state])}</Link>
    ) : (
      <span className="muted">0</span>
    ),
});

export function Topics({ overview: { topics, topicCount } }: { overview: GetOverviewResponse }): ReactNode {
  return (
    <Card title="Topics" actions={topicCount > topics.length && `${topics.length} of ${formatCount(topicCount)}`}>
      <Table
        label="Topics"
        rows={topics}
        rowKey={({ topic }) => topic}
        empty={
          <Empty title="No topic is busy">
            A topic shows here when a subscriber names it, or its fires wait or fail.
          </Empty>
        }
        columns={[
          {
            header: "Topic",
            cell: ({ topic }) => (
              <Link className="clamp" href={withQuery("/fires", { topic })}>
                {topic}
              </Link>
            ),
          },
          {
            header: "Subscribers",
            kind: "number",
            cell: ({ subscribers }) => (subscribers > 0 ? formatCount(subscribers) : <Badge tone="warn">None</Badge>),
          },
          countColumn("Waiting", "waiting"),
          countColumn("Delivered", "delivered"),
          countColumn("Failed", "failed"),
        ]}
      />
    </Card>
  );
}
