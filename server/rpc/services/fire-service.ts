import type { ServiceImpl } from "@connectrpc/connect";
import { idFault } from "../../../core/limits.js";
import { instantMs, nameOf, spanMs, toTimestamp, valueJson } from "../../../core/messages.js";
import { targetTopic } from "../../../core/targets.js";
import type { Ack as AckMessage, FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import { isFireId } from "../../engine/fire-ids.js";
import { type FireRecord, isDryRun } from "../../engine/records.js";
import type { Ack } from "../../engine/rules/delivery.js";
import { approximateBytes, textBytes, valueBytes } from "../../engine/sizes.js";
import type { TargetReport } from "../../engine/targets.js";
import { mapInSlices } from "../../engine/time-slices.js";
import { LimitedPages } from "../auth/limited-pages.js";
import { checkTopicsWithin, limitOf, subscribedTopics } from "../auth/limits.js";
import { roleOf } from "../auth/roles.js";
import { ByteBudget } from "../messages/byte-budget.js";
import { FIRE_STATES, toDeliveredFire, toFire, toRepeatedFires } from "../messages/fire.js";
import { fireQueryOf, toFailureGroup } from "../messages/incident.js";
import type { Listing } from "../messages/paging.js";
import { declarationOf, toTarget } from "../messages/target.js";
import { streamFires } from "./stream-fires.js";
import { topicCalls } from "./topic-service.js";

const UNEXPLAINED_FAILURE = "the handler failed, and gave no message";

const FIRE_LISTING: Listing<FireRecord> = {
  cursorOf: (fire) => fire.id,
  isCursor: isFireId,
  bytesOf: approximateBytes,
};

const TARGET_LISTING: Listing<TargetReport> = {
  cursorOf: (target) => target.name,
  isCursor: (name) => !idFault(name),
  bytesOf: (target) => 120 + textBytes(target.name) + valueBytes(target.pactJson),
};

export function fireService(engine: Engine): Omit<ServiceImpl<typeof FireService>, "ackStream"> {
  const pages = new LimitedPages(engine.transactor);
  return {
    async *subscribe({ ackTimeout, targets, repeats, ...request }, context) {
      const limit = limitOf(context);
      const options = {
        ...request,
        topics: subscribedTopics(limit, request.topics),
        limit,
        ackTimeoutMs: spanMs(ackTimeout),
      };
      yield* streamFires(
        await engine.targets.subscribe(options, targets.map(declarationOf)),
        repeats ? toRepeatedFires : (fires) => ({ fires: fires.map(toDeliveredFire) }),
        context.signal,
      );
    },

    async drain({ subscriptionId }, context) {
      return { fires: await engine.drains.drain(subscriptionId, limitOf(context)) };
    },

    async ack({ acks }, context) {
      return { unknownFireIds: cut(await engine.fires.ack(await mapInSlices(acks, ackOf), limitOf(context))) };
    },

    async extend({ fires, ackTimeout }, context) {
      const extensions = fires.map(({ fireId, attempt }) => ({ fireId, attempt: attempt || undefined }));
      return { lostFireIds: cut(await engine.fires.extend(extensions, spanMs(ackTimeout), limitOf(context))) };
    },

    watch({ topics }, context) {
      const limit = limitOf(context);
      checkTopicsWithin(limit, topics);
      // The public view would drop the others, but the empty messages would still tell of them.
      const only =
        roleOf(context) === "public"
          ? (fire: FireRecord) => fire.job !== undefined && !isDryRun(fire)
          : limit && ((fire: FireRecord) => limit.allows(fire.topic));
      const toMessage = (fires: FireRecord[]) => ({ fires: fires.map(toFire) });
      return streamFires(engine.watchers.watch(topics, only), toMessage, context.signal, engine.watchers.live());
    },

    async listFires(request, context) {
      const limit = limitOf(context);
      const query = { ...fireQueryOf(request), state: nameOf(FIRE_STATES, request.state, "state") };
      const page = await pages.read(request, limit, {
        name: "fires",
        listing: FIRE_LISTING,
        read: (range) => engine.fires.list(query, range, limit),
        topicOf: (fire) => fire.topic,
      });
      return { fires: page.records.map(toFire), nextPageToken: page.nextPageToken };
    },

    async getFire({ fireId }, context) {
      return { fire: toFire(await engine.fires.get(fireId, limitOf(context))) };
    },

    async recoverFire({ fireId, result, expectedAttempt }, context) {
      const resultJson = valueJson(result, "result");
      return { fire: toFire(await engine.fires.recover(fireId, resultJson, expectedAttempt, limitOf(context))) };
    },

    async recoverFires(request, context) {
      const { all, discard, dryRun } = request;
      const recovery = {
        query: fireQueryOf(request),
        all,
        discard,
        dryRun,
        spreadMs: spanMs(request.spread),
        failedByMs: instantMs(request.failedBy, "down", "failedBy"),
      };
      const { count, failedByMs } = await engine.fires.recoverMany(recovery, limitOf(context), context.signal);
      return { count, failedBy: toTimestamp(failedByMs) };
    },

    async groupFailures(request, context) {
      const { groups, count, incomplete } = await engine.fires.groupFailures(fireQueryOf(request), limitOf(context));
      return { groups: groups.map(toFailureGroup), count, incomplete };
    },

    ...topicCalls(engine, pages),

    async listTargets(request, context) {
      const { records, nextPageToken } = await pages.read(request, limitOf(context), {
        name: "targets",
        listing: TARGET_LISTING,
        read: (page) => engine.targets.list(page),
        topicOf: (target) => targetTopic(target.name),
      });
      return { targets: records.map(toTarget), nextPageToken };
    },
  };
}

function cut(ids: string[]): string[] {
  return new ByteBudget().fit(ids, (id) => Buffer.byteLength(id) + 3);
}

export function ackOf(
  { fireId, attempt, handBacks, error, failed, permanent, result, retryAfter, backoff, conclusive }: AckMessage,
  index: number,
): Ack {
  return {
    fireId,
    attempt: attempt || undefined,
    handBacks,
    error: error || (failed ? UNEXPLAINED_FAILURE : undefined),
    permanent,
    resultJson: result && valueJson(result, `acks[${index}].result`),
    retryAfterMs: spanMs(retryAfter),
    backoffMs: spanMs(backoff),
    conclusive,
  };
}
