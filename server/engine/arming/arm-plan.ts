import { type Bundle, type Claim, deadlineOf } from "../../../core/bundle/index.js";
import type { ClaimKey } from "../records.js";
import { type Wanted, wantedBy } from "../rules/arm.js";
import type { ArmCall } from "./apply.js";
import { Pacer, type WeighedSteps, weightOfClaim } from "./weight.js";

const NONE = -1;

/** Bundles that do to some claims exactly what the whole Arm does to them. */
export interface Slice {
  readonly wanted: Wanted[];
  /** Where each of its bundles stands in the Arm. */
  readonly positions: number[];
  /** Its listings, in order. */
  readonly listings: number[];
}

/**
 * A large Arm, indexed so that it can be cut into slices.
 *
 * What an Arm does to a claim depends only on the bundles that list it, and on the first bundle with `replace` that
 * leaves it out, from the start or after each of those. So the ordinary rule, given these bundles with the other claims
 * taken out, has the same result for it. A listing is a claim's place among all that the bundles list, and a claim is
 * known by its first listing.
 */
export class ArmPlan {
  readonly call: ArmCall;
  /** The sources of the bundles with `replace`, and of those with `withdraw`. */
  readonly replaced: string[] = [];
  readonly withdrawn: string[] = [];
  /** The position of each source's first bundle. */
  readonly #sources = new Map<string, number>();
  readonly #firstListings = new Map<string, number>();
  // By listing.
  readonly #claims: Claim[];
  readonly #positions: Int32Array;
  readonly #nextListings: Int32Array;
  readonly #isRepeat: Uint8Array;
  // By position: the source's first bundle after this one with `replace`, and with both `replace` and `withdraw`.
  readonly #nextReplacing: Int32Array;
  readonly #nextWithdrawing: Int32Array;

  static async of(call: ArmCall): Promise<ArmPlan> {
    const plan = new ArmPlan(call);
    await new Pacer().run(plan.#index());
    return plan;
  }

  private constructor(call: ArmCall) {
    const size = call.bundles.reduce((count, { claims }) => count + claims.length, 0);
    this.call = call;
    this.#claims = new Array(size);
    this.#positions = new Int32Array(size);
    this.#nextListings = new Int32Array(size);
    this.#isRepeat = new Uint8Array(size);
    this.#nextReplacing = new Int32Array(call.bundles.length);
    this.#nextWithdrawing = new Int32Array(call.bundles.length);
  }

  /** How many listings it has. */
  get size(): number {
    return this.#claims.length;
  }

  get sources(): ReadonlyMap<string, unknown> {
    return this.#sources;
  }

  /** Absent for a claim that no bundle lists. */
  firstListingOf({ source, claimId }: ClaimKey): number | undefined {
    return this.#firstListings.get(`${this.#sources.get(source)}:${claimId}`);
  }

  /** When the Arm has a claim expire in the end, if it does. */
  lastDeadlineOf(key: ClaimKey, nowMs: number): number | undefined {
    const last = this.#listingsOf(this.firstListingOf(key) ?? NONE)
      .map((listing) => deadlineOf(this.#claims[listing] as Claim, nowMs))
      .findLast((fireAtMs) => typeof fireAtMs === "number" || fireAtMs.reason !== "invalid");
    return typeof last === "number" ? last : undefined;
  }

  /** The claims that are first listed from `start` on, up to a weight, and where the next such run starts. */
  claimsFrom(start: number, maxWeight: number): { keys: ClaimKey[]; end: number } {
    const keys: ClaimKey[] = [];
    let end = start;
    for (let weight = 0; end < this.size && weight < maxWeight; end++) {
      if (this.#isRepeat[end]) continue;
      keys.push({ source: this.#bundleOf(end).source, claimId: (this.#claims[end] as Claim).id });
      for (const at of this.#listingsOf(end)) weight += weightOfClaim(this.#bundleOf(at), this.#claims[at] as Claim);
    }
    return { keys, end };
  }

  /** For claims of its sources, listed or not. */
  sliceFor(keys: readonly ClaimKey[], nowMs: number): Slice {
    const firsts = new Set(keys.flatMap((key) => this.firstListingOf(key) ?? []));
    const listings = [...firsts].flatMap((first) => this.#listingsOf(first)).sort((a, b) => a - b);
    const claimsAt = new Map<number, Claim[]>();
    for (const { source } of keys) claimsAt.set(this.#sources.get(source) as number, []);
    for (const listing of listings) {
      const position = this.#positions[listing] as number;
      const claims = claimsAt.get(position) ?? [];
      claims.push(this.#claims[listing] as Claim);
      claimsAt.set(position, claims);
    }
    for (const position of [...claimsAt.keys()]) {
      for (const next of [this.#nextReplacing[position], this.#nextWithdrawing[position]] as number[]) {
        if (next !== NONE && !claimsAt.has(next)) claimsAt.set(next, []);
      }
    }
    const { bundles, context } = this.call;
    const positions = [...claimsAt.keys()].sort((a, b) => a - b);
    const wanted = positions.map((position) =>
      wantedBy({ ...(bundles[position] as Bundle), claims: claimsAt.get(position) as Claim[] }, context, nowMs),
    );
    return { wanted, positions, listings };
  }

  *#index(): WeighedSteps {
    const { bundles } = this.call;
    const [replaced, withdrawn] = [new Set<string>(), new Set<string>()];
    for (const [position, { source, replace, withdraw }] of bundles.entries()) {
      if (!this.#sources.has(source)) this.#sources.set(source, position);
      if (replace && !replaced.has(source)) this.replaced.push(source);
      if (replace) replaced.add(source);
      if (withdraw && !withdrawn.has(source)) this.withdrawn.push(source);
      if (withdraw) withdrawn.add(source);
      yield 1;
    }
    // Backwards, so that whatever comes next has been seen. These two are by the source's first bundle.
    const replacing = new Int32Array(bundles.length).fill(NONE);
    const withdrawing = new Int32Array(bundles.length).fill(NONE);
    for (let position = bundles.length - 1, listing = this.size; position >= 0; position--) {
      const bundle = bundles[position] as Bundle;
      const first = this.#sources.get(bundle.source) as number;
      this.#nextReplacing[position] = replacing[first] as number;
      this.#nextWithdrawing[position] = withdrawing[first] as number;
      if (bundle.replace) replacing[first] = position;
      if (bundle.replace && bundle.withdraw) withdrawing[first] = position;
      for (const claim of bundle.claims.toReversed()) {
        const key = `${first}:${claim.id}`;
        const next = this.#firstListings.get(key) ?? NONE;
        this.#firstListings.set(key, --listing);
        this.#claims[listing] = claim;
        this.#positions[listing] = position;
        this.#nextListings[listing] = next;
        if (next !== NONE) this.#isRepeat[next] = 1;
        yield weightOfClaim(bundle, claim);
      }
    }
  }

  #bundleOf(listing: number): Bundle {
    return this.call.bundles[this.#positions[listing] as number] as Bundle;
  }

  #listingsOf(first: number): number[] {
    const listings: number[] = [];
    for (let at = first; at !== NONE; at = this.#nextListings[at] as number) listings.push(at);
    return listings;
  }
}
