import { LARGE_ARM } from "../marks.js";
import type { DeadlineRecord, FireRecord } from "../records.js";
import { selectionsFor, wantedBy } from "../rules/arm.js";
import { checkArmedTopics, confineArm } from "../rules/confine-arm.js";
import { Withdrawals } from "../rules/withdraw.js";
import type { Change, DeadlineSelection, Taken, Transaction } from "../store.js";
import { reaches, within } from "../topic-limit.js";
import type { Transactor } from "../transactor.js";
import { type ArmAnswer, type ArmCall, applyArm, countWithdrawn, withdrawSlice } from "./apply.js";
import { ArmQueue, type Place } from "./arm-queue.js";
import { LargeArms } from "./large-arms.js";
import { Pacer, runAtOnce, type WeighedSteps, weightOf } from "./weight.js";

/** What a transaction costs whatever it arms. In a shared store it takes a connection, which a tick may be waiting for. */
const SHARE_OF_A_TRANSACTION = { alone: 1 / 500, shared: 1 / 16 };

/**
 * Why a call was not done in one transaction: an earlier call for one of its sources has yet to end (`behind`); the
 * transactions before it read much more than they weighed (`overweight`); a large Arm has one of its sources (`held`); or
 * it would replace too many deadlines (`large`).
 */
type Setback = "behind" | "overweight" | "held" | "large";

/** Writes arms and cancels: a small one in one transaction, and any other through `LargeArms`. */
export class Arming {
  readonly large: LargeArms;
  readonly #transactor: Transactor;
  readonly #queue: ArmQueue;
  readonly #smallWeight: number;
  readonly #sliceWeight: number;
  readonly #leastWeight: number;

  constructor(transactor: Transactor, smallWeight: number) {
    this.#transactor = transactor;
    this.#smallWeight = smallWeight;
    this.#sliceWeight = Math.ceil(smallWeight / 4);
    this.#leastWeight = Math.ceil(smallWeight * SHARE_OF_A_TRANSACTION[transactor.store.sharing ? "shared" : "alone"]);
    // Room for two, so that one is worked out while the other is synced.
    this.#queue = new ArmQueue(2 * smallWeight);
    this.large = new LargeArms(transactor, this.#queue, this.#sliceWeight);
  }

  /** `checks` throw if the call is invalid. They run here so that a large call keeps its place while they take turns. */
  async write(call: ArmCall, checks: WeighedSteps): Promise<ArmAnswer> {
    const queue = this.#queue;
    const weight = weightOf(call.bundles);
    const isSmall = weight <= this.#smallWeight;
    const place = queue.arrive(isSmall ? [...new Set(call.bundles.map(({ source }) => source))] : []);
    try {
      if (isSmall) {
        runAtOnce(checks);
        const answer = await this.#writeSmall(call, place, weight);
        if (answer) return answer;
        // An earlier call whose transaction is still running may turn out to be large too, and must then go first.
        await queue.drained();
      } else {
        await queue.joinLinesOf(place, call.bundles);
        await new Pacer().run(checks);
      }
      await queue.reachFront(place);
      return await this.large.run(call);
    } finally {
      queue.leave(place);
    }
  }

  /** Gives every pending deadline of the sources to `revise`, a slice at a time. It is not atomic. */
  async revise(
    sources: readonly string[],
    revise: (before: DeadlineRecord) => Change<DeadlineRecord> | undefined,
  ): Promise<void> {
    const selections = sources.map((source) => ({ source }));
    for (let after: DeadlineRecord | undefined, more = true; more; ) {
      const slice = await this.#queue.admit(this.#sliceWeight, () =>
        this.#transactor.commit(async (transaction, changes) => {
          const slice = await this.#lock(transaction, sources, selections, this.#sliceWeight, after);
          changes.deadlines.push(...(slice?.records.flatMap((before) => revise(before) ?? []) ?? []));
          return slice;
        }),
      );
      if (slice) [after, more] = [slice.records.at(-1), slice.more];
      else await this.large.finish();
    }
  }

  /** Gives nothing if the call turns out to be large. It then stands in line. */
  async #writeSmall(call: ArmCall, place: Place, ownWeight: number): Promise<ArmAnswer | undefined> {
    const queue = this.#queue;
    for (let weight = Math.max(ownWeight, this.#leastWeight); ; ) {
      if (queue.isBehind(place)) {
        queue.joinLines(place);
        await queue.reachFront(place);
      }
      const result = await queue.admit(weight, (charge) => this.#attempt(call, place, charge));
      if (result === "large") return undefined;
      if (result === "held") await this.large.finish();
      if (result === "overweight") weight = Math.max(weight, Math.ceil(this.#sliceWeight / 2));
      if (typeof result === "string") continue;
      const { report, judge } = result;
      const withdrawnCounts = call.bundles.map(() => 0);
      for (let { withdrawn } = result; ; ) {
        countWithdrawn(withdrawnCounts, withdrawn.positions);
        const { rest } = withdrawn;
        if (rest.length === 0) return { ...report, withdrawnCounts };
        withdrawn = await queue.admit(this.#sliceWeight, () =>
          this.#transactor.commit((transaction, changes, nowMs) =>
            withdrawSlice(transaction, changes, rest, judge, nowMs),
          ),
        );
      }
    }
  }

  #attempt({ bundles, context, limit, isCancel }: ArmCall, place: Place, charge: (weight: number) => void) {
    const queue = this.#queue;
    // It stands in line before the next transaction begins, so that one cannot overtake it.
    const setBack = (reason: Setback): Setback => {
      queue.joinLines(place);
      return reason;
    };
    return this.#transactor.commit(async (transaction, changes, nowMs) => {
      if (queue.isBehind(place)) return setBack("behind");
      const isOpenEnded = bundles.some(({ replace, withdraw }) => replace || withdraw);
      if (isOpenEnded && queue.isOverweight) return setBack("overweight");
      const stored = await this.#lock(transaction, place.sources, selectionsFor(bundles), this.#smallWeight);
      if (!stored) return setBack("held");
      const wanted = bundles.map((bundle) => wantedBy(bundle, context, nowMs));
      if (stored.more) {
        charge(this.#sliceWeight);
        return setBack("large");
      }
      queue.leave(place);
      const pending = limit && !isCancel ? confineArm(wanted, stored.records, limit) : within(limit, stored.records);
      const report = await applyArm(transaction, changes, wanted, pending, context);
      if (limit) checkArmedTopics(report, limit);
      const withdrawals = new Withdrawals(wanted);
      const judge = (fires: readonly FireRecord[]) =>
        fires.map((fire) => (reaches(limit, fire.topic) ? withdrawals.bundleFor(fire) : undefined));
      const withdrawn = await withdrawSlice(transaction, changes, withdrawals.selections, judge, nowMs);
      if (isOpenEnded) charge(Math.max(0, stored.records.length - report.outcomes.length) + withdrawn.positions.length);
      return { report, judge, withdrawn };
    });
  }

  /** Gives nothing if the large Arm in progress holds one of the sources. */
  async #lock(
    transaction: Transaction,
    sources: readonly string[],
    selections: readonly DeadlineSelection[],
    limit: number,
    after?: DeadlineRecord,
  ): Promise<Taken<DeadlineRecord> | undefined> {
    const [slice, [mark]] = await Promise.all([
      transaction.lockDeadlineSlice(selections, limit, after),
      transaction.readMarks([LARGE_ARM]),
    ]);
    return mark && (await this.large.holds(transaction, mark, sources)) ? undefined : slice;
  }
}
