// Reads the claims of a TrustBundle, and finds when each expires.
//
// A claim's own `expiresAt` comes first. Otherwise a span counts from the claim's latest verification among the
// bundle's events: its own `ttlSeconds`, or else the duration of its policy. A claim that cannot be read, or that never
// expires, comes back with a `skip` that says why, so that one bad claim does not cost the others their deadlines.

import { parseInstant } from "../schedule/instant.js";
import { ScheduleError } from "../schedule/schedule-error.js";
import { type Claim, deadlineOf, invalidClaim, noDeadline, type Skip, withinYears } from "./bundle.js";
import {
  checkClaimCount,
  isAbsent,
  isObject,
  type JsonObject,
  optionalList,
  requiredList,
  show,
} from "./json-fields.js";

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

/** What the events say of a claim. An unreadable `verifiedAtMs` matters only to a span that starts there. */
type Verification = { verifiedAtMs: number | Skip } | Skip;

interface LatestEvent {
  event: JsonObject;
  index: number;
  createdAtMs: number;
}

/** For each claim id that has events, the verdict of the latest one. On a tie the first counts. */
function verificationsByClaimId(events: readonly unknown[]): Map<string, Verification> {
  const verifications = new Map<string, Verification>();
  const latestByClaimId = new Map<string, LatestEvent>();
  for (const [index, event] of events.entries()) {
    if (!isObject(event) || typeof event.claimId !== "string" || verifications.has(event.claimId)) continue;
    const createdAtMs = readDate(event.createdAt, `events[${index}].createdAt`, "down");
    if (typeof createdAtMs !== "number") {
      // This event might be the latest, so none of the claim's events can be trusted to be.
      verifications.set(event.claimId, createdAtMs);
      latestByClaimId.delete(event.claimId);
    } else if (createdAtMs > (latestByClaimId.get(event.claimId)?.createdAtMs ?? -Infinity)) {
      latestByClaimId.set(event.claimId, { event, index, createdAtMs });
    }
  }
  for (const [claimId, latest] of latestByClaimId) verifications.set(claimId, verdictOf(latest));
  return verifications;
}

function verdictOf({ event, index }: LatestEvent): Verification {
  if (event.type === "invalidation") return noDeadline("the claim's latest event is an invalidation");
  if (event.status !== "verified") {
    return noDeadline(`the status of the claim's latest event is ${show(event.status)}, not "verified"`);
  }
  const field = isAbsent(event.verifiedAt) ? "createdAt" : "verifiedAt";
  return { verifiedAtMs: readDate(event[field], `events[${index}].${field}`, "up") };
}

const MICROSECONDS_PER_DAY = 86_400_000_000;

/** A bundle's verification policies, indexed for its claims. */
class Policies {
  readonly #byId = new Map<unknown, JsonObject>();
  readonly #byClaimType = new Map<unknown, JsonObject>();

  constructor(policies: readonly unknown[]) {
    // Backwards, so that the first of several with one key is the one that stays.
    for (const policy of policies.toReversed()) {
      if (!isObject(policy)) continue;
      if (typeof policy.id === "string") this.#byId.set(policy.id, policy);
      if (typeof policy.claimType === "string") this.#byClaimType.set(policy.claimType, policy);
    }
  }

  /** How long the claim's policy lets a verification last, if it limits that by a duration. */
  validityMsOf(claim: JsonObject): number | Skip | undefined {
    const policy = this.#byId.get(claim.verificationPolicyId) ?? this.#byClaimType.get(claim.claimType);
    const rule = policy?.validityRule;
    if (!isObject(rule) || rule.kind !== "duration") return undefined;
    const days = rule.durationDays ?? undefined;
    if (days === undefined) return undefined;
    if (typeof days !== "number" || days < 0) {
      return invalidClaim(`durationDays of policy ${show(policy?.id)} is ${show(days)}: give a number, 0 or more`);
    }
    // Whole microseconds first, or the binary noise in 1.1 days would round up to a millisecond more.
    return Math.ceil(Math.round(days * MICROSECONDS_PER_DAY) / 1000);
  }
}

/** A document's date in epoch milliseconds, or the reason to skip the claim that depends on it. */
function readDate(value: unknown, field: string, rounding: "up" | "down"): number | Skip {
  if (typeof value !== "string") {
    return invalidClaim(`${field} is ${show(value)}: give a date and time such as "2030-01-31T09:00:00Z"`);
  }
  try {
    return parseInstant(value, field, rounding);
  } catch (error) {
    if (error instanceof ScheduleError) return invalidClaim(error.message);
    throw error;
  }
}
