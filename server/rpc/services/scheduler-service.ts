import type { ServiceImpl } from "@connectrpc/connect";
import { invalid } from "../../../core/errors.js";
import { checkRange } from "../../../core/limits.js";
import { instantMs, scheduleOf, toTimestamp } from "../../../core/messages.js";
import { summarize } from "../../../core/schedule/index.js";
import { missedRunsInSteps } from "../../../core/schedule/missed.js";
import { zoneDataVersion } from "../../../core/schedule/zone-data.js";
import type {
  MissedCountRequest,
  NextFireRequest,
  SchedulerService,
} from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import { ManualClock } from "../../engine/manual-clock.js";
import { countSource, subscriptionsWithin, takeCensus } from "../../engine/overview/census.js";
import { searchFor } from "../../engine/search.js";
import { approximateBytes } from "../../engine/sizes.js";
import { inSlices, type Steps } from "../../engine/time-slices.js";
import { VERSION } from "../../version.js";
import { LimitedPages } from "../auth/limited-pages.js";
import { limitOf } from "../auth/limits.js";
import { contentOf, DEADLINE_LISTING, toArmResponse } from "../messages/arm.js";
import { ByteBudget } from "../messages/byte-budget.js";
import { toFire, toPendingDeadline } from "../messages/fire.js";
import { traceparentOf } from "../messages/traceparent.js";
import { busy } from "../requests/admission.js";

const MAX_NEXT_FIRES = 1000;
/** Each holds a compiled schedule. */
const MAX_COMPUTATIONS = 1000;

export function schedulerService(engine: Engine): Omit<ServiceImpl<typeof SchedulerService>, "armStream"> {
  const { clock, store } = engine.transactor;
  const pages = new LimitedPages(engine.transactor);
  let computations = 0;

  async function compute<T>(steps: Steps<T>, signal: AbortSignal): Promise<T> {
    if (computations >= MAX_COMPUTATIONS) throw busy("with 1,000 calls of NextFire and MissedCount");
    computations++;
    try {
      return await inSlices(steps, signal);
    } finally {
      computations--;
    }
  }

  return {
    async arm(request, context) {
      const report = await engine.deadlines.arm({
        ...contentOf(request),
        topic: request.topic,
        traceparent: traceparentOf(context),
        limit: limitOf(context),
      });
      return toArmResponse(report, request);
    },

    async cancel({ source, claimIds, withdraw }, context) {
      return engine.deadlines.cancel({ source, claimIds, withdraw, limit: limitOf(context) });
    },

    nextFire: (request, { signal }) => compute(nextFire(request, clock.nowMs()), signal),

    missedCount: (request, { signal }) => compute(missedCount(request, clock.nowMs()), signal),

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
      const total = request.countTotal
        ? await engine.arming.large.between(request.source, () => countSource(store, request.source, limitOf(context)))
        : undefined;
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
      const { deadlines, jobs, unreadableRecords, fires } = census ?? (await store.readCounts([]));
      return {
        now: toTimestamp(clock.nowMs()),
        version: VERSION,
        pendingDeadlines: deadlines,
        jobs,
        unfinishedFires: fires.waiting + fires.delivered,
        subscribers: queues.reduce((total, { subscribers }) => total + subscribers, 0),
        failedFires: fires.failed,
        unreadableRecords,
        zoneDataVersion: zoneDataVersion(),
        manualClock: clock instanceof ManualClock,
        countsIncomplete: census?.isIncomplete ?? false,
      };
    },
  };
}

function* nextFire({ count = 1, ...request }: NextFireRequest, nowMs: number) {
  checkRange("count", count, 1, MAX_NEXT_FIRES);
  const schedule = scheduleOf(request.schedule, "schedule");
  const timesMs: number[] = [];
  let atMs: number | undefined = instantMs(request.after, "down", "after") ?? nowMs;
  while (timesMs.length < count) {
    yield;
    atMs = schedule.nextAfter(atMs);
    if (atMs === undefined) break;
    timesMs.push(atMs);
  }
  return { times: timesMs.map((timeMs) => toTimestamp(timeMs)), summary: summarize(schedule) };
}

function* missedCount(request: MissedCountRequest, nowMs: number) {
  const { count, lastMissedAtMs, nextFireAtMs } = yield* missedRunsInSteps(scheduleOf(request.schedule, "schedule"), {
    lastRunAtMs: instantMs(request.lastRunAt, "down", "lastRunAt"),
    createdAtMs: instantMs(request.createdAt, "down", "createdAt"),
    nowMs: instantMs(request.now, "down", "now") ?? nowMs,
    enabled: request.enabled,
  });
  return {
    count: BigInt(count),
    overdue: count > 0,
    lastMissedAt: toTimestamp(lastMissedAtMs),
    nextFireAt: toTimestamp(nextFireAtMs),
  };
}
