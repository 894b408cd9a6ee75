import { crc32 } from "node:zlib";
import { type Bundle, type Claim, deadlineOf } from "../../../core/bundle/index.js";
import { LARGE_ARM, largeArmIdIn, largeArmKey } from "../marks.js";
import type { ClaimKey, Mark } from "../records.js";
import type { ArmContext } from "../rules/arm.js";
import type { Transaction } from "../store.js";
import { TopicLimit } from "../topic-limit.js";
import type { ArmCall } from "./apply.js";
import type { ArmPlan } from "./arm-plan.js";
import { Pacer, weightOfClaim } from "./weight.js";

// How a large Arm is stored. These values are part of the stored format.

/** The marks of a large Arm expire after this, unless it is in progress. */
export const STAGED_FOR_MS = 2 * 3_600_000;
/** Every tick reads the progress, so it names no more sources than this. */
const MAX_NAMED_SOURCES = 256;

/** An Arm goes through these in order. The switch is the commit that takes it past `check`. */
export const PHASES = ["check", "sweep", "apply", "withdraw"] as const;

/** How far the store's latest large Arm has got. */
export interface Progress {
  readonly id: string;
  /** Absent: it has ended. */
  readonly phase?: (typeof PHASES)[number] | undefined;
  /** The next listing to check or apply, or the next source to sweep or withdraw from. */
  readonly next: number;
  /** The last deadline that the sweep has seen of the sources from `next` to `end`. */
  readonly swept?: (ClaimKey & { readonly end: number }) | undefined;
  /** The time of the switch. */
  readonly nowMs: number;
  readonly partCount: number;
  readonly tallyCount: number;
  /** Whether a tick has applied it to some listed claims ahead of their slice. */
  readonly hasEarly: boolean;
  /** Checksums of its sources, unless they are many. They spare other replicas from reading the parts. */
  readonly sources?: readonly number[] | undefined;
}

export function progressIn(mark: Mark | undefined): Progress | undefined {
  return mark && JSON.parse(mark.value);
}

/** It stays after the end, so that a reader can tell that an Arm has come and gone. */
export function progressMark(progress: Progress): Mark {
  return {
    ...LARGE_ARM,
    value: JSON.stringify(progress.phase ? progress : { id: progress.id }),
    expiresAtMs: undefined,
  };
}

export function checksumsOf({ sources }: ArmPlan): number[] | undefined {
  return sources.size > MAX_NAMED_SOURCES ? undefined : Array.from(sources.keys(), (source) => crc32(source));
}

/** False only if the Arm has none of these sources. */
export function mayHaveAny(progress: Progress, sources: readonly string[]): boolean {
  const checksums = progress.sources && new Set(progress.sources);
  return !checksums || sources.some((source) => checksums.has(crc32(source)));
}

/** Those of the expired marks that the Arm in progress still needs, each with its renewal. */
export async function renewStaged(
  transaction: Transaction,
  expired: readonly Mark[],
  nowMs: number,
): Promise<Map<Mark, Mark>> {
  if (!expired.some(largeArmIdIn)) return new Map();
  const progress = progressIn((await transaction.readMarks([LARGE_ARM]))[0]);
  const needed = expired.filter((mark) => progress?.phase && largeArmIdIn(mark) === progress.id);
  return new Map(needed.map((mark) => [mark, { ...mark, expiresAtMs: nowMs + STAGED_FOR_MS }]));
}

interface Head {
  readonly context: ArmContext;
  readonly patterns: readonly string[] | undefined;
  readonly isCancel: boolean;
}

/** A bundle, or as many of its claims as fit into the part, and its position. */
type Piece = [position: number, bundle: Bundle & { claims: Claim[] }];

/** The values of an Arm's parts. The first has all but the bundles. */
export function* partsOf({ bundles, context, limit, isCancel }: ArmCall, maxWeight: number, nowMs: number) {
  yield JSON.stringify({ context, patterns: limit?.patterns, isCancel } satisfies Head);
  let pieces: Piece[] = [];
  let weight = 0;
  for (const [position, bundle] of bundles.entries()) {
    let at = 0;
    do {
      const claims: Claim[] = [];
      pieces.push([position, { ...bundle, claims }]);
      for (; at < bundle.claims.length && weight < maxWeight; at++) {
        const claim = bundle.claims[at] as Claim;
        const fireAtMs = deadlineOf(claim, nowMs);
        // JSON has no way to write some of the numbers that make a claim invalid.
        claims.push(
          typeof fireAtMs === "number" || fireAtMs.reason !== "invalid" ? claim : { id: claim.id, skip: fireAtMs },
        );
        weight += weightOfClaim(bundle, claim);
      }
      if (++weight < maxWeight) continue;
      yield JSON.stringify(pieces);
      [pieces, weight] = [[], 0];
    } while (at < bundle.claims.length);
  }
  if (pieces.length > 0) yield JSON.stringify(pieces);
}

/** Absent if a part is missing: the Arm has ended since, or the store has set a damaged part aside. */
export async function readCall(
  reader: Pick<Transaction, "readMarks">,
  { id, partCount }: Progress,
): Promise<ArmCall | undefined> {
  const pacer = new Pacer();
  const bundles: Piece[1][] = [];
  let head: Head | undefined;
  for (let number = 0; number < partCount; number++) {
    const [part] = await reader.readMarks([largeArmKey(id, "part", number)]);
    if (!part) return undefined;
    if (number === 0) head = JSON.parse(part.value);
    for (const [position, piece] of number === 0 ? [] : (JSON.parse(part.value) as Piece[])) {
      if (bundles[position]) bundles[position].claims.push(...piece.claims);
      else bundles[position] = piece;
      await pacer.pass(piece.claims.reduce((weight, claim) => weight + weightOfClaim(piece, claim), 1));
    }
  }
  const { context, patterns, isCancel } = head as Head;
  return { bundles, context, limit: patterns && new TopicLimit(patterns), isCancel };
}
