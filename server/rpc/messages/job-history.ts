import type { MessageInitShape } from "@bufbuild/protobuf";
import { toTimestamp } from "../../../core/messages.js";
import {
  type ExplainJobResponseSchema,
  JobEventKind,
  type JobEventSchema,
  ObstacleKind,
} from "../../../gen/tocsin/v1/job_history_pb.js";
import type { Explanation, Obstacle } from "../../engine/rules/explain-job.js";
import type { JobEvent } from "../../engine/rules/job-events.js";
import { textBytes } from "../../engine/sizes.js";
import type { Listing } from "./paging.js";

const EVENT_KINDS: Record<JobEvent["kind"], JobEventKind> = {
  created: JobEventKind.CREATED,
  changed: JobEventKind.CHANGED,
  paused: JobEventKind.PAUSED,
  resumed: JobEventKind.RESUMED,
  renamed: JobEventKind.RENAMED,
  deleted: JobEventKind.DELETED,
};

const OBSTACLE_KINDS: Record<Obstacle["kind"], ObstacleKind> = {
  paused: ObstacleKind.PAUSED,
  ended: ObstacleKind.ENDED,
  "not-started": ObstacleKind.NOT_STARTED,
  overlap: ObstacleKind.OVERLAP,
  "no-subscriber": ObstacleKind.NO_SUBSCRIBER,
  "topic-paused": ObstacleKind.TOPIC_PAUSED,
  backlog: ObstacleKind.BACKLOG,
  retrying: ObstacleKind.RETRYING,
  "last-fire": ObstacleKind.LAST_FIRE,
  gone: ObstacleKind.GONE,
};

export const EVENT_LISTING: Listing<JobEvent> = {
  cursorOf: (event) => String(event.number),
  isCursor: (text) => /^\d{1,15}$/.test(text),
  bytesOf: (event) => 500 + textBytes(event.detail ?? ""),
};

export function toJobEvent(event: JobEvent): MessageInitShape<typeof JobEventSchema> {
  const { kind, atMs, revision, changedFields = [], detail } = event;
  return { kind: EVENT_KINDS[kind], at: toTimestamp(atMs), revision, changedFields: [...changedFields], detail };
}

export function toExplanation(explanation: Explanation): MessageInitShape<typeof ExplainJobResponseSchema> {
  return {
    obstacles: explanation.obstacles.map(({ kind, message, sinceMs, fireId }) => ({
      kind: OBSTACLE_KINDS[kind],
      message,
      since: toTimestamp(sinceMs),
      fireId,
    })),
    nextFireAt: toTimestamp(explanation.nextFireAtMs),
    outlook: explanation.outlook,
  };
}
