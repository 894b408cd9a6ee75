import { durationMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";
import { formatDuration } from "../../../core/schedule/duration.js";
import type { Topic } from "../../../gen/tocsin/v1/topic_pb.js";
import { usePauseTopic, useResumeTopic } from "../data/actions.js";
import { useNowMs } from "../data/clock.js";
import { writeErrorText } from "../data/errors.js";
import { useTopics } from "../data/reads.js";
import { useRole } from "../data/session.js";
import { Filtered } from "../filters.js";
import { formatCount, formatInstant, formatSpan } from "../format.js";
import type { FilterProps } from "../host.js";
import {
  Badge,
  Card,
  type Column,
  Empty,
  Link,
  LiveTable,
  Loaded,
  PageHeader,
  Pager,
  RelativeTime,
  singleClick,
  usePageToken,
  useToast,
} from "../parts/index.js";
import { Screen } from "../screen.js";
import { LimitsDialog, PauseDialog } from "./topic-dialogs.js";

type Counts = Pick<Topic, "topic" | "paused" | "subscribers" | "waiting" | "delivered" | "failed">;

const countColumn = (header: string, state: "waiting" | "delivered" | "failed"): Column<Counts> => ({
  header,
  kind: "number",
  cell: (row) =>
    row[state] > 0 ? (
      <Link to={{ screen: "fires", filters: { state, topic: row.topic } }}>{formatCount(row[state])}</Link>
    ) : (
      <span className="tocsin-muted">0</span>
    ),
});

/** The columns that the overview shows too. */
export const TOPIC_COLUMNS: Column<Counts & Pick<Topic, "pausedAt">>[] = [
  {
    header: "Topic",
    cell: ({ topic, paused, pausedAt }) => (
      <div className="tocsin-row">
        <Link className="tocsin-clamp" to={{ screen: "fires", filters: { topic } }}>
          {topic}
        </Link>
        {paused && <Badge tone="warn">Paused {pausedAt && <RelativeTime at={pausedAt} />}</Badge>}
      </div>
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
];

/** The topics with their backlogs, pauses and limits. Its filter is `page`. */
export function TopicList(props: FilterProps): ReactNode {
  return (
    <Screen>
      <Filtered name="topics" here={{ to: { screen: "topics" }, label: "Topics" }} {...props}>
        <Topics />
      </Filtered>
    </Screen>
  );
}

function Topics(): ReactNode {
  const role = useRole();
  const query = useTopics({ pageToken: usePageToken() });
  const [pausing, setPausing] = useState(false);
  // The dialog is held here, so that what is being typed outlives its topic's row.
  const [limiting, setLimiting] = useState<Topic>();
  if (role === "public") return <Empty title="Topics are not public">They are shown once you sign in.</Empty>;

  const pause = role === "write" && (
    <button type="button" className="tocsin-button" onClick={() => setPausing(true)}>
      Pause a topic…
    </button>
  );
  const columns: (Column<Topic> | false)[] = [
    ...TOPIC_COLUMNS,
    { header: "Oldest waiting", kind: "number", cell: (topic) => <Age topic={topic} /> },
    { header: "Limits", kind: "fit", cell: (topic) => limitsText(topic) || <span className="tocsin-muted">–</span> },
    role === "write" && {
      header: "Actions",
      kind: "actions",
      cell: (topic) => <TopicActions topic={topic} onLimit={() => setLimiting(topic)} />,
    },
  ];
  const empty = (
    <Empty title="No topic is busy">
      A topic shows here when it has unfinished or failed fires, a subscriber, a pause or a limit.
    </Empty>
  );
  return (
    <>
      <PageHeader title="Topics" subtitle="What waits for subscribers, and how fast it goes out." actions={pause} />
      <Card>
        <Loaded query={query}>
          {({ topics }) => (
            <LiveTable
              query={query}
              label="Topics"
              columns={columns}
              rows={topics}
              rowKey={({ topic }) => topic}
              empty={empty}
            />
          )}
        </Loaded>
        <Pager nextPageToken={query.data?.nextPageToken ?? ""} />
      </Card>
      {pausing && <PauseDialog onClose={() => setPausing(false)} />}
      {limiting && <LimitsDialog topic={limiting} onClose={() => setLimiting(undefined)} />}
    </>
  );
}

function Age({ topic: { oldestWaitingAt } }: { topic: Topic }): ReactNode {
  const nowMs = useNowMs();
  if (!oldestWaitingAt) return <span className="tocsin-muted">–</span>;
  const atMs = timestampMs(oldestWaitingAt);
  return <span title={formatInstant(atMs)}>{nowMs - atMs < 1000 ? "0s" : formatSpan(nowMs - atMs)}</span>;
}

function limitsText({ maxInFlight, rate }: Topic): string {
  const inFlight = maxInFlight > 0 && `${formatCount(maxInFlight)} in flight`;
  const pace = rate?.per && `${formatCount(rate.count)} per ${formatDuration(durationMs(rate.per))}`;
  return [inFlight, pace].filter(Boolean).join(", ");
}

function TopicActions({ topic: { topic, paused }, onLimit }: { topic: Topic; onLimit: () => void }): ReactNode {
  const { toast, toastError } = useToast();
  const pause = usePauseTopic();
  const resume = useResumeTopic();
  const failure = (verb: string) => (error: unknown) => toastError(writeErrorText(error, `${verb} ${topic}`));
  const togglePause = () =>
    paused
      ? resume.run({ topic }).then(() => toast(`Resumed ${topic}.`), failure("Resuming"))
      : pause.run({ topic }).then(() => toast(`Paused ${topic}.`), failure("Pausing"));
  return (
    <div className="tocsin-row">
      <button type="button" className="tocsin-button tocsin-small tocsin-job-pause" onClick={singleClick(togglePause)}>
        {paused ? "Resume" : "Pause"}
      </button>
      <button type="button" className="tocsin-button tocsin-small" onClick={onLimit}>
        Limits…
      </button>
    </div>
  );
}
