import { randomUUID } from "node:crypto";
import { TocsinError } from "../../../core/errors.js";
import { LARGE_ARM, type LargeArmMarkKind, largeArmKey } from "../marks.js";
import type { Mark, Timer } from "../records.js";
import type { Changes, Transaction } from "../store.js";
import type { Transactor, Work } from "../transactor.js";
import type { ArmAnswer, ArmCall } from "./apply.js";
import { ArmPlan } from "./arm-plan.js";
import type { ArmQueue } from "./arm-queue.js";
import {
  checksumsOf,
  mayHaveAny,
  type Progress,
  partsOf,
  progressIn,
  progressMark,
  readCall,
  STAGED_FOR_MS,
} from "./staging.js";
import { Step, type Stepped, skipFinishedPhases, stepKeyOf } from "./steps.js";
import { Tallies } from "./tally.js";
import { Pacer } from "./weight.js";

/** Parts and tallies are as large as a slice, and the others are tiny. */
const MARKS_PER_REMOVAL: Record<LargeArmMarkKind, number> = { part: 4, tally: 4, early: 1000 };
/** No source has this name, so its lock is free to keep two Arms from beginning at once. */
const BEGINNING = [{ source: "", claimIds: [] }];

/**
 * Makes an Arm atomic that is too large for one transaction.
 *
 * The request is first stored in parts, which changes nothing. One commit then makes it the store's Arm in progress, of
 * which there is one at most, and holds its sources. If a token's topics limit it, its claims are checked next. From the
 * switch on it is certain to be applied: steps sweep away what `replace` leaves out, apply the listed claims and withdraw
 * fires, a slice at a time, and each stores how far it has got. So any replica, or the next start, can take the next step.
 *
 * Nobody sees half of it. A call that needs one of its sources, or lists deadlines, first helps it to its end. A tick
 * cannot wait, so it applies the Arm to the deadlines that it has taken, and marks them for their slice to pass over.
 * Whatever is done outside the caller's process leaves a tally in the store, which makes the answer exact.
 */
export class LargeArms {
  readonly #transactor: Transactor;
  readonly #queue: ArmQueue;
  readonly #sliceWeight: number;
  /** The Arm whose caller waits in this process. */
  #own: { readonly id: string; readonly plan: ArmPlan; readonly tallies: Tallies } | undefined;
  /** Another process's Arm, or one that its caller has given up. */
  #loaded: { readonly id: string; readonly plan: ArmPlan } | undefined;
  #loading: { readonly id: string; readonly plan: Promise<ArmPlan | undefined> } | undefined;
  #lastRun: Promise<unknown> = Promise.resolve();
  #stepping: Promise<Progress | undefined> | undefined;
  #withdrawal: { readonly stepKey: string; readonly rest: Stepped["rest"] } | undefined;
  /** Where the Arm in progress stood when `resume` last looked. */
  #lastSeen: string | undefined;
  readonly #pacer = new Pacer();

  constructor(transactor: Transactor, queue: ArmQueue, sliceWeight: number) {
    this.#transactor = transactor;
    this.#queue = queue;
    this.#sliceWeight = sliceWeight;
  }

  /** One at a time, in the order of the calls. */
  run(call: ArmCall): Promise<ArmAnswer> {
    const answer = this.#lastRun.then(() => this.#run(call));
    const forget = (): void => {
      this.#own = undefined;
    };
    this.#lastRun = answer.then(forget, forget);
    return answer;
  }

  /** Whether the Arm in progress has any of the sources. Read its mark after they have been locked. */
  async holds(reader: Pick<Transaction, "readMarks">, mark: Mark | undefined, sources: readonly string[]) {
    const progress = progressIn(mark);
    if (!progress?.phase || !mayHaveAny(progress, sources)) return false;
    const plan = await this.#planOf(reader, progress);
    return !plan || sources.some((source) => plan.sources.has(source));
  }

  /** Runs a read of deadlines, of one source or of all, so that it sees each large Arm whole or not at all. */
  async between<T>(source: string | undefined, read: () => Promise<T>): Promise<T> {
    const { store } = this.#transactor;
    for (;;) {
      const [before] = await store.readMarks([LARGE_ARM]);
      if (source === undefined ? progressIn(before)?.phase : await this.holds(store, before, [source])) {
        await this.finish();
        continue;
      }
      const result = await read();
      const [after] = await store.readMarks([LARGE_ARM]);
      if (progressIn(after)?.id === progressIn(before)?.id) return result;
    }
  }

