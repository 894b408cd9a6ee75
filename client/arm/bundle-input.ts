import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Bundle, Claim } from "../../gen/tocsin/v1/scheduler_service_pb.js";
import { checkKeys, deadlineMs, invalid, text } from "../arguments.js";
import { payloadJson } from "../json-value.js";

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
  /** Handed to its fire, as `JSON.stringify` writes it. A whole number beyond 2^53 is refused. */
  payload?: unknown;
}

/** The claims of one source. */
export interface BundleInput {
  source: string;
  /** Default: the text after the last `:` of a source that starts with `flow-run:`, else the source. */
  runId?: string;
  /** Also remove the source's deadlines whose claims are not listed. Default: false. */
  replace?: boolean;
  /** Also skip the undelivered fires of claims that this bundle gives another time, or none. Default: false. */
  withdraw?: boolean;
  claims: readonly ClaimInput[];
}

/** A bundle as it is sent, and about how much of a request it fills. */
export interface SizedBundle {
  bundle: Bundle;
  bytes: number;
}

const CLAIM_OVERHEAD_BYTES = 40;
const BUNDLE_KEYS = ["source", "runId", "replace", "withdraw", "claims"];
const CLAIM_KEYS = ["id", "expiresAt", "ttlSeconds", "ttlFrom", "payload"];

/**
 * Refuses an unknown key, since a claim whose time is misspelled would remove its deadline, and whatever cannot be
 * encoded, which would fail the calls that this one is merged with. The messages are literals, since `create` would
 * be most of the cost of a claim.
 */
export function toBundle(input: BundleInput): SizedBundle {
  checkKeys(input, "bundle", BUNDLE_KEYS);
  const { source, runId, replace, withdraw, claims } = input;
  if (!Array.isArray(claims)) throw invalid("claims", claims, "pass an array of claims");
  let bytes = 0;
  const bundle: Bundle = {
    $typeName: "tocsin.v1.Bundle",
    source: text(source, "source"),
    runId: text(runId ?? "", "runId"),
    replace: isOn(replace, "replace"),
    withdraw: isOn(withdraw, "withdraw"),
    topic: "",
    claims: Array.from(claims, (claimInput: ClaimInput, index) => {
      const claim = toClaim(claimInput, index);
      bytes += claim.id.length + (claim.payloadJson?.length ?? 0) + CLAIM_OVERHEAD_BYTES;
      return claim;
    }),
  };
  return { bundle, bytes: bytes + bundle.source.length + bundle.runId.length };
}

export function isOn(value: boolean | undefined, field: string): boolean {
  if (typeof (value ?? false) !== "boolean") throw invalid(field, value, "use true or false");
  return value ?? false;
}

function readPayload(payload: unknown, index: number): string {
  try {
    return payloadJson(payload);
  } catch (error) {
    throw new ConnectError(
      `claims[${index}].payload cannot be kept: ${(error as Error).message}`,
      Code.InvalidArgument,
    );
  }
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
    payloadJson: input.payload === undefined ? undefined : readPayload(input.payload, index),
  };
}

function toTimestamp(ms: number): Timestamp {
  return { $typeName: "google.protobuf.Timestamp", seconds: BigInt(Math.floor(ms / 1000)), nanos: (ms % 1000) * 1e6 };
}
