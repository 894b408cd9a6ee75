import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, createContextKey, type HandlerContext } from "@connectrpc/connect";
import { isTargetTopic } from "../../../core/targets.js";
import type { TopicLimit } from "../../engine/topic-limit.js";

/**
 * What each RPC is to a token that is limited to topics. One that is not listed is refused.
 *
 * - `confined`: its handler passes `limitOf(context)` on to all that it reads or changes.
 * - `open`: it neither shows nor changes anything that has a topic.
 * - `refused`: it concerns the whole store.
 */
const ACCESS: Readonly<Record<string, Readonly<Partial<Record<"confined" | "open" | "refused", string[]>>>>> = {
  "tocsin.v1.SchedulerService": {
    confined: ["Arm", "ArmStream", "Cancel", "ListDeadlines", "GetStatus"],
    open: ["NextFire", "MissedCount"],
    refused: ["Tick"],
  },
  "tocsin.v1.FireService": {
    confined: [
      ...["PauseTopic", "ResumeTopic", "LimitTopic", "ListTopics"],
      ...["Subscribe", "Ack", "AckStream", "Extend", "Drain"],
      ...["Watch", "ListFires", "GetFire", "RecoverFire", "ListTargets"],
      ...["RecoverFires", "GroupFailures"],
    ],
  },
  "tocsin.v1.JobService": {
    confined: [
      ...["PutJob", "PutJobs", "ApplyJobs", "GetJob", "ListJobs", "PauseJob", "ResumeJob", "DeleteJob"],
      ...["RunJob", "SimulateJob", "ExplainJob", "ListJobEvents"],
      ...["StartBatch", "BackfillJob", "GetBatch", "ListBatches", "CancelBatch"],
    ],
  },
  "tocsin.v1.ConsoleService": { confined: ["GetOverview"], open: ["GetSession", "GetZoneData"] },
  "tocsin.v1.AdminService": { refused: ["Backup"] },
  "grpc.health.v1.Health": { open: ["Check", "List", "Watch"] },
  "grpc.reflection.v1.ServerReflection": { open: ["ServerReflectionInfo"] },
  "grpc.reflection.v1alpha.ServerReflection": { open: ["ServerReflectionInfo"] },
};

/** Nothing for an RPC that nobody has classified. */
export function limitedAccessTo({ parent, name }: DescMethod): "confined" | "open" | "refused" | undefined {
  return (["refused", "confined", "open"] as const).find((access) => ACCESS[parent.typeName]?.[access]?.includes(name));
}

/** The error for a limited token, if it may not call the method. */
export function limitedRefusalOf(method: DescMethod): ConnectError | undefined {
  if ((limitedAccessTo(method) ?? "refused") !== "refused") return undefined;
  const message = `a token that is limited to topics cannot call ${method.name}: use one without a limit`;
  return new ConnectError(message, Code.PermissionDenied);
}

export const LIMIT = createContextKey<TopicLimit | undefined>(undefined, { description: "the caller's topics" });

/** Nothing if the handler's caller reaches every topic. */
export function limitOf(context: Pick<HandlerContext, "values">): TopicLimit | undefined {
  return context.values.get(LIMIT);
}

export function checkTopicsWithin(limit: TopicLimit | undefined, topics: readonly string[]): void {
  if (limit) for (const [index, topic] of topics.entries()) limit.check(`topics[${index}]`, topic);
}

/** The topics that a Subscribe takes. A queue is a list of names, so a prefix cannot stand in for them. */
export function subscribedTopics(limit: TopicLimit | undefined, named: string[]): string[] {
  checkTopicsWithin(limit, named);
  if (!limit || named.length > 0) return named;
  const topics = [...limit.exact].filter((topic) => !isTargetTopic(topic));
  if (topics.length > 0 && limit.prefixes.every(isTargetTopic)) return topics;
  const message = "topics: is empty, but this token is limited to a prefix or to targets; name the topics to take";
  throw new ConnectError(message, Code.PermissionDenied);
}
