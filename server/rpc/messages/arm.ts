import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Bundle } from "../../../core/bundle/index.js";
import { invalid } from "../../../core/errors.js";
import { parseExactJson } from "../../../core/json-text.js";
import { checkValue } from "../../../core/limits.js";
import { instantMs, valueJson } from "../../../core/messages.js";
import { MAX_INSTANT_MS } from "../../../core/schedule/instant.js";
import {
  type ArmRequest,
  type ArmResponseSchema,
  type Bundle as BundleMessage,
  type Claim as ClaimMessage,
  ClaimOutcome,
  ClaimSkipReason,
} from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import type { ArmAnswer } from "../../engine/deadlines.js";
import type { DeadlineRecord } from "../../engine/records.js";
import type { SkippedClaim } from "../../engine/rules/arm.js";
import { textBytes, valueBytes } from "../../engine/sizes.js";
import { deadlineCursor, deadlineKeyAt } from "../../engine/store.js";
import { mapInSlices } from "../../engine/time-slices.js";
import { ByteBudget } from "./byte-budget.js";
import { toPendingDeadline } from "./fire.js";
import type { Listing } from "./paging.js";

/** Field names and times, at their longest in protobuf JSON. */
const ENTRY_OVERHEAD_BYTES = 110;

const OUTCOMES = {
  armed: ClaimOutcome.ARMED,
  unchanged: ClaimOutcome.UNCHANGED,
  moved: ClaimOutcome.MOVED,
  skipped: ClaimOutcome.SKIPPED,
};
const SKIP_REASONS = { "no-deadline": ClaimSkipReason.NO_DEADLINE, invalid: ClaimSkipReason.INVALID };

export const DEADLINE_LISTING: Listing<DeadlineRecord> = {
  cursorOf: deadlineCursor,
  isCursor: isDeadlineCursor,
  bytesOf: ({ source, runId, claimId, topic, payloadJson }) =>
    ENTRY_OVERHEAD_BYTES + textBytes(source, runId, claimId, topic) + valueBytes(payloadJson),
};

/** An Arm as a decoder thread leaves it: its lists are empty, and what they held is in `read`. */
export type ReadArmRequest = ArmRequest & {
  read?: { bundles: Bundle[]; documents: Bundle[] } | { fault: string };
};

/** The request's bundles and documents, as the engine takes them. */
export function contentOf({ read, bundles, documents }: ReadArmRequest) {
  if (read && "fault" in read) throw invalid(read.fault);
  return read ?? { bundles: bundles.map(bundleOf), documents };
}

export function bundleOf({ source, runId, claims, replace, withdraw, topic }: BundleMessage, index: number): Bundle {
  return {
    source,
    runId: runId || undefined,
    replace,
    withdraw,
    topic: topic || undefined,
    claims: claims.map((claim, position) => ({
      id: claim.id,
      expiresAtMs: instantMs(claim.expiresAt, "up", () => `bundles[${index}].claims[${position}].expiresAt`),
      ttlSeconds: claim.ttlSeconds,
      ttlFromMs: instantMs(claim.ttlFrom, "up", () => `bundles[${index}].claims[${position}].ttlFrom`),
      payloadJson: payloadOf(claim, index, position),
    })),
  };
}

function payloadOf({ payload, payloadJson }: ClaimMessage, index: number, position: number): string | undefined {
  if (payloadJson === undefined) return payload && valueJson(payload, `bundles[${index}].claims[${position}].payload`);
  const field = `bundles[${index}].claims[${position}].payloadJson`;
  if (payload) throw invalid(`${field}: is set beside payload; give one of the two`);
  // The limits come first, so that text which is too large or too deep is never parsed.
  checkValue(field, payloadJson);
  try {
    parseExactJson(payloadJson, field);
    return payloadJson;
  } catch (error) {
    const { message } = error as Error;
    throw invalid(error instanceof SyntaxError ? `${field}: is not JSON (${message})` : message);
  }
}

export async function toArmResponse(
  report: ArmAnswer,
  request: ArmRequest,
): Promise<MessageInitShape<typeof ArmResponseSchema>> {
  const budget = new ByteBudget();
  // The skipped claims come first: they are the ones that need a look.
  const skipped = budget.fit(report.skipped, skippedBytes);
  return {
    armed: request.omitArmed
      ? []
      : await mapInSlices(budget.fit(report.armed, DEADLINE_LISTING.bytesOf), toPendingDeadline),
    armedCount: report.armed.length,
    unchangedCount: report.unchangedCount,
    skippedCount: report.skipped.length,
    skipped: skipped.map((claim) => ({ ...claim, reason: SKIP_REASONS[claim.reason] })),
    outcomes: request.reportOutcomes ? report.outcomes.map((outcome) => OUTCOMES[outcome]) : [],
    movedCount: sum(report.movedCounts),
    removedCount: sum(report.removedCounts),
    movedCounts: request.reportOutcomes ? report.movedCounts : [],
    removedCounts: request.reportOutcomes ? report.removedCounts : [],
    withdrawnCount: sum(report.withdrawnCounts),
    withdrawnCounts: request.reportOutcomes ? report.withdrawnCounts : [],
  };
}

function sum(counts: readonly number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}

function skippedBytes({ source, claimId, message }: SkippedClaim): number {
  return ENTRY_OVERHEAD_BYTES + textBytes(source, claimId, message);
}

function isDeadlineCursor(text: string): boolean {
  try {
    const key = deadlineKeyAt(text);
    const hasTexts = key.source.isWellFormed() && key.claimId.isWellFormed();
    return hasTexts && Number.isInteger(key.fireAtMs) && key.fireAtMs >= 0 && key.fireAtMs <= MAX_INSTANT_MS;
  } catch {
    return false;
  }
}
