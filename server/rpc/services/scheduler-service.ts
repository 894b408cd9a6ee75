import type { ServiceImpl } from "@connectrpc/connect";
import { invalid } from "../../../core/errors.js";
import { checkRange } from "../../../core/limits.js";
import { instantMs, scheduleOf, toTimestamp } from "../../../core/messages.js";
import { nextFires, summarize } from "../../../core/schedule/index.js";
import { missedRuns } from "../../../core/schedule/missed.js";
import { zoneDataVersion } from "../../../core/schedule/zone-data.js";
import type { SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import { ManualClock } from "../../engine/manual-clock.js";
import { countSource, subscriptionsWithin, takeCensus } from "../../engine/overview/census.js";
import { searchFor } from "../../engine/search.js";
import { approximateBytes } from "../../engine/sizes.js";
import { VERSION } from "../../version.js";
import { LimitedPages } from "../auth/limited-pages.js";
import { limitOf } from "../auth/limits.js";
import { bundleOf, DEADLINE_LISTING, toArmResponse } from "../messages/arm.js";
import { ByteBudget } from "../messages/byte-budget.js";
import { toFire, toPendingDeadline } from "../messages/fire.js";
import { traceparentOf } from "../messages/traceparent.js";

const MAX_NEXT_FIRES = 1000;

export function schedulerService(engine: Engine): Omit<ServiceImpl<typeof SchedulerService>, "armStream"> {
  const { clock, store } = engine.transactor;
  const pages = new LimitedPages(engine.transactor);
  return {
    async arm(request, context) {
      const { documents, topic } = request;
      const bundles = request.bundles.map(bundleOf);
      const report = await engine.deadlines.arm({
        bundles,
        documents,
        topic,
        traceparent: traceparentOf(context),
        limit: limitOf(context),
      });
      return toArmResponse(report, request);
    },

    async cancel({ source, claimIds, withdraw }, context) {
      return engine.deadlines.cancel({ source, claimIds, withdraw, limit: limitOf(context) });
    },

    nextFire({ count = 1, ...request }) {
      checkRange("count", count, 1, MAX_NEXT_FIRES);
      const schedule = scheduleOf(request.schedule, "schedule");
      const times = nextFires(schedule, new Date(instantMs(request.after, "down", "after") ?? clock.nowMs()), count);
      return { times: times.map((time) => toTimestamp(time.getTime())), summary: summarize(schedule) };
    },

    missedCount(request) {
      const { count, lastMissedAtMs, nextFireAtMs } = missedRuns(scheduleOf(request.schedule, "schedule"), {
        lastRunAtMs: instantMs(request.lastRunAt, "down", "lastRunAt"),
        createdAtMs: instantMs(request.createdAt, "down", "createdAt"),
        nowMs: instantMs(request.now, "down", "now") ?? clock.nowMs(),
        enabled: request.enabled,
      });
      return {
        count: BigInt(count),
        overdue: count > 0,
        lastMissedAt: toTimestamp(lastMissedAtMs),
        nextFireAt: toTimestamp(nextFireAtMs),
      };
    },

    async tick({ now, maxBatch }) {
      const { nowMs, fires, more } = await engine.tick({ nowMs: instantMs(now, "down", "now"), maxBatch });
      const fired = fires.filter((fire) => fire.state !== "skipped");
      const skipped = fires.filter((fire) => fire.state === "skipped");
      const budget = new ByteBudget();
      return {
        now: toTimestamp(nowMs),
        fired: budget.fit(fired, approximateBytes).map(toFire),
        skipped: budget.fit(skipped, approximateBytes).map(toFire),
        more,
        firedCount: fired.length,
        skippedCount: skipped.length,
      };
    },

    async listDeadlines(request, context) {
      if (request.countTotal && !request.source) throw invalid("source: is empty; name the source to count");
      const filter = {
        source: request.source || undefined,
        search: searchFor("sourceContains", request.sourceContains),
      };
      const page = await pages.read(request, limitOf(context), {
        name: "deadlines",
        listing: DEADLINE_LISTING,
        read: (range) => engine.deadlines.list(filter, range),
        topicOf: (deadline) => deadline.topic,
      });
      const total = request.countTotal ? await countSource(store, request.source, limitOf(context)) : undefined;
      return {
        deadlines: page.records.map(toPendingDeadline),
        nextPageToken: page.nextPageToken,
        totalCount: total?.count,
        totalIncomplete: total?.isIncomplete,
      };
    },

    async getStatus(_, context) {
      const limit = limitOf(context);
      const census = limit && (await takeCensus(store, limit));
      const queues = subscriptionsWithin(limit, engine.dispatcher.queues);
      const { deadlines, jobs, unreadableRecords, topics } = census ?? (await store.readCounts());
      return {
        now: toTimestamp(clock.nowMs()),
        version: VERSION,
        pendingDeadlines: deadlines,
        jobs,
        unfinishedFires: topics.reduce((total, { waiting, delivered }) => total + waiting + delivered, 0),
        subscribers: queues.reduce((total, { subscribers }) => total + subscribers, 0),
        failedFires: topics.reduce((total, { failed }) => total + failed, 0),
        unreadableRecords,
        zoneDataVersion: zoneDataVersion(),
        manualClock: clock instanceof ManualClock,
        countsIncomplete: census?.stoppedAtMs !== undefined,
      };
    },
  };
}
