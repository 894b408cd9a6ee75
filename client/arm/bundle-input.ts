import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Bundle, Claim } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { checkKeys, deadlineMs, invalid, text } from "../arguments.js";

/** Something that can expire. An instant is a Date, RFC 3339 text with a zone, or epoch milliseconds. */
export interface ClaimInput {
  /** Unique within its source. */
  id: string;
  /** The deadline. Wins over `ttlSeconds`; with neither, the claim's pending deadline is removed. */
  expiresAt?: Date | string | number;
  /** The deadline, in whole seconds after `ttlFrom`. */
  ttlSeconds?: number;
  /** Default: the time of arming. */
  ttlFrom?: Date | string | number;
}

/** The claims of one source. */
export interface BundleInput {
  source: string;
  /** Default: the text after the last `:` of a source that starts with `flow-run:`, else the source. */
  runId?: string;
  /** Also remove the source's deadlines whose claims are not listed. Default: false. */
  replace?: boolean;
  claims: readonly ClaimInput[];
}

const BUNDLE_KEYS = ["source", "runId", "replace", "claims"];
const CLAIM_KEYS = ["id", "expiresAt", "ttlSeconds", "ttlFrom"];

/**
 * Refuses an unknown key, since a claim whose time is misspelled would remove its deadline, and whatever cannot be
 * encoded, which would fail the calls that this one is merged with. The messages are literals, since `create` would
 * be most of the cost of a claim.
 */
export function toBundle(input: BundleInput): Bundle {
  checkKeys(input, "bundle", BUNDLE_KEYS);
  const { source, runId, replace, claims } = input;
  if (!Array.isArray(claims)) throw invalid("claims", claims, "pass an array of claims");
  if (typeof (replace ?? false) !== "boolean") throw invalid("replace", replace, "use true or false");
  return {
    $typeName: "tocsin.v1.Bundle",
    source: text(source, "source"),
    runId: text(runId ?? "", "runId"),
    replace: replace ?? false,
    withdraw: false,
    claims: Array.from(claims, toClaim),
  };
}

function toClaim(input: ClaimInput, index: number): Claim {
  const field = `claims[${index}]`;
  checkKeys(input, field, CLAIM_KEYS);
  const id = text(input.id, `${field}.id`);
  const { expiresAt, ttlSeconds, ttlFrom } = input;
  if (ttlSeconds != null && (ttlSeconds | 0) !== ttlSeconds) {
    throw invalid(`${field}.ttlSeconds`, ttlSeconds, "use a whole number up to 2147483647, or expiresAt");
  }
  return {
    $typeName: "tocsin.v1.Claim",
    id,
    expiresAt: expiresAt == null ? undefined : toTimestamp(deadlineMs(expiresAt, `${field}.expiresAt`)),
    ttlSeconds: ttlSeconds ?? undefined,
    ttlFrom: ttlFrom == null ? undefined : toTimestamp(deadlineMs(ttlFrom, `${field}.ttlFrom`)),
  };
}

function toTimestamp(ms: number): Timestamp {
  return { $typeName: "google.protobuf.Timestamp", seconds: BigInt(Math.floor(ms / 1000)), nanos: (ms % 1000) * 1e6 };
}
