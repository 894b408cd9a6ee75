import { invalid, quote, TocsinError } from "../../../core/errors.js";
import { targetTopic } from "../../../core/targets.js";
import { jobIdKey, jobMoveKey, type MarkSet } from "../marks.js";
import { amend, type FireRecord, isDryRun, type JobOrigin, type Lineage, lineageOf, type Mark } from "../records.js";
import type { Change } from "../store.js";
import { nameTaken, reaches, TopicLimit } from "../topic-limit.js";

// How a job gets another id.
//
// Idempotency keys, jitter and request ids follow from a job's lineage, which is its id until a rename. The lineage
// belongs to the id rather than to the stored job, so deleting a job and putting it again keeps its keys. A rename
// hands the old id's lineage to the new id, and gives the old id one that has never been used. Both are noted for good,
// and neither depends on the time or on chance, so the same rename after a restore gives the same keys.
//
// The job, its batches and its unfinished fires change id in the rename's own commit. Its finished fires may be
// millions, so that commit only stores a `Move`, which jobs/history-mover.ts then carries out in slices.

/** What is known of an id that has been part of a rename. */
interface IdNote {
  /** That of any job with this id. */
  readonly lineage: Lineage;
  /** How often a job has left this id. */
  readonly departures: number;
  /** The id that its job had before. It shows that `renamedFrom` has been carried out. */
  readonly cameFrom?: string;
  /** Where its last job went, and on which topic. */
  readonly wentTo?: { readonly id: string; readonly topic: string };
}

export interface Rename {
  readonly from: string;
  readonly to: string;
  /** That of the new definition. */
  readonly topic: string;
  /** Where the job stands in the request. */
  readonly path: string;
}

/** The finished fires of a lineage that are still stored under ids that it has left. */
export interface Move {
  readonly lineage: Lineage;
  readonly to: string;
  readonly sources: readonly MoveSource[];
}

export interface MoveSource {
  readonly id: string;
  /** Where its fires on the topic `target:ID` go, if that target was renamed with the job. */
  readonly topic?: string | undefined;
  /** For a caller that is limited to topics: it moves the job's own fires, and earlier jobs' only on those topics. */
  readonly only?: { readonly incarnation: string | undefined; readonly topics: readonly string[] } | undefined;
  /** The id of the oldest fire that has been looked at. */
  readonly after?: string | undefined;
}

function noteOf(id: string, marks: MarkSet): IdNote {
  const mark = marks.get(jobIdKey(id));
  return mark ? (JSON.parse(mark.value) as IdNote) : { lineage: { id, generation: 0 }, departures: 0 };
}

/** For a job that has this id, or is created with it. Nothing if that is simply the id. */
export function lineageAt(id: string, marks: MarkSet): Lineage | undefined {
  return marks.get(jobIdKey(id)) && noteOf(id, marks).lineage;
}

/** Refuses what is wrong whatever is stored. */
export function checkRenames(renames: readonly Rename[]): void {
  const takers = new Map<string, string>();
  for (const { from, to, path } of renames) {
    if (from === to) throw invalid(`${path}.renamedFrom: is the job's own id; give the id that it had before`);
    const other = takers.get(from);
    if (other !== undefined) {
      const remedy = "a job has one successor, so leave it out of one of them";
      throw invalid(`${path}.renamedFrom: job ${quote(other)} names ${quote(from)} too; ${remedy}`);
    }
    takers.set(from, to);
  }
}

export function isCarriedOut({ from, to }: Rename, marks: MarkSet): boolean {
  return noteOf(to, marks).cameFrom === from;
}

export interface Occupancy {
  /** Whether the id has a job, or the mark of a one-off that has run. */
  isTaken(id: string): boolean;
  /** Whether the caller may not have what the id has, or last had. */
  isForeign(id: string): boolean;
  /** Whether the request puts a job with this id. */
  isListed(id: string): boolean;
}

