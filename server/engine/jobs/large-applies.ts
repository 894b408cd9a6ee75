import { setImmediate } from "node:timers/promises";
import { TocsinError } from "../../../core/errors.js";
import {
  buildDefinition,
  type JobDefinition,
  type PackedSchedule,
  packSchedule,
  unpackSchedule,
} from "../../../core/job/definition.js";
import { JOB_APPLY_SCOPE } from "../marks.js";
import type { Mark } from "../records.js";
import { TopicLimit } from "../topic-limit.js";
import type { Transactor } from "../transactor.js";
import type { JobOutcome, WantedJob } from "./job-writer.js";
import { charactersOf } from "./workload.js";

// Applies thousands of jobs, all or none, on a store that has one writer, without keeping ticks from that writer.
//
// The apply is cut into parts, and each part is first tried without being written. That finds any refusal, and the
// jobs that need no change. What is left is stored as marks, a part in each, and one last mark commits the apply. Each
// part is then written in a transaction that also removes its mark. After a crash or a failed write, the parts of a
// committed apply are written before anything else is done with jobs, and those of any other are dropped.
//
// Calls that read, run or change jobs wait meanwhile, so none sees half of it or undoes what the trial found. Jobs go
// on firing, each by the definition that it has at that moment.

const JOBS_PER_PART = 128;
const CHARACTERS_PER_PART = 512 * 1024;
/** A deletion also skips the job's waiting fires. */
const DELETIONS_PER_PART = 32;
/** An apply of no more jobs than this is one transaction. */
const MAX_SMALL_JOBS = 256;
/** It sorts after the parts, whose names are numbers. */
const COMMITTED = { scope: JOB_APPLY_SCOPE, name: "committed" };
const NAME_DIGITS = 6;

export interface Part {
  readonly wanted: readonly WantedJob[];
  /** The ids to delete. */
  readonly pruned: readonly string[];
  readonly limit: TopicLimit | undefined;
}

export interface PartOptions {
  readonly validateOnly?: boolean | undefined;
  /** The part's mark, which is removed with the write. If it is gone, the part has been written. */
  readonly mark?: Mark;
}

/** Writes a part in one transaction. */
type WritePart = (part: Part, options: PartOptions) => Promise<JobOutcome[]>;

export class LargeApplies {
  readonly #transactor: Transactor;
  readonly #write: WritePart;
  /** The last large apply to have asked for its turn. */
  #last: Promise<unknown> = Promise.resolve();
  /** The other calls that are running or waiting. */
  readonly #calls = new Set<Promise<unknown>>();
  /** The large applies that are running or waiting. */
  #applies = 0;
  #mayHaveParts = true;
  #recovery: Promise<unknown> | undefined;

  constructor(transactor: Transactor, write: WritePart) {
    this.#transactor = transactor;
    this.#write = write;
  }

