import type { DeadlineOrigin, FireRecord } from "../records.js";
import type { FireSelection } from "../store.js";
import { isDeadline, selectionsFor, type Wanted } from "./arm.js";

// Which untouched fires the bundles of one request withdraw.
//
// A bundle says when each claim that it lists expires, and with `replace` that no other does. With `withdraw`, a fire
// that says otherwise is out of date. That depends on the bundle alone and not on what was pending, since a claim that
// has fired has nothing pending. So a request that is repeated, or that goes on in a later slice, picks the same fires.

/** The time that a bundle gives a claim. "none" outdates all its fires, and "invalid" none. */
type Listed = number | "none" | "invalid";

/** What the withdrawing bundles of one source say. A bundle is known by its position in the request. */
interface SourceListings {
  readonly claims: Map<string, Map<number, Listed>>;
  readonly replacing: number[];
}

export class Withdrawals {
  /** The fires that may be withdrawn. */
  readonly selections: FireSelection[];
  readonly #sources = new Map<string, SourceListings>();

  constructor(wanted: readonly Wanted[]) {
    this.selections = selectionsFor(wanted.map(({ bundle }) => bundle).filter(({ withdraw }) => withdraw));
    for (const [position, { bundle, claims }] of wanted.entries()) {
      if (!bundle.withdraw) continue;
      const listings: SourceListings = this.#sources.get(bundle.source) ?? { claims: new Map(), replacing: [] };
      this.#sources.set(bundle.source, listings);
      if (bundle.replace) listings.replacing.push(position);
      for (const claim of claims) {
        const byBundle = listings.claims.get(claim.claimId) ?? new Map<number, Listed>();
        listings.claims.set(claim.claimId, byBundle);
        if (isDeadline(claim)) byBundle.set(position, claim.fireAtMs);
        else if (claim.reason === "no-deadline") byBundle.set(position, "none");
        else if (!byBundle.has(position)) byBundle.set(position, "invalid");
      }
    }
  }

  /** The position of the first bundle that withdraws a deadline's fire, if any does. */
  bundleFor(fire: FireRecord): number | undefined {
    const { source, claimId } = fire.deadline as DeadlineOrigin;
    const listings = this.#sources.get(source);
    const byBundle = listings?.claims.get(claimId);
    const leavesOut = listings?.replacing.find((position) => !byBundle?.has(position));
    for (const [position, listed] of byBundle ?? []) {
      if (listed !== "invalid" && listed !== fire.scheduledAtMs) return Math.min(position, leavesOut ?? position);
    }
    return leavesOut;
  }
}
