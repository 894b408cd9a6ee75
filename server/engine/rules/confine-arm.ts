import { quote } from "../../../core/errors.js";
import type { DeadlineRecord } from "../records.js";
import { nameTaken, type TopicLimit } from "../topic-limit.js";
import { type ArmReport, isDeadline, type Wanted } from "./arm.js";

/**
 * The pending deadlines that a caller with a limit may arm over, so that `replace` leaves the others of a source alone.
 * Throws if a claim names another topic's deadline, or would make one.
 */
export function confineArm(
  wanted: readonly Wanted[],
  pending: readonly DeadlineRecord[],
  limit: TopicLimit,
): DeadlineRecord[] {
  const keyOf = ({ source, claimId }: { source: string; claimId: string }) => `${source.length}:${source}${claimId}`;
  const topics = new Map(pending.map((deadline) => [keyOf(deadline), deadline.topic]));
  for (const claim of wanted.flatMap(({ claims }) => claims)) {
    const topic = topics.get(keyOf(claim));
    if (topic !== undefined && !limit.allows(topic)) {
      throw nameTaken("claims", `${quote(claim.claimId)} of source ${quote(claim.source)}`);
    }
    if (topic === undefined && isDeadline(claim)) limit.check("topic", claim.topic);
  }
  return pending.filter((deadline) => limit.allows(deadline.topic));
}

/** A claim that one bundle removes and the next arms again has no topic left to keep, which only the result shows. */
export function checkArmedTopics({ armed }: ArmReport, limit: TopicLimit): void {
  for (const { topic } of armed) limit.check("topic", topic);
}
