import { TocsinError } from "../../../core/errors.js";
import type { DeadlineRecord } from "../records.js";
import type { ArmReport, ClaimOutcome, SkippedClaim } from "../rules/arm.js";
import { type ArmAnswer, countWithdrawn } from "./apply.js";
import type { ArmPlan } from "./arm-plan.js";

/** What one transaction has done of a large Arm. It is plain JSON, since it may have to pass through the store. */
export interface Tally {
  readonly applied?: { readonly positions: number[]; readonly listings: number[]; readonly report: ArmReport };
  /** As `Withdrawn.positions`. */
  readonly withdrawn?: readonly number[];
  /** Why the Arm ended before its switch. */
  readonly refusal?: string;
}

/** Adds tallies up, in any order, to the answer that one transaction would have given. */
export class Tallies {
  readonly #outcomes: ClaimOutcome[];
  /** By listing. */
  readonly #details: (DeadlineRecord | SkippedClaim | undefined)[];
  readonly #counts: Pick<ArmAnswer, "movedCounts" | "removedCounts" | "withdrawnCounts">;
  #missing: number;
  #refusal: Tally["refusal"];

  constructor({ size, call }: ArmPlan) {
    const zeros = (): number[] => new Array(call.bundles.length).fill(0);
    this.#outcomes = new Array(size);
    this.#details = new Array(size);
    this.#counts = { movedCounts: zeros(), removedCounts: zeros(), withdrawnCounts: zeros() };
    this.#missing = size;
  }

  add({ applied, withdrawn = [], refusal }: Tally): void {
    const { movedCounts, removedCounts, withdrawnCounts } = this.#counts;
    this.#refusal ??= refusal;
    countWithdrawn(withdrawnCounts, withdrawn);
    if (!applied) return;
    const { positions, listings, report } = applied;
    for (const [index, position] of positions.entries()) {
      movedCounts[position] = (movedCounts[position] as number) + (report.movedCounts[index] as number);
      removedCounts[position] = (removedCounts[position] as number) + (report.removedCounts[index] as number);
    }
    const [armed, skipped] = [report.armed.values(), report.skipped.values()];
    for (const [index, listing] of listings.entries()) {
      const outcome = report.outcomes[index] as ClaimOutcome;
      this.#outcomes[listing] = outcome;
      if (outcome === "armed") this.#details[listing] = armed.next().value;
      if (outcome === "skipped") this.#details[listing] = skipped.next().value;
    }
    this.#missing -= listings.length;
  }

  /** Throws the refusal, if there was one. */
  answer(): ArmAnswer {
    if (this.#refusal) throw new TocsinError("permission_denied", this.#refusal);
    if (this.#missing !== 0) throw new TocsinError("unavailable", "the Arm's outcome is not known; send it again");
    const outcomes = this.#outcomes;
    const detailsOf = (outcome: ClaimOutcome) => this.#details.filter((_, listing) => outcomes[listing] === outcome);
    return {
      armed: detailsOf("armed") as DeadlineRecord[],
      skipped: detailsOf("skipped") as SkippedClaim[],
      unchangedCount: outcomes.filter((outcome) => outcome === "unchanged").length,
      outcomes,
      ...this.#counts,
    };
  }
}
