import { quote, TocsinError } from "../../../core/errors.js";
import { type TargetKind, targetTopic } from "../../../core/targets.js";
import type { StoredTarget } from "../marks.js";

// Who may run a target. Only a Pact target is choosy. Its executor's journal is the one record of what has been paid,
// so a worker with another journal could pay twice, and a subscriber that is no executor would finish a fire unpaid.

/** What a worker says of a target. The last three are for a Pact target. */
export interface Declaration {
  readonly name: string;
  readonly kind: TargetKind;
  readonly journalId?: string | undefined;
  readonly replacesJournalId?: string | undefined;
  /** Its `PactTarget` message, which only the screens read. */
  readonly pactJson?: string | undefined;
}

/** The target as it is stored once a new worker has declared it. Throws if that worker is refused. */
export function declare(stored: StoredTarget | undefined, declared: Declaration, nowMs: number): StoredTarget {
  const { name, kind, journalId, replacesJournalId, pactJson } = declared;
  const refusal = kind === "pact" && replacesJournalId !== stored?.journalId && refusalOf(stored, declared);
  if (refusal) throw refusal;
  const replacements = stored ? replacementsAfter(stored, declared) : [];
  // The journal's id outlasts another kind, or a mistake in a file would open the name to any journal.
  return { name, kind, seenAtMs: nowMs, journalId: journalId ?? stored?.journalId, replacements, pactJson };
}

/**
 * A journal distrusts only what was due before it first replaced another. If a restart with the same flags could do that
 * again, after the other had come back, it would pay whatever the other had paid meanwhile.
 */
function replacementsAfter(stored: StoredTarget, { journalId }: Declaration): readonly string[] {
  if (!stored.journalId || !journalId || stored.journalId === journalId) return stored.replacements;
  const replacement = `${stored.journalId}>${journalId}`;
  if (!stored.replacements.includes(replacement)) return [...stored.replacements, replacement];
  throw new TocsinError(
    "failed_precondition",
    `target ${quote(stored.name)} has gone back to journal ${stored.journalId} since journal ${journalId} replaced ` +
      "it, so this one does not know what has been paid; use that journal or, if it is truly lost, a new one",
  );
}

/** Why a subscriber of the target's topic, which has declared this much of it, may have no more of its fires. */
export function refusalOf(
  stored: StoredTarget | undefined,
  declared: Declaration | undefined,
): TocsinError | undefined {
  if (!stored) return undefined;
  const target = `target ${quote(stored.name)}`;
  if (declared?.kind !== "pact") {
    if (stored.kind !== "pact") return undefined;
    const remedy = `leave ${quote(targetTopic(stored.name))} out of topics, or look on with Watch`;
    const message = `${target} is a Pact target, whose fires go only to an executor that declares it as one; ${remedy}`;
    return new TocsinError("failed_precondition", message);
  }
  if (stored.journalId === undefined || stored.journalId === declared.journalId) return undefined;
  return new TocsinError(
    "failed_precondition",
    `${target} is run with journal ${stored.journalId}, but this worker has journal ${declared.journalId}, which does ` +
      "not know what has been paid; use the same journal (PostgreSQL, for several machines) or, if that is truly " +
      `lost, --replace-journal ${stored.journalId}`,
  );
}
