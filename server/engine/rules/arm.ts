import { type Bundle, deadlineOf, runIdOf, type Skip } from "../../../core/bundle/index.js";
import type { DeadlineKey, DeadlineRecord } from "../records.js";
import type { Change, DeadlineSelection } from "../store.js";

export const DEFAULT_DEADLINE_TOPIC = "deadlines";

export interface ArmContext {
  /** For bundles that name none. Absent: their claims keep the topics of their pending deadlines. */
  readonly topic: string | undefined;
  readonly watchId?: string | undefined;
  readonly traceparent?: string | undefined;
}

export interface SkippedClaim extends Skip {
  readonly source: string;
  readonly claimId: string;
}

export type ClaimOutcome = "armed" | "unchanged" | "moved" | "skipped";

export interface ArmReport {
  readonly armed: DeadlineRecord[];
  readonly skipped: SkippedClaim[];
  readonly unchangedCount: number;
  /** One for each claim, in order. */
  readonly outcomes: ClaimOutcome[];
  /** For each bundle, how many pending deadlines it gave another topic. */
  readonly movedCounts: number[];
  /** For each bundle, how many pending deadlines it removed with none in their place. */
  readonly removedCounts: number[];
}

/** A bundle with each claim read as the deadline that it asks for. */
export interface Wanted {
  readonly bundle: Bundle;
  readonly claims: readonly (DeadlineRecord | SkippedClaim)[];
}

export function isDeadline(claim: DeadlineRecord | SkippedClaim): claim is DeadlineRecord {
  return "kind" in claim;
}

export function wantedBy(bundle: Bundle, context: ArmContext, nowMs: number): Wanted {
  const { watchId, traceparent } = context;
  const topic = bundle.topic ?? context.topic ?? DEFAULT_DEADLINE_TOPIC;
  const { source, fromManifest = false } = bundle;
  const runId = runIdOf(bundle);
  const claims = bundle.claims.map((claim): DeadlineRecord | SkippedClaim => {
    const fireAtMs = deadlineOf(claim, nowMs);
    if (typeof fireAtMs !== "number") return { source, claimId: claim.id, ...fireAtMs };
    const { id: claimId, payloadJson } = claim;
    return {
      kind: "deadline",
      source,
      claimId,
      fireAtMs,
      runId,
      topic,
      fromManifest,
      watchId,
      traceparent,
      payloadJson,
    };
  });
  return { bundle, claims };
}

/** The stored deadlines that arming these bundles can touch. */
export function selectionsFor(bundles: readonly Bundle[]): DeadlineSelection[] {
  const bySource = new Map<string, Set<string> | "all">();
  for (const { source, claims, replace } of bundles) {
    const claimIds = replace ? "all" : (bySource.get(source) ?? new Set<string>());
    bySource.set(source, claimIds);
    if (claimIds !== "all") for (const { id } of claims) if (id !== "") claimIds.add(id);
  }
  return Array.from(bySource, ([source, ids]) => ({ source, claimIds: ids === "all" ? undefined : [...ids] }));
}

/** A source's pending deadlines, by claim id. */
type Pending = Map<string, DeadlineRecord>;

/** Applies the bundles in order, as if each were a request of its own. */
export function arm(
  wanted: readonly Wanted[],
  stored: readonly DeadlineRecord[],
  fired: ReadonlySet<DeadlineKey>,
  context: ArmContext,
  changes: Change<DeadlineRecord>[],
): ArmReport {
  const sources = new Map<string, Pending>();
  for (const { bundle } of wanted) if (!sources.has(bundle.source)) sources.set(bundle.source, new Map());
  for (const deadline of stored) sources.get(deadline.source)?.set(deadline.claimId, deadline);

  const armed: DeadlineRecord[] = [];
  const skipped: SkippedClaim[] = [];
  const outcomes: ClaimOutcome[] = [];
  const movedCounts: number[] = [];
  const removedCounts: number[] = [];
  let unchangedCount = 0;
  for (const { bundle, claims } of wanted) {
    const pending = sources.get(bundle.source) as Pending;
    const namesTopic = (bundle.topic ?? context.topic) !== undefined;
    let moved = 0;
    let removed = bundle.replace ? removeUnlisted(pending, bundle, context) : 0;
    for (const claim of claims) {
      const held = pending.get(claim.claimId);
      if (!isDeadline(claim)) {
        if (claim.reason === "no-deadline" && pending.delete(claim.claimId)) removed++;
        skipped.push(claim);
        outcomes.push("skipped");
        continue;
      }
      const isPending = held?.fireAtMs === claim.fireAtMs;
      if (!isPending && fired.has(claim)) {
        if (pending.delete(claim.claimId)) removed++;
        outcomes.push("unchanged");
        unchangedCount++;
        continue;
      }
      const keepsTopic = held !== undefined && !namesTopic && held.topic !== claim.topic;
      const deadline = keepsTopic ? { ...claim, topic: held.topic } : claim;
      const isMoved = held !== undefined && held.topic !== deadline.topic;
      if (isMoved) moved++;
      pending.set(claim.claimId, isPending ? rearmed(held, deadline) : deadline);
      outcomes.push(!isPending ? "armed" : isMoved ? "moved" : "unchanged");
      if (!isPending) armed.push(deadline);
      else if (!isMoved) unchangedCount++;
    }
    movedCounts.push(moved);
    removedCounts.push(removed);
  }

  for (const before of stored) {
    const pending = sources.get(before.source) as Pending;
    const after = pending.get(before.claimId);
    pending.delete(before.claimId);
    if (after !== before) changes.push({ before, after });
  }
  for (const added of sources.values()) for (const after of added.values()) changes.push({ before: undefined, after });
  return { armed, skipped, unchangedCount, outcomes, movedCounts, removedCounts };
}

/** Returns how many it removed. */
function removeUnlisted(pending: Pending, bundle: Bundle, { watchId }: ArmContext): number {
  const sizeBefore = pending.size;
  const listed = new Set(bundle.claims.map((claim) => claim.id));
  for (const [claimId, deadline] of pending) {
    // A watched manifest speaks for its own claims, not for those that a program added to the run.
    const replaceable = watchId === undefined || deadline.watchId === watchId || deadline.fromManifest;
    if (replaceable && !listed.has(claimId)) pending.delete(claimId);
  }
  return sizeBefore - pending.size;
}

/** The same record if nothing differs, so that arming again costs no write. */
function rearmed(pending: DeadlineRecord, wanted: DeadlineRecord): DeadlineRecord {
  const { topic, runId, fromManifest, payloadJson, watchId = pending.watchId } = wanted;
  const same =
    topic === pending.topic &&
    runId === pending.runId &&
    fromManifest === pending.fromManifest &&
    payloadJson === pending.payloadJson &&
    watchId === pending.watchId;
  return same ? pending : { ...pending, topic, runId, fromManifest, watchId, payloadJson };
}
