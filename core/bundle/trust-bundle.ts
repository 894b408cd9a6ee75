import { type Claim, deadlineOf, invalidClaim, noDeadline, type Skip, withinYears } from "./bundle.js";
import { readDate } from "./dates.js";
import { checkClaimCount } from "./document-error.js";
import { type Verification, verificationsByClaimId } from "./events.js";
import { isAbsent, isObject, type JsonObject, optionalList, requiredList, show } from "./json-fields.js";
import { Policies } from "./policies.js";

const UNVERIFIED = noDeadline("no event has verified the claim");
const TIMELESS = noDeadline("the claim has no expiresAt, no ttlSeconds and no policy with a duration");
const TIMELESS_UNVERIFIED = noDeadline(
  "the claim has no expiresAt, no ttlSeconds and no event for a policy to count from",
);

/** Reads a TrustBundle's claims. With `needsEvent`, as in Flow, a claim that has no event never expires. */
export function readClaims(bundle: JsonObject, { needsEvent }: { needsEvent: boolean }): Claim[] {
  const claims = requiredList(bundle.claims, "claims");
  checkClaimCount(claims.length);
  const verifications = verificationsByClaimId(optionalList(bundle.events, "events"));
  const policies = new Policies(optionalList(bundle.policies, "policies"));
  return claims.map((claim, index) => {
    if (!isObject(claim)) return { id: "", skip: invalidClaim(`claims[${index}] is ${show(claim)}: give an object`) };
    const { id } = claim;
    if (typeof id !== "string" || id === "") {
      return { id: "", skip: invalidClaim(`claims[${index}].id is ${show(id)}: give a string that is not empty`) };
    }
    const verification = verifications.get(id) ?? (needsEvent ? UNVERIFIED : undefined);
    const read = readClaim(id, claim, verification, policies);
    if ("reason" in read) return { id, skip: read };
    const deadline = deadlineOf(read, 0);
    return typeof deadline === "number" ? read : { id, skip: deadline };
  });
}

function readClaim(
  id: string,
  claim: JsonObject,
  verification: Verification | undefined,
  policies: Policies,
): Claim | Skip {
  if (verification !== undefined && "reason" in verification) return verification;
  const ttlSeconds = claim.ttlSeconds ?? undefined;
  if (ttlSeconds !== undefined && typeof ttlSeconds !== "number") {
    return invalidClaim(`ttlSeconds is ${show(ttlSeconds)}: give a whole number of seconds, without quotes`);
  }
  if (!isAbsent(claim.expiresAt)) {
    const expiresAtMs = readDate(claim.expiresAt, "expiresAt", "up");
    return typeof expiresAtMs === "number" ? { id, expiresAtMs, ttlSeconds } : expiresAtMs;
  }
  if (verification === undefined) return ttlSeconds === undefined ? TIMELESS_UNVERIFIED : { id, ttlSeconds };

  const { verifiedAtMs } = verification;
  if (ttlSeconds !== undefined) {
    return typeof verifiedAtMs === "number" ? { id, ttlSeconds, ttlFromMs: verifiedAtMs } : verifiedAtMs;
  }
  const validityMs = policies.validityMsOf(claim) ?? TIMELESS;
  if (typeof validityMs !== "number") return validityMs;
  if (typeof verifiedAtMs !== "number") return verifiedAtMs;
  const expiresAtMs = withinYears(verifiedAtMs + validityMs, "the end of the policy's durationDays");
  return typeof expiresAtMs === "number" ? { id, expiresAtMs } : expiresAtMs;
}
