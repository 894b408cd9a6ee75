import { setImmediate } from "node:timers/promises";
import type { Bundle, Claim } from "../../../core/bundle/index.js";

// Arming is measured in weight. An ordinary claim weighs 1, and one with long texts as much as several.

/** So one transaction arms about 1 MiB at most. */
const CHARACTERS_PER_WEIGHT = 512;
/** A few milliseconds of checking or indexing. */
const WEIGHT_PER_TURN = 2000;

export function weightOfClaim({ source, runId = "" }: Bundle, { id, payloadJson = "" }: Claim): number {
  return Math.max(1, (source.length + runId.length + id.length + payloadJson.length) / CHARACTERS_PER_WEIGHT);
}

export function weightOf(bundles: readonly Bundle[]): number {
  let weight = 0;
  for (const bundle of bundles) {
    if (bundle.claims.length === 0) weight++;
    for (const claim of bundle.claims) weight += weightOfClaim(bundle, claim);
  }
  return Math.ceil(weight);
}

/** A computation that yields the weight of each thing that it has done. */
export type WeighedSteps = Iterable<number>;

export function runAtOnce(steps: WeighedSteps): void {
  for (const _ of steps);
}

/**
 * Gives the event loop a turn now and then. Unlike `inSlices` it shares no queue with other computations, since later
 * Arms wait for this work, and it counts weight instead of time, so a simulation replays the same way.
 */
export class Pacer {
  #weight = 0;

  pass(weight: number): Promise<void> | undefined {
    this.#weight += weight;
    if (this.#weight < WEIGHT_PER_TURN) return undefined;
    this.#weight = 0;
    return setImmediate();
  }

  async run(steps: WeighedSteps): Promise<void> {
    for (const weight of steps) {
      const turn = this.pass(weight);
      if (turn) await turn;
    }
  }
}
