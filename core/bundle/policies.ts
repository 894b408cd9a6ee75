import { invalidClaim, type Skip } from "./bundle.js";
import { isObject, type JsonObject, show } from "./json-fields.js";

const MICROSECONDS_PER_DAY = 86_400_000_000;

/** A bundle's verification policies, indexed for its claims. */
export class Policies {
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
