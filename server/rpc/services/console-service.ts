import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ServiceImpl } from "@connectrpc/connect";
import { spanMs, toDuration, toTimestamp } from "../../../core/messages.js";
import { currentZoneData, zoneDataVersion } from "../../../core/schedule/zone-data.js";
import type {
  ActivityBucketSchema,
  ConsoleService,
  UpcomingSchema,
} from "../../../gen/tocsin/v1/console_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import { ManualClock } from "../../engine/manual-clock.js";
import type { Tally } from "../../engine/overview/activity.js";
import { DAY_MS, MINUTE_MS } from "../../engine/overview/buckets.js";
import { subscriptionsWithin, takeCensus } from "../../engine/overview/census.js";
import { readNotableCounts, reportTopics } from "../../engine/overview/topics.js";
import type { DeadlineRecord, JobRecord } from "../../engine/records.js";
import { type FireCounts, sumFireCounts } from "../../engine/store.js";
import { reaches } from "../../engine/topic-limit.js";
import { readPausedTopics } from "../../engine/topics.js";
import { VERSION } from "../../version.js";
import { limitOf } from "../auth/limits.js";
import { CERTIFICATE_REQUIRED, ROLE_MESSAGES, roleOf, TOKEN_REQUIRED } from "../auth/roles.js";
import { JOB_MODES, toPendingDeadline } from "../messages/fire.js";

const DEFAULT_HORIZON_MS = DAY_MS;
const DEFAULT_WINDOW_MS = 60 * MINUTE_MS;
const MAX_UPCOMING = 10;
const MAX_TOPICS_SHOWN = 200;

export function consoleService(engine: Engine): ServiceImpl<typeof ConsoleService> {
  const { clock, store } = engine.transactor;
  const { batches, defaultMode } = engine.settings;
  return {
    getSession(_, context) {
      return {
        role: ROLE_MESSAGES[roleOf(context)],
        tokenRequired: context.values.get(TOKEN_REQUIRED),
        clientCertificateRequired: context.values.get(CERTIFICATE_REQUIRED),
        version: VERSION,
        now: toTimestamp(clock.nowMs()),
        manualClock: clock instanceof ManualClock,
        zoneDataVersion: zoneDataVersion(),
        batchMin: batches.min,
        batchMax: batches.max,
        batchInterval: toDuration(batches.intervalMs),
        defaultMode: JOB_MODES[defaultMode],
      };
    },

    getZoneData() {
      const { version, zones, links } = currentZoneData();
      return { version, zones: [...zones], links: [...links] };
    },

    async getOverview({ horizon, window }, context) {
      const limit = limitOf(context);
      const nowMs = clock.nowMs();
      // Activity is not kept by topic.
      const activity = limit ? undefined : await engine.activity.read(nowMs, spanMs(window) ?? DEFAULT_WINDOW_MS);
      const census = limit && (await takeCensus(store, limit));
      const timeline = await engine.timeline.read(spanMs(horizon) ?? DEFAULT_HORIZON_MS, census);
      const queues = subscriptionsWithin(limit, engine.dispatcher.queues);
      const paused = (await readPausedTopics(store)).filter((topic) => reaches(limit, topic));
      const [counts, upcoming] = census
        ? [census, census.upcoming.slice(0, MAX_UPCOMING)]
        : await Promise.all([readNotableCounts(store, queues, paused), store.readUpcoming(MAX_UPCOMING)]);
      const topics = reportTopics(counts.topics, queues, paused);
      return {
        now: toTimestamp(nowMs),
        pendingDeadlines: counts.deadlines,
        jobs: counts.jobs,
        waitingFires: counts.fires.waiting,
        deliveredFires: counts.fires.delivered,
        failedFires: counts.fires.failed,
        subscribers: queues.reduce((total, { subscribers }) => total + subscribers, 0),
        unreadableRecords: counts.unreadableRecords,
        sharedStore: store.sharing !== undefined,
        timeline: {
          bucketWidth: toDuration(timeline.widthMs),
          buckets: timeline.buckets.map(({ startMs, ...due }) => ({ startAt: toTimestamp(startMs), ...due })),
          countedAt: toTimestamp(timeline.countedAtMs),
          incompleteFrom: toTimestamp(timeline.incompleteFromMs),
        },
        upcoming: upcoming.map(toUpcoming),
        activity: activity && {
          bucketWidth: toDuration(activity.widthMs),
          buckets: activity.buckets.map(toActivityBucket),
          since: toTimestamp(activity.sinceMs),
        },
        topics: topics.slice(0, MAX_TOPICS_SHOWN),
        topicCount: topics.length,
        topicsIncomplete: sumOf(counts.fires) > sumOf(sumFireCounts(topics)),
        countsIncomplete: census?.isIncomplete ?? false,
      };
    },
  };
}

function sumOf({ waiting, delivered, failed }: FireCounts): number {
  return waiting + delivered + failed;
}

function toUpcoming(timer: DeadlineRecord | JobRecord): MessageInitShape<typeof UpcomingSchema> {
  if (timer.kind === "job") {
    const { id, dueAtMs, definition } = timer;
    return { dueAt: toTimestamp(dueAtMs), topic: definition.topic, timer: { case: "jobId", value: id } };
  }
  const deadline = toPendingDeadline(timer);
  return { dueAt: deadline.fireAt, topic: timer.topic, timer: { case: "deadline", value: deadline } };
}

function toActivityBucket(tally: Tally): MessageInitShape<typeof ActivityBucketSchema> {
  const { startMs, totalLatenessMs, maxLatenessMs, ...counts } = tally;
  const lateness = tally.timed > 0 && {
    meanLateness: toDuration(Math.round(totalLatenessMs / tally.timed)),
    maxLateness: toDuration(maxLatenessMs),
  };
  return { startAt: toTimestamp(startMs), ...counts, ...lateness };
}