  /** Finishes or drops the parts that were left behind. */
  async recover(): Promise<void> {
    if (this.#mayHaveParts && this.#applies === 0) await this.between(async () => {});
  }

  /** Runs a call when no large apply is under way. */
  between<T>(call: () => Promise<T>): Promise<T> {
    const isFree = this.#applies === 0 && !this.#mayHaveParts;
    const result = isFree ? call() : this.#last.then(() => this.#recover()).then(call);
    const forget = () => this.#calls.delete(result);
    this.#calls.add(result);
    result.then(forget, forget);
    return result;
  }

  /** The outcomes of the wanted jobs, in order, then those of the pruned. */
  apply(whole: Part, validateOnly: boolean | undefined): Promise<JobOutcome[]> {
    // Replicas could not be kept waiting, and there one long transaction holds up only the jobs that it locks.
    if (this.#transactor.store.sharing || isSmall(whole))
      return this.between(() => this.#write(whole, { validateOnly }));
    this.#applies++;
    const result = Promise.allSettled([this.#last, ...this.#calls])
      .then(() => this.#recover())
      .then(() => this.#applyInParts(whole, validateOnly));
    const end = () => this.#applies--;
    this.#last = result.then(end, end);
    return result;
  }

  async #applyInParts({ wanted, pruned, limit }: Part, validateOnly: boolean | undefined): Promise<JobOutcome[]> {
    const tried = await this.#try(partsOf({ wanted, pruned: [], limit }));
    const outcomes = new Map(tried.map((outcome) => [outcome.after?.id, outcome]));
    const renamed = new Set(tried.map(({ before }) => before?.id));
    const mayChange = ({ id, renamedFrom }: WantedJob) => {
      const { action, before, after } = outcomes.get(id) as JobOutcome;
      return renamedFrom !== undefined || (action !== "already-ran" && before !== after);
    };
    const isRenamedTogether = renamedTogetherIn(wanted);
    const rest = {
      wanted: validateOnly ? [] : wanted.filter((job) => isRenamedTogether(job) || mayChange(job)),
      pruned: pruned.filter((id) => !renamed.has(id)),
      limit,
    };
    const written = await (validateOnly ? this.#try(partsOf(rest)) : this.#commit(rest));
    for (const outcome of written) outcomes.set(outcome.after?.id, outcome);
    const deletions = written.filter(({ action }) => action === "deleted");
    return [...wanted.map(({ id }) => outcomes.get(id) as JobOutcome), ...deletions];
  }

  async #try(parts: readonly Part[]): Promise<JobOutcome[]> {
    const outcomes: JobOutcome[] = [];
    for (const part of parts) {
      outcomes.push(...(await this.#write(part, { validateOnly: true })));
      // A transaction that writes nothing need not wait for anything, not even for the event loop.
      await setImmediate();
    }
    return outcomes;
  }

  async #commit(whole: Part): Promise<JobOutcome[]> {
    if (isSmall(whole)) return this.#write(whole, {});
    this.#mayHaveParts = true;
    const add = (name: string, value: string) =>
      this.#transactor.commit(async (_, changes) => {
        changes.marks.push({ after: { scope: JOB_APPLY_SCOPE, name, value, expiresAtMs: undefined } });
      });
    for (const [index, part] of partsOf(whole).entries()) {
      await add(String(index).padStart(NAME_DIGITS, "0"), textOf(part));
      await setImmediate();
    }
    await add(COMMITTED.name, "");
    return this.#finish();
  }

  #recover(): Promise<unknown> | undefined {
    if (!this.#mayHaveParts) return undefined;
    this.#recovery ??= this.#finish().finally(() => {
      this.#recovery = undefined;
    });
    return this.#recovery;
  }

  /** Writes the stored parts if they were committed, and drops them if not. */
  async #finish(): Promise<JobOutcome[]> {
    const { store } = this.#transactor;
    const isCommitted = (await store.readMarks([COMMITTED])).length > 0;
    const outcomes: JobOutcome[] = [];
    let refusal: unknown;
    for (let after: string | undefined; ; await setImmediate()) {
      const [mark] = (await store.listMarks(JOB_APPLY_SCOPE, { limit: 1, after })).records;
      if (!mark) break;
      after = mark.name;
      if (isCommitted && mark.name !== COMMITTED.name) {
        try {
          outcomes.push(...(await this.#write(partIn(mark), { mark })));
          continue;
        } catch (error) {
          if (error instanceof TocsinError && error.code === "unavailable") throw error;
          // The trial rules this out, unless the store was damaged since. It must not hold up all other jobs for ever.
          refusal ??= error;
        }
      }
      await this.#transactor.commit(async (transaction, changes) => {
        for (const before of await transaction.lockMarks([mark])) changes.marks.push({ before });
      });
    }
    this.#mayHaveParts = false;
    if (refusal) throw refusal;
    return outcomes;
  }
}

function isSmall({ wanted, pruned }: Part): boolean {
  if (wanted.length + pruned.length > MAX_SMALL_JOBS) return false;
  return wanted.reduce((sum, job) => sum + charactersOf(job.definition), 0) <= CHARACTERS_PER_PART;
}

/** Whether a job is renamed from a listed one, or a listed one from it. Such jobs are judged together. */
function renamedTogetherIn(wanted: readonly WantedJob[]): (job: WantedJob) => boolean {
  const ids = new Set<string | undefined>(wanted.map(({ id }) => id));
  const oldIds = new Set(wanted.map(({ renamedFrom }) => renamedFrom));
  return ({ id, renamedFrom }) => oldIds.has(id) || ids.has(renamedFrom);
}

function partsOf({ wanted, pruned, limit }: Part): Part[] {
  const isRenamedTogether = renamedTogetherIn(wanted);
  const together = wanted.filter(isRenamedTogether);
  const parts: Part[] = together.length > 0 ? [{ wanted: together, pruned: [], limit }] : [];
  let [jobs, characters]: [WantedJob[], number] = [[], 0];
  for (const job of wanted.filter((job) => !isRenamedTogether(job))) {
    if (jobs.length === JOBS_PER_PART || characters > CHARACTERS_PER_PART) [jobs, characters] = [[], 0];
    if (jobs.push(job) === 1) parts.push({ wanted: jobs, pruned: [], limit });
    characters += charactersOf(job.definition);
  }
  for (let start = 0; start < pruned.length; start += DELETIONS_PER_PART) {
    parts.push({ wanted: [], pruned: pruned.slice(start, start + DELETIONS_PER_PART), limit });
  }
  return parts;
}

function textOf({ wanted, pruned, limit }: Part): string {
  const packed = wanted.map((job) => ({
    ...job,
    definition: { ...job.definition, schedule: packSchedule(job.definition.schedule) },
  }));
  return JSON.stringify({ wanted: packed, pruned, topics: limit?.patterns });
}

type PackedJob = Omit<WantedJob, "definition"> & {
  definition: Omit<JobDefinition, "schedule"> & { schedule: PackedSchedule };
};

function partIn({ value }: Mark): Part {
  const { wanted, pruned, topics } = JSON.parse(value) as { wanted: PackedJob[]; pruned: string[]; topics?: string[] };
  const unpack = ({ definition, ...job }: PackedJob): WantedJob => ({
    ...job,
    definition: buildDefinition(
      definition.description,
      unpackSchedule(definition.schedule),
      ({ key }) => definition[key],
    ),
  });
  return { wanted: wanted.map(unpack), pruned, limit: topics && new TopicLimit(topics) };
}