  /** Takes the Arm in progress, if there is one, to its end. */
  async finish(): Promise<void> {
    // A step that is under way may have read the progress before this call.
    await this.#stepping;
    const first = await this.#step();
    for (let progress = first; progress?.phase && progress.id === first?.id; ) progress = await this.#step();
  }

  /** Takes a step of an Arm that nobody works on, and says when to run again. */
  async resume(): Promise<number | undefined> {
    const { store, clock } = this.#transactor;
    const progress = await this.#read();
    if (!progress?.phase) this.#loaded = undefined;
    if (!progress?.phase || progress.id === this.#own?.id) return undefined;
    const isAbandoned = !store.sharing || stepKeyOf(progress) === this.#lastSeen;
    const reached = isAbandoned ? await this.#step() : progress;
    this.#lastSeen = reached && stepKeyOf(reached);
    return isAbandoned ? clock.nowMs() : undefined;
  }

  /** `finish`, without a transaction if there is nothing to do. */
  async finishAny(): Promise<void> {
    if ((await this.#read())?.phase) await this.finish();
  }

  /**
   * For a tick, before it has changed anything: applies the Arm in progress to the due deadlines. Returns the timers that
   * are left to fire. A deadline that the Arm changes is not among them, and if it is still due the next tick takes it.
   * `marks` is what the tick has read of `LARGE_ARM` since it took the timers, if it has.
   */
  async applyToDue(
    transaction: Transaction,
    changes: Changes,
    timers: Timer[],
    nowMs: number,
    marks?: Mark[],
  ): Promise<Timer[]> {
    const deadlines = timers.filter((timer) => timer.kind === "deadline");
    if (deadlines.length === 0) return timers;
    const progress = progressIn((marks ?? (await transaction.readMarks([LARGE_ARM])))[0]);
    if (!progress?.phase || !mayHaveAny(progress, [...new Set(deadlines.map(({ source }) => source))])) return timers;
    const plan = await this.#planOf(transaction, progress);
    if (!plan) return timers;
    const step = new Step(plan, transaction, changes, nowMs);
    const stepped = await step.takeEarly(
      progress,
      deadlines.filter(({ source }) => plan.sources.has(source)),
    );
    if (!stepped) return timers;
    step.save(stepped, false);
    const changed = new Set<Timer | undefined>(changes.deadlines.map(({ before }) => before));
    return timers.filter((timer) => !changed.has(timer));
  }

  async #run(call: ArmCall): Promise<ArmAnswer> {
    const plan = await ArmPlan.of(call);
    const own = { id: randomUUID(), plan, tallies: new Tallies(plan) };
    const { id, tallies } = own;
    this.#own = own;
    const stagedAtMs = this.#transactor.clock.nowMs();
    let partCount = 0;
    for (const value of partsOf(call, this.#sliceWeight, stagedAtMs)) {
      // The first part expires first, so as long as it is stored, all are.
      const after = {
        ...largeArmKey(id, "part", partCount),
        value,
        expiresAtMs: stagedAtMs + STAGED_FOR_MS + partCount++,
      };
      await this.#commit(async (_, changes) => void changes.marks.push({ after }));
    }
    for (;;) {
      const state = await this.#commit(async (transaction, changes, nowMs) => {
        await transaction.lockDeadlines(BEGINNING);
        const [before] = await transaction.lockMarks([LARGE_ARM]);
        if (progressIn(before)?.phase) return "busy";
        const [first] = await transaction.readMarks([largeArmKey(id, "part", 0)]);
        if (!first || nowMs > stagedAtMs + STAGED_FOR_MS / 2) return "expired";
        const start = { id, next: 0, nowMs, partCount, tallyCount: 0, hasEarly: false, sources: checksumsOf(plan) };
        changes.marks.push({
          before,
          after: progressMark(skipFinishedPhases({ ...start, phase: "check" }, plan, nowMs)),
        });
        return "begun";
      });
      if (state === "expired") return this.#run(call);
      await this.finish();
      if (state === "begun") break;
    }
    await this.#remove(id, "tally", ({ value }) => tallies.add(JSON.parse(value)));
    await this.#remove(id, "early");
    await this.#remove(id, "part");
    return tallies.answer();
  }

  /** All who wait in this process share each step. Gives the progress after it. */
  #step(): Promise<Progress | undefined> {
    this.#stepping ??= this.#takeStep().finally(() => {
      this.#stepping = undefined;
    });
    return this.#stepping;
  }

  async #takeStep(): Promise<Progress | undefined> {
    const from = await this.#read();
    if (!from?.phase) return from;
    const plan = await this.#planOf(this.#transactor.store, from);
    if (!plan) return this.#drop(from);
    const tallies = this.#own?.id === from.id ? this.#own.tallies : undefined;
    const rest = this.#withdrawal?.stepKey === stepKeyOf(from) ? this.#withdrawal.rest : undefined;
    const stepped = await this.#commit(async (transaction, changes, nowMs) => {
      const step = new Step(plan, transaction, changes, nowMs);
      const stepped = await step.take(from, this.#sliceWeight, rest);
      return stepped && { ...stepped, progress: step.save(stepped, tallies !== undefined) };
    });
    if (!stepped) return from;
    tallies?.add(stepped.tally);
    this.#withdrawal = stepped.rest && { stepKey: stepKeyOf(from), rest: stepped.rest };
    if (!stepped.progress.phase && !tallies) {
      // The tallies are the caller's to remove. If it has gone, they expire.
      this.#loaded = undefined;
      await this.#remove(from.id, "early");
      await this.#remove(from.id, "part");
    }
    return stepped.progress;
  }

  /** Ends an Arm whose parts are gone, unless that is because it has ended. Otherwise its sources would stay held. */
  async #drop(from: Progress): Promise<Progress> {
    const ended = { ...from, phase: undefined };
    const isDamaged = await this.#commit(async (transaction, changes) => {
      const [before] = await transaction.lockMarks([LARGE_ARM]);
      const progress = progressIn(before);
      if (progress?.id !== from.id || !progress.phase) return false;
      changes.marks.push({ before, after: progressMark(ended) });
      return true;
    });
    if (!isDamaged) return ended;
    throw new TocsinError(
      "unavailable",
      "a large Arm is applied only in part, as its record is damaged; send it again",
    );
  }

  async #planOf(reader: Pick<Transaction, "readMarks">, progress: Progress): Promise<ArmPlan | undefined> {
    const known = [this.#own, this.#loaded].find((arm) => arm?.id === progress.id);
    if (known) return known.plan;
    // Those who ask together share one reading, or each would hold a copy of the request.
    if (this.#loading?.id !== progress.id) {
      const plan = readCall(reader, progress).then((call) => call && ArmPlan.of(call));
      this.#loading = { id: progress.id, plan };
    }
    const loading = this.#loading;
    try {
      const plan = await loading.plan;
      if (plan) this.#loaded = { id: progress.id, plan };
      return plan;
    } finally {
      if (this.#loading === loading) this.#loading = undefined;
    }
  }

  async #remove(id: string, kind: LargeArmMarkKind, onRemoved?: (mark: Mark) => void): Promise<void> {
    const { scope } = largeArmKey(id, kind, 0);
    for (let after: string | undefined, more = true; more; ) {
      const page = await this.#transactor.store.listMarks(scope, { limit: MARKS_PER_REMOVAL[kind], after });
      if (page.records.length === 0) return;
      await this.#commit(async (transaction, changes) => {
        for (const before of await transaction.lockMarks(page.records)) changes.marks.push({ before });
      });
      if (onRemoved) page.records.forEach(onRemoved);
      [after, more] = [page.records.at(-1)?.name, page.more];
    }
  }

  async #read(): Promise<Progress | undefined> {
    return progressIn((await this.#transactor.store.readMarks([LARGE_ARM]))[0]);
  }

  async #commit<T>(work: Work<T>): Promise<T> {
    // A store in memory never waits for anything, and so gives the event loop no turn by itself.
    await this.#pacer.pass(this.#sliceWeight);
    return this.#queue.admit(this.#sliceWeight, () => this.#transactor.commit(work));
  }
}
