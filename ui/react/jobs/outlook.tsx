import { Code } from "@connectrpc/connect";
import type { ReactNode } from "react";
import { type Obstacle, ObstacleKind } from "../../../gen/tocsin/v1/job_history_pb.js";
import { hasCode } from "../data/errors.js";
import { useJobExplanation } from "../data/reads.js";
import { formatInstant } from "../format.js";
import { Card, Link, Loaded } from "../parts/index.js";

const OF_THE_TOPIC = [ObstacleKind.NO_SUBSCRIBER, ObstacleKind.TOPIC_PAUSED, ObstacleKind.BACKLOG];
const QUOTE_OR_TIME = /"(?:[^"\\]|\\.)*"|(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z)/g;

/** The server's sentences give times in UTC. What they quote, such as an error, is left as it is. */
const inViewersZone = (text: string): string =>
  text.replace(QUOTE_OR_TIME, (quote, time?: string) => (time ? formatInstant(Date.parse(time)) : quote));

/** Why a job has not run, and when it will. */
export function Outlook({ jobId }: { jobId: string }): ReactNode {
  const query = useJobExplanation(jobId);
  if (hasCode(query.error, Code.NotFound)) return null;
  return (
    <Card title="Will it run?">
      <Loaded query={query}>
        {({ obstacles, outlook }) => (
          <>
            {obstacles.map((obstacle) => (
              <ObstacleNotice key={`${obstacle.kind} ${obstacle.fireId}`} obstacle={obstacle} />
            ))}
            <p>{inViewersZone(outlook)}</p>
          </>
        )}
      </Loaded>
    </Card>
  );
}

function ObstacleNotice({ obstacle: { kind, message, fireId } }: { obstacle: Obstacle }): ReactNode {
  return (
    <p className="tocsin-notice tocsin-tone-warn">
      {inViewersZone(message)}{" "}
      {fireId && (
        <Link to={{ screen: "fire", id: fireId }} optional>
          See the fire
        </Link>
      )}{" "}
      {OF_THE_TOPIC.includes(kind) && (
        <Link to={{ screen: "topics", filters: {} }} optional>
          See the topics
        </Link>
      )}
    </p>
  );
}
