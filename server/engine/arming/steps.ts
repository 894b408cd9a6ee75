import { TocsinError } from "../../../core/errors.js";
import { LARGE_ARM, largeArmKey } from "../marks.js";
import type { ClaimKey, DeadlineOrigin, DeadlineRecord, FireRecord, Mark } from "../records.js";
import { selectionsFor } from "../rules/arm.js";
import { checkArmedTopics, confineArm } from "../rules/confine-arm.js";
import { Withdrawals } from "../rules/withdraw.js";
import { type Changes, type FireSelection, noChanges, type Transaction } from "../store.js";
import { reaches, within } from "../topic-limit.js";
import { applyArm, withdrawSlice } from "./apply.js";
import type { ArmPlan } from "./arm-plan.js";
import { PHASES, type Progress, progressIn, progressMark, STAGED_FOR_MS } from "./staging.js";
import type { Tally } from "./tally.js";

/** Each costs the store a search of its own. */
const WEIGHT_OF_A_SOURCE = 4;

export interface Stepped {
  readonly progress: Progress;
  readonly tally: Tally;
  /** The store's own note of where a withdrawal goes on. Without it, it starts over at the same sources. */
  readonly rest?: readonly FireSelection[] | undefined;
}

/** Moves on to the first phase that has work left. */
export function skipFinishedPhases(progress: Progress, plan: ArmPlan, nowMs: number): Progress {
  const { limit, isCancel } = plan.call;
  const { phase, next } = progress;
  const sizes = {
    check: limit && !isCancel ? plan.size : 0,
    sweep: plan.replaced.length,
    apply: plan.size,
    withdraw: plan.withdrawn.length,
  };
  if (!phase || next < sizes[phase]) return progress;
  const switched = phase === "check" ? { ...progress, nowMs } : progress;
  return skipFinishedPhases({ ...switched, phase: PHASES[PHASES.indexOf(phase) + 1], next: 0 }, plan, nowMs);
}

/**
 * One transaction's work on the large Arm in progress. Each step locks its deadlines first and the progress last, as a
 * tick does, and gives nothing if somebody else has taken that step in the meantime.
 */
export class Step {
  readonly #plan: ArmPlan;
  readonly #transaction: Transaction;
  readonly #changes: Changes;
  readonly #nowMs: number;
  #locked: Mark | undefined;

  constructor(plan: ArmPlan, transaction: Transaction, changes: Changes, nowMs: number) {
    this.#plan = plan;
    this.#transaction = transaction;
    this.#changes = changes;
    this.#nowMs = nowMs;
  }

  take(from: Progress, weight: number, rest: Stepped["rest"]): Promise<Stepped | undefined> {
    if (from.phase === "sweep") return this.#sweep(from, weight);
    return from.phase === "withdraw" ? this.#withdraw(from, weight, rest) : this.#checkOrApply(from, weight);
  }

