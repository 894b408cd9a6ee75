import { randomUUID } from "node:crypto";
import { quote } from "../../../core/errors.js";
import type { JobDefinition } from "../../../core/job/definition.js";
import type { JobLoss } from "../../../core/job/loss.js";
import { targetTopic } from "../../../core/targets.js";
import {
  controlsIn,
  jobEventsKey,
  jobIdKey,
  jobMoveKey,
  MarkSet,
  ranJobKey,
  targetIn,
  targetKey,
  topicKey,
  topicMark,
} from "../marks.js";
import { isDryRun, type JobRecord, type Lineage, type Mark, type MarkKey } from "../records.js";
import { cancelBatch } from "../rules/batch.js";
import {
  alreadyRan,
  newJob,
  type Revision,
  ranJobTopic,
  redefine,
  renameRanMark,
  type Skipped,
  skippedByDeletion,
} from "../rules/define-job.js";
import { orphan } from "../rules/delivery.js";
import { draftOf } from "../rules/fire-job.js";
import { historyIn, idsEditedBy, type JobEdit, recordEdit } from "../rules/job-events.js";
import { newFire } from "../rules/new-fire.js";
import {
  extendMove,
  isCarriedOut,
  isPending,
  lineageAt,
  moved,
  moveIn,
  moveMark,
  noteRenames,
  type Rename,
} from "../rules/rename-job.js";
import { inherit } from "../rules/topic-controls.js";
import type { Settings } from "../settings.js";
import type { Changes, Transaction } from "../store.js";
import { mapInSlices, ownTurn } from "../time-slices.js";
import { nameTaken, reaches, type TopicLimit, within } from "../topic-limit.js";

/** Only a shared store gets more in one transaction. On any other, a pause would keep the next writer waiting. */
const MAX_UNSLICED_EDITS = 256;

export type JobOutcome =
  | {
      readonly action: "created" | "updated" | "renamed" | "unchanged" | "already-ran";
      readonly before: JobRecord | undefined;
      readonly after: JobRecord;
    }
  | { readonly action: "deleted"; readonly before: JobRecord; readonly after: undefined; readonly loss: JobLoss };

export interface WantedJob {
  readonly id: string;
  readonly definition: JobDefinition;
  readonly renamedFrom: string | undefined;
  readonly traceparent: string | undefined;
  /** Where it stands in the request. */
  readonly path: string;
}

export interface WriteContext {
  readonly transaction: Transaction;
  readonly changes: Changes;
  readonly nowMs: number;
  readonly settings: Settings;
  readonly nextFireId: () => string;
  readonly limit: TopicLimit | undefined;
}

export function renamesAmong(wanted: readonly WantedJob[]): Rename[] {
  return wanted.flatMap(({ id, definition, renamedFrom, path }) =>
    renamedFrom === undefined ? [] : { from: renamedFrom, to: id, topic: definition.topic, path },
  );
}

/** One transaction's changes to jobs that it has locked, with all that follows from them. It ends with `finish`. */
export class JobWriter {
  readonly #context: WriteContext;
  /** Those that have been locked, as they were. */
  readonly #marks = new MarkSet();
  readonly #edits: JobEdit[] = [];

  constructor(context: WriteContext) {
    this.#context = context;
  }

  /**
   * Call it before any job is locked. A delivery shares the lock on the topics' controls and then waits for jobs and
   * marks, so a rename that may carry controls must take that lock first too, or each could wait for the other.
   */
  async lockControls(wanted: readonly WantedJob[]): Promise<void> {
    const { transaction } = this.#context;
    const renames = renamesAmong(wanted).filter(({ to, topic }) => topic === targetTopic(to));
    if (renames.length === 0) return;
    const keys = renames.flatMap(({ from, to }) => [topicKey(targetTopic(from)), jobIdKey(to)]);
    const marks = new MarkSet(await transaction.readMarks(keys));
    const carries = (rename: Rename) => marks.get(topicKey(targetTopic(rename.from))) && !isCarriedOut(rename, marks);
    if (renames.some(carries)) await transaction.lockTopicControls();
  }

