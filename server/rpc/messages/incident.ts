import { instantMs, toTimestamp } from "../../../core/messages.js";
import type { FailureGroup as FailureGroupMessage, GroupFailuresRequest } from "../../../gen/tocsin/v1/incident_pb.js";
import type { FailureGroup } from "../../engine/fire-search.js";
import type { FireQuery } from "../../engine/rules/recovery.js";

/** The filters that ListFires, GroupFailures and RecoverFires share. */
export function fireQueryOf(request: Omit<GroupFailuresRequest, "$typeName">): FireQuery {
  return {
    topic: request.topic || undefined,
    source: request.source || undefined,
    jobId: request.jobId || undefined,
    startAtMs: instantMs(request.startAt, "down", "startAt"),
    endAtMs: instantMs(request.endAt, "down", "endAt"),
    claimId: request.claimId || undefined,
    sourceContains: request.sourceContains || undefined,
    errorContains: request.errorContains || undefined,
    errorGroup: request.errorGroup || undefined,
  };
}

export function toFailureGroup({ firstFailedAtMs, lastFailedAtMs, ...group }: FailureGroup): FailureGroupMessage {
  return {
    $typeName: "tocsin.v1.FailureGroup",
    ...group,
    firstFailedAt: toTimestamp(firstFailedAtMs),
    lastFailedAt: toTimestamp(lastFailedAtMs),
  };
}