  /** Writes the progress. The tally goes with it unless it is for the caller, who adds it up in memory. */
  save({ progress, tally }: Stepped, isForCaller: boolean): Progress {
    const isKept = !isForCaller && Object.keys(tally).length > 0;
    if (isKept) this.#add(progress, "tally", progress.tallyCount, JSON.stringify(tally));
    const tallyCount = progress.tallyCount + (isKept ? 1 : 0);
    const saved = skipFinishedPhases({ ...progress, tallyCount }, this.#plan, this.#nowMs);
    this.#changes.marks.push({ before: this.#locked, after: progressMark(saved) });
    return saved;
  }

  /** For a tick that holds these due deadlines of the Arm's sources: applies it to those that it has yet to reach. */
  async takeEarly(seen: Progress, due: readonly DeadlineRecord[]): Promise<Stepped | undefined> {
    const plan = this.#plan;
    const unreached = ({ phase, next }: Progress) =>
      within(plan.call.limit, [...due]).filter((deadline) => {
        const listing = plan.firstListingOf(deadline);
        if (phase === "check") return listing !== undefined;
        return phase === "sweep" || (phase === "apply" && listing !== undefined && listing >= next);
      });
    if (unreached(seen).length === 0) return undefined;
    const progress = await this.#lock();
    if (progress?.id !== seen.id || !progress.phase) return undefined;
    const keys = unreached(progress);
    // Before the switch they fire as they are. A claim then has no topic left to keep, which may refuse the Arm.
    if (progress.phase === "check") return this.#refusalOf(progress, keys, []);
    const pending = await this.#withoutEarly(progress, keys);
    const listings = pending.flatMap((deadline) => plan.firstListingOf(deadline) ?? []);
    for (const listing of listings) this.#add(progress, "early", listing, "");
    const tally = await this.#apply(progress, pending, pending);
    if (listings.length === 0 && this.#changes.deadlines.length === 0) return undefined;
    return { progress: { ...progress, hasEarly: progress.hasEarly || listings.length > 0 }, tally };
  }

  async #checkOrApply(from: Progress, weight: number): Promise<Stepped | undefined> {
    const { keys, end } = this.#plan.claimsFrom(from.next, weight);
    const bundles = keys.map(({ source, claimId }) => ({ source, claims: [{ id: claimId }] }));
    const stored = await this.#transaction.lockDeadlines(selectionsFor(bundles));
    const locked = await this.#lockAt(from);
    if (!locked) return undefined;
    const progress = { ...locked, next: end };
    if (from.phase === "check") return (await this.#refusalOf(progress, keys, stored)) ?? { progress, tally: {} };
    const left = await this.#withoutEarly(progress, keys);
    const listings = new Set(left.length < keys.length ? left.map((key) => this.#plan.firstListingOf(key)) : []);
    const pending =
      left.length < keys.length ? stored.filter((one) => listings.has(this.#plan.firstListingOf(one))) : stored;
    return { progress, tally: await this.#apply(progress, left, pending) };
  }

  async #sweep(from: Progress, weight: number): Promise<Stepped | undefined> {
    const end = from.swept?.end ?? from.next + Math.ceil(weight / WEIGHT_OF_A_SOURCE);
    const selections = this.#plan.replaced.slice(from.next, end).map((source) => ({ source }));
    const { records, more } = await this.#transaction.lockDeadlineSlice(selections, weight, from.swept);
    const locked = await this.#lockAt(from);
    if (!locked) return undefined;
    const last = more ? records.at(-1) : undefined;
    const swept = last && { source: last.source, claimId: last.claimId, end };
    const unlisted = records.filter((deadline) => this.#plan.firstListingOf(deadline) === undefined);
    const tally = await this.#apply(locked, unlisted, unlisted);
    return { progress: { ...locked, next: swept ? from.next : end, swept }, tally };
  }

  async #withdraw(from: Progress, weight: number, earlier: Stepped["rest"]): Promise<Stepped | undefined> {
    const end = from.next + Math.ceil(weight / WEIGHT_OF_A_SOURCE);
    const selections = earlier ?? this.#plan.withdrawn.slice(from.next, end).map((source) => ({ source }));
    // This step alone may lock the progress first, since no tick holds the fires that it wants.
    const locked = await this.#lockAt(from);
    if (!locked) return undefined;
    const judge = (fires: readonly FireRecord[]) => this.#judge(locked, fires);
    const { positions, rest } = await withdrawSlice(this.#transaction, this.#changes, selections, judge, this.#nowMs);
    const tally = { withdrawn: positions };
    return rest.length > 0 ? { progress: locked, tally, rest } : { progress: { ...locked, next: end }, tally };
  }

  #judge({ nowMs }: Progress, fires: readonly FireRecord[]): (number | undefined)[] {
    const plan = this.#plan;
    const originOf = (fire: FireRecord) => fire.deadline as DeadlineOrigin;
    const { wanted, positions } = plan.sliceFor(fires.map(originOf), nowMs);
    const withdrawals = new Withdrawals(wanted);
    return fires.map((fire) => {
      const position = reaches(plan.call.limit, fire.topic) ? withdrawals.bundleFor(fire) : undefined;
      if (position === undefined) return undefined;
      // A deadline that this Arm asks for may have fired since the switch, and no earlier bundle outdates that.
      const last = fire.firedAtMs >= nowMs && plan.lastDeadlineOf(originOf(fire), nowMs);
      // So may one that a program added, which a watched file's `replace` leaves pending.
      const wasKept = last === undefined && plan.call.context.watchId !== undefined && !originOf(fire).fromManifest;
      return last === fire.scheduledAtMs || wasKept ? undefined : positions[position];
    });
  }

  async #apply({ nowMs }: Progress, keys: readonly ClaimKey[], stored: DeadlineRecord[]): Promise<Tally> {
    if (keys.length === 0) return {};
    const { context, limit } = this.#plan.call;
    const { wanted, positions, listings } = this.#plan.sliceFor(keys, nowMs);
    const report = await applyArm(this.#transaction, this.#changes, wanted, within(limit, stored), context);
    return { applied: { positions, listings, report } };
  }

  async #refusalOf(
    progress: Progress,
    keys: readonly ClaimKey[],
    stored: DeadlineRecord[],
  ): Promise<Stepped | undefined> {
    const { context, limit } = this.#plan.call;
    if (!limit) return undefined;
    const { wanted } = this.#plan.sliceFor(keys, this.#nowMs);
    try {
      const pending = confineArm(wanted, stored, limit);
      checkArmedTopics(await applyArm(this.#transaction, noChanges(), wanted, pending, context), limit);
      return undefined;
    } catch (error) {
      if (!(error instanceof TocsinError && error.code === "permission_denied")) throw error;
      return { progress: { ...progress, phase: undefined }, tally: { refusal: error.message } };
    }
  }

  /** Leaves out the claims that a tick has applied the Arm to. */
  async #withoutEarly<Key extends ClaimKey>({ id, hasEarly }: Progress, keys: Key[]): Promise<Key[]> {
    if (!hasEarly) return keys;
    const listings = keys.map((key) => this.#plan.firstListingOf(key));
    const markKeys = listings.flatMap((listing) => (listing === undefined ? [] : largeArmKey(id, "early", listing)));
    const early = new Set((await this.#transaction.readMarks(markKeys)).map(({ name }) => Number(name)));
    return keys.filter((_, index) => !early.has(listings[index] as number));
  }

  async #lock(): Promise<Progress | undefined> {
    [this.#locked] = await this.#transaction.lockMarks([LARGE_ARM]);
    return progressIn(this.#locked);
  }

  async #lockAt(from: Progress): Promise<Progress | undefined> {
    const locked = await this.#lock();
    return locked && stepKeyOf(locked) === stepKeyOf(from) ? locked : undefined;
  }

  #add({ id }: Progress, kind: "tally" | "early", number: number, value: string): void {
    const after = { ...largeArmKey(id, kind, number), value, expiresAtMs: this.#nowMs + STAGED_FOR_MS };
    this.#changes.marks.push({ after });
  }
}

/** Names the step that comes next. It changes with each step, but not with what a tick does. */
export function stepKeyOf({ id, phase, next, swept }: Progress): string {
  return JSON.stringify([id, phase, next, swept]);
}
