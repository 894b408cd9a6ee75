import type { Bundle } from "../../../core/bundle/index.js";
import { MarkSet, pin } from "../marks.js";
import type { DeadlineKey, DeadlineRecord, FireRecord } from "../records.js";
import { FIRES_PER_TRANSACTION } from "../revise-fires.js";
import { type ArmContext, type ArmReport, arm, isDeadline, type Wanted } from "../rules/arm.js";
import { skip } from "../rules/delivery.js";
import type { Changes, FireSelection, Transaction } from "../store.js";
import type { TopicLimit } from "../topic-limit.js";

/** An Arm that has been checked, or a Cancel as the Arm of claims that have no time. */
export interface ArmCall {
  readonly bundles: readonly Bundle[];
  readonly context: ArmContext;
  readonly limit: TopicLimit | undefined;
  /** A Cancel passes over the deadlines of topics beyond its limit, where an Arm is refused. */
  readonly isCancel: boolean;
}

export interface ArmAnswer extends ArmReport {
  /** For each bundle, how many fires its `withdraw` skipped. */
  readonly withdrawnCounts: number[];
}

/** Reads which of the wanted deadlines have fired, and applies the rule to `pending`, which the transaction holds. */
export async function applyArm(
  transaction: Transaction,
  changes: Changes,
  wanted: readonly Wanted[],
  pending: readonly DeadlineRecord[],
  context: ArmContext,
): Promise<ArmReport> {
  const keys: DeadlineKey[] = [];
  for (const { claims } of wanted) for (const claim of claims) if (isDeadline(claim)) keys.push(claim);
  const haveFired = await transaction.haveFired(keys);
  const fired = new Set(keys.filter((_, index) => haveFired[index]));
  if (context.watchId !== undefined) await reconcilePins(transaction, changes, keys, fired);
  return arm(wanted, pending, fired, context, changes.deadlines);
}

/** Counts pinned deadlines as fired, and pins those that fired before a watch knew them. */
async function reconcilePins(
  transaction: Transaction,
  changes: Changes,
  keys: readonly DeadlineKey[],
  fired: Set<DeadlineKey>,
): Promise<void> {
  const pins = new MarkSet(await transaction.lockMarks(new MarkSet(keys.map(pin)).values()));
  for (const key of keys) {
    const mark = pin(key);
    if (pins.get(mark)) {
      fired.add(key);
    } else if (fired.has(key)) {
      pins.add(mark);
      changes.marks.push({ after: mark });
    }
  }
}

/** What one write has withdrawn, and where to look for more. */
export interface Withdrawn {
  /** For each fire that it skipped, the position of the bundle that outdates it. */
  readonly positions: readonly number[];
  readonly rest: readonly FireSelection[];
}

/**
 * `judge` gives each fire the bundle that withdraws it, if any. Call this after the deadlines have been locked, so that
 * one which a tick is taking is either removed or found as a fire.
 */
export async function withdrawSlice(
  transaction: Transaction,
  changes: Changes,
  selections: readonly FireSelection[],
  judge: (fires: readonly FireRecord[]) => (number | undefined)[],
  nowMs: number,
): Promise<Withdrawn> {
  if (selections.length === 0) return { positions: [], rest: [] };
  const { records, rest } = await transaction.lockUntouchedFires(selections, FIRES_PER_TRANSACTION);
  const positions = judge(records);
  for (const [index, before] of records.entries()) {
    if (positions[index] !== undefined) changes.fires.push({ before, after: skip(before, "withdrawn", nowMs) });
  }
  return { positions: positions.filter((position) => position !== undefined), rest };
}

export function countWithdrawn(counts: number[], positions: readonly number[]): void {
  for (const position of positions) counts[position] = (counts[position] as number) + 1;
}
