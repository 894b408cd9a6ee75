import type { MessageInitShape } from "@bufbuild/protobuf";
import type { HandlerContext, ServiceImpl } from "@connectrpc/connect";
import { checkId, idFault } from "../../../core/limits.js";
import { spanMs, toDuration, toTimestamp } from "../../../core/messages.js";
import type { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import type { TopicSchema } from "../../../gen/tocsin/v1/topic_pb.js";
import type { Engine } from "../../engine/engine.js";
import { textBytes } from "../../engine/sizes.js";
import type { TopicDescription } from "../../engine/topics.js";
import type { LimitedPages } from "../auth/limited-pages.js";
import { limitOf } from "../auth/limits.js";
import type { Listing } from "../messages/paging.js";

const DEFAULT_RATE_SPAN_MS = 1000;

const TOPIC_LISTING: Listing<string> = {
  cursorOf: (topic) => topic,
  isCursor: (topic) => !idFault(topic),
  bytesOf: (topic) => 300 + textBytes(topic),
};

type TopicCalls = Pick<ServiceImpl<typeof FireService>, "pauseTopic" | "resumeTopic" | "limitTopic" | "listTopics">;

/** The part of the fire service that is about whole topics. */
export function topicCalls({ topics }: Engine, pages: LimitedPages): TopicCalls {
  const control = async (topic: string, context: HandlerContext, change: () => Promise<void>) => {
    checkId("topic", topic);
    limitOf(context)?.check("topic", topic);
    await change();
    return { topic: toTopic(await topics.describe(topic)) };
  };
  return {
    pauseTopic: ({ topic }, context) => control(topic, context, () => topics.pause(topic)),

    resumeTopic: ({ topic }, context) => control(topic, context, () => topics.resume(topic)),

    limitTopic({ topic, maxInFlight, rate: given }, context) {
      const rate = given && { count: given.count, perMs: spanMs(given.per) ?? DEFAULT_RATE_SPAN_MS };
      return control(topic, context, () => topics.limit(topic, { maxInFlight, rate }));
    },

    async listTopics(request, context) {
      const { records, nextPageToken } = await pages.read(request, limitOf(context), {
        name: "topics",
        listing: TOPIC_LISTING,
        read: (page) => topics.listNames(page),
        topicOf: (topic) => topic,
      });
      return { topics: (await topics.describeAll(records)).map(toTopic), nextPageToken };
    },
  };
}

export function toTopic(description: TopicDescription): MessageInitShape<typeof TopicSchema> {
  const { oldestWaitingAtMs, pausedAtMs, maxInFlight = 0, rate, ...plain } = description;
  return {
    ...plain,
    oldestWaitingAt: toTimestamp(oldestWaitingAtMs),
    pausedAt: toTimestamp(pausedAtMs),
    maxInFlight,
    rate: rate && { count: rate.count, per: toDuration(rate.perMs) },
  };
}