/**
 * Whether the rename is still to be carried out. It is even where neither id has a job, as in a store that was restored
 * from before the job was first put: there it passes on the keys alone.
 */
export function isPending(rename: Rename, ids: Occupancy, marks: MarkSet, limit?: TopicLimit): boolean {
  const { from, to, path } = rename;
  if (isCarriedOut(rename, marks)) return false;
  if (ids.isTaken(to) && !ids.isTaken(from) && !ids.isListed(from)) return false;
  const wentTo = ids.isTaken(from) ? undefined : noteOf(from, marks).wentTo;
  if (ids.isForeign(from) || (wentTo && !reaches(limit, wentTo.topic)))
    throw nameTaken(`${path}.renamedFrom`, quote(from));
  const refusal = (problem: string) => new TocsinError("failed_precondition", `${path}.renamedFrom: ${problem}`);
  if (ids.isTaken(to)) {
    const remedy = `delete ${quote(to)} to carry ${quote(from)} over, or leave renamedFrom out to keep both`;
    throw refusal(`both ${quote(from)} and ${quote(to)} exist; ${remedy}`);
  }
  if (ids.isTaken(from) && ids.isListed(from)) {
    throw refusal(`${quote(from)} is still listed; take it out, and add any new job with that id after the rename`);
  }
  if (wentTo) {
    throw refusal(`${quote(from)} has been renamed to ${quote(wentTo.id)}; give its present id, or leave this out`);
  }
  return true;
}

/** The notes of all ids that the renames concern. An id may both lose a lineage and be given one. */
export function noteRenames(renames: readonly Rename[], marks: MarkSet): Change<Mark>[] {
  const notes = new Map<string, IdNote>();
  for (const { from, to, topic } of renames) {
    const departures = noteOf(from, marks).departures + 1;
    notes.set(from, { lineage: { id: from, generation: departures }, departures, wentTo: { id: to, topic } });
  }
  for (const { from, to } of renames) {
    const { departures } = notes.get(to) ?? noteOf(to, marks);
    notes.set(to, { lineage: noteOf(from, marks).lineage, departures, cameFrom: from });
  }
  return Array.from(notes, ([id, note]) => ({
    before: marks.get(jobIdKey(id)),
    after: { ...jobIdKey(id), value: JSON.stringify(note), expiresAtMs: undefined },
  }));
}

/** Adds a rename to what an earlier one of the lineage has left to move. */
export function extendMove(earlier: Move | undefined, lineage: Lineage, source: MoveSource, to: string): Move {
  const sources = (earlier?.sources ?? [])
    .filter(({ id }) => id !== to && id !== source.id)
    .map((old) => (source.topic && old.topic === targetTopic(source.id) ? { ...old, topic: source.topic } : old));
  return { lineage, to, sources: [source, ...sources] };
}

export function moveMark(move: Move): Mark {
  return { ...jobMoveKey(move.lineage), value: JSON.stringify(move), expiresAtMs: undefined };
}

export function moveIn({ value }: Mark): Move {
  return JSON.parse(value) as Move;
}

/** The fire under its job's new id, with the same idempotency key. Nothing if the move does not concern it. */
export function moved(fire: FireRecord, { lineage, to, sources }: Move): FireRecord | undefined {
  const source = sources.find(({ id }) => id === fire.job?.id);
  if (!source || isDryRun(fire)) return undefined;
  const job = fire.job as JobOrigin;
  const { id, generation } = lineageOf(job);
  if (id !== lineage.id || generation !== lineage.generation) return undefined;
  const { only } = source;
  if (only && job.incarnation !== only.incarnation && !new TopicLimit(only.topics).allows(fire.topic)) return undefined;
  const topic = fire.topic === targetTopic(source.id) ? (source.topic ?? fire.topic) : fire.topic;
  return amend(fire, { topic, job: { ...job, id: to, lineage } });
}