  /** `stored` has the jobs with the wanted ids, and with those that they are renamed from. */
  async put(wanted: readonly WantedJob[], stored: readonly JobRecord[]): Promise<JobOutcome[]> {
    const { changes, nowMs } = this.#context;
    const jobs = new Map(stored.map((job) => [job.id, job]));
    const renames = await this.#admit(wanted, jobs);
    const notes = noteRenames(renames, this.#marks);
    const noted = new MarkSet([...this.#marks.values(), ...notes.map(({ after }) => after as Mark)]);
    for (const note of notes) changes.marks.push(note);
    const oldIds = new Map(renames.map(({ from, to }) => [to, from]));
    const outcomes: JobOutcome[] = [];
    for (const { id, definition, traceparent } of wanted) {
      if (outcomes.length > 0 && outcomes.length % MAX_UNSLICED_EDITS === 0) await ownTurn();
      const from = oldIds.get(id) ?? id;
      const [before, ran] = [jobs.get(from), this.#marks.get(ranJobKey(from))];
      const lineage = lineageAt(id, noted);
      const isRenamed = from !== id && (before ?? ran) !== undefined;
      const takesTarget = isRenamed && (await this.#carry(from, id, definition, lineage as Lineage, before));
      if (before) {
        const current = isRenamed ? { ...before, id, lineage } : before;
        const after = this.revise(before, redefine(current, definition, traceparent, nowMs), current);
        const action = isRenamed ? "renamed" : after.revision === before.revision ? "unchanged" : "updated";
        outcomes.push({ action, before, after });
      } else {
        const job = newJob({ id, incarnation: randomUUID(), traceparent, lineage }, definition, nowMs);
        outcomes.push(this.#create(job, ran, ran && isRenamed ? renameRanMark(ran, job, takesTarget) : ran));
      }
    }
    return outcomes;
  }

  /** `current` is the job that the rule was given, which a rename makes differ from the stored one. */
  revise(before: JobRecord, { job: after, skipped }: Revision, current = before): JobRecord {
    const { changes } = this.#context;
    if (before.id === after.id) changes.jobs.push({ before, after });
    else changes.jobs.push({ before }, { after });
    this.#edits.push({ before, after });
    this.#recordSkipped(current, skipped);
    return after;
  }

  async delete(job: JobRecord): Promise<JobLoss> {
    const { transaction, changes, nowMs, settings, limit } = this.#context;
    changes.jobs.push({ before: job });
    this.#edits.push({ before: job });
    this.#recordSkipped(job, skippedByDeletion(job, nowMs));
    const fires = within(limit, await transaction.lockUnfinishedFires(job.id)).filter(
      (fire) => fire.job?.incarnation === job.incarnation && !isDryRun(fire),
    );
    for (const before of fires) changes.fires.push({ before, after: orphan(before, nowMs) });
    const batches = (await transaction.lockBatchesOf(job.id)).filter(
      ({ state, jobIncarnation }) => state === "running" && jobIncarnation === job.incarnation,
    );
    for (const before of batches) {
      changes.batches.push({ before, after: cancelBatch(before, settings.retentionMs, nowMs) });
    }
    const waitingFires = fires.filter(({ state }) => state === "waiting").length;
    return { jobId: job.id, waitingFires, runningBatches: batches.length, paused: job.paused };
  }

  /** Writes the events of all that was done. */
  async finish(): Promise<void> {
    const { changes, settings, nowMs } = this.#context;
    await this.#lock(this.#edits.flatMap(idsEditedBy).map(jobEventsKey));
    const record = (edit: JobEdit) => changes.marks.push(...recordEdit(edit, this.#marks, settings.retentionMs, nowMs));
    if (this.#edits.length > MAX_UNSLICED_EDITS) await mapInSlices(this.#edits, record);
    else this.#edits.forEach(record);
  }

  /** Refuses the ids that the caller may not have, and returns the renames that are still to be carried out. */
  async #admit(wanted: readonly WantedJob[], jobs: ReadonlyMap<string, JobRecord>): Promise<Rename[]> {
    const { limit } = this.#context;
    const renames = renamesAmong(wanted);
    const renamed = renames.flatMap(({ from, to }) => [from, to]);
    const vacant = [...wanted.map(({ id }) => id), ...renamed].filter((id) => !jobs.has(id));
    const hadJobs = limit ? renames.map(({ from }) => jobEventsKey(from)) : [];
    await this.#lock([...vacant.map(ranJobKey), ...[...vacant, ...renamed].map(jobIdKey), ...hadJobs]);
    // A one-off that has run keeps its id too, since a new job there would erase the mark that stops it running again.
    const isTaken = (id: string) => jobs.has(id) || this.#marks.get(ranJobKey(id)) !== undefined;
    const isForeign = (id: string) => {
      const ran = this.#marks.get(ranJobKey(id));
      if (ran) return !ranWithin(limit, ran);
      const topic = jobs.get(id)?.definition.topic ?? historyIn(this.#marks.get(jobEventsKey(id))).events.at(-1)?.topic;
      return topic !== undefined && !reaches(limit, topic);
    };
    for (const { id, path } of limit ? wanted : []) {
      if (isTaken(id) && isForeign(id)) throw nameTaken(`${path}.id`, quote(id));
    }
    const listed = new Set(wanted.map(({ id }) => id));
    const ids = { isTaken, isForeign, isListed: (id: string) => listed.has(id) };
    return renames.filter((rename) => isPending(rename, ids, this.#marks, limit));
  }

  /** `stored` is the mark of a one-off that has run under the job's id or its old one, and `ran` what that says now. */
  #create(job: JobRecord, stored: Mark | undefined, ran: Mark | undefined): JobOutcome {
    const { changes } = this.#context;
    const ended = alreadyRan(job, ran);
    if (ended && ran === stored) return { action: "already-ran", before: undefined, after: ended };
    if (stored) changes.marks.push({ before: stored });
    if (ended && stored) {
      const before = { ...ended, id: stored.name };
      changes.marks.push({ after: ran });
      this.#edits.push({ before, after: ended, isGone: true });
      return { action: "renamed", before, after: ended };
    }
    changes.jobs.push({ after: job });
    this.#edits.push({ after: job });
    return { action: "created", before: undefined, after: job };
  }

  /** Moves a job's batches and fires to its new id. Returns whether its target is renamed with it. */
  async #carry(
    from: string,
    to: string,
    { topic }: JobDefinition,
    lineage: Lineage,
    job?: JobRecord,
  ): Promise<boolean> {
    const { transaction, changes, limit } = this.#context;
    const fires = await transaction.lockUnfinishedFires(from);
    for (const before of job ? await transaction.lockBatchesOf(from) : []) {
      if (before.jobIncarnation === job?.incarnation) changes.batches.push({ before, after: { ...before, jobId: to } });
    }
    const hadTarget = (job?.definition.topic ?? targetTopic(from)) === targetTopic(from);
    const takesTarget = hadTarget && topic === targetTopic(to) && (await this.#carryTarget(from, to));
    const [before] = await transaction.lockMarks([jobMoveKey(lineage)]);
    const only = limit && { incarnation: job?.incarnation, topics: limit.patterns };
    const move = extendMove(
      before && moveIn(before),
      lineage,
      { id: from, topic: takesTarget ? topic : undefined, only },
      to,
    );
    changes.marks.push({ before, after: moveMark(move) });
    for (const fire of fires) {
      const after = moved(fire, move);
      if (after) changes.fires.push({ before: fire, after });
    }
    return takesTarget;
  }

  /**
   * A target that is named after its job goes with it. The new name gets the old one's kind, whose overlap policy then
   * holds before a worker declares it. A Pact target does not go: only its own journal knows what has been paid for
   * its fires. Either way, the job's next fires keep to the old topic's pause and limits.
   */
  async #carryTarget(from: string, to: string): Promise<boolean> {
    const { transaction, changes, limit } = this.#context;
    const [oldTopic, newTopic] = [targetTopic(from), targetTopic(to)];
    if (!reaches(limit, oldTopic)) return false;
    await this.#lock([oldTopic, newTopic].flatMap((topic) => [targetKey(topic), topicKey(topic)]));
    const [controls, before] = [oldTopic, newTopic].map((topic) => this.#marks.get(topicKey(topic)));
    if (controls) {
      // It is held already, unless the controls were set after `lockControls` looked.
      await transaction.lockTopicControls();
      const after = topicMark(newTopic, inherit(before ? controlsIn(before) : {}, controlsIn(controls)));
      if (after?.value !== before?.value) changes.marks.push({ before, after });
    }
    const target = this.#marks.get(targetKey(oldTopic));
    if (target && targetIn(target).journalId !== undefined) return false;
    if (target && !this.#marks.get(targetKey(newTopic)))
      changes.marks.push({ after: { ...target, ...targetKey(newTopic) } });
    return true;
  }

  #recordSkipped(job: JobRecord, skipped: readonly Skipped[]): void {
    const { changes, settings, nextFireId, nowMs } = this.#context;
    for (const { lastMs, count, reason } of skipped) {
      const missedCount = reason === "job-deleted" ? count - 1 : count;
      const draft = draftOf(job, lastMs, settings.defaultMode, { cause: "schedule", missedCount });
      changes.fires.push({ after: newFire(nextFireId(), { ...draft, skipReason: reason }, nowMs) });
    }
  }

  async #lock(keys: readonly MarkKey[]): Promise<void> {
    if (keys.length > 0) for (const mark of await this.#context.transaction.lockMarks(keys)) this.#marks.add(mark);
  }
}

export function ranWithin(limit: TopicLimit | undefined, ran: Mark): boolean {
  if (!limit) return true;
  const topic = ranJobTopic(ran);
  return topic !== undefined && limit.allows(topic);
}
