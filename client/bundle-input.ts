import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type Bundle, BundleSchema, type Claim, ClaimSchema } from "../gen/tocsin/v1/scheduler_service_pb.js";
import { deadlineMs, invalid, text } from "./arguments.js";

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

/** Refuses whatever cannot be encoded, which would otherwise fail the calls that this one is merged with. */
export function toBundle({ source, runId, replace, claims }: BundleInput): Bundle {
  if (!Array.isArray(claims)) throw invalid("claims", claims, "pass an array of claims");
  const bundle = create(BundleSchema);
  bundle.source = text(source, "source");
  bundle.runId = text(runId ?? "", "runId");
  if (typeof (replace ?? false) !== "boolean") throw invalid("replace", replace, "use true or false");
  bundle.replace = replace ?? false;
  bundle.claims = Array.from(claims, toClaim);
  return bundle;
}

function toClaim(input: ClaimInput, index: number): Claim {
  const field = `claims[${index}]`;
  const claim = create(ClaimSchema);
  claim.id = text(input?.id, `${field}.id`);
  const { expiresAt, ttlSeconds, ttlFrom } = input;
  if (expiresAt != null) claim.expiresAt = timestampFromMs(deadlineMs(expiresAt, `${field}.expiresAt`));
  if (ttlFrom != null) claim.ttlFrom = timestampFromMs(deadlineMs(ttlFrom, `${field}.ttlFrom`));
  if (ttlSeconds != null) {
    if ((ttlSeconds | 0) !== ttlSeconds) {
      throw invalid(`${field}.ttlSeconds`, ttlSeconds, "use a whole number up to 2147483647, or expiresAt");
    }
    claim.ttlSeconds = ttlSeconds;
  }
  return claim;
}
